"""What a training run may see of a graph, and the nodes that it is judged on."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from fewhop.core.errors import FewhopError
from fewhop.core.graph.ids import hash_id
from fewhop.core.graph.layers import LABEL, STATE, State
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.graph.view import View
from fewhop.core.jit import Array

Protocol: TypeAlias = Literal["inductive", "transductive", "strict"]
UNSEEN_SHARE = 0.2
MAX_HELD_OUT = 10_000


@dataclass(frozen=True)
class Task:
    """All that training is given. It holds no test label, and nothing of a hidden node."""

    view: View
    valid_view: View
    """The same, but under the strict protocol, where the validation nodes are added to it."""
    classes: tuple[str, ...]
    targets: Array
    """Each training and validation node's position in `classes`; otherwise -1."""
    seen: Array
    train: Array
    valid: Array
    """A student memorises the teacher on the nodes it is distilled on, so these are left out."""

    @property
    def distil(self) -> Array:
        return np.setdiff1d(self.seen, self.valid)


@dataclass(frozen=True)
class Exam:
    """What the exported models are scored on."""

    view: View
    targets: Array
    valid: Array
    test: Array
    unseen: Array


def lottery(rows: Array, hashes: Array, seed: object) -> Array:
    """`rows` in a random order that follows from their ids and `seed` alone."""
    tickets = hashes[rows] ^ np.uint64(hash_id(str(seed)))
    for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # SplitMix64's finaliser
        tickets = (tickets ^ (tickets >> np.uint64(31))) * np.uint64(factor)
    return rows[np.argsort(tickets)]


def divide(snapshot: Snapshot, protocol: Protocol, seed: int) -> tuple[Task, Exam]:
    hashes, labels = snapshot.arrays.hashes, snapshot.arrays.labels
    everyone = np.arange(snapshot.nodes, dtype=np.int32)
    train, valid, test = (
        everyone[labels[:, STATE] == state] for state in (State.TRAIN, State.VALID, State.TEST)
    )
    learnt = np.unique(labels[train, LABEL])
    if len(learnt) < 2 or len(valid) == 0:
        raise FewhopError(
            "Training needs labelled nodes of at least two classes, and a validation node. There "
            f"are {len(train):,} training nodes of {len(learnt)} classes, and {len(valid):,} "
            "validation nodes. Label more nodes, or change the split."
        )
    positions = np.full(len(snapshot.classes) + 1, -1)
    positions[learnt] = np.arange(len(learnt))
    targets = positions[labels[:, LABEL]]
    valid = np.sort(lottery(valid, hashes, "valid")[:MAX_HELD_OUT])

    hidden = np.zeros(snapshot.nodes, bool)
    if protocol == "inductive":
        hidden[lottery(test, hashes, seed)[: round(UNSEEN_SHARE * len(test))]] = True
    elif protocol == "strict":
        hidden = labels[:, STATE] != State.TRAIN
    view = valid_view = View.of(snapshot.without(hidden))
    if hidden[valid].any():
        valid_view = View.of(snapshot.without(hidden & (labels[:, STATE] != State.VALID)))
    task = Task(
        view,
        valid_view,
        tuple(snapshot.classes[code] for code in learnt),
        np.where(labels[:, STATE] == State.TEST, -1, targets),
        everyone[~hidden],
        train,
        valid,
    )
    return task, Exam(View.of(snapshot), targets, valid, test, test[hidden[test]])

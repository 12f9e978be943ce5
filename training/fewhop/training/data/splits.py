"""What a training run may see of a graph, and the nodes that it is judged on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from fewhop.core.errors import FewhopError
from fewhop.core.graph.csr.layers import LABEL, STATE
from fewhop.core.graph.data import Seeds
from fewhop.core.graph.layouts import view_of
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.graph.view import GraphView
from fewhop.core.jit import Array, frozen
from fewhop.core.schema.ids import hash_id
from fewhop.core.schema.task import Split
from fewhop.training.data.regression import RegressionSpec
from fewhop.training.data.task import Metric, TaskSpec

Protocol: TypeAlias = Literal["inductive", "transductive", "strict"]
SHARES = 0.6, 0.8
"""Of the labels: where those for training end, and where those for validation do."""
UNSEEN_SHARE = 0.2
MAX_HELD_OUT = 10_000
"""For accuracy. The other metrics and thresholds rest on rare nodes, and get ten times as many."""
MAX_DISTILLED = 500_000
HUGE_EDGES = 10_000_000
"""Past this, a pass over the whole graph takes minutes, and is made only where it is needed."""


@dataclass(frozen=True)
class TrainData:
    """All that training is given. It holds no test label, and nothing of a hidden node."""

    view: GraphView
    valid_view: GraphView
    """The same, with the validation nodes or their period, where those are hidden from training."""
    spec: TaskSpec
    codes: Array
    """Each training and validation node's label, as the graph stores it; otherwise -1."""
    seen: Array
    train: Array
    valid: Array
    """A student memorises the teacher on the nodes it is distilled on, so these are left out."""
    spared: Array | None = None
    """And so are these, on which the students will be compared with another release's."""
    most_distilled: int = MAX_DISTILLED

    @cached_property
    def distil(self) -> Array:
        """Of too many, a sample, in which the training nodes have first claim to half the room."""
        rows = np.union1d(np.setdiff1d(self.seen, self.valid), self.train)
        rows = rows if self.spared is None else np.setdiff1d(rows, self.spared)
        if len(rows) <= self.most_distilled:
            return rows
        rows = hash_shuffle(rows, self.view.snapshot.arrays.hashes, "distil")
        labelled = np.isin(rows, self.train)
        first = labelled & (labelled.cumsum() <= self.most_distilled // 2)
        return np.sort(np.concatenate([rows[first], rows[~first]])[: self.most_distilled])

    def wanted(self, rows: Array) -> Array:
        """What a network should give for `rows`, as float32 [rows, outputs]."""
        return self.spec.wanted(self.codes[rows])

    def valid_score(self, scores: Array) -> float:
        """The metric of scores for the validation nodes."""
        return self.spec.score(scores, self.spec.truth(self.codes[self.valid])) or 0.0


@dataclass(frozen=True)
class EvalData:
    """What the exported models are scored on."""

    view: GraphView
    spec: TaskSpec
    codes: Array
    valid: Array
    test: Array
    unseen: Array

    @cached_property
    def rows(self) -> Array:
        return np.union1d(self.valid, self.test)

    @property
    def judged(self) -> Array:
        return self.test if len(self.test) else self.valid

    @property
    def newest(self) -> Array:
        """The nodes that stand best for those that will arrive."""
        return self.unseen if len(self.unseen) and not self.view.tables else self.test

    @cached_property
    def edgeless(self) -> GraphView:
        return edgeless(self.view)


def edgeless(view: GraphView) -> GraphView:
    return view_of(view.snapshot.without_links())


def without_labels(view: GraphView, hidden: Array) -> GraphView:
    """Of a view with no changes. No encoder reads the labels in the mask `hidden`."""
    labels = view.snapshot.arrays.labels.copy()
    labels[hidden, STATE] = Split.UNUSED
    arrays = view.snapshot.arrays._replace(labels=frozen(labels))
    return view_of(replace(view.snapshot, arrays=arrays))


def tickets(hashes: Array, seed: object) -> Array:
    """A random number for each id, which follows from its hash and `seed` alone."""
    drawn: Array = hashes ^ np.uint64(hash_id(str(seed)))
    for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # SplitMix64's finaliser
        drawn = (drawn ^ (drawn >> np.uint64(31))) * np.uint64(factor)
    return drawn


def hash_shuffle(rows: Array, hashes: Array, seed: object) -> Array:
    return rows[np.argsort(tickets(hashes[rows], seed))]


def random_split(groups: Array, hashes: Array, salt: str, ends: Sequence[float] = SHARES) -> Array:
    """States for the nodes whose group is not -1. Each group is divided in the same shares, and
    its first node trains, so that a rare class is learnt and judged."""
    rows = hash_shuffle(np.flatnonzero(groups >= 0), hashes, salt)
    rows = rows[np.argsort(groups[rows], kind="stable")]
    sizes = np.bincount(groups[rows], minlength=1)
    rank = np.arange(len(rows)) - (np.cumsum(sizes) - sizes)[groups[rows]]
    first = np.clip(np.round(ends[0] * sizes), 1, np.maximum(sizes - 1, 1))
    second = np.maximum(np.round(ends[1] * sizes), first + 1)
    states = np.zeros(len(groups), np.int32)
    states[rows] = Split.TRAIN + (rank >= first[groups[rows]]) + (rank >= second[groups[rows]]) * 1
    return states


def periods_of(times: Array, labelled: Array, ends: Sequence[float] = SHARES) -> Array | None:
    """The State of each of `times`, given those of the labels. None if they are too few.

    Labels of one moment stay together, no split is empty, and a period ends with its last label.
    """
    if len(distinct := np.unique(labelled)) < 3:
        return None
    first, second = np.searchsorted(
        distinct, np.sort(labelled)[[int(e * len(labelled)) for e in ends]]
    )
    first = min(max(first, 1), len(distinct) - 2)
    second = min(max(second, first + 1), len(distinct) - 1)
    return np.asarray(Split.TRAIN + np.searchsorted(distinct[[first - 1, second - 1]], times))


def make_splits(
    snapshot: Snapshot,
    protocol: Protocol,
    seed: int,
    metric: Metric | None = None,
    positive: str | None = None,
    precision: float | None = None,
    *,
    periods: Array | None = None,
) -> tuple[TrainData, EvalData]:
    """`periods` has the State of each node's time, where the split is by time."""
    hashes, labels = snapshot.arrays.hashes, snapshot.arrays.labels
    everyone = np.arange(snapshot.nodes, dtype=np.int32)
    states = np.where(labels[:, STATE] == Split.WRITTEN, Split.TRAIN, labels[:, STATE])
    train, valid, test = (everyone[states == s] for s in (Split.TRAIN, Split.VALID, Split.TEST))
    if not (snapshot.classes or snapshot.regression):
        raise FewhopError("No node has a label. Name the column to predict with --label.")
    if not snapshot.regression:
        spec = TaskSpec.of(snapshot, labels[train, LABEL], metric, positive, precision)
    elif positive is None and precision is None:
        spec = RegressionSpec.of_codes(labels[train, LABEL], metric)
    else:
        raise FewhopError("--positive-class and --precision are for classes, not for numbers.")
    if not snapshot.regression and (spec.outputs < 2 or len(valid) == 0):
        raise FewhopError(
            "Training needs labelled nodes of at least two classes, and a validation node. There "
            f"are {len(train):,} training nodes of {spec.outputs} classes, and {len(valid):,} "
            "validation nodes. Label more nodes, or change the split.",
            "too_few_labels",
        )
    most = MAX_HELD_OUT * (1 if spec.metric == "accuracy" and positive is None else 10)
    valid = np.sort(hash_shuffle(valid, hashes, "valid")[:most])
    _check_can_judge(spec, spec.truth(labels[valid, LABEL]))

    hidden = np.zeros(snapshot.nodes, bool)
    if protocol == "inductive" and periods is not None:
        hidden = periods > Split.TRAIN
    elif protocol == "inductive":
        hidden[hash_shuffle(test, hashes, seed)[: round(UNSEEN_SHARE * len(test))]] = True
    elif protocol == "strict":
        hidden = states != Split.TRAIN
    view = valid_view = view_of(snapshot.without_nodes(Seeds(everyone[hidden])))
    if hidden[valid].any():
        arrivals = periods if protocol == "inductive" and periods is not None else states
        valid_view = view_of(
            snapshot.without_nodes(Seeds(everyone[hidden & (arrivals != Split.VALID)]))
        )
    task = TrainData(
        view,
        valid_view,
        spec,
        np.where(states == Split.TEST, -1, labels[:, LABEL]),
        everyone[~hidden],
        train,
        valid,
    )
    return task, EvalData(
        view_of(snapshot), spec, labels[:, LABEL], valid, test, test[hidden[test]]
    )


def with_every_label(task: TrainData, data: EvalData) -> TrainData:
    """For a refit. Nothing is hidden, and the validation nodes are training nodes too."""
    snapshot, labels = data.view.snapshot, data.view.snapshot.arrays.labels.copy()
    train = np.flatnonzero(labels[:, STATE] != Split.UNUSED).astype(np.int32)
    labels[train, STATE] = Split.TRAIN
    view = view_of(replace(snapshot, arrays=snapshot.arrays._replace(labels=frozen(labels))))
    seen = train if view.tables and view.tables.schema.timed else view.live_rows()
    return replace(task, view=view, valid_view=view, codes=data.codes, seen=seen, train=train)


def _check_can_judge(spec: TaskSpec, truth: Array) -> None:
    positive = spec.decision.positive
    undefined = spec.score(np.zeros((len(truth), spec.outputs)), truth) is None
    if undefined or (positive is not None and not truth[:, positive].any()):
        lack, aim = ("a class", " or threshold") if spec.classes else ("differing labels", "")
        raise FewhopError(
            f"The {len(truth):,} validation nodes lack {lack}, so they give no {spec.metric}{aim} "
            "to choose by. Label more nodes, or change the split or --metric.",
            "too_few_labels",
        )

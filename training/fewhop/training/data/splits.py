"""Splits a task's examples into what a training run may see and what it is judged on.

An example is known here by its position in `Examples`. In a plain graph every node is an example,
so that is also the node's row.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fewhop.core.graph.data import NO_ROW, Examples, Seeds
from fewhop.core.graph.layouts import CsrView, view_of
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.graph.view import GraphView
from fewhop.core.inference.tasks import kind_for
from fewhop.core.inference.tasks.base import Goal, TaskKind
from fewhop.core.jit import Array
from fewhop.core.schema.ids import hash_id
from fewhop.core.schema.labels import NO_LABEL
from fewhop.core.schema.task import Protocol, Split

SPLIT_ENDS = 0.6, 0.8
"""The training labels end at the first of these shares, and the validation labels at the second."""
UNSEEN_SHARE = 0.2
"""The inductive protocol hides this share of the test nodes from training."""
MAX_HELD_OUT = 10_000
"""Accuracy is validated on at most so many examples. The other metrics and thresholds rest on rare
ones, and get ten times as many."""
HUGE_EDGES = 10_000_000
"""Past this, a pass over the whole graph takes minutes, and is made only where it is needed."""


@dataclass(frozen=True)
class TrainData:
    """All that training is given.

    Its `examples` have no test label, and its `view` has nothing of a hidden node. Where examples
    have times, the view has every row and label, and encoders read those that a server held at a
    seed's time.
    """

    view: GraphView
    """The graph without the hidden nodes."""
    valid_view: GraphView
    """The same, with the validation nodes or their period, where those are hidden from training."""
    kind: TaskKind
    examples: Examples
    """Only those for training and validation have a label. Their `rows` are those of `view`."""
    seen: Array
    """The examples that training may ask about, with a label or without."""
    train: Array
    valid: Array
    not_distilled: Array | None = None
    """The examples on which the students will be compared with another release's."""
    most_distilled: int | None = None
    all_labels: bool = False
    """Whether encoders may read the validation and test labels of other nodes, as in a refit."""

    @property
    def seeds(self) -> Seeds:
        """The seed of each example, which is what an encoder takes."""
        return self.examples.seeds

    @property
    def codes(self) -> Array:
        """The code of each example's label, or NO_LABEL."""
        return self.examples.codes

    @property
    def csr_view(self) -> CsrView:
        """The `view`, for a model that can only read a plain graph."""
        return self.view.as_layout(CsrView)

    @cached_property
    def distil_examples(self) -> Array:
        """The examples on which students learn from the teacher.

        A student memorises the teacher on these, so `valid` and `not_distilled` are left out.
        If there are too many, it is a sample, of which up to half are training examples.
        """
        chosen = np.union1d(np.setdiff1d(self.seen, self.valid), self.train)
        if self.not_distilled is not None:
            chosen = np.setdiff1d(chosen, self.not_distilled)
        if self.most_distilled is None or len(chosen) <= self.most_distilled:
            return chosen
        chosen = hash_shuffle(chosen, self.examples.hashes, "distil")
        labelled = np.isin(chosen, self.train)
        first = labelled & (labelled.cumsum() <= self.most_distilled // 2)
        return np.sort(np.concatenate([chosen[first], chosen[~first]])[: self.most_distilled])

    def targets(self, examples: Array) -> Array:
        """Return the scores that a network should give, as float32 [examples, outputs]."""
        return self.kind.targets(self.codes[examples])

    def known_logits(self, examples: Array) -> Array | None:
        """Return any part of the labels' logits that no feature should get credit for."""
        return None

    def valid_score(self, scores: Array) -> float:
        """Return the metric that these scores of the validation examples earn."""
        return self.kind.score(scores, self.kind.truth(self.codes[self.valid])) or 0.0


@dataclass(frozen=True)
class EvalData:
    """What the exported models are scored on: the whole graph, and every label."""

    view: GraphView
    kind: TaskKind
    examples: Examples
    valid: Array
    test: Array
    unseen: Array
    """The test examples whose node was hidden or, where there are times, has no training label."""

    @property
    def seeds(self) -> Seeds:
        """The seed of each example, which is what an encoder takes."""
        return self.examples.seeds

    def truth(self, examples: Array) -> Array:
        """Return the labels of these examples, in the form that the metrics take."""
        return self.kind.truth(self.examples.codes[examples])

    @cached_property
    def scored(self) -> Array:
        """The examples that each model is asked about: those for validation and for the test."""
        return np.union1d(self.valid, self.test)

    @property
    def judged(self) -> Array:
        """The test examples, or the validation examples if there are none."""
        return self.test if len(self.test) else self.valid

    @property
    def newest(self) -> Array:
        """The examples that stand best for those that will arrive.

        A plain graph is asked about new nodes. Linked tables are asked about old rows as well.
        """
        return self.unseen if len(self.unseen) and self.view.schema.plain else self.test

    @cached_property
    def edgeless(self) -> GraphView:
        """The same graph, in which each node stands alone."""
        return edgeless(self.view)


def edgeless(view: GraphView) -> GraphView:
    """Return a view that has no changes as it would be if each node stood alone."""
    return view_of(view.snapshot.without_links())


def seeded_hash(hashes: Array, seed: object) -> Array:
    """Return a random uint64 for each hash, which follows from that hash and `seed` alone."""
    drawn: Array = hashes ^ np.uint64(hash_id(str(seed)))
    for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # SplitMix64's finaliser
        drawn = (drawn ^ (drawn >> np.uint64(31))) * np.uint64(factor)
    return drawn


def hash_shuffle(positions: Array, hashes: Array, seed: object) -> Array:
    """Shuffle positions in `hashes`, to an order that does not depend on how they came."""
    return positions[np.argsort(seeded_hash(hashes[positions], seed))]


def random_split(
    groups: Array, hashes: Array, salt: str, ends: Sequence[float] = SPLIT_ENDS
) -> Array:
    """Draw a `Split` for each example whose group is not -1.

    Each group is divided in the same shares, and its first example trains, so that a rare class is
    both learnt and judged.
    """
    rows = hash_shuffle(np.flatnonzero(groups >= 0), hashes, salt)
    rows = rows[np.argsort(groups[rows], kind="stable")]
    sizes = np.bincount(groups[rows], minlength=1)
    rank = np.arange(len(rows)) - (np.cumsum(sizes) - sizes)[groups[rows]]
    first = np.clip(np.round(ends[0] * sizes), 1, np.maximum(sizes - 1, 1))
    second = np.maximum(np.round(ends[1] * sizes), first + 1)
    split = np.full(len(groups), Split.UNUSED, np.int32)
    early = [rank < first[groups[rows]], rank < second[groups[rows]]]
    split[rows] = np.select(early, [Split.TRAIN, Split.VALID], Split.TEST)
    return split


def periods_of(
    times: Array, label_times: Array, ends: Sequence[float] = SPLIT_ENDS
) -> Array | None:
    """Return the `Split` in whose period each of `times` lies, or None if there can be no three.

    Labels of one moment stay together, no split is empty, and a period ends with its last label.
    """
    moments = np.unique(label_times)
    if len(moments) < 3:
        return None
    cuts = np.sort(label_times)[[int(share * len(label_times)) for share in ends]]
    first_valid, first_test = moments.searchsorted(cuts)
    first_valid = min(max(first_valid, 1), len(moments) - 2)
    first_test = min(max(first_test, first_valid + 1), len(moments) - 1)
    in_period = [times <= moments[first_valid - 1], times <= moments[first_test - 1]]
    return np.select(in_period, [Split.TRAIN, Split.VALID], Split.TEST)


def make_splits(
    snapshot: Snapshot,
    protocol: Protocol,
    seed: int,
    metric: str | None = None,
    positive: str | None = None,
    precision: float | None = None,
    *,
    periods: Array | None = None,
) -> tuple[TrainData, EvalData]:
    """Return what training may see of a graph, and what its models are then scored on.

    Where a plain graph is split by time, `periods` has the `Split` in whose period each node came.
    """
    examples = snapshot.examples()
    split = np.where(examples.split == Split.WRITTEN, Split.TRAIN, examples.split)
    train, valid, test = (
        _positions(split == each) for each in (Split.TRAIN, Split.VALID, Split.TEST)
    )
    goal = Goal(metric, positive, precision)
    kind = kind_for(examples.task.kind, metric).of(examples, train, goal)
    most = MAX_HELD_OUT if kind.metric == "accuracy" and positive is None else 10 * MAX_HELD_OUT
    valid = np.sort(hash_shuffle(valid, examples.hashes, "valid")[:most])
    kind.check_validation(kind.truth(examples.codes[valid]))

    whole = view_of(snapshot.as_arrived(examples.seeds))
    if examples.task.timed:
        # Encoders read nothing from after an example's time, so no node needs to be hidden.
        view, valid_view, seen = whole, whole, train
        nodes = examples.seeds.nodes
        unseen = test[~np.isin(nodes[test], nodes[train])]
    else:
        hidden, hidden_from_valid = _hidden(examples, split, protocol, seed, periods)
        view = valid_view = view_of(snapshot.without_nodes(examples.seeds[hidden]))
        if hidden[valid].any():
            valid_view = view_of(snapshot.without_nodes(examples.seeds[hidden_from_valid]))
        seen, unseen = _positions(~hidden), test[hidden[test]]

    is_given = (split == Split.TRAIN) | (split == Split.VALID)
    given = replace(
        examples,
        codes=np.where(is_given, examples.codes, NO_LABEL),
        rows=_rows_in(view.snapshot, examples),
    )
    return (
        TrainData(view, valid_view, kind, given, seen=seen, train=train, valid=valid),
        EvalData(whole, kind, examples, valid=valid, test=test, unseen=unseen),
    )


def labelled(examples: Examples) -> Array:
    """Return the examples that are in some split. A refit learns from all of them."""
    return _positions(examples.split != Split.UNUSED)


def with_every_label(data: TrainData, eval_data: EvalData) -> TrainData:
    """Return the data for a refit, in which nothing is hidden and every label trains."""
    examples = eval_data.examples
    is_used = examples.split != Split.UNUSED
    train = labelled(examples)
    return replace(
        data,
        view=eval_data.view,
        valid_view=eval_data.view,
        all_labels=True,
        examples=replace(examples, codes=np.where(is_used, examples.codes, NO_LABEL)),
        seen=train if examples.task.timed else np.arange(len(examples), dtype=np.int32),
        train=train,
    )


def _positions(mask: Array) -> Array:
    return np.flatnonzero(mask).astype(np.int32)


def _hidden(
    examples: Examples, split: Array, protocol: Protocol, seed: int, periods: Array | None
) -> tuple[Array, Array]:
    """Return masks of the examples whose nodes are hidden from training, and from validation."""
    if protocol == "strict":
        hidden = split != Split.TRAIN
        return hidden, hidden & (split != Split.VALID)
    if protocol == "inductive" and periods is not None:
        return periods > Split.TRAIN, periods > Split.VALID
    hidden = np.zeros(len(examples), bool)
    if protocol == "inductive":
        test = hash_shuffle(_positions(split == Split.TEST), examples.hashes, seed)
        hidden[test[: round(UNSEEN_SHARE * len(test))]] = True
    return hidden, hidden


def _rows_in(part: Snapshot, examples: Examples) -> Array:
    """Return the row of each example in a graph from which some were taken, or NO_ROW."""
    left = part.examples(examples.task.name)
    if len(left) == len(examples):
        return left.rows
    rows = np.full(len(examples), NO_ROW, left.rows.dtype)
    _, ours, theirs = np.intersect1d(examples.keys, left.keys, return_indices=True)
    rows[ours] = left.rows[theirs]
    return rows

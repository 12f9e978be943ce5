"""The known labels of other nodes, as inputs.

Labels are added up in a *tally*. Where they are classes, it has a position for each class of the
release, and a last one for the nodes whose label is not known. Where they are numbers, it has SUM,
SUM_OF_SQUARES and KNOWN_WEIGHT, of the labels as `scale_label` gives them.
"""

from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from pydantic import Field

from fewhop.core.encoders.csr.base import CsrEncoder
from fewhop.core.encoders.csr.node_inputs import scale_label
from fewhop.core.graph.csr.layers import LABEL, STATE, Layers, record
from fewhop.core.graph.csr.view import CsrView
from fewhop.core.jit import Array, inlined, kernel
from fewhop.core.schema.labels import Label, members
from fewhop.core.schema.task import Split
from fewhop.core.schema.vocabulary import Vocabulary

SUM, SUM_OF_SQUARES, KNOWN_WEIGHT, NUMBER_TALLY_WIDTH = range(4)
_PLANS_KEPT = 4


class LabelPlan(NamedTuple):
    """Tells kernels where in a tally each of a graph's labels counts."""

    starts: Array
    """For each label's code, where its run of `positions` starts, as int32 [labels + 1]."""
    positions: Array
    """The position in a tally of each class of each label, as int32."""
    knots: Array
    """The knots of a regression, as float64. Where labels are classes it is empty."""
    known_splits: int
    """A bit for each `Split` whose labels are known."""


LabelPlanFields: TypeAlias = tuple[Array, Array, Array, int]
"""A `LabelPlan` as a kernel's argument. Numba takes a plain tuple several times as fast."""


class LabelEncoder(CsrEncoder):
    """An encoder that can read other nodes' labels. With no `classes` or `knots`, it reads none."""

    classes: tuple[str, ...] = Field(default=(), exclude_if=lambda classes: not classes)
    knots: tuple[float, ...] = Field(default=(), exclude_if=lambda knots: not knots)
    all_labels: bool = Field(default=False, exclude_if=lambda given: not given)
    """Whether it knows the validation and test labels, beside those for training and of changes."""

    @property
    def known_splits(self) -> tuple[Split, ...]:
        usual = super().known_splits
        return (*usual, Split.VALID, Split.TEST) if self.all_labels else usual

    @property
    def label_width(self) -> int:
        """How many inputs one node's label makes: a flag for each class, or a number's tally."""
        return NUMBER_TALLY_WIDTH if self.knots else len(self.classes)

    def labels(self, view: CsrView, rows: Array) -> Array:
        """Return each row's label as float32 [rows, label_width], with 0 where it is not known."""
        tallies = np.zeros((len(rows), self.label_width + 1), np.float32)
        _tally_each(view.layers, rows, self.label_plan(view), tallies)
        return tallies[:, : self.label_width]

    def label_plan(self, view: CsrView) -> LabelPlanFields:
        """Return the plan by which kernels tally the labels of this view."""
        return self._label_plans.of(view.classes)

    @cached_property
    def _label_plans(self) -> "_LabelPlans":
        return _LabelPlans(self.classes, self.knots, self.known_splits)


class _LabelPlans:
    """One encoder's plans for the labels that it has met lately. A graph may gain labels."""

    def __init__(
        self, classes: tuple[str, ...], knots: tuple[float, ...], known: tuple[Split, ...]
    ) -> None:
        self._positions = {name: position for position, name in enumerate(classes)}
        self._empty: LabelPlanFields = LabelPlan(
            starts=np.zeros(1, np.int32),
            positions=np.empty(0, np.int32),
            knots=np.array(knots, np.float64),
            known_splits=sum(1 << split for split in known),
        )
        self._recent: tuple[tuple[Vocabulary[Label], LabelPlanFields], ...] = ()

    def of(self, labels: Vocabulary[Label]) -> LabelPlanFields:
        for met, plan in self._recent:
            if met is labels:
                return plan
        # Extend the plan of labels that these have grown from, and keep that one for the next time.
        ancestors = [(met, plan) for met, plan in self._recent if labels.starts_with(met)]
        others = [(met, plan) for met, plan in self._recent if not labels.starts_with(met)]
        _, earlier = ancestors[0] if ancestors else (None, self._empty)
        plan = self._extended(earlier, labels)
        self._recent = ((labels, plan), *ancestors, *others)[:_PLANS_KEPT]
        return plan

    def _extended(self, plan: LabelPlanFields, labels: Vocabulary[Label]) -> LabelPlanFields:
        """Return `plan` with the labels that it lacks. Only those are looked at."""
        starts, positions, knots, known_splits = plan
        runs = [
            [self._positions[name] for name in members(labels[code]) if name in self._positions]
            for code in range(len(starts) - 1, len(labels))
        ]
        new_starts = starts[-1] + np.cumsum(list(map(len, runs)), dtype=np.int32)
        new_positions = np.array([position for run in runs for position in run], np.int32)
        return (
            np.append(starts, new_starts),
            np.append(positions, new_positions),
            knots,
            known_splits,
        )


@kernel
def _tally_each(graph: Layers, rows: Array, plan: LabelPlanFields, tallies: Array) -> None:
    for index in range(len(rows)):
        _, label = record(graph, rows[index])
        add_label(label, np.float32(1), plan, tallies[index])


@inlined
def is_regression(plan: LabelPlanFields) -> bool:
    return len(LabelPlan(*plan).knots) > 0


@inlined
def add_label(label: Array, weight: np.float32, plan: LabelPlanFields, tally: Array) -> None:
    """Add a node's LABEL and STATE to a tally. A class that the release lacks counts as unknown."""
    starts, positions, knots, known_splits = plan
    is_known = known_splits >> label[STATE] & 1
    if len(knots):
        if is_known:
            value = scale_label(label[LABEL], knots)
            tally[SUM] += weight * value
            tally[SUM_OF_SQUARES] += weight * value * value
            tally[KNOWN_WEIGHT] += weight
        return
    start, end = 0, 0
    if is_known:
        start, end = starts[label[LABEL]], starts[label[LABEL] + 1]
    for index in range(start, end):
        tally[positions[index]] += weight
    if start == end:
        unknown = len(tally) - 1
        tally[unknown] += weight

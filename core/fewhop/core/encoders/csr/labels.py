"""The known labels of other nodes, as inputs."""

from functools import cached_property
from typing import TypeAlias

import numpy as np
from pydantic import Field

from fewhop.core.encoders.csr.base import CsrEncoder
from fewhop.core.encoders.csr.node_inputs import scale_label
from fewhop.core.graph.csr.layers import LABEL, STATE, Layers, record
from fewhop.core.graph.csr.view import CsrView
from fewhop.core.jit import Array, inlined, kernel
from fewhop.core.schema.labels import Label
from fewhop.core.schema.task import Split
from fewhop.core.schema.vocabulary import Vocabulary

KNOWN = Split.TRAIN, Split.WRITTEN
Slots: TypeAlias = tuple[Array, Array, Array, int]
"""For each label, where its run of slots starts; the slots; the knots of a regression; and a bit
for each State whose labels are known."""


class LabelEncoder(CsrEncoder):
    """With neither `classes` nor `knots`, it reads no labels."""

    classes: tuple[str, ...] = Field(default=(), exclude_if=lambda classes: not classes)
    knots: tuple[float, ...] = Field(default=(), exclude_if=lambda knots: not knots)
    all_labels: bool = Field(default=False, exclude_if=lambda given: not given)
    """Whether it knows the validation and test labels, beside those for training and of changes."""

    @property
    def known(self) -> tuple[Split, ...]:
        return *KNOWN, *(Split.VALID, Split.TEST) * self.all_labels

    @property
    def label_width(self) -> int:
        """Of one node's label: a flag for each class, or a number, its square and a flag."""
        return 3 if self.knots else len(self.classes)

    def labels(self, view: CsrView, rows: Array) -> Array:
        """As [rows, label_width], with 0 for a label that is not known."""
        out = np.zeros((len(rows), self.label_width + 1), np.float32)
        _each_label(view.layers, rows, self.slots.of(view.classes), out)
        return out[:, :-1]

    @cached_property
    def slots(self) -> "_Slots":
        return _Slots(self.classes, self.knots, sum(1 << state for state in self.known))


class _Slots:
    """Where each of a graph's labels counts in a summary. The graph may gain classes."""

    def __init__(self, classes: tuple[str, ...], knots: tuple[float, ...], states: int) -> None:
        self._knots, self._states = np.array(knots, np.float64), states
        self._positions = {name: at for at, name in enumerate(classes)}
        self._recent: tuple[tuple[Vocabulary[Label], Slots], ...] = ()

    def of(self, labels: Vocabulary[Label]) -> Slots:
        for known, table in self._recent:
            if known is labels:
                return table
        # Only the labels that are new are looked at, and the table that they extend stays here.
        recent = sorted(self._recent, key=lambda entry: not labels.starts_with(entry[0]))
        starts, slots = np.zeros(1, np.int32), np.empty(0, np.int32)
        if recent and labels.starts_with(recent[0][0]):
            starts, slots, *_ = recent[0][1]
        positions = self._positions
        runs = [
            [
                positions[c]
                for c in ((label,) if isinstance(label, str) else label)
                if c in positions
            ]
            for label in map(labels.__getitem__, range(len(starts) - 1, len(labels)))
        ]
        table = (
            np.append(starts, starts[-1] + np.cumsum([*map(len, runs)], dtype=np.int32)),
            np.append(slots, np.array([slot for run in runs for slot in run], np.int32)),
            self._knots,
            self._states,
        )
        self._recent = ((labels, table), *recent[:3])
        return table


@kernel
def _each_label(graph: Layers, rows: Array, slots: Slots, out: Array) -> None:
    for at in range(len(rows)):
        count_label(record(graph, rows[at])[1], np.float32(1), slots, out[at])


@inlined
def count_label(label: Array, weight: np.float32, slots: Slots, shares: Array) -> None:
    """A class that the release lacks counts as unknown."""
    starts, positions, knots, states = slots
    known = states >> label[STATE] & 1
    if len(knots):
        if known:
            value = scale_label(label[LABEL], knots)
            shares[0] += weight * value
            shares[1] += weight * value * value
            shares[2] += weight
        return
    first, last = 0, 0
    if known:
        first, last = starts[label[LABEL]], starts[label[LABEL] + 1]
    for at in range(first, last):
        shares[positions[at]] += weight
    if first == last:
        shares[-1] += weight

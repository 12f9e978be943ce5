"""What one push learns of a node's surroundings: their features, and their known labels."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np
from pydantic import Field

from fewhop.core.encoders.base import Inputs
from fewhop.core.encoders.csr.embedding import hash_masses
from fewhop.core.encoders.csr.labels import LabelEncoder, Slots, count_label
from fewhop.core.encoders.csr.node_inputs import node_recipe, scale_values
from fewhop.core.encoders.scaling import Recipe, Scaling
from fewhop.core.graph.csr.hops import sample_start
from fewhop.core.graph.csr.layers import Layers, neighbors, record
from fewhop.core.graph.csr.ppr import Scratch, push, scratch_for, strongest
from fewhop.core.graph.csr.view import CsrView
from fewhop.core.jit import Array, inlined, kernel, prefetch, unsigned

_RUN = 64
_LEAST_VARIANCE = 0.01  # near 0, a root would magnify rounding
_LINE = 16  # float32 values in a line of the processor's cache


class ContextEncoder(LabelEncoder):
    """Gives `context`, which is, in this order:

    - the node's own inputs;
    - a summary of its `reach` strongest nodes, weighted by m = p + α·r;
    - a summary of up to `reach` direct neighbours, weighted alike;
    - the labels of all nodes that the push touched, weighted by √m and again by m/√degree;
    - log(1 + degree);
    - the embedding, as the embedding encoder gives it, in `buckets` values.

    A summary is the mean of each input over the nodes that have it, and their labels. Labels are
    the root of each class's share, and of the share with no known label. The node is in none.
    Where labels are numbers, they are their mean, their deviation and the root of the known share.
    """

    name: ClassVar[str] = "context"
    version: ClassVar[int] = 1
    bounded: ClassVar[bool] = True

    nodes: int = Field(ge=1)
    alpha: float = Field(default=0.15, ge=0.01, lt=1)
    epsilon: float = Field(default=1e-3, ge=1e-7, le=0.1)
    buckets: int = Field(default=0, ge=0, le=65_536)
    reach: int = Field(default=32, ge=1, le=1_024)

    def width(self, scaling: Scaling) -> int:
        labels = 2 if self.knots else len(self.classes)
        return 3 * len(scaling.inputs) + 4 * (labels + 1) + 1 + self.buckets

    def encode_rows(self, view: CsrView, rows: Array, scaling: Scaling) -> Iterator[Inputs]:
        for start in range(0, len(rows), _RUN):
            yield self.inputs(view, rows[start : start + _RUN], scaling)

    def inputs(self, view: CsrView, rows: Array, scaling: Scaling) -> Inputs:
        context = np.zeros((len(rows), self.width(scaling)), np.float32)
        _encode(
            view.layers,
            rows,
            (self.alpha, self.epsilon, self.nodes, self.buckets),
            scratch_for(view.rows, self.alpha, self.epsilon),
            node_recipe(scaling, view),
            self.slots.of(view.classes),
            np.empty(self.reach + 1, np.int32),
            np.empty((3, len(scaling.inputs)), np.float32),
            context,
        )
        return {"context": context}


@kernel
def _encode(
    graph: Layers,
    seeds: Array,
    walk: tuple[float, float, int, int],
    scratch: Scratch,
    recipe: Recipe,
    slots: Slots,
    members: Array,
    work: Array,
    context: Array,
) -> None:
    alpha, epsilon, nodes, buckets = walk
    width, weights = work.shape[1], scratch.estimate
    end = context.shape[1] - buckets
    classes = (end - 3 * width - 1) // 4
    size = width + classes
    for index in range(len(seeds)):
        seed, out = seeds[index], context[index, :end]
        scale_values(record(graph, seed)[0], recipe, recipe[1][3], out)
        touched = push(graph, seed, alpha, epsilon, scratch)
        far = out[width + 2 * size : -1]
        _count_touched(graph, touched, alpha, scratch, slots, far[:classes], far[classes:])
        if buckets:
            hash_masses(graph, touched, (alpha, nodes, False), scratch, context[index, end:])
        count = strongest(touched, alpha, scratch, members)
        summary = out[width : width + size]
        _summarise(graph, members[1:count], weights[1:count], recipe, slots, work, summary)

        around = neighbors(graph, seed)
        count, start = min(len(around), len(members) - 1), sample_start(graph, seed, len(around), 0)
        for at in range(count):
            members[at] = around[(start + at) % len(around)]
        summary = out[width + size : width + 2 * size]
        _summarise(graph, members[:count], weights[:0], recipe, slots, work, summary)
        out[-1] = np.log1p(np.float32(len(around)))


@kernel
def _summarise(
    graph: Layers,
    rows: Array,
    weights: Array,
    recipe: Recipe,
    slots: Slots,
    work: Array,
    out: Array,
) -> None:
    """With no `weights`, all rows count alike."""
    values, gaps, present = work[0], work[1], work[2]
    width, total = len(values), np.float32(0)
    shares = out[width:]
    for row in rows:
        stored, label = record(graph, row)
        prefetch(label, 0)
        for column in range(0, min(len(stored), 16 * _LINE), _LINE):
            prefetch(stored, column)
    for index in range(width):
        gaps[index], present[index] = np.nan, 0
    for at in range(len(rows)):
        stored, label = record(graph, rows[at])
        weight = weights[at] if len(weights) else np.float32(1)
        total += weight
        scale_values(stored, recipe, gaps, values)
        for index in range(width):
            value = values[index]
            out[index] += weight * value if value == value else np.float32(0)
            present[index] += weight if value == value else np.float32(0)
        count_label(label, weight, slots, shares)
    fills = recipe[1][3]
    for index in range(width):
        out[index] = out[index] / present[index] if present[index] > 0 else fills[index]
    _finish_labels(shares, total, slots)


@kernel
def _count_touched(
    graph: Layers,
    touched: int,
    alpha: float,
    scratch: Scratch,
    slots: Slots,
    flat: Array,
    close: Array,
) -> None:
    for row in scratch.rows[1:touched]:
        prefetch(record(graph, unsigned(row))[1], 0)
    flat_total, close_total = np.float32(0), np.float32(0)
    for at in range(1, touched):
        label = record(graph, unsigned(scratch.rows[at]))[1]
        mass = scratch.estimate[at] + np.float32(alpha) * scratch.residual[at]
        first, second = np.sqrt(mass), mass / np.sqrt(scratch.threshold[at])
        count_label(label, first, slots, flat)
        count_label(label, second, slots, close)
        flat_total, close_total = flat_total + first, close_total + second
    _finish_labels(flat, flat_total, slots)
    _finish_labels(close, close_total, slots)


@inlined
def _finish_labels(shares: Array, total: np.float32, slots: Slots) -> None:
    """The root lets a network see a class that only a few nodes have."""
    first = 2 if len(slots[2]) else 0
    if first and shares[2] > 0:
        shares[0] /= shares[2]
        shares[1] = np.sqrt(max(shares[1] / shares[2] - shares[0] ** 2, 0) + _LEAST_VARIANCE)
    for index in range(first, len(shares) if total > 0 else 0):
        shares[index] = np.sqrt(shares[index] / total)

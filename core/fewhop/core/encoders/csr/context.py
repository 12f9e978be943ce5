"""What one push learns of a node's surroundings: their features, and their known labels."""

from collections.abc import Iterator
from functools import cached_property
from typing import ClassVar

import numpy as np
from pydantic import Field

from fewhop.core.encoders.base import Inputs, Walk
from fewhop.core.encoders.csr.embedding import hash_masses
from fewhop.core.encoders.csr.labels import (
    KNOWN_WEIGHT,
    NUMBER_TALLY_WIDTH,
    SUM,
    SUM_OF_SQUARES,
    LabelEncoder,
    LabelPlanFields,
    add_label,
    is_regression,
)
from fewhop.core.encoders.csr.node_inputs import node_recipe, scale_values
from fewhop.core.encoders.scaling import FILL, Recipe, Scaling
from fewhop.core.graph.csr.hops import sample_start
from fewhop.core.graph.csr.layers import Layers, neighbors, record
from fewhop.core.graph.csr.ppr import Scratch, push, scratch_for, strongest
from fewhop.core.graph.csr.view import CsrView
from fewhop.core.jit import Array, inlined, kernel, prefetch, unsigned

_SEEDS_PER_RUN = 64
_LEAST_VARIANCE = 0.01
"""This is added to a variance, since near 0 its root would magnify rounding."""
_VALUES_PER_LINE, _LINES_PREFETCHED = 16, 16
"""A line of the processor's cache holds so many float32, and so many of a node's are asked for."""
_VALUES, _NO_FILLS, _WEIGHT_PRESENT, _WORK_LINES = range(4)
"""These are the lines of a summary's room to work, each with a position for each input."""


class ContextEncoder(LabelEncoder):
    """Gives `context` [seeds, width]. With m = p + α·r as a node's mass in the push, it has:

        inputs             the seed's own inputs
        inputs + labels    a summary of the `reach` nodes of the most mass, weighted by m
        inputs + labels    a summary of up to `reach` direct neighbours, all weighted alike
        labels             the labels of all nodes that the push touched, weighted by √m
        labels             the same, weighted by m/√(ε·degree)
        1                  log(1 + degree)
        buckets            the embedding, as the embedding encoder gives it

    A summary is the mean of each input over the nodes that have it, and then their labels. Labels
    are the root of each class's share, and last that of the share with no known label. Where they
    are numbers, they are their mean, their standard deviation and the root of the known share.

    The seed is in none of these, so its own label never reaches it.
    """

    name: ClassVar[str] = "context"
    version: ClassVar[int] = 1
    bounded: ClassVar[bool] = True

    nodes: int = Field(ge=1)
    """The n of the embedding's formula."""
    alpha: float = Field(default=0.15, ge=0.01, lt=1)
    epsilon: float = Field(default=1e-3, ge=1e-7, le=0.1)
    buckets: int = Field(default=0, ge=0, le=65_536)
    reach: int = Field(default=32, ge=1, le=1_024)

    @property
    def walk(self) -> Walk:
        return Walk(self.alpha, self.epsilon)

    def width(self, scaling: Scaling) -> int:
        """Return how many positions `context` has."""
        return 3 * len(scaling.inputs) + 4 * self._tally_width + 1 + self.buckets

    def encode_rows(self, view: CsrView, rows: Array, scaling: Scaling) -> Iterator[Inputs]:
        for start in range(0, len(rows), _SEEDS_PER_RUN):
            yield self.inputs(view, rows[start : start + _SEEDS_PER_RUN], scaling)

    def inputs(self, view: CsrView, rows: Array, scaling: Scaling) -> Inputs:
        """Return the inputs of all `rows` as one run."""
        context = np.zeros((len(rows), self.width(scaling)), np.float32)
        members = np.empty(1 + self.reach, np.int32)
        work = np.empty((_WORK_LINES, len(scaling.inputs)), np.float32)
        _encode(
            view.layers,
            rows,
            self.alpha,
            self.epsilon,
            self.nodes,
            self._tally_width,
            tuple(scratch_for(view.rows, self.alpha, self.epsilon)),
            node_recipe(scaling, view),
            self.label_plan(view),
            members,
            work,
            context,
        )
        return {"context": context}

    @cached_property
    def _tally_width(self) -> int:
        return NUMBER_TALLY_WIDTH if self.knots else len(self.classes) + 1


@kernel
def _encode(
    graph: Layers,
    seeds: Array,
    alpha: float,
    epsilon: float,
    num_nodes: int,
    tally_width: int,
    scratch_fields: tuple[Array, ...],
    recipe: Recipe,
    labels: LabelPlanFields,
    members: Array,
    work: Array,
    context: Array,
) -> None:
    """Fill each seed's line of `context`, which holds zeros. `members` is room for a summary."""
    scratch = Scratch(*scratch_fields)  # Numba takes a plain tuple several times as fast.
    num_inputs, reach, masses = work.shape[1], len(members) - 1, scratch.estimate
    # These are the offsets of the parts of a line.
    strongest_summary = num_inputs
    direct_summary = strongest_summary + num_inputs + tally_width
    broad_labels = direct_summary + num_inputs + tally_width
    close_labels = broad_labels + tally_width
    log_degree = close_labels + tally_width
    embedding = log_degree + 1
    for index in range(len(seeds)):
        seed, out = seeds[index], context[index]
        stored, _ = record(graph, seed)
        scale_values(stored, recipe, _fills(recipe), out[:num_inputs])

        # The order matters: the embedding overwrites the push's thresholds, and `strongest` its p.
        touched = push(graph, seed, alpha, epsilon, scratch)
        broad, close = out[broad_labels:close_labels], out[close_labels:log_degree]
        _tally_touched(graph, touched, alpha, scratch, labels, broad, close)
        if embedding < len(out):
            own_id = False
            hash_masses(graph, touched, alpha, num_nodes, own_id, scratch, out[embedding:])
        count = strongest(touched, alpha, scratch, members)
        summary = out[strongest_summary:direct_summary]
        _summarise(graph, members[1:count], masses[1:count], recipe, labels, work, summary)

        around = neighbors(graph, seed)
        count, start = min(len(around), reach), sample_start(graph, seed, len(around), 0)
        for step in range(count):
            members[step] = around[(start + step) % len(around)]
        summary, no_weights = out[direct_summary:broad_labels], masses[:0]
        _summarise(graph, members[:count], no_weights, recipe, labels, work, summary)
        out[log_degree] = np.log1p(np.float32(len(around)))


@kernel
def _summarise(
    graph: Layers,
    rows: Array,
    weights: Array,
    recipe: Recipe,
    labels: LabelPlanFields,
    work: Array,
    out: Array,
) -> None:
    """Write the summary of `rows` into `out`, which holds zeros. With no `weights`, each is 1."""
    values, no_fills, weight_present = work[_VALUES], work[_NO_FILLS], work[_WEIGHT_PRESENT]
    num_inputs, total_weight = len(values), np.float32(0)
    tally = out[num_inputs:]
    for row in rows:
        stored, label = record(graph, row)
        prefetch(label, 0)
        prefetched = min(len(stored), _LINES_PREFETCHED * _VALUES_PER_LINE)
        for column in range(0, prefetched, _VALUES_PER_LINE):
            prefetch(stored, column)
    for item in range(num_inputs):
        no_fills[item], weight_present[item] = np.nan, 0
    for index in range(len(rows)):
        stored, label = record(graph, rows[index])
        weight = weights[index] if len(weights) else np.float32(1)
        total_weight += weight
        scale_values(stored, recipe, no_fills, values)
        for item in range(num_inputs):
            value = values[item]
            out[item] += np.float32(0) if np.isnan(value) else weight * value
            weight_present[item] += np.float32(0) if np.isnan(value) else weight
        add_label(label, weight, labels, tally)
    fills = _fills(recipe)
    for item in range(num_inputs):
        out[item] = out[item] / weight_present[item] if weight_present[item] > 0 else fills[item]
    _finish_tally(tally, total_weight, labels)


@kernel
def _tally_touched(
    graph: Layers,
    touched: int,
    alpha: float,
    scratch: Scratch,
    labels: LabelPlanFields,
    broad: Array,
    close: Array,
) -> None:
    """After a push, write the labels of all that it touched but the seed, with both weightings."""
    for row in scratch.rows[1:touched]:
        _, label = record(graph, unsigned(row))
        prefetch(label, 0)
    broad_total, close_total = np.float32(0), np.float32(0)
    for node in range(1, touched):
        _, label = record(graph, unsigned(scratch.rows[node]))
        mass = scratch.estimate[node] + np.float32(alpha) * scratch.residual[node]
        broad_weight, close_weight = np.sqrt(mass), mass / np.sqrt(scratch.threshold[node])
        add_label(label, broad_weight, labels, broad)
        add_label(label, close_weight, labels, close)
        broad_total, close_total = broad_total + broad_weight, close_total + close_weight
    _finish_tally(broad, broad_total, labels)
    _finish_tally(close, close_total, labels)


@inlined
def _finish_tally(tally: Array, total_weight: np.float32, labels: LabelPlanFields) -> None:
    """Turn a tally into inputs, in place. The root of a share lets a network see a rare class."""
    first_share = 0
    if is_regression(labels):
        first_share = KNOWN_WEIGHT
        if tally[KNOWN_WEIGHT] > 0:
            mean = tally[SUM] / tally[KNOWN_WEIGHT]
            variance = max(tally[SUM_OF_SQUARES] / tally[KNOWN_WEIGHT] - mean**2, 0)
            tally[SUM], tally[SUM_OF_SQUARES] = mean, np.sqrt(variance + _LEAST_VARIANCE)
    if total_weight > 0:
        for position in range(first_share, len(tally)):
            tally[position] = np.sqrt(tally[position] / total_weight)


@inlined
def _fills(recipe: Recipe) -> Array:
    _, table, _, _ = recipe
    fills: Array = table[FILL]
    return fills

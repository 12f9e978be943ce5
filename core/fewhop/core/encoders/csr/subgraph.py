"""The subgraph that a message-passing network needs, laid out for the least work in each layer."""

import math
from collections.abc import Iterator
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from fewhop.core.encoders.base import Inputs
from fewhop.core.encoders.csr.labels import LabelEncoder
from fewhop.core.encoders.csr.node_inputs import node_inputs
from fewhop.core.encoders.scaling import Scaling
from fewhop.core.graph.csr.hops import Hops, expand
from fewhop.core.graph.csr.layers import Layers, node_hash
from fewhop.core.graph.csr.view import CsrView
from fewhop.core.jit import Array, kernel

BLOCK = 8
"""Edges reach a network in blocks that share a target. ONNX Runtime sums a block by a matrix
product several times as fast as it scatters single edges, and in a fraction of the memory."""
_LOUDNESS = 4
"""Of a class's flag, which is one input among many features that each have a variance of 1."""


class SubgraphEncoder(LabelEncoder):
    """Gives, for a network of L layers:

    - `x` and `pooled` [nodes within L − 1 hops, inputs]: each node's own features, and the weighted
      sum of its neighbours'. That sum has no parameters and covers most of the edges, so it is
      taken here, where it needs no tensor of edges × channels.
    - For each later layer l from 1: `source_l` and `weight_l` [blocks, BLOCK], `target_l` [blocks],
      and `rows_l`, the numbers of the nodes whose output the next layer reads.

    Any labels follow the features. Those of the seeds are hidden, so a seed whose label is known
    gets a run of its own, and the others still see that label.
    """

    name: ClassVar[str] = "subgraph"
    version: ClassVar[int] = 1
    bounded: ClassVar[bool] = False

    layers: int = Field(ge=1)
    weights: Literal["mean", "symmetric"]
    """GraphSAGE's mean, or GCN's D^-½·(A + I)·D^-½ with the degrees of the whole graph."""
    max_edges: int = Field(default=6_000_000, ge=1)
    """A node is exact if its subgraph has at most this many edges, a tenth before the last hop."""
    fanout: int = Field(default=32, ge=1)
    """The most neighbours that each node keeps in the subgraph of any other node."""
    signature: int = Field(default=0, ge=0, le=65_536)
    """For a graph with no features: a neighbour's inputs are this many signs drawn from its id, so
    `pooled` says who they are. A node's own inputs are 0, or they would be learnt by heart."""

    def encode_rows(self, view: CsrView, rows: Array, scaling: Scaling) -> Iterator[Inputs]:
        apart = len(rows) > 1 and self.label_width and self.labels(view, rows).any()
        if not apart and (hops := self.exact(view, rows)):
            yield self.inputs(view, hops, scaling)
        elif len(rows) == 1:
            yield self.inputs(view, self.unlimited(view, rows, self.fanout), scaling)
        else:
            for half in np.array_split(rows, 2):
                yield from self.encode_rows(view, half, scaling)

    def exact(self, view: CsrView, rows: Array) -> Hops | None:
        """The whole subgraph of `rows`, unless it is over the budget."""
        return expand(view, rows, [self.max_edges / 10] * (self.layers - 1) + [self.max_edges])

    def unlimited(
        self, view: CsrView, rows: Array, fanout: int | None = None, salt: int = 0
    ) -> Hops:
        """The subgraph of `rows`, whole or sampled, however large it is."""
        hops = expand(view, rows, [math.inf] * self.layers, fanout, salt)
        assert hops is not None
        return hops

    def blocks(self, hops: Hops, view: CsrView | None = None) -> tuple[Array, Array, Array]:
        """Where each node's blocks start, and their sources and weights, as [blocks, BLOCK].

        Symmetric weights need the `view`.
        """
        symmetric = self.weights == "symmetric"
        counts = np.diff(hops.indptr)
        starts = np.concatenate([[0], np.cumsum(-(-(counts + symmetric) // BLOCK))])
        source = np.empty((starts[-1], BLOCK), np.int32)
        weight = np.empty((starts[-1], BLOCK), np.float32)
        degrees = view.row_degrees(hops.rows) if view and symmetric else counts
        _weigh(
            hops.indptr, hops.indices, degrees, symmetric, starts, source.ravel(), weight.ravel()
        )
        return starts, source, weight

    def features(self, view: CsrView, rows: Array, scaling: Scaling) -> Array:
        if not self.signature:
            return node_inputs(scaling, view, rows)
        _sign(view.layers, rows, signs := np.empty((len(rows), self.signature), np.float32))
        return signs

    def with_labels(
        self, view: CsrView, rows: Array, scaling: Scaling, seeds: Array | slice
    ) -> Array:
        """The features of `rows`, and the labels of all but `rows[seeds]`."""
        x = self.features(view, rows, scaling)
        if not self.label_width:
            return x
        labels = self.labels(view, rows) * np.float32(1 if self.knots else _LOUDNESS)
        labels[seeds] = 0
        return np.hstack([x, labels])

    def inputs(self, view: CsrView, hops: Hops, scaling: Scaling) -> Inputs:
        starts, source, weight = self.blocks(hops, view)
        x = self.with_labels(view, hops.rows, scaling, slice(hops.within[0]))
        pooled = np.zeros((len(starts) - 1, x.shape[1]), np.float32)
        _pool(x, starts, source.ravel(), weight.ravel(), pooled)
        inputs = {
            "x": np.zeros_like(pooled) if self.signature else x[: len(pooled)],
            "pooled": pooled,
        }
        return inputs | layer_inputs((starts, source, weight), hops.within[:-2])


def layer_inputs(blocks: tuple[Array, Array, Array], within: list[int]) -> Inputs:
    """For the layers after the first, of which the last computes `within[0]` nodes."""
    starts, source, weight = blocks
    inputs: Inputs = {}
    for layer, nodes in enumerate(reversed(within), 1):
        inputs |= {
            f"source_{layer}": source[: starts[nodes]],
            f"weight_{layer}": weight[: starts[nodes]],
            f"target_{layer}": np.repeat(np.arange(nodes), np.diff(starts[: nodes + 1])),
            f"rows_{layer}": np.arange(nodes),
        }
    return inputs


@kernel
def _weigh(
    indptr: Array,
    indices: Array,
    degrees: Array,
    symmetric: bool,
    starts: Array,
    source: Array,
    weight: Array,
) -> None:
    """Lay each node's edges into its blocks, and pad them with self-loops of no weight."""
    for node in range(len(indptr) - 1):
        around, at = indices[indptr[node] : indptr[node + 1]], starts[node] * BLOCK
        for other in around:
            source[at], weight[at] = other, 1 / len(around)
            if symmetric:  # a sample of the neighbours stands for all of them
                weight[at] *= degrees[node] / np.sqrt((degrees[node] + 1) * (degrees[other] + 1))
            at += 1
        for padding in range(at, starts[node + 1] * BLOCK):
            source[padding], weight[padding] = node, 0
        if symmetric:
            weight[at] = 1 / (degrees[node] + 1)


@kernel
def _sign(graph: Layers, rows: Array, out: Array) -> None:
    """The bits of SplitMix64, seeded by the hash of each id."""
    for at in range(len(rows)):
        state, bits = node_hash(graph, rows[at]), np.uint64(0)
        for index in range(out.shape[1]):
            if index % 64 == 0:
                state += np.uint64(0x9E3779B97F4A7C15)
                bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
                bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
                bits ^= bits >> np.uint64(31)
            out[at, index] = 1 if (bits >> np.uint64(index % 64)) & np.uint64(1) else -1


@kernel
def _pool(x: Array, starts: Array, source: Array, weight: Array, out: Array) -> None:
    for node in range(len(out)):
        total = out[node]
        for at in range(starts[node] * BLOCK, starts[node + 1] * BLOCK):
            share, features = weight[at], x[source[at]]
            if share != 0:
                for column in range(len(total)):
                    total[column] += share * features[column]

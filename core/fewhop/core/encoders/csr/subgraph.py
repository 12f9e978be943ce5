"""The subgraph that a message-passing network needs, laid out for the least work in each layer."""

import math
from collections.abc import Iterator
from typing import ClassVar, Literal, NamedTuple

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
_CLASS_FLAG = 4
"""A class's flag is this large, since it is one input among many that have a variance of 1."""
_INNER_DIVISOR = 10
"""Before the last hop, a subgraph may have `max_edges` divided by this."""


class Blocks(NamedTuple):
    """A subgraph's weighted edges. Each node's fill whole blocks, padded with edges of weight 0."""

    starts: Array
    """Where each node's blocks start, as int64 [nodes + 1]."""
    source: Array
    """The number of the node that each edge comes from, as int32 [blocks, BLOCK]."""
    weight: Array
    """The weight of each edge, as float32 [blocks, BLOCK]."""


class SubgraphEncoder(LabelEncoder):
    """Gives the L-hop subgraph of the seeds, for a network of L layers. Nodes go by distance.

        x           float32 [nodes within L − 1 hops, inputs]   each node's own inputs
        pooled      the same                                    the weighted sum of its neighbours'

    That sum is the first layer's aggregation. It has no parameters and covers most of the edges, so
    it is taken here, where it needs no tensor of edges × channels. For each later layer l from 1:

        source_l    int32 [blocks, BLOCK]      the node that each edge comes from
        weight_l    float32 [blocks, BLOCK]    its weight
        target_l    int64 [blocks]             the node that each block's edges go to
        rows_l      int64 [nodes]              the nodes whose output the next layer reads

    Any labels follow the features. Those of the seeds are hidden, so a seed whose label is known
    gets a run of its own, and the others still see that label.
    """

    name: ClassVar[str] = "subgraph"
    version: ClassVar[int] = 1
    bounded: ClassVar[bool] = False

    layers: int = Field(ge=1)
    weights: Literal["mean", "symmetric"]
    """GraphSAGE's mean (Hamilton et al., 2017), or GCN's D^-½·(A + I)·D^-½ (Kipf and Welling,
    2017) with the degrees of the whole graph."""
    max_edges: int = Field(default=6_000_000, ge=1)
    """A node is exact if its subgraph has at most this many edges, a tenth before the last hop."""
    fanout: int = Field(default=32, ge=1)
    """For a node that cannot be exact, the most neighbours that each node of its subgraph keeps."""
    signature: int = Field(default=0, ge=0, le=65_536)
    """For a graph with no features: a neighbour's inputs are this many signs drawn from its id, so
    `pooled` says who they are. A node's own inputs are 0, or they would be learnt by heart."""
    keeps_features: bool = Field(default=False, exclude_if=lambda given: not given)
    """For a graph with weak features: the signature comes before them, and not in their place."""

    def encode_rows(self, view: CsrView, rows: Array, scaling: Scaling) -> Iterator[Inputs]:
        hides_a_label = len(rows) > 1 and self.label_width and self.labels(view, rows).any()
        hops = None if hides_a_label else self.exact(view, rows)
        if hops is not None:
            yield self.inputs(view, hops, scaling)
        elif len(rows) == 1:
            yield self.inputs(view, self.unlimited(view, rows, self.fanout), scaling)
        else:
            for half in np.array_split(rows, 2):
                yield from self.encode_rows(view, half, scaling)

    def exact(self, view: CsrView, rows: Array) -> Hops | None:
        """Return the whole subgraph of `rows`, or None if it has more edges than `max_edges`."""
        inner_budgets = [self.max_edges / _INNER_DIVISOR] * (self.layers - 1)
        return expand(view, rows, [*inner_budgets, self.max_edges])

    def unlimited(
        self, view: CsrView, rows: Array, fanout: int | None = None, salt: int = 0
    ) -> Hops:
        """Return the subgraph of `rows`, whole or sampled as in `expand`, however large it is."""
        hops = expand(view, rows, [math.inf] * self.layers, fanout, salt)
        assert hops is not None
        return hops

    def blocks(self, hops: Hops, view: CsrView | None = None) -> Blocks:
        """Weigh a subgraph's edges, and lay them into blocks. Symmetric weights need the `view`."""
        symmetric = self.weights == "symmetric"
        num_neighbors = np.diff(hops.indptr)
        num_edges = num_neighbors + 1 if symmetric else num_neighbors  # The one is a self-loop.
        starts = np.concatenate([[0], np.cumsum((num_edges + BLOCK - 1) // BLOCK)])
        source = np.empty((starts[-1], BLOCK), np.int32)
        weight = np.empty((starts[-1], BLOCK), np.float32)
        degrees = view.row_degrees(hops.rows) if view and symmetric else num_neighbors
        _weigh(
            hops.indptr, hops.indices, degrees, symmetric, starts, source.ravel(), weight.ravel()
        )
        return Blocks(starts, source, weight)

    def features(self, view: CsrView, rows: Array, scaling: Scaling) -> Array:
        """Return the signatures of `rows`, their features or both, as float32 [rows, inputs]."""
        if not self.signature:
            return node_inputs(scaling, view, rows)
        signs = np.empty((len(rows), self.signature), np.float32)
        _sign(view.layers, rows, signs)
        return self._before_features(signs, view, rows, scaling)

    def feature_width(self, scaling: Scaling) -> int:
        """Return how many inputs `features` gives for a node."""
        return self.signature + scaling.width * (self.keeps_features or not self.signature)

    def own(self, x: Array) -> Array:
        """Return what nodes with the inputs `x` read of themselves, which has no signature."""
        if not self.signature:
            return x
        own = np.zeros_like(x)
        if self.keeps_features:
            own[:, self.signature :] = x[:, self.signature :]
        return own

    def _before_features(self, signs: Array, view: CsrView, rows: Array, scaling: Scaling) -> Array:
        if not self.keeps_features:
            return signs
        return np.hstack([signs, node_inputs(scaling, view, rows)])

    def with_labels(
        self, view: CsrView, rows: Array, scaling: Scaling, seeds: Array | slice
    ) -> Array:
        """Return the features of `rows`, followed by the labels of all but `rows[seeds]`."""
        x = self.features(view, rows, scaling)
        if not self.label_width:
            return x
        labels = self.labels(view, rows) * np.float32(1 if self.knots else _CLASS_FLAG)
        labels[seeds] = 0
        return np.hstack([x, labels])

    def inputs(self, view: CsrView, hops: Hops, scaling: Scaling) -> Inputs:
        """Return the network's inputs for a subgraph."""
        blocks = self.blocks(hops, view)
        x = self.with_labels(view, hops.rows, scaling, seeds=slice(hops.within[0]))
        pooled = np.zeros((len(blocks.starts) - 1, x.shape[1]), np.float32)
        _pool(x, blocks.starts, blocks.source.ravel(), blocks.weight.ravel(), pooled)
        # The last hop's nodes are only pooled, and the first layer computes the hop before it.
        later_layers = layer_inputs(blocks, hops.within[:-2])
        return {"x": self.own(x[: len(pooled)]), "pooled": pooled} | later_layers


def layer_inputs(blocks: Blocks, within: list[int]) -> Inputs:
    """Return the inputs of the layers after the first.

    The last layer computes the first `within[0]` nodes, the one before it `within[1]`, and so on.
    """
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
    """Lay each node's edges into its blocks, and pad them with self-loops of no weight.

    An edge from v to u weighs 1/k, where the subgraph has k of u's neighbours. If `symmetric`, it
    weighs d(u)/k · 1/√((d(u) + 1)·(d(v) + 1)), so that a sample stands for all the neighbours, and
    the first self-loop weighs 1/(d(u) + 1).
    """
    for node in range(len(indptr) - 1):
        around, edge = indices[indptr[node] : indptr[node + 1]], starts[node] * BLOCK
        for other in around:
            source[edge], weight[edge] = other, 1 / len(around)
            if symmetric:
                weight[edge] *= degrees[node] / np.sqrt((degrees[node] + 1) * (degrees[other] + 1))
            edge += 1
        for padding in range(edge, starts[node + 1] * BLOCK):
            source[padding], weight[padding] = node, 0
        if symmetric:
            weight[edge] = 1 / (degrees[node] + 1)


@kernel
def _sign(graph: Layers, rows: Array, out: Array) -> None:
    """Fill `out` [rows, signature] with ±1, the bits of SplitMix64 seeded with each id's hash."""
    for index in range(len(rows)):
        state, bits = node_hash(graph, rows[index]), np.uint64(0)
        for column in range(out.shape[1]):
            if column % 64 == 0:
                state += np.uint64(0x9E3779B97F4A7C15)
                bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
                bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
                bits ^= bits >> np.uint64(31)
            out[index, column] = 1 if (bits >> np.uint64(column % 64)) & np.uint64(1) else -1


@kernel
def _pool(x: Array, starts: Array, source: Array, weight: Array, out: Array) -> None:
    """Add to each node's line of `out` the weighted sum of `x` over its edges' sources."""
    for node in range(len(out)):
        total = out[node]
        for edge in range(starts[node] * BLOCK, starts[node + 1] * BLOCK):
            share, features = weight[edge], x[source[edge]]
            if share != 0:
                for column in range(len(total)):
                    total[column] += share * features[column]

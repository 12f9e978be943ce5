"""InstantEmbedding: a node's place in the graph, as its hashed personalized PageRank."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np
from pydantic import Field

from fewhop.core.encoders.base import Inputs, Walk
from fewhop.core.encoders.csr.base import CsrEncoder
from fewhop.core.encoders.csr.node_inputs import node_inputs
from fewhop.core.encoders.scaling import Scaling
from fewhop.core.graph.csr.layers import Layers, node_hash, prefetch_hash
from fewhop.core.graph.csr.ppr import Scratch, push, scratch_for
from fewhop.core.graph.csr.view import CsrView
from fewhop.core.jit import Array, inlined, kernel, unsigned

_SEEDS_PER_RUN = 64
_MANTISSA_BITS, _MANTISSA_MASK, _EXPONENT_BIAS = 23, 0x007FFFFF, 127
"""These describe the bits of a float32."""


class EmbeddingEncoder(CsrEncoder):
    """Gives GENN's inputs: `embedding` [seeds, buckets], and `features` [seeds, inputs].

    `hash_masses` has the embedding's formula. The features are the seed's own, scaled.
    """

    name: ClassVar[str] = "embedding"
    version: ClassVar[int] = 1
    bounded: ClassVar[bool] = True

    nodes: int = Field(ge=1)
    """The n of the formula. It is frozen, or each added node would shift every embedding."""
    alpha: float = Field(default=0.15, ge=0.01, lt=1)
    epsilon: float = Field(default=1e-4, ge=1e-7, le=0.1)
    buckets: int = Field(default=512, ge=1, le=65_536)
    residual: bool = True
    """Whether to estimate PageRank by p + α·r, which reaches many more nodes, or by p alone."""
    own_id: bool = False
    """Whether the node itself counts. A network learns nodes by heart from that, and then finds
    only noise there for a new one."""

    @property
    def walk(self) -> Walk:
        return Walk(self.alpha, self.epsilon)

    def encode_rows(self, view: CsrView, rows: Array, scaling: Scaling) -> Iterator[Inputs]:
        for start in range(0, len(rows), _SEEDS_PER_RUN):
            run = rows[start : start + _SEEDS_PER_RUN]
            yield {"embedding": self.embed(view, run), "features": node_inputs(scaling, view, run)}

    def embed(self, view: CsrView, rows: Array) -> Array:
        """Return the embedding of each of `rows`, as float32 [rows, buckets]."""
        alpha, epsilon = self.alpha, self.epsilon
        residual_share = alpha if self.residual else 0.0
        scratch = scratch_for(view.rows, alpha, epsilon)
        out = np.zeros((len(rows), self.buckets), np.float32)
        _embed(
            view.layers, rows, alpha, epsilon, residual_share, self.nodes, self.own_id, scratch, out
        )
        return out


@kernel
def _embed(
    graph: Layers,
    seeds: Array,
    alpha: float,
    epsilon: float,
    residual_share: float,
    num_nodes: int,
    own_id: bool,
    scratch: Scratch,
    out: Array,
) -> None:
    for index in range(len(seeds)):
        touched = push(graph, seeds[index], alpha, epsilon, scratch)
        hash_masses(graph, touched, residual_share, num_nodes, own_id, scratch, out[index])


@kernel
def hash_masses(
    graph: Layers,
    touched: int,
    residual_share: float,
    num_nodes: int,
    own_id: bool,
    scratch: Scratch,
    out: Array,
) -> None:
    """After a push, make `out` [buckets] the InstantEmbedding of Postăvaru et al. (2020).

    With n as `num_nodes`, for each touched node v, and for the seed only with `own_id`:

        π(v) = p(v) + residual_share·r(v)
        out[bucket(v)] += sign(v)·max(log(n·π(v)), 0)

    Then `out` is scaled to length 1. The sign is the lowest bit of the hash of v's id, and the
    bucket comes from the 32 above it. The top bits would not do: they order neighbours, so all of a
    hub's sample would fall into a few buckets. This overwrites `scratch.threshold`.
    """
    num_buckets, logs = np.uint64(len(out)), scratch.threshold
    estimate, residual = scratch.estimate, scratch.residual
    for row in scratch.rows[:touched]:
        prefetch_hash(graph, row)
    for node in range(touched):
        mass = estimate[node] + np.float32(residual_share) * residual[node]
        logs[node] = _log(max(np.float32(num_nodes) * mass, np.float32(1)))
    for node in range(0 if own_id else 1, touched):
        bits = node_hash(graph, unsigned(scratch.rows[node]))
        sign = np.float32(1) - np.float32(2) * np.float32(bits & np.uint64(1))
        fraction = (bits >> np.uint64(1)) & np.uint64(0xFFFFFFFF)
        out[(fraction * num_buckets) >> np.uint64(32)] += sign * logs[node]
    squares = 0.0
    for value in out:
        squares += value * value
    scale = np.float32(1 / np.sqrt(squares) if squares > 0 else 0)
    for bucket in range(len(out)):
        out[bucket] *= scale


@inlined
def _log(x: np.float32) -> np.float32:
    """Return log(x) for x ≥ 1, to within 2e-6. Unlike the C library's, a loop over it vectorises.

    With x = m·2^e and t = (m − 1)/(m + 1), it is e·log(2) + 2·artanh(t), the latter by its series.
    """
    bits = np.float32(x).view(np.int32)
    exponent = (bits >> _MANTISSA_BITS) - _EXPONENT_BIAS
    mantissa = np.int32((bits & _MANTISSA_MASK) | _EXPONENT_BIAS << _MANTISSA_BITS).view(np.float32)
    t = (mantissa - np.float32(1)) / (mantissa + np.float32(1))
    square = t * t
    series = np.float32(2 / 5) + square * (np.float32(2 / 7) + square * np.float32(2 / 9))
    series = np.float32(2) + square * (np.float32(2 / 3) + square * series)
    return np.float32(exponent) * np.float32(np.log(2)) + t * series

"""InstantEmbedding: a node's place in the graph, as its hashed personalized PageRank."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np
from pydantic import Field

from fewhop.core.encoders.base import Inputs
from fewhop.core.encoders.csr.base import CsrEncoder
from fewhop.core.encoders.csr.node_inputs import node_inputs
from fewhop.core.encoders.scaling import Scaling
from fewhop.core.graph.csr.layers import Layers, node_hash, prefetch_hash
from fewhop.core.graph.csr.ppr import Scratch, push, scratch_for
from fewhop.core.graph.csr.view import CsrView
from fewhop.core.jit import Array, inlined, kernel, unsigned

_RUN = 64


class EmbeddingEncoder(CsrEncoder):
    """Gives `embedding` [nodes, buckets] and `features` [nodes, inputs]."""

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

    def encode_rows(self, view: CsrView, rows: Array, scaling: Scaling) -> Iterator[Inputs]:
        for start in range(0, len(rows), _RUN):
            run = rows[start : start + _RUN]
            yield {"embedding": self.embed(view, run), "features": node_inputs(scaling, view, run)}

    def embed(self, view: CsrView, rows: Array) -> Array:
        out = np.zeros((len(rows), self.buckets), np.float32)
        scratch = scratch_for(view.rows, self.alpha, self.epsilon)
        form = self.alpha if self.residual else 0.0, self.nodes, self.own_id
        _embed(view.layers, rows, self.alpha, self.epsilon, form, scratch, out)
        return out


@kernel
def _embed(
    graph: Layers,
    seeds: Array,
    alpha: float,
    epsilon: float,
    form: tuple[float, int, bool],
    scratch: Scratch,
    out: Array,
) -> None:
    for index in range(len(seeds)):
        touched = push(graph, seeds[index], alpha, epsilon, scratch)
        hash_masses(graph, touched, form, scratch, out[index])


@kernel
def hash_masses(
    graph: Layers, touched: int, form: tuple[float, int, bool], scratch: Scratch, w: Array
) -> None:
    """Add sign(v)·max(log(n·π(v)), 0) to w[bucket(v)] for each v, and scale w to length 1.

    From Postăvaru et al. (2020), with π(v) taken as p(v) + credit·r(v). The sign is the lowest
    bit of the hash of v's id, and the bucket comes from the 32 above it. The top bits would not do:
    they order neighbours, so all of a hub's sample would fall into a few buckets.
    """
    credit, nodes, own_id = form
    buckets, logs = np.uint64(len(w)), scratch.threshold  # which the push is done with
    masses, residuals = scratch.estimate, scratch.residual
    for row in scratch.rows[:touched]:
        prefetch_hash(graph, row)
    for at in range(touched):
        mass = np.float32(nodes) * (masses[at] + np.float32(credit) * residuals[at])
        logs[at] = _log(max(mass, np.float32(1)))
    for at in range(0 if own_id else 1, touched):
        bits = node_hash(graph, unsigned(scratch.rows[at]))
        sign = np.float32(1) - np.float32(2) * np.float32(bits & np.uint64(1))
        share = (bits >> np.uint64(1)) & np.uint64(0xFFFFFFFF)
        w[(share * buckets) >> np.uint64(32)] += sign * logs[at]
    squares = 0.0
    for value in w:
        squares += value * value
    scale = np.float32(1 / np.sqrt(squares) if squares > 0 else 0)
    for bucket in range(len(w)):
        w[bucket] *= scale


@inlined
def _log(x: np.float32) -> np.float32:
    """log(x) for x ≥ 1, to within 2e-6. Unlike the C library's, a loop over it vectorises."""
    bits = np.float32(x).view(np.int32)
    mantissa = np.int32((bits & 0x007FFFFF) | 0x3F800000).view(np.float32)
    t = (mantissa - np.float32(1)) / (mantissa + np.float32(1))
    s = t * t  # log(m) = 2·artanh(t), by its series
    series = np.float32(2 / 5) + s * (np.float32(2 / 7) + s * np.float32(2 / 9))
    series = np.float32(2) + s * (np.float32(2 / 3) + s * series)
    return np.float32((bits >> 23) - 127) * np.float32(np.log(2)) + t * series

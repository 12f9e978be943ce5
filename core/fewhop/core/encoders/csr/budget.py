"""A subgraph within a budget of nodes, for a shallow GNN whose cost no hub can raise."""

from collections.abc import Iterator, Sequence
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from fewhop.core.encoders.base import Inputs
from fewhop.core.encoders.csr.base import CsrEncoder
from fewhop.core.encoders.csr.subgraph import SubgraphEncoder, layer_inputs
from fewhop.core.encoders.scaling import Scaling
from fewhop.core.graph.csr.hops import Hops
from fewhop.core.graph.csr.ppr import scratch_for
from fewhop.core.graph.csr.selection import MAX_MEMBERS, Members, choose
from fewhop.core.graph.csr.view import CsrView
from fewhop.core.jit import Array

_RUN = 32


class BudgetEncoder(CsrEncoder):
    """Each seed has at most `nodes` members, and layers after the first pass messages among those.
    The first reads the mean of `fanout` neighbours of each member, from anywhere.

    Gives the inputs of the subgraph encoder, in which `x` and `pooled` have each node once;
    `members`, the row of those for each member of each seed; and `seeds`.
    """

    name: ClassVar[str] = "budget"
    version: ClassVar[int] = 1
    bounded: ClassVar[bool] = True

    layers: int = Field(ge=1, le=64)
    nodes: int = Field(default=32, ge=2, le=MAX_MEMBERS)
    fanout: int = Field(default=16, ge=1)
    selection: Literal["push", "fanout"] = "push"
    alpha: float = Field(default=0.15, ge=0.01, lt=1)
    epsilon: float = Field(default=1e-3, ge=1e-7, le=0.1)
    signature: int = Field(default=0, ge=0, le=65_536)

    def encode_rows(self, view: CsrView, rows: Array, scaling: Scaling) -> Iterator[Inputs]:
        for start in range(0, len(rows), _RUN):
            distinct, inputs = self.structure(self.members(view, rows[start : start + _RUN]))
            yield self.first_layer(view, distinct, scaling) | inputs

    def joined(self, runs: Sequence[Inputs]) -> Inputs:
        """Members are numbered again by distance, so that each layer still reads a prefix."""
        names = [*(f"rows_{layer}" for layer in range(self.layers - 1, 0, -1)), "members"]
        within = np.array([[len(run[name]) for name in names] for run in runs])
        hop = np.concatenate([np.searchsorted(w, np.arange(w[-1]), "right") for w in within])
        order = np.argsort(hop, kind="stable")
        number, starts = np.argsort(order), np.cumsum([0, *within[:, -1]])

        def stacked(name: str, offsets: Array | None = None) -> Array:
            if offsets is None:
                return np.concatenate([run[name] for run in runs])
            return np.concatenate([run[name] + at for run, at in zip(runs, offsets, strict=False)])

        members = stacked("members", np.cumsum([0, *(len(run["x"]) for run in runs)]))
        inputs = {"x": stacked("x"), "pooled": stacked("pooled"), "members": members[order]}
        totals = within.sum(0).tolist()
        if self.layers > 1:
            target = number[stacked("target_1", starts)]
            blocks = np.argsort(target, kind="stable")
            source = number[stacked("source_1", starts)][blocks].astype(np.int32)
            firsts = np.searchsorted(target[blocks], np.arange(totals[-2] + 1))
            inputs |= layer_inputs((firsts, source, stacked("weight_1")[blocks]), totals[:-1])
        return inputs | {"seeds": np.arange(totals[0])}

    def members(self, view: CsrView, rows: Array) -> Members:
        shape = len(rows), self.nodes
        found = Members(np.empty(shape, np.int32), np.empty(shape, np.int8), np.empty(shape, "u8"))
        scratch = scratch_for(view.rows, self.alpha, self.epsilon)
        epsilon = self.epsilon if self.selection == "push" else 0.0
        choose(view.layers, rows, self.layers - 1, self.alpha, epsilon, scratch, *found)
        return found

    def structure(self, members: Members) -> tuple[Array, Inputs]:
        """The distinct nodes, and all inputs but those of the first layer."""
        hops = members.hops(self.layers - 1)
        distinct, places = hops.rows, np.arange(len(hops.rows))
        if len(members.rows) > 1:
            distinct, places = np.unique(hops.rows, return_inverse=True)
        return distinct, {"members": places, **self._later_layers(hops)}

    def first_layer(self, view: CsrView, rows: Array, scaling: Scaling) -> Inputs:
        """For distinct nodes. It is the same whichever seed a node is a member of."""
        encoder = self._exact(1)
        return encoder.inputs(view, encoder.unlimited(view, rows, self.fanout), scaling)

    def unbounded(self, view: CsrView, rows: Array, scaling: Scaling) -> Inputs:
        """The same inputs with every neighbour, to measure what the budget costs."""
        encoder = self._exact(self.layers)
        inputs = encoder.inputs(view, encoder.unlimited(view, rows), scaling)
        return inputs | {"members": np.arange(len(inputs["x"])), "seeds": np.arange(len(rows))}

    def _later_layers(self, hops: Hops) -> Inputs:
        seeds = {"seeds": np.arange(hops.within[0])}
        return layer_inputs(self._exact(1).blocks(hops), hops.within[:-1]) | seeds

    def _exact(self, layers: int) -> SubgraphEncoder:
        return SubgraphEncoder(layers=layers, weights="mean", signature=self.signature)

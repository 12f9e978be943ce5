"""A subgraph within a budget of nodes, for a shallow GNN whose cost no hub can raise."""

from collections.abc import Iterator, Sequence
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from fewhop.core.encoders.base import Inputs, Walk
from fewhop.core.encoders.csr.base import CsrEncoder
from fewhop.core.encoders.csr.subgraph import Blocks, SubgraphEncoder, layer_inputs
from fewhop.core.encoders.scaling import Scaling
from fewhop.core.graph.csr.ppr import scratch_for
from fewhop.core.graph.csr.selection import BY_FAN_OUT, MAX_MEMBERS, Members, choose
from fewhop.core.graph.csr.view import CsrView
from fewhop.core.jit import Array

_SEEDS_PER_RUN = 32


class BudgetEncoder(CsrEncoder):
    """Gives the inputs of EPIC's student, in which each seed has at most `nodes` members.

    The first layer reads the mean of `fanout` neighbours of each member, from anywhere. Later
    layers pass messages only among a seed's own members. The inputs are the subgraph encoder's,
    but that `x` and `pooled` have each node once, however many seeds it is a member of, and:

        members    int64 [members of all seeds]    the line of `x` for each, by distance
        seeds      int64 [seeds]                   the numbers of the seeds among the members
    """

    name: ClassVar[str] = "budget"
    version: ClassVar[int] = 1
    bounded: ClassVar[bool] = True

    layers: int = Field(ge=1, le=64)
    nodes: int = Field(default=32, ge=2, le=MAX_MEMBERS)
    fanout: int = Field(default=16, ge=1)
    selection: Literal["push", "fanout"] = "push"
    """Members are the nodes of the most personalized PageRank, or else a breadth-first sample."""
    alpha: float = Field(default=0.15, ge=0.01, lt=1)
    epsilon: float = Field(default=1e-3, ge=1e-7, le=0.1)
    signature: int = Field(default=0, ge=0, le=65_536)
    """As in the subgraph encoder."""

    @property
    def walk(self) -> Walk:
        return Walk(self.alpha, self.epsilon)

    def encode_rows(self, view: CsrView, rows: Array, scaling: Scaling) -> Iterator[Inputs]:
        for start in range(0, len(rows), _SEEDS_PER_RUN):
            members = self.members(view, rows[start : start + _SEEDS_PER_RUN])
            distinct, inputs = self.structure(members)
            yield self.first_layer(view, distinct, scaling) | inputs

    def joined(self, runs: Sequence[Inputs]) -> Inputs:
        """Join runs, and number their members by distance again, so each layer reads a prefix."""

        def stacked(name: str) -> Array:
            return np.concatenate([run[name] for run in runs])

        def renumbered(name: str, sizes: Sequence[int]) -> Array:
            """Stack an input whose numbers count, in each run, up to that run's size."""
            offsets = np.cumsum([0, *sizes[:-1]])
            pairs = zip(runs, offsets, strict=True)
            return np.concatenate([run[name] + offset for run, offset in pairs])

        # Find how many members each run has within each distance, and so the distance of each.
        prefixes = [*(f"rows_{layer}" for layer in range(self.layers - 1, 0, -1)), "members"]
        within = np.array([[len(run[name]) for name in prefixes] for run in runs])
        distances = [np.searchsorted(counts, np.arange(counts[-1]), "right") for counts in within]
        by_distance = np.argsort(np.concatenate(distances), kind="stable")
        new_numbers, total_within = np.argsort(by_distance), within.sum(0).tolist()

        members = renumbered("members", [len(run["x"]) for run in runs])
        inputs = {"x": stacked("x"), "pooled": stacked("pooled"), "members": members[by_distance]}
        if self.layers > 1:  # The blocks of the second layer include those of all later ones.
            num_members = [len(run["members"]) for run in runs]
            target = new_numbers[renumbered("target_1", num_members)]
            source = new_numbers[renumbered("source_1", num_members)]
            by_target, computed = np.argsort(target, kind="stable"), total_within[:-1]
            blocks = Blocks(
                starts=np.searchsorted(target[by_target], np.arange(computed[-1] + 1)),
                source=source[by_target].astype(np.int32),
                weight=stacked("weight_1")[by_target],
            )
            inputs |= layer_inputs(blocks, computed)
        return inputs | {"seeds": np.arange(total_within[0])}

    def members(self, view: CsrView, rows: Array) -> Members:
        """Choose the members of each of `rows`."""
        shape = len(rows), self.nodes
        chosen, distances = np.empty(shape, np.int32), np.empty(shape, np.int8)
        links = np.empty(shape, np.uint64)
        scratch = scratch_for(view.rows, self.alpha, self.epsilon)
        depth, epsilon = self.layers - 1, self.epsilon if self.selection == "push" else BY_FAN_OUT
        choose(view.layers, rows, depth, self.alpha, epsilon, scratch, chosen, distances, links)
        return Members(chosen, distances, links)

    def structure(self, members: Members) -> tuple[Array, Inputs]:
        """Return the rows of the distinct members, and all inputs but `x` and `pooled`."""
        hops = members.hops(self.layers - 1)
        if len(members.rows) > 1:
            distinct, lines = np.unique(hops.rows, return_inverse=True)
        else:
            distinct, lines = hops.rows, np.arange(len(hops.rows))
        later_layers = layer_inputs(self._subgraph_encoder(1).blocks(hops), hops.within[:-1])
        return distinct, {"members": lines, **later_layers, "seeds": np.arange(hops.within[0])}

    def first_layer(self, view: CsrView, rows: Array, scaling: Scaling) -> Inputs:
        """Return `x` and `pooled` for distinct `rows`. They do not depend on any seed."""
        encoder = self._subgraph_encoder(1)
        return encoder.inputs(view, encoder.unlimited(view, rows, self.fanout), scaling)

    def unbounded(self, view: CsrView, rows: Array, scaling: Scaling) -> Inputs:
        """Return the same inputs with every neighbour, to measure what the budget costs."""
        encoder = self._subgraph_encoder(self.layers)
        inputs = encoder.inputs(view, encoder.unlimited(view, rows), scaling)
        return inputs | {"members": np.arange(len(inputs["x"])), "seeds": np.arange(len(rows))}

    def _subgraph_encoder(self, layers: int) -> SubgraphEncoder:
        return SubgraphEncoder(layers=layers, weights="mean", signature=self.signature)

"""A subgraph within a budget of nodes, for a shallow GNN whose cost no hub can raise."""

from collections.abc import Iterator, Sequence
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from fewhop.core.encoders.base import Inputs, Walk
from fewhop.core.encoders.csr.labels import LabelEncoder, LabelPlanFields, add_label
from fewhop.core.encoders.csr.subgraph import Blocks, SubgraphEncoder, layer_inputs
from fewhop.core.encoders.scaling import Scaling
from fewhop.core.graph.csr.hops import sample_start
from fewhop.core.graph.csr.layers import Layers, neighbors, record
from fewhop.core.graph.csr.ppr import scratch_for
from fewhop.core.graph.csr.selection import BY_FAN_OUT, MAX_MEMBERS, Members, choose
from fewhop.core.graph.csr.view import CsrView
from fewhop.core.jit import Array, kernel

_SEEDS_PER_RUN = 32
_NO_SEED = -1


class BudgetEncoder(LabelEncoder):
    """Gives the inputs of EPIC's student, in which each seed has at most `nodes` members.

    The first layer reads the mean of `fanout` neighbours of each member, from anywhere. Later
    layers pass messages only among a seed's own members. The inputs are the subgraph encoder's,
    but that `x` and `pooled` have each node once, however many seeds it is a member of, and:

        members    int64 [members of all seeds]    the line of `x` for each, by distance
        seeds      int64 [seeds]                   the numbers of the seeds among the members

    With `classes` or `knots` there is also `labels`, as float32 [members of all seeds, 2·labels].
    It has each member's known label, and the mean of those of its `fanout` neighbours. The label of
    a member's own seed counts as unknown in both.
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
    keeps_features: bool = Field(default=False, exclude_if=lambda given: not given)
    """These two are as in the subgraph encoder."""

    @property
    def walk(self) -> Walk:
        return Walk(self.alpha, self.epsilon)

    def encode_rows(self, view: CsrView, rows: Array, scaling: Scaling) -> Iterator[Inputs]:
        for start in range(0, len(rows), _SEEDS_PER_RUN):
            members = self.members(view, rows[start : start + _SEEDS_PER_RUN])
            distinct, inputs = self.structure(members)
            inputs |= self.member_labels(view, members)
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
        inputs["seeds"] = np.arange(total_within[0])
        if self.label_width:
            inputs["labels"] = stacked("labels")[by_distance]
        return inputs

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

    def member_labels(self, view: CsrView, members: Members) -> Inputs:
        """Return `labels`, if it reads any."""
        if not self.label_width:
            return {}
        seeds, places = np.nonzero(members.distances >= 0)
        by_distance = np.argsort(members.distances[seeds, places], kind="stable")
        rows, seed_rows = members.rows[seeds, places], members.rows[seeds, 0]
        return self._labels_around(view, rows[by_distance], seed_rows[by_distance], self.fanout)

    def first_layer(self, view: CsrView, rows: Array, scaling: Scaling) -> Inputs:
        """Return `x` and `pooled` for distinct `rows`. They do not depend on any seed."""
        encoder = self._subgraph_encoder(1)
        return encoder.inputs(view, encoder.unlimited(view, rows, self.fanout), scaling)

    def unbounded(self, view: CsrView, rows: Array, scaling: Scaling) -> Inputs:
        """Return the same inputs with every neighbour, to measure what the budget costs.

        All seeds share one subgraph here, so their labels must not be known ones.
        """
        encoder = self._subgraph_encoder(self.layers)
        hops = encoder.unlimited(view, rows)
        inputs = encoder.inputs(view, hops, scaling)
        members = hops.rows[: len(inputs["x"])]
        inputs |= {"members": np.arange(len(members)), "seeds": np.arange(len(rows))}
        if self.label_width:
            inputs |= self._labels_around(view, members, np.full_like(members, _NO_SEED), view.rows)
        return inputs

    def feature_width(self, scaling: Scaling) -> int:
        """Return how many positions `x` and `pooled` have."""
        return self._subgraph_encoder(1).feature_width(scaling)

    def _labels_around(self, view: CsrView, rows: Array, seeds: Array, fanout: int) -> Inputs:
        tallies = np.zeros((len(rows), 2, self.label_width + 1), np.float32)
        _tally_around(view.layers, rows, seeds, fanout, self.label_plan(view), tallies)
        return {"labels": tallies[:, :, : self.label_width].reshape(len(rows), -1)}

    def _subgraph_encoder(self, layers: int) -> SubgraphEncoder:
        return SubgraphEncoder(
            layers=layers,
            weights="mean",
            signature=self.signature,
            keeps_features=self.keeps_features,
        )


@kernel
def _tally_around(
    graph: Layers, rows: Array, seeds: Array, fanout: int, plan: LabelPlanFields, tallies: Array
) -> None:
    """Tally each row's own label and then its neighbours' mean, both without that of its seed."""
    for index in range(len(rows)):
        row, seed = rows[index], seeds[index]
        if row != seed:
            _, label = record(graph, row)
            add_label(label, np.float32(1), plan, tallies[index, 0])
        around = neighbors(graph, row)
        count, start = min(len(around), fanout), 0
        if count < len(around):
            start = sample_start(graph, row, len(around), 0)
        for step in range(count):
            other = around[(start + step) % len(around)]
            if other != seed:
                _, label = record(graph, other)
                add_label(label, np.float32(1 / count), plan, tallies[index, 1])

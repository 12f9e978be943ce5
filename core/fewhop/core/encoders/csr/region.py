"""One set of edges for all layers, as a deep network needs: it soon reaches every node."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from fewhop.core.encoders.base import Inputs
from fewhop.core.encoders.csr.subgraph import BLOCK, SubgraphEncoder
from fewhop.core.encoders.scaling import CLIP, Input, Scaling
from fewhop.core.graph.csr.hops import Hops, expand
from fewhop.core.graph.csr.view import CsrView
from fewhop.core.jit import Array

_SIGNED_NEIGHBORS = 256
"""A node's inputs are the mean signature of up to this many neighbours."""


class RegionEncoder(SubgraphEncoder):
    """Gives the subgraph within `layers` hops of the seeds, with one set of edges for all layers.

        x         float32 [nodes, inputs]               each node's inputs
        source    int32 [blocks, BLOCK]                 the node that each edge comes from
        weight    float32 [blocks, BLOCK]               its weight
        target    int64 [blocks]                        the node that each block's edges go to
        seeds     int64 [seeds]                         the numbers of the seeds
        edges     float32 [blocks, BLOCK, edge inputs]  each edge's inputs, with `edge_inputs`

    Past `max_edges`, each node keeps `fanout` neighbours, and the hops that do not fit are cut off.
    """

    name: ClassVar[str] = "region"
    version: ClassVar[int] = 1

    edge_inputs: tuple[Input, ...] = ()

    def encode_rows(self, view: CsrView, rows: Array, scaling: Scaling) -> Iterator[Inputs]:
        hops = self.exact(view, rows)
        if hops is not None:
            yield self.inputs(view, hops, scaling)
            return
        for index in range(len(rows)):
            one = rows[index : index + 1]
            yield self.inputs(view, self.exact(view, one) or self._nearest(view, one), scaling)

    def exact(self, view: CsrView, rows: Array) -> Hops | None:
        return expand(view, rows, [self.max_edges] * self.layers)

    def inputs(self, view: CsrView, hops: Hops, scaling: Scaling) -> Inputs:
        starts, source, weight = self.blocks(hops, view)
        target = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        inputs = {
            "x": self.features(view, hops.rows, scaling),
            "source": source,
            "weight": weight,
            "target": target,
            "seeds": np.arange(hops.within[0]),
        }
        if self.edge_inputs:
            edges = self._edges(view, hops.rows[target].repeat(BLOCK), hops.rows[source.ravel()])
            inputs["edges"] = edges.reshape(*source.shape, len(self.edge_inputs))
        return inputs

    def features(self, view: CsrView, rows: Array, scaling: Scaling) -> Array:
        """Return the scaled features of `rows`, the mean of their neighbours' signatures or both.

        A node's own signature would be learnt by heart.
        """
        if not self.signature:
            return super().features(view, rows, scaling)
        near = SubgraphEncoder(layers=1, weights="mean", signature=self.signature)
        signs = near.inputs(view, near.unlimited(view, rows, _SIGNED_NEIGHBORS), scaling)["pooled"]
        return self._before_features(signs, view, rows, scaling)

    def _edges(self, view: CsrView, first: Array, second: Array) -> Array:
        """Return the scaled features of the edge between each pair of rows."""
        stored, columns = view.edge_values(first, second), view.feature_schema.edge_columns
        out = np.empty((len(first), len(self.edge_inputs)), np.float32)
        for index, item in enumerate(self.edge_inputs):
            values = stored[:, columns.index(item.column)] if item.column in columns else np.nan
            with np.errstate(over="ignore", invalid="ignore"):
                scaled = np.clip((values - np.float32(item.shift)) * item.scale, -CLIP, CLIP)
            out[:, index] = np.nan_to_num(scaled, nan=item.fill)
        return out

    def _nearest(self, view: CsrView, rows: Array) -> Hops:
        """Return a sampled subgraph, of as many hops as fit."""
        hops = expand(view, rows, [self.max_edges] * self.layers, self.fanout, cut=True)
        assert hops is not None
        return hops

"""One set of edges for all layers, as a deep network needs: it soon reaches every node."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from fewhop.core.encoders.base import Inputs
from fewhop.core.encoders.features import Scaling
from fewhop.core.encoders.hops import Hops, expand
from fewhop.core.encoders.subgraph import SubgraphEncoder
from fewhop.core.graph.view import View
from fewhop.core.jit import Array


class RegionEncoder(SubgraphEncoder):
    """Gives `x` [nodes, inputs]; `source` and `weight` [blocks, BLOCK] and `target` [blocks]; and
    `seeds`, the numbers of the nodes asked for. `layers` counts hops.

    Past `max_edges`, each node keeps `fanout` neighbours, and the hops that do not fit are cut off.
    """

    name: ClassVar[str] = "region"
    version: ClassVar[int] = 1

    def encode(self, view: View, rows: Array, scaling: Scaling) -> Iterator[Inputs]:
        if hops := self.exact(view, rows):
            yield self.inputs(view, hops, scaling)
            return
        for row in rows[:, None]:
            yield self.inputs(view, self.exact(view, row) or self._nearest(view, row), scaling)

    def exact(self, view: View, rows: Array) -> Hops | None:
        return expand(view, rows, [self.max_edges] * self.layers)

    def inputs(self, view: View, hops: Hops, scaling: Scaling) -> Inputs:
        starts, source, weight = self.blocks(hops, view)
        return {
            "x": self.features(view, hops.rows, scaling),
            "source": source,
            "weight": weight,
            "target": np.repeat(np.arange(len(starts) - 1), np.diff(starts)),
            "seeds": np.arange(hops.within[0]),
        }

    def _nearest(self, view: View, row: Array) -> Hops:
        hops = expand(view, row, [self.max_edges] * self.layers, self.fanout, cut=True)
        assert hops is not None
        return hops

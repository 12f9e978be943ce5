"""A subgraph as PyG's own layers read it, for a teacher that a user trained."""

from typing import ClassVar, Literal

import numpy as np

from fewhop.core.encoders.base import Inputs
from fewhop.core.encoders.csr.subgraph import SubgraphEncoder
from fewhop.core.encoders.scaling import Scaling
from fewhop.core.graph.csr.hops import Hops
from fewhop.core.graph.csr.layers import Layers, record
from fewhop.core.graph.csr.view import CsrView
from fewhop.core.jit import Array, kernel


class EdgeListEncoder(SubgraphEncoder):
    """Gives `x` [nodes, columns], the values as they are stored with 0 for a missing one; `source`
    and `target` [edges]; and `seeds`, the numbers of the nodes asked for."""

    name: ClassVar[str] = "edge-list"
    version: ClassVar[int] = 1

    weights: Literal["mean", "symmetric"] = "mean"  # not used: the network weighs its edges
    columns: tuple[str, ...]

    def inputs(self, view: CsrView, hops: Hops, scaling: Scaling) -> Inputs:
        absent = len(view.feature_schema.columns)
        columns = np.array(
            [view.feature_schema.positions.get(c, absent) for c in self.columns], np.int32
        )
        x = np.empty((len(hops.rows), len(columns)), np.float32)
        _gather(view.layers, hops.rows, columns, x)
        return {
            "x": x,
            "source": hops.indices.astype(np.int64),
            "target": np.repeat(np.arange(len(hops.indptr) - 1), np.diff(hops.indptr)),
            "seeds": np.arange(hops.within[0]),
        }


@kernel
def _gather(graph: Layers, rows: Array, columns: Array, out: Array) -> None:
    for at in range(len(rows)):
        stored = record(graph, rows[at])[0]
        for index in range(len(columns)):
            value = stored[columns[index]] if columns[index] < len(stored) else np.float32(0)
            out[at, index] = value if value == value else 0

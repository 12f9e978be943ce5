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
    """Gives the subgraph within `layers` hops of the seeds, as PyG's `x` and `edge_index`.

    x         float32 [nodes, columns]   the values as they are stored, with 0 for a missing one
    source    int64 [edges]              the node that each edge comes from
    target    int64 [edges]              the node that it goes to
    seeds     int64 [seeds]              the numbers of the seeds
    """

    name: ClassVar[str] = "edge-list"
    version: ClassVar[int] = 1

    weights: Literal["mean", "symmetric"] = "mean"
    """This is not used, since the network weighs its edges itself."""
    columns: tuple[str, ...]

    def inputs(self, view: CsrView, hops: Hops, scaling: Scaling) -> Inputs:
        positions, absent = view.feature_schema.positions, len(view.feature_schema.columns)
        columns = np.array([positions.get(name, absent) for name in self.columns], np.int32)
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
    """Copy the stored `columns` of each of `rows` into `out`, with 0 for a missing value."""
    for node in range(len(rows)):
        stored, _ = record(graph, rows[node])
        for index in range(len(columns)):
            value = stored[columns[index]] if columns[index] < len(stored) else np.float32(0)
            out[node, index] = 0 if np.isnan(value) else value

"""The nodes within some hops of a set of seeds, with all of their edges or a sample."""

from dataclasses import dataclass

import numpy as np

from fewhop.core.graph.csr.graph import CsrGraph
from fewhop.core.graph.csr.layers import Layers, neighbors, node_hash
from fewhop.core.graph.csr.scratch import slots
from fewhop.core.jit import Array, kernel

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, eq=False)
class Hops:
    """A subgraph whose nodes are numbered by distance, so each layer of a GNN reads a prefix."""

    rows: Array
    """The row of each node as int32: the seeds, then the nodes one hop away, and so on."""
    within: list[int]
    """How many nodes lie within 0, 1, 2 and more hops."""
    indptr: Array
    """Where each node's edges start, as int64. The nodes of the last hop have none of their own."""
    indices: Array
    """The number of the node at the far end of each edge, as int32."""


def expand(
    view: CsrGraph,
    seeds: Array,
    budgets: list[float],
    fanout: int | None = None,
    salt: int = 0,
    cut: bool = False,
) -> Hops | None:
    """Take one hop for each budget, or return None once the edges so far outnumber that hop's.

    With `fanout`, a node keeps that many neighbours at most, as in GraphSAGE's neighbour sampling.
    Which ones depends on the ids and `salt` alone, not on the seeds or the node's distance from
    them. With `cut`, the hops that fit are returned in place of None.
    """
    numbering = slots(view.rows)
    rows_by_hop, within, num_edges = [seeds], [len(seeds)], 0
    degrees_by_hop = [np.zeros(1, np.int64)]  # This 0 becomes the start of `indptr`.
    indices_by_hop: list[Array] = []
    try:
        numbering[seeds] = np.arange(1, len(seeds) + 1)
        for budget in budgets:
            frontier = rows_by_hop[-1]
            if len(frontier) == 0:
                break
            degrees = np.minimum(view.row_degrees(frontier), fanout or view.rows)
            hop_edges = int(degrees.sum())
            num_edges += hop_edges
            if num_edges > budget:
                if cut and indices_by_hop:
                    break
                return None
            indices = np.empty(hop_edges, np.int32)
            new = np.empty(min(hop_edges, view.rows), np.int32)
            added = _hop(view.layers, frontier, degrees, salt, numbering, within[-1], indices, new)
            rows_by_hop.append(new[:added])
            within.append(within[-1] + added)
            degrees_by_hop.append(degrees)
            indices_by_hop.append(indices)
    finally:
        for rows in rows_by_hop:
            numbering[rows] = 0
    while len(within) <= len(budgets):  # The hops that were not taken add no nodes.
        within.append(within[-1])
    return Hops(
        rows=np.concatenate(rows_by_hop),
        within=within,
        indptr=np.concatenate(degrees_by_hop).cumsum(),
        indices=np.concatenate(indices_by_hop),
    )


@kernel
def sample_start(graph: Layers, row: int, degree: int, salt: int) -> int:
    """Return where a sample of a node's neighbours starts, from its id's hash and `salt`.

    Neighbours are in the order of their hashes, so any run of them is a fair sample.
    """
    mixed = (node_hash(graph, row) ^ np.uint64(salt)) * _GOLDEN_RATIO
    return int(np.int64(mixed >> np.uint64(32))) % max(degree, 1)


@kernel
def _hop(
    graph: Layers,
    frontier: Array,
    degrees: Array,
    salt: int,
    numbering: Array,
    num_known: int,
    indices: Array,
    new: Array,
) -> int:
    """Follow as many edges from each row of `frontier` as `degrees` says.

    It writes the number of each edge's far end into `indices`, and the rows that had none yet into
    `new`. Returns how many those are. `numbering` holds one more than each known node's number.
    """
    edge, added = 0, 0
    for index in range(len(frontier)):
        around, step = neighbors(graph, frontier[index]), 0
        if degrees[index] < len(around):
            step = sample_start(graph, frontier[index], len(around), salt)
        for _ in range(degrees[index]):
            row = around[step]
            step = step + 1 if step + 1 < len(around) else 0
            if numbering[row] == 0:
                new[added] = row
                added += 1
                numbering[row] = num_known + added
            indices[edge] = numbering[row] - 1
            edge += 1
    return added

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

    rows: Array  # int32 [nodes]: the seeds, then the nodes one hop away, and so on
    within: list[int]  # how many nodes lie within 0, 1, ... hops
    indptr: Array  # int64 [within[-2] + 1]: the nodes of the last hop have no edges of their own
    indices: Array  # int32 [edges]: positions in `rows`


def expand(
    view: CsrGraph,
    seeds: Array,
    budgets: list[float],
    fanout: int | None = None,
    salt: int = 0,
    cut: bool = False,
) -> Hops | None:
    """Take one hop for each budget, or return None once the edges so far outnumber that hop's.

    With `fanout`, a node keeps that many neighbours at most. Which ones depends on the ids and
    `salt` alone, not on the seeds or the node's distance from them. With `cut`, the hops that fit
    are returned in place of None.
    """
    numbering = slots(view.rows)
    found, counts, edges = [seeds], [np.zeros(1, np.int64)], 0
    indices: list[Array] = []
    within = [len(seeds)]
    try:
        numbering[seeds] = np.arange(1, len(seeds) + 1)
        for budget in budgets:
            if len(frontier := found[-1]) == 0:
                break
            count = np.minimum(view.row_degrees(frontier), fanout or view.rows)
            size = int(count.sum())
            if (edges := edges + size) > budget:
                if cut and indices:
                    break
                return None
            ends, new = np.empty(size, np.int32), np.empty(min(size, view.rows), np.int32)
            added = _hop(view.layers, frontier, count, salt, numbering, within[-1], ends, new)
            found.append(new[:added])
            within.append(within[-1] + added)
            counts.append(count)
            indices.append(ends)
    finally:
        for part in found:
            numbering[part] = 0
    within += within[-1:] * (len(budgets) + 1 - len(within))
    return Hops(
        np.concatenate(found), within, np.concatenate(counts).cumsum(), np.concatenate(indices)
    )


@kernel
def sample_start(graph: Layers, row: int, degree: int, salt: int) -> int:
    """Neighbours are in the order of their hashes, so any run of them is a fair sample."""
    mixed = (node_hash(graph, row) ^ np.uint64(salt)) * _GOLDEN_RATIO
    return int(np.int64(mixed >> np.uint64(32))) % max(degree, 1)


@kernel
def _hop(
    graph: Layers,
    frontier: Array,
    counts: Array,
    salt: int,
    numbering: Array,
    known: int,
    ends: Array,
    new: Array,
) -> int:
    """Write the position of each edge's far end, and return how many nodes are `new`."""
    edge, added = 0, 0
    for at in range(len(frontier)):
        around, step = neighbors(graph, frontier[at]), 0
        if counts[at] < len(around):
            step = sample_start(graph, frontier[at], len(around), salt)
        for _ in range(counts[at]):
            row = around[step]
            step = step + 1 if step + 1 < len(around) else 0
            if numbering[row] == 0:
                new[added] = row
                added += 1
                numbering[row] = known + added
            ends[edge] = numbering[row] - 1
            edge += 1
    return added

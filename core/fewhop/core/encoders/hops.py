"""The nodes within some hops of a set of seeds, with all of their edges or a sample."""

from dataclasses import dataclass

import numpy as np

from fewhop.core.encoders.scratch import slots
from fewhop.core.graph.layers import Layers, neighbors, node_hash
from fewhop.core.graph.view import View
from fewhop.core.jit import Array, kernel

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Hops:
    """A subgraph whose nodes are numbered by distance, so each layer of a GNN reads a prefix."""

    rows: Array  # int32 [nodes]: the seeds, then the nodes one hop away, and so on
    within: list[int]  # how many nodes lie within 0, 1, ... hops
    indptr: Array  # int64 [within[-2] + 1]: the nodes of the last hop have no edges of their own
    indices: Array  # int32 [edges]: positions in `rows`


def expand(
    view: View, seeds: Array, budgets: list[float], fanout: int | None = None, salt: int = 0
) -> Hops | None:
    """Take one hop for each budget, or return None once the edges so far outnumber that hop's.

    With `fanout`, a node keeps that many neighbours at most. Which ones depends on the ids and
    `salt` alone, not on the seeds or the node's distance from them.
    """
    numbering = slots(view.rows)
    found, counts, indices, edges = [seeds], [np.zeros(1, np.int64)], [], 0
    within = [len(seeds)]
    try:
        numbering[seeds] = np.arange(1, len(seeds) + 1)
        for budget in budgets:
            frontier = found[-1]
            count = np.minimum(view.degrees(frontier), fanout or view.rows)
            size = int(count.sum())
            if (edges := edges + size) > budget:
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
    return Hops(
        np.concatenate(found), within, np.concatenate(counts).cumsum(), np.concatenate(indices)
    )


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
            # Neighbours are in the order of their hashes, so any run of them is a fair sample.
            mixed = (node_hash(graph, frontier[at]) ^ np.uint64(salt)) * _GOLDEN_RATIO
            step = int(np.int64(mixed >> np.uint64(32))) % len(around)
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

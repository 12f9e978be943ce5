"""Groups of nodes that keep most of their edges among themselves."""

import numpy as np
from scipy.sparse import csr_array

from fewhop.core.graph.layouts import CsrSnapshot
from fewhop.core.jit import Array, kernel

_ROUNDS = 5


def communities(snapshot: CsrSnapshot, fewest: int, random: np.random.Generator) -> Array:
    """Number each node's community, by Louvain's method (Blondel et al., 2008).

    None has over a `fewest`th of the nodes plus edges, unless it is a single node.
    """
    indptr, indices = snapshot.adjacency()
    matrix = csr_array((np.ones(len(indices), np.int32), indices, indptr), (snapshot.nodes,) * 2)
    largest = max((snapshot.nodes + len(indices)) // fewest, 1)
    groups, sizes = np.arange(matrix.shape[0]), np.diff(matrix.indptr).astype(np.int64) + 1
    for limit in (largest // 8, largest // 2, largest, largest):
        count = len(sizes)
        labels, totals, votes = np.arange(count), sizes.copy(), np.zeros(count, np.int64)
        rows = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data
        for _ in range(_ROUNDS):
            _propagate(*rows, random.permutation(count), limit, sizes, labels, totals, votes)
        kept, labels = np.unique(labels, return_inverse=True)
        edges = matrix.tocoo()
        source, target = labels[edges.row], labels[edges.col]
        apart = source != target
        matrix = csr_array((edges.data[apart], (source[apart], target[apart])), (len(kept),) * 2)
        groups, sizes = labels[groups], totals[kept]
    return groups


@kernel
def _propagate(
    indptr: Array,
    indices: Array,
    weights: Array,
    order: Array,
    limit: int,
    sizes: Array,
    labels: Array,
    totals: Array,
    votes: Array,
) -> None:
    """Move each node to the group that raises modularity most, among those with room for it."""
    whole = sizes.sum()
    for node in order:
        edges, best = range(indptr[node], indptr[node + 1]), labels[node]
        for edge in edges:
            votes[labels[indices[edge]]] += weights[edge]
        totals[best] -= sizes[node]
        most = votes[best] - sizes[node] * totals[best] / whole
        for edge in edges:
            label = labels[indices[edge]]
            gain = votes[label] - sizes[node] * totals[label] / whole
            if gain > most and totals[label] + sizes[node] <= limit:
                best, most = label, gain
        for edge in edges:
            votes[labels[indices[edge]]] = 0
        totals[best] += sizes[node]
        labels[node] = best

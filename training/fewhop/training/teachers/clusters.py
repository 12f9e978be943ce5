"""Batches for a network too deep to sample for, as in Cluster-GCN (Chiang et al., 2019)."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from fewhop.core.encoders.csr import Hops
from fewhop.core.jit import Array, kernel
from fewhop.training.data.splits import TrainData
from fewhop.training.engine import distributed

_ROUNDS = 5


class Clusters:
    """Groups of nodes that keep most of their edges among themselves."""

    def __init__(self, data: TrainData, batches: int, mixed: int, seed: int) -> None:
        """A batch has at least `mixed` groups: more lose edges, and fewer skew its classes."""
        indptr, indices = data.csr_view.snapshot.adjacency()
        nodes = data.csr_view.rows
        self._data, self._batches = data, batches
        self._matrix = csr_array((np.ones(len(indices), bool), indices, indptr), (nodes, nodes))
        largest = max((nodes + len(indices)) // (batches * mixed), 1)
        self._groups = _grouped(self._matrix.astype(np.int32), largest, np.random.default_rng(seed))

    def epoch(self, random: np.random.Generator) -> Iterator[Hops]:
        """The subgraphs on `unions`. Their seeds are their training nodes."""
        for rows, labelled in self.unions(random):
            part, within = self._matrix[rows][:, rows], [labelled, len(rows)]
            yield Hops(rows, within, part.indptr.astype(np.int64), part.indices.astype(np.int32))

    def unions(self, random: np.random.Generator) -> Iterator[tuple[Array, int]]:
        """The rows of random unions of groups, and how many of the first are training nodes."""
        data = self._data
        lots = random.permutation(len(self._groups))[self._groups[data.seen]]
        unions = np.array_split(data.seen[np.argsort(lots, kind="stable")], self._batches)
        unions = [rows for rows in unions if np.isin(rows, data.train).any()]
        # Processes take whole batches, and as many each.
        for turn in range(
            distributed.rank(), len(unions) + -len(unions) % distributed.size(), distributed.size()
        ):
            training = np.isin(rows := unions[turn % len(unions)], data.train)
            yield np.concatenate([rows[training], rows[~training]]), int(training.sum())


def _grouped(matrix: csr_array, largest: int, random: np.random.Generator) -> Array:
    """By Louvain's method (Blondel et al., 2008), with a limit on each group's nodes plus edges."""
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

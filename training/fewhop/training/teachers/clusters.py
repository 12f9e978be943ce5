"""Batches for a network too deep to sample for, as in Cluster-GCN (Chiang et al., 2019)."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from fewhop.core.encoders.hops import Hops
from fewhop.core.jit import Array, kernel
from fewhop.training.protocols import Task

_CLUSTERS_IN_A_BATCH, _ROUNDS = 12, 8


class Clusters:
    """Groups of nodes that keep most of their edges among themselves."""

    def __init__(self, task: Task, batches: int, seed: int) -> None:
        indptr, indices, *_ = task.view.snapshot.arrays
        nodes = task.view.rows
        self._task, self._batches = task, batches
        self._matrix = csr_array((np.ones(len(indices), bool), indices, indptr), (nodes, nodes))
        self._groups = np.arange(nodes, dtype=np.int32)
        sizes, votes = np.ones(nodes, np.int32), np.zeros(nodes, np.int32)
        largest = max(nodes // (batches * _CLUSTERS_IN_A_BATCH), 1)
        for number in range(_ROUNDS):
            order = np.random.default_rng([seed, number]).permutation(nodes)
            _propagate(indptr, indices, order, largest, self._groups, sizes, votes)

    def epoch(self, random: np.random.Generator) -> Iterator[Hops]:
        """The subgraphs on random unions of groups. Their seeds are their training nodes."""
        task = self._task
        lots = random.permutation(len(self._groups))[self._groups[task.seen]]
        for rows in np.array_split(task.seen[np.argsort(lots, kind="stable")], self._batches):
            if (training := np.isin(rows, task.train)).any():
                rows = np.concatenate([rows[training], rows[~training]])
                part = self._matrix[rows][:, rows]
                within = [int(training.sum()), len(rows)]
                yield Hops(
                    rows, within, part.indptr.astype(np.int64), part.indices.astype(np.int32)
                )


@kernel
def _propagate(
    indptr: Array,
    indices: Array,
    order: Array,
    largest: int,
    groups: Array,
    sizes: Array,
    votes: Array,
) -> None:
    """Move each node to the group that most of its neighbours are in, among those with room."""
    for node in order:
        around, best = indices[indptr[node] : indptr[node + 1]], groups[node]
        for other in around:
            votes[groups[other]] += 1
        for other in around:
            if votes[groups[other]] > votes[best] and sizes[groups[other]] < largest:
                best = groups[other]
        for other in around:
            votes[groups[other]] = 0
        sizes[groups[node]] -= 1
        sizes[best] += 1
        groups[node] = best

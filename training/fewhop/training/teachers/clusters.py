"""Batches for a network too deep to sample for, as in Cluster-GCN (Chiang et al., 2019)."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from fewhop.core.encoders.csr import Hops
from fewhop.core.jit import Array
from fewhop.training.data.communities import communities
from fewhop.training.data.splits import TrainData
from fewhop.training.engine import distributed


class Clusters:
    """Groups of nodes that keep most of their edges among themselves."""

    def __init__(self, data: TrainData, batches: int, mixed: int, seed: int) -> None:
        """A batch has at least `mixed` groups: more lose edges, and fewer skew its classes."""
        indptr, indices = data.csr_view.snapshot.adjacency()
        nodes = data.csr_view.rows
        self._data, self._batches = data, batches
        self._matrix = csr_array((np.ones(len(indices), bool), indices, indptr), (nodes, nodes))
        random = np.random.default_rng(seed)
        self._groups = communities(data.csr_view.snapshot, batches * mixed, random)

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

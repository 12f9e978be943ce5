"""A plain graph's nodes and edges, read as two tables."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from fewhop.core.graph.csr.ids import IdTable
from fewhop.core.graph.csr.layers import Base
from fewhop.core.graph.data import TableData
from fewhop.core.jit import Array
from fewhop.core.schema.graph import SOURCE
from fewhop.core.schema.tables import TableSchema
from fewhop.core.schema.times import ALWAYS


class NodeData(TableData):
    """The nodes, whose positions are their rows in the snapshot."""

    def __init__(
        self, schema: TableSchema, arrays: Base, ids: IdTable, texts: Mapping[int, str]
    ) -> None:
        self.schema, self._arrays, self._ids, self._texts = schema, arrays, ids, texts

    @property
    def keys(self) -> Array:
        return self._arrays.hashes

    @property
    def times(self) -> Array:
        return np.broadcast_to(np.int64(ALWAYS), len(self.keys))

    def ids(self, positions: Array | None = None) -> list[str]:
        rows = range(len(self)) if positions is None else positions.tolist()
        return list(map(self._ids.id, rows))

    def links(self, column: str) -> Array:
        raise KeyError(column)

    def column(self, position: int) -> Array:
        return self._arrays.features[:, position]

    @property
    def values(self) -> Array:
        return self._arrays.features

    @property
    def texts(self) -> Mapping[int, str]:
        return self._texts


class EdgeData(TableData):
    """The edges, each once. Its source is the end that has the lower row."""

    def __init__(self, schema: TableSchema, arrays: Base, features: Array) -> None:
        self.schema, self._arrays, self._features = schema, arrays, features

    @property
    def keys(self) -> Array:
        sources, targets = (self._arrays.hashes[self.links(end)] for end in self.schema.links)
        return np.asarray(sources ^ targets)

    @property
    def times(self) -> Array:
        return np.broadcast_to(np.int64(ALWAYS), len(self._arrays.indices) // 2)

    def ids(self, positions: Array | None = None) -> list[str]:
        return [""] * len(self if positions is None else positions)

    def links(self, column: str) -> Array:
        ends = self._sources if column == SOURCE else self._arrays.indices
        return np.asarray(ends[self._upward])

    def column(self, position: int) -> Array:
        return np.asarray(self._features[self._upward, position])

    @property
    def values(self) -> Array:
        if not self.schema.features.columns:
            return np.empty((len(self), 0), np.float32)
        return np.asarray(self._features[self._upward])

    @property
    def texts(self) -> Mapping[int, str]:
        return {}

    @cached_property
    def _sources(self) -> Array:
        degrees = np.diff(self._arrays.indptr)
        return np.repeat(np.arange(len(degrees), dtype=np.int32), degrees)

    @cached_property
    def _upward(self) -> Array:
        """CSR lists each edge from both of its ends. This is a mask of those from the lower row."""
        return np.asarray(self._sources < self._arrays.indices)

"""A graph at one graph version, as immutable arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
from xxhash import xxh3_128

from fewhop.core.graph.arrays.edge_values import averaged
from fewhop.core.graph.arrays.ids import IdTable, hash_ids, pack_ids
from fewhop.core.graph.arrays.layers import NO_EDGE_FEATURES, Base, State
from fewhop.core.graph.columns.schema import Schema
from fewhop.core.graph.columns.texts import NO_TEXTS, Texts
from fewhop.core.graph.linked.tables import Tables
from fewhop.core.jit import Array, frozen

Label: TypeAlias = str | tuple[str, ...]
"""A class. Where nodes have several, each sorted combination of them is stored as one label."""
NO_LABEL = -1


def number_codes(values: Array) -> Array:
    """Numbers as LABEL holds them: the bits of their float32. NaN gives NO_LABEL, which is one."""
    bits = np.asarray(values, np.float32).view(np.int32)
    return np.where(np.isnan(values), np.int32(NO_LABEL), bits)


def code_numbers(codes: Array) -> Array:
    """The reverse of `number_codes`."""
    return np.asarray(codes, np.int32).view(np.float32)


NO_SEEDS = frozen(np.empty((0, 2), np.int64))


@dataclass(frozen=True, eq=False)
class Snapshot:
    arrays: Base
    id_text: Array
    id_offsets: Array
    schema: Schema
    classes: tuple[Label, ...]
    version: int = 0
    edge_features: Array = field(default_factory=lambda: NO_EDGE_FEATURES)
    """float32 [2 * edges, edge columns], beside `arrays.indices`. Empty if there is no column."""
    regression: bool = False
    """Whether labels are numbers. It then has no classes, and a label's code may be negative."""
    texts: Texts = field(default_factory=lambda: NO_TEXTS)
    tables: Tables | None = None
    """A graph of linked tables has its rows here. It has no nodes, but in training its examples."""
    seeds: Array = field(default_factory=lambda: NO_SEEDS)
    """int64 [nodes, 2]: for each of those, the key of its row, and its time."""
    erased: frozenset[int] = frozenset()
    """The ids that no change may write: each one's hash, or among linked tables its key."""

    def __post_init__(self) -> None:
        width = len(self.schema.edge_columns)
        assert self.edge_features.shape == (len(self.arrays.indices) if width else 0, width)

    @classmethod
    def of_tables(
        cls, tables: Tables, version: int = 0, erased: frozenset[int] = frozenset()
    ) -> "Snapshot":
        none = np.empty((0, 2), np.int32)
        empty = cls.build([], none.T, none[:, :0], none, Schema(columns=()), (), version)
        return replace(empty, tables=tables, erased=erased)

    @classmethod
    def build(
        cls,
        ids: Sequence[str],
        edges: Array,
        features: Array,
        labels: Array,
        schema: Schema,
        classes: Sequence[Label],
        version: int = 0,
        edge_features: Array | None = None,
    ) -> "Snapshot":
        """Make an undirected, simple graph from `edges`, which is [2, any] and holds rows.

        `edge_features` is [any, the schema's edge columns], finite or NaN, and by default all
        missing. An edge that comes several times, either way round, gets the mean of its values.
        """
        hashes = hash_ids(ids)
        arrays = Base(
            *_adjacency(edges, hashes),
            hashes,
            features.astype(np.float32, copy=False),
            labels.astype(np.int32, copy=False),
        )
        arrays, values = Base(*map(frozen, arrays)), NO_EDGE_FEATURES
        shape = edges.shape[1], len(schema.edge_columns)
        if edge_features is not None and edge_features.shape != shape:
            raise ValueError(f"edge features must have shape {shape}, not {edge_features.shape}")
        if schema.edge_columns and edge_features is not None:
            values = frozen(averaged(arrays, edges, edge_features))
        elif schema.edge_columns:
            values = frozen(np.full((len(arrays.indices), shape[1]), np.nan, np.float32))
        return cls(arrays, *pack_ids(ids), schema, tuple(classes), version, values)

    def with_numbers(self, values: Array, states: Array) -> "Snapshot":
        """The same graph, labelled with `values` in the splits `states`. NaN is no label."""
        known = ~np.isnan(values) & (states != State.UNLABELLED)
        marks = np.where(known, number_codes(values), NO_LABEL), np.where(known, states, 0)
        arrays = self.arrays._replace(labels=frozen(np.stack(marks, 1).astype(np.int32)))
        return replace(self, arrays=arrays, classes=(), regression=True)

    @property
    def nodes(self) -> int:
        return len(self.arrays.hashes)

    @property
    def edges(self) -> int:
        return len(self.arrays.indices) // 2

    @property
    def multilabel(self) -> bool:
        return bool(self.classes) and isinstance(self.classes[0], tuple)

    @cached_property
    def ids(self) -> IdTable:
        return IdTable(self.id_text, self.id_offsets, self.arrays.hashes)

    def parts(self) -> dict[str, Array]:
        """All of its arrays, by the names that they are stored under."""
        others = "id_text", "id_offsets", "edge_features"
        parts = self.arrays._asdict() | {name: getattr(self, name) for name in others}
        if self.erased:
            parts["erased"] = self._erased_array
        return parts | self.texts.parts() | (self.tables.parts() if self.tables else {})

    @cached_property
    def _erased_array(self) -> Array:
        return np.array(sorted(self.erased), np.uint64)

    def pairs(self) -> Array:
        """Each edge once, as [2, edges] of rows, the lower first."""
        indptr, indices, *_ = self.arrays
        sources = np.repeat(np.arange(self.nodes, dtype=np.int32), np.diff(indptr))
        once = sources < indices
        return np.stack([sources[once], indices[once]])

    def without(self, hidden: Array) -> "Snapshot":
        """The same rows, of which those in the mask `hidden` have no edges, features or label."""
        indptr, indices, hashes, features, labels = self.arrays
        kept = ~hidden[indices] & np.repeat(~hidden, np.diff(indptr))
        arrays = Base(
            np.concatenate([[0], np.cumsum(kept)])[indptr],
            indices[kept],
            hashes,
            np.where(hidden[:, None], np.float32(np.nan), features),
            np.where(hidden[:, None], np.array([-1, State.UNLABELLED], np.int32), labels),
        )
        values = frozen(self.edge_features[kept]) if self.schema.edge_columns else NO_EDGE_FEATURES
        return replace(self, arrays=Base(*map(frozen, arrays)), edge_features=values)

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the content, which the order of the rows does not change."""
        if self.tables:
            return self.tables.fingerprint()
        indptr, indices, hashes, features, labels = self.arrays
        kind = "numbers" if self.regression else self.classes
        columns = self.schema.model_dump_json(exclude={"ignored"}, exclude_defaults=True)
        digest = xxh3_128(f"{columns}{kind}".encode())
        neighbor_sums = np.zeros(len(indices) + 1, np.uint64)
        np.cumsum(hashes[indices], out=neighbor_sums[1:])
        order = np.argsort(hashes)
        for array in (hashes, np.diff(neighbor_sums[indptr]), features, labels):
            for start in range(0, len(order), 4096):
                digest.update(array[order[start : start + 4096]].tobytes())
        for row in order if self.schema.edge_columns else ():
            digest.update(self.edge_features[indptr[row] : indptr[row + 1]].tobytes())
        return digest.hexdigest()


def _adjacency(edges: Array, hashes: Array) -> tuple[Array, Array]:
    count = len(hashes)
    by_hash = np.argsort(hashes, kind="stable").astype(np.int32)
    rank = np.empty(count, np.int64)
    rank[by_hash] = np.arange(count)
    pairs = edges[:, edges[0] != edges[1]]
    keys = np.multiply(pairs, count, dtype=np.int64, order="C")
    keys[0] += rank[pairs[1]]
    keys[1] += rank[pairs[0]]
    keys = keys.reshape(-1)
    keys.sort()
    keys = keys[np.concatenate([keys[:1] >= 0, keys[1:] > keys[:-1]])]
    return np.searchsorted(keys, np.arange(count + 1) * count), by_hash[keys % max(count, 1)]

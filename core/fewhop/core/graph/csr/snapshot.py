"""The snapshot of a plain graph."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from xxhash import xxh3_128

from fewhop.core.graph.csr.edge_values import averaged
from fewhop.core.graph.csr.ids import IdTable
from fewhop.core.graph.csr.layers import LABEL, NO_EDGE_FEATURES, STATE, Base
from fewhop.core.graph.csr.table_data import EdgeData, NodeData
from fewhop.core.graph.data import Examples, Seeds, TableData
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.graph.texts import NO_TEXTS, Texts
from fewhop.core.jit import Array, frozen
from fewhop.core.schema.columns import FeatureSchema
from fewhop.core.schema.graph import NODES, GraphSchema
from fewhop.core.schema.ids import hash_ids, pack_ids
from fewhop.core.schema.labels import NO_LABEL, Label, number_codes
from fewhop.core.schema.task import Split, TaskKindName


@dataclass(frozen=True, eq=False)
class CsrSnapshot(Snapshot):
    """An undirected graph as compressed sparse rows. `Snapshot` explains the methods."""

    arrays: Base
    id_text: Array
    id_offsets: Array
    feature_schema: FeatureSchema
    classes: tuple[Label, ...]
    version: int = 0
    edge_features: Array = field(default_factory=lambda: NO_EDGE_FEATURES)
    """float32 [2 * edges, edge columns], beside `arrays.indices`. Empty if there is no column."""
    regression: bool = False
    """Whether labels are numbers. It then has no classes, and a label's code may be negative."""
    texts: Texts = field(default_factory=lambda: NO_TEXTS)
    erased: frozenset[int] = frozenset()

    def __post_init__(self) -> None:
        width = len(self.feature_schema.edge_columns)
        assert self.edge_features.shape == (len(self.arrays.indices) if width else 0, width)

    @classmethod
    def build(
        cls,
        ids: Sequence[str],
        edges: Array,
        features: Array,
        labels: Array,
        schema: FeatureSchema,
        classes: Sequence[Label],
        version: int = 0,
        edge_features: Array | None = None,
    ) -> Self:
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

    def with_numbers(self, values: Array, states: Array) -> Self:
        """The same graph, labelled with `values` in the splits `states`. NaN is no label."""
        known = ~np.isnan(values) & (states != Split.UNUSED)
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

    @property
    def task_kind(self) -> TaskKindName:
        if self.regression:
            return "regression"
        return "multilabel" if self.multilabel else "classification"

    @cached_property
    def schema(self) -> GraphSchema:
        return GraphSchema.of_plain_graph(self.feature_schema, self.task_kind)

    @property
    def size(self) -> tuple[int, int]:
        return self.nodes, self.edges

    def table(self, name: str) -> TableData:
        schema = self.schema.tables[name]
        if name == NODES:
            return NodeData(schema, self.arrays, self.ids, self.texts)
        return EdgeData(schema, self.arrays, self.edge_features)

    def examples(self, task: str | None = None) -> Examples:
        rows = np.arange(self.nodes, dtype=np.int32)
        return Examples(
            task=self.schema.task(task),
            seeds=Seeds(rows),
            rows=rows,
            keys=self.arrays.hashes,
            classes=self.classes,
            codes=self.arrays.labels[:, LABEL],
            split=self.arrays.labels[:, STATE],
        )

    def example_hashes(
        self, ids: Sequence[str], times: Array | None, task: str | None = None
    ) -> Array:
        return hash_ids(ids)

    @cached_property
    def ids(self) -> IdTable:
        return IdTable(self.id_text, self.id_offsets, self.arrays.hashes)

    def parts(self) -> dict[str, Array]:
        others = {name: getattr(self, name) for name in ("id_text", "id_offsets", "edge_features")}
        return self.arrays._asdict() | others | self.texts.parts()

    def adjacency(self) -> tuple[Array, Array]:
        """Return the `indptr` and `indices` of the adjacency matrix, as SciPy names them."""
        return self.arrays.indptr, self.arrays.indices

    def with_adjacency(self, indptr: Array, indices: Array) -> Self:
        """Return the same nodes with these edges, which have no features."""
        return replace(
            self,
            arrays=self.arrays._replace(indptr=frozen(indptr), indices=frozen(indices)),
            feature_schema=self.feature_schema.model_copy(update={"edge_columns": ()}),
            edge_features=NO_EDGE_FEATURES,
        )

    def pairs(self) -> Array:
        """Return each edge once, as [2, edges] of rows, the lower first."""
        indptr, indices, *_ = self.arrays
        sources = np.repeat(np.arange(self.nodes, dtype=np.int32), np.diff(indptr))
        once = sources < indices
        return np.stack([sources[once], indices[once]])

    def with_splits(self, split: Array, task: str | None = None) -> Self:
        labels = self.arrays.labels.copy()
        labels[:, STATE] = split
        return replace(self, arrays=self.arrays._replace(labels=frozen(labels)))

    def without_links(self) -> Self:
        indptr, indices = frozen(np.zeros_like(self.arrays.indptr)), self.arrays.indices[:0]
        arrays = self.arrays._replace(indptr=indptr, indices=indices)
        return replace(self, arrays=arrays, edge_features=self.edge_features[:0])

    def stamped(self, *, version: int, erased: frozenset[int]) -> Self:
        return replace(self, version=version, erased=erased)

    def without_nodes(self, seeds: Seeds) -> Self:
        hidden = np.zeros(self.nodes, bool)
        hidden[seeds.nodes] = True
        indptr, indices, hashes, features, labels = self.arrays
        kept = ~hidden[indices] & np.repeat(~hidden, np.diff(indptr))
        arrays = Base(
            np.concatenate([[0], np.cumsum(kept)])[indptr],
            indices[kept],
            hashes,
            np.where(hidden[:, None], np.float32(np.nan), features),
            np.where(hidden[:, None], np.array([-1, Split.UNUSED], np.int32), labels),
        )
        values = (
            frozen(self.edge_features[kept])
            if self.feature_schema.edge_columns
            else NO_EDGE_FEATURES
        )
        return replace(self, arrays=Base(*map(frozen, arrays)), edge_features=values)

    @cached_property
    def fingerprint(self) -> str:
        indptr, indices, hashes, features, labels = self.arrays
        kind = "numbers" if self.regression else self.classes
        columns = self.feature_schema.fingerprinted()
        digest = xxh3_128(f"{columns}{kind}".encode())
        neighbor_sums = np.zeros(len(indices) + 1, np.uint64)
        np.cumsum(hashes[indices], out=neighbor_sums[1:])
        order = np.argsort(hashes)
        for array in (hashes, np.diff(neighbor_sums[indptr]), features, labels):
            for start in range(0, len(order), 4096):
                digest.update(array[order[start : start + 4096]].tobytes())
        for row in order if self.feature_schema.edge_columns else ():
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

"""A plain graph at one version, as the layers that hold it, and how to read a row of them."""

from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

import numpy as np

from fewhop.core.graph.csr.edge_values import looked_up
from fewhop.core.graph.csr.layers import (
    LABEL,
    LABEL_WIDTH,
    NO_EDGE_FEATURES,
    NO_OVERLAY,
    NO_PATCH,
    REMOVED,
    STATE,
    EdgeLayers,
    Layers,
    Overlay,
    Patch,
    neighbors,
    record,
    stacked,
)
from fewhop.core.graph.csr.snapshot import CsrSnapshot
from fewhop.core.jit import Array, kernel
from fewhop.core.schema.columns import FeatureSchema, Value, decimal
from fewhop.core.schema.labels import NO_LABEL, Label, code_numbers
from fewhop.core.schema.vocabulary import Vocabulary


@dataclass(slots=True, eq=False)
class NewIds:
    """The ids that one layer adds. An overlay's go on growing, so a view reads only its part."""

    rows: Mapping[str, int]
    ids: Sequence[str]


NO_IDS = NewIds({}, ())


@dataclass(frozen=True, eq=False)
class CsrGraph:
    """A snapshot, under the overlay of all changes since and the patch of one more."""

    snapshot: CsrSnapshot
    feature_schema: FeatureSchema
    classes: Vocabulary[Label]
    version: int
    nodes: int
    edges: int
    rows: int
    """One more than the last row. A removed node keeps its row until the next snapshot."""
    edge_layers: EdgeLayers
    overlay: Overlay = NO_OVERLAY
    patch: Patch = NO_PATCH
    overlay_ids: NewIds = NO_IDS
    patch_ids: NewIds = NO_IDS
    new_texts: tuple[dict[int, str], dict[int, str]] = ({}, {})
    """The free texts of the overlay and of the patch, by key. A key always means the same text."""
    erased: frozenset[int] = frozenset()
    layers: Layers = field(init=False)
    """The snapshot, the overlay and the patch, as kernels take them."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "layers", stacked(self.snapshot.arrays, self.overlay, self.patch))

    @classmethod
    def of(cls, snapshot: CsrSnapshot) -> Self:
        """Return the graph that has no change on top of `snapshot`."""
        return cls(
            snapshot=snapshot,
            feature_schema=snapshot.feature_schema,
            classes=Vocabulary(snapshot.classes),
            version=snapshot.version,
            nodes=snapshot.nodes,
            edges=snapshot.edges,
            rows=snapshot.nodes,
            edge_layers=(snapshot.edge_features, NO_EDGE_FEATURES, NO_EDGE_FEATURES),
            erased=snapshot.erased,
        )

    def row(self, node_id: str) -> int | None:
        """Return the row of a node, or None if this view has no such node."""
        row = self.reserved_row(node_id)
        if row is not None and self.nodes < self.rows and self.state(row) == REMOVED:
            return None
        return row

    def reserved_row(self, node_id: str) -> int | None:
        """Return the row that an id has, or had before its node was removed."""
        if (row := self.snapshot.ids.row(node_id)) is not None:
            return row
        row = self.overlay_ids.rows.get(node_id)
        if row is not None and row < self.rows - len(self.patch_ids.ids):
            return row
        return self.patch_ids.rows.get(node_id)

    def id(self, row: int) -> str:
        """Return the id of a row."""
        if row < self.snapshot.nodes:
            return self.snapshot.ids.id(row)
        first_in_patch = self.rows - len(self.patch_ids.ids)
        if row >= first_in_patch:
            return self.patch_ids.ids[row - first_in_patch]
        return self.overlay_ids.ids[row - self.snapshot.nodes]

    def ids(self) -> Iterator[str]:
        """Yield the ids of the nodes that have not been removed, in the order of their rows."""
        return map(self.id, self.live_rows().tolist())

    def live_rows(self) -> Array:
        """Return the rows of the nodes that have not been removed, as int32."""
        states = np.empty(self.rows, np.int32)
        _states(self.layers, states)
        return np.flatnonzero(states != REMOVED).astype(np.int32)

    def row_degrees(self, rows: Array) -> Array:
        """Return how many neighbours each of `rows` has."""
        degrees = np.empty(len(rows), np.int64)
        _degrees(self.layers, rows, degrees)
        return degrees

    def neighbors(self, row: int) -> Array:
        """Return the rows of a node's neighbours, in the order of their hashes."""
        found = np.empty(self.row_degrees(np.array([row], np.int32))[0], np.int32)
        _neighbors(self.layers, row, found)
        return found

    def edge_values(self, first: Array, second: Array) -> Array:
        """Return the features of the edge of each pair of rows, as float32 [pairs, edge columns].

        They are NaN where a value is missing or the pair is no edge. Pairs are read fastest where
        `first` stays the same and `second` follows the order of its neighbours.
        """
        return looked_up(self.layers, self.edge_layers, self.rows, first, second)

    def record(self, row: int) -> tuple[Array, Array]:
        """Return a copy of a node's stored features, and of its LABEL and STATE."""
        features = np.empty(len(self.feature_schema.columns), np.float32)
        label = np.empty(LABEL_WIDTH, np.int32)
        _record(self.layers, row, features, label)
        return features, label

    def state(self, row: int) -> int:
        """Return the `Split` of a node's label, or REMOVED."""
        _, label = self.record(row)
        return int(label[STATE])

    def features(self, row: int) -> dict[str, Value]:
        """Return a node's values, as a change would write them."""
        stored, _ = self.record(row)
        texts: Any = *self.new_texts, self.snapshot.texts  # ChainMap's type wants mutable ones.
        return self.feature_schema.decode(stored, ChainMap(*texts))

    def label(self, row: int) -> str | list[str] | float | None:
        """Return a node's label, as a change would write it."""
        _, stored = self.record(row)
        code = int(stored[LABEL])
        if code == NO_LABEL:
            return None
        if self.snapshot.regression:
            return decimal(code_numbers(stored)[LABEL])
        label = self.classes[code]
        return list(label) if isinstance(label, tuple) else label


Graph = TypeVar("Graph", bound=CsrGraph)


@kernel
def _states(graph: Layers, out: Array) -> None:
    for row in range(len(out)):
        _, label = record(graph, row)
        out[row] = label[STATE]


@kernel
def _degrees(graph: Layers, rows: Array, out: Array) -> None:
    for index in range(len(rows)):
        out[index] = len(neighbors(graph, rows[index]))


@kernel
def _neighbors(graph: Layers, row: int, out: Array) -> None:
    found = neighbors(graph, row)
    for index in range(len(out)):
        out[index] = found[index]


@kernel
def _record(graph: Layers, row: int, features: Array, label: Array) -> None:
    stored, stored_label = record(graph, row)
    for column in range(len(features)):
        features[column] = stored[column] if column < len(stored) else np.nan
    label[LABEL], label[STATE] = stored_label[LABEL], stored_label[STATE]

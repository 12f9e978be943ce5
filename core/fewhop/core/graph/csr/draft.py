"""Turns writes into a patch on a view. Inline nodes and stored changes both come through here."""

from dataclasses import replace
from typing import Generic, NamedTuple

import numpy as np

from fewhop.core.errors import FewhopError, quoted
from fewhop.core.graph.csr.attach import FEW_EDGES, NO_FEATURES, attachment, sealed
from fewhop.core.graph.csr.edge_values import overwrite
from fewhop.core.graph.csr.graph import Graph, NewIds
from fewhop.core.graph.csr.labels import LabelCoder
from fewhop.core.graph.csr.layers import LABEL, REMOVED, STATE, EdgeLayers, Patch, stacked
from fewhop.core.graph.csr.splice import splice
from fewhop.core.graph.sorting import distinct
from fewhop.core.jit import Array, frozen
from fewhop.core.schema.change import Change, Upsert
from fewhop.core.schema.columns import Features
from fewhop.core.schema.ids import hash_ids
from fewhop.core.schema.labels import NO_LABEL
from fewhop.core.schema.task import Split
from fewhop.core.schema.values import FeatureWriter, edge_write

_NO_RECORD = -1
"""A patch has this for a row of which only the edges have changed."""
_ROW, _NEIGHBOR = range(2)
"""The edits that `splice` takes begin with these columns. A third says if the two are joined."""


class _Record(NamedTuple):
    """What a node has beside its edges."""

    features: Array
    label: int
    state: int
    """The `Split` of its label, or REMOVED."""


_BLANK = _Record(NO_FEATURES, NO_LABEL, Split.UNUSED)
_TOMBSTONE = _Record(NO_FEATURES, NO_LABEL, REMOVED)


def with_change(view: Graph, change: Change, prefix: str, *, accepted: bool) -> Graph:
    """Return `view` with a patch that holds `change`. `GraphView.overlaid` has the arguments."""
    draft = Draft(view, extend=change.extend or accepted)
    for index, upsert in enumerate(change.upsert_nodes):
        draft.upsert(upsert, f"{prefix}upsert_nodes[{index}]")
    for index, edge in enumerate(change.add_edges):
        first, second = draft.row(edge[0]), draft.row(edge[1])
        if first is None or second is None:
            absent = edge[0] if first is None else edge[1]
            raise unknown_node(absent, f"{prefix}add_edges[{index}]", "Add it under upsert_nodes.")
        draft.set_edge(first, second, True)
        if len(edge) > 2:
            draft.write_edge(first, second, edge[2], f"{prefix}add_edges[{index}]")
    for edge in change.remove_edges:
        first, second = draft.row(edge[0]), draft.row(edge[1])
        if first is not None and second is not None:
            draft.set_edge(first, second, False)
    draft.remove({row for row in map(draft.row, change.remove_nodes) if row is not None})
    return draft.view()


def unknown_node(node_id: str, place: str, remedy: str) -> FewhopError:
    """Make the error for an id that a plain graph lacks."""
    return FewhopError(
        f"{place}: the graph has no node {quoted(node_id)}. {remedy}", "unknown_node"
    )


class Draft(Generic[Graph]):
    """Collects writes on top of a view, which stays as it is. A patch that it has is carried over.

    A node goes by its row. A method's `place` says where its values lie in a request.
    """

    def __init__(self, view: Graph, *, extend: bool = True) -> None:
        """Without `extend`, it refuses a column or a class that `view` lacks."""
        self._view, self._nodes = view, view.nodes
        self._writer = FeatureWriter(view.feature_schema, extend=extend)
        self._labels = LabelCoder(view, extend=extend)
        self._new_rows = dict(view.patch_ids.rows)
        self._records: dict[int, _Record] = {}
        self._edges: list[tuple[int, int, bool]] = []
        """Two rows, and whether they are to be joined, for each edit in turn."""
        self._cuts: list[Array] = []
        """The edits that take away each removed node's edges, as int32 [edits, 3]. A hub has
        millions, and a list of them would hold the GIL while other requests wait."""
        self._edge_writes: list[tuple[tuple[int, int], list[float]]] = []
        patch = view.patch
        if len(patch.rows):
            for row, index in zip(patch.rows.tolist(), patch.records.tolist(), strict=True):
                if index != _NO_RECORD:
                    marks = patch.labels[index].tolist()
                    self._records[row] = _Record(patch.features[index], marks[LABEL], marks[STATE])

    def row(self, node_id: str) -> int | None:
        """Return the row of a node that the graph has, after the writes so far."""
        row = self._reserved_row(node_id)
        if row in self._records:
            return None if self._records[row].state == REMOVED else row
        has_removed_nodes = self._view.nodes != self._view.rows
        return self._view.row(node_id) if has_removed_nodes else row

    def put(self, node_id: str, features: Features | None, place: str) -> int:
        """Add a node if it is new, write parsed `features` over its own, and return its row."""
        row = self.row(node_id)
        if row is None:
            row, record = self._new_row(node_id), _BLANK
            self._nodes += 1
        elif row in self._records:
            record = self._records[row]
        else:
            stored, marks = self._view.record(row)
            record = _Record(stored, marks[LABEL], marks[STATE])
        if features is not None:
            stored = self._writer.write(record.features, features, f"{place}.features")
            record = _Record(stored, record.label, record.state)
        self._records[row] = record
        return row

    def upsert(self, node: Upsert, place: str) -> None:
        """Write one of a change's nodes. A field that was sent as null is cleared."""
        row = self.put(node.id, node.features, place)
        stored, label, state = self._records[row]
        if node.features is None and "features" in node.model_fields_set:
            stored = NO_FEATURES
        if node.label is not None:
            code = self._labels.code(node.label, f"{place}.label")
            if code != label:  # A label that is only repeated stays in its split.
                label, state = code, Split.WRITTEN
        elif "label" in node.model_fields_set:
            label, state = NO_LABEL, Split.UNUSED
        self._records[row] = _Record(stored, label, state)

    def set_edge(self, first: int, second: int, present: bool) -> None:
        """Add or remove the edge between two rows. A node has none to itself."""
        if first != second:
            self._edges.append((first, second, present))

    def write_edge(self, first: int, second: int, features: Features, place: str) -> None:
        """Write parsed `features` over those of an edge that has been set."""
        write = edge_write(self._view.feature_schema.edge_columns, features, place)
        self._edge_writes.append(((first, second), write))

    def remove(self, rows: set[int]) -> None:
        """Remove nodes, with their edges. This must come after all other writes."""
        if not rows:
            return
        self._edges = [
            (first, second, present and first not in rows and second not in rows)
            for first, second, present in self._edges
        ]
        for row in rows:
            if row < self._view.rows:
                neighbors = self._view.neighbors(row)
                outward, inward = cuts = np.zeros((2, len(neighbors), 3), np.int32)
                outward[:, _ROW] = inward[:, _NEIGHBOR] = row
                outward[:, _NEIGHBOR] = inward[:, _ROW] = neighbors
                self._cuts.append(cuts.reshape(-1, 3))
            self._records[row] = _TOMBSTONE
        self._nodes -= len(rows)

    def view(self) -> Graph:
        """Return the view with all that was written, as its patch."""
        view, schema = self._view, self._writer.schema()
        ids = NewIds(self._new_rows, list(self._new_rows))
        if self._only_attaches():
            stored = self._records[view.rows].features
            others = {second for _, second, _ in self._edges}
            patch = attachment(view, ids.ids[0], stored, len(schema.columns), others)
            added_edges = len(others)
        else:
            patch, added_edges = self._patch(sealed(hash_ids(ids.ids)), len(schema.columns))
        committed_texts, patch_texts = view.new_texts
        return replace(
            view,
            patch=patch,
            patch_ids=ids,
            feature_schema=schema,
            classes=self._labels.classes(),
            nodes=self._nodes,
            edges=view.edges + added_edges,
            rows=view.rows - len(view.patch_ids.ids) + len(ids.ids),
            new_texts=(committed_texts, patch_texts | self._writer.additions.texts),
            edge_layers=self._edge_layers(patch) if schema.edge_columns else view.edge_layers,
        )

    def _only_attaches(self) -> bool:
        """Say whether all that was written is one new node with no label, and a few edges of it."""
        new_row = self._view.rows
        if [*self._records] != [new_row] or len(self._view.patch.rows):
            return False
        record = self._records[new_row]
        return (
            (record.label, record.state) == (NO_LABEL, Split.UNUSED)
            and len(self._edges) <= FEW_EDGES
            and all(first == new_row and present for first, _, present in self._edges)
        )

    def _patch(self, hashes: Array, width: int) -> tuple[Patch, int]:
        """Build the patch. Returns it, and how many edges it adds."""
        edits = self._edits()
        with_records = np.array([*self._records], np.int32)
        rows = distinct(np.concatenate([self._view.patch.rows, with_records, edits[:, _ROW]]))
        records = np.full(len(rows), _NO_RECORD, np.int32)
        records[rows.searchsorted(with_records)] = np.arange(len(with_records))

        features = np.full((len(self._records), width), np.nan, np.float32)
        marks: list[int] = []
        for index, record in enumerate(self._records.values()):
            features[index, : len(record.features)] = record.features
            marks += record.label, record.state

        indptr, indices, added_neighbors = splice(self._view, hashes, sealed(rows), edits)
        patch = Patch(
            rows=rows,
            records=sealed(records),
            indptr=sealed(indptr),
            indices=sealed(indices),
            hashes=hashes,
            features=sealed(features),
            labels=sealed(np.array(marks, np.int32)).reshape(-1, 2),
        )
        return patch, added_neighbors // 2

    def _edits(self) -> Array:
        """Return each edit from both of its ends, as int32 [edits, 3]. The cuts come last."""
        numbers: list[int] = []
        for first, second, present in self._edges:
            numbers += first, second, present, second, first, present
        edits = np.array(numbers, np.int32).reshape(-1, 3)
        return np.concatenate([edits, *self._cuts]) if self._cuts else edits

    def _edge_layers(self, patch: Patch) -> EdgeLayers:
        """Give each edge of `patch` the values that it had in the view, and then those written."""
        view = self._view
        values = view.edge_values(np.repeat(patch.rows, np.diff(patch.indptr)), patch.indices)
        overwrite(stacked(view.snapshot.arrays, view.overlay, patch), self._edge_writes, values)
        of_snapshot, of_overlay, _ = view.edge_layers
        return of_snapshot, of_overlay, frozen(values)

    def _new_row(self, node_id: str) -> int:
        """Return the row for a node that the graph lacks. A removed one gets its own back."""
        row = self._reserved_row(node_id)
        if row is None:
            row = self._view.rows - len(self._view.patch_ids.ids) + len(self._new_rows)
            self._new_rows[node_id] = row
        return row

    def _reserved_row(self, node_id: str) -> int | None:
        row = self._new_rows.get(node_id)
        return self._view.reserved_row(node_id) if row is None else row

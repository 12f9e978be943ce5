"""Turns writes into a patch on a view. Inline nodes and stored changes both come through here."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Generic

import numpy as np

from fewhop.core.errors import FewhopError, quoted
from fewhop.core.graph.csr.attach import FEW_EDGES, NO_FEATURES, UNLABELLED, attachment
from fewhop.core.graph.csr.edge_values import overwrite
from fewhop.core.graph.csr.graph import Graph, NewIds
from fewhop.core.graph.csr.layers import LABEL, REMOVED, STATE, EdgeLayers, Patch, stacked
from fewhop.core.graph.csr.splice import splice
from fewhop.core.graph.sorting import distinct
from fewhop.core.jit import Array, frozen
from fewhop.core.schema.change import Change, Upsert
from fewhop.core.schema.columns import Features
from fewhop.core.schema.ids import hash_ids
from fewhop.core.schema.labels import Label, members, number_codes
from fewhop.core.schema.task import Split
from fewhop.core.schema.values import FeatureWriter, edge_write, unknown_name

MAX_CLASSES = 100_000


def unknown_node(node_id: str, place: str, remedy: str) -> FewhopError:
    return FewhopError(
        f"{place}: the graph has no node {quoted(node_id)}. {remedy}", "unknown_node"
    )


def with_change(view: Graph, change: Change, prefix: str, *, accepted: bool) -> Graph:
    """Return `view` with a patch that holds `change`. `GraphView.overlaid` has the arguments."""
    draft = Draft(view, extend=change.extend or accepted)
    for index, upsert in enumerate(change.upsert_nodes):
        draft.upsert(upsert, f"{prefix}upsert_nodes[{index}]")
    for index, edge in enumerate(change.add_edges):
        first, second = draft.row(edge[0]), draft.row(edge[1])
        if first is None or second is None:
            place = f"{prefix}add_edges[{index}]"
            raise unknown_node(edge[first is not None], place, "Add it under upsert_nodes.")
        draft.set_edge(first, second, True)
        if len(edge) > 2:
            draft.write_edge(first, second, edge[2], f"{prefix}add_edges[{index}]")
    for edge in change.remove_edges:
        first, second = draft.row(edge[0]), draft.row(edge[1])
        if first is not None and second is not None:
            draft.set_edge(first, second, False)
    draft.remove({row for row in map(draft.row, change.remove_nodes) if row is not None})
    return draft.view()


def _sealed(array: Array) -> Array:
    """`frozen` in a tenth of its time, for an array that no one else holds."""
    array.setflags(False)  # type: ignore[call-arg]
    return array


class Draft(Generic[Graph]):
    """Writes on top of a view, which stays as it is. A patch that it has is carried over."""

    def __init__(self, view: Graph, *, extend: bool = True) -> None:
        """Without `extend`, it refuses a column or a class that `view` lacks."""
        self._view, self._extend = view, extend
        self._nodes = view.nodes
        self._writer = FeatureWriter(view.feature_schema, extend=extend)
        self._new_classes: dict[Label, int] = {}
        self._new_rows = dict(view.patch_ids.rows)
        self._edits: list[int] = []
        """A row, its neighbour and whether they are joined, for each edit in turn."""
        self._cuts: list[Array] = []
        """The same as int32 [edits, 3], for the edges of each removed node. These come last. A hub
        has millions, and a list of them would hold the GIL while other requests wait."""
        self._edge_writes: list[tuple[tuple[int, int], list[float]]] = []
        self._records: dict[int, tuple[Array, int, int]] = {}
        if len((patch := view.patch).rows):
            for row, at in zip(patch.rows.tolist(), patch.records.tolist(), strict=True):
                if at >= 0:
                    self._records[row] = patch.features[at], *patch.labels[at].tolist()

    def row(self, node_id: str) -> int | None:
        row = self._reserved_row(node_id)
        if row in self._records:
            return None if self._records[row][2] == REMOVED else row
        return row if self._view.nodes == self._view.rows else self._view.row(node_id)

    def put(self, node_id: str, features: Features | None, place: str) -> int:
        """Add a node if it is new, write `features` over its own, and return its row."""
        if (row := self.row(node_id)) is None:
            if (row := self._reserved_row(node_id)) is None:
                row = self._view.rows - len(self._view.patch_ids.ids) + len(self._new_rows)
                self._new_rows[node_id] = row
            self._records[row] = NO_FEATURES, -1, Split.UNUSED
            self._nodes += 1
        elif row not in self._records:
            stored, marks = self._view.record(row)
            self._records[row] = stored, marks[LABEL], marks[STATE]
        if features is not None:
            stored, label, state = self._records[row]
            stored = self._writer.write(stored, features, f"{place}.features")
            self._records[row] = stored, label, state
        return row

    def upsert(self, node: Upsert, place: str) -> None:
        row = self.put(node.id, node.features, place)
        stored, label, state = self._records[row]
        if node.features is None and "features" in node.model_fields_set:
            stored = NO_FEATURES
        if node.label is not None:
            # A label that is only repeated stays in its split.
            encode = _number_code if self._view.snapshot.regression else self._class_code
            if (code := encode(node.label, place)) != label:
                label, state = code, Split.WRITTEN
        elif "label" in node.model_fields_set:
            label, state = -1, Split.UNUSED
        self._records[row] = stored, label, state

    def set_edge(self, first: int, second: int, present: bool) -> None:
        if first != second:
            self._edits += first, second, int(present), second, first, int(present)

    def write_edge(self, first: int, second: int, features: Features, place: str) -> None:
        """Write `features` over those of an edge that has been set."""
        write = edge_write(self._view.feature_schema.edge_columns, features, place)
        self._edge_writes.append(((first, second), write))

    def remove(self, rows: set[int]) -> None:
        if not rows:
            return
        for at in range(0, len(self._edits), 3):
            if not rows.isdisjoint(self._edits[at : at + 2]):
                self._edits[at + 2] = 0
        for row in rows:
            if row < self._view.rows:
                neighbors = self._view.neighbors(row)
                cuts = np.zeros((2, len(neighbors), 3), np.int32)
                cuts[0, :, 0] = cuts[1, :, 1] = row
                cuts[0, :, 1] = cuts[1, :, 0] = neighbors
                self._cuts.append(cuts.reshape(-1, 3))
            self._records[row] = NO_FEATURES, -1, REMOVED
        self._nodes -= len(rows)

    def view(self) -> Graph:
        view, schema = self._view, self._writer.schema()
        ids = NewIds(self._new_rows, list(self._new_rows))
        if self._only_attaches():
            stored, others = self._records[view.rows][0], {*self._edits[1::6]}
            patch = attachment(view, ids.ids[0], stored, len(schema.columns), others)
            growth = 2 * len(others)
        else:
            patch, growth = self._patch(_sealed(hash_ids(ids.ids)), len(schema.columns))
        return replace(
            view,
            patch=patch,
            patch_ids=ids,
            feature_schema=schema,
            classes=view.classes.extended(self._new_classes) if self._new_classes else view.classes,
            nodes=self._nodes,
            edges=view.edges + growth // 2,
            rows=view.rows - len(view.patch_ids.ids) + len(ids.ids),
            new_texts=(view.new_texts[0], view.new_texts[1] | self._writer.texts),
            edge_layers=self._edge_layers(patch) if schema.edge_columns else view.edge_layers,
        )

    def _only_attaches(self) -> bool:
        row, firsts = self._view.rows, self._edits[::6]
        return (
            [*self._records] == [row]
            and not len(self._view.patch.rows)
            and self._records[row][1:] == UNLABELLED
            and firsts.count(row) == len(firsts) <= FEW_EDGES
            and all(self._edits[2::6])
        )

    def _patch(self, hashes: Array, columns: int) -> tuple[Patch, int]:
        """Build the patch. Returns it, and how many neighbours it adds."""
        records, edits = self._records, self._edits
        places = dict.fromkeys(sorted({*self._view.patch.rows.tolist(), *records, *edits[::3]}), -1)
        features = np.empty((len(records), columns), np.float32)
        marks: list[int] = []
        for at, (row, (stored, label, state)) in enumerate(records.items()):
            places[row] = at
            marks += label, state
            features[at, : len(stored)] = stored
            if len(stored) < columns:
                features[at, len(stored) :] = np.nan
        rows, positions = np.array([*places], np.int32), np.array([*places.values()], np.int32)
        all_edits = np.array(edits, np.int32).reshape(-1, 3)
        if self._cuts:
            all_edits = np.concatenate([all_edits, *self._cuts])
            touched = distinct(np.concatenate([rows, all_edits[:, 0]]))
            spread = np.full(len(touched), -1, np.int32)
            spread[np.searchsorted(touched, rows)] = positions
            rows, positions = touched, spread
        rows, positions = _sealed(rows), _sealed(positions)
        labels = _sealed(np.array(marks, np.int32)).reshape(-1, 2)
        indptr, indices, growth = splice(self._view, hashes, rows, all_edits)
        lists = _sealed(indptr), _sealed(indices)
        return Patch(rows, positions, *lists, hashes, _sealed(features), labels), growth

    def _edge_layers(self, patch: Patch) -> EdgeLayers:
        """Each edge of `patch` has the values that it had in the view, and then what is written."""
        view = self._view
        values = view.edge_values(np.repeat(patch.rows, np.diff(patch.indptr)), patch.indices)
        overwrite(stacked(view.snapshot.arrays, view.overlay, patch), self._edge_writes, values)
        return *view.edge_layers[:2], frozen(values)

    def _reserved_row(self, node_id: str) -> int | None:
        row = self._new_rows.get(node_id)
        return self._view.reserved_row(node_id) if row is None else row

    def _class_code(self, label: Label | float, place: str) -> int:
        if isinstance(label, float):
            raise FewhopError(
                f"{place}.label: this graph has classes, so it must be text or an integer, "
                f"not {label}."
            )
        if self._view.snapshot.multilabel:
            label = members(label)
        elif isinstance(label, tuple):
            raise FewhopError(f"{place}.label: a node of this graph has one class, not a list.")
        known, new = self._view.classes, self._new_classes
        if (code := known.codes.get(label)) is None:
            if not (self._extend or label in new):
                self._check_classes(label, place)
            code = new.setdefault(label, len(known) + len(new))
            if code >= MAX_CLASSES:
                raise FewhopError(f"{place}.label: the graph has reached {MAX_CLASSES:,} classes.")
        return code

    def _check_classes(self, label: Label, place: str) -> None:
        """Where nodes have several, a new combination of the graph's classes is no new class."""
        for name in members(label):
            if name not in self._class_names:
                raise unknown_name("class", name, sorted(self._class_names), f"{place}.label")

    @cached_property
    def _class_names(self) -> set[str]:
        return {name for label in self._view.classes for name in members(label)}


def _number_code(label: Label | float, place: str) -> int:
    try:
        with np.errstate(over="ignore"):
            value = np.array(math.nan if isinstance(label, tuple) else float(label), np.float32)
        if np.isfinite(value):
            return int(number_codes(value))
    except ValueError:
        pass
    raise FewhopError(
        f"{place}.label: this graph's labels are numbers within ±3.4e38, not {quoted(label)}."
    )

"""What has to change in a live graph for it to hold a dataset too."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fewhop.core.errors import FewhopError, flag, listed, quoted
from fewhop.core.graph.csr.layers import LABEL
from fewhop.core.graph.layouts import view_of
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.graph.view import GraphView
from fewhop.core.inference.messages import parsed
from fewhop.core.jit import Array
from fewhop.core.schema.change import Change, ParsedChange
from fewhop.core.schema.columns import Value, widened
from fewhop.core.schema.labels import NO_LABEL, members
from fewhop.core.schema.values import LARGEST
from fewhop.training.data.tables.align import aligned

BATCH_ITEMS, BATCH_VALUES = 5_000, 500_000


@dataclass(frozen=True)
class Difference:
    nodes_added: int
    nodes_updated: int
    edges_added: int
    edges_updated: int
    nodes_removed: int
    edges_removed: int
    columns_added: list[str]


class Comparison:
    """Of `data` with `live`. In a merge a missing value changes nothing, and nothing is removed."""

    def __init__(self, live: Snapshot, data: Snapshot, replacing: bool) -> None:
        if live.classes and data.classes and live.multilabel != data.multilabel:
            kinds = ("one label", "several labels")[:: -1 if live.multilabel else 1]
            raise FewhopError("The graph has {} to a node, but the data has {}.".format(*kinds))
        if live.regression != data.regression:
            kinds = ("classes", "numbers")[:: -1 if live.regression else 1]
            raise FewhopError(
                "The graph's labels are {}, but the data's are {}. Check --kind.".format(*kinds)
            )
        new_on_edges = [
            n for n in data.feature_schema.edge_columns if n not in live.feature_schema.edge_columns
        ]
        if new_on_edges and not replacing:
            advice = " ".join(flag("ignore", name) for name in new_on_edges)
            raise FewhopError(
                f"The graph has no edge column {listed(map(quoted, new_on_edges))}, and a merge "
                f"cannot add one. Leave it out with {advice}, or put the "
                "data in the graph's place with --replace --extend."
            )
        for field in () if replacing else data.feature_schema.text_fields:
            if field.name not in live.feature_schema.fields:
                raise FewhopError(
                    f"The graph has no text column {quoted(field.name)}, and a merge cannot add "
                    "one. Put the data in the graph's place with --replace --extend."
                )
        self._live, self.data = live, aligned(data, live.feature_schema)
        self._view = view_of(self.data)
        self._ids = list(map(data.ids.id, range(data.nodes)))
        if not replacing:
            self._ids = _stored_ids(view_of(live), self._ids)
        found = map(live.ids.row, self._ids)
        self._rows = rows = np.array([-1 if row is None else row for row in found], np.int64)
        self._changed = self._changed_values(replacing)
        labels = data.arrays.labels[:, LABEL]
        if not data.regression:
            codes = {label: code for code, label in enumerate(live.classes)}
            labels = np.array([*(codes.get(label, -2) for label in data.classes), -1])[labels]
        before = np.append(live.arrays.labels[:, LABEL], -1)[rows]
        self._relabelled = (labels != before) & ((labels != NO_LABEL) | replacing)
        self._touched = (rows < 0) | self._relabelled | self._changed.any(1)

        pairs = data.pairs()
        ends = np.sort(rows[pairs], axis=0)
        existing = np.isin(ends[0] * live.nodes + ends[1], np.dot([live.nodes, 1], live.pairs()))
        existing &= ends[0] >= 0
        values, changed = self._edge_values(pairs, replacing)
        written = ~existing | changed.any(1)
        self._edges = pairs[:, written]
        self._edge_writes = np.where(changed, values, np.nan)[written]
        kept_nodes, kept_edges = int((rows >= 0).sum()), int(existing.sum())
        self.difference = Difference(
            data.nodes - kept_nodes,
            int((self._touched & (rows >= 0)).sum()),
            data.edges - kept_edges,
            int((written & existing).sum()),
            (live.nodes - kept_nodes) * replacing,
            (live.edges - kept_edges) * replacing,
            [name for name in data.feature_schema.fields if name not in live.feature_schema.fields]
            + new_on_edges,
        )

    def new_classes(self) -> list[str]:
        """Return the classes that the data has, and the live graph lacks."""
        known, given = (
            {name for label in each.classes for name in members(label)}
            for each in (self._live, self.data)
        )
        return sorted(given - known)

    def changes(self) -> Iterator[Change]:
        """The merge, in changes that are each small enough not to hold up other writers."""
        rows = np.flatnonzero(self._touched)
        size = batch_size(len(self.data.feature_schema.columns))
        for start in range(0, len(rows), size):
            upserts = list(map(self._upsert, rows[start : start + size].tolist()))
            yield parsed(ParsedChange, {"upsert_nodes": upserts, "extend": True})
        size = batch_size(len(self.data.feature_schema.edge_columns))
        for start in range(0, self._edges.shape[1], size):
            pairs = self._edges.T[start : start + size]
            writes = self._edge_writes[start : start + size]
            yield parsed(
                Change, {"add_edges": list(map(self._edge, pairs.tolist(), writes.tolist()))}
            )

    def rehearse(self) -> None:
        """Raise now what the merge would raise halfway. Only an upsert can be refused."""
        view = view_of(self._live)
        for change in self.changes():
            if not change.upsert_nodes:
                break
            view = view.apply(change).committed()

    def _changed_values(self, replacing: bool) -> Array:
        """For each node and field."""
        fields, new = self.data.feature_schema.fields.values(), self.data.arrays.features
        changed = np.zeros((len(new), len(fields)), bool)
        for start in range(0, len(new), 4096):
            part = slice(start, start + 4096)
            rows, after = self._rows[part], new[part]
            before = np.full_like(after, np.nan)
            before[rows >= 0] = widened(self._live.arrays.features[rows[rows >= 0]], new.shape[1])
            for at, field in enumerate(fields):
                old, now = before[:, field.positions], after[:, field.positions]
                given, had = ~np.isnan(now).all(1), ~np.isnan(old).all(1)
                if field.first.kind == "set":
                    old, now = old == 1, now == 1
                differs = ((old != now) & ~(np.isnan(old) & np.isnan(now))).any(1) | (given != had)
                changed[part, at] = differs & (given | replacing)
        return changed

    def _edge_values(self, pairs: Array, replacing: bool) -> tuple[Array, Array]:
        """For each of the data's edges and each column, its value and whether that is a change."""
        after = self._view.edge_values(*pairs)
        before = widened(view_of(self._live).edge_values(*self._rows[pairs]), after.shape[1])
        given, had = ~np.isnan(after), ~np.isnan(before)
        return after, (before != after) & (given | (had & replacing))

    def _edge(self, pair: list[int], write: list[float]) -> tuple[Any, ...]:
        named = zip(self.data.feature_schema.edge_columns, write, strict=True)
        values = {name: value for name, value in named if not math.isnan(value)}
        return self._ids[pair[0]], self._ids[pair[1]], values or None

    def _upsert(self, row: int) -> dict[str, Any]:
        fields, stored = (
            list(self.data.feature_schema.fields.values()),
            self.data.arrays.features[row],
        )
        upsert: dict[str, Any] = {"id": self._ids[row]}
        if changed := [fields[at] for at in np.flatnonzero(self._changed[row])]:
            upsert["features"] = {
                field.name: in_range(field.decode(stored, self.data.texts)) for field in changed
            }
        if self._relabelled[row]:
            upsert["label"] = self._view.label(row)
        return upsert


def _stored_ids(live: GraphView, ids: list[str]) -> list[str]:
    """Return `ids` as a change would store them. Raises if two of them would be one node."""
    given: dict[str, str] = {}
    for node_id in ids:
        if (other := given.setdefault(live.stored_id(node_id), node_id)) != node_id:
            raise FewhopError(
                f"The data has {quoted(other)} and {quoted(node_id)}, which are one id to the "
                "graph. Spell them alike, or rename one."
            )
    return list(given)


def batch_size(columns: int) -> int:
    return min(max(BATCH_VALUES // max(columns, 1), 1), BATCH_ITEMS)


def in_range(value: Value) -> Any:
    """The largest float32 decodes to a decimal just above it, which a change may not hold."""
    if isinstance(value, list):
        return list(map(in_range, value))
    return min(max(value, -LARGEST), LARGEST) if isinstance(value, float) else value

"""What has to change in live linked tables for them to hold a dataset too."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fewhop.core.errors import FewhopError, listed, quoted
from fewhop.core.graph.layouts import view_of
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.graph.temporal.segments import DEPTH_BITS, KEY
from fewhop.core.graph.temporal.stored_schema import StoredSchema
from fewhop.core.graph.temporal.tables import Tables
from fewhop.core.inference.messages import parsed
from fewhop.core.jit import Array
from fewhop.core.schema.change import Change, ParsedChange
from fewhop.core.schema.tables import TableSchema
from fewhop.core.schema.values import MAX_ADDED_COLUMNS
from fewhop.training.data.linked.columns import table_columns
from fewhop.training.data.merge import batch_size, in_range


@dataclass(frozen=True)
class TablesDifference:
    rows_added: int
    rows_updated: int
    rows_removed: int
    labels_added: int
    labels_updated: int
    labels_removed: int
    columns_added: list[str]


class _Changed(NamedTuple):
    """Of one table."""

    positions: Array
    """Of the data's rows that are new, or that differ."""
    added: int
    updated: int
    removed: int


class TablesComparison:
    """Of `data` with `live`. In a merge a missing value changes nothing, and nothing is removed.

    A row of a log is known by its content, so to merge a file again adds nothing.
    """

    def __init__(self, live: Snapshot, data: Snapshot, replacing: bool) -> None:
        assert live.tables
        assert data.tables
        self.data, self._snapshot, self._live, self._data = data, live, live.tables, data.tables
        _check_shape(ours := live.tables.schema, theirs := data.tables.schema, replacing)
        self._pairs = [
            (ours.tables[ours.numbers[table.name]], table)
            for table in theirs.tables
            if table.name in ours.numbers
        ]
        new = [(b.name, n) for a, b in self._pairs for n in _only_in(b, a)]
        for pair in self._pairs:
            _check_kinds(*pair)
            if not replacing:
                _check_new_columns(*pair)
        self._changed = {b.name: self._compared(b.name, replacing) for _, b in self._pairs}
        counts = np.zeros((2, 3), int)
        for name, changed in self._changed.items():
            counts[int(name == ours.tables[-1].name)] += changed[1:]
        self.difference = TablesDifference(
            *counts.ravel().tolist(),
            columns_added=[f"{name}.{column}" for name, column in new],  # type: ignore[misc]
        )
        self._replacing = replacing

    def doubts(self) -> Iterator[str]:
        for live, data in self._pairs:
            if self._replacing and (lost := _only_in(live, data)):
                yield f"No row of {live.name} will have a value for {listed(map(quoted, lost))}."

    def new_classes(self) -> list[str]:
        """Return the classes that the data has, and the live graph lacks."""
        return sorted(_classes(self._data.schema) - _classes(self._live.schema))

    def changes(self) -> Iterator[Change]:
        """The merge, in changes that are each small enough not to hold up other writers."""
        extend = bool(self.difference.columns_added or self.new_classes())
        for table, given in self._pairs:
            columns, positions = table.features.columns, self._changed[table.name].positions
            grows = bool(_only_in(given, table)) or any(each.kind == "set" for each in columns)
            size = batch_size(len(columns) + MAX_ADDED_COLUMNS * grows)
            for start in range(0, len(positions), size):
                rows = list(map(self._row, positions[start : start + size].tolist()))
                yield parsed(ParsedChange, {"upsert_rows": {table.name: rows}, "extend": extend})

    def rehearse(self) -> None:
        """Raise now what the merge would raise halfway."""
        view = view_of(self._snapshot)
        for change in self.changes():
            view = view.apply(change).committed()

    def _row(self, position: int) -> dict[str, Any]:
        cells = self._data.decode(position << DEPTH_BITS)
        return {name: in_range(value) for name, value in cells.items() if value is not None}

    def _compared(self, name: str, replacing: bool) -> _Changed:
        (old, before), (new, after) = (
            table_columns(each, each.schema.numbers[name]) for each in (self._live, self._data)
        )
        _, kept, again = np.intersect1d(
            _keys(self._live, old), _keys(self._data, new), return_indices=True
        )
        differs = np.zeros(len(kept), bool)
        for column in {*before, *after} if replacing else after:
            was, now = (
                cells[column][0][rows] if column in cells else np.full(len(rows), None)
                for cells, rows in ((before, kept), (after, again))
            )
            differs |= np.where(pd.isna(now), replacing & pd.notna(was), was != now)
        counts = len(new) - len(kept), int(differs.sum()), (len(old) - len(kept)) * replacing
        return _Changed(np.delete(new, again[~differs]), *counts)


def _keys(tables: Tables, positions: Array) -> Array:
    return np.asarray(tables.segments[0].content.rows[positions, KEY])


def _only_in(table: TableSchema, other: TableSchema) -> list[str]:
    return [name for name in table.features.fields if name not in other.features.fields]


def _classes(schema: StoredSchema) -> set[str]:
    return {name for field in schema.tables[-1].features.fields.values() for name in field.choices}


def _check_new_columns(live: TableSchema, data: TableSchema) -> None:
    """Refuse the columns that a merge cannot add.

    A change would store a text as a category. A row of a log is known by its content, so with one
    more column a stored row would be added again.
    """
    for name in _only_in(data, live):
        is_text = data.features.fields[name].first.kind == "text"
        if is_text or not live.id:
            what = "a text column" if is_text else "one to a log"
            raise FewhopError(
                f"tables.{data.name}: the live graph has no column {quoted(name)}, and a merge "
                f"cannot add {what}. Name it under ignore, or put the data in the graph's place "
                "with --replace --extend."
            )


def _check_kinds(live: TableSchema, data: TableSchema) -> None:
    """A release would read the codes of categories as numbers."""
    for name, field in data.features.fields.items():
        if (kind := live.features.fields.get(name, field).first.kind) != field.first.kind:
            raise FewhopError(
                f"tables.{data.name}: the live graph has {quoted(name)} as a {kind}. Take it out "
                "of categories and text, or train into a new folder."
            )


def _check_shape(live: StoredSchema, data: StoredSchema, replacing: bool) -> None:
    """A release knows tables and links by their positions, so those never change."""
    remedy = "Make them agree, or train into a new folder."
    if replacing and list(live.numbers) != list(data.numbers):
        raise FewhopError(
            f"The live graph has {listed(live.numbers)}, but the data has {listed(data.numbers)}. "
            + remedy
        )
    for name in (each for each in data.numbers if each in live.numbers):
        ours, theirs = (_shape(schema, schema.numbers[name]) for schema in (live, data))
        table = data.tables[data.numbers[name]]
        bare = not (table.time or table.links or table.features.columns) and bool(ours["id"])
        for setting in ours:
            if ours[setting] != theirs[setting] and not (bare and not replacing):
                part = "tasks" if name == live.tables[-1].name else "tables"
                raise FewhopError(
                    f"{part}.{name}.{setting}: the live graph has {ours[setting] or 'none'}, but "
                    f"the data has {theirs[setting] or 'none'}. {remedy}"
                )


def _shape(schema: StoredSchema, number: int) -> dict[str, str | None]:
    table, task = schema.tables[number], schema.task
    links = ", ".join(f"{column} to {parent}" for column, parent in table.links.items())
    if number != schema.label_table:
        return {"id": table.id, "time": table.time, "links": links}
    kinds = {"number": "a number", "category": "one class", "set": "several classes"}
    kind = kinds[table.features.columns[0].kind]
    return {"id": links, "time": table.time, "label": task.label, "kind": kind, "known": task.known}

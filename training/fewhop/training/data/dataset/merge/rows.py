"""Compares linked tables, and spells the difference as changes to rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fewhop.core.errors import FewhopError, listed, option, quoted
from fewhop.core.graph.data import NO_ROW, Examples, TableData, find_keys
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.inference.messages import parsed
from fewhop.core.jit import Array
from fewhop.core.schema.additions import MAX_ADDED_COLUMNS
from fewhop.core.schema.change import Change, ParsedChange
from fewhop.core.schema.columns import FeatureSchema
from fewhop.core.schema.graph import GraphSchema
from fewhop.core.schema.tables import TableSchema
from fewhop.core.schema.times import format_time
from fewhop.training.data.dataset.merge.comparison import (
    Comparison,
    Counts,
    Difference,
    TableComparison,
    as_sent,
    batches,
    changed_labels,
    count,
    label_as_sent,
    only_in,
)

_LABELS_IN_WORDS = {
    "regression": "a number",
    "classification": "one class",
    "multilabel": "several classes",
}


class RowComparison(Comparison):
    """A row is known by its id, and a label by its row and its time.

    A row of a log is known by its content, so to merge a file again adds nothing.
    """

    def __init__(self, live: Snapshot, data: Snapshot, replacing: bool) -> None:
        super().__init__(live, data, replacing)
        _check_shape(live.schema, data.schema, replacing)
        for name, table in data.schema.tables.items():
            _check_kinds(live.schema.tables[name], table)
            if not replacing:
                _check_new_columns(live.schema.tables[name], table)

        self._live_tables = {name: live.table(name) for name in data.schema.tables}
        self._data_tables = {name: data.table(name) for name in data.schema.tables}
        self._tables = {name: self._compare_table(name) for name in data.schema.tables}
        per_table = [each.counts() for each in self._tables.values()]
        of_rows = Counts(*map(sum, zip(*per_table, strict=True)))

        self._examples = data.examples() if data.schema.tasks else None
        self._labels_to_write, of_labels = np.empty(0, int), Counts(0, 0, 0)
        if self._examples is not None:
            self._labels_to_write, of_labels = self._compare_labels(self._examples)

        self.difference = Difference(
            counts={
                f"{noun}_{what}": number
                for noun, counts in (("rows", of_rows), ("labels", of_labels))
                for what, number in counts._asdict().items()
            },
            columns_added=[
                f"{name}.{column}"
                for name, table in self._tables.items()
                for column in table.new_columns()
            ],
        )

    def warnings(self) -> Iterator[str]:
        for name, table in self._tables.items():
            lost = only_in(table.live.schema.features, table.data.schema.features)
            if lost and self._replacing:
                yield f"No row of {name} will have a value for {listed(map(quoted, lost))}."

    def changes(self) -> Iterator[Change]:
        extend = bool(self.difference.columns_added or self.new_classes())
        for name, rows in self._batches_of_rows():
            yield parsed(ParsedChange, {"upsert_rows": {name: rows}, "extend": extend})

    def _compare_table(self, name: str) -> TableComparison:
        live, data = self._live_tables[name], self._data_tables[name]
        matches = find_keys(live.keys, data.keys)
        matches[~np.append(live.present, False)[matches]] = NO_ROW
        table = TableComparison(live, data, matches, self._replacing)
        if not data.schema.id:  # The rows of a log that match have the same time and links.
            return table
        matched = np.flatnonzero(matches != NO_ROW)
        table.differs[matched] |= data.times[matched] != live.times[matches[matched]]
        for column, parent in data.schema.links.items():
            before = _parent_keys(live, column, self._live_tables[parent])[matches[matched]]
            after = _parent_keys(data, column, self._data_tables[parent])[matched]
            table.differs[matched] |= (before != after) & ((after != 0) | self._replacing)
        return table

    def _compare_labels(self, data: Examples) -> tuple[Array, Counts]:
        """Return the indices of the data's labels that are new or differ, and their counts."""
        live = self._live.examples()
        matches = find_keys(live.keys, data.keys)
        differs = changed_labels(live, data, matches, self._replacing)
        if data.task.known and data.known_at is not None and live.known_at is not None:
            differs |= data.known_at != np.append(live.known_at, 0)[matches]
        return np.flatnonzero(differs), count(matches, differs, len(live), self._replacing)

    def _batches_of_rows(self) -> Iterator[tuple[str, list[dict[str, Any]]]]:
        """Yield the rows of each change, with the name of their table or task."""
        for name, table in self._tables.items():
            links = {column: table.data.links(column) for column in table.data.schema.links}
            width = _widest_row(table.live.schema.features, grows=bool(table.new_columns()))
            for batch in batches(table.to_write(), width):
                yield name, self._rows(table.data, links, batch)
        if self._examples is not None:
            task = self._live.schema.task()
            width = _widest_row(task.label_rows.features, grows=False)
            for batch in batches(self._labels_to_write, width):
                yield task.name, self._labels(self._examples, batch)

    def _rows(
        self, table: TableData, links: dict[str, Array], batch: Array
    ) -> list[dict[str, Any]]:
        schema = table.schema
        columns: dict[str, list[Any]] = {}
        if schema.id:
            columns[schema.id] = table.ids(batch)
        for column, parent in schema.links.items():
            columns[column] = _linked_ids(self._data_tables[parent], links[column][batch])
        if schema.time:
            columns[schema.time] = list(map(format_time, table.times[batch].tolist()))
        for name, field in schema.features.fields.items():
            columns[name] = [as_sent(field.decode(row, table.texts)) for row in table.values[batch]]
        return _as_rows(columns)

    def _labels(self, examples: Examples, batch: Array) -> list[dict[str, Any]]:
        task = examples.task
        (id_column,) = task.label_rows.links
        columns: dict[str, list[Any]] = {
            id_column: self._data_tables[task.table].ids(examples.rows[batch])
        }
        for name, times in ((task.known, examples.known_at), (task.time, examples.seeds.times)):
            if name and times is not None:
                columns[name] = list(map(format_time, times[batch].tolist()))
        columns[task.label] = [label_as_sent(examples, index) for index in batch.tolist()]
        return _as_rows(columns)


def _parent_keys(table: TableData, column: str, parent: TableData) -> Array:
    """Return the key of the row that each row links to, or 0 where it links to none."""
    return np.asarray(np.append(parent.keys, np.uint64(0))[table.links(column)])


def _linked_ids(parent: TableData, links: Array) -> list[str | None]:
    ids = iter(parent.ids(links[links != NO_ROW]))
    return [None if link == NO_ROW else next(ids) for link in links.tolist()]


def _as_rows(columns: dict[str, list[Any]]) -> list[dict[str, Any]]:
    """Turn columns into rows. A missing value is left out, so that it changes nothing."""
    return [
        {name: cell for name, cell in zip(columns, cells, strict=True) if cell is not None}
        for cells in zip(*columns.values(), strict=True)
    ]


def _widest_row(live: FeatureSchema, grows: bool) -> int:
    """Return how many values a row may come to have. A set gains a column for each new member."""
    may_grow = grows or bool(live.set_fields)
    return len(live.columns) + (MAX_ADDED_COLUMNS if may_grow else 0)


def _check_new_columns(live: TableSchema, data: TableSchema) -> None:
    """Refuse the columns that a merge cannot add.

    A change would store a text as a category. A row of a log is known by its content, so with one
    more column a stored row would be added again.
    """
    texts = {field.name for field in data.features.text_fields}
    for name in only_in(data.features, live.features):
        if name in texts or not live.id:
            what = "a text column" if name in texts else "one to a log"
            raise FewhopError(
                f"tables.{data.name}: the live graph has no column {quoted(name)}, and a merge "
                f"cannot add {what}. Name it under ignore, or put the data in the graph's place "
                f"with {option('replace')} {option('extend')}."
            )


def _check_kinds(live: TableSchema, data: TableSchema) -> None:
    """Refuse a column of another kind. A release would take its categories for numbers."""
    for name, field in data.features.fields.items():
        kind = live.features.fields.get(name, field).first.kind
        if kind != field.first.kind:
            raise FewhopError(
                f"tables.{data.name}: the live graph has {quoted(name)} as a {kind}. Take it out "
                "of categories and text, or train into a new folder."
            )


def _check_shape(live: GraphSchema, data: GraphSchema, replacing: bool) -> None:
    """Refuse other tables or links than the live ones. A release knows them by their positions."""
    remedy = "Make them agree, or train into a new folder."
    if replacing and list(live.writable) != list(data.writable):
        raise FewhopError(
            f"The live graph has {listed(live.writable)}, but the data has "
            f"{listed(data.writable)}. {remedy}"
        )
    for name, table in data.writable.items():
        only_ids = not (table.time or table.links or table.features.columns)
        if only_ids and live.writable[name].id and not replacing:
            continue  # It is there only for links to name.
        section = "tasks" if name in data.tasks else "tables"
        ours, theirs = _shape(live, name), _shape(data, name)
        for key in ours:
            if ours[key] != theirs[key]:
                raise FewhopError(
                    f"{section}.{name}.{key}: the live graph has {ours[key] or 'none'}, but the "
                    f"data has {theirs[key] or 'none'}. {remedy}"
                )


def _shape(schema: GraphSchema, name: str) -> dict[str, str | None]:
    """Describe a table or a task in words, by the keys of graph.toml."""
    table = schema.writable[name]
    links = ", ".join(f"{column} to {parent}" for column, parent in table.links.items())
    if (task := schema.tasks.get(name)) is None:
        return {"id": table.id, "time": table.time, "links": links}
    kind = _LABELS_IN_WORDS[task.kind]
    return {"id": links, "time": table.time, "label": task.label, "kind": kind, "known": task.known}

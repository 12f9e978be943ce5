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
from fewhop.core.schema.times import ALWAYS, NEVER, format_time
from fewhop.training.data.dataset.merge.comparison import (
    Comparison,
    Counts,
    Difference,
    TableComparison,
    batches,
    changed_labels,
    count,
    only_in,
)
from fewhop.training.data.dataset.merge.row_cells import RowCells, label_rows
from fewhop.training.data.dataset.merge.versions import VersionMatch, match_versions
from fewhop.training.data.sources.reading import counted

_LABELS_IN_WORDS = {
    "regression": "a number",
    "classification": "one class",
    "multilabel": "several classes",
}


class RowComparison(Comparison):
    """A row is known by its id, and a label by its row and its time.

    A row of a log is known by its content, so to merge a file again adds nothing.
    """

    def __init__(self, live: Snapshot, data: Snapshot, replacing: bool, correct: bool) -> None:
        """If it is to `correct`, what differs holds for the past too."""
        super().__init__(live, data, replacing)
        self._correct, self._timed = correct, live.schema.task().timed
        _check_shape(live.schema, data.schema, replacing)
        for name, table in data.schema.tables.items():
            _check_kinds(live.schema.tables[name], table)
            if not replacing:
                _check_new_columns(live.schema.tables[name], table)

        self._live_tables = {name: live.table(name) for name in data.schema.tables}
        self._data_tables = {name: data.table(name) for name in data.schema.tables}
        self._versions: dict[str, VersionMatch] = {}
        self._tables = {name: self._compare_table(name) for name in data.schema.tables}
        of_rows = Counts(*map(sum, zip(*map(self._count_rows, self._tables), strict=True)))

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
        for name, versions in self._versions.items():
            if removed := int(versions.stays_removed.sum()):
                way_back = f" To bring them back, add {option('correct')}."
                yield (
                    f"Left out {counted(removed, 'row')} that {name} had, and that a change has "
                    f"removed.{way_back if self._data.schema.tables[name].id else ''}"
                )

    def changes(self) -> Iterator[Change]:
        extend = bool(self.difference.columns_added or self.new_classes())
        for fields in self._batches():
            yield parsed(ParsedChange, {"extend": extend, "correct": self._correct} | fields)

    def _compare_table(self, name: str) -> TableComparison:
        """Compare every version in a merge, and otherwise only the rows as they stand."""
        if self._replacing:
            live, data = self._live_tables[name], self._data_tables[name]
            matches, whole = find_keys(live.keys, data.keys), np.ones(len(data), bool)
            matches[~np.append(live.present, False)[matches]] = NO_ROW
        else:
            live, data = self._live.history(name), self._data.history(name)
            if not self._timed:
                _check_no_history(data)
            self._versions[name] = match_versions(live, data, correct=self._correct)
            matches, whole = self._versions[name].matches, data.since != ALWAYS
        table = TableComparison(live, data, matches, self._replacing, whole)
        if not data.schema.id:  # The rows of a log that match have the same time and links.
            return table
        matched = np.flatnonzero(matches != NO_ROW)
        table.differs[matched] |= data.times[matched] != live.times[matches[matched]]
        for column, parent in data.schema.links.items():
            before = _parent_keys(live, column, self._live_tables[parent])[matches[matched]]
            after = _parent_keys(data, column, self._data_tables[parent])[matched]
            table.differs[matched] |= (before != after) & ((after != 0) | whole[matched])
        for field in data.schema.features.number_fields:
            if (position := live.schema.features.positions.get(field.name)) is not None:
                before = live.exact(position)[matches[matched]]
                after = data.exact(data.schema.features.positions[field.name])[matched]
                table.differs[matched] |= (before < after) | (before > after)
        return table

    def _to_write(self, name: str) -> Array:
        """Return the positions of the versions that a merge writes."""
        wanted = self._tables[name].to_write()
        return wanted[~self._versions[name].is_passed_over[wanted]]

    def _count_rows(self, name: str) -> Counts:
        if self._replacing:
            return self._tables[name].counts()
        keys, versions = self._tables[name].data.keys, self._versions[name]
        written = self._to_write(name)
        is_known = versions.is_known[written]
        return Counts(
            added=len(np.unique(keys[written[~is_known]])),
            updated=len(np.unique(keys[written[is_known]])),
            removed=len(np.unique(keys[versions.is_removal])),
        )

    def _compare_labels(self, data: Examples) -> tuple[Array, Counts]:
        """Return the indices of the data's labels that are new or differ, and their counts."""
        live = self._live.examples()
        matches = find_keys(live.keys, data.keys)
        differs = changed_labels(live, data, matches, self._replacing)
        if data.task.known and data.known_at is not None and live.known_at is not None:
            differs |= data.known_at != np.append(live.known_at, 0)[matches]
        if data.exact is not None and live.exact is not None:
            differs |= data.exact != np.append(live.exact, 0)[matches]
        counted_labels = np.ones(len(data), bool)
        if self._timed and not (self._replacing or self._correct):
            # A label that a change has taken away stays so.
            was_stored = np.isin(data.keys, self._live.history(data.task.name).keys)
            counted_labels = (matches != NO_ROW) | ~was_stored
        counts = count(matches[counted_labels], differs[counted_labels], len(live), self._replacing)
        return np.flatnonzero(differs & counted_labels), counts

    def _batches(self) -> Iterator[dict[str, Any]]:
        """Yield the fields of each change."""
        for name in self._tables:
            yield from self._batches_of_table(name)
        if self._examples is not None:
            task = self._live.schema.task()
            width = _widest_row(task.label_rows.features, grows=False)
            for batch in batches(self._labels_to_write, width):
                rows = label_rows(self._examples, self._data_tables[task.table], batch)
                yield {"upsert_rows": {task.name: rows}}

    def _batches_of_table(self, name: str) -> Iterator[dict[str, Any]]:
        table, versions = self._tables[name], self._versions[name]
        cells, is_new = RowCells(table.data, self._data_tables), ~versions.is_known & self._timed
        width = _widest_row(table.live.schema.features, grows=bool(table.new_columns()))
        for batch in batches(self._to_write(name), width):
            rows = cells.with_history(batch, is_dated=versions.is_dated, is_new=is_new)
            yield {"upsert_rows": {name: rows}}
        if table.data.schema.id:
            for batch in batches(np.flatnonzero(versions.is_removal), width):
                yield {"upsert_rows": {name: cells.removals(batch)}}
            return
        # A log's new rows have brought their ends along. A stored one needs a change of that time.
        ended = np.flatnonzero(versions.is_removal & versions.is_known)
        ends = table.data.until[ended]
        for end in np.unique(ends).tolist():
            for batch in batches(ended[ends == end], width):
                rows = cells.rows(batch)
                yield {"remove_rows": {name: rows}, "at": format_time(end), "correct": False}


def _parent_keys(table: TableData, column: str, parent: TableData) -> Array:
    """Return the key of the row that each row links to, or 0 where it links to none."""
    return np.asarray(np.append(parent.keys, np.uint64(0))[table.links(column)])


def _check_no_history(data: TableData) -> None:
    if (
        (data.since != ALWAYS).any()
        or (data.until != NEVER).any()
        or (data.arrived != ALWAYS).any()
    ):
        raise FewhopError(
            f"tables.{data.schema.name}: the live graph has no times, so it keeps no versions or "
            "arrivals. Give each row once, as it stands, without updated, until and arrived."
        )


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
    keys = {live.clock: "time", live.updated: "updated", live.arrived: "arrived"}
    for name in only_in(data.features, live.features):
        if name in keys:
            raise FewhopError(
                f"tables.{data.name}: the live graph has {quoted(name)} under {keys[name]}. Name "
                "it so here too."
            )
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

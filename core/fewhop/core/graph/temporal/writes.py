"""Turns the rows of a change into a segment on top of a view's tables."""

import math
from array import array
from collections.abc import Sequence

import numpy as np

from fewhop.core.errors import FewhopError, listed, quoted
from fewhop.core.graph.sorting import distinct
from fewhop.core.graph.temporal.keys import key_log_rows, place_labels
from fewhop.core.graph.temporal.segments import EXAMPLE, KEY, LINKS, SPLIT, TIME, Rows
from fewhop.core.graph.temporal.stored_schema import StoredSchema
from fewhop.core.graph.temporal.tables import Tables, placeholders, retractions
from fewhop.core.graph.texts import texts_by_row
from fewhop.core.jit import Array
from fewhop.core.schema.change import Change
from fewhop.core.schema.columns import FeatureSchema, widened
from fewhop.core.schema.row_cells import NO_VALUES, CellReader, Cells, Values, padded
from fewhop.core.schema.task import Split
from fewhop.core.schema.times import ALWAYS, NEVER
from fewhop.core.schema.values import MAX_ADDED_COLUMNS, unknown_name

MAX_ROW_VALUES = 4_000_000
"""Of one table in one change."""
_WRITTEN = Split.WRITTEN.value


def with_rows(
    tables: Tables, change: Change, prefix: str = "", *, accepted: bool = False
) -> Tables:
    """Return `tables` as `change` would leave them. Raises if any of its rows is not valid.

    `accepted` is as in `GraphView.overlaid`.
    """
    schema = tables.schema
    if any(change.upsert_rows.values()):
        draft = _Draft(tables, extend=change.extend or accepted, accepted=accepted)
        labels = schema.tables[-1].name
        for name, rows in sorted(change.upsert_rows.items(), key=lambda item: item[0] == labels):
            number = _number(schema, name, f"{prefix}upsert_rows")
            draft.upsert(number, rows, f"{prefix}upsert_rows.{name}")
        tables = draft.tables()
    removed: list[tuple[int, int]] = []
    for name, ids in change.remove_rows.items():
        number = _number(schema, name, f"{prefix}remove_rows")
        table = schema.tables[schema.entity_table if number == schema.label_table else number]
        if table.id is None:
            raise FewhopError(
                f"{prefix}remove_rows.{name}: this table has no id, so it is a log. Its rows go "
                "when a row that they link to is removed."
            )
        removed += ((number, table.key(each.strip())) for each in ids)
    return without_rows(tables, removed) if removed else tables


def without_rows(tables: Tables, removed: Sequence[tuple[int, int]]) -> Tables:
    """Each is a table and a key, and takes along the labels and the rows of logs that link to it.
    With the labels' table, the key is the labelled row's, and only its labels go."""
    schema, gone, emptied = tables.schema, [np.empty(0, np.int64)], []
    for table, key in removed:
        relations = (
            [len(schema.relations) - 1] if table == schema.label_table else schema.into(table)
        )
        gone += (
            tables.children(key, r)
            for r in relations
            if not schema.tables[schema.relations[r].child].id
        )
        emptied += [key] * (table != schema.label_table)
    own = distinct(tables.find(emptied))
    own = own[own >= 0]
    if not len(handles := distinct(np.concatenate([own, *gone]))):
        return tables
    # Other rows may still link to it. If none does, it counts as gone, and a compaction drops it.
    return tables.patched(
        [*retractions(tables.taken(handles)), *map(placeholders, tables.taken(own))]
    )


def _number(schema: StoredSchema, name: str, place: str) -> int:
    if (number := schema.numbers.get(name)) is None:
        raise FewhopError(
            f"{place}: there is no table {quoted(name)}. Choose from: {listed(schema.numbers)}."
        )
    return number


class _Draft:
    def __init__(self, tables: Tables, *, extend: bool, accepted: bool) -> None:
        self._extend, self._accepted = extend, accepted
        self._tables, self._schema = tables, tables.schema
        self._width = LINKS + self._schema.most_links
        self._readers: dict[int, CellReader] = {}
        self._named: dict[int, tuple[int, str]] = {}
        """The table and the id behind each key that a link has."""
        self._retracted: set[int] = set()
        self._parts: list[Rows] = []
        self._born: dict[int, int] = {}
        """The time of each row of the labelled table that the change has."""

    def upsert(self, table: int, given: Sequence[Cells], place: str) -> None:
        if not given:
            return
        columns = self._schema.tables[table].features.columns
        width = len(columns) + MAX_ADDED_COLUMNS * any(each.kind == "set" for each in columns)
        _check_size(len(given), width, place)
        if table == self._schema.label_table:
            self._label(given, place)
            return
        rows, ids = self._rows(table, given, place)
        if table == self._schema.entity_table:
            self._born = {row[KEY]: row[TIME] for row in rows}
            if self._schema.task.in_table:
                self._move_labels(given, rows, place)
                self._label(given, place, ids)

    def tables(self) -> Tables:
        tables, parts = self._tables, self._parts
        if self._named:
            handles = tables.find(keys := list(self._named)).tolist()
            if new := [key for key, handle in zip(keys, handles, strict=True) if handle < 0]:
                rows = np.zeros((len(new) + 1, self._width), np.int64)
                rows[:-1, :3] = [(key, NEVER, self._named[key][0]) for key in new]
                ids = [self._named[key][1] for key in new]
                parts.insert(0, Rows.of(rows, np.empty((len(new), 0)), ids))
        if self._retracted:
            parts[:0] = retractions(tables.taken(np.array(list(self._retracted))))
        features = {table: reader.writer.schema() for table, reader in self._readers.items()}
        return tables.patched(parts, self._schema.with_features(features)) if parts else tables

    def _rows(
        self, number: int, given: Sequence[Cells], place: str
    ) -> tuple[list[list[int]], list[str]]:
        """A row that has an id keeps the cells that an upsert does not name."""
        reader, table = self._reader(number), self._schema.tables[number]
        parents = [self._schema.numbers[parent] for parent in table.links.values()]
        links = list(enumerate(zip(table.links, parents, strict=True), LINKS))
        cells, ids = [reader.cells(each, place, at) for at, each in enumerate(given)], []
        if reader.new_columns:
            _check_size(len(cells), len(table.features.columns) + MAX_ADDED_COLUMNS, place)
        if table.id:
            ids = [reader.id(each, table.id, place, at) for at, each in enumerate(cells)]
        keys = list(map(table.key, ids))
        earlier = self._stored(keys, ids, place) if keys else {}
        blank = [0, NEVER if table.time else ALWAYS, number] + [0] * (self._width - 3), NO_VALUES
        rows, values = [], []
        for at, each in enumerate(cells):
            row, stored = earlier.get(keys[at], blank) if keys else blank
            row, stored = row.copy(), reader.values(stored, each, place, at)
            if table.time and (table.time in each or row[TIME] == NEVER):
                row[TIME] = reader.time(each, table.time, place, at)
            for slot, (column, parent) in links:
                if column in each:
                    row_id = reader.link(each[column], column, place, at)
                    row[slot] = 0 if row_id is None else self._link(parent, row_id)
            if keys:
                row[KEY], earlier[keys[at]] = keys[at], (row, stored)
            rows.append(row)
            values.append(stored)
        matrix, features = np.array([*rows, blank[0]], np.int64), reader.writer.schema()
        stacked = _stacked(values, features)
        if not table.id:
            key_log_rows(table, features, matrix, stacked, self._tables.stack)
        texts = []
        if features.text_fields:
            texts = texts_by_row(features, stacked, self._stored_texts(keys) | reader.writer.texts)
        self._parts.append(Rows.of(matrix, stacked, ids, texts))
        return rows, ids

    def _stored(
        self, keys: list[int], ids: list[str], place: str
    ) -> dict[int, tuple[list[int], Values]]:
        found = {}
        for at, handle in enumerate(self._tables.find(keys).tolist()):
            if handle >= 0:
                content, position = self._tables.place(handle)
                if (other := content.id(position)) != ids[at]:
                    raise FewhopError(
                        f"{place}[{at}]: the id has the same hash as {quoted(other)}. Choose "
                        "another."
                    )
                self._retracted.add(handle)
                if (row := content.rows[position].tolist())[TIME] != NEVER:
                    found[keys[at]] = row, array("f", content.stored(position).tobytes())
        return found

    def _stored_texts(self, keys: list[int]) -> dict[int, str]:
        places = (
            self._tables.place(each) for each in self._tables.find(keys).tolist() if each >= 0
        )
        return {key: text for rows, at in places for key, text in rows.texts(at).items()}

    def _label(self, given: Sequence[Cells], place: str, ids: Sequence[str] = ()) -> None:
        """With `ids`, from rows of the labelled table, which need not have a label."""
        schema, reader = self._schema, self._reader(self._schema.label_table)
        task, (link,) = schema.task, schema.tables[-1].links
        rows, values, known = [], [], []
        for at, each in enumerate(given):
            each = (self._reader(schema.entity_table) if ids else reader).cells(each, place, at)
            if task.label not in each:
                if ids:
                    self._check_not_known(each, place, at)
                    continue
                raise FewhopError(
                    f"{place}[{at}]: column {quoted(task.label)} is missing. To take a label "
                    "away, send null."
                )
            label = reader.values(NO_VALUES, {task.label: each[task.label]}, place, at)
            if not self._extend and reader.writer.has_new_values:
                raise _unknown_class(schema, reader.writer.schema(), f"{place}[{at}]")
            if (absent := all(map(math.isnan, label))) and ids:
                self._check_not_known(each, place, at)
                if not self._is_due(each):
                    continue
            row, row_id = [0] * self._width, ids[at] if ids else reader.id(each, link, place, at)
            row[LINKS] = self._link(schema.entity_table, row_id)
            row[EXAMPLE], row[SPLIT] = self._due(reader, each, row[LINKS], place, at), _WRITTEN
            time = reader.time(each, task.known, place, at) if task.known and not absent else 0
            if task.known and schema.timed and not absent and time < row[EXAMPLE]:
                raise FewhopError(
                    f"{place}[{at}]: column {quoted(task.known)} is before the time of the label's "
                    "example. Check that the two are not swapped, and their zones."
                )
            rows.append(row)
            values.append(label)
            known.append(time)
        if rows:
            matrix = np.array([*rows, rows[0]], np.int64)
            times = np.array(known) if task.known else None
            self._replace_labels(matrix, _stacked(values, reader.writer.schema()), times)

    def _check_not_known(self, cells: Cells, place: str, at: int) -> None:
        """Refuse a row of the labelled table that has no label, and says when it became known."""
        schema, task = self._schema, self._schema.task
        other_times = schema.tables[schema.entity_table].time, schema.tables[-1].time
        if self._accepted or task.known is None or task.known in other_times:
            return
        if self._reader(schema.label_table).has_value(cells.get(task.known)):
            raise FewhopError(
                f"{place}[{at}]: column {quoted(task.known)} says when a label became known, but "
                f"column {quoted(task.label)} has none. Send both, or leave the time out."
            )

    def _move_labels(self, given: Sequence[Cells], rows: list[list[int]], place: str) -> None:
        """A label that has its row's time follows when that is corrected. Left behind, it would be
        a second example, and an input to its own row's."""
        schema, tables = self._schema, self._tables
        if not schema.timed or schema.tables[-1].time != schema.tables[schema.entity_table].time:
            return
        reader = self._reader(schema.entity_table)
        relabelled = {
            row[KEY]
            for at, (each, row) in enumerate(zip(given, rows, strict=True))
            if schema.task.label in reader.cells(each, place, at)
        }
        for key, time in self._born.items():
            if (before := tables.time_of(key)) in (time, NEVER):
                continue
            for handle in tables.children(key, len(schema.relations) - 1).tolist():
                if tables.cell(handle, EXAMPLE) != before:
                    continue
                self._retracted.add(handle)
                if key not in relabelled:
                    (label,) = tables.taken(np.array([handle]))
                    label.rows[0, EXAMPLE] = time
                    known = label.rows[:1, TIME].copy() if schema.task.known else None
                    self._replace_labels(label.rows, label.values[None], known)

    def _replace_labels(self, rows: Array, values: Array, known: Array | None) -> None:
        """An example has one label, so another replaces it, and null takes it away."""
        place_labels(self._schema, rows, known)
        keys = rows[:-1, KEY].tolist()
        for at, handle in enumerate(self._tables.find(keys).tolist()):
            if handle >= 0:
                self._retracted.add(handle)
                content, position = self._tables.place(handle)
                before = widened(content.stored(position), values.shape[1])
                if np.array_equal(before, values[at], equal_nan=True):  # it stays in its split
                    rows[at, SPLIT] = content.rows[position, SPLIT]
        place_labels(self._schema, rows, known)
        last = np.array(list({key: at for at, key in enumerate(keys)}.values()))
        self._parts.append(Rows.of(rows, values).taken(last[~np.isnan(values[last]).all(1)]))

    def _is_due(self, cells: Cells) -> bool:
        """Whether a row of the labelled table says which example its label would be."""
        column = self._schema.tables[-1].time
        return column == self._schema.tables[self._schema.entity_table].time or bool(
            column and cells.get(column)
        )

    def _due(self, reader: CellReader, cells: Cells, key: int, place: str, at: int) -> int:
        """A label's time, which may be that of its row."""
        if (column := self._schema.tables[-1].time) is None:
            return 0
        its_rows = (
            column not in cells and column == self._schema.tables[self._schema.entity_table].time
        )
        if its_rows and (time := self._born.get(key) or self._tables.time_of(key)) != NEVER:
            return time
        return reader.time(cells, column, place, at)

    def _link(self, table: int, row_id: str) -> int:
        key = self._schema.tables[table].key(row_id)
        self._named[key] = table, row_id
        return key

    def _reader(self, table: int) -> CellReader:
        if table not in self._readers:
            name = self._schema.tables[table].name
            self._readers[table] = CellReader(self._schema.graph, name, extend=self._extend)
        return self._readers[table]


def _check_size(rows: int, width: int, place: str) -> None:
    if rows * width > MAX_ROW_VALUES:
        raise FewhopError(
            f"{place}: a change holds up to {MAX_ROW_VALUES // width:,} rows as wide as these. "
            "Send it in parts.",
            "too_large",
        )


def _unknown_class(schema: StoredSchema, grown: FeatureSchema, place: str) -> FewhopError:
    """`grown` is the schema of the labels, with a class that those of `schema` lack."""
    known = schema.tables[-1].features.fields[schema.task.label].choices
    new = grown.fields[schema.task.label].choices[len(known)]
    return unknown_name("class", new, sorted(known), place)


def _stacked(values: list[Values], schema: FeatureSchema) -> Array:
    width = len(schema.columns)
    joined = b"".join([each if len(each) == width else padded(each, width) for each in values])
    return np.frombuffer(joined, np.float32).reshape(len(values), width)

"""From the tables that a graph.toml names to a snapshot."""

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np

from fewhop.core.errors import FewhopError, listed, quoted
from fewhop.core.graph.temporal.keys import key_log_rows
from fewhop.core.graph.temporal.segments import KEY, LINKS, NO_STACK, TABLE, TIME, Rows
from fewhop.core.graph.temporal.stored_schema import StoredSchema, StoredTask
from fewhop.core.graph.temporal.tables import Tables
from fewhop.core.graph.texts import texts_by_row
from fewhop.core.jit import Array
from fewhop.core.schema.columns import FeatureSchema
from fewhop.core.schema.numbers import GAPS
from fewhop.core.schema.tables import TableSchema
from fewhop.core.schema.times import ALWAYS, NEVER
from fewhop.training.data.linked.labels import Labels
from fewhop.training.data.linked.sheet import Sheet, keys_of
from fewhop.training.data.linked.spec import GraphSpec, TaskFile
from fewhop.training.data.tables.features import read_features
from fewhop.training.data.tables.files import Workspace, translated
from fewhop.training.data.tables.missing import without_gaps
from fewhop.training.data.tables.reading import Reading, counted
from fewhop.training.data.tables.table import Cells, loosely


@dataclass
class _Read:
    """One table, with its links still as ids."""

    schema: TableSchema
    ids: list[str]
    times: Array
    links: list[Cells]
    values: Array
    texts: Sequence[list[str]] = ()
    exact: bool = False
    """Whether it was exported, so that no id is a word for null."""
    named: dict[str, None] = field(default_factory=dict)
    """The ids that links name, and that have no row."""


def read_linked(spec: GraphSpec, tasks: Sequence[str], reading: Reading) -> list[Tables]:
    """The tables with the labels of each task, or if there is no task, once with no labels."""
    read: dict[str, _Read] = {}
    labels: dict[str, Labels] = {}
    live = reading.live.tables if reading.live else None
    for name, table in spec.tables.items():
        if table.file is None:
            bare = TableSchema(name=name, id=table.id or "id")
            read[name] = _Read(bare, [], np.empty(0, np.int64), [], np.empty((0, 0), np.float32))
            continue
        with Workspace() as workspace, translated(f"tables.{name}"):
            sheet = Sheet(workspace, f"tables.{name}", table, reading)
            ids, times = _identify(sheet, spec, name)
            if not (len(times) or reading.merging):
                reading.warn(f"tables.{name}: {sheet.table.name} has no rows.")
            for task in tasks:
                given = spec.tasks[task]
                in_table = given.table == name and given.file is None
                if in_table and (not reading.merging or _has_labels(sheet, given, table.time)):
                    labels[task] = Labels(sheet, task, spec)
            if live and name in live.schema.numbers:
                _follow(sheet, live.schema.tables[live.schema.numbers[name]], reading.merging)
            read[name] = _table(sheet, spec, name, ids, times)
    for task in (task for task in tasks if spec.tasks[task].file is not None):
        with Workspace() as workspace, translated(place := f"tasks.{task}"):
            sheet = Sheet(workspace, place, spec.tasks[task], reading)
            if len(sheet) or not reading.merging:
                labels[task] = Labels(sheet, task, spec)

    stored = live if reading.merging else None
    for each in read.values():
        _join(each, read, stored, reading)
    schemas = tuple(each.schema for each in read.values())
    schema = StoredSchema(tables=(*schemas, TableSchema(name="")), task=StoredTask(label=""))
    parts = [_rows(each, number, schema) for number, each in enumerate(read.values())]
    parts += (_placeholders(list(each.named), at, schema) for at, each in enumerate(read.values()))
    if not labels:
        return [Tables.of(schema, parts)]
    return [
        _labelled(schemas, parts, labels[task], stored, reading) for task in tasks if task in labels
    ]


def _labelled(
    schemas: tuple[TableSchema, ...],
    parts: list[Rows],
    labels: Labels,
    stored: Tables | None,
    reading: Reading,
) -> Tables:
    """In a merge, a label may also be that of a row that is `stored`."""
    schema = StoredSchema(tables=(*schemas, labels.schema), task=labels.task)
    own, named = parts[schema.entity_table :: len(schemas)]
    births = np.concatenate([own.rows[:-1], named.rows[:-1]])[:, [KEY, TIME]]
    if stored:
        keys = keys_of(schemas[schema.entity_table], labels.ids)
        others = np.flatnonzero((stored.find(keys) >= 0) & ~np.isin(keys, own.rows[:-1, KEY]))
        times = np.fromiter(map(stored.time_of, keys[others].tolist()), np.int64)
        births = np.concatenate([births, np.stack([keys[others], times], 1)])
        parts = [
            _placeholders([labels.ids[at] for at in others], schema.entity_table, schema),
            *parts,
        ]
    else:
        _warn_of_shape(schema, reading)
    return Tables.of(schema, [*parts, labels.rows(schema, births, reading)])


def _warn_of_shape(schema: StoredSchema, reading: Reading) -> None:
    reached = {schema.entity_table}
    for _ in schema.tables:
        for relation in schema.relations:
            if not reached.isdisjoint(ends := (relation.child, relation.parent)):
                reached.update(ends)
    for number, table in enumerate(schema.tables[:-1]):
        if number not in reached:
            reading.warn(
                f"tables.{table.name}: no links lead from it to "
                f"{schema.tables[schema.entity_table].name}, so no model reads it. Check its links."
            )
        elif schema.timed and table.links and not table.time and number != schema.entity_table:
            reading.warn(
                f"tables.{table.name}: it has no time, so every example sees all of its rows, "
                "even those from later. If they are events, name their column with time."
            )


def _has_labels(sheet: Sheet, task: TaskFile, row_time: str | None) -> bool:
    """Say whether any row has a label, or says when one became known."""
    table = sheet.table
    label, known = table.find(task.label), table.find(task.known or "")
    if label is not None and table.cells(label).values:
        return True
    if known in (None, table.find(task.time or ""), table.find(row_time or "")):
        return False
    return known is not None and bool(without_gaps(table.cells(known), sheet.reading).values)


def _follow(sheet: Sheet, live: TableSchema, merging: bool) -> None:
    """Columns keep the kinds that they have in the live graph, and a merge leaves out the same."""
    sheet.reading.fields = live.features.fields
    for column in live.ignored if merging else ():
        if (position := sheet.table.find(column)) is not None:
            sheet.take(position, "left out", detail="the live graph leaves it out")


def _identify(sheet: Sheet, spec: GraphSpec, name: str) -> tuple[list[str], Array]:
    given, table, ids = spec.tables[name], sheet.table, []
    if given.id:
        sheet.take(position := sheet.column(given.id, "id"), "id")
        _drop_repeats(sheet, position)
        cells = sheet.ids(position)
        sheet.require(position, cells.codes >= 0, "id")
        if len(ids := cells.values) < len(cells.codes):
            second = int(np.flatnonzero(cells.codes != np.arange(len(cells.codes)))[0])
            raise FewhopError(
                f"{sheet.row(second)}: the id {quoted(ids[cells.codes[second]])} has other values "
                f"in {sheet.row(cells.codes[second]).removeprefix(f'{table.name}, ')}. Keep one "
                f"row for each id. If these are events, remove id from [{sheet.place}]."
            )
    if not given.time:
        return ids, np.full(len(sheet), ALWAYS)
    sheet.take(position := sheet.column(given.time, "time"), "time")
    return ids, sheet.times(position)


def _drop_repeats(sheet: Sheet, position: int) -> None:
    table = sheet.table
    if table.rows("1", f"GROUP BY c{position} HAVING count(*) > 1 LIMIT 1"):
        cells = ", ".join(f"c{at}" for at in sheet.columns)
        if count := table.delete(f"n NOT IN (SELECT min(n) FROM {table.sql} GROUP BY {cells})"):
            sheet.reading.warn(f"{table.name}: left out {counted(count, 'repeated row')}.")


def _table(sheet: Sheet, spec: GraphSpec, name: str, ids: list[str], times: Array) -> _Read:
    given, links = spec.tables[name], {}
    for column, parent in given.links.items():
        position = sheet.column(column, f"links.{column}")
        sheet.take(position, "link", detail=f"to {parent}")
        links[position] = parent
    for setting in ("categories", "text"):
        for column in getattr(given, setting):
            sheet.column(column, setting)
    for column in given.ignore:
        sheet.take(sheet.column(column, "ignore"), "left out", detail="ignore names it")
    for other, task in spec.tasks.items():  # whose answers a new row will not have
        if task.table == name and task.file is None:
            for column in filter(None, (task.label, task.known, task.split, task.time)):
                if (found := sheet.table.find(column)) is not None:
                    sheet.take(found, "left out", detail=f"it belongs to the task {other}")
    with sheet.advising():
        encoded = list(read_features(sheet, sheet.reading))
    features = FeatureSchema(columns=tuple(column for each in encoded for column in each.columns))
    names = list(sheet.columns.values())
    for twice in (each for each in features.fields if names.count(each) > 1):
        raise FewhopError(f"{sheet.table.name} has two columns {quoted(twice)}. Rename one.")
    own = {
        role: sheet.name(sheet.column(heading, role))
        for role, heading in (("id", given.id), ("time", given.time))
        if heading
    }
    used: dict[str, Any] = own | {"links": {sheet.name(at): parent for at, parent in links.items()}}
    schema = TableSchema(
        name=name,
        features=features,
        ignored=tuple(
            each for each in names if each not in {*own.values(), *used["links"], *features.fields}
        ),
        keep=given.keep,
        day_first=sheet.day_first,
        decimal=sheet.decimal,
        missing=given.missing or (),
        **used,
    )
    values = np.hstack(
        [np.empty((len(times), 0), np.float32), *(each.values for each in encoded)],
        dtype=np.float32,
    )
    texts = texts_by_row(features, values, ChainMap(*(each.texts for each in encoded)))
    exact = sheet.table.exported is not None
    return _Read(schema, ids, times, list(map(sheet.ids, links)), values, texts, exact)


def _join(table: _Read, read: dict[str, _Read], stored: Tables | None, reading: Reading) -> None:
    """Note the ids that only links name. A word for null is no id unless a row has it."""
    for slot, (column, name) in enumerate(table.schema.links.items()):
        cells, parent = table.links[slot], read[name]
        known = set(parent.ids)
        absent = [value for value in cells.values if value not in known]
        if nulls := {value for value in absent if value.lower() in GAPS and not table.exact}:
            cells = cells.mapped(None if value in nulls else value for value in cells.values)
            missing = *table.schema.missing, *sorted(nulls)
            table.links[slot] = cells
            table.schema = table.schema.model_copy(update={"missing": missing})
            absent = [value for value in absent if value not in nulls]
        parent.named |= dict.fromkeys(absent)
        if stored:
            absent = list(compress(absent, stored.find(keys_of(parent.schema, absent)) < 0))
        if absent and known:
            place = f"tables.{table.schema.name}.links.{column}"
            _report_absent(place, cells, absent, parent, bool(stored or table.exact), reading)


def _report_absent(
    place: str, cells: Cells, absent: list[str], parent: _Read, lenient: bool, reading: Reading
) -> None:
    name, alike = parent.schema.name, {loosely(each): each for each in parent.ids}
    hint = ""
    if near := next((each for each in absent if loosely(each) in alike), None):
        meant = quoted(alike[loosely(near)])
        hint = f" Is {quoted(near)} meant to be {meant}? Ids must match as text."
    if len(absent) == len(cells.values) and not lenient:
        theirs, ours = (listed(map(quoted, ids[:3])) for ids in (absent, parent.ids))
        raise FewhopError(
            f"{place}: none of its values is an id of {name}. It has {theirs}, and {name} has "
            f"{ours}.{hint or ' Check the column and the table.'}"
        )
    count = int(cells.counts[list(map(set(absent).__contains__, cells.values))].sum())
    reading.warn(
        f"{place}: {name} has no row for {counted(count, 'link')}, such as {quoted(absent[0])}. "
        f"Each such id stands for a row with no values.{hint}"
    )


def _rows(table: _Read, number: int, schema: StoredSchema) -> Rows:
    rows = np.zeros((len(table.times) + 1, LINKS + schema.most_links), np.int64)
    rows[:-1, TIME], rows[:, TABLE] = table.times, number
    for slot, name in enumerate(table.schema.links.values()):
        cells, parent = table.links[slot], schema.tables[schema.numbers[name]]
        rows[:-1, LINKS + slot] = cells.spread(keys_of(parent, cells.values), 0)
    if table.schema.id:
        rows[:-1, KEY] = keys_of(table.schema, table.ids)
        if len(np.unique(rows[:-1, KEY])) < len(table.ids):
            raise FewhopError(
                f"tables.{table.schema.name}: two ids have the same hash. Rename the table, which "
                "changes the hashes."
            )
    else:
        key_log_rows(table.schema, table.schema.features, rows, table.values, NO_STACK)
    return Rows.of(rows, table.values, table.ids, table.texts)


def _placeholders(ids: list[str], number: int, schema: StoredSchema) -> Rows:
    rows = np.zeros((len(ids) + 1, LINKS + schema.most_links), np.int64)
    rows[:-1, KEY] = keys_of(schema.tables[number], ids)
    rows[:, TIME], rows[:, TABLE] = NEVER, number
    return Rows.of(rows, np.empty((len(ids), 0)), ids)

"""From the tables that a graph.toml names to a snapshot."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fewhop.core.errors import FewhopError, listed, quoted
from fewhop.core.graph.changes.row_keys import NO_STACK, key_log_rows
from fewhop.core.graph.columns.numbers import GAPS
from fewhop.core.graph.columns.schema import Schema
from fewhop.core.graph.columns.times import ALWAYS, NEVER
from fewhop.core.graph.linked.relations import LinkedSchema, TableSchema
from fewhop.core.graph.linked.segments import KEY, LINKS, TABLE, TIME, Rows
from fewhop.core.graph.linked.tables import Tables
from fewhop.core.jit import Array
from fewhop.training.data.linked.labels import Labels
from fewhop.training.data.linked.sheet import Sheet, keys_of
from fewhop.training.data.linked.spec import GraphSpec
from fewhop.training.data.tables.features import read_features
from fewhop.training.data.tables.files import Workspace, translated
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


def read_linked(spec: GraphSpec, task: str, reading: Reading) -> Tables:
    read: dict[str, _Read] = {}
    subject, labels = spec.tasks[task].table, None
    for name, table in spec.tables.items():
        if table.file is None:
            bare = TableSchema(name=name, id=table.id or "id")
            read[name] = _Read(bare, [], np.empty(0, np.int64), [], np.empty((0, 0), np.float32))
            continue
        with Workspace() as workspace, translated(f"tables.{name}"):
            sheet = Sheet(workspace, f"tables.{name}", table, reading)
            ids, times = _identify(sheet, spec, name)
            if name == subject and spec.tasks[task].file is None:
                labels = Labels(sheet, task, spec)
            read[name] = _table(sheet, spec, name, ids, times)
    if labels is None:
        with Workspace() as workspace, translated(f"tasks.{task}"):
            labels = Labels(
                Sheet(workspace, f"tasks.{task}", spec.tasks[task], reading), task, spec
            )

    named: dict[str, dict[str, None]] = {name: {} for name in read}
    for each in read.values():
        _join(each, read, named, reading)
    schema = LinkedSchema(
        tables=(*(each.schema for each in read.values()), labels.schema), task=labels.task
    )
    parts = [
        part
        for number, (name, each) in enumerate(read.items())
        for part in (_rows(each, number, schema), _placeholders(list(named[name]), number, schema))
    ]
    own, only_named = parts[2 * schema.subject : 2 * schema.subject + 2]
    return Tables.of(schema, [*parts, labels.rows(schema, own, only_named, reading)])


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
        cells = ", ".join(
            f"c{at}" for at, each in enumerate(table.headings) if each.declared != "index"
        )
        if count := table.delete(f"n NOT IN (SELECT min(n) FROM {table.sql} GROUP BY {cells})"):
            sheet.reading.warn(f"{table.name}: left out {counted(count, 'repeated row')}.")


def _table(sheet: Sheet, spec: GraphSpec, name: str, ids: list[str], times: Array) -> _Read:
    given, links = spec.tables[name], {}
    for column, parent in given.links.items():
        sheet.take(
            position := sheet.column(column, f"links.{column}"), "link", detail=f"to {parent}"
        )
        links[position] = parent
    for column in given.categories:
        sheet.column(column, "categories")
    for column in given.ignore:
        sheet.take(sheet.column(column, "ignore"), "left out", detail="ignore names it")
    for other, task in spec.tasks.items():  # whose answers a new row will not have
        if task.table == name and task.file is None:
            for column in filter(None, (task.label, task.known, task.split, task.time)):
                if (found := sheet.table.find(column)) is not None:
                    sheet.take(found, "left out", detail=f"it belongs to the task {other}")
    with sheet.advising():
        encoded = list(read_features(sheet, sheet.reading))
    features = Schema(columns=tuple(column for each in encoded for column in each.columns))
    names = [each.name for each in sheet.table.headings]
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
        decimal=given.decimal or ("," if sheet.table.decimal_marks == {","} else "."),
        missing=given.missing or (),
        **used,
    )
    values = np.hstack(
        [np.empty((len(times), 0), np.float32), *(each.values for each in encoded)],
        dtype=np.float32,
    )
    return _Read(schema, ids, times, list(map(sheet.ids, links)), values)


def _join(
    table: _Read, read: dict[str, _Read], named: dict[str, dict[str, None]], reading: Reading
) -> None:
    """Note the ids that only links name. A database's word for null is no id unless a row has
    it."""
    for slot, (column, parent) in enumerate(table.schema.links.items()):
        cells, known = table.links[slot], set(read[parent].ids)
        absent = [value for value in cells.values if value not in known]
        if nulls := {value for value in absent if value.lower() in GAPS}:
            table.links[slot] = cells = cells.mapped(
                None if v in nulls else v for v in cells.values
            )
            table.schema = table.schema.model_copy(
                update={"missing": (*table.schema.missing, *sorted(nulls))}
            )
            absent = [value for value in absent if value not in nulls]
        named[parent] |= dict.fromkeys(absent)
        if not (absent and known):
            continue
        place, alike = (
            f"tables.{table.schema.name}.links.{column}",
            {loosely(each): each for each in known},
        )
        near = next((each for each in absent if loosely(each) in alike), None)
        hint = (
            f" Is {quoted(near)} meant to be {quoted(alike[loosely(near)])}? Ids must match as "
            "text."
            if near
            else ""
        )
        if len(absent) == len(cells.values):
            hint = hint or " Check the column and the table."
            raise FewhopError(
                f"{place}: none of its values is an id of {parent}. It has "
                f"{listed(map(quoted, absent[:3]))}, and {parent} has "
                f"{listed(map(quoted, read[parent].ids[:3]))}.{hint}"
            )
        count = int(cells.counts[[value not in known for value in cells.values]].sum())
        reading.warn(
            f"{place}: {parent} has no row for {counted(count, 'link')}, such as "
            f"{quoted(absent[0])}. Each such id stands for a row with no values.{hint}"
        )


def _rows(table: _Read, number: int, schema: LinkedSchema) -> Rows:
    rows = np.zeros((len(table.times) + 1, LINKS + schema.most_links), np.int64)
    rows[:-1, TIME], rows[:, TABLE] = table.times, number
    for slot, (cells, parent) in enumerate(
        zip(table.links, table.schema.links.values(), strict=True), LINKS
    ):
        rows[:-1, slot] = cells.spread(
            keys_of(schema.tables[schema.numbers[parent]], cells.values), 0
        )
    if table.schema.id:
        rows[:-1, KEY] = keys_of(table.schema, table.ids)
        if len(np.unique(rows[:-1, KEY])) < len(table.ids):
            raise FewhopError(
                f"tables.{table.schema.name}: two ids have the same hash. Rename the table, which "
                "changes the hashes."
            )
    else:
        key_log_rows(table.schema, table.schema.features, rows, table.values, NO_STACK)
    return Rows.of(rows, table.values, table.ids)


def _placeholders(ids: list[str], number: int, schema: LinkedSchema) -> Rows:
    rows = np.zeros((len(ids) + 1, LINKS + schema.most_links), np.int64)
    rows[:-1, KEY], rows[:, TIME], rows[:, TABLE] = (
        keys_of(schema.tables[number], ids),
        NEVER,
        number,
    )
    return Rows.of(rows, np.empty((len(ids), 0)), ids)

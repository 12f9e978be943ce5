"""Removes rows of linked tables: from a time on, or for the past as well.

A row takes along its labels, and the rows of logs that link to it. Rows that have ids of their own
stay, and go on linking to its id. Where the graph follows a source, the others stay too, until that
source removes them.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fewhop.core.errors import FewhopError
from fewhop.core.graph.sorting import distinct
from fewhop.core.graph.temporal.draft import Draft
from fewhop.core.graph.temporal.keys import count_copies, hash_log_rows
from fewhop.core.graph.temporal.log_copies import closing_gaps, copies_meant
from fewhop.core.graph.temporal.packed import ARRIVED, KEY, TIME, UNTIL
from fewhop.core.graph.temporal.row_writes import RowWriter
from fewhop.core.graph.temporal.tables import Tables
from fewhop.core.graph.temporal.timing import Timing
from fewhop.core.graph.temporal.versions import Version, holding, insert, supersede
from fewhop.core.schema.parsing import NamedCells
from fewhop.core.schema.times import ALWAYS, NEVER


class Removal(NamedTuple):
    """A row to remove. With a table of labels, the key is a labelled row's, whose labels go."""

    table: int
    key: int
    cells: NamedCells = {}  # noqa: RUF012
    """Those that it was given by, if any. They may say when it happened."""


def with_removals(
    tables: Tables, timing: Timing, given: Mapping[int, Sequence[Any]], place: str, *, alone: bool
) -> Tables:
    """Return `tables` without the ids, or the rows of logs, that are given for each table.

    A row that goes `alone` takes along only the labels that are columns of its own.
    """
    removals = [
        removal
        for number, items in given.items()
        for removal in _removals(tables, timing, number, items, place)
    ]
    if timing.rewrites:
        return without_rows(tables, removals, alone=alone)
    draft, schema = Draft(tables, timing, extend=False), tables.schema
    _end_log_rows(draft, removals, alone)
    for number in given:
        if schema.tables[number].id:
            _end_rows(draft, number, [each for each in removals if each.table == number])
    for name, task in schema.tasks.items():
        if task.in_table or not alone:
            _end_labels(draft, name, removals)
    return draft.finished()


def without_rows(tables: Tables, removals: Sequence[Removal], *, alone: bool = False) -> Tables:
    """Return `tables` as if some rows had never been written."""
    schema = tables.schema
    own = [each for each in removals if each.table not in schema.label_tables]
    keys = [np.array([each.key for each in own], np.int64)]
    keys += [tables.ever_linked(*link) for link in _dependent_links(tables, removals, alone)]
    versions = tables.versions(distinct(np.concatenate(keys)))
    if versions is None:
        return tables
    # Other rows may still link to a removed row, so a placeholder stays. If none does, it counts
    # as gone, and a compaction drops it.
    handles = distinct(tables.find([each.key for each in own if schema.tables[each.table].id]))
    placeholders = [part.placeholders() for part in tables.taken(handles[handles >= 0])]
    return tables.patched([versions.retracted(), *placeholders, *closing_gaps(tables, versions)])


def _dependent_links(
    tables: Tables, removals: Sequence[Removal], alone: bool
) -> Iterator[tuple[int, int]]:
    """Yield each removed key, with each relation by which labels or a log's rows link to it."""
    schema = tables.schema
    own_labels = {schema.numbers[name] for name, task in schema.tasks.items() if task.in_table}
    for table, key, _ in removals:
        is_labels = table in schema.label_tables
        for relation in schema.out_of(table) if is_labels else schema.into(table):
            child = schema.relations[relation].child
            if child in own_labels if alone else not schema.tables[child].id:
                yield key, relation


def _end_rows(draft: Draft, number: int, removals: Sequence[Removal]) -> None:
    """End the versions that rows with ids have at the time of their removal."""
    earliest = min((draft.turn_to(each.cells).at for each in removals), default=NEVER)
    histories = draft.histories(number, {each.key: earliest for each in removals})
    for _, key, cells in removals:
        at, history = draft.turn_to(cells).at, histories[key]
        start = draft.start(history)
        version = holding(history, start)
        if version and version.exists and not version.was_made_after(start):
            insert(history, draft.ending(version, since=start, arrived=at))


def _end_log_rows(draft: Draft, removals: Sequence[Removal], alone: bool) -> None:
    """End the rows of logs that are removed themselves, or that link to a row which is."""
    tables, schema, timing = draft.tables, draft.schema, draft.timing
    logs = {schema.numbers[name] for name, table in schema.graph.tables.items() if not table.id}
    named = tables.find([each.key for each in removals if each.table in logs])
    linking = [
        tables.children(key, relation)
        for key, relation in _dependent_links(tables, removals, alone)
        if schema.relations[relation].child in logs
    ]
    own_times = {each.key: timing.of_row(each.cells).at for each in removals}
    for part in tables.taken(distinct(np.concatenate([named, *linking]))):
        if timing.is_stated:  # Those that were sent after the removal had no part in it.
            arrived = part.all_spans()[:, ARRIVED]
            arrived = np.where(arrived == ALWAYS, part.rows[:-1, TIME], arrived)
            is_named = np.isin(part.rows[:-1, KEY], [each.key for each in removals])
            part = part.taken(np.flatnonzero(is_named | (arrived <= timing.at)))
        spans = part.all_spans().copy()
        spans[:, UNTIL] = [own_times.get(key, timing.at) for key in part.rows[:-1, KEY].tolist()]
        draft.parts += part.retracted(), part._replace(spans=spans)


def _end_labels(draft: Draft, task: str, removals: Sequence[Removal]) -> None:
    """Take a task's labels away, or where their row is removed, have models stop reading them.

    In the second case they still make examples, or training would know only the rows that stayed.
    """
    schema = draft.schema.for_task(task)
    causes: dict[int, Removal] = {}
    for table in (schema.entity_table, schema.label_table):  # The second counts for more.
        for removal in removals:
            if removal.table == table:
                labels = draft.tables.ever_linked(removal.key, schema.label_relation)
                causes |= dict.fromkeys(labels.tolist(), removal)
    for key, history in draft.histories(schema.label_table, dict.fromkeys(causes, ALWAYS)).items():
        at = draft.turn_to(causes[key].cells).at
        if history and causes[key].table == schema.label_table:
            supersede(history, draft.ending(history[-1], since=ALWAYS, arrived=at))
        elif history and _stood_by(history[-1], draft.timing):
            # A label that is to replace another must get its turn, since it is the example's.
            since = max(at, history[-1].since + 1)
            supersede(history, draft.ending(history[-1], since=since, arrived=at))


def _stood_by(label: Version, timing: Timing) -> bool:
    """Say whether a label's last version is one that a removal of its row ends."""
    return label.exists and not (timing.is_stated and label.arrived > timing.at)


def _removals(
    tables: Tables, timing: Timing, number: int, items: Sequence[Any], place: str
) -> list[Removal]:
    """Return the removals for a table's items of `remove_rows`, which are ids or parsed rows."""
    name = tables.schema.tables[number].name
    table, place = tables.schema.graph.whole.id_table(name), f"{place}.{name}"
    scratch = Draft(tables, timing._replace(latest=NEVER), extend=False)
    if table.id is None:
        if not all(isinstance(each, dict) for each in items):
            raise FewhopError(
                f"{place}: this table has no id, so it is a log. Give each row by its cells, as it "
                "was sent."
            )
        return _log_removals(scratch, number, items, place) if items else []
    if number in tables.schema.label_tables and not all(isinstance(each, str) for each in items):
        raise FewhopError(
            f"{place}: give the ids of the rows whose labels are all to go. To take one label "
            "away, send it under upsert_rows, as null."
        )
    reader, column = scratch.reader(number), table.id
    return [
        Removal(number, table.key(each.strip()))
        if isinstance(each, str)
        else Removal(number, table.key(reader.id(each, column, f"{place}[{i}]")), each)
        for i, each in enumerate(items)
    ]


def _log_removals(
    scratch: Draft, number: int, given: Sequence[NamedCells], place: str
) -> list[Removal]:
    """Return the removal of a stored copy for each row of a log that is given, while there is one.

    The keys of a row's copies must have no gap. So the first that stand are chosen to end, and the
    last to go as if they had never been. `log_copies` deals with copies that differ.
    """
    tables, writer = scratch.tables, RowWriter(scratch, number)
    rows = list(map(writer.log_row, given, scratch.checked_places(number, given, place)))
    heads, values = scratch.as_arrays(number, rows)
    features = scratch.reader(number).writer.schema()
    table = tables.schema.tables[number]
    hash_log_rows(table, features, heads, values)
    by_key, removals = defaultdict(list), []
    for index, key in enumerate(heads[:-1, KEY].tolist()):
        by_key[key].append(index)
    for key, wanted in by_key.items():
        copies = key + np.arange(count_copies(tables.stack, key))
        standing = copies[::-1] if scratch.timing.rewrites else copies[tables.find(copies) >= 0]
        if table.added:
            keys = copies_meant(tables, features, [rows[index] for index in wanted], standing)
        else:
            keys = standing[: len(wanted)].tolist()
        removals += [Removal(number, k, given[i]) for k, i in zip(keys, wanted, strict=False)]
    return removals

"""A row of linked tables and the rows that link to it, as a model would find them at one time."""

from typing import Any

import numpy as np

from fewhop.core.errors import FewhopError, quoted
from fewhop.core.graph.temporal.as_of import open_list, take_latest
from fewhop.core.graph.temporal.segments import EXAMPLE, TABLE, TIME
from fewhop.core.graph.temporal.tables import Tables
from fewhop.core.schema.records import KnownLabel, LinkedRows, StoredRow
from fewhop.core.schema.tables import TableSchema
from fewhop.core.schema.times import ALWAYS, NEVER, format_time


def unknown_row(table: TableSchema, row_id: str, place: str, remedy: str) -> FewhopError:
    return FewhopError(
        f"{place}: {table.name} has no row {quoted(row_id)}, and no row links to one. {remedy}",
        "unknown_node",
    )


def latest_rows(
    tables: Tables, key: int, relation: int, at: int, most: int
) -> tuple[int, list[int]]:
    """How many rows link to `key` by then, and the handles of the latest. Rows past their table's
    `keep` do not count, whether or not a compaction has dropped them yet."""
    child = tables.schema.tables[tables.schema.relations[relation].child]
    cursor = np.empty((len(tables.stack), 4), np.int64)
    count = open_list(tables.stack, key, relation, _horizon(child, at), at, cursor)
    take_latest(tables.stack, cursor, handles := np.empty(min(count, most), np.int64))
    return count, handles.tolist()


def is_known(tables: Tables, handle: int, at: int) -> bool:
    """Whether a model reads this row's values at that time."""
    if handle < 0:
        return False
    table = tables.schema.tables[tables.cell(handle, TABLE)]
    return _horizon(table, at) <= tables.cell(handle, TIME) <= at


def written_time(time: int) -> str | None:
    return None if time in (ALWAYS, NEVER) else format_time(time)


def stored_row(
    tables: Tables, version: int, number: int, row_id: str, at: int, page: slice
) -> StoredRow:
    """`page` applies to the rows of each relation, and to the labels."""
    schema, table = tables.schema, tables.schema.tables[number]
    if (key := tables.key_of(number, row_id)) is None:
        raise unknown_row(table, row_id, "id", "An id in a path must be percent-encoded.")
    (handle,) = tables.find([key]).tolist()
    known = is_known(tables, handle, at)
    values: dict[str, Any] = tables.decode(handle) if known else {}
    timeline, labels, label, longest = [], [], None, 0
    for relation in schema.into(number):
        count, handles = latest_rows(tables, key, relation, at, max(page.stop, 1))
        child, slot, *_ = schema.relations[relation]
        longest = max(longest, count)
        if child == schema.label_table:
            labels = [_label(tables, each) for each in handles[page]]
            label = _label(tables, handles[0]).label if handles else None
        else:
            name, column = schema.tables[child].name, list(schema.tables[child].links)[slot]
            timeline.append(LinkedRows(name, column, count, [*map(tables.decode, handles[page])]))
    return StoredRow(
        id=row_id,
        table=table.name,
        time=written_time(tables.time_of(key)),
        features={name: values.get(name) for name in table.features.fields},
        links={column: values.get(column) for column in table.links},
        label=label,
        degree=sum(rows.count for rows in timeline),
        timeline=timeline,
        labels=labels,
        next_offset=page.stop if page.start < page.stop < longest else None,
        at=format_time(at),
        graph_version=version,
    )


def _label(tables: Tables, handle: int) -> KnownLabel:
    due = format_time(tables.cell(handle, EXAMPLE)) if tables.schema.timed else None
    label = tables.decode(handle)[tables.schema.task.label]
    return KnownLabel(label, due, written_time(tables.cell(handle, TIME)))


def _horizon(table: TableSchema, at: int) -> int:
    return ALWAYS if table.keep is None else at - table.keep

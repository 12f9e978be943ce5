"""Gives a row the time of the row that it links to, as an invoice's lines have their invoice's.

It is done as a change comes in, so that the stored change has each time and depends on no parent.
"""

from fewhop.core.errors import FewhopError, quoted
from fewhop.core.graph.temporal.tables import Tables
from fewhop.core.schema.change import Change, with_fields
from fewhop.core.schema.parsing import NamedCells
from fewhop.core.schema.tables import TableSchema
from fewhop.core.schema.times import NEVER, format_time


def with_parent_times(tables: Tables, change: Change, prefix: str = "") -> Change:
    """Return a parsed change in which each row that takes its parent's time has it."""
    if not tables.schema.timed_by_parents:
        return change
    upserted, removed = dict(change.upsert_rows), dict(change.remove_rows)
    for table in tables.schema.timed_by_parents:
        assert table.time_from is not None
        parent = tables.schema.graph.tables[table.links[table.time_from]]
        sent = {
            row[parent.id]: row[parent.time]
            for row in upserted.get(parent.name, ())
            if isinstance(row.get(parent.id), str) and parent.time in row
        }
        for part, by_table in (("upsert_rows", upserted), ("remove_rows", removed)):
            if table.name in by_table and (part == "upsert_rows" or not table.id):
                place = f"{prefix}{part}.{table.name}"
                by_table[table.name] = [
                    _with_time(tables, table, row, sent, f"{place}[{index}]")
                    if isinstance(row, dict)
                    else row
                    for index, row in enumerate(by_table[table.name])
                ]
    return with_fields(change, upsert_rows=upserted, remove_rows=removed)


def _with_time(
    tables: Tables, table: TableSchema, row: NamedCells, sent: NamedCells, place: str
) -> NamedCells:
    """Return one row with its time. `sent` has those of the parents in the same change, by id."""
    column, time_column = table.time_from, table.time
    assert column is not None
    assert time_column is not None
    if row.get(time_column) is not None or (table.id and column not in row):
        return row
    parent, parent_id = tables.schema.graph.tables[table.links[column]], row.get(column)
    if not isinstance(parent_id, str):
        raise FewhopError(f"{place}: column {quoted(column)} must hold the id that gives its time.")
    if parent_id in sent:
        return row | {time_column: sent[parent_id]}
    if (time := tables.time_of(parent.key(parent_id))) == NEVER:
        raise FewhopError(
            f"{place}: the row takes its time from {parent.name}, which has no row "
            f"{quoted(parent_id)}. Send that row first, or in the same change."
        )
    return row | {time_column: format_time(time)}

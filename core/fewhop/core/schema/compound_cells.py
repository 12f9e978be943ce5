"""Joins the cells of a change's row that together are its id or its time, as `compound` says.

A row that has been joined stays as it is when it is joined again.
"""

from typing import Any

from fewhop.core.errors import FewhopError, listed, quoted
from fewhop.core.schema.compound import SEPARATOR, escaped, parse_clock, since_midnight, usual_part
from fewhop.core.schema.ids import is_whole_decimal, usual_id
from fewhop.core.schema.tables import TableSchema
from fewhop.core.schema.times import DAY, format_time, is_date_alone, parse_time


def join_id(table: TableSchema, cells: dict[str, Any], place: str) -> None:
    """Give a parsed row its id, in place, and take out the cells that are only parts of that."""
    assert table.id is not None
    if table.id not in cells:
        parts = [_part(table, cells, column, place) for column in table.id_parts]
        cells[table.id] = SEPARATOR.join(map(escaped, parts))
    for column in table.id_parts:
        if column not in table.links and column not in (table.time, table.clock):
            cells.pop(column, None)


def join_time(table: TableSchema, cells: dict[str, Any], place: str) -> None:
    """Move a parsed row's time of day into the cell of its date, in place."""
    assert table.time is not None
    assert table.clock is not None
    day, clock = cells.get(table.time), cells.pop(table.clock, None)
    if clock is None and (day is None or not is_date_alone(day)):
        return
    if clock is None or day is None:
        raise FewhopError(
            f"{place}: a time has its date in column {quoted(table.time)}, and its time of day in "
            f"{quoted(table.clock)}. Send both."
        )
    column = table.time
    try:
        if (start := parse_time(day)) % DAY:
            raise ValueError(f"must be a date alone, not {quoted(day)}")
        column = table.clock
        cells[table.time] = format_time(start + since_midnight(parse_clock(clock)))
    except ValueError as error:
        raise FewhopError(f"{place}: column {quoted(column)} {error}.") from error


def _part(table: TableSchema, cells: dict[str, Any], column: str, place: str) -> str:
    """Return one part of a row's id. A time is spelt in one way, however it was written."""
    if (cell := cells.get(column)) is None:
        raise FewhopError(
            f"{place}: column {quoted(column)} is missing. A row is known by "
            f"{listed(map(quoted, table.id_parts))} together."
        )
    try:
        if column == table.clock:
            return parse_clock(cell).isoformat()
        if column == table.time and column not in table.links:
            return format_time(parse_time(cell))
        if not isinstance(cell, str):
            raise ValueError(f"must be a text or a whole number, not {quoted(cell)}")
    except ValueError as error:
        raise FewhopError(f"{place}: column {quoted(column)} {error}.") from error
    text = usual_id(cell)
    return text.partition(".")[0] if is_whole_decimal(text) else usual_part(text)

"""Reads the cells of Debezium's messages that have no schema, by what the graph knows of a column.

Debezium writes a date as days since 1970, and a timestamp as milli-, micro- or nanoseconds. Only
its size tells which a number is. Where that leaves two readings, the row is refused.
"""

import re
from collections.abc import Iterator
from typing import Any

from fewhop.core.errors import quoted
from fewhop.core.schema.dates import is_compact
from fewhop.core.schema.graph import GraphSchema
from fewhop.core.schema.times import DAY, FIRST_TIME, LAST_TIME, format_time, parse_time
from fewhop.follow.kafka.typed_cells import Convert, date_of, is_variable_decimal, variable_decimal

_USE_SCHEMAS = "Give the connector value.converter.schemas.enable=true"
_NANOSECONDS = DAY * 1_000, 1_000_000, 1_000, 1
"""These are in a day, a millisecond, a microsecond and a nanosecond."""
_MAX_DAYS = LAST_TIME // DAY
_USUAL_TIMES = range(parse_time("1800-01-01"), parse_time("2200-01-01"))
_PLACEHOLDER_YEARS = "0001", "2999", "3000", "4712", "9999"
"""Programs write a date in one of these to mean never or always."""
_NEAR_EPOCH = 100 * DAY
"""A count that is read in too small a unit comes this close to the start of 1970."""
_INFINITIES = {
    *("infinity", "-infinity"),
    *(9_223_372_036_825_200_000, -9_223_372_036_832_400_000),  # as PostgreSQL's JDBC driver has
}
_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4})*[A-Za-z0-9+/]{2}(?:[A-Za-z0-9+/][A-Za-z0-9+/=]|==)")
_NOT_BASE64 = re.compile(r"\d+|null|none|true|infinity", re.IGNORECASE)
"""These have the shape of base64, and are far more likely to be meant as they stand."""


def converters(schema: GraphSchema, name: str) -> dict[str, Convert]:
    """Return converters for the rows of a table or a task, by column names in lower case."""
    table = schema.writable[name]
    by_kind = {"date": _date, "number": _number}
    fields, times = [*table.features.fields.values()], [table.time, table.updated, table.arrived]
    for task in schema.tasks.values():
        if name == task.name or (name == task.table and task.in_table):
            fields += task.label_rows.features.fields.values()
            times += task.time, task.known
    found: dict[str, Convert] = {
        field.name: by_kind[field.kind.name] for field in fields if field.kind.name in by_kind
    }
    found |= dict.fromkeys(filter(None, (table.id, *table.id_parts, *table.links)), _id)
    found |= dict.fromkeys(filter(None, times), _row_time)
    return {column.casefold(): convert for column, convert in found.items()}


def _row_time(cell: Any) -> Any:
    """A row's own time is after 1973. So a large count has one unit, which a change finds too."""
    if type(cell) is int and abs(cell) <= _MAX_DAYS:
        return date_of(cell)
    return None if _is_infinite(cell) else cell


def _date(cell: Any) -> Any:
    """A feature may be any date, such as a birthday in January 1970."""
    if _is_infinite(cell):
        return None
    if type(cell) is not int:
        return cell
    readings = set(_plausible_times(cell))
    if is_compact(str(cell)):  # such as 20251231
        readings.add(parse_time(cell))
    if len(readings) > 1:
        choices = " or ".join(map(format_time, sorted(readings)))
        raise ValueError(f"is {cell}, which with no schema may be {choices}. {_USE_SCHEMAS}")
    if not readings:
        raise ValueError(f"is {quoted(cell)}, whose unit only a schema tells. {_USE_SCHEMAS}")
    return format_time(readings.pop())


def _plausible_times(count: int) -> Iterator[int]:
    """Yield the time that a count is in each unit, if that is one which a database would hold."""
    for nanoseconds in _NANOSECONDS:
        time, rest = divmod(count * nanoseconds, 1_000)
        if abs(time) < _NEAR_EPOCH:
            is_plausible = time % DAY == rest == 0  # Dates of birth are there, but no moments.
        elif time in _USUAL_TIMES:
            is_plausible = True
        else:
            has_year = FIRST_TIME <= time <= LAST_TIME
            is_plausible = has_year and format_time(time).startswith(_PLACEHOLDER_YEARS)
        if is_plausible:
            yield time


def _is_infinite(cell: Any) -> bool:
    return isinstance(cell, int | str) and cell in _INFINITIES


def _number(cell: Any) -> Any:
    if is_variable_decimal(cell):
        return variable_decimal(cell)
    if isinstance(cell, str) and _BASE64.fullmatch(cell) and not _NOT_BASE64.fullmatch(cell):
        raise ValueError(
            f"is {quoted(cell)}, which looks like a decimal in base64, whose scale only a schema "
            f"tells. {_USE_SCHEMAS}, or decimal.handling.mode=string"
        )
    return cell


def _id(cell: Any) -> Any:
    return variable_decimal(cell) if is_variable_decimal(cell) else cell

"""A date, with or without a time of day, which is stored as days since 2020 began."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from fewhop.core.errors import option, quoted
from fewhop.core.schema.additions import Additions
from fewhop.core.schema.columns import Array, Column, Field, Value
from fewhop.core.schema.dates import (
    SHORT_DATE,
    format_date,
    is_compact,
    is_iso,
    parse_date,
    spell_date,
    tidied,
)
from fewhop.core.schema.kinds.base import Notation, ScalarKind, trimmed
from fewhop.core.schema.kinds.file_column import TRIAL_VALUES, Encoded, FileColumn
from fewhop.core.schema.kinds.fitting import RankedInput, RowSample, quantity_inputs

_ORDERS = (True, False), (False, False), (None, True)
"""These are `day_first` and `year_first` for the orders dmy, mdy and ymd."""
_YEAR_LAST = re.compile(r"\d\d?[-/.]\s?\d\d?[-/.]\s?\d{4}")


class DateKind(ScalarKind):
    """It may be written in ISO 8601, in words, or as numbers in the order that its file had."""

    name = "date"
    sql_type = "TIMESTAMP"

    def parse(self, cell: Any, column: Column, notation: Notation) -> Any:
        cell = trimmed(cell, notation)
        if not isinstance(cell, str | int | float) or is_iso(text := str(cell)):
            return cell
        days = parse_date(tidied(text), column.day_first, column.year_first)
        return cell if days is None else spell_date(days) or cell

    def encode(self, value: Any, field: Field, additions: Additions) -> float:
        # The nodes in changes of format 1 have their dates as they were sent.
        days, column = None, field.first
        if isinstance(value, str):
            days = parse_date(value, column.day_first, column.year_first)
        if days is None:
            raise ValueError(f"must be a date such as 2024-12-31, not {quoted(value)}")
        return days

    def takes(self, value: Any) -> bool:
        begins_with_year = isinstance(value, str) and value[:4].isdecimal()
        return begins_with_year and parse_date(value, None) is not None

    def recognises(self, column: FileColumn) -> bool:
        if column.mostly(_is_written_date):
            return True
        return not column.is_named_as_codes and are_compact_dates(
            column.cells.values[:TRIAL_VALUES]
        )

    def read(self, column: FileColumn) -> Encoded:
        values = list(map(tidied, column.cells.values))
        if _year_comes_first(column, values):
            days = np.array([parse_date(value, None, year_first=True) for value in values], float)
            stored = Column(name=column.name, kind="date", year_first=True)
            return column.encoded(stored, days, "dates")
        # A stated "ymd" does not fit this column, so it was meant for another.
        stated = None if column.stated_dates == "ymd" else column.stated_dates
        readings = {
            day_first: np.array([parse_date(value, day_first) for value in values], float)
            for day_first in ([stated == "dmy"] if stated else [True, False])
        }
        day_first, doubtful = column.best_reading(readings)
        if doubtful is not None:
            if column.known is None or column.known.first.day_first is None:
                raise column.refusal(
                    doubtful,
                    "which can be read in two ways. Say which comes first, with "
                    f"{option('dates', 'dmy')} or {option('dates', 'mdy')}.",
                )
            day_first = column.known.first.day_first
        alike = not stated and np.array_equal(readings[True], readings[False], equal_nan=True)
        stored = Column(name=column.name, kind="date", day_first=None if alike else day_first)
        return column.encoded(stored, readings[day_first], "dates")

    def decode(self, stored: Array, field: Field, texts: Mapping[int, str] | None) -> Value:
        return format_date(stored[0])

    def exported_cell(self, stored: Array, field: Field, texts: Mapping[int, str]) -> str:
        return format_date(stored[0]).removesuffix("Z")

    def row_inputs(self, column: Column, sample: RowSample) -> Iterator[RankedInput]:
        """Where examples have times, a date is read as its distance from the example."""
        if sample.example_days is None:
            return quantity_inputs(column, sample, sample.known)
        ages = sample.example_days[sample.present] - sample.known
        return quantity_inputs(column, sample, ages, "age")


DATE = DateKind()


def are_compact_dates(distinct: Sequence[str]) -> bool:
    """Say whether nearly all of a column's `distinct` values are dates such as 20251231.

    Few numbers of that size happen to be dates. 0 and -1 do not count, as they stand for none.
    """
    verdicts = [is_compact(value) for value in distinct if value.strip("0.") not in ("", "-1")]
    return bool(verdicts) and sum(verdicts) >= 0.9 * len(verdicts)


def _is_written_date(value: str) -> bool:
    if value.replace(".", "", 1).isdecimal():
        return False
    text = tidied(value)
    return any(parse_date(text, *order) is not None for order in _ORDERS)


def _year_comes_first(column: FileColumn, values: list[str]) -> bool:
    """Say whether dates such as 24/01/31 begin with the year. Raises if nothing shows it."""
    known = column.known
    short = list(filter(None, map(SHORT_DATE.match, values)))
    if not short:
        return False
    if column.stated_dates:
        return column.stated_dates == "ymd"
    if known and (known.first.year_first or known.first.day_first is not None):
        return known.first.year_first

    *year_last, year_first = ([parse_date(value, *order) for value in values] for order in _ORDERS)
    if None in year_first or any(map(_YEAR_LAST.match, values)):
        return False
    rivals = [days for days in year_last if None not in days]
    if not rivals:
        return True
    if year_first in rivals:
        return False

    raise column.refusal(
        column.cells.values[values.index(short[0].string)],
        f"whose year may be first or last. Say which comes first, with {option('dates', 'ymd')}, "
        f"{option('dates', 'dmy')} or {option('dates', 'mdy')}.",
    )

"""Reads a column of times exactly, where a feature's date is only read to the second."""

import re
from contextlib import suppress

import numpy as np

from fewhop.core.jit import Array
from fewhop.core.schema.dates import SHORT_DATE, is_compact, parse_date, tidied
from fewhop.core.schema.gaps import stated_gaps
from fewhop.core.schema.kinds.file_column import TRIAL_VALUES
from fewhop.core.schema.times import (
    DAY,
    FIRST_TIME,
    LAST_TIME,
    NEVER,
    SECOND,
    counts_per_second,
    parse_time,
)
from fewhop.training.data.sources.lookalikes import lookalike
from fewhop.training.data.sources.table import Cells, Table

_ROUNDED = re.compile(r"\d(?:[.,]\d{1,7})?[eE]\+\d+")


def typed_times(table: Table, position: int, missing: tuple[str, ...]) -> Array | None:
    """Return each row's time or NEVER, from a column of timestamps or of counts since 1970.

    Returns None for any other column, and for one that has a cell which needs a closer look.
    """
    kind, cell = table.headings[position].type, f"c{position}"
    gaps = stated_gaps(() if table.exported else missing)
    if kind.family == "time":
        times = table.array(
            f"if({cell} IS NULL, {NEVER}, coalesce(try({kind.as_microseconds(cell)}), -{NEVER}))"
        )
        times[np.isin(times, list(gaps.times))] = NEVER
        is_valid = (times >= FIRST_TIME) & (times <= LAST_TIME)
        return times if (is_valid | (times == NEVER)).all() else None
    if kind.family != "integer":
        return None
    ((least, most),) = table.rows(f"min({cell}), max({cell})")
    unit = None if least is None else counts_per_second(least)
    if (
        unit is None
        or unit != counts_per_second(most)
        or any(least <= n <= most for n in gaps.numbers)
    ):
        return None
    first = table.rows(f"{cell}::VARCHAR", f"WHERE {cell} IS NOT NULL LIMIT {TRIAL_VALUES}")
    trial = [text for (text,) in first]
    if any(map(is_compact, trial)) or lookalike(trial):
        return None
    scaled = f"* {SECOND // unit}" if unit <= SECOND else f"// {unit // SECOND}"
    return table.array(f"coalesce({cell}::BIGINT {scaled}, {NEVER})")


def read_times(
    table: Table, position: int, cells: Cells, day_first: bool | None, remedy: str
) -> tuple[Array, bool | None]:
    """Return each row's time or NEVER, and whether a date such as 01/02/2024 has its day first.

    Unless `day_first` says that, the other dates must show it. `remedy` is for when they do not.
    """
    values = cells.values
    is_float32 = table.headings[position].type.family == "float"
    rounded = values if is_float32 else list(filter(_ROUNDED.fullmatch, values))
    if 2 * len(rounded) > len(values):
        problem = "which was saved as a number and has lost digits. Export the times as text."
        raise table.refusal(position, rounded[0], problem)
    if layout := lookalike(values):
        problem = (
            f"which may be {layout}, or else a count since 1970. Export the times as text such as "
            "2025-09-01 10:00:00."
        )
        raise table.refusal(position, values[0], problem)
    # Among milliseconds that pass through 1976, a few look like a date and a time of day.
    trial = values[:: len(values) // TRIAL_VALUES + 1]
    counts = [value for value in trial if value.removesuffix(".0").isdecimal()]
    clock_digits = 2 * sum(map(is_compact, counts)) >= len(counts)
    times = _parsed(values, day_first, clock_digits)
    if day_first is None and ((times == NEVER).any() or all(map(_may_start_with_year, values))):
        for value in filter(SHORT_DATE.match, values):
            year_first = "If the year comes first, export it with four digits."
            raise table.refusal(position, value, f"whose year is in doubt. {remedy} {year_first}")
        ways = {first: _parsed(values, first, clock_digits) for first in (True, False)}
        gaps = {first: int((each == NEVER).sum()) for first, each in ways.items()}
        for index in np.flatnonzero(abs(ways[True] - ways[False]) >= DAY)[:1]:
            if gaps[True] == gaps[False]:
                problem = f"which can be read in two ways. {remedy}"
                raise table.refusal(position, values[index], problem)
        times = ways[day_first := min(gaps, key=gaps.__getitem__)]
    for index in np.flatnonzero(times == NEVER)[:1]:
        try:
            parse_time(values[index], day_first, clock_digits=clock_digits)
        except ValueError as error:
            problem = f"but it {str(error).partition(', not')[0]}."
            raise table.refusal(position, values[index], problem) from error
    return cells.spread(times, NEVER), day_first


def _may_start_with_year(value: str) -> bool:
    """Say whether a date such as 19.03.01 can also be read with its year first."""
    is_short = SHORT_DATE.match(value) is not None
    return is_short and parse_date(tidied(value), None, year_first=True) is not None


def _parsed(values: list[str], day_first: bool | None, clock_digits: bool) -> Array:
    def parsed(value: str) -> int:
        with suppress(ValueError):
            return parse_time(value, day_first, clock_digits=clock_digits)
        return NEVER

    return np.fromiter(map(parsed, values), np.int64, len(values))

"""Reads a column of times exactly, where a feature's date is only read to the second."""

import re
from contextlib import suppress

import numpy as np

from fewhop.core.jit import Array
from fewhop.core.schema.dates import SHORT_DATE
from fewhop.core.schema.times import DAY, NEVER, parse_time
from fewhop.training.data.sources.table import Cells, Table

_ROUNDED = re.compile(r"\d(?:[.,]\d{1,7})?[eE]\+\d+")


def read_times(
    table: Table, position: int, cells: Cells, day_first: bool | None, remedy: str
) -> tuple[Array, bool | None]:
    """Return each row's time or NEVER, and whether a date such as 01/02/2024 has its day first.

    Unless `day_first` says that, the other dates must show it. `remedy` is for when they do not.
    """
    values = cells.values
    if 2 * len(rounded := list(filter(_ROUNDED.fullmatch, values))) > len(values):
        problem = "which was saved as a number and has lost digits. Export the times as text."
        raise table.refusal(position, rounded[0], problem)
    times = _parsed(values, day_first)
    if day_first is None and (times == NEVER).any():
        for value in filter(SHORT_DATE.match, values):
            raise table.refusal(position, value, f"whose year is in doubt. {remedy}")
        ways = {first: _parsed(values, first) for first in (True, False)}
        gaps = {first: int((each == NEVER).sum()) for first, each in ways.items()}
        for index in np.flatnonzero(abs(ways[True] - ways[False]) >= DAY)[:1]:
            if gaps[True] == gaps[False]:
                problem = f"which can be read in two ways. {remedy}"
                raise table.refusal(position, values[index], problem)
        times = ways[day_first := min(gaps, key=gaps.__getitem__)]
    for index in np.flatnonzero(times == NEVER)[:1]:
        try:
            parse_time(values[index], day_first)
        except ValueError as error:
            problem = f"but it {str(error).partition(', not')[0]}."
            raise table.refusal(position, values[index], problem) from error
    return cells.spread(times, NEVER), day_first


def _parsed(values: list[str], day_first: bool | None) -> Array:
    def parsed(value: str) -> int:
        with suppress(ValueError):
            return parse_time(value, day_first)
        return NEVER

    return np.fromiter(map(parsed, values), np.int64, len(values))

"""Finds the columns of times that were written after the decision, as `last_login` is.

That a time is later than the example which reads it is not enough, since a due date is too. But a
planned time keeps its distance from its row, and so runs on past the day of the export. A recorded
one stops there.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fewhop.core.errors import quoted
from fewhop.core.graph.data import Examples, TableData
from fewhop.core.jit import Array
from fewhop.core.schema.dates import format_date, parse_date
from fewhop.core.schema.times import ALWAYS, DAY, now
from fewhop.training.data.dataset.leaks.leak import Leak
from fewhop.training.data.dataset.leaks.reach import Reach, Reader
from fewhop.training.data.dataset.leaks.sample import FEWEST_ROWS

_EPOCH = parse_date("1970-01-01", None) or 0.0
# All lengths of time here are in days.
_TOLERANCE = 1 / 24
_STANDS_FOR_NEVER = 50 * 365
"""A date that lies this far ahead, as 9999-12-31 does, is a gap."""
_MOST_SLACK = 120
_NEAR_THE_END, _SHARE_NEAR_THE_END = 0.25, 0.05
_FEWEST_CUT_OFF, _FEWEST_DATES, _MOST_ROWS = 20, 30, 200_000


class _Span(NamedTuple):
    """The days that a graph covers."""

    first_example: float
    last_example: float
    last_row: float
    """That of an example counts too. The graph was exported no earlier."""
    last_label: float
    """When the last label became known, or `last_row` if that is later or no column says."""


def in_days(times: Array) -> Array:
    """Return times as the days that a column of dates stores."""
    return np.asarray(times / DAY + _EPOCH)


def recorded_later(reader: Reader, reaches: Sequence[Reach], examples: Examples) -> Iterator[Leak]:
    """Yield a leak for each column of dates that examples read, and that runs up to the export."""
    dated = [
        (reach, field)
        for reach in reaches
        for field in reach.history.schema.features.fields.values()
        if field.first.kind == "date"
    ]
    if not dated or not len(reader.times):
        return
    span, times = _span(reaches, examples), in_days(reader.times)
    today = float(in_days(np.array(now())))
    for reach, field in dated:
        dates = reach.history.column(field.position).astype(np.float64)
        dates[dates > today + _STANDS_FOR_NEVER] = np.nan
        read = reach.read(dates)
        is_ahead = np.isfinite(read) & (read > times + _TOLERANCE)
        if len(np.unique(reach.keys[is_ahead])) < FEWEST_ROWS:
            continue
        last = float(np.nanquantile(dates, 0.999, method="lower"))
        slack = 1 + min((span.last_row - span.first_example) / 4, _MOST_SLACK)
        if not span.last_example - slack <= last <= min(span.last_label + slack, today + 1):
            continue
        if _ignores_age(reach, read, times, last, span) or _is_cut_off(reach.history, dates, span):
            yield Leak(
                reach.history.schema.name,
                field.name,
                f"The column {quoted(field.name)} runs up to {format_date(np.float32(last))[:10]}, "
                "where the data ends, and examples would read times in it that are later than "
                "their own. So these rows are as they were at the export, after the decision.",
            )


def _span(reaches: Sequence[Reach], examples: Examples) -> _Span:
    assert examples.seeds.times is not None
    first, last = examples.seeds.times[[0, -1]]
    last_row = last
    for history in {reach.history for reach in reaches}:
        starts = np.maximum(history.times, history.since)
        last_row = starts.max(initial=last_row, where=starts <= now())
    last_label = last_row
    if examples.task.known and examples.known_at is not None:
        last_label = examples.known_at.max(initial=last_row, where=examples.known_at <= now())
    return _Span(*in_days(np.array([first, last, last_row, last_label])).tolist())


def _ignores_age(reach: Reach, read: Array, times: Array, last: float, span: _Span) -> bool:
    """Say whether even the early examples read dates that are close to the column's `last`."""
    is_early = np.isfinite(read) & (times <= (span.first_example + span.last_row) / 2)
    time_left = min(last, span.last_row) - times
    is_near = is_early & (read > times + 1) & (read >= last - _NEAR_THE_END * time_left)
    if len(np.unique(reach.keys[is_near])) < FEWEST_ROWS:
        return False
    return bool(is_near.sum() >= _SHARE_NEAR_THE_END * is_early.sum())


def _is_cut_off(history: TableData, dates: Array, span: _Span) -> bool:
    """Say whether the dates stop where the graph does, though many would have come after that.

    They would, if the later rows waited as long for theirs as the earlier ones did. This finds a
    column such as `delivered_at`, which follows its row as a due date does.
    """
    last, step = np.nanmax(dates), len(dates) // _MOST_ROWS + 1
    starts, dates = np.maximum(history.times, history.since)[::step], dates[::step]
    starts, dates = in_days(starts[starts != ALWAYS]), dates[starts != ALWAYS]
    known = dates[~np.isnan(dates)]
    # Planned dates that are rounded, as to a month's end, would seem to be cut off too.
    if last > span.last_row + 2 or len(np.unique(known)) < _FEWEST_DATES:
        return False
    is_early = starts <= np.median(starts)
    waits = np.sort(np.nan_to_num(dates - starts, nan=-np.inf)[is_early])
    end = last + (1 if (known % 1 == 0).all() else _TOLERANCE)
    num_longer = len(waits) - waits.searchsorted(end - starts[starts <= last], side="right")
    return bool(num_longer.sum() / len(waits) >= _FEWEST_CUT_OFF)

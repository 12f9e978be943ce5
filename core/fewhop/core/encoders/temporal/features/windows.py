"""Counts and sums over the rows of one key in a window of time, however many rows those are.

`open_window` sets a window to the rows of a key as of a time. It begins empty and grows into the
past, so several windows, from the shortest to the longest, read each entry just once.

A window is an int64 matrix. Its first line has its state, and each other line a range of entries
in one segment's index. Beside it lie `totals`, with the count and the sum of each term so far.
"""

import numpy as np

from fewhop.core.encoders.temporal.features.index import (
    BLOCK,
    LAST_CHANGE,
    add_entries,
    bounds_of,
    header_address,
    header_at,
    lists_of,
    spans_of,
    sums_of,
    terms_of,
    times_of,
)
from fewhop.core.encoders.temporal.features.joins import ENDED, NEGATIVE
from fewhop.core.graph.temporal.segments import LIST_KEY, LIST_START
from fewhop.core.graph.temporal.spans import count_holding, last_block
from fewhop.core.graph.temporal.stack import seek
from fewhop.core.jit import Array, helper, inlined
from fewhop.core.schema.times import ALWAYS, NEVER

COUNT, REACHED, _AT, _END_OF_LINES = range(4)
"""The first line has these. The window holds COUNT rows, which are those from REACHED on."""
_START, _TAKEN, _END, _SIGN, _BY_SPAN, _HEADER, _WIDTH = range(7)
"""The other lines have these. The entries from _TAKEN to _END are in the window."""
_LISTS_PER_KEY = 4


def new_window(num_indexes: int) -> Array:
    """Return room for a window on so many segments' indexes."""
    return np.empty((1 + _LISTS_PER_KEY * num_indexes, _WIDTH), np.int64)


@helper
def open_window(
    indexes: Array, source: int, key: int, since: int, at: int, window: Array, totals: Array
) -> None:
    """Set a window to the rows of a `group_key` that hold at `at`, with times from `since` on."""
    line = 1
    for depth in range(len(indexes)):
        address = header_address(indexes[depth], source)
        header = header_at(address)
        lists, times, is_past = lists_of(header), times_of(header), at < header[LAST_CHANGE]
        index = seek(lists, key)
        while lists[index, LIST_KEY] <= key + NEGATIVE + ENDED * is_past:
            start, end = lists[index, LIST_START], lists[index + 1, LIST_START]
            end = _first_since(times, start, end, at + 1)
            start = _first_since(times, start, end, since)
            if start < end:
                own = window[line]
                own[_START], own[_END], own[_BY_SPAN] = start, end, is_past
                own[_SIGN] = -1 if lists[index, LIST_KEY] & NEGATIVE else 1
                own[_HEADER] = address
                line += 1
            index += 1
    window[0, _AT], window[0, _END_OF_LINES] = at, line
    _empty(window, totals)


@helper
def reach_time(window: Array, since: int, totals: Array) -> None:
    """Make the window hold the rows whose time is `since` or later."""
    if since > window[0, REACHED]:
        _empty(window, totals)
    window[0, REACHED] = since
    for number in range(1, window[0, _END_OF_LINES]):
        line = window[number]
        header, end = header_at(line[_HEADER]), line[_TAKEN]
        start = line[_TAKEN] = _first_since(times_of(header), line[_START], end, since)
        holding_end = end
        while line[_BY_SPAN] and start < end:
            size, holds = last_block(
                spans_of(header), bounds_of(header), start, end, window[0, _AT]
            )
            if not holds:
                _take(header, end, holding_end, line[_SIGN], window, totals)
                holding_end = end - size
            end -= size
        _take(header, start, holding_end, line[_SIGN], window, totals)


@helper
def reach_rows(window: Array, wanted: int, totals: Array) -> None:
    """Grow the window until it holds so many rows or all, and every row that ties with its last.

    If one row is wanted and there is any, the window has REACHED the time of the latest.
    """
    stride = wanted - window[0, COUNT]
    while window[0, COUNT] < wanted:
        # The stride grows over rows that have been removed, and shrinks where it takes too many.
        time, is_left = ALWAYS, False
        for number in range(1, window[0, _END_OF_LINES]):
            line = window[number]
            if line[_START] < line[_TAKEN]:
                entry = max(line[_TAKEN] - stride, line[_START])
                time, is_left = max(time, times_of(header_at(line[_HEADER]))[entry]), True
        if not is_left:
            return
        more = _count_between(window, time, window[0, REACHED])
        spare = wanted - window[0, COUNT] - more
        if stride > 1 and (spare < 0 or (spare == 0 and wanted == 1)):
            stride //= 2
        else:
            reach_time(window, time, totals)
            stride = spare if more else 2 * stride


@helper
def earliest_time(window: Array) -> int:
    """Return the time of the first row that the window could hold, or NEVER if there is none."""
    low, high = NEVER, window[0, _AT] + 1
    for number in range(1, window[0, _END_OF_LINES]):
        line = window[number]
        low = min(low, times_of(header_at(line[_HEADER]))[line[_START]])
    if low == NEVER or _count_between(window, low, low + 1):
        return low
    start = low
    while low < high:
        middle = (low + high) >> 1
        if _count_between(window, start, middle + 1):
            high = middle
        else:
            low = middle + 1
    return low if low <= window[0, _AT] else NEVER


@helper
def _count_between(window: Array, since: int, before: int) -> int:
    """Count the rows with times from `since` to before `before`, in the window or not."""
    count = 0
    for number in range(1, window[0, _END_OF_LINES]):
        line = window[number]
        header = header_at(line[_HEADER])
        end = _first_since(times_of(header), line[_START], line[_END], before)
        start = _first_since(times_of(header), line[_START], end, since)
        found = end - start
        if line[_BY_SPAN]:
            found = count_holding(spans_of(header), bounds_of(header), start, end, window[0, _AT])
        count += line[_SIGN] * found
    return count


@helper
def _take(header: Array, start: int, end: int, sign: int, window: Array, totals: Array) -> None:
    """Add a range of entries to the window. A long one is the difference of two running sums."""
    window[0, COUNT] += sign * (end - start)
    if end - start <= BLOCK:
        add_entries(terms_of(header), start, end, sign, totals)
    else:
        _add_before(header, end, sign, totals)
        _add_before(header, start, -sign, totals)


@helper
def _add_before(header: Array, end: int, sign: int, totals: Array) -> None:
    """Add all entries before `end`, from the running sums at the nearest edge of a block."""
    values, sums = terms_of(header), sums_of(header)
    block = min((end + BLOCK // 2) // BLOCK, len(sums) - 1)
    for column in range(sums.shape[1]):
        totals[column] += sign * sums[block, column]
    edge = block * BLOCK
    add_entries(values, min(edge, end), max(edge, end), sign if edge < end else -sign, totals)


@inlined
def _empty(window: Array, totals: Array) -> None:
    window[0, COUNT], window[0, REACHED] = 0, NEVER
    for line in range(1, window[0, _END_OF_LINES]):
        window[line, _TAKEN] = window[line, _END]
    for column in range(len(totals)):
        totals[column] = 0


@helper
def _first_since(times: Array, low: int, high: int, time: int) -> int:
    """Return the first of `times` in [low, high) that is not before `time`, or else `high`.

    It gallops back from the end, since most windows hold few of a long list's entries.
    """
    if low == high or times[low] >= time:
        return low
    step = 1
    while high - step > low and times[high - step] >= time:
        high, step = high - step, 4 * step
    low = max(low, high - step) + 1
    while low < high:
        middle = (low + high) >> 1
        if times[middle] < time:
            low = middle + 1
        else:
            high = middle
    return low

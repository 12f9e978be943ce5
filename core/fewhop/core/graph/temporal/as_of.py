"""Point-in-time reads of the rows that link to a parent, whose cost hardly grows with their number.

`open_list` sets a cursor to those rows, and the other kernels read from the cursor. It has a line
for each segment, with the range of that segment's entries for the rows, and for the retractions.

Entries are ordered by time and then by key, and a retraction has the time and the key of the row
that it cancels. So the rows that stand before any point are the entries before it, less the
retractions before it. Where that count stays the same, every row has been removed, and a search
passes over all of them at once.
"""

import numpy as np

from fewhop.core.graph.temporal.segments import (
    DEPTH_MASK,
    ENTRY_POSITION,
    ENTRY_TIME,
    KEY,
    LIST_KEY,
    LIST_START,
    NO_HANDLE,
    entries_in,
    field,
    find,
    handle_of,
    list_key,
    lists_in,
    rows_in,
    seek,
    values_of,
)
from fewhop.core.jit import Array, helper, inlined, kernel, prefetch

_START, _END, _RETRACTED_START, _RETRACTED_END, _CURSOR_WIDTH = range(5)
"""These are the columns of a cursor."""
_PASSED_SINGLY = 3
"""To pass this many removed rows one by one is quicker than to search for where they end."""


def new_cursor(stack: Array) -> Array:
    """Return room for a cursor on `stack`, which `open_list` then sets."""
    return np.empty((len(stack), _CURSOR_WIDTH), np.int64)


@kernel
def open_list(
    stack: Array, parent: int, relation: int, since: int, until: int, cursor: Array
) -> int:
    """Set `cursor` to the rows that link to the key `parent` in `relation`, and count them.

    They are those with times from `since` to `until`, both included.
    """
    count = 0
    for depth in range(len(stack)):
        lists = lists_in(stack, depth)
        index = seek(lists, list_key(parent, relation, 0))
        for retracted in range(2):
            start, end = 0, 0
            if lists[index, LIST_KEY] == list_key(parent, relation, retracted):
                start, end = lists[index, LIST_START], lists[index + 1, LIST_START]
                end = _first_since(stack, depth, start, end, until + 1)
                start = _first_since(stack, depth, start, end, since)
                index += 1
            if retracted:
                cursor[depth, _RETRACTED_START], cursor[depth, _RETRACTED_END] = start, end
                count -= end - start
            else:
                cursor[depth, _START], cursor[depth, _END] = start, end
                count += end - start
    return count


@helper
def count_since(stack: Array, cursor: Array, since: int) -> int:
    """Count the cursor's rows whose time is `since` or later."""
    count = 0
    for depth in range(len(stack)):
        start, end, retracted_start, retracted_end = cursor[depth]
        count += end - _first_since(stack, depth, start, end, since)
        count -= retracted_end - _first_since(stack, depth, retracted_start, retracted_end, since)
    return count


@helper
def earliest(stack: Array, cursor: Array, until: int) -> int:
    """Return the time of the first of the cursor's rows, or `until` if there is none."""
    low = until
    for depth in range(len(stack)):
        if cursor[depth, _START] < cursor[depth, _END]:
            low = min(low, entries_in(stack, depth)[cursor[depth, _START], ENTRY_TIME])
    if not _has_retractions(cursor):
        return low
    total = count_since(stack, cursor, low)
    if count_since(stack, cursor, low + 1) < total:
        return low
    # The first rows were removed, so bisect for the last time from which all the others count.
    high = until
    while low < high:
        middle = (low + high + 1) >> 1
        if count_since(stack, cursor, middle) == total:
            low = middle
        else:
            high = middle - 1
    return low


@kernel
def take_latest(stack: Array, cursor: Array, out: Array) -> int:
    """Put the handles of the cursor's latest rows in `out`, the latest first, and count them.

    Of rows with one time, that with the larger key is the later. The cursor is used up.
    """
    count, passed = 0, 0
    any_removed = _has_retractions(cursor)
    while count < len(out):
        latest, latest_time = NO_HANDLE, 0
        for depth in range(len(stack)):
            if cursor[depth, _START] < cursor[depth, _END]:
                time, position = entries_in(stack, depth)[cursor[depth, _END] - 1]
                handle = handle_of(position, depth)
                if (
                    latest == NO_HANDLE
                    or time > latest_time
                    or (
                        time == latest_time
                        and field(stack, handle, KEY) > field(stack, latest, KEY)
                    )
                ):
                    latest, latest_time = handle, time
        if latest == NO_HANDLE:
            break
        depth = latest & DEPTH_MASK
        if not any_removed or _stands(stack, latest):
            out[count] = latest
            count, passed = count + 1, 0
            cursor[depth, _END] -= 1
        elif passed < _PASSED_SINGLY:
            passed += 1
            cursor[depth, _END] -= 1
        else:
            _skip_removed(stack, cursor, depth)
    # Rows lie by key, so reading each misses the cache. Asked for together, the misses overlap.
    for handle in out[:count]:
        prefetch(values_of(stack, handle), 0)
    return count


@helper
def _stands(stack: Array, handle: int) -> bool:
    """Say whether this copy of a row has been neither removed nor replaced."""
    return find(stack, field(stack, handle, KEY)) == handle


@helper
def _has_retractions(cursor: Array) -> bool:
    found = False
    for depth in range(len(cursor)):
        found |= cursor[depth, _RETRACTED_START] < cursor[depth, _RETRACTED_END]
    return found


@helper
def _skip_removed(stack: Array, cursor: Array, depth: int) -> None:
    """Move the cursor's end back past a run of removed rows.

    Its latest row lies at `depth` and has been removed. The run is that row, and those of the same
    segment before it, up to where a row of any segment stands.
    """
    start, high = cursor[depth, _START], cursor[depth, _END] - 1
    standing = _standing_before(stack, cursor, depth, high)
    # The step grows until it passes a row that stands, and from then on this is a bisection.
    low, step = start, 1
    while low < high:
        probe = max(high - step, (low + high) >> 1)
        if _standing_before(stack, cursor, depth, probe) == standing:
            high, step = probe, min(4 * step, probe - start + 1)
        else:
            low = probe + 1
    time, key = _time_and_key(stack, depth, high)
    for other in range(len(stack)):
        start, end, retracted_start, retracted_end = cursor[other]
        cursor[other, _END] = _first_from_row(stack, other, start, end, time, key)
        cursor[other, _RETRACTED_END] = _first_from_row(
            stack, other, retracted_start, retracted_end, time, key
        )


@helper
def _standing_before(stack: Array, cursor: Array, depth: int, entry: int) -> int:
    """Count the cursor's rows that come before an entry at `depth`, and have not been removed."""
    time, key = _time_and_key(stack, depth, entry)
    count = 0
    for other in range(len(stack)):
        start, end, retracted_start, retracted_end = cursor[other]
        end = entry if other == depth else _first_from_row(stack, other, start, end, time, key)
        retracted_end = _first_from_row(stack, other, retracted_start, retracted_end, time, key)
        count += (end - start) - (retracted_end - retracted_start)
    return count


@inlined
def _time_and_key(stack: Array, depth: int, entry: int) -> tuple[int, int]:
    time, position = entries_in(stack, depth)[entry]
    return time, rows_in(stack, depth)[position, KEY]


@helper
def _first_from_row(stack: Array, depth: int, low: int, high: int, time: int, key: int) -> int:
    """Return the first entry in [low, high) that is not before the row of this time and key."""
    entries, rows = entries_in(stack, depth), rows_in(stack, depth)
    while low < high:
        middle = (low + high) >> 1
        its_time = entries[middle, ENTRY_TIME]
        if its_time < time or (
            its_time == time and rows[entries[middle, ENTRY_POSITION], KEY] < key
        ):
            low = middle + 1
        else:
            high = middle
    return low


@helper
def _first_since(stack: Array, depth: int, low: int, high: int, time: int) -> int:
    """Return the first entry in [low, high) that is not before `time`, or else `high`."""
    entries = entries_in(stack, depth)
    if low == high or entries[low, ENTRY_TIME] >= time:
        return low
    if entries[high - 1, ENTRY_TIME] < time:
        return high
    while low < high:
        middle = (low + high) >> 1
        if entries[middle, ENTRY_TIME] < time:
            low = middle + 1
        else:
            high = middle
    return low

"""Kernels that read the rows which link to a parent, as of a time and in a time that hardly grows
with their number.

A cursor is int64 [segments, 4]: where in each segment's entries the rows start and end, and then
where the retractions do.

Entries are ordered by time and then by key, and a retraction has the time and the key of the row
that it cancels. So the rows that stand before any point are the entries before it, less the
retractions before it. Where that count stays the same, every row has been removed, and a search
passes over all of them at once.
"""

import numpy as np

from fewhop.core.graph.temporal.segments import (
    DEPTH_BITS,
    KEY,
    VALUES,
    field,
    find,
    list_key,
    rows_in,
    seek,
)
from fewhop.core.jit import Array, array_at, helper, inlined, kernel, prefetch

_PASSED_SINGLY = 3
"""To pass this many removed rows one by one is quicker than to search for where they end."""


@kernel
def open_list(
    stack: Array, parent: int, relation: int, since: int, until: int, cursor: Array
) -> int:
    """Set `cursor` to the children from `since` to `until`, both included, and count them."""
    count = 0
    for depth in range(len(stack)):
        lists = array_at(stack[depth, 1], (stack[depth, 6], 2), np.int64)
        at = seek(lists, list_key(parent, relation, 0))
        for retracted in range(2):
            start, end = 0, 0
            if lists[at, 0] == list_key(parent, relation, retracted):
                end = _from(stack, depth, lists[at, 1], lists[at + 1, 1], until + 1)
                start = _from(stack, depth, lists[at, 1], end, since)
                at += 1
            cursor[depth, 2 * retracted], cursor[depth, 2 * retracted + 1] = start, end
            count += (end - start) * (1 - 2 * retracted)
    return count


@helper
def count_since(stack: Array, cursor: Array, since: int) -> int:
    count = 0
    for depth in range(len(stack)):
        start, end, first, last = cursor[depth]
        count += end - _from(stack, depth, start, end, since)
        count -= last - _from(stack, depth, first, last, since)
    return count


@helper
def earliest(stack: Array, cursor: Array, until: int) -> int:
    """The time of the first of the cursor's rows, or `until` if there is none."""
    low = until
    for depth in range(len(stack)):
        if cursor[depth, 0] < cursor[depth, 1]:
            low = min(low, _entries(stack, depth)[cursor[depth, 0], 0])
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
    """Put the handles of the latest rows in `out`, the latest first. It uses the cursor up."""
    count, passed, doubtful = 0, 0, _has_retractions(cursor)
    while count < len(out):
        best, time = -1, 0
        for depth in range(len(stack)):
            if cursor[depth, 0] < cursor[depth, 1]:
                its_time, position = _entries(stack, depth)[cursor[depth, 1] - 1]
                handle = position << DEPTH_BITS | depth
                tied = best >= 0 and its_time == time
                if (
                    best < 0
                    or its_time > time
                    or (tied and field(stack, handle, KEY) > field(stack, best, KEY))
                ):
                    best, time = handle, its_time
        if best < 0:
            break
        depth = best & ((1 << DEPTH_BITS) - 1)
        if not doubtful or _stands(stack, best):
            out[count] = best
            count, passed = count + 1, 0
            cursor[depth, 1] -= 1
        elif passed < _PASSED_SINGLY:
            passed += 1
            cursor[depth, 1] -= 1
        else:
            _skip_removed(stack, cursor, depth)
    for handle in out[:count]:  # rows lie by key, so each is a miss of the cache, and these overlap
        prefetch(values_of(stack, handle), 0)
    return count


@inlined
def values_of(stack: Array, handle: int) -> Array:
    depth, at = handle & ((1 << DEPTH_BITS) - 1), handle >> DEPTH_BITS
    rows = rows_in(stack, depth)
    return array_at(
        stack[depth, 3] + 4 * rows[at, VALUES],
        (rows[at + 1, VALUES] - rows[at, VALUES],),
        np.float32,
    )


@inlined
def _entries(stack: Array, depth: int) -> Array:
    return array_at(stack[depth, 2], (1 << 40, 2), np.int64)  # a cursor knows where they end


@helper
def _stands(stack: Array, handle: int) -> bool:
    return find(stack, field(stack, handle, KEY)) == handle


@helper
def _has_retractions(cursor: Array) -> bool:
    found = False
    for depth in range(len(cursor)):
        found |= cursor[depth, 2] < cursor[depth, 3]
    return found


@helper
def _skip_removed(stack: Array, cursor: Array, depth: int) -> None:
    """Move the cursor back past its latest row, which lies at `depth` and has been removed, and
    past all the rows of that segment before it, up to where one of any segment stands."""
    start, high = cursor[depth, 0], cursor[depth, 1] - 1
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
        for side in (0, 2):
            first, last = cursor[other, side], cursor[other, side + 1]
            cursor[other, side + 1] = _from_row(stack, other, first, last, time, key)


@helper
def _standing_before(stack: Array, cursor: Array, depth: int, entry: int) -> int:
    """How many of the cursor's rows come before this entry, and have not been removed."""
    time, key = _time_and_key(stack, depth, entry)
    count = 0
    for other in range(len(stack)):
        start, end, first, last = cursor[other]
        count += (
            entry if other == depth else _from_row(stack, other, start, end, time, key)
        ) - start
        count -= _from_row(stack, other, first, last, time, key) - first
    return count


@inlined
def _time_and_key(stack: Array, depth: int, entry: int) -> tuple[int, int]:
    time, position = _entries(stack, depth)[entry]
    return time, rows_in(stack, depth)[position, KEY]


@helper
def _from_row(stack: Array, depth: int, low: int, high: int, time: int, key: int) -> int:
    """The first entry from `low` to `high` that is not before the row of this time and key."""
    entries, rows = _entries(stack, depth), rows_in(stack, depth)
    while low < high:
        middle = (low + high) >> 1
        its_time = entries[middle, 0]
        if its_time < time or (its_time == time and rows[entries[middle, 1], KEY] < key):
            low = middle + 1
        else:
            high = middle
    return low


@helper
def _from(stack: Array, depth: int, low: int, high: int, time: int) -> int:
    """The first entry from `low` to `high` that is not before `time`."""
    entries = _entries(stack, depth)
    if low == high or entries[low, 0] >= time:
        return low
    if entries[high - 1, 0] < time:
        return high
    while low < high:
        middle = (low + high) >> 1
        if entries[middle, 0] < time:
            low = middle + 1
        else:
            high = middle
    return low

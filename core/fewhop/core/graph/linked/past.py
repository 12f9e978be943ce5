"""Kernels that read the rows which link to a parent, as of a time and in a time that hardly grows
with their number.

A cursor is int64 [segments, 4]: where in each segment's entries the rows start and end, and then
where the retractions do.
"""

import numpy as np

from fewhop.core.graph.linked.segments import (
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
    doubtful = False
    for depth in range(len(stack)):
        at, end, entries = cursor[depth, 0], cursor[depth, 1], _entries(stack, depth)
        while doubtful and at < end and not _stands(stack, entries[at, 1] << DEPTH_BITS | depth):
            at += 1
        if at < end:
            until = min(until, entries[at, 0])
        doubtful |= cursor[depth, 2] < cursor[depth, 3]
    return until


@kernel
def take_latest(stack: Array, cursor: Array, out: Array) -> int:
    """Put the handles of the latest rows in `out`, the latest first. It uses the cursor up."""
    count, doubtful = 0, False
    for depth in range(len(stack)):
        doubtful |= cursor[depth, 2] < cursor[depth, 3]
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
        cursor[best & ((1 << DEPTH_BITS) - 1), 1] -= 1
        if not doubtful or _stands(stack, best):
            out[count] = best
            count += 1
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

"""How kernels read a stack of segments, and find in it the version of a row that held at a time.

A stack is an int64 matrix with a line for each segment, the newest first, which holds the addresses
and lengths of that segment's arrays. Kernels get it in place of the arrays, so that their types
never depend on how many segments there are. Whoever holds a stack must hold its segments too.

A handle says where one copy of a row lies: in which segment, and at which position in it.
"""

import numpy as np

from fewhop.core.graph.temporal.packed import (
    ARRIVED,
    KEY,
    MAX_KEY,
    SINCE,
    SPAN_WIDTH,
    TABLE,
    TIME,
    UNTIL,
    VALUES,
    Rows,
)
from fewhop.core.graph.temporal.spans import BOUNDS_WIDTH, SpanIndex
from fewhop.core.jit import Array, array_at, frozen, helper, inlined, kernel, prefetch
from fewhop.core.schema.times import ALWAYS

NO_HANDLE = -1
DEPTH_BITS = 6
"""A handle is a row's position, followed by this many bits for the depth of its segment."""
DEPTH_MASK = (1 << DEPTH_BITS) - 1

(
    _ROWS_ADDRESS,
    _NUM_ROWS,
    _ROW_WIDTH,
    _LISTS_ADDRESS,
    _NUM_LISTS,
    _ENTRIES_ADDRESS,
    _NUM_ENTRIES,
    _VALUES_ADDRESS,
    _TIMES_ADDRESS,
    _NUM_TIMES,
    _RETRACTED_TIMES_ADDRESS,
    _NUM_RETRACTED_TIMES,
    _LAST_CHANGE,
    _SPANS_ADDRESS,
    _STORED_SPANS_ADDRESS,
    _ENTRY_SPANS_ADDRESS,
    _BOUNDS_ADDRESS,
    _NUM_BOUNDS,
    _STACK_WIDTH,
) = range(19)
"""These are the columns of a stack. Those after _LAST_CHANGE are 0 in a segment with no spans."""
NO_STACK = frozen(np.empty((0, _STACK_WIDTH), np.int64))

_FLOAT32_BYTES = 4
_GUESSES = 3
_FEW_KEYS = 16
"""Among so few keys, `seek` makes no guess."""


def stacked(
    below: Array,
    content: Rows,
    *,
    lists: Array,
    entries: Array,
    times: Array,
    retracted_times: Array,
    index: SpanIndex | None,
) -> Array:
    """Return the stack that has a segment of these arrays on top of the stack `below`."""
    stack = np.empty((len(below) + 1, _STACK_WIDTH), np.int64)
    _write_stack(content.rows, lists, entries, content.values, times, retracted_times, below, stack)
    if index is not None:
        arrays = index.spans, content.spans, index.entry_spans, index.bounds
        addresses = [array.ctypes.data for array in arrays]
        stack[0, _LAST_CHANGE:] = index.last_change, *addresses, len(index.bounds)
    stack.setflags(False)  # type: ignore[call-arg]
    return stack


@kernel
def _write_stack(
    rows: Array,
    lists: Array,
    entries: Array,
    values: Array,
    times: Array,
    retracted_times: Array,
    below: Array,
    out: Array,
) -> None:
    top = out[0]
    top[_ROWS_ADDRESS], top[_NUM_ROWS], top[_ROW_WIDTH] = rows.ctypes.data, len(rows), rows.shape[1]
    top[_LISTS_ADDRESS], top[_NUM_LISTS] = lists.ctypes.data, len(lists)
    top[_ENTRIES_ADDRESS], top[_NUM_ENTRIES] = entries.ctypes.data, len(entries)
    top[_VALUES_ADDRESS] = values.ctypes.data
    top[_TIMES_ADDRESS], top[_NUM_TIMES] = times.ctypes.data, len(times)
    top[_RETRACTED_TIMES_ADDRESS] = retracted_times.ctypes.data
    top[_NUM_RETRACTED_TIMES] = len(retracted_times)
    top[_LAST_CHANGE] = ALWAYS
    for column in range(_LAST_CHANGE + 1, _STACK_WIDTH):
        top[column] = 0
    for depth in range(len(below)):
        for column in range(_STACK_WIDTH):
            out[depth + 1, column] = below[depth, column]


# The arrays of one segment


@inlined
def rows_in(stack: Array, depth: int) -> Array:
    shape = stack[depth, _NUM_ROWS], stack[depth, _ROW_WIDTH]
    return array_at(stack[depth, _ROWS_ADDRESS], shape, np.int64)


@inlined
def lists_in(stack: Array, depth: int) -> Array:
    return array_at(stack[depth, _LISTS_ADDRESS], (stack[depth, _NUM_LISTS], 2), np.int64)


@inlined
def entries_in(stack: Array, depth: int) -> Array:
    return array_at(stack[depth, _ENTRIES_ADDRESS], (stack[depth, _NUM_ENTRIES], 2), np.int64)


@inlined
def times_in(stack: Array, depth: int) -> Array:
    return array_at(stack[depth, _TIMES_ADDRESS], (stack[depth, _NUM_TIMES],), np.int64)


@inlined
def retracted_times_in(stack: Array, depth: int) -> Array:
    length = stack[depth, _NUM_RETRACTED_TIMES]
    return array_at(stack[depth, _RETRACTED_TIMES_ADDRESS], (length,), np.int64)


@inlined
def entry_spans_in(stack: Array, depth: int) -> Array:
    return array_at(stack[depth, _ENTRY_SPANS_ADDRESS], (stack[depth, _NUM_ENTRIES], 2), np.int64)


@inlined
def bounds_in(stack: Array, depth: int) -> Array:
    shape = stack[depth, _NUM_BOUNDS], BOUNDS_WIDTH
    return array_at(stack[depth, _BOUNDS_ADDRESS], shape, np.int64)


@inlined
def changes_after(stack: Array, depth: int, at: int) -> bool:
    """Say whether any span of a segment starts or ends later than `at`."""
    return bool(at < stack[depth, _LAST_CHANGE])


@inlined
def reads_as_arrived(stack: Array) -> bool:
    """Say whether this is a stack for examples, in which some rows count later than is stored."""
    return bool(stack[0, _SPANS_ADDRESS] != stack[0, _STORED_SPANS_ADDRESS])


@inlined
def _spans_at(stack: Array, depth: int, address: int) -> Array:
    return array_at(address, (stack[depth, _NUM_ROWS] - 1, SPAN_WIDTH), np.int64)


@inlined
def spans_in(stack: Array, depth: int, stored: bool) -> Array:
    """Return the spans by which a segment is read, or those it stores. There may be none."""
    address = stack[depth, _STORED_SPANS_ADDRESS if stored else _SPANS_ADDRESS]
    length = stack[depth, _NUM_ROWS] - 1 if address else 0
    return array_at(address, (length, SPAN_WIDTH), np.int64)


# One copy of a row


@inlined
def handle_of(position: int, depth: int) -> int:
    return position << DEPTH_BITS | depth


@inlined
def field(stack: Array, handle: int, column: int) -> int:
    """Return one of a row's fixed columns, such as its KEY or its TIME."""
    value: int = rows_in(stack, handle & DEPTH_MASK)[handle >> DEPTH_BITS, column]
    return value


@inlined
def values_of(stack: Array, handle: int) -> Array:
    """Return a row's features as they are stored."""
    depth, position = handle & DEPTH_MASK, handle >> DEPTH_BITS
    rows = rows_in(stack, depth)
    start, end = rows[position, VALUES], rows[position + 1, VALUES]
    address = stack[depth, _VALUES_ADDRESS] + _FLOAT32_BYTES * start
    return array_at(address, (end - start,), np.float32)


# Finding by key


@helper
def seek(matrix: Array, key: int) -> int:
    """Return the first line of `matrix` whose KEY is not below `key`. The last one must be END.

    This is an interpolation search. Keys are hashes, spread evenly up to MAX_KEY, so guesses by
    proportion come within a few lines, where bisection would miss the cache at each step.
    """
    return _seek_from(matrix, key, _guess(matrix, key))


@inlined
def expect(matrix: Array, key: int) -> None:
    """Bring what `seek` will read into the cache.

    Its guesses miss the cache one after the other. In a loop that does only this for several keys,
    the misses of those keys overlap.
    """
    prefetch(matrix, _guess(matrix, key) * matrix.shape[1])


@inlined
def _guess(matrix: Array, key: int) -> int:
    last, guess = len(matrix) - 1, 0
    if last > _FEW_KEYS:
        density, key_at_guess = last / float(MAX_KEY), 0
        for _ in range(_GUESSES):
            guess = min(max(guess + int((key - key_at_guess) * density), 0), last - 1)
            key_at_guess = matrix[guess, KEY]
    return guess


@inlined
def _seek_from(matrix: Array, key: int, guess: int) -> int:
    """Widen a range around the guess until it holds what `seek` returns, and then bisect it."""
    low, high, step = guess, guess, 1
    while matrix[high, KEY] < key:
        low, high, step = high + 1, min(high + step, len(matrix) - 1), 2 * step
    while low > 0 and matrix[low - 1, KEY] >= key:
        low, high, step = max(low - step, 0), low - 1, 2 * step
    while low < high:
        middle = (low + high) >> 1
        if matrix[middle, KEY] < key:
            low = middle + 1
        else:
            high = middle
    return low


@inlined
def find(stack: Array, key: int, at: int) -> int:
    """Return the handle of the version of a row that is read at a time, or NO_HANDLE."""
    return _find(stack, key, at, _SPANS_ADDRESS)


@kernel
def find_stored(stack: Array, key: int, at: int) -> int:
    """Do as `find` does for a server, which reads a version whenever it arrived."""
    return _find(stack, key, at, _STORED_SPANS_ADDRESS)


@helper
def _find(stack: Array, key: int, at: int, spans_column: int) -> int:
    """The topmost segment decides that has the row at that time, as a version or a retraction."""
    for depth in range(len(stack)):
        rows = rows_in(stack, depth)
        position = seek(rows, key)
        if rows[position, KEY] != key:
            continue
        if stack[depth, spans_column] == 0:
            if rows[position + 1, KEY] == key:  # The first was a retraction, and this replaces it.
                position += 1
            return handle_of(position, depth) if rows[position, TABLE] >= 0 else NO_HANDLE
        spans = _spans_at(stack, depth, stack[depth, spans_column])
        first_version, end = _copies_from(rows, position)
        version = _first_after(spans, UNTIL, first_version, end, at)
        if version < end and spans[version, SINCE] <= at:
            return handle_of(version, depth)
        retraction = _first_after(spans, UNTIL, position, first_version, at)
        if retraction < first_version and spans[retraction, SINCE] <= at:
            return NO_HANDLE
    return NO_HANDLE


@helper
def find_first_sent(stack: Array, key: int, at: int) -> int:
    """In a stack of one segment, find the version of a row that was on its way at a time.

    That is the first, or the last by then of those after it that took no longer to arrive. One that
    took longer was written afterwards, and only dated back. Returns its handle, or NO_HANDLE.
    """
    rows, spans = rows_in(stack, 0), _spans_at(stack, 0, stack[0, _STORED_SPANS_ADDRESS])
    position = seek(rows, key)
    if rows[position, KEY] != key or spans[position, SINCE] > at:
        return NO_HANDLE
    made = max(spans[position, SINCE], rows[position, TIME])
    if made == ALWAYS:  # With no time of its own, a row is as old as its next version.
        made = min(spans[position, UNTIL], spans[position, ARRIVED])
    wait = spans[position, ARRIVED] - made
    while rows[position + 1, KEY] == key and spans[position + 1, SINCE] <= at:
        if spans[position + 1, ARRIVED] > spans[position + 1, SINCE] + wait:
            break
        position += 1
    return handle_of(position, 0)


@kernel
def find_copies(stack: Array, keys: Array, since: Array, until: int, out: Array) -> int:
    """Count the versions and retractions of `keys` whose stored spans touch a stretch of time.

    That of each key runs from its own `since` to `until`. If `out` is not empty, it is filled with
    their handles.
    """
    count = 0
    for depth in range(len(stack)):
        rows, address = rows_in(stack, depth), stack[depth, _STORED_SPANS_ADDRESS]
        spans = _spans_at(stack, depth, address)
        for index in range(len(keys)):
            position = seek(rows, keys[index])
            if rows[position, KEY] != keys[index]:
                continue
            first_version, last = _copies_from(rows, position)
            for start, end in ((position, first_version), (first_version, last)):
                if address:
                    start = _first_after(spans, UNTIL, start, end, since[index] - 1)
                    end = _first_after(spans, SINCE, start, end, until)
                for copy in range(start, end):
                    if len(out):
                        out[count] = handle_of(copy, depth)
                    count += 1
    return count


@helper
def _copies_from(rows: Array, first: int) -> tuple[int, int]:
    """Given a key's first position, return where its retractions end, and where its versions do."""
    end = _seek_from(rows, rows[first, KEY] + 1, first)
    low, high = first, end
    while low < high and rows[low, TABLE] < 0:
        middle = (low + high) >> 1
        if rows[middle, TABLE] < 0:
            low = middle + 1
        else:
            high = middle
    return low, end


@helper
def _first_after(spans: Array, column: int, low: int, high: int, time: int) -> int:
    """Return the first of `spans` in [low, high) whose `column` is after `time`, or else `high`."""
    while low < high:
        middle = (low + high) >> 1
        if spans[middle, column] <= time:
            low = middle + 1
        else:
            high = middle
    return low

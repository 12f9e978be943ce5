"""Point-in-time reads of the rows that link to a parent, whose cost hardly grows with their number.

`open_list` sets a cursor to those rows, and the other kernels read from the cursor. It has a line
for each range of a segment's entries that holds such rows, or retractions of them.

Entries are ordered by time and then by key, and a retraction has the time and the key of the row
that it cancels. So the rows that stand before any point are the entries before it, less the
retractions before it. Where that count stays the same, every row has been removed, and a search
passes over all of them at once.

In a segment that has changes after the time that is asked about, an entry counts only if its span
holds that time. A cursor can also be told of a few exempt rows, which count whatever their spans.
"""

import numpy as np

from fewhop.core.graph.temporal.packed import KEY, LINKS, NO_KEY, TIME
from fewhop.core.graph.temporal.segments import (
    ENTRY_POSITION,
    ENTRY_TIME,
    LIST_KEY,
    LIST_START,
    list_key,
)
from fewhop.core.graph.temporal.spans import count_holding, end_of_holding
from fewhop.core.graph.temporal.stack import (
    DEPTH_BITS,
    DEPTH_MASK,
    NO_HANDLE,
    bounds_in,
    changes_after,
    entries_in,
    entry_spans_in,
    field,
    find,
    handle_of,
    lists_in,
    rows_in,
    seek,
    values_of,
)
from fewhop.core.jit import Array, helper, inlined, kernel, prefetch

_AT, _END_OF_LINES, _ANY_RETRACTED, _NUM_EXEMPT, _EXAMPLE_KEY, _EXAMPLE_TIME, _WIDTH = range(7)
"""The first line of a cursor has these columns."""
_START, _END, _DEPTH, _SIGN, _KIND = range(5)
"""The next lines have these. The sign is -1 for retractions."""
_PLAIN, _BY_SPAN, _EXEMPT = range(3)
"""These are the kinds of line. The entries of an exempt one lie in the cursor itself."""
_EXEMPT_KEY, _EXEMPT_LIST = ENTRY_POSITION + 1, ENTRY_POSITION + 2
"""The last lines of a cursor are entries for the exempt rows, with these two columns more."""
_LINES_PER_SEGMENT = 4
_PASSED_SINGLY = 3
"""To pass this many removed rows one by one is quicker than to search for where they end."""


def new_cursor(stack: Array, exempt_links: int = 0) -> Array:
    """Return room for a cursor on `stack`, which `open_list` then sets.

    With `exempt_links`, a row with so many links can be exempt, and all that it links to.
    """
    exempt = (1 + exempt_links) ** 2 if exempt_links else 0
    return np.zeros((1 + _LINES_PER_SEGMENT * len(stack) + 2 * exempt, _WIDTH), np.int64)


@kernel
def open_list(
    stack: Array, parent: int, relation: int, since: int, until: int, at: int, cursor: Array
) -> int:
    """Set `cursor` to the rows that link to the key `parent` in `relation`, and count them.

    They are those that do so at the time `at`, and have own times from `since` to `until`.
    """
    cursor[0, _AT], cursor[0, _END_OF_LINES], cursor[0, _ANY_RETRACTED] = at, 1, 0
    count = 0
    for depth in range(len(stack)):
        lists, entries = lists_in(stack, depth), entries_in(stack, depth)
        is_past = changes_after(stack, depth, at)
        for ended in range(2 if is_past else 1):
            index = seek(lists, list_key(parent, relation, ended, 0))
            for retracted in range(2):
                if lists[index, LIST_KEY] != list_key(parent, relation, ended, retracted):
                    continue
                start, end = lists[index, LIST_START], lists[index + 1, LIST_START]
                end = _first_since(entries, start, end, until + 1)
                start = _first_since(entries, start, end, since)
                kind = _BY_SPAN if is_past else _PLAIN
                count += _add_line(stack, cursor, start, end, depth, 1 - 2 * retracted, kind)
                index += 1
    for entry in range(len(cursor) - cursor[0, _NUM_EXEMPT], len(cursor)):
        is_listed = cursor[entry, _EXEMPT_LIST] == list_key(parent, relation, 0, 0)
        if is_listed and since <= cursor[entry, ENTRY_TIME] <= until:
            count += _add_line(stack, cursor, entry, entry + 1, 0, 1, _EXEMPT)
    return count


@helper
def count_since(stack: Array, cursor: Array, since: int) -> int:
    """Count the cursor's rows whose time is `since` or later."""
    count = 0
    for line in range(1, cursor[0, _END_OF_LINES]):
        start, end = cursor[line, _START], cursor[line, _END]
        start = _first_since(_entries(stack, cursor, line), start, end, since)
        count += _count(stack, cursor, line, start, end)
    return count


@helper
def earliest(stack: Array, cursor: Array, until: int) -> int:
    """Return the time of the first of the cursor's rows, or `until` if there is none."""
    low, is_sure = until, cursor[0, _ANY_RETRACTED] == 0
    for line in range(1, cursor[0, _END_OF_LINES]):
        low = min(low, _entries(stack, cursor, line)[cursor[line, _START], ENTRY_TIME])
        is_sure &= cursor[line, _KIND] != _BY_SPAN
    if is_sure or _count_before(stack, cursor, low + 1, NO_KEY):
        return low
    # The first entries do not count, so bisect for the first time by which one does.
    high = until
    while low < high:
        middle = (low + high) >> 1
        if _count_before(stack, cursor, middle + 1, NO_KEY):
            high = middle
        else:
            low = middle + 1
    return low


@kernel
def take_latest(stack: Array, cursor: Array, out: Array) -> int:
    """Put the handles of the cursor's latest rows in `out`, the latest first, and count them.

    Each is that of the version which holds at the cursor's time. Of rows with one time, that with
    the larger key is the later. The cursor is used up.
    """
    count, passed = 0, 0
    while count < len(out):
        line, handle = _latest_entry(stack, cursor)
        if handle == NO_HANDLE:
            break
        if cursor[line, _KIND] == _BY_SPAN or cursor[0, _ANY_RETRACTED]:
            # The entry stands unless a higher segment has replaced or removed its version.
            handle = find(stack, field(stack, handle, KEY), cursor[0, _AT])
        if handle != NO_HANDLE and handle & DEPTH_MASK == cursor[line, _DEPTH]:
            out[count] = handle
            count, passed = count + 1, 0
            cursor[line, _END] -= 1
        elif passed < _PASSED_SINGLY:
            passed += 1
            cursor[line, _END] -= 1
        else:
            _skip_removed(stack, cursor, line)
    # Rows lie by key, so reading each misses the cache. Asked for together, the misses overlap.
    for handle in out[:count]:
        prefetch(values_of(stack, handle), 0)
    return count


@kernel
def find_ever_linked(stack: Array, parent: int, relation: int, out: Array) -> int:
    """Count the entries of rows that have ever linked to `parent`, retracted or not.

    If `out` is not empty, it is filled with their keys.
    """
    count = 0
    for depth in range(len(stack)):
        lists = lists_in(stack, depth)
        for ended in range(2):
            index = seek(lists, list_key(parent, relation, ended, 0))
            if lists[index, LIST_KEY] != list_key(parent, relation, ended, 0):
                continue
            for entry in range(lists[index, LIST_START], lists[index + 1, LIST_START]):
                if len(out):
                    position = entries_in(stack, depth)[entry, ENTRY_POSITION]
                    out[count] = rows_in(stack, depth)[position, KEY]
                count += 1
    return count


# Exempt rows, which only a stack of one segment has


@inlined
def turn_to_example(cursor: Array, key: int, time: int) -> bool:
    """Forget the exempt rows, unless they are this example's. Says whether it forgot them."""
    if cursor[0, _EXAMPLE_KEY] == key and cursor[0, _EXAMPLE_TIME] == time:
        return False
    cursor[0, _EXAMPLE_KEY], cursor[0, _EXAMPLE_TIME], cursor[0, _NUM_EXEMPT] = key, time, 0
    return True


@helper
def add_exempt(stack: Array, cursor: Array, handle: int, relations: tuple[int, int]) -> None:
    """Have a row count in the lists of its table's `relations`, which are a range of numbers."""
    first, end = relations
    for relation in range(first, max(end, first + 1)):  # With no links, it still needs an entry.
        parent = field(stack, handle, LINKS + relation - first) if relation < end else NO_KEY
        cursor[0, _NUM_EXEMPT] += 1
        entry = cursor[len(cursor) - cursor[0, _NUM_EXEMPT]]
        entry[ENTRY_TIME], entry[ENTRY_POSITION] = field(stack, handle, TIME), handle >> DEPTH_BITS
        entry[_EXEMPT_KEY] = field(stack, handle, KEY)
        entry[_EXEMPT_LIST] = NO_KEY if parent == NO_KEY else list_key(parent, relation, 0, 0)


@inlined
def find_exempt(cursor: Array, key: int) -> int:
    """Return the handle of the exempt row that has this key, or NO_HANDLE."""
    handle = NO_HANDLE
    for entry in range(len(cursor) - cursor[0, _NUM_EXEMPT], len(cursor)):
        if cursor[entry, _EXEMPT_KEY] == key:
            handle = handle_of(cursor[entry, ENTRY_POSITION], 0)
    return handle


@helper
def list_exempt(cursor: Array, out: Array) -> int:
    """Put the handles of the exempt rows in `out`, and count them."""
    count = 0
    for entry in range(len(cursor) - cursor[0, _NUM_EXEMPT], len(cursor)):
        handle = handle_of(cursor[entry, ENTRY_POSITION], 0)
        if count == 0 or out[count - 1] != handle:  # A row has an entry for each of its links.
            out[count] = handle
            count += 1
    return count


# The lines of a cursor


@inlined
def _add_line(
    stack: Array, cursor: Array, start: int, end: int, depth: int, sign: int, kind: int
) -> int:
    """Give the cursor a range of entries, unless none of them counts. Returns their count."""
    line = cursor[0, _END_OF_LINES]
    cursor[line, _START], cursor[line, _END], cursor[line, _DEPTH] = start, end, depth
    cursor[line, _SIGN], cursor[line, _KIND] = sign, kind
    count = _count(stack, cursor, line, start, end)
    if count:
        cursor[0, _END_OF_LINES] += 1
        cursor[0, _ANY_RETRACTED] |= sign < 0
    return count


@inlined
def _entries(stack: Array, cursor: Array, line: int) -> Array:
    return cursor if cursor[line, _KIND] == _EXEMPT else entries_in(stack, cursor[line, _DEPTH])


@inlined
def _count(stack: Array, cursor: Array, line: int, start: int, end: int) -> int:
    """Count some of a line's entries, each of a retraction as minus one."""
    count = end - start
    if cursor[line, _KIND] == _BY_SPAN:
        count = _count_by_span(stack, cursor[line, _DEPTH], start, end, cursor[0, _AT])
    return int(count * cursor[line, _SIGN])


@helper
def _count_by_span(stack: Array, depth: int, start: int, end: int, at: int) -> int:
    return count_holding(entry_spans_in(stack, depth), bounds_in(stack, depth), start, end, at)


@inlined
def _latest_entry(stack: Array, cursor: Array) -> tuple[int, int]:
    """Return the line whose last entry is the latest, and that entry's handle or NO_HANDLE.

    Of two with one time and one key, it is that of the higher segment.
    """
    latest_line, latest, latest_time = 0, NO_HANDLE, 0
    for line in range(1, cursor[0, _END_OF_LINES]):
        start, end, depth = cursor[line, _START], cursor[line, _END], cursor[line, _DEPTH]
        if cursor[line, _SIGN] < 0:
            continue
        if cursor[line, _KIND] == _BY_SPAN:
            spans, bounds = entry_spans_in(stack, depth), bounds_in(stack, depth)
            end = cursor[line, _END] = end_of_holding(spans, bounds, start, end, cursor[0, _AT])
        if start == end:
            continue
        entry = _entries(stack, cursor, line)[end - 1]
        time, handle = entry[ENTRY_TIME], handle_of(entry[ENTRY_POSITION], depth)
        if (
            latest == NO_HANDLE
            or time > latest_time
            or (time == latest_time and field(stack, handle, KEY) > field(stack, latest, KEY))
        ):
            latest_line, latest, latest_time = line, handle, time
    return latest_line, latest


@helper
def _skip_removed(stack: Array, cursor: Array, line: int) -> None:
    """Move the cursor's end back past a stretch of removed rows.

    Its latest row lies in `line` and has been removed. The stretch is that row, and those of the
    same line before it, up to where a row of any line stands.
    """
    start, high = cursor[line, _START], cursor[line, _END] - 1
    time, key = _time_and_key(stack, cursor, line, high)
    standing = _count_before(stack, cursor, time, key)
    # The step grows until it passes a row that stands, and from then on this is a bisection.
    low, step = start, 1
    while low < high:
        probe = max(high - step, (low + high) >> 1)
        time, key = _time_and_key(stack, cursor, line, probe)
        if _count_before(stack, cursor, time, key) == standing:
            high, step = probe, min(4 * step, probe - start + 1)
        else:
            low = probe + 1
    time, key = _time_and_key(stack, cursor, line, high)
    for other in range(1, cursor[0, _END_OF_LINES]):
        cursor[other, _END] = _first_from_row(stack, cursor, other, time, key)


@helper
def _count_before(stack: Array, cursor: Array, time: int, key: int) -> int:
    """Count the cursor's rows that come before the row of this time and key."""
    count = 0
    for line in range(1, cursor[0, _END_OF_LINES]):
        end = _first_from_row(stack, cursor, line, time, key)
        count += _count(stack, cursor, line, cursor[line, _START], end)
    return count


@helper
def _time_and_key(stack: Array, cursor: Array, line: int, index: int) -> tuple[int, int]:
    entry = _entries(stack, cursor, line)[index]
    return entry[ENTRY_TIME], rows_in(stack, cursor[line, _DEPTH])[entry[ENTRY_POSITION], KEY]


@helper
def _first_from_row(stack: Array, cursor: Array, line: int, time: int, key: int) -> int:
    """Return the first entry of a line that is not before the row of this time and key."""
    entries, rows = _entries(stack, cursor, line), rows_in(stack, cursor[line, _DEPTH])
    low, high = cursor[line, _START], cursor[line, _END]
    while low < high:
        middle = (low + high) >> 1
        its_time = entries[middle, ENTRY_TIME]
        if its_time < time or (
            its_time == time and rows[entries[middle, ENTRY_POSITION], KEY] < key
        ):
            low = middle + 1
        else:
            high = middle
    return int(low)


@inlined
def _first_since(entries: Array, low: int, high: int, time: int) -> int:
    """Return the first entry in [low, high) that is not before `time`, or else `high`."""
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

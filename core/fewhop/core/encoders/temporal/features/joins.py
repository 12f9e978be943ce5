"""Lists what the top segment of a stack adds to a source, or takes from it.

A *record* says that a version of a row counts under some key, during some span of time. One with
a negative sign cancels a record of a lower segment, as a retraction cancels a version.

A source with a path of two links is a join of its rows with the *middle* rows that they link to.
A join is linear in either side, so a segment adds its middle rows joined with all rows, and its
own rows joined with the middle rows below it. No lower segment's records ever change.
"""

import numpy as np

from fewhop.core.graph.temporal.as_of import find_exempt, list_exempt
from fewhop.core.graph.temporal.packed import END, KEY, LINKS, NO_KEY, SINCE, TABLE, TIME, UNTIL
from fewhop.core.graph.temporal.segments import ENTRY_POSITION, LIST_KEY, LIST_START, list_key
from fewhop.core.graph.temporal.spans import run_goes_on
from fewhop.core.graph.temporal.stack import (
    DEPTH_BITS,
    DEPTH_MASK,
    NO_HANDLE,
    entries_in,
    field,
    find,
    handle_of,
    lists_in,
    rows_in,
    seek,
    spans_in,
)
from fewhop.core.jit import Array, helper, inlined
from fewhop.core.schema.times import ALWAYS, NEVER

(
    SOURCE_TABLE,
    VIA_TABLE,
    VIA_SLOT,
    VIA_RELATION,
    VIA_KEEP,
    FIRST_SLOT,
    FIRST_IS_VIA,
    SECOND_SLOT,
    SECOND_IS_VIA,
    FIRST_TERM,
    NUM_TERMS,
    SOURCE_WIDTH,
) = range(12)
"""These describe a source, by the numbers that segments store. A slot is a link's position in a
row, which is the middle row if IS_VIA says so. A table or a slot that it lacks is ABSENT."""
ABSENT = -1
RECORD_KEY, RECORD_TIME, RECORD_HANDLE, RECORD_SINCE, RECORD_UNTIL, RECORD_WIDTH = range(6)
"""These are the columns of records. RECORD_KEY is a `group_key`, with the next two added to it."""
NEGATIVE, ENDED = 1, 2
KEY_BITS = 62
"""The key of a record has at most this many bits."""


@inlined
def group_key(first: int, second: int) -> int:
    """Return the key of the rows that lead to these two, either of which may be NO_KEY."""
    mixed = np.uint64(first) * np.uint64(0x9E3779B97F4A7C15)
    mixed += np.uint64(second) * np.uint64(0xBF58476D1CE4E5B9)
    return int(np.int64(mixed >> np.uint64(4)) << 2)


@helper
def list_records(stack: Array, source: Array, records: Array) -> int:
    """Count the records of the top segment, and write as many as `records` has room for."""
    rows, count = rows_in(stack, 0), 0
    for position in range(len(rows) - 1):
        if _table(rows, position) != source[SOURCE_TABLE]:
            continue
        if source[VIA_TABLE] == ABSENT:
            handle, span = handle_of(position, 0), _span(stack, 0, position, position)
            count = _add(stack, source, handle, NO_HANDLE, span, records, count)
        else:
            count = _join_row(stack, source, position, records, count)
    for position in range(len(rows) - 1 if source[VIA_TABLE] != ABSENT else 0):
        is_first_copy = position == 0 or rows[position - 1, KEY] != rows[position, KEY]
        is_middle = is_first_copy and _table(rows, position) == source[VIA_TABLE]
        if is_middle and not _keeps_its_links(stack, position):
            first = position
            while rows[first, KEY] == rows[position, KEY]:
                last = _end_of_run(stack, 0, first)
                span = _span(stack, 0, first, last)
                count = _join_middle(stack, source, handle_of(last, 0), span, records, count)
                first = last + 1
    return count


@helper
def list_exempt_records(
    stack: Array, source: Array, cursor: Array, at: int, exempt: Array, records: Array
) -> int:
    """Do as `list_records` does, for the rows that an example reads before they arrived.

    `exempt` is room for their handles. The records are only those that count at the time `at`.
    """
    count, moment = 0, (at, at + 1)
    for number in range(list_exempt(cursor, exempt)):
        handle = exempt[number]
        table, middle = field(stack, handle, TABLE), NO_HANDLE
        if table == source[VIA_TABLE]:
            count = _join_middle(stack, source, handle, moment, records, count)
        if table != source[SOURCE_TABLE]:
            continue
        if source[VIA_TABLE] != ABSENT:
            key = field(stack, handle, LINKS + source[VIA_SLOT])
            middle = find(stack, key, at)
            middle = middle if middle != NO_HANDLE else find_exempt(cursor, key)
            if middle == NO_HANDLE:
                continue
        count = _add(stack, source, handle, middle, moment, records, count)
    return count


@helper
def _join_row(stack: Array, source: Array, position: int, records: Array, count: int) -> int:
    """Join a row of the top segment with each run of its middle row in the segments below."""
    key = rows_in(stack, 0)[position, LINKS + source[VIA_SLOT]]
    handle, own = handle_of(position, 0), _span(stack, 0, position, position)
    for depth in range(1, len(stack)):
        rows = rows_in(stack, depth)
        first = seek(rows, key)
        while rows[first, KEY] == key:
            last = _end_of_run(stack, depth, first)
            span = _overlap(own, _span(stack, depth, first, last))
            count = _add(stack, source, handle, handle_of(last, depth), span, records, count)
            first = last + 1
    return count


@helper
def _join_middle(
    stack: Array, source: Array, middle: int, span: tuple[int, int], records: Array, count: int
) -> int:
    """Join a run of a middle row with each version of the rows that link to it, in any segment."""
    key = field(stack, middle, KEY)
    for depth in range(len(stack)):
        rows, lists, stored = rows_in(stack, depth), lists_in(stack, depth), _stored(stack, depth)
        for ended in range(2 if len(stored) else 1):
            first_list = list_key(key, source[VIA_RELATION], ended, 0)
            start = end = seek(lists, first_list)
            while lists[end, LIST_KEY] <= first_list + 1:  # The next has the retractions.
                end += 1
            for entry in range(lists[start, LIST_START], lists[end, LIST_START]):
                position, in_run = entries_in(stack, depth)[entry, ENTRY_POSITION], True
                while in_run:
                    both = _overlap(span, _span(stack, depth, position, position))
                    handle = handle_of(position, depth)
                    count = _add(stack, source, handle, middle, both, records, count)
                    position -= 1
                    in_run = position >= 0 and run_goes_on(rows, stored, position)
    return count


@helper
def _add(
    stack: Array,
    source: Array,
    handle: int,
    middle: int,
    span: tuple[int, int],
    records: Array,
    count: int,
) -> int:
    """Add the record of a row and its middle row, unless it would never count."""
    row, via = _row(stack, handle), _row(stack, handle if middle == NO_HANDLE else middle)
    time, is_negative = row[TIME], row[TABLE] < 0
    if middle != NO_HANDLE:
        made, keep = via[TIME], source[VIA_KEEP]
        span = _overlap(span, (made, END if keep == END or made == NEVER else made + keep + 1))
        is_negative ^= via[TABLE] < 0
    since, until = span
    start = max(since, time)
    if start >= min(until, NEVER):
        return count
    first = second = NO_KEY
    if source[FIRST_SLOT] != ABSENT:
        first = (via if source[FIRST_IS_VIA] else row)[LINKS + source[FIRST_SLOT]]
        if first == NO_KEY:
            return count
    if source[SECOND_SLOT] != ABSENT:
        second = (via if source[SECOND_IS_VIA] else row)[LINKS + source[SECOND_SLOT]]
        if second == NO_KEY:
            return count
    if count < len(records):
        record = records[count]
        key = group_key(first, second) + ENDED * (until != END) + NEGATIVE * is_negative
        record[RECORD_KEY], record[RECORD_TIME], record[RECORD_HANDLE] = key, time, handle
        # No window reaches a row before its own time, so until then it needs no span.
        record[RECORD_SINCE], record[RECORD_UNTIL] = since if since > time else ALWAYS, until
    return count + 1


@helper
def _keeps_its_links(stack: Array, first: int) -> bool:
    """Say whether the top segment changes only the values of the row whose copies start here.

    What it retracts then cancels what it adds, however many rows link to this one.
    """
    rows = rows_in(stack, 0)
    last = _end_of_run(stack, 0, first)
    if rows[first, TABLE] >= 0 or rows[last + 1, KEY] != rows[first, KEY]:
        return False
    new_last = _end_of_run(stack, 0, last + 1)
    old, new = rows[last], rows[new_last]
    is_same = new[TABLE] >= 0 and new[TIME] == old[TIME] and rows[new_last + 1, KEY] != old[KEY]
    for column in range(LINKS, len(old)):
        is_same &= new[column] == old[column]
    return bool(is_same and _span(stack, 0, first, last) == _span(stack, 0, last + 1, new_last))


@helper
def _end_of_run(stack: Array, depth: int, position: int) -> int:
    """Return the last of the versions from this one on that have its time and its links."""
    rows, stored = rows_in(stack, depth), _stored(stack, depth)
    while run_goes_on(rows, stored, position):
        position += 1
    return position


@helper
def _span(stack: Array, depth: int, first: int, last: int) -> tuple[int, int]:
    """Return from when the version at `first` is read, and until when that at `last` is."""
    spans = spans_in(stack, depth, False)
    return (spans[first, SINCE], spans[last, UNTIL]) if len(spans) else (ALWAYS, END)


@inlined
def _row(stack: Array, handle: int) -> Array:
    row: Array = rows_in(stack, handle & DEPTH_MASK)[handle >> DEPTH_BITS]
    return row


@helper
def _overlap(one: tuple[int, int], other: tuple[int, int]) -> tuple[int, int]:
    return max(one[0], other[0]), min(one[1], other[1])


@inlined
def _stored(stack: Array, depth: int) -> Array:
    return spans_in(stack, depth, True)


@inlined
def _table(rows: Array, position: int) -> int:
    """Return the table of a row or of a retraction."""
    return int(max(rows[position, TABLE], ~rows[position, TABLE]))

"""Lists all rows of some tables by time, as a segment lists those that link to one parent.

The lists are derived from each segment and never stored. They make a stack of their own, which
`as_of` reads as it does any other, and whose handles are those of the graph's stack.
"""

from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from fewhop.core.graph.temporal.ordering import order_by_two
from fewhop.core.graph.temporal.packed import END, NO_KEY, TABLE, TIME
from fewhop.core.graph.temporal.segments import ENTRY_TIME, Segment, has_ended, list_key
from fewhop.core.graph.temporal.spans import run_goes_on
from fewhop.core.graph.temporal.stack import NO_STACK
from fewhop.core.graph.temporal.tables import Tables
from fewhop.core.jit import Array, frozen, kernel
from fewhop.core.schema.times import NEVER

WHOLE = NO_KEY
"""A table's list has this in place of a parent, and the table's number in place of a relation."""


class Listed(NamedTuple):
    """One segment with such lists in place of its own."""

    segment: Segment
    stack: Array
    """The stack of it and of those below it."""
    earliest: int
    """The time of its first entry, or NEVER if it has none."""


_listed: WeakKeyDictionary[Segment, dict[tuple[int, ...], Listed]] = WeakKeyDictionary()


def listed_whole(tables: Tables, numbers: tuple[int, ...], depth: int = 0) -> Listed:
    """Return the segment at `depth` with a list for each of the tables that have these `numbers`.

    It is kept for as long as the segment lives, which lies on the same others all that time.
    """
    segment = tables.segments[depth]
    of_segment = _listed.setdefault(segment, {})
    if numbers not in of_segment:
        is_lowest = depth == len(tables.segments) - 1
        below = NO_STACK if is_lowest else listed_whole(tables, numbers, depth + 1).stack
        own = _with_lists(segment, np.array(numbers, np.int64))
        earliest = int(own.entries[:, ENTRY_TIME].min(initial=NEVER))
        of_segment.setdefault(numbers, Listed(own, own.onto(below), earliest))
    return of_segment[numbers]


def _with_lists(segment: Segment, numbers: Array) -> Segment:
    rows = segment.content.rows
    keys = np.empty(len(segment), np.int64)
    _write_list_keys(frozen(rows), frozen(segment.content.spans), numbers, keys)
    positions = np.flatnonzero(keys != END)
    # The sort is stable and rows lie by key, so the entries of one time are ordered by key.
    positions = positions[order_by_two(keys[positions], rows[positions, TIME])]
    keys = np.append(keys[positions], END)
    starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    listed = replace(
        segment,
        lists=np.stack([keys[starts], starts], axis=1),
        entries=np.stack([rows[positions, TIME], positions], axis=1),
    )
    return listed.read_by(segment.index.spans) if segment.index else listed


@kernel
def _write_list_keys(rows: Array, spans: Array, numbers: Array, out: Array) -> None:
    """Write the key of the list that each row stands in, or END if it stands in none."""
    for position in range(len(out)):
        retracted = int(rows[position, TABLE] < 0)
        table = ~rows[position, TABLE] if retracted else rows[position, TABLE]
        out[position] = END
        for number in numbers:
            if number == table and not run_goes_on(rows, spans, position):
                out[position] = list_key(WHOLE, table, int(has_ended(spans, position)), retracted)

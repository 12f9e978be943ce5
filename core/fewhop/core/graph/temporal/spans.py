"""Tells which entries of a segment's lists count at a time, without looking at each of them.

An entry stands for a *run*: the versions of a row that follow each other with the same time and the
same links. So a change of a value adds no entry, and makes no list slower to read. Over the entries
lies a tree, in which each node has the bounds of the spans below it. Most nodes lie wholly inside
or wholly outside a time, and are passed in one step.

None of this is stored, and none of it is read as of a time after a segment's last change.
"""

from dataclasses import dataclass

import numpy as np

from fewhop.core.graph.temporal.packed import END, KEY, LINKS, SINCE, TABLE, TIME, UNTIL, Rows
from fewhop.core.jit import Array, frozen, helper, inlined, kernel
from fewhop.core.schema.times import ALWAYS, now

_FIRST_START, _LAST_START, _FIRST_END, _LAST_END, BOUNDS_WIDTH = range(5)
"""These are the columns of `SpanIndex.bounds`."""
_LEVEL_BITS = 4
"""A node has 2 to the power of this many nodes or entries below it."""
_NODE = 1 << _LEVEL_BITS
ENTRIES_PER_NODE = _NODE - 1
"""A tree needs room for one node for each so many entries."""
_NONE, _ALL, _SOME = range(3)


@dataclass(frozen=True, eq=False)
class SpanIndex:
    """The spans by which one segment is read."""

    spans: Array
    """The SINCE and UNTIL of each row, in the shape of `Rows.spans`."""
    entry_spans: Array
    """The SINCE and UNTIL of each entry's run, as int64 [entries, 2]."""
    bounds: Array
    """The nodes of the tree, a level after another and the lowest first. Only full ones exist."""
    last_change: int
    """The latest time at which a span starts or ends."""
    ahead: Array
    """The starts and ends that were ahead of the clock when this was made."""

    @classmethod
    def of(cls, content: Rows, positions: Array, spans: Array) -> "SpanIndex":
        """Index the entries that point to `positions` of `content`, whose rows have `spans`."""
        run_starts = np.empty(content.num_rows, np.int64)
        _start_runs(frozen(content.rows), frozen(content.spans), frozen(spans), run_starts)
        entry_spans = np.stack([run_starts[positions], spans[positions, UNTIL]], axis=1)
        bounds = np.empty((len(positions) // ENTRIES_PER_NODE, BOUNDS_WIDTH), np.int64)
        build_tree(entry_spans, bounds)
        moments = spans[:, : UNTIL + 1][spans[:, : UNTIL + 1] != END]
        last_change = int(moments.max(initial=ALWAYS))
        return cls(spans, entry_spans, bounds, last_change, ahead=moments[moments > now()])


@helper
def run_goes_on(rows: Array, spans: Array, position: int) -> bool:
    """Say whether the next row is the next version of this one, with the same time and links."""
    row, following = rows[position], rows[position + 1]
    if len(spans) == 0 or row[KEY] != following[KEY]:
        return False
    same = row[TABLE] == following[TABLE] and row[TIME] == following[TIME]
    for column in range(LINKS, len(row)):
        same &= row[column] == following[column]
    return bool(same and spans[position, UNTIL] == spans[position + 1, SINCE])


@helper
def count_holding(entry_spans: Array, bounds: Array, start: int, end: int, at: int) -> int:
    """Count the entries from `start` to before `end` whose spans hold the time `at`."""
    count = 0
    while start < end:
        size, holding = last_block(entry_spans, bounds, start, end, at)
        count, end = count + size * holding, end - size
    return count


@helper
def end_of_holding(entry_spans: Array, bounds: Array, start: int, end: int, at: int) -> int:
    """Move `end` back until the entry before it holds the time `at`, or else to `start`."""
    while start < end:
        size, holding = last_block(entry_spans, bounds, start, end, at)
        if holding:
            break
        end -= size
    return end


@inlined
def last_block(entry_spans: Array, bounds: Array, start: int, end: int, at: int) -> tuple[int, int]:
    """Find the largest node that ends a range of entries, and in which all or none hold `at`.

    Returns how many entries it has, and 1 if they hold or else 0. It may be just the last entry.
    """
    size = 1
    holding = _ALL if entry_spans[end - 1, SINCE] <= at < entry_spans[end - 1, UNTIL] else _NONE
    level_start, bits = 0, _LEVEL_BITS
    while end & ((1 << bits) - 1) == 0 and end - (1 << bits) >= start:
        if _holding(bounds[level_start + (end >> bits) - 1], at) != holding:
            break
        size = 1 << bits
        level_start, bits = level_start + (len(entry_spans) >> bits), bits + _LEVEL_BITS
    return size, holding


@inlined
def _holding(node: Array, at: int) -> int:
    if node[_LAST_START] <= at < node[_FIRST_END]:
        return _ALL
    return _NONE if at < node[_FIRST_START] or at >= node[_LAST_END] else _SOME


@kernel
def _start_runs(rows: Array, stored_spans: Array, spans: Array, out: Array) -> None:
    """Write, for each row, the SINCE that `spans` has for the first version of its run."""
    for position in range(len(out)):
        goes_on = position > 0 and run_goes_on(rows, stored_spans, position - 1)
        out[position] = out[position - 1] if goes_on else spans[position, SINCE]


@kernel
def build_tree(entry_spans: Array, bounds: Array) -> None:
    """Fill in `bounds`, which has room for all levels."""
    below, level_start, num_nodes = -1, 0, len(entry_spans) >> _LEVEL_BITS
    while num_nodes:
        for index in range(num_nodes):
            node = bounds[level_start + index]
            node[_FIRST_START], node[_LAST_START] = END, ALWAYS
            node[_FIRST_END], node[_LAST_END] = END, ALWAYS
            for child in range(index * _NODE, (index + 1) * _NODE):
                if below < 0:
                    first_start = last_start = entry_spans[child, SINCE]
                    first_end = last_end = entry_spans[child, UNTIL]
                else:
                    first_start, last_start, first_end, last_end = bounds[below + child]
                node[_FIRST_START] = min(node[_FIRST_START], first_start)
                node[_LAST_START] = max(node[_LAST_START], last_start)
                node[_FIRST_END] = min(node[_FIRST_END], first_end)
                node[_LAST_END] = max(node[_LAST_END], last_end)
        below, level_start = level_start, level_start + num_nodes
        num_nodes >>= _LEVEL_BITS

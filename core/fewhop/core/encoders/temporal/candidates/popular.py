"""The items that are popular lately, from a sample of the events of the last horizon.

Time is cut into ticks, and the sample is of the events before the present tick. So the list is the
same for all rows, and is made again only when a tick ends or an earlier event changes.
"""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from fewhop.core.encoders.temporal.candidates.definitions import PLACES
from fewhop.core.encoders.temporal.candidates.frontier import (
    follow,
    frontier_in,
    new_frontiers,
    pop,
    start_popping,
    take,
)
from fewhop.core.encoders.temporal.plan import CHILD, FOREVER, KEEP, Plan
from fewhop.core.encoders.temporal.summaries import Past, PastFields, Seed, past_of
from fewhop.core.graph.temporal.as_of import new_cursor, open_list
from fewhop.core.graph.temporal.packed import NO_KEY
from fewhop.core.graph.temporal.segments import Segment
from fewhop.core.graph.temporal.tables import Tables
from fewhop.core.graph.temporal.whole_tables import WHOLE, listed_whole
from fewhop.core.jit import Array, kernel
from fewhop.core.schema.times import ALWAYS

_TICKS_PER_HORIZON = 28
_STRETCHES, _PER_STRETCH = 8, 1_024
"""The sample has the latest so many events of each of so many stretches of the horizon."""
_LISTS_KEPT = 64


class Events(NamedTuple):
    """Where a ranking's events lie in a graph."""

    listed: tuple[int, ...]
    """The stored numbers of their table, and then of the items' if its newest rows are wanted."""
    relation: int
    """The number of their link to the items, in the plan."""
    horizon: int


class _Moment(NamedTuple):
    """All that a list depends on, beside the segments."""

    events: Events
    plan: Plan
    tick: int
    at: int


_lists: WeakKeyDictionary[Segment, dict[_Moment, tuple[Array, Array]]] = WeakKeyDictionary()


def popular_items(tables: Tables, plan: Plan, events: Events, at: int) -> tuple[Array, Array]:
    """Return the keys of the popular items as of a time, and their shares, the largest first."""
    length = max(events.horizon // _TICKS_PER_HORIZON, 1)
    tick, depth, lowest = at - at % length, 0, len(tables.segments) - 1
    while depth < lowest and listed_whole(tables, events.listed, depth).earliest >= tick:
        depth += 1
    # After the last change to the segments that matter, every time reads the same of them.
    changes = (each.index.last_change for each in tables.segments[depth:] if each.index)
    moment = _Moment(events, plan, tick, at=min(at, max(changes, default=ALWAYS)))
    kept = _lists.setdefault(tables.segments[depth], {})
    if (found := kept.get(moment)) is None:
        if len(kept) >= _LISTS_KEPT:
            kept.clear()
        keep = int(plan.tables[plan.relations[events.relation, CHILD], KEEP])
        since = ALWAYS if keep == FOREVER else tick + length - keep
        found = kept[moment] = _counted(tables, moment, since, at)
    return found


def _counted(tables: Tables, moment: _Moment, since: int, at: int) -> tuple[Array, Array]:
    events = moment.events
    stack = listed_whole(tables, events.listed).stack
    keys, shares = np.empty(PLACES, np.int64), np.empty(PLACES)
    count = _count(
        past_of(tables, moment.plan),
        stack,
        new_cursor(stack),
        (events.listed[0], events.relation, events.horizon, since, moment.tick, at),
        new_frontiers(2, _STRETCHES * _PER_STRETCH),
        keys,
        shares,
    )
    return keys[:count], shares[:count]


@kernel
def _count(
    fields: PastFields,
    stack: Array,
    cursor: Array,
    numbers: tuple[int, ...],
    room: tuple[Array, Array],
    keys: Array,
    shares: Array,
) -> int:
    """Fill in `keys` and `shares`, and return how many items there are."""
    past, (table, relation, horizon, since, tick, at) = Past(*fields), numbers
    events, items = frontier_in(room[0], room[1], 0), frontier_in(room[0], room[1], 1)
    seed, taken, end = Seed(NO_KEY, tick, horizon), 0, tick
    for stretch in range(_STRETCHES):
        # The last reaches back without end, so that a quiet horizon still gives a list.
        is_last = stretch == _STRETCHES - 1
        start = since if is_last else max(end - horizon // _STRETCHES, since)
        count = open_list(stack, WHOLE, table, start, end - 1, at, cursor) if start < end else 0
        if count:
            weight = 1.0 if is_last else max(count / _PER_STRETCH, 1.0)
            taken = take(stack, cursor, _PER_STRETCH, weight, seed, events, taken)
        end = start
    count, total = follow(past, relation, taken, seed, events, taken, items), 0.0
    for position in range(count):
        total += items.weights[position]
    start_popping(items, count)
    for place in range(min(count, len(keys))):
        position = pop(items, count - place)
        keys[place], shares[place] = items.keys[position], items.weights[position] / total
    return min(count, len(keys))

"""The kernel that runs a ranking's walks for some rows, and merges what they find."""

from typing import NamedTuple

import numpy as np

from fewhop.core.encoders.temporal.candidates.definitions import (
    EVENTS,
    MOST_ROWS,
    PAST,
    PLACES,
    POPULAR,
    ROW,
)
from fewhop.core.encoders.temporal.candidates.frontier import (
    Frontier,
    add,
    follow,
    forget_keys,
    frontier_in,
    new_frontiers,
    pop,
    position_of,
    start_popping,
    step_back,
    take,
)
from fewhop.core.encoders.temporal.plan import FOREVER
from fewhop.core.encoders.temporal.summaries import Past, PastFields, Seed, seed_of
from fewhop.core.graph.temporal.as_of import new_cursor, open_list
from fewhop.core.graph.temporal.packed import SINCE, TIME
from fewhop.core.graph.temporal.stack import (
    DEPTH_BITS,
    DEPTH_MASK,
    NO_HANDLE,
    expect,
    field,
    find,
    rows_in,
    spans_in,
)
from fewhop.core.graph.temporal.whole_tables import WHOLE
from fewhop.core.jit import Array, helper, kernel
from fewhop.core.schema.times import ALWAYS, NEVER

START, START_TABLE, START_KEEP, END_OF_HOPS = range(4)
"""These are the columns of `Program.walks`. A walk that starts at a table's latest rows has the
stored number of that table, and how far back its rows are read."""
RELATION, LATEST, ORIGINS = range(3)
"""These are the columns of `Program.hops`."""
_LATEST_OF_TABLE = 64


class Program(NamedTuple):
    """The walks as the kernel reads them."""

    walks: Array
    hops: Array
    chances: Array
    """What each walk adds to the priority of the item at each place, as [walks, PLACES]."""


def fill_candidates(
    past: PastFields,
    program: Program,
    listed: Array,
    popular: tuple[Array, Array],
    seeds: Array,
    *,
    horizon: int,
    only_new: bool,
    excluded: Array,
    are_given: bool,
    out: tuple[Array, Array, Array],
) -> None:
    """Write each seed's candidates, how many they are, and their `Pairs.walks` into `out`.

    The candidates are there already if they `are_given`. `listed` is the stack of whole tables.
    """
    num_walks, (items, _, _) = len(program.walks), out
    most_merged = max(num_walks * PLACES + only_new * MOST_ROWS, items.shape[1])
    _fill(
        past,
        tuple(program),
        (listed, new_cursor(listed), *popular),
        (
            *new_frontiers(2 + num_walks, MOST_ROWS),
            *new_frontiers(1, 1 << most_merged.bit_length()),
        ),
        (seeds, excluded, np.empty(num_walks, np.int64)),
        (horizon, int(only_new), int(are_given)),
        out,
    )


@kernel
def _fill(
    fields: PastFields,
    program: tuple[Array, ...],
    of_tables: tuple[Array, ...],
    room: tuple[Array, ...],
    asked: tuple[Array, ...],
    options: tuple[int, ...],
    out: tuple[Array, ...],
) -> None:
    """The frontier that has a walk's number holds what it found, and the two last are spare."""
    past, (walks, hops, chances), (seeds, excluded, sizes) = Past(*fields), program, asked
    (horizon, only_new, are_given), (items, counts, weighed) = options, out
    merged = frontier_in(room[2], room[3], 0)
    for number in range(len(seeds)):
        seed = seed_of(past, seeds, number, horizon)
        for walk in range(len(walks)):
            most = MOST_ROWS if walk == 0 and only_new else PLACES
            sizes[walk] = _walk(past, walks, hops, walk, of_tables, seed, room, sizes[0], most)
        count = items.shape[1]
        if not are_given:
            forget_keys(merged)
            count = 0
            for walk in range(len(walks)):
                keys = frontier_in(room[0], room[1], walk).keys
                for place in range(sizes[walk]):
                    chance = -np.inf if walk == 0 and only_new else chances[walk, place]
                    count = add(merged, count, keys[place], chance)
            for key in excluded:
                position = position_of(merged, key)
                if position >= 0:
                    merged.weights[position] = -np.inf
            count = _choose(past, merged, count, seed, items[number])
        counts[number] = count
        forget_keys(merged)
        for position in range(count):
            add(merged, position, items[number, position], 0.0)
        for walk in range(len(walks)):
            found = frontier_in(room[0], room[1], walk)
            for place in range(min(sizes[walk], PLACES)):
                position = position_of(merged, found.keys[place])
                if position >= 0:
                    weighed[number, position, 2 * walk] = found.weights[place]
                    weighed[number, position, 2 * walk + 1] = place


@helper
def _walk(
    past: Past,
    walks: Array,
    hops: Array,
    number: int,
    of_tables: tuple[Array, ...],
    seed: Seed,
    room: tuple[Array, ...],
    num_past: int,
    most: int,
) -> int:
    """Run one walk, put its heaviest items in its frontier in their order, and count them."""
    listed, cursor, popular_keys, popular_shares = of_tables
    walk, found = walks[number], frontier_in(room[0], room[1], number)
    rows = frontier_in(room[0], room[1], len(walks))
    spare = frontier_in(room[0], room[1], len(walks) + 1)
    if walk[START] == POPULAR:
        return _copy(popular_keys, popular_shares, len(popular_keys), found)
    if walk[START] == PAST:
        own = frontier_in(room[0], room[1], 0)
        count = _copy(own.keys, own.weights, min(num_past, PLACES), rows)
    elif walk[START] == ROW:
        rows.keys[0], rows.handles[0], rows.weights[0], count = seed.key, NO_HANDLE, 1.0, 1
    else:
        since = ALWAYS if walk[START_KEEP] == FOREVER else seed.time - walk[START_KEEP]
        count = open_list(listed, WHOLE, walk[START_TABLE], since, seed.time, seed.time, cursor)
        latest = _LATEST_OF_TABLE if walk[START] == EVENTS else PLACES
        count = take(listed, cursor, latest, 1.0, seed, rows, 0) if count else 0
    for line in range(walks[number - 1, END_OF_HOPS] if number else 0, walk[END_OF_HOPS]):
        relation, latest, origins = hops[line, RELATION], hops[line, LATEST], hops[line, ORIGINS]
        if latest:
            count = step_back(past, relation, origins, latest, seed, rows, count, spare)
        else:
            count = follow(past, relation, origins, seed, rows, count, spare)
        rows, spare = spare, rows
    start_popping(rows, count)
    for place in range(min(count, most)):
        position = pop(rows, count - place)
        found.keys[place], found.weights[place] = rows.keys[position], rows.weights[position]
    return min(count, most)


@helper
def _copy(keys: Array, weights: Array, count: int, out: Frontier) -> int:
    for position in range(count):
        out.keys[position], out.weights[position] = keys[position], weights[position]
        out.handles[position] = NO_HANDLE
    return count


@helper
def _choose(past: Past, merged: Frontier, count: int, seed: Seed, out: Array) -> int:
    """Fill `out` with the items of the highest priority that may be offered, and count them."""
    start_popping(merged, count)
    expected, rows = max(count - len(out), 0), rows_in(past.stack, len(past.stack) - 1)
    for left in range(count, expected, -1):
        merged.order[left - 1] = pop(merged, left)
    for position in merged.order[expected:count]:
        expect(rows, merged.keys[position])
    chosen = 0
    for left in range(count, 0, -1):
        position = merged.order[left - 1] if left > expected else pop(merged, left)
        if chosen == len(out) or merged.weights[position] == -np.inf:
            break
        key = merged.keys[position]
        if key != seed.key and not _is_removed(past, key, seed):
            out[chosen] = key
            chosen += 1
    return chosen


@helper
def _is_removed(past: Past, key: int, seed: Seed) -> bool:
    """Say whether an item's row has been removed. It has not if only links have ever named it."""
    handle = find(past.stack, key, seed.time)
    if handle == NO_HANDLE or field(past.stack, handle, TIME) != NEVER:
        return False
    spans = spans_in(past.stack, handle & DEPTH_MASK, True)
    return len(spans) > 0 and spans[handle >> DEPTH_BITS, SINCE] != ALWAYS

"""The weighted rows that a walk has reached, and the steps that lead from them to the next.

As in the push on a plain graph, and in Pixie (Eksombatchai et al., 2018), the heaviest rows go on
first, and the work is bounded whatever the degrees are. Nothing is drawn at random, and ties go by
key, so a walk does not depend on how rows are divided among segments.
"""

from typing import NamedTuple

import numpy as np

from fewhop.core.encoders.temporal.plan import CHILD
from fewhop.core.encoders.temporal.summaries import Past, Seed, known_row, link_of, open_children
from fewhop.core.graph.temporal.as_of import take_latest
from fewhop.core.graph.temporal.packed import KEY, NO_KEY, TIME
from fewhop.core.graph.temporal.stack import NO_HANDLE, expect, field, lists_in
from fewhop.core.jit import Array, helper, inlined
from fewhop.core.schema.times import ALWAYS

_KEYS, _HANDLES, _ORDER, _SLOTS = range(4)
_LINES = _SLOTS + 2
_EMPTY = -1


class Frontier(NamedTuple):
    """Room for some distinct rows, whose number the caller keeps."""

    keys: Array
    handles: Array
    """NO_HANDLE stands for a row that has not been looked up."""
    weights: Array
    order: Array
    """A heap of the rows' positions, which `start_popping` makes."""
    slots: Array
    """A hash table of the rows' positions, by their keys."""


def new_frontiers(count: int, rows: int) -> tuple[Array, Array]:
    """Return the two arrays that `frontier_in` divides. `rows` must be a power of two."""
    return np.empty((count, _LINES * rows), np.int64), np.empty((count, rows))


@inlined
def frontier_in(whole: Array, weights: Array, number: int) -> Frontier:
    own, rows = whole[number], weights.shape[1]
    return Frontier(
        keys=own[_KEYS * rows : _HANDLES * rows],
        handles=own[_HANDLES * rows : _ORDER * rows],
        weights=weights[number],
        order=own[_ORDER * rows : _SLOTS * rows],
        slots=own[_SLOTS * rows :],
    )


# Rows by key


@helper
def forget_keys(rows: Frontier) -> None:
    """Empty the hash table, which must be done before the first `add`."""
    for slot in range(len(rows.slots)):
        rows.slots[slot] = _EMPTY


@inlined
def _slot_of(rows: Frontier, key: int) -> int:
    mask = len(rows.slots) - 1
    slot = key & mask  # Keys are hashes already.
    while rows.slots[slot] != _EMPTY and rows.keys[rows.slots[slot]] != key:
        slot = (slot + 1) & mask
    return slot


@inlined
def position_of(rows: Frontier, key: int) -> int:
    """Return the position at which a key was added, or a negative number."""
    return int(rows.slots[_slot_of(rows, key)])


@inlined
def add(rows: Frontier, count: int, key: int, weight: float) -> int:
    """Add a weight to a row, which may be new. Returns how many rows there now are."""
    slot = _slot_of(rows, key)
    if rows.slots[slot] == _EMPTY:
        rows.slots[slot], rows.keys[count] = count, key
        rows.handles[count], rows.weights[count] = NO_HANDLE, 0.0
        count += 1
    rows.weights[rows.slots[slot]] += weight
    return count


# Rows by weight


@helper
def start_popping(rows: Frontier, count: int) -> None:
    """Make the heap that `pop` takes from."""
    for position in range(count):
        rows.order[position] = position
    for top in range(count // 2 - 1, -1, -1):
        _sift(rows, top, rows.order[top], count)


@helper
def pop(rows: Frontier, left: int) -> int:
    """Take the heaviest row's position from a heap of `left` rows. Its last place is then free."""
    heaviest: int = rows.order[0]
    _sift(rows, 0, rows.order[left - 1], left - 1)
    return heaviest


@inlined
def _sift(rows: Frontier, place: int, position: int, count: int) -> None:
    """Put a position at its place in the heap, or further down."""
    order = rows.order
    while 2 * place + 1 < count:
        child = 2 * place + 1
        child += child + 1 < count and _goes_before(rows, order[child + 1], order[child])
        if _goes_before(rows, position, order[child]):
            break
        order[place], place = order[child], child
    order[place] = position


@inlined
def _goes_before(rows: Frontier, one: int, other: int) -> bool:
    ours, theirs = rows.weights[one], rows.weights[other]
    return bool((ours > theirs) | ((ours == theirs) & (rows.keys[one] < rows.keys[other])))


# Steps


@helper
def take(
    stack: Array, cursor: Array, most: int, weight: float, seed: Seed, out: Frontier, count: int
) -> int:
    """Append a cursor's latest rows to the `count` in `out`, and return how many there now are.

    A row that is as old as the seed's unit of time gets half of `weight`.
    """
    handles = out.handles[count : count + most]
    for handle in handles[: take_latest(stack, cursor, handles)]:
        key, time = field(stack, handle, KEY), field(stack, handle, TIME)
        if key != seed.key:
            age = 0.0 if time == ALWAYS else (seed.time - time) / seed.unit
            out.keys[count], out.handles[count] = key, handle
            out.weights[count] = weight / (1 + age)
            count += 1
    return count


@helper
def step_back(
    past: Past,
    relation: int,
    origins: int,
    latest: int,
    seed: Seed,
    rows: Frontier,
    count: int,
    out: Frontier,
) -> int:
    """Go from the heaviest `origins` to the `latest` rows that link to each, and count those.

    A row with many children says little about each, so they get less of its weight.
    """
    start_popping(rows, count)
    last, taken = max(count - origins, 0), 0
    for left in range(count, last, -1):
        rows.order[left - 1] = pop(rows, left)
    lists = lists_in(past.stack, len(past.stack) - 1)
    for origin in rows.order[last:count]:
        expect(lists, rows.keys[origin])
    for left in range(count, last, -1):
        origin = rows.order[left - 1]
        children = open_children(past, rows.keys[origin], relation, seed)
        if children:
            weight = rows.weights[origin] / np.sqrt(children)
            taken = take(past.stack, past.cursor, latest, weight, seed, out, taken)
        if taken == len(out.keys):
            break
    return taken


@helper
def follow(
    past: Past, relation: int, origins: int, seed: Seed, rows: Frontier, count: int, out: Frontier
) -> int:
    """Go from the heaviest `origins` to the rows that they link to, and count those."""
    if count > origins:
        start_popping(rows, count)
    forget_keys(out)
    reached = 0
    for turn in range(min(count, origins)):
        origin = pop(rows, count - turn) if count > origins else turn
        handle = rows.handles[origin]
        if handle == NO_HANDLE:
            handle = known_row(past, rows.keys[origin], past.relations[relation, CHILD], seed)
        key = link_of(past, handle, relation)
        if key not in (NO_KEY, seed.key):
            reached = add(out, reached, key, rows.weights[origin])
    return reached

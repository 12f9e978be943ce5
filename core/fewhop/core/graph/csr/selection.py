"""Chooses a few nodes around each seed, and finds the edges among them, in bounded time."""

from typing import NamedTuple

import numpy as np

from fewhop.core.graph.csr.hops import Hops, sample_start
from fewhop.core.graph.csr.layers import Layers, neighbors, node_hash
from fewhop.core.graph.csr.ppr import Scratch, push, strongest
from fewhop.core.graph.csr.splice import first_not_below
from fewhop.core.jit import Array, kernel

MAX_MEMBERS = 64
_SCAN = 8  # a list this many times as long as the members is searched, and not read


class Members(NamedTuple):
    """Each is [seeds, budget], with the seed first."""

    rows: Array  # int32
    distances: Array  # int8: hops from the seed among the members, or -1 for a place not used
    links: Array  # uint64: a bit for each member that is a neighbour; 0 at the last distance

    def hops(self, depth: int) -> Hops:
        """The seeds' subgraphs side by side, so a node stands once in each that it is in."""
        count = np.count_nonzero(self.distances >= 0)
        rows, indptr = np.empty(count, np.int32), np.zeros(count + 1, np.int64)
        indices = np.empty(int(np.bitwise_count(self.links).sum()), np.int32)
        within, places = np.empty(depth + 1, np.int64), np.empty_like(self.rows)
        _lay_out(*self, places, rows, within, indptr, indices)
        return Hops(rows, within.tolist(), indptr[: within[max(depth - 1, 0)] + 1], indices)


@kernel
def choose(
    graph: Layers,
    seeds: Array,
    depth: int,
    alpha: float,
    epsilon: float,
    scratch: Scratch,
    rows: Array,
    distances: Array,
    links: Array,
) -> None:
    """By a push, or by fan-out if `epsilon` is 0."""
    for at in range(len(seeds)):
        rows[at, 0], count = seeds[at], 1
        if depth > 0 and epsilon > 0:
            count = strongest(
                push(graph, seeds[at], alpha, epsilon, scratch), alpha, scratch, rows[at]
            )
        elif depth > 0:
            count = _fan_out(graph, depth, scratch.slots, rows[at])
        _link(graph, depth, scratch.slots, rows[at, :count], distances[at], links[at])


@kernel
def _fan_out(graph: Layers, depth: int, slots: Array, out: Array) -> int:
    """Each hop gets an even share of what is left of the budget, and each node of its share."""
    start, count = 0, 1
    slots[out[0]] = 1
    for hop in range(depth):
        end = count
        limit = count - (count - len(out)) // (depth - hop)
        for at in range(start, end):
            around, share = neighbors(graph, out[at]), -((count - limit) // (end - at))
            first, stop = sample_start(graph, out[at], len(around), 0), count + share
            for step in range(min(len(around), share + count)):
                row = around[(first + step) % len(around)]
                if slots[row] == 0 and count < stop:
                    out[count], slots[row] = row, 1
                    count += 1
        start = end
    for row in out[:count]:
        slots[row] = 0
    return count


@kernel
def _link(
    graph: Layers, depth: int, slots: Array, rows: Array, distances: Array, links: Array
) -> None:
    for at in range(len(distances)):
        distances[at], links[at] = -1 if at else 0, 0
    for at in range(len(rows)):
        slots[rows[at]] = at + 1
    for distance in range(depth):
        for at in range(len(rows)):
            if distances[at] != distance:
                continue
            around, bits = neighbors(graph, rows[at]), np.uint64(0)
            if len(around) <= _SCAN * len(rows):
                for row in around:
                    if slots[row]:
                        bits |= np.uint64(1) << np.uint64(slots[row] - 1)
            else:
                for other in range(len(rows)):
                    place = first_not_below(graph, around, node_hash(graph, rows[other]))
                    if place < len(around) and around[place] == rows[other]:
                        bits |= np.uint64(1) << np.uint64(other)
            links[at] = bits
            for other in range(len(rows)):
                if (bits >> np.uint64(other)) & np.uint64(1) and distances[other] < 0:
                    distances[other] = distance + 1
    for row in rows:
        slots[row] = 0


@kernel
def _lay_out(
    members: Array,
    distances: Array,
    links: Array,
    places: Array,
    rows: Array,
    within: Array,
    indptr: Array,
    indices: Array,
) -> None:
    count, edges = 0, 0
    for distance in range(len(within)):
        for seed in range(len(members)):
            for at in range(members.shape[1]):
                if distances[seed, at] == distance:
                    rows[count], places[seed, at] = members[seed, at], count
                    count += 1
        within[distance] = count
    for distance in range(len(within) - 1):
        for seed in range(len(members)):
            for at in range(members.shape[1]):
                if distances[seed, at] == distance:
                    for other in range(members.shape[1]):
                        if (links[seed, at] >> np.uint64(other)) & np.uint64(1):
                            indices[edges] = places[seed, other]
                            edges += 1
                    indptr[places[seed, at] + 1] = edges

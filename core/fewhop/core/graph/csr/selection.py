"""Chooses a few nodes around each seed, and finds the edges among them, in bounded time.

A seed and the nodes chosen for it are its *members*, and the result is their induced subgraph.
"""

from typing import NamedTuple

import numpy as np

from fewhop.core.graph.csr.hops import Hops, sample_start
from fewhop.core.graph.csr.layers import Layers, neighbors, node_hash
from fewhop.core.graph.csr.ppr import Scratch, push, strongest
from fewhop.core.graph.csr.splice import first_not_below
from fewhop.core.jit import Array, inlined, kernel

MAX_MEMBERS = 64
"""A member's links are the bits of one uint64."""
BY_FAN_OUT = 0.0
"""Given this for ε, `choose` runs no push."""
_UNUSED = -1
_LONGEST_SCAN = 8
"""A list of neighbours that is more times as long as the members is searched, and not read."""


class Members(NamedTuple):
    """The members of each seed. Each array is [seeds, budget], with the seed first."""

    rows: Array
    """The row of each member, as int32."""
    distances: Array
    """Its hops from the seed by way of other members as int8, or -1 for a place that is unused."""
    links: Array
    """A uint64 with a bit for each member that is its neighbour. At the last distance it is 0."""

    def hops(self, depth: int) -> Hops:
        """Return the seeds' subgraphs side by side, so a node stands once in each that it is in."""
        count = np.count_nonzero(self.distances != _UNUSED)
        rows, indptr = np.empty(count, np.int32), np.zeros(count + 1, np.int64)
        indices = np.empty(int(np.bitwise_count(self.links).sum()), np.int32)
        within, numbers = np.empty(depth + 1, np.int64), np.empty_like(self.rows)
        _lay_out(self.rows, self.distances, self.links, numbers, rows, within, indptr, indices)
        with_edges = within[max(depth - 1, 0)]
        return Hops(rows, within.tolist(), indptr[: with_edges + 1], indices)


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
    """Fill in `rows`, `distances` and `links` as `Members` has them, up to `depth` hops away.

    The members are the nodes with the most personalized PageRank, or with BY_FAN_OUT a sample.
    """
    for index in range(len(seeds)):
        members, count = rows[index], 1
        members[0] = seeds[index]
        if depth > 0 and epsilon == BY_FAN_OUT:
            count = _fan_out(graph, depth, scratch.slots, members)
        elif depth > 0:
            touched = push(graph, seeds[index], alpha, epsilon, scratch)
            count = strongest(touched, alpha, scratch, members)
        _link(graph, depth, scratch.slots, members[:count], distances[index], links[index])


@kernel
def _fan_out(graph: Layers, depth: int, slots: Array, members: Array) -> int:
    """Fill `members` breadth first from the seed at its start, and return how many there are.

    Each hop gets an even share of the places that are left, and each node of its hop's.
    """
    hop_start, count = 0, 1
    slots[members[0]] = 1
    for hop in range(depth):
        hop_end = count
        hop_limit = count + _divided_up(len(members) - count, depth - hop)
        for index in range(hop_start, hop_end):
            around = neighbors(graph, members[index])
            limit = count + _divided_up(hop_limit - count, hop_end - index)
            first = sample_start(graph, members[index], len(around), 0)
            # At most `count` of the neighbours are members already, so `limit` steps are enough.
            for step in range(min(len(around), limit)):
                row = around[(first + step) % len(around)]
                if slots[row] == 0 and count < limit:
                    members[count], slots[row] = row, 1
                    count += 1
        hop_start = hop_end
    for row in members[:count]:
        slots[row] = 0
    return count


@kernel
def _link(
    graph: Layers, depth: int, slots: Array, members: Array, distances: Array, links: Array
) -> None:
    """Fill in one seed's `distances` and `links`, by a breadth-first search among its `members`."""
    for member in range(len(distances)):
        distances[member], links[member] = _UNUSED, 0
    distances[0] = 0
    for member in range(len(members)):
        slots[members[member]] = member + 1
    for distance in range(depth):
        for member in range(len(members)):
            if distances[member] != distance:
                continue
            around, bits = neighbors(graph, members[member]), np.uint64(0)
            if len(around) <= _LONGEST_SCAN * len(members):
                for row in around:
                    if slots[row]:
                        bits |= _bit(slots[row] - 1)
            else:
                for other in range(len(members)):
                    place = first_not_below(graph, around, node_hash(graph, members[other]))
                    if place < len(around) and around[place] == members[other]:
                        bits |= _bit(other)
            links[member] = bits
            for other in range(len(members)):
                if bits & _bit(other) and distances[other] == _UNUSED:
                    distances[other] = distance + 1
    for row in members:
        slots[row] = 0


@kernel
def _lay_out(
    members: Array,
    distances: Array,
    links: Array,
    numbers: Array,
    rows: Array,
    within: Array,
    indptr: Array,
    indices: Array,
) -> None:
    """Turn the arrays of `Members` into those of `Hops`. `numbers` is room to number members."""
    num_seeds, budget = members.shape
    count, num_edges = 0, 0
    for distance in range(len(within)):
        for seed in range(num_seeds):
            for member in range(budget):
                if distances[seed, member] == distance:
                    rows[count], numbers[seed, member] = members[seed, member], count
                    count += 1
        within[distance] = count
    for distance in range(len(within) - 1):
        for seed in range(num_seeds):
            for member in range(budget):
                if distances[seed, member] == distance:
                    for other in range(budget):
                        if links[seed, member] & _bit(other):
                            indices[num_edges] = numbers[seed, other]
                            num_edges += 1
                    indptr[numbers[seed, member] + 1] = num_edges


@inlined
def _bit(member: int) -> np.uint64:
    return np.uint64(1) << np.uint64(member)


@inlined
def _divided_up(amount: int, parts: int) -> int:
    """Divide, and round up."""
    return -(-amount // parts)

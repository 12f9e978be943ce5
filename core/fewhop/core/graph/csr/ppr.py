"""Personalized PageRank by forward push."""

import threading
from typing import NamedTuple

import numpy as np

from fewhop.core.graph.csr.layers import Layers, neighbors, node_hash, prefetch_span, span
from fewhop.core.graph.csr.scratch import slots
from fewhop.core.graph.csr.splice import first_not_below
from fewhop.core.jit import Array, kernel, prefetch, unsigned

HUB_SHARE = 0.1
"""A seed of more than 1/ε neighbours takes its first step over HUB_SHARE/ε of them."""

_PREFETCH_DISTANCE = 16
_MARGIN, _SPARE = 1.2, 16
"""Buffers are that many times their bound and this much more, for a hub's step and for rounding."""
_local = threading.local()


class Scratch(NamedTuple):
    """One thread's buffers for a push, which also hold its result.

    The nodes that it touches are numbered as it reaches them, from 0 for the seed.
    """

    slots: Array  # int32 [rows]: one more than a node's number, or 0 if it has none
    rows: Array  # int32 [touched]
    estimate: Array  # float32 [touched]: p
    residual: Array  # float32 [touched]: r
    threshold: Array  # float32 [touched]: ε times the degree
    wave: Array  # int32 [edges]: the numbers of the nodes to push next
    ends: Array  # int32 [edges]: the far end of each edge of the wave
    shares: Array  # float32 [edges]: the mass that crosses it


def scratch_for(rows: int, alpha: float, epsilon: float) -> Scratch:
    """Return this thread's buffers, large enough for any push on a graph of so many `rows`."""
    # Nearly every call is like the one before it, and then there is nothing to work out.
    scratch: Scratch | None = getattr(_local, "scratch", None)
    if scratch is None or _local.walk != (alpha, epsilon) or len(scratch.slots) < rows:
        scratch = _large_enough(scratch, rows, alpha, epsilon)
        _local.scratch, _local.walk = scratch, (alpha, epsilon)
    return scratch


def _large_enough(scratch: Scratch | None, rows: int, alpha: float, epsilon: float) -> Scratch:
    """Return `scratch` if it has room for such a push, and else new buffers that are no smaller."""
    # A push of u takes at least α·ε·d(u) from a total mass of 1, which bounds the nodes touched.
    # Each node of one wave holds at least ε·d(u), which bounds the edges of a wave.
    numbering = slots(rows)
    touched = min(int(_MARGIN / (alpha * epsilon)), len(numbering)) + _SPARE
    edges = int(_MARGIN / epsilon) + _SPARE + _PREFETCH_DISTANCE
    if scratch is not None:
        if (
            scratch.slots is numbering
            and len(scratch.rows) >= touched
            and len(scratch.ends) >= edges
        ):
            return scratch
        touched, edges = max(touched, len(scratch.rows)), max(edges, len(scratch.ends))
    return Scratch(
        slots=numbering,
        rows=np.empty(touched, np.int32),
        estimate=np.empty(touched, np.float32),
        residual=np.empty(touched, np.float32),
        threshold=np.empty(touched, np.float32),
        wave=np.empty(edges, np.int32),
        ends=np.empty(edges, np.int32),
        shares=np.empty(edges, np.float32),
    )


@kernel
def push(graph: Layers, seed: int, alpha: float, epsilon: float, scratch: Scratch) -> int:
    """Approximate the personalized PageRank π of `seed` (Andersen, Chung and Lang, 2006).

    The seed starts with a residual of 1. While a node u has r(u) ≥ ε·d(u), it is pushed:

        p(u) += α·r(u),    r(v) += (1 − α)·r(u)/d(u) for each neighbour v,    r(u) = 0

    Returns how many nodes it touched, and leaves their rows, estimates p and residuals r at the
    start of `scratch`, the seed first. Unless the seed has more than 1/ε neighbours,
    0 ≤ π(v) − p(v) ≤ ε·d(v) for every v. It reads O(1/(α·ε)) edges on any graph.

    Nodes are pushed a wave at a time, in flat loops with no branch on the data: the time goes on
    cache misses, and those overlap only while the processor can see ahead. That is why a loop may
    write a value in any case, and then advance by a condition that counts as 0 or 1.
    """
    slots, rows, estimate, residual, threshold, wave, ends, shares = scratch
    teleport, tolerance = np.float32(alpha), np.float32(epsilon)

    # Push the seed.
    first = neighbors(graph, seed)
    rows[0], residual[0], threshold[0] = seed, 0, tolerance * np.float32(len(first))
    if len(first) == 0:
        estimate[0] = 1
        return 1
    slots[seed], estimate[0], touched = 1, teleport, 1
    num_edges, start = len(first), 0
    if threshold[0] > 1:
        # Take the neighbours that follow the seed's own hash. A new edge changes one at most.
        num_edges = max(int(HUB_SHARE / epsilon), 1)
        start = first_not_below(graph, first, node_hash(graph, seed))
    for edge in range(num_edges):
        ends[edge] = first[(start + edge) % len(first)]
        shares[edge] = (1 - teleport) / num_edges

    while num_edges > 0:
        # Number the nodes that the wave's edges reach, and turn `ends` from rows into numbers.
        first_new = touched
        for edge in range(num_edges):
            row = unsigned(ends[edge])
            slot = slots[row]
            prefetch(slots, ends[unsigned(edge + _PREFETCH_DISTANCE)])
            rows[unsigned(touched)] = row
            touched += slot == 0
            slot = touched if slot == 0 else slot
            slots[row], ends[edge] = slot, slot - 1
        for node in range(unsigned(first_new), unsigned(touched)):
            prefetch_span(graph, rows[node])
            estimate[node], residual[node] = 0, 0
        for node in range(unsigned(first_new), unsigned(touched)):
            _, _, degree = span(graph, unsigned(rows[node]))
            threshold[node] = tolerance * np.float32(degree)

        # Add each edge's mass. The nodes that it lifts over their thresholds are the next wave.
        wave_size = 0
        for edge in range(num_edges):
            node = unsigned(ends[edge])
            before = residual[node]
            after, limit = before + shares[edge], threshold[node]
            residual[node], wave[unsigned(wave_size)] = after, node
            wave_size += (before < limit) & (after >= limit)

        # Push them, which lists the edges for the next round.
        for turn in range(wave_size):
            indices, start, _ = span(graph, unsigned(rows[unsigned(wave[turn])]))
            prefetch(indices, start)
        num_edges = 0
        for turn in range(wave_size):
            node = unsigned(wave[turn])
            indices, start, degree = span(graph, unsigned(rows[node]))
            share = (np.float32(1) - teleport) * residual[node] / np.float32(degree)
            estimate[node] += teleport * residual[node]
            residual[node] = 0
            for step in range(degree):
                new_edge = np.uint64(num_edges + step)
                ends[new_edge], shares[new_edge] = indices[np.uint64(start + step)], share
            num_edges += degree

    for row in rows[:touched]:
        slots[unsigned(row)] = 0
    return touched


@kernel
def strongest(touched: int, alpha: float, scratch: Scratch, out: Array) -> int:
    """After a push, put the rows with the largest mass p + α·r in `out[1:]`, the largest first.

    `out[0]` is left for the seed. Of equal masses, the node that was touched first wins. The masses
    replace `scratch.estimate` at the same positions. Returns how much of `out` is in use.
    """
    masses, count = scratch.estimate, 1
    for node in range(1, touched):
        mass = masses[node] + np.float32(alpha) * scratch.residual[node]
        if count == len(out) and mass <= masses[count - 1]:
            continue
        count = min(count + 1, len(out))
        # This insertion sort never writes past `node`, so it spoils no estimate that is still due.
        place = count - 1
        while place > 1 and masses[place - 1] < mass:
            masses[place], out[place] = masses[place - 1], out[place - 1]
            place -= 1
        masses[place], out[place] = mass, scratch.rows[node]
    return count

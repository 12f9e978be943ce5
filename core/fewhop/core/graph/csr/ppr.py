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

_AHEAD = 16
_local = threading.local()


class Scratch(NamedTuple):
    slots: Array  # int32 [rows]: one more than a node's place in the four arrays below
    rows: Array  # int32 [touched]
    estimate: Array  # float32 [touched]: p
    residual: Array  # float32 [touched]: r
    threshold: Array  # float32 [touched]: ε times the degree
    wave: Array  # int32 [edges]: the nodes to push next
    ends: Array  # int32 [edges]: the far end of each edge of the wave
    shares: Array  # float32 [edges]: the mass that crosses it


def scratch_for(rows: int, alpha: float, epsilon: float) -> Scratch:
    """This thread's buffers, large enough for any push with these parameters."""
    # A push of u takes at least α·ε·d(u) from a total mass of 1, and the nodes of one wave hold
    # at least ε·d(u) each. The margins cover a hub's first step and rounding.
    numbering = slots(rows)
    touched = min(int(1.2 / (alpha * epsilon)), len(numbering)) + 16
    edges = int(1.2 / epsilon) + 16 + _AHEAD
    scratch: Scratch | None = getattr(_local, "scratch", None)
    if scratch is not None:
        if (
            scratch.slots is numbering
            and len(scratch.rows) >= touched
            and len(scratch.ends) >= edges
        ):
            return scratch
        touched, edges = max(touched, len(scratch.rows)), max(edges, len(scratch.ends))
    by_node = np.empty(touched, np.int32), *np.empty((3, touched), np.float32)
    by_edge = *np.empty((2, edges), np.int32), np.empty(edges, np.float32)
    scratch = _local.scratch = Scratch(numbering, *by_node, *by_edge)
    return scratch


@kernel
def push(graph: Layers, seed: int, alpha: float, epsilon: float, scratch: Scratch) -> int:
    """Approximate the personalized PageRank π of `seed` (Andersen, Chung and Lang, 2006).

    Returns how many nodes it touched, and leaves their rows, estimates p and residuals r at the
    start of `scratch`, the seed first. Unless the seed has more than 1/ε neighbours,
    0 ≤ π(v) − p(v) ≤ ε·d(v) for every v. Reads O(1/(α·ε)) edges on any graph.

    Nodes are pushed a wave at a time, in flat loops with no branch on the data: the time goes on
    cache misses, and those overlap only while the processor can see ahead.
    """
    slots, rows, estimate, residual, threshold, wave, ends, shares = scratch
    keep, limit = np.float32(alpha), np.float32(epsilon)
    first = neighbors(graph, seed)
    rows[0], residual[0], threshold[0] = seed, 0, limit * np.float32(len(first))
    if len(first) == 0:
        estimate[0] = 1
        return 1
    slots[seed], estimate[0], touched = 1, keep, 1

    edges, start = len(first), 0
    if threshold[0] > 1:
        # The neighbours that follow the seed's own hash: a new edge changes one of them at most.
        edges = max(int(HUB_SHARE / epsilon), 1)
        start = first_not_below(graph, first, node_hash(graph, seed))
    for edge in range(edges):
        ends[edge] = first[(start + edge) % len(first)]
        shares[edge] = (1 - keep) / edges

    while edges > 0:
        known = touched
        for edge in range(edges):
            row = unsigned(ends[edge])
            slot = slots[row]
            prefetch(slots, ends[unsigned(edge + _AHEAD)])
            rows[unsigned(touched)] = row
            touched += slot == 0
            slot = touched if slot == 0 else slot
            slots[row], ends[edge] = slot, slot - 1
        for at in range(unsigned(known), unsigned(touched)):
            prefetch_span(graph, rows[at])
            estimate[at], residual[at] = 0, 0
        for at in range(unsigned(known), unsigned(touched)):
            threshold[at] = limit * np.float32(span(graph, unsigned(rows[at]))[2])

        waiting = 0
        for edge in range(edges):
            at = unsigned(ends[edge])
            before = residual[at]
            after, bar = before + shares[edge], threshold[at]
            residual[at], wave[unsigned(waiting)] = after, at
            waiting += (before < bar) & (after >= bar)

        for turn in range(waiting):
            indices, start, _ = span(graph, unsigned(rows[unsigned(wave[turn])]))
            prefetch(indices, start)
        edges = 0
        for turn in range(waiting):
            at = unsigned(wave[turn])
            indices, start, degree = span(graph, unsigned(rows[at]))
            share = (np.float32(1) - keep) * residual[at] / np.float32(degree)
            estimate[at] += keep * residual[at]
            residual[at] = 0
            for step in range(degree):
                to = np.uint64(edges + step)
                ends[to], shares[to] = indices[np.uint64(start + step)], share
            edges += degree

    for row in rows[:touched]:
        slots[unsigned(row)] = 0
    return touched


@kernel
def strongest(touched: int, alpha: float, scratch: Scratch, out: Array) -> int:
    """After a push, put the nodes with the largest p + α·r in `out`, behind the seed's place.

    Of equal ones the first touched wins. Their masses replace the start of `scratch.estimate`.
    Returns how much of `out` is in use.
    """
    masses, count = scratch.estimate, 1
    for at in range(1, touched):
        mass = masses[at] + np.float32(alpha) * scratch.residual[at]
        if count == len(out) and mass <= masses[count - 1]:
            continue
        count = min(count + 1, len(out))
        place = count - 1  # never past `at`, so the start of `masses` is free to hold the best
        while place > 1 and masses[place - 1] < mass:
            masses[place], out[place] = masses[place - 1], out[place - 1]
            place -= 1
        masses[place], out[place] = mass, scratch.rows[at]
    return count

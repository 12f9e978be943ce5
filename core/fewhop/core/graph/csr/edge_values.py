"""Finds, writes and averages the features of edges, which lie beside each layer's `indices`."""

import numpy as np

from fewhop.core.graph.csr.layers import (
    NO_OVERLAY,
    NO_PATCH,
    Base,
    EdgeLayers,
    Layers,
    edge_records,
    neighbors,
    node_hash,
    span,
    stacked,
)
from fewhop.core.jit import Array, frozen, inlined, kernel
from fewhop.core.schema.values import KEEP


def looked_up(graph: Layers, values: EdgeLayers, rows: int, first: Array, second: Array) -> Array:
    """The values of each pair's edge, or NaN where there is none among the graph's `rows`."""
    if len(first) != len(second):
        raise ValueError(f"{len(first):,} rows cannot be paired with {len(second):,}")
    out = np.empty((len(first), values[0].shape[1]), np.float32)
    if out.shape[1]:
        first, second = (frozen(ends.astype(np.int32, copy=False)) for ends in (first, second))
        _look_up(graph, values, rows, first, second, out)
    return out


def overwrite(graph: Layers, writes: list[tuple[tuple[int, int], list[float]]], out: Array) -> None:
    """Apply `writes` in order to `out`, the values of a patch that has both ends of each pair."""
    pairs = np.array([pair for pair, _ in writes], np.int32).reshape(-1, 2)
    values = np.array([write for _, write in writes], np.float32).reshape(-1, out.shape[1])
    _overwrite(graph, pairs, values + np.float32(0), out)  # -0 becomes 0, as it does in a mean


def averaged(base: Base, edges: Array, given: Array) -> Array:
    """For each of `base.indices`, the mean of the known values that `given` has for that edge."""
    given, count = frozen(given.astype(np.float32, copy=False)), len(base.hashes)
    keys = np.multiply(edges.min(0), count, dtype=np.int64) + edges.max(0).astype(np.int64)
    order = np.argsort(keys)
    keys.sort()
    # A sum of three or more rounds by its order, so those are put in the order of their values.
    third = np.flatnonzero(keys[2:] == keys[:-2])
    at = np.unique(np.concatenate([third, third + 1, third + 2]))
    order[at] = order[at][np.lexsort((*given[order[at]].T, keys[at]))]
    out = np.empty((len(base.indices), given.shape[1]), np.float32)
    _average(stacked(base, NO_OVERLAY, NO_PATCH), count, keys, order, given, out)
    return out


@kernel
def _look_up(
    graph: Layers, values: EdgeLayers, rows: int, first: Array, second: Array, out: Array
) -> None:
    """Pairs that follow one node's list of neighbours need no search."""
    row, ahead, around, stored = -1, 0, graph[0][1][:0], values[0][:0]
    for pair in range(len(out)):
        at, other = -1, second[pair]
        if first[pair] != other and 0 <= first[pair] < rows and 0 <= other < rows:
            if first[pair] != row:
                row, ahead = first[pair], 0
                around, stored = neighbors(graph, row), edge_records(graph, values, row)
            follows = ahead < len(around) and around[ahead] == other
            at = ahead if follows else _position(graph, around, other)
        if at >= 0:
            ahead = at + 1
        for column in range(out.shape[1]):
            out[pair, column] = stored[at, column] if at >= 0 else np.nan


@kernel
def _overwrite(graph: Layers, pairs: Array, values: Array, out: Array) -> None:
    for pair in range(len(pairs)):
        for end in range(2):
            slot = _slot(graph, pairs[pair, end], pairs[pair, 1 - end])
            for column in range(out.shape[1]):
                if slot >= 0 and values[pair, column] != KEEP:
                    out[slot, column] = values[pair, column]


@kernel
def _average(
    graph: Layers, count: int, keys: Array, order: Array, given: Array, out: Array
) -> None:
    stop = 0
    while stop < len(keys):
        start = stop
        while stop < len(keys) and keys[stop] == keys[start]:
            stop += 1
        low, high = divmod(keys[start], count)
        if low == high:
            continue
        there, back = _slot(graph, low, high), _slot(graph, high, low)
        for column in range(out.shape[1]):
            total, known = 0.0, 0
            for edge in order[start:stop]:
                if not np.isnan(given[edge, column]):
                    total, known = total + given[edge, column], known + 1
            out[there, column] = out[back, column] = total / known if known else np.nan


@kernel
def _slot(graph: Layers, row: int, other: int) -> int:
    """Where an edge is in the `indices` of the topmost layer that has `row`, or -1."""
    indices, start, degree = span(graph, row)
    at = _position(graph, indices[start : start + degree], other)
    return start + at if at >= 0 else -1


@inlined
def _position(graph: Layers, around: Array, other: int) -> int:
    wanted, at, size = node_hash(graph, other), 0, len(around)
    while size > 1:
        half = size >> 1
        at += half * int(node_hash(graph, around[at + half - 1]) < wanted)
        size -= half
    # More than one step is taken only where two ids have the same hash.
    while at < len(around) and around[at] != other and node_hash(graph, around[at]) == wanted:
        at += 1
    return at if at < len(around) and around[at] == other else -1

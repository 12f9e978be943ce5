"""Finds, writes and averages the features of edges, which lie beside each layer's `indices`."""

import numpy as np

from fewhop.core.graph.csr.layers import (
    BASE,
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

_NO_EDGE = -1


def looked_up(graph: Layers, values: EdgeLayers, rows: int, first: Array, second: Array) -> Array:
    """Return the features of the edge between each pair of rows, as float32 [pairs, columns].

    They are NaN where the pair is no edge among the graph's first `rows`.
    """
    if len(first) != len(second):
        raise ValueError(f"{len(first):,} rows cannot be paired with {len(second):,}")
    out = np.empty((len(first), values[BASE].shape[1]), np.float32)
    if out.shape[1]:
        first, second = (frozen(ends.astype(np.int32, copy=False)) for ends in (first, second))
        _look_up(graph, values, rows, first, second, out)
    return out


def overwrite(graph: Layers, writes: list[tuple[tuple[int, int], list[float]]], out: Array) -> None:
    """Apply `writes` in order to `out`, the values of a patch that has both ends of each pair."""
    pairs = np.array([pair for pair, _ in writes], np.int32).reshape(-1, 2)
    values = np.array([write for _, write in writes], np.float32).reshape(-1, out.shape[1])
    _overwrite(graph, pairs, values + np.float32(0), out)  # -0 becomes 0, as it does in a mean.


def averaged(base: Base, edges: Array, given: Array) -> Array:
    """Return, for each of `base.indices`, the mean of the known values that its edge was given.

    `edges` [2, given edges] may have an edge several times, and in either direction. `given` has
    their values, as [given edges, columns].
    """
    given, num_nodes = frozen(given.astype(np.float32, copy=False)), len(base.hashes)
    keys = np.multiply(edges.min(0), num_nodes, dtype=np.int64) + edges.max(0).astype(np.int64)
    order = np.argsort(keys)
    keys.sort()
    # A sum of three or more rounds by its order, so those are put in the order of their values.
    triples = np.flatnonzero(keys[2:] == keys[:-2])
    repeated = np.unique(np.concatenate([triples, triples + 1, triples + 2]))
    by_key_and_values = np.lexsort((*given[order[repeated]].T, keys[repeated]))
    order[repeated] = order[repeated][by_key_and_values]
    out = np.empty((len(base.indices), given.shape[1]), np.float32)
    _average(stacked(base, NO_OVERLAY, NO_PATCH), num_nodes, keys, order, given, out)
    return out


@kernel
def _look_up(
    graph: Layers, values: EdgeLayers, rows: int, first: Array, second: Array, out: Array
) -> None:
    """Fill `out` for `looked_up`. Pairs that follow one node's neighbours need no search."""
    row, expected = -1, 0
    around, stored = Base(*graph[BASE]).indices[:0], values[BASE][:0]
    for pair in range(len(out)):
        position, other = _NO_EDGE, second[pair]
        if first[pair] != other and 0 <= first[pair] < rows and 0 <= other < rows:
            if first[pair] != row:
                row, expected = first[pair], 0
                around, stored = neighbors(graph, row), edge_records(graph, values, row)
            is_next = expected < len(around) and around[expected] == other
            position = expected if is_next else _position(graph, around, other)
        if position != _NO_EDGE:
            expected = position + 1
        for column in range(out.shape[1]):
            out[pair, column] = np.nan if position == _NO_EDGE else stored[position, column]


@kernel
def _overwrite(graph: Layers, pairs: Array, values: Array, out: Array) -> None:
    for pair in range(len(pairs)):
        for end in range(2):
            slot = _slot(graph, pairs[pair, end], pairs[pair, 1 - end])
            for column in range(out.shape[1]):
                if slot != _NO_EDGE and values[pair, column] != KEEP:
                    out[slot, column] = values[pair, column]


@kernel
def _average(
    graph: Layers, num_nodes: int, keys: Array, order: Array, given: Array, out: Array
) -> None:
    """Fill `out` for `averaged`. Each of the sorted `keys` is low·num_nodes + high of an edge."""
    stop = 0
    while stop < len(keys):
        start = stop
        while stop < len(keys) and keys[stop] == keys[start]:
            stop += 1
        low, high = divmod(keys[start], num_nodes)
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
    """Return where an edge is in the `indices` of the topmost layer that has `row`, or _NO_EDGE."""
    indices, start, degree = span(graph, row)
    position = _position(graph, indices[start : start + degree], other)
    return _NO_EDGE if position == _NO_EDGE else start + position


@inlined
def _position(graph: Layers, around: Array, other: int) -> int:
    """Return where the row `other` is among a node's neighbours, or _NO_EDGE."""
    wanted, low, size = node_hash(graph, other), 0, len(around)
    while size > 1:
        half = size >> 1
        low += half * int(node_hash(graph, around[low + half - 1]) < wanted)
        size -= half
    # More than one step is taken only where two ids have the same hash.
    while low < len(around) and around[low] != other and node_hash(graph, around[low]) == wanted:
        low += 1
    return low if low < len(around) and around[low] == other else _NO_EDGE

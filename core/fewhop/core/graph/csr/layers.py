"""The graph as kernels read it: three layers of read-only arrays, of which the topmost wins.

    patch     what one change does; private to a request, or on its way into the overlay
    overlay   all changes since the snapshot
    base      the snapshot

A node keeps one row in all of them, and new nodes take the rows after the snapshot's. Where a layer
has a node's neighbours it has all of them, in the order of their ids' hashes. So a kernel takes
the same steps, and rounds alike, however the graph was built.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from fewhop.core.jit import Array, frozen, inlined, prefetch

PAGE_BITS = 6
PAGE_ROWS = 1 << PAGE_BITS
START, DEGREE, RECORD = range(3)
LABEL, STATE = range(2)
REMOVED = 5
"""A node's STATE is the `Split` of its label, or this once it is removed. No snapshot has it."""


class Base(NamedTuple):
    indptr: Array  # int64 [rows + 1]
    indices: Array  # int32 [2 * edges]
    hashes: Array  # uint64 [rows]
    features: Array  # float32 [rows, columns]
    labels: Array  # int32 [rows, 2]: LABEL (a position in the classes, or -1) and STATE


class Overlay(NamedTuple):
    directory: Array  # int32 [pages]: where in `entries` each page of rows lies
    entries: Array  # int32 [any, 3]: START and DEGREE in `indices`, and RECORD; -1 for unchanged
    indices: Array  # int32 [any]
    hashes: Array  # uint64 [new rows]
    features: Array  # float32 [records, columns]
    labels: Array  # int32 [records, 2]


class Patch(NamedTuple):
    rows: Array  # int32 [changed rows], ascending
    records: Array  # int32 [changed rows]: -1 where features and label are unchanged
    indptr: Array  # int64 [changed rows + 1]
    indices: Array  # int32 [any]
    hashes: Array  # uint64 [new rows]
    features: Array  # float32 [records, columns]
    labels: Array  # int32 [records, 2]


Layers: TypeAlias = tuple[tuple[Array, ...], tuple[Array, ...], tuple[Array, ...]]
EdgeLayers: TypeAlias = tuple[Array, Array, Array]
"""Edge features in the base, overlay and patch: float32 [len(indices), edge columns] in each.

They are no part of `Layers`, so that a kernel which does not read them does not pay for them.
"""


def stacked(base: Base, overlay: Overlay, patch: Patch) -> Layers:
    """The layers as a kernel's argument: plain tuples, which Numba takes four times as fast."""
    return tuple(base), tuple(overlay), tuple(patch)


_INTEGERS = frozen(np.empty(0, np.int32))
_NO_NODES = (
    frozen(np.empty(0, np.uint64)),
    frozen(np.empty((0, 0), np.float32)),
    frozen(np.empty((0, 2), np.int32)),
)
NO_OVERLAY = Overlay(_INTEGERS, frozen(np.empty((0, 3), np.int32)), _INTEGERS, *_NO_NODES)
NO_PATCH = Patch(_INTEGERS, _INTEGERS, frozen(np.zeros(1, np.int64)), _INTEGERS, *_NO_NODES)
NO_EDGE_FEATURES = frozen(np.empty((0, 0), np.float32))


@inlined
def span(graph: Layers, row: int) -> tuple[Array, int, int]:
    """An array, and where in it a node's neighbours start and how many they are."""
    base, overlay, patch = Base(*graph[0]), Overlay(*graph[1]), Patch(*graph[2])
    at = _patch_position(patch.rows, row)
    if at >= 0:
        return patch.indices, patch.indptr[at], patch.indptr[at + 1] - patch.indptr[at]
    at = _overlay_position(overlay.directory, row)
    if at >= 0 and overlay.entries[at, START] >= 0:
        return overlay.indices, overlay.entries[at, START], overlay.entries[at, DEGREE]
    return base.indices, base.indptr[row], base.indptr[row + 1] - base.indptr[row]


@inlined
def neighbors(graph: Layers, row: int) -> Array:
    """The rows of a node's neighbours, in the order of their hashes."""
    indices, start, degree = span(graph, row)
    return indices[start : start + degree]


@inlined
def edge_records(graph: Layers, values: EdgeLayers, row: int) -> Array:
    """The features of the edge to each of a node's `neighbors`, in a graph that has any."""
    overlay, patch = Overlay(*graph[1]), Patch(*graph[2])
    at, layer = _overlay_position(overlay.directory, row), values[0]
    if _patch_position(patch.rows, row) >= 0:
        layer = values[2]
    elif at >= 0 and overlay.entries[at, START] >= 0:
        layer = values[1]
    _, start, degree = span(graph, row)
    return layer[start : start + degree]


@inlined
def prefetch_span(graph: Layers, row: int) -> None:
    overlay = Overlay(*graph[1])
    prefetch(Base(*graph[0]).indptr, row)
    prefetch(overlay.entries, 3 * _overlay_position(overlay.directory, row))


@inlined
def record(graph: Layers, row: int) -> tuple[Array, Array]:
    """A node's stored features, which may lack the newest columns, and its LABEL and STATE."""
    base, overlay, patch = Base(*graph[0]), Overlay(*graph[1]), Patch(*graph[2])
    at = _patch_position(patch.rows, row)
    if at >= 0 and patch.records[at] >= 0:
        return patch.features[patch.records[at]], patch.labels[patch.records[at]]
    at = _overlay_position(overlay.directory, row)
    if at >= 0 and overlay.entries[at, RECORD] >= 0:
        at = overlay.entries[at, RECORD]
        return overlay.features[at], overlay.labels[at]
    return base.features[row], base.labels[row]


@inlined
def node_hash(graph: Layers, row: int) -> np.uint64:
    base, overlay, patch = Base(*graph[0]), Overlay(*graph[1]), Patch(*graph[2])
    at = row - len(base.hashes)
    if at < 0:
        return np.uint64(base.hashes[row])
    if at < len(overlay.hashes):
        return np.uint64(overlay.hashes[at])
    return np.uint64(patch.hashes[at - len(overlay.hashes)])


@inlined
def prefetch_hash(graph: Layers, row: int) -> None:
    prefetch(Base(*graph[0]).hashes, row)


@inlined
def _overlay_position(directory: Array, row: int) -> int:
    page = row >> PAGE_BITS
    position: int = directory[page] + (row & (PAGE_ROWS - 1)) if page < len(directory) else -1
    return position


@inlined
def _patch_position(rows: Array, row: int) -> int:
    low, size = 0, len(rows)
    while size > 1:  # a bisection whose only branch is the same for every row
        half = size >> 1
        low += half * (rows[low + half] <= row)
        size -= half
    return low if size > 0 and rows[low] == row else -1

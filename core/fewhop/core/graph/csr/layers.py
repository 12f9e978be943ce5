"""The graph as kernels read it: three layers of read-only arrays, of which the topmost wins.

    patch     what one change does; private to a request, or on its way into the overlay
    overlay   all changes since the snapshot
    base      the snapshot

A node keeps one row in all of them, and new nodes take the rows after the snapshot's. Where a layer
has a node's neighbours it has all of them, in the order of their ids' hashes. So a kernel takes
the same steps, and rounds alike, however the graph was built.

A node's *record* is its features and its label, which a layer also has either whole or not at all.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from fewhop.core.jit import Array, frozen, inlined, prefetch

PAGE_BITS = 6
PAGE_ROWS = 1 << PAGE_BITS
"""The overlay keeps its entries in pages of this many rows, so that a change copies few of them."""
START, DEGREE, RECORD, ENTRY_WIDTH = range(4)
"""These are the columns of `Overlay.entries`."""
UNCHANGED = -1
"""This stands for a position where a layer leaves something to the layers below."""
LABEL, STATE, LABEL_WIDTH = range(3)
"""These are the columns of each layer's `labels`. LABEL is a code, as in `schema.labels`."""
REMOVED = 5
"""A node's STATE is the `Split` of its label, or this once it is removed. No snapshot has it."""
BASE, OVERLAY, PATCH = range(3)
"""These are the positions in `Layers` and in `EdgeLayers`."""


class Base(NamedTuple):
    """The snapshot's nodes, and its edges as compressed sparse rows, each in both directions."""

    indptr: Array  # int64 [rows + 1]
    indices: Array  # int32 [2 * edges]
    hashes: Array  # uint64 [rows]
    features: Array  # float32 [rows, columns]
    labels: Array  # int32 [rows, LABEL_WIDTH]


class Overlay(NamedTuple):
    """The neighbours and records that changes have written, found through an entry for each row.

    An entry has the START and the DEGREE of the row's neighbours in `indices`, and the position of
    its RECORD in `features` and `labels`. START and RECORD may be UNCHANGED.
    """

    directory: Array  # int32 [pages]: where in `entries` each page of rows lies
    entries: Array  # int32 [any, ENTRY_WIDTH]
    indices: Array  # int32 [any]
    hashes: Array  # uint64 [new rows]
    features: Array  # float32 [records, columns]
    labels: Array  # int32 [records, LABEL_WIDTH]


class Patch(NamedTuple):
    """The rows that one change touches, with all of their neighbours as compressed sparse rows."""

    rows: Array  # int32 [changed rows], ascending
    records: Array  # int32 [changed rows]: the position of each one's record, or UNCHANGED
    indptr: Array  # int64 [changed rows + 1]
    indices: Array  # int32 [any]
    hashes: Array  # uint64 [new rows]
    features: Array  # float32 [records, columns]
    labels: Array  # int32 [records, LABEL_WIDTH]


Layers: TypeAlias = tuple[tuple[Array, ...], tuple[Array, ...], tuple[Array, ...]]
"""The fields of a `Base`, an `Overlay` and a `Patch`, as `stacked` gives them."""
EdgeLayers: TypeAlias = tuple[Array, Array, Array]
"""The edge features of each layer, as float32 [len(indices), edge columns].

They are no part of `Layers`, so that a kernel which does not read them does not pay for them.
"""


def stacked(base: Base, overlay: Overlay, patch: Patch) -> Layers:
    """Return the layers as a kernel's argument. Numba takes plain tuples four times as fast."""
    return tuple(base), tuple(overlay), tuple(patch)


def _nothing(shape: tuple[int, ...], dtype: type) -> Array:
    return frozen(np.empty(shape, dtype))


NO_OVERLAY = Overlay(
    directory=_nothing((0,), np.int32),
    entries=_nothing((0, ENTRY_WIDTH), np.int32),
    indices=_nothing((0,), np.int32),
    hashes=_nothing((0,), np.uint64),
    features=_nothing((0, 0), np.float32),
    labels=_nothing((0, LABEL_WIDTH), np.int32),
)
NO_PATCH = Patch(
    rows=_nothing((0,), np.int32),
    records=_nothing((0,), np.int32),
    indptr=frozen(np.zeros(1, np.int64)),
    indices=NO_OVERLAY.indices,
    hashes=NO_OVERLAY.hashes,
    features=NO_OVERLAY.features,
    labels=NO_OVERLAY.labels,
)
NO_EDGE_FEATURES = _nothing((0, 0), np.float32)


@inlined
def span(graph: Layers, row: int) -> tuple[Array, int, int]:
    """Return the `indices` that hold a node's neighbours, where they start, and its degree."""
    base, overlay, patch = Base(*graph[BASE]), Overlay(*graph[OVERLAY]), Patch(*graph[PATCH])
    index = _patch_position(patch.rows, row)
    if index >= 0:
        return patch.indices, patch.indptr[index], patch.indptr[index + 1] - patch.indptr[index]
    entry = _overlay_position(overlay.directory, row)
    if entry >= 0 and overlay.entries[entry, START] >= 0:
        return overlay.indices, overlay.entries[entry, START], overlay.entries[entry, DEGREE]
    return base.indices, base.indptr[row], base.indptr[row + 1] - base.indptr[row]


@inlined
def neighbors(graph: Layers, row: int) -> Array:
    """Return the rows of a node's neighbours, in the order of their hashes."""
    indices, start, degree = span(graph, row)
    return indices[start : start + degree]


@inlined
def edge_records(graph: Layers, values: EdgeLayers, row: int) -> Array:
    """Return the features of the edge to each of a node's `neighbors`, in a graph that has any."""
    overlay, patch = Overlay(*graph[OVERLAY]), Patch(*graph[PATCH])
    entry, layer = _overlay_position(overlay.directory, row), values[BASE]
    if _patch_position(patch.rows, row) >= 0:
        layer = values[PATCH]
    elif entry >= 0 and overlay.entries[entry, START] >= 0:
        layer = values[OVERLAY]
    _, start, degree = span(graph, row)
    return layer[start : start + degree]


@inlined
def record(graph: Layers, row: int) -> tuple[Array, Array]:
    """Return a node's features, which may lack the newest columns, and its LABEL and STATE."""
    base, overlay, patch = Base(*graph[BASE]), Overlay(*graph[OVERLAY]), Patch(*graph[PATCH])
    index = _patch_position(patch.rows, row)
    if index >= 0 and patch.records[index] >= 0:
        return patch.features[patch.records[index]], patch.labels[patch.records[index]]
    entry = _overlay_position(overlay.directory, row)
    if entry >= 0 and overlay.entries[entry, RECORD] >= 0:
        position = overlay.entries[entry, RECORD]
        return overlay.features[position], overlay.labels[position]
    return base.features[row], base.labels[row]


@inlined
def node_hash(graph: Layers, row: int) -> np.uint64:
    """Return the hash of a node's id, which the layer that added the node has."""
    base, overlay, patch = Base(*graph[BASE]), Overlay(*graph[OVERLAY]), Patch(*graph[PATCH])
    new_row = row - len(base.hashes)
    if new_row < 0:
        return np.uint64(base.hashes[row])
    if new_row < len(overlay.hashes):
        return np.uint64(overlay.hashes[new_row])
    return np.uint64(patch.hashes[new_row - len(overlay.hashes)])


@inlined
def prefetch_span(graph: Layers, row: int) -> None:
    """Ask the processor for what `span` will read."""
    overlay = Overlay(*graph[OVERLAY])
    prefetch(Base(*graph[BASE]).indptr, row)
    prefetch(overlay.entries, ENTRY_WIDTH * _overlay_position(overlay.directory, row))


@inlined
def prefetch_hash(graph: Layers, row: int) -> None:
    """Ask the processor for what `node_hash` will read."""
    prefetch(Base(*graph[BASE]).hashes, row)


@inlined
def _overlay_position(directory: Array, row: int) -> int:
    """Return which of the overlay's entries is a row's, or UNCHANGED."""
    page, in_page = row >> PAGE_BITS, row & (PAGE_ROWS - 1)
    entry: int = directory[page] + in_page if page < len(directory) else UNCHANGED
    return entry


@inlined
def _patch_position(rows: Array, row: int) -> int:
    """Return where `row` is among a patch's `rows`, or UNCHANGED."""
    low, size = 0, len(rows)
    while (
        size > 1
    ):  # This bisection has no branch that depends on the row, so none is mispredicted.
        half = size >> 1
        low += half * (rows[low + half] <= row)
        size -= half
    return low if size > 0 and rows[low] == row else UNCHANGED

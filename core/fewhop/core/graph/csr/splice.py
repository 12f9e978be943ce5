"""Edits lists of neighbours while keeping them in the order of their hashes."""

import numpy as np

from fewhop.core.graph.csr.graph import CsrGraph
from fewhop.core.graph.csr.layers import Layers, neighbors, node_hash, stacked
from fewhop.core.jit import Array, inlined, kernel

EDITED_ROW, NEIGHBOR, PRESENT = range(3)
"""These are the columns of a matrix of edits. PRESENT is 1 to add an edge, and 0 to remove it."""


def splice(
    view: CsrGraph, new_hashes: Array, rows: Array, edits: Array
) -> tuple[Array, Array, int]:
    """Work out the neighbours of `rows`, which ascend, after `edits` [edits, 3].

    Of several edits to one pair, the last counts. `new_hashes` holds those of all rows past the
    overlay's. Returns the lists as `indptr` and `indices`, and by how many they have grown.
    """
    graph = stacked(view.snapshot.arrays, view.overlay, view.patch._replace(hashes=new_hashes))
    hashes = np.empty(len(edits), np.uint64)
    before = _measure(graph, view.rows, rows, edits, hashes)
    order = np.lexsort((hashes, edits[:, EDITED_ROW]))
    indptr, indices = np.empty(len(rows) + 1, np.int64), np.empty(before + len(edits), np.int32)
    after = _merge(graph, view.rows, rows, edits, order, indptr, indices)
    return indptr, indices[:after], after - before


@kernel
def first_not_below(graph: Layers, rows: Array, wanted: np.uint64) -> int:
    """Return where the hash `wanted` belongs among `rows`, which are in the order of theirs."""
    low, high = 0, len(rows)
    while low < high:
        middle = (low + high) >> 1
        if node_hash(graph, rows[middle]) < wanted:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def _measure(graph: Layers, first_new_row: int, rows: Array, edits: Array, hashes: Array) -> int:
    """Fill in the hash of each edit's neighbour, and count the neighbours that `rows` have now."""
    for edit in range(len(edits)):
        hashes[edit] = node_hash(graph, edits[edit, NEIGHBOR])
    total = 0
    for row in rows:
        if row < first_new_row:
            total += len(neighbors(graph, row))
    return total


@kernel
def _merge(
    graph: Layers,
    first_new_row: int,
    rows: Array,
    edits: Array,
    order: Array,
    indptr: Array,
    out: Array,
) -> int:
    """Merge each row's neighbours with its edits into `out`, and return how much of it is in use.

    `order` sorts the edits by their rows, and then by the hashes of their neighbours.
    """
    size, turn = 0, 0
    indptr[0] = 0
    for index in range(len(rows)):
        row = rows[index]
        old = neighbors(graph, row) if row < first_new_row else rows[:0]
        copied = 0
        while turn < len(order) and edits[order[turn], EDITED_ROW] == row:
            other = edits[order[turn], NEIGHBOR]
            wanted = node_hash(graph, other)
            stop = first_not_below(graph, old, wanted)
            size = _append(out, size, old[copied:stop])
            copied = max(copied, stop)
            while copied < len(old) and node_hash(graph, old[copied]) == wanted:
                size = _append(out, size, old[copied : copied + 1])
                copied += 1
            # The output now ends in all neighbours with this hash: one, but for a collision. Take
            # `other` out if it is among them, and put it back if the edge is to be present.
            back = size - 1
            while back >= indptr[index] and node_hash(graph, out[back]) == wanted:
                if out[back] == other:
                    size -= 1
                    out[back] = out[size]
                back -= 1
            if edits[order[turn], PRESENT]:
                out[size] = other
                size += 1
            turn += 1
        size = _append(out, size, old[copied:])
        indptr[index + 1] = size
    return size


@inlined
def _append(out: Array, size: int, rows: Array) -> int:
    """Copy `rows` to after the first `size` of `out`, and return the new size."""
    tail = out[size:]
    for index in range(len(rows)):
        tail[index] = rows[index]
    return size + len(rows)

"""Edits lists of neighbours while keeping them in the order of their hashes."""

import numpy as np

from fewhop.core.graph.csr.graph import CsrGraph
from fewhop.core.graph.csr.layers import Layers, neighbors, node_hash, stacked
from fewhop.core.jit import Array, inlined, kernel


def splice(
    view: CsrGraph, new_hashes: Array, rows: Array, edits: Array
) -> tuple[Array, Array, int]:
    """The neighbours of `rows` (ascending) after `edits`, and how many more they are than before.

    Each edit is (row, neighbour, 1 to add or 0 to remove), and no pair comes twice. `new_hashes`
    holds those of all rows past the overlay's. The lists come back as `indptr` and `indices`.
    """
    graph = stacked(view.snapshot.arrays, view.overlay, view.patch._replace(hashes=new_hashes))
    hashes = np.empty(len(edits), np.uint64)
    before = _measure(graph, view.rows, rows, edits, hashes)
    order = np.lexsort((hashes, edits[:, 0]))
    indptr, indices = np.empty(len(rows) + 1, np.int64), np.empty(before + len(edits), np.int32)
    after = _merge(graph, view.rows, rows, edits, order, indptr, indices)
    return indptr, indices[:after], after - before


@kernel
def _measure(graph: Layers, known: int, rows: Array, edits: Array, hashes: Array) -> int:
    """Fill in the hash of each edit's neighbour, and count the neighbours that `rows` have now."""
    for at in range(len(edits)):
        hashes[at] = node_hash(graph, edits[at, 1])
    total = 0
    for row in rows:
        if row < known:
            total += len(neighbors(graph, row))
    return total


@kernel
def _merge(
    graph: Layers, known: int, rows: Array, edits: Array, order: Array, indptr: Array, out: Array
) -> int:
    size, edit = 0, 0
    indptr[0] = 0
    for at in range(len(rows)):
        old = neighbors(graph, rows[at]) if rows[at] < known else rows[:0]
        copied = 0
        while edit < len(order) and edits[order[edit], 0] == rows[at]:
            other = edits[order[edit], 1]
            wanted = node_hash(graph, other)
            stop = first_not_below(graph, old, wanted)
            size = _append(out, size, old[copied:stop])
            copied = max(copied, stop)
            while copied < len(old) and node_hash(graph, old[copied]) == wanted:
                size = _append(out, size, old[copied : copied + 1])
                copied += 1
            # The output now ends in all neighbours with this hash: one, but for a collision.
            back = size - 1
            while back >= indptr[at] and node_hash(graph, out[back]) == wanted:
                if out[back] == other:
                    size -= 1
                    out[back] = out[size]
                back -= 1
            out[size] = other
            size += edits[order[edit], 2]
            edit += 1
        size = _append(out, size, old[copied:])
        indptr[at + 1] = size
    return size


@kernel
def first_not_below(graph: Layers, rows: Array, wanted: np.uint64) -> int:
    """Where the hash `wanted` belongs among `rows`, which are in the order of their hashes."""
    low, high = 0, len(rows)
    while low < high:
        middle = (low + high) >> 1
        if node_hash(graph, rows[middle]) < wanted:
            low = middle + 1
        else:
            high = middle
    return low


@inlined
def _append(out: Array, size: int, rows: Array) -> int:
    tail = out[size:]
    for at in range(len(rows)):
        tail[at] = rows[at]
    return size + len(rows)

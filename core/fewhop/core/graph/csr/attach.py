"""One new node with a few edges, as nearly every inline node is. One kernel makes its patch."""

import numpy as np

from fewhop.core.graph.csr.graph import CsrGraph, Graph, NewIds
from fewhop.core.graph.csr.layers import Layers, Patch, neighbors, node_hash
from fewhop.core.graph.csr.splice import first_not_below
from fewhop.core.jit import Array, frozen, kernel
from fewhop.core.schema.columns import Features, widened
from fewhop.core.schema.ids import hash_id
from fewhop.core.schema.labels import NO_LABEL
from fewhop.core.schema.task import Split
from fewhop.core.schema.values import FeatureWriter, plain_numbers

FEW_EDGES = 128
NO_FEATURES = np.empty(0, np.float32)
_USUAL_INDICES = 2_048
_UNLABELLED = frozen(np.array([[NO_LABEL, Split.UNUSED]], np.int32))
_LAST_HAS_RECORD = frozen(np.array([-1] * FEW_EDGES + [0], np.int32))
"""Each ending of this is the `records` of a patch in which only the last row has a record."""


def attached(
    view: Graph, node_id: str, features: Features | None, others: list[str], place: str
) -> Graph | None:
    """Return the view that a draft would give for a new node with an edge to each of `others`.

    The node is in its last row. It returns None for any case that does take a draft.
    """
    if len(view.patch.rows) or view.feature_schema.edge_columns:
        return None
    if len(others) > FEW_EDGES or (node_id and view.reserved_row(node_id) is not None):
        return None
    rows = set()
    for other in others:
        if (row := view.row(other)) is None:
            return None
        rows.add(row)
    schema = view.feature_schema
    texts: dict[int, str] = {}
    if features is None:
        stored = NO_FEATURES
    elif (numbers := plain_numbers(schema, features)) is not None:
        stored = numbers  # They add nothing to the schema, so no writer is made for them.
    else:
        writer = FeatureWriter(schema)
        stored = writer.write(NO_FEATURES, features, place)
        schema, texts = writer.schema(), writer.additions.texts
    patch = attachment(view, node_id, stored, len(schema.columns), rows)
    return type(view)(  # This takes a third of the time that `replace` does.
        snapshot=view.snapshot,
        feature_schema=schema,
        classes=view.classes,
        version=view.version,
        nodes=view.nodes + 1,
        edges=view.edges + len(rows),
        rows=view.rows + 1,
        edge_layers=view.edge_layers,
        overlay=view.overlay,
        patch=patch,
        overlay_ids=view.overlay_ids,
        patch_ids=NewIds({node_id: view.rows}, [node_id]),
        new_texts=(view.new_texts[0], texts),
        erased=view.erased,
    )


def attachment(
    view: CsrGraph, node_id: str, stored: Array, columns: int, others: set[int]
) -> Patch:
    """Make the patch of a new node with edges to the rows `others`, for a view that has none."""
    features = (stored if len(stored) == columns else widened(stored, columns))[None]
    rows = np.array([*sorted(others), view.rows], np.int32)
    hashes = np.array([hash_id(node_id)], np.uint64)
    indptr, indices = np.empty(len(rows) + 1, np.int64), np.empty(_USUAL_INDICES, np.int32)
    size = _attach(view.layers, rows, hashes, indptr, indices)
    if size > len(indices):
        indices = np.empty(size, np.int32)
        _attach(view.layers, rows, hashes, indptr, indices)
    return Patch(
        rows=sealed(rows),
        records=_LAST_HAS_RECORD[-len(rows) :],
        indptr=sealed(indptr),
        indices=sealed(indices[:size]),
        hashes=sealed(hashes),
        features=sealed(features),
        labels=_UNLABELLED,
    )


def sealed(array: Array) -> Array:
    """Do as `frozen` does, in a tenth of its time, to an array that no one else holds."""
    array.setflags(False)  # type: ignore[call-arg]
    return array


@kernel
def _attach(graph: Layers, rows: Array, hashes: Array, indptr: Array, out: Array) -> int:
    """Write the neighbours of `rows`, once the last, which is new, has an edge to each other one.

    Each list is in the order of its nodes' hashes, and `hashes` has only the new node's. Returns
    the length of all the lists, and writes nothing if `out` is shorter.
    """
    others, new = rows[:-1], rows[-1]
    size = 2 * len(others)
    for row in others:
        size += len(neighbors(graph, row))
    if size > len(out):
        return size
    indptr[0] = 0
    indptr[-1] = size
    own = out[size - len(others) : size]
    for index in range(len(others)):
        # Copy the other node's list, and leave a gap for the new node.
        old, grown = neighbors(graph, others[index]), out[indptr[index] :]
        gap = first_not_below(graph, old, hashes[0])
        for offset in range(len(old)):
            grown[offset + (offset >= gap)] = old[offset]
        grown[gap] = new
        indptr[index + 1] = indptr[index] + len(old) + 1
        # Put the other node into the new one's list, by insertion sort.
        position, other_hash = index, node_hash(graph, others[index])
        while position > 0 and node_hash(graph, own[position - 1]) > other_hash:
            own[position] = own[position - 1]
            position -= 1
        own[position] = others[index]
    return size

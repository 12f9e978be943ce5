"""One new node with a few edges, as nearly every inline node is. One kernel makes its patch."""

import numpy as np

from fewhop.core.graph.csr.graph import CsrGraph, Graph, NewIds
from fewhop.core.graph.csr.layers import Layers, Patch, neighbors, node_hash
from fewhop.core.graph.csr.splice import first_not_below
from fewhop.core.jit import Array, frozen, kernel
from fewhop.core.schema.columns import Features, widened
from fewhop.core.schema.ids import hash_id
from fewhop.core.schema.task import Split
from fewhop.core.schema.values import FeatureWriter

FEW_EDGES = 128
NO_FEATURES = np.empty(0, np.float32)
UNLABELLED = -1, Split.UNUSED.value
_USUAL_INDICES = 2_048
_NO_LABEL = frozen(np.array([UNLABELLED], np.int32))
_LAST_HAS_RECORD = frozen(np.array([-1] * FEW_EDGES + [0], np.int32))


def attached(
    view: Graph, node_id: str, features: Features | None, others: list[str], place: str
) -> Graph | None:
    """What a draft would give, with the node in the last row. None if it takes a draft."""
    if len(view.patch.rows) or view.feature_schema.edge_columns:
        return None
    if len(others) > FEW_EDGES or (node_id and view.reserved_row(node_id) is not None):
        return None
    if None in (rows := set(map(view.row, others))):
        return None
    writer = FeatureWriter(view.feature_schema)
    stored = NO_FEATURES if features is None else writer.write(NO_FEATURES, features, place)
    schema = writer.schema()
    patch = attachment(view, node_id, stored, len(schema.columns), rows)  # type: ignore[arg-type]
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
        new_texts=(view.new_texts[0], writer.texts),
        erased=view.erased,
    )


def attachment(
    view: CsrGraph, node_id: str, stored: Array, columns: int, others: set[int]
) -> Patch:
    """On a view that has no patch."""
    features = (stored if len(stored) == columns else widened(stored, columns))[None]
    rows = np.array([*sorted(others), view.rows], np.int32)
    hashes = np.array([hash_id(node_id)], np.uint64)
    indptr, indices = np.empty(len(rows) + 1, np.int64), np.empty(_USUAL_INDICES, np.int32)
    while (size := _attach(view.layers, rows, hashes, indptr, indices)) > len(indices):
        indices = np.empty(size, np.int32)
    indices = indices[:size]
    for array in rows, indptr, indices, hashes, features:
        array.setflags(False)  # type: ignore[call-arg]
    return Patch(rows, _LAST_HAS_RECORD[-len(rows) :], indptr, indices, hashes, features, _NO_LABEL)


@kernel
def _attach(graph: Layers, rows: Array, hashes: Array, indptr: Array, out: Array) -> int:
    """The lists of `rows`, once the last of them, which is new, has an edge to each of the others.

    Returns their length, and writes nothing if `out` is shorter.
    """
    others, new = rows[:-1], rows[-1]
    size = 2 * len(others)
    for row in others:
        size += len(neighbors(graph, row))
    if size > len(out):
        return size
    own, indptr[0], indptr[-1] = out[size - len(others) : size], 0, size
    for at in range(len(others)):
        old, grown = neighbors(graph, others[at]), out[indptr[at] :]
        place = first_not_below(graph, old, hashes[0])
        for step in range(len(old)):
            grown[step + (step >= place)] = old[step]
        grown[place], indptr[at + 1] = new, indptr[at] + len(old) + 1
        place, wanted = at, node_hash(graph, others[at])
        while place > 0 and node_hash(graph, own[place - 1]) > wanted:
            own[place] = own[place - 1]
            place -= 1
        own[place] = others[at]
    return size

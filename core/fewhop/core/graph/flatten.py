"""Makes a view into a snapshot, which holds nothing of a removed node."""

from collections import ChainMap

import numpy as np

from fewhop.core.graph.arrays.ids import pack_ids
from fewhop.core.graph.arrays.layers import (
    NO_EDGE_FEATURES,
    Base,
    Layers,
    neighbors,
    node_hash,
    record,
)
from fewhop.core.graph.census import pruned
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.graph.view import View
from fewhop.core.jit import Array, frozen, kernel


def flattened(view: View, forget: bool = False) -> Snapshot:
    """With `forget`, it also lacks the rows that are older than their table's `keep`.

    With that, or after an erasure, its schema names only the values that some node has.
    """
    if tables := view.tables:
        snapshot = Snapshot.of_tables(tables.flattened(forget), view.version, view.erased)
    else:
        snapshot = _of_nodes(view)
    erasing = view.erased is not view.snapshot.erased
    return pruned(snapshot, members=erasing) if forget or erasing else snapshot


def _of_nodes(view: View) -> Snapshot:
    old, rows = view.snapshot, view.live_rows()
    numbers = np.full(view.rows, -1, np.int32)
    numbers[rows] = np.arange(len(rows))
    arrays = Base(
        np.concatenate([[0], np.cumsum(view.degrees(rows))]),
        np.empty(2 * view.edges, np.int32),
        np.empty(len(rows), np.uint64),
        np.empty((len(rows), len(view.schema.columns)), np.float32),
        np.empty((len(rows), 2), np.int32),
    )
    assert arrays.indptr[-1] == len(arrays.indices)
    _copy(view.layers, rows, numbers, arrays)
    values = NO_EDGE_FEATURES
    if view.schema.edge_columns:
        values = view.edge_values(np.repeat(rows, np.diff(arrays.indptr)), rows[arrays.indices])

    kept, lengths = numbers[: old.nodes] >= 0, np.diff(old.id_offsets)
    text, offsets = pack_ids([view.id(row) for row in rows[rows >= old.nodes].tolist()])
    return Snapshot(
        Base(*map(frozen, arrays)),
        np.concatenate([old.id_text[np.repeat(kept, lengths)], text]),
        np.concatenate([[0], lengths[kept], np.diff(offsets)]).cumsum(),
        view.schema,
        tuple(view.classes),
        view.version,
        frozen(values),
        regression=old.regression,
        texts=old.texts.compacted(view.schema, arrays.features, ChainMap(*view.new_texts)),
        erased=view.erased,
    )


@kernel
def _copy(graph: Layers, rows: Array, numbers: Array, out: Base) -> None:
    for at in range(len(rows)):
        around = neighbors(graph, rows[at])
        for step in range(len(around)):
            out.indices[out.indptr[at] + step] = numbers[around[step]]
        out.hashes[at] = node_hash(graph, rows[at])
        stored, marks = record(graph, rows[at])
        for column in range(out.features.shape[1]):
            out.features[at, column] = stored[column] if column < len(stored) else np.nan
        out.labels[at, 0], out.labels[at, 1] = marks[0], marks[1]

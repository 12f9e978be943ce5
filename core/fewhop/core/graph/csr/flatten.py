"""Makes a view into a snapshot, which holds nothing of a removed node."""

from collections import ChainMap
from dataclasses import replace
from itertools import compress

import numpy as np

from fewhop.core.graph.csr.graph import CsrGraph
from fewhop.core.graph.csr.layers import (
    LABEL,
    LABEL_WIDTH,
    NO_EDGE_FEATURES,
    STATE,
    Base,
    Layers,
    neighbors,
    node_hash,
    record,
)
from fewhop.core.graph.csr.snapshot import CsrSnapshot
from fewhop.core.graph.pruning import pruned_features
from fewhop.core.jit import Array, frozen, kernel
from fewhop.core.schema.ids import pack_ids
from fewhop.core.schema.labels import NO_LABEL, Label


def flattened(view: CsrGraph) -> CsrSnapshot:
    """Copy the nodes that stand into one layer, in the order of their rows."""
    old, rows = view.snapshot, view.live_rows()
    new_rows = np.full(view.rows, -1, np.int32)
    new_rows[rows] = np.arange(len(rows))
    arrays = Base(
        indptr=np.concatenate([[0], np.cumsum(view.row_degrees(rows))]),
        indices=np.empty(2 * view.edges, np.int32),
        hashes=np.empty(len(rows), np.uint64),
        features=np.empty((len(rows), len(view.feature_schema.columns)), np.float32),
        labels=np.empty((len(rows), LABEL_WIDTH), np.int32),
    )
    assert arrays.indptr[-1] == len(arrays.indices)
    _copy(view.layers, rows, new_rows, arrays)
    edge_features = NO_EDGE_FEATURES
    if view.feature_schema.edge_columns:
        sources = np.repeat(rows, np.diff(arrays.indptr))
        edge_features = view.edge_values(sources, rows[arrays.indices])

    is_kept, old_lengths = new_rows[: old.nodes] >= 0, np.diff(old.id_offsets)
    added_text, added_offsets = pack_ids([view.id(row) for row in rows[rows >= old.nodes].tolist()])
    return CsrSnapshot(
        arrays=Base(*map(frozen, arrays)),
        id_text=np.concatenate([old.id_text[np.repeat(is_kept, old_lengths)], added_text]),
        id_offsets=np.concatenate([[0], old_lengths[is_kept], np.diff(added_offsets)]).cumsum(),
        feature_schema=view.feature_schema,
        classes=tuple(view.classes),
        version=view.version,
        edge_features=frozen(edge_features),
        regression=old.regression,
        texts=old.texts.compacted(view.feature_schema, arrays.features, ChainMap(*view.new_texts)),
        erased=view.erased,
    )


def pruned(snapshot: CsrSnapshot, members: bool) -> CsrSnapshot:
    """Return the same graph, whose schema lacks the categories and classes that no node has."""
    features = stored = snapshot.arrays.features

    def write(position: int, codes: Array) -> None:
        nonlocal features
        if features is stored:
            features = stored.copy()
        features[:, position] = codes

    schema = pruned_features(
        snapshot.feature_schema, lambda position: stored[:, position], write, members=members
    )
    arrays = snapshot.arrays._replace(features=frozen(features))
    return _with_used_classes(replace(snapshot, arrays=arrays, feature_schema=schema))


def _with_used_classes(snapshot: CsrSnapshot) -> CsrSnapshot:
    """Return the same graph without the classes that no node has, and with new codes."""
    if not snapshot.classes:
        return snapshot
    codes = snapshot.arrays.labels[:, LABEL]
    kept = np.bincount(codes[codes != NO_LABEL], minlength=len(snapshot.classes)) > 0
    if kept.all():
        return snapshot
    labels = snapshot.arrays.labels.copy()
    labels[:, LABEL] = np.where(codes == NO_LABEL, NO_LABEL, np.cumsum(kept)[codes] - 1)
    classes: tuple[Label, ...] = tuple(compress(snapshot.classes, kept))
    if snapshot.multilabel and not classes:
        classes = ((),)  # The empty combination still tells that nodes may have several.
    return replace(
        snapshot, arrays=snapshot.arrays._replace(labels=frozen(labels)), classes=classes
    )


@kernel
def _copy(graph: Layers, rows: Array, new_rows: Array, out: Base) -> None:
    """Copy `rows` into `out`, whose `indptr` is filled in. `new_rows` says where each row goes."""
    for index in range(len(rows)):
        around = neighbors(graph, rows[index])
        for step in range(len(around)):
            out.indices[out.indptr[index] + step] = new_rows[around[step]]
        out.hashes[index] = node_hash(graph, rows[index])
        stored, label = record(graph, rows[index])
        for column in range(out.features.shape[1]):
            out.features[index, column] = stored[column] if column < len(stored) else np.nan
        out.labels[index, LABEL], out.labels[index, STATE] = label[LABEL], label[STATE]

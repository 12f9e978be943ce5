"""Makes a view into a snapshot, which holds nothing of a removed node."""

from collections import ChainMap
from dataclasses import replace
from itertools import compress

import numpy as np

from fewhop.core.graph.csr.graph import CsrGraph
from fewhop.core.graph.csr.layers import (
    LABEL,
    NO_EDGE_FEATURES,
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
    numbers = np.full(view.rows, -1, np.int32)
    numbers[rows] = np.arange(len(rows))
    arrays = Base(
        np.concatenate([[0], np.cumsum(view.row_degrees(rows))]),
        np.empty(2 * view.edges, np.int32),
        np.empty(len(rows), np.uint64),
        np.empty((len(rows), len(view.feature_schema.columns)), np.float32),
        np.empty((len(rows), 2), np.int32),
    )
    assert arrays.indptr[-1] == len(arrays.indices)
    _copy(view.layers, rows, numbers, arrays)
    values = NO_EDGE_FEATURES
    if view.feature_schema.edge_columns:
        values = view.edge_values(np.repeat(rows, np.diff(arrays.indptr)), rows[arrays.indices])

    kept, lengths = numbers[: old.nodes] >= 0, np.diff(old.id_offsets)
    text, offsets = pack_ids([view.id(row) for row in rows[rows >= old.nodes].tolist()])
    return CsrSnapshot(
        Base(*map(frozen, arrays)),
        np.concatenate([old.id_text[np.repeat(kept, lengths)], text]),
        np.concatenate([[0], lengths[kept], np.diff(offsets)]).cumsum(),
        view.feature_schema,
        tuple(view.classes),
        view.version,
        frozen(values),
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
    if not snapshot.classes:
        return snapshot
    codes = snapshot.arrays.labels[:, LABEL]
    kept = np.bincount(codes[codes != NO_LABEL], minlength=len(snapshot.classes)) > 0
    if kept.all():
        return snapshot
    labels = snapshot.arrays.labels.copy()
    labels[:, LABEL] = np.append(np.cumsum(kept) - 1, NO_LABEL)[codes]
    classes: tuple[Label, ...] = tuple(compress(snapshot.classes, kept))
    if snapshot.multilabel and not classes:
        classes = ((),)  # The empty combination still tells that nodes may have several.
    return replace(
        snapshot, arrays=snapshot.arrays._replace(labels=frozen(labels)), classes=classes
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

"""Poorer copies of the training graph, since new nodes arrive with few edges and labels nearby."""

from dataclasses import replace

import numpy as np

from fewhop.core.graph.csr.layers import NO_EDGE_FEATURES, STATE
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.jit import Array, frozen, kernel
from fewhop.core.schema.task import Split


def thinned(
    snapshot: Snapshot, edges: float, labels: float, random: np.random.Generator
) -> Snapshot:
    """Without the share `labels` of the known labels, and without edge features.

    The share `edges` of the nodes are poor: half of them keep no edge, and the rest a few.
    """
    arrays, count = snapshot.arrays, snapshot.nodes
    luck, degrees = random.random(count), np.maximum(np.diff(arrays.indptr), 1)
    keep = np.where(luck < edges, (luck > edges / 2) * np.minimum(2 / degrees, 0.5), 1)
    indptr, indices = np.zeros_like(arrays.indptr), np.empty_like(arrays.indices)
    tickets = random.random(count)
    _thin(arrays.indptr, arrays.indices, keep, tickets, indptr, indices)
    marks = arrays.labels.copy()
    marks[random.random(count) < labels, STATE] = Split.UNUSED
    arrays = arrays._replace(indptr=frozen(indptr), indices=frozen(indices[: indptr[-1]]))
    schema = snapshot.feature_schema.model_copy(update={"edge_columns": ()})
    arrays = arrays._replace(labels=frozen(marks))
    return replace(snapshot, arrays=arrays, feature_schema=schema, edge_features=NO_EDGE_FEATURES)


@kernel
def _thin(
    indptr: Array, indices: Array, keep: Array, tickets: Array, starts: Array, kept: Array
) -> None:
    count = 0
    for row in range(len(keep)):
        for other in indices[indptr[row] : indptr[row + 1]]:
            draw = tickets[row] + tickets[other]  # the same from either end
            if draw - np.floor(draw) < keep[row] * keep[other]:
                kept[count] = other
                count += 1
        starts[row + 1] = count

"""Poorer copies of the training graph, since new nodes arrive with few edges and labels nearby."""

import numpy as np

from fewhop.core.graph.layouts import CsrSnapshot
from fewhop.core.jit import Array, kernel
from fewhop.core.schema.task import Split


def thinned(
    snapshot: CsrSnapshot, edges: float, labels: float, random: np.random.Generator
) -> CsrSnapshot:
    """Return the graph with fewer edges and known labels, and without edge features.

    The share `edges` of the nodes are poor: half of them keep no edge, and the rest a few. The
    share `labels` of the labels is hidden.
    """
    indptr, indices = snapshot.adjacency()
    luck, degrees = random.random(snapshot.nodes), np.maximum(np.diff(indptr), 1)
    keep = np.where(luck < edges, (luck > edges / 2) * np.minimum(2 / degrees, 0.5), 1)
    starts, kept = np.zeros_like(indptr), np.empty_like(indices)
    _thin(indptr, indices, keep, random.random(snapshot.nodes), starts, kept)
    poorer = snapshot.with_adjacency(starts, kept[: starts[-1]])
    return without_labels(poorer, random.random(snapshot.nodes) < labels)


def without_labels(snapshot: CsrSnapshot, hidden: Array) -> CsrSnapshot:
    """Return a graph in which no encoder reads the labels of the nodes in the mask `hidden`."""
    return snapshot.with_splits(np.where(hidden, Split.UNUSED, snapshot.examples().split))


@kernel
def _thin(
    indptr: Array, indices: Array, keep: Array, draws: Array, starts: Array, kept: Array
) -> None:
    count = 0
    for row in range(len(keep)):
        for other in indices[indptr[row] : indptr[row + 1]]:
            draw = draws[row] + draws[other]  # the same from either end
            if draw - np.floor(draw) < keep[row] * keep[other]:
                kept[count] = other
                count += 1
        starts[row + 1] = count

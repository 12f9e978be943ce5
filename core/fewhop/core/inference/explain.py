"""What stands behind a prediction on a plain graph: its branches, and the heaviest nodes."""

import numpy as np

from fewhop.core.graph.data import Seeds
from fewhop.core.graph.layouts import CsrView
from fewhop.core.inference.messages import Explanation, Neighbor
from fewhop.core.inference.model import Model

NEIGHBORS = 10
"""An explanation names up to this many nodes."""


def explain_node(model: Model, view: CsrView, row: int) -> Explanation:
    """Explain what `model` predicts for the node in `row`."""
    attention = {}
    if model.branches:
        weights = model.attention(view, Seeds(np.array([row], np.int32)))[0].tolist()
        attention = dict(zip(model.branches, weights, strict=True))
    return Explanation(attention, _heaviest_neighbors(model, view, row))


def _heaviest_neighbors(model: Model, view: CsrView, row: int) -> list[Neighbor]:
    """Return the nodes that the model's push weighs most, with the labels that it may read."""
    encoder = model.encoder
    known_splits = encoder.known_splits
    alpha, epsilon = encoder.walk
    heaviest = view.heaviest_around(row, most=NEIGHBORS, alpha=alpha, epsilon=epsilon)
    are_direct = np.isin([other for other, _ in heaviest], view.neighbors(row)).tolist()
    return [
        Neighbor(
            id=view.id(other),
            weight=weight,
            direct=is_direct,
            label=view.label(other) if view.split_of(other) in known_splits else None,
        )
        for (other, weight), is_direct in zip(heaviest, are_direct, strict=True)
    ]

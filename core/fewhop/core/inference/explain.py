"""What stands behind a prediction: the weight of each branch, and the nodes that counted most."""

import numpy as np

from fewhop.core.encoders.csr.labels import KNOWN, LabelEncoder
from fewhop.core.graph.csr.layers import STATE
from fewhop.core.graph.csr.ppr import push, scratch_for, strongest
from fewhop.core.graph.view import GraphView
from fewhop.core.inference.messages import Explanation, Neighbor
from fewhop.core.inference.model import Model
from fewhop.core.schema.task import Split

NEIGHBORS = 10


def explain(model: Model, view: GraphView, row: int) -> Explanation:
    attention = {}
    if model.branches:
        weights = model.attention(view, np.array([row], np.int32))[0].tolist()
        attention = dict(zip(model.branches, weights, strict=True))
    known = model.encoder.known if isinstance(model.encoder, LabelEncoder) else KNOWN
    return Explanation(attention, heaviest(view, row, *model.encoder.walk, known))


def heaviest(
    view: GraphView, row: int, alpha: float, epsilon: float, known: tuple[Split, ...] = KNOWN
) -> list[Neighbor]:
    scratch, rows = scratch_for(view.rows, alpha, epsilon), np.empty(NEIGHBORS + 1, np.int32)
    touched = push(view.layers, row, alpha, epsilon, scratch)
    total = float((scratch.estimate[1:touched] + alpha * scratch.residual[1:touched]).sum())
    count = strongest(touched, alpha, scratch, rows)
    rows, masses = rows[1:count], scratch.estimate[1:count].tolist()
    direct = np.isin(rows, view.neighbors(row)).tolist()

    def label(row: int) -> str | list[str] | float | None:
        return view.label(row) if view.record(row)[1][STATE] in known else None

    return [
        Neighbor(view.id(other), mass / total, near, label(other))
        for other, mass, near in zip(rows.tolist(), masses, direct, strict=True)
    ]

"""Fills Numba's cache with the kernels that a server calls, on a made-up graph and with no release.

The Dockerfile runs it, so that a new container does not compile them before it can serve.
"""

import numpy as np

from fewhop.core.encoders.budget import BudgetEncoder
from fewhop.core.encoders.context import ContextEncoder
from fewhop.core.encoders.edge_list import EdgeListEncoder
from fewhop.core.encoders.embedding import EmbeddingEncoder
from fewhop.core.encoders.features import Input, Scaling
from fewhop.core.encoders.region import RegionEncoder
from fewhop.core.encoders.subgraph import SubgraphEncoder
from fewhop.core.graph.changes.change import Change
from fewhop.core.graph.changes.draft import patched
from fewhop.core.graph.columns.schema import Column, Schema
from fewhop.core.graph.columns.terms import write_text
from fewhop.core.graph.flatten import flattened
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.graph.view import View
from fewhop.core.inference.decision import ValueDecision
from fewhop.core.inference.explain import heaviest
from fewhop.core.releases.release import Regression

ENCODERS = [
    EmbeddingEncoder(nodes=3),
    BudgetEncoder(layers=2),
    ContextEncoder(nodes=3, classes=("class",), buckets=4),
    SubgraphEncoder(layers=2, weights="mean"),
    SubgraphEncoder(layers=2, weights="symmetric", signature=4),
    RegionEncoder(layers=2, weights="mean", edge_inputs=(Input(column="e"),)),
    EdgeListEncoder(layers=2, columns=("x",)),
]
CHANGE = {"upsert_nodes": [{"id": "d"}], "add_edges": [["d", "a", [1]]], "remove_nodes": ["c"]}


def main() -> None:
    schema = Schema(columns=(Column(name="x"),), edge_columns=("e",))
    edges, features, labels = np.array([[0, 1], [1, 2]]), np.zeros((3, 1)), np.zeros((3, 2))
    stored = View.of(Snapshot.build(["a", "b", "c"], edges, features, labels, schema, ["class"]))
    changed = patched(stored, Change.model_validate(CHANGE))
    patched(stored, Change.model_validate({"upsert_nodes": [{"id": "d"}]}))
    write_text("text", np.empty(8, np.float32))
    scaling = Scaling((Input(column="x"),))
    for view in (stored, changed, View.of(flattened(changed))):
        rows = view.live_rows()
        view.degrees(rows)
        view.neighbors(0)
        view.record(0)
        heaviest(view, 0, 0.15, 1e-3)
        for encoder in ENCODERS:
            list(encoder.encode(view, rows, scaling))
    ValueDecision((), regression=Regression(knots=(0, 1), point="mean")).chosen(np.eye(2))


if __name__ == "__main__":
    main()

"""Fills Numba's cache with the kernels that a server calls, on made-up graphs and with no release.

The Dockerfile runs it, so that a new container does not compile them before it can serve.
"""

from typing import Any

import numpy as np

from fewhop.core.encoders.csr.budget import BudgetEncoder
from fewhop.core.encoders.csr.context import ContextEncoder
from fewhop.core.encoders.csr.edge_list import EdgeListEncoder
from fewhop.core.encoders.csr.embedding import EmbeddingEncoder
from fewhop.core.encoders.csr.region import RegionEncoder
from fewhop.core.encoders.csr.subgraph import SubgraphEncoder
from fewhop.core.encoders.scaling import Input, Scaling
from fewhop.core.encoders.temporal.features.definitions import Feature
from fewhop.core.encoders.temporal.features.encoder import FeatureEncoder
from fewhop.core.encoders.temporal.history import HistoryEncoder
from fewhop.core.encoders.temporal.tree import TreeEncoder
from fewhop.core.graph.layouts import CsrSnapshot, TableSnapshot, view_of
from fewhop.core.graph.temporal.packed import LINKS, Rows
from fewhop.core.graph.temporal.stored_schema import StoredSchema, StoredTask
from fewhop.core.graph.temporal.tables import Tables
from fewhop.core.inference.tasks.classification import ClassDecision
from fewhop.core.inference.tasks.regression import ValueDecision
from fewhop.core.releases.release import Distribution
from fewhop.core.schema.change import Change
from fewhop.core.schema.columns import Column, FeatureSchema
from fewhop.core.schema.tables import TableSchema
from fewhop.core.schema.terms import write_text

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


def on_linked_tables() -> None:
    """Write, remove and compact rows, and run the encoders of linked tables."""

    def table(name: str, **fields: Any) -> TableSchema:
        return TableSchema(name=name, features=FeatureSchema(columns=(Column(name="x"),)), **fields)

    linking = {"time": "at", "links": {"id": "users"}}
    shape = table("users", id="id"), table("events", **linking), table("task", **linking)
    schema = StoredSchema(tables=shape, tasks={"task": StoredTask(label="x", known_after=1)})
    nothing = Rows.of(np.zeros((1, LINKS + schema.most_links), np.int64), np.empty((0, 0)))
    view = view_of(TableSnapshot(Tables.of(schema, [nothing])))
    event = {"id": "a", "at": "2020-01-01", "x": 1}
    rows = {"users": [{"id": "a"}, {"id": "b"}], "events": [event] * 2, "task": [event] * 2}
    removed = {"users": ["b"], "events": [event]}
    for change in (*[Change(upsert_rows=rows)] * 2, Change(remove_rows=removed)):
        changed = view.apply(change)
        changed.new_row_times(view)
        view = changed.committed()
    view, scaling = view_of(view.compacted()), Scaling((Input(table="events", column="x"),))
    view.describe("a", slice(0, 1))
    seeds = view.all_seeds(view.newest)
    history = HistoryEncoder.fitted(1, view, scaling)
    features = FeatureEncoder.fitted(1, (Feature(aggregate="age"),), view)
    for encoder in (features, history, TreeEncoder.fitted(1, 2, 2, view, scaling)):
        list(encoder.encode(view, seeds, scaling))


def on_a_plain_graph() -> None:
    """Run each encoder on a snapshot, under a change, and on their compaction."""
    schema = FeatureSchema(columns=(Column(name="x"),), edge_columns=("e",))
    edges, features, labels = np.array([[0, 1], [1, 2]]), np.zeros((3, 1)), np.zeros((3, 2))
    stored = view_of(CsrSnapshot.build(["a", "b", "c"], edges, features, labels, schema, ["class"]))
    changed = stored.apply(Change.model_validate(CHANGE))
    stored.apply(Change.model_validate({"upsert_nodes": [{"id": "d"}]}))
    scaling = Scaling((Input(column="x"),))
    for view in (stored, changed, view_of(changed.compacted())):
        rows = view.live_rows()
        view.row_degrees(rows)
        view.neighbors(0)
        view.record(0)
        view.heaviest_around(0, most=10, alpha=0.15, epsilon=1e-3)
        for encoder in ENCODERS:
            list(encoder.encode_rows(view, rows, scaling))


def main() -> None:
    on_linked_tables()
    on_a_plain_graph()
    for kind in (np.float32, np.float64):
        write_text("text", np.empty(8, kind))
    ClassDecision(("class",)).predictions(["a"], np.ones((1, 1), np.float32), 1, "")
    ValueDecision(Distribution(knots=(0, 1), point="mean")).chosen(np.eye(2))


if __name__ == "__main__":
    main()

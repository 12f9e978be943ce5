"""Fills Numba's cache with the kernels that a server calls, on made-up graphs and with no release.

The Dockerfile runs it, so that a new container does not compile them before it can serve.
"""

from typing import Any

import numpy as np

from fewhop.core.encoders.budget import BudgetEncoder
from fewhop.core.encoders.context import ContextEncoder
from fewhop.core.encoders.edge_list import EdgeListEncoder
from fewhop.core.encoders.embedding import EmbeddingEncoder
from fewhop.core.encoders.features import Input, Scaling
from fewhop.core.encoders.history import HistoryEncoder
from fewhop.core.encoders.region import RegionEncoder
from fewhop.core.encoders.subgraph import SubgraphEncoder
from fewhop.core.encoders.tree import TreeEncoder
from fewhop.core.graph.changes.change import Change
from fewhop.core.graph.changes.draft import patched
from fewhop.core.graph.changes.overlay import OverlayWriter
from fewhop.core.graph.columns.schema import Column, Schema
from fewhop.core.graph.columns.terms import write_text
from fewhop.core.graph.flatten import flattened
from fewhop.core.graph.linked.relations import LinkedSchema, TableSchema, TaskSchema
from fewhop.core.graph.linked.segments import LINKS, Rows
from fewhop.core.graph.linked.tables import Tables
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.graph.view import View
from fewhop.core.inference.decision import Decision, ValueDecision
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


def on_linked_tables() -> None:
    def table(name: str, **fields: Any) -> TableSchema:
        return TableSchema(name=name, features=Schema(columns=(Column(name="x"),)), **fields)

    linking = {"time": "at", "links": {"id": "users"}}
    shape = table("users", id="id"), table("events", **linking), table("task", **linking)
    schema = LinkedSchema(tables=shape, task=TaskSchema(label="x", known_after=1))
    nothing = Rows.of(np.zeros((1, LINKS + schema.most_links), np.int64), np.empty((0, 0)))
    view = View.of(Snapshot.of_tables(Tables.of(schema, [nothing])))
    event = {"id": "a", "at": "2020-01-01", "x": 1}
    rows = {"users": [{"id": "a"}, {"id": "b"}], "events": [event] * 2, "task": [event] * 2}
    for change in (Change(upsert_rows=rows), Change(remove_rows={"users": ["b"]})):
        view = OverlayWriter().absorb(patched(view, change))
    tables, scaling = flattened(view).tables, Scaling((Input(table="events", column="x"),))
    assert tables
    seeds = np.array([[tables.key_of(0, "a"), tables.newest]])
    history = HistoryEncoder.fitted(1, tables, scaling)
    for encoder in (history, TreeEncoder.fitted(1, 2, 2, tables, scaling)):
        list(encoder.encode(view, seeds, scaling))


def main() -> None:
    on_linked_tables()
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
    Decision(("class",)).predictions(["a"], np.ones((1, 1), np.float32), 1, "")
    ValueDecision((), regression=Regression(knots=(0, 1), point="mean")).chosen(np.eye(2))


if __name__ == "__main__":
    main()

"""Graphs for tests, and a plain model of one to check fewhop's against."""

from dataclasses import dataclass, field, replace

import networkx as nx
import numpy as np
from hypothesis import strategies as st

from fewhop.core.graph.csr.layers import LABEL, STATE
from fewhop.core.graph.layouts import CsrSnapshot, view_of
from fewhop.core.inference.messages import parsed
from fewhop.core.schema.change import Change
from fewhop.core.schema.columns import Column, FeatureSchema
from fewhop.core.schema.task import Split

QUICK = {
    "students": ["genn"],
    "assistants": False,
    "teacher": {"layers": 2, "hidden": 16, "epochs": 60, "signature": 0},
    "genn": {"hidden": 32, "buckets": 64, "epochs": 25, "batch_size": 64},
}


EDGE_COLUMNS = ("e0", "e1")


def small_dataset(nodes=600, edge_columns=()):
    from fewhop.training.data.dataset.dataset import dataset_of_arrays
    from fewhop.training.data.sources.public.demo import generate

    arrays = generate(nodes)
    schema = arrays.schema.model_copy(update={"edge_columns": edge_columns})
    values = np.random.default_rng(0).integers(-64, 64, (arrays.edges.shape[1], len(edge_columns)))
    dataset = dataset_of_arrays("small", replace(arrays, schema=schema, edge_features=values / 16))
    return replace(dataset, settings={"known_labels": "training"})  # as `demo` has it


def trained_with_edge_features(tmp_path_factory):
    """A model folder like `trained`, whose graph has EDGE_COLUMNS. It is made once."""
    from fewhop.training import train

    if not (path := tmp_path_factory.getbasetemp() / "with-edge-features").exists():
        train(small_dataset(edge_columns=EDGE_COLUMNS), path, config=QUICK)
    return path


@dataclass
class Plain:
    """A graph in networkx, whose nodes have `features` (those not missing) and `label`.

    An edge's attributes are its values that are not missing.
    """

    graph: nx.Graph = field(default_factory=nx.Graph)
    edge_columns: tuple[str, ...] = ()
    held_out: set[str] = field(default_factory=set)
    """The nodes whose labels no model may read."""

    @classmethod
    def of(cls, view):
        plain = cls(edge_columns=view.feature_schema.edge_columns)
        ids = {row: view.id(row) for row in view.live_rows().tolist()}
        for row, node in ids.items():
            marks, values = view.record(row)[1], _known(view.features(row))
            label = view.classes[marks[LABEL]] if marks[LABEL] >= 0 else None
            assert view.row(node) == row
            plain.graph.add_node(node, features=values, label=label)
            if marks[STATE] in (Split.VALID, Split.TEST):
                plain.held_out.add(node)
            around = view.neighbors(row)
            if not plain.edge_columns:
                plain.graph.add_edges_from((node, ids[other]) for other in around.tolist())
                continue
            stored = view.edge_values(np.full_like(around, row), around)
            for other, values in zip(
                around, map(view.feature_schema.decode_edge, stored), strict=True
            ):
                edge, known = (node, ids[other]), _known(values)
                assert plain.graph.get_edge_data(*edge, known) == known  # the same both ways
                plain.graph.add_edge(*edge, **known)
        assert (view.nodes, view.edges) == (len(plain.graph), plain.graph.number_of_edges())
        assert view.row_degrees(view.live_rows()).sum() == 2 * view.edges
        return plain

    def __eq__(self, other):
        return nx.utils.graphs_equal(self.graph, other.graph)

    def after(self, change):
        """The graph that `change` leaves, or None if it must be refused."""
        return Plain(self.graph.copy(), self.edge_columns, set(self.held_out)).apply(change)

    def apply(self, change):
        graph = self.graph
        for upsert in change.get("upsert_nodes", ()):
            if upsert["id"] not in graph:
                graph.add_node(upsert["id"], features={}, label=None)
            node = graph.nodes[upsert["id"]]
            if upsert.get("label", node["label"]) != node["label"]:
                node["label"] = upsert["label"]
                self.held_out.discard(upsert["id"])
            given = upsert.get("features", {})
            node["features"] = {} if given is None else _known(node["features"] | given)
        for first, second, *rest in change.get("add_edges", ()):
            if first not in graph or second not in graph:
                return None
            if first != second:
                given = (rest and rest[0]) or {}
                if isinstance(given, list):
                    given = dict(zip(self.edge_columns, given, strict=True))
                values = _known(graph.get_edge_data(first, second, {}) | given)
                graph.add_edge(first, second)
                graph[first][second].clear()
                graph[first][second].update(values)
        graph.remove_edges_from(change.get("remove_edges", ()))
        graph.remove_nodes_from(change.get("remove_nodes", ()))
        self.held_out.difference_update(change.get("remove_nodes", ()))
        return self

    def view(self, seed=0):
        """Built afresh, with rows and edges in an order that follows from `seed`."""
        random, nodes = np.random.default_rng(seed), self.graph.nodes
        ids = random.permutation(np.array(list(nodes), object)).tolist()
        rows = {node: row for row, node in enumerate(ids)}
        edges = np.array([(rows[u], rows[v]) for u, v in self.graph.edges], int).reshape(-1, 2)
        names = sorted({name for node in ids for name in nodes[node]["features"]})
        columns = [_column(name, [nodes[n]["features"].get(name) for n in ids]) for name in names]
        features = np.array([values for _, values in columns]).reshape(len(names), len(ids)).T
        classes = sorted({nodes[node]["label"] for node in ids} - {None})
        marks = {None: (-1, Split.UNUSED)} | {c: (i, Split.TRAIN) for i, c in enumerate(classes)}
        labels = np.array([marks[nodes[node]["label"]] for node in ids]).reshape(-1, 2)
        labels[[rows[node] for node in self.held_out], STATE] = Split.TEST
        schema = FeatureSchema(columns=tuple(c for c, _ in columns), edge_columns=self.edge_columns)
        order, data = random.permutation(len(edges)), self.graph.edges.values()
        values = np.array([[each.get(name, np.nan) for name in self.edge_columns] for each in data])
        values = values.reshape(len(edges), len(self.edge_columns))[order]
        return view_of(
            CsrSnapshot.build(ids, edges[order].T, features, labels, schema, classes, 0, values)
        )


def _known(values):
    return {name: value for name, value in values.items() if value is not None}


def _column(name, values):
    if categories := sorted({value for value in values if isinstance(value, str)}):
        codes = [np.nan if value is None else categories.index(value) for value in values]
        return Column(name=name, kind="category", categories=categories), codes
    kind = "boolean" if any(isinstance(value, bool) for value in values) else "number"
    return Column(name=name, kind=kind), [np.nan if v is None else float(v) for v in values]


def plain(graph, columns=3, edge_columns=()):
    """`graph` with ids n0, n1, ... and random numbers in the columns x0, x1, ... and on edges."""
    random = np.random.default_rng(0)
    graph = nx.relabel_nodes(graph, {node: f"n{at}" for at, node in enumerate(graph)})
    for node in graph.nodes.values():
        values = {f"x{at}": float(random.integers(-64, 64)) / 16 for at in range(columns)}
        node.clear()
        node.update(features=values, label=None)
    for edge in graph.edges.values():
        edge.clear()
        edge.update({name: float(random.integers(-64, 64)) / 16 for name in edge_columns})
    return Plain(nx.Graph(graph), edge_columns)


def rows_of(view, ids):
    return np.array([view.row(node) for node in ids], np.int32)


def changed(view, **parts):
    return view.apply(parsed(Change, {"extend": True} | parts))


_NUMBERS = st.integers(-400, 400).map(lambda n: n / 4)


@st.composite
def random_graphs(draw, most=60):
    nodes, seed = draw(st.integers(3, most)), draw(st.integers(0, 999))
    if draw(st.booleans()):
        return plain(nx.barabasi_albert_graph(nodes, 2, seed))
    return plain(nx.gnm_random_graph(nodes, draw(st.integers(0, 3 * nodes)), seed))


def edge_features(columns):
    """What a change or an inline node may say of one edge."""
    value = _NUMBERS | st.none()
    in_order = st.lists(value, min_size=len(columns), max_size=len(columns))
    return in_order | st.fixed_dictionaries({}, optional=dict.fromkeys(columns, value)) | st.none()


def changes(ids, edge_columns=()):
    """Changes among `ids` to the columns of the demo graph, and to two that it lacks."""
    node, number = st.sampled_from(ids), _NUMBERS
    values = {
        "orders": number,
        "age_days": number,
        "email_verified": st.booleans(),
        "device": st.sampled_from(["ios", "desktop", "watch", "tv"]),
        "new number": number,
        "new category": st.sampled_from(["a", "b"]),
    }
    features = st.fixed_dictionaries({}, optional={k: v | st.none() for k, v in values.items()})
    label = st.sampled_from(["fraud", "genuine", "new class", None])
    upsert = st.fixed_dictionaries(
        {"id": node}, optional={"features": features | st.none(), "label": label}
    )
    edges = st.lists(st.tuples(node, node), max_size=8)
    valued = st.tuples(node, node, edge_features(edge_columns)) | st.tuples(node, node)
    parts = {
        "upsert_nodes": st.lists(upsert, max_size=5),
        "add_edges": st.lists(valued, max_size=8) if edge_columns else edges,
        "remove_edges": edges,
        "remove_nodes": st.lists(node, max_size=2),
    }
    return st.fixed_dictionaries({"extend": st.just(True)}, optional=parts)

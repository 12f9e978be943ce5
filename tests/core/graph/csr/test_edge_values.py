from fractions import Fraction
from itertools import permutations

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fewhop.core import FewhopError
from fewhop.core.graph.layouts import CsrSnapshot, view_of
from fewhop.core.graph.snapshot_file import read_snapshot, write_snapshot
from fewhop.core.schema.columns import FeatureSchema
from support.graphs import EDGE_COLUMNS, Plain, changed, plain, rows_of

MODEL = plain(nx.karate_club_graph(), edge_columns=EDGE_COLUMNS)
CHANGE = {
    "upsert_nodes": [{"id": "new", "features": {"another": 1}}],
    "add_edges": [("new", "n0", [1, None]), ("n33", "n32", {"e1": 5}), ("n0", "n9")],
    "remove_nodes": ["n2"],
}


def built(edges, values):
    schema, labels = FeatureSchema(columns=(), edge_columns=EDGE_COLUMNS), np.tile([-1, 0], (4, 1))
    edges = np.array(edges, int).reshape(-1, 2).T
    return CsrSnapshot.build(
        "abcd", edges, np.empty((4, 0)), labels, schema, (), edge_features=values
    )


def check(view, model):
    """Every pair of nodes, in a random order."""
    ids = list(model.graph)
    pairs = np.random.default_rng(0).permutation([(u, v) for u in ids for v in ids]).tolist()
    data = [model.graph.get_edge_data(u, v, {}) for u, v in pairs]
    found = view.edge_values(*(rows_of(view, ends) for ends in zip(*pairs, strict=True)))
    assert found.dtype == np.float32
    np.testing.assert_array_equal(found, [[d.get(c, np.nan) for c in EDGE_COLUMNS] for d in data])


@pytest.mark.parametrize("collide", [False, True])
def test_any_pair_is_read_from_each_layer_even_if_hashes_collide(collide, monkeypatch):
    if collide:
        for module in ("schema.ids", "graph.csr.ids"):
            monkeypatch.setattr(
                f"fewhop.core.{module}.xxh3_64_intdigest", lambda text: text[-1] % 3
            )
    check(view := MODEL.view(), MODEL)
    check(view := changed(view, **CHANGE), model := MODEL.after(CHANGE))
    for below in (view, view.committed()):
        more = {"add_edges": [("n0", "new", {"e1": 2}), ("n5", "n20", [3, 4])]}
        check(changed(below, **more), model.after(more))
        check(below, model)


def test_rows_outside_the_graph_and_graphs_without_edge_features_give_nothing():
    rows = np.array([-1, 0, 34, 2**31 - 1], np.int32)
    assert np.isnan(MODEL.view().edge_values(rows, np.roll(rows, 1))).all()
    assert plain(nx.path_graph(2)).view().edge_values(rows, rows).shape == (4, 0)


VALUE = st.integers(-99, 99) | st.just(np.nan)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3), VALUE, VALUE), max_size=20))
def test_repeated_edge_has_the_mean_of_its_known_values(rows):
    graph = built([row[:2] for row in rows], np.array([row[2:] for row in rows]).reshape(-1, 2))
    for u, v in permutations(range(4), 2):
        found = view_of(graph).edge_values(np.array([u]), np.array([v]))[0]
        for column, value in enumerate(found, 2):
            known = [r[column] for r in rows if {*r[:2]} == {u, v} and not np.isnan(r[column])]
            mean = float(Fraction(sum(known), len(known))) if known else np.nan
            np.testing.assert_equal(value, np.float32(mean))


def test_mean_does_not_round_by_the_order_of_the_input():
    edges, values = [(0, 1), (1, 0), (0, 1), (1, 0)], [[1e30, 0], [1, 0], [-1e30, 0], [3, 0]]
    assert len({built(edges, np.array(each)).fingerprint for each in permutations(values)}) == 1


def test_values_are_missing_unless_given_and_must_fit_the_edges():
    assert built([(0, 1)], None).fingerprint == built([(1, 0)], np.full((1, 2), np.nan)).fingerprint
    with pytest.raises(ValueError, match=r"must have shape \(1, 2\)"):
        built([(0, 1)], np.ones((2, 2)))


def test_fingerprint_follows_the_values_however_they_came():
    change = {"add_edges": [("n0", "n1", [None, -0.0]), ("n0", "n9")]}
    made = changed(MODEL.view(1), **change).compacted()
    assert made.fingerprint == MODEL.after(change).view(2).snapshot.fingerprint
    other = changed(view_of(made), add_edges=[("n1", "n0", {"e0": 1})]).compacted()
    assert other.fingerprint != made.fingerprint


def test_values_come_back_from_the_file_and_leave_with_hidden_nodes(tmp_path):
    write_snapshot(MODEL.view().snapshot, "g", tmp_path / "file")
    check(view := view_of(read_snapshot(tmp_path / "file")), MODEL)
    hidden = np.arange(view.rows) == view.row("n0")
    lone = MODEL.after({"remove_edges": list(MODEL.graph.edges("n0"))})
    check(view_of(view.snapshot.without_nodes(view.all_seeds(0)[hidden])), lone)


def test_file_of_a_graph_without_edge_features_does_not_mention_them(tmp_path):
    write_snapshot(plain(nx.path_graph(3)).view().snapshot, "g", tmp_path / "file")
    assert b"edge_columns" not in (tmp_path / "file").read_bytes()


@pytest.mark.parametrize("removal", [{"remove_edges": [("n1", "n0")]}, {"remove_nodes": ["n1"]}])
def test_removed_edge_comes_back_without_its_values(removal):
    gone = changed(MODEL.view(), add_edges=[("n0", "n1", [1, 2])], **removal)
    for view in (gone, gone.committed()):
        back = changed(view, upsert_nodes=[{"id": "n1"}], add_edges=[("n0", "n1")])
        assert Plain.of(back).graph["n0"]["n1"] == {}


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1], "has 1 edge features, but the graph has 2"),
        ({"weight": 1}, '"weight" does not exist. Choose from: e0, e1'),
        ([float("inf"), 1], '"e0" must be a finite number'),
        ([10**400, 1], '"e0" must be a finite number'),
        ({"e0": "three"}, 'must be a number, not "three"'),
        ({"e0": True}, "must be a number, not true"),
        ([[1], 2], "not a list"),
        (0.5, "its features must be a list or an object by column name, not 0.5"),
    ],
)
def test_bad_value_is_named(values, message):
    with pytest.raises(FewhopError, match=rf"add_edges\[1\]: .*{message}"):
        changed(MODEL.view(), add_edges=[("n0", "n1"), ("n0", "n2", values)])

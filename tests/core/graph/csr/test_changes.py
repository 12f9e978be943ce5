import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fewhop.core import FewhopError
from fewhop.core.graph.csr.layers import STATE
from fewhop.core.graph.layouts import view_of
from fewhop.core.schema.task import Split
from support.graphs import EDGE_COLUMNS, Plain, changed, changes, plain

START = plain(nx.path_graph(4), columns=2)
STAR = plain(nx.star_graph(2_500)).view()


@pytest.mark.parametrize("edge_columns", [(), EDGE_COLUMNS])
@given(st.data())
def test_every_view_stays_as_it_was_made(edge_columns, data):
    ids, start = ["n0", "n1", "n2", "n3", "new", "é/ 1"], plain(nx.path_graph(4), 2, edge_columns)
    history = data.draw(st.lists(changes(ids, edge_columns), max_size=12))
    versions = [(start, start.view())]
    for change in history:
        model, view = versions[-1]
        if (expected := model.after(change)) is None:
            with pytest.raises(FewhopError, match="add_edges"):
                changed(view, **change)
            continue
        draft = changed(view, **change)
        versions.append((expected, draft.committed()))
        versions += [(expected, draft), (expected, draft.committed())]
    for model, view in versions:
        assert Plain.of(view) == model
        assert Plain.of(view_of(view.compacted())) == model


@pytest.mark.parametrize("edge_columns", [(), EDGE_COLUMNS])
def test_overlay_that_outgrows_its_arrays_keeps_the_graph_and_its_old_views(edge_columns):
    random = np.random.default_rng(0)
    model = plain(nx.star_graph(2000), 40, edge_columns)
    view, kept = model.view(), []
    for step in range(400):
        ends = [f"n{number}" for number in random.integers(2001, size=5)]
        nodes = [{"id": f"{step}/{at}", "features": {"x1": step}} for at in range(3)]
        values = dict.fromkeys(edge_columns, step)
        change = {
            "upsert_nodes": [*nodes, *({"id": end, "features": {"x2": step}} for end in ends)],
            "add_edges": [(nodes[0]["id"], end, values) for end in ("n0", *ends)],
        }
        view = changed(view, **change).committed()
        model.apply(change)
        if step % 199 == 1:
            kept.append((model.after({}), view))
    assert len(view.overlay.indices) < 400 * 2000 / 4  # the hub's past lists are let go
    for model, view in kept:
        assert Plain.of(view) == model


@given(st.lists(st.integers(0, 2_500), max_size=12), st.booleans())
def test_lone_new_node_gets_the_lists_that_any_other_change_would_give(ends, at_hub):
    edges = [("new", f"n{end}") for end in [*ends, *[0] * at_hub]]
    change = {"upsert_nodes": [{"id": "new", "features": {"x1": 2}}]}
    attached = changed(STAR, **change, add_edges=edges)
    spliced = changed(STAR, **change, add_edges=[edge[::-1] for edge in edges])
    np.testing.assert_equal(attached.patch, spliced.patch)
    assert attached.edges == spliced.edges == 2_500 + len(set(edges))


def test_removed_node_comes_back_with_nothing_of_its_past():
    gone = changed(START.view(), remove_nodes=["n1"]).committed()
    back = Plain.of(changed(gone, upsert_nodes=[{"id": "n1"}])).graph
    assert (back.nodes["n1"], back.degree["n1"]) == ({"features": {}, "label": None}, 0)


def test_repeated_label_stays_in_its_split():
    model = START.after({"upsert_nodes": [{"id": "n0", "label": "a"}]})
    for label, state in (("a", Split.TRAIN), ("b", Split.WRITTEN)):
        view = changed(model.view(), upsert_nodes=[{"id": "n0", "label": label}])
        assert view.record(view.row("n0"))[1][STATE] == state


def test_list_of_features_keeps_working_after_a_column_is_added():
    view = changed(START.view(), upsert_nodes=[{"id": "n0", "features": {"extra": "a"}}])
    view = changed(view, upsert_nodes=[{"id": "n0", "features": [0.1, None]}])
    assert Plain.of(view).graph.nodes["n0"]["features"] == {"x0": 0.1, "extra": "a"}


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ([1], "has 1 features, but the graph has 2"),
        ([1, 2, 3], "has 3 features"),
        ([1, float("inf")], 'column "x1" must be a finite number'),
        ([1e39, 1], 'column "x0" must be a finite number'),
        ([10**400, 1], 'column "x0" must be a finite number'),
        ({"x0": "three"}, 'must be a number, not "three"'),
        ({"x0": 1, "X0": 2}, '"X0" is there twice'),
        ({"x0": True}, "must be a number, not true"),
        ({"x0": [1]}, "not a list"),
        ({f"c{at}": 1 for at in range(1100)}, "only 1,024 columns"),
    ],
)
def test_bad_value_is_named(features, message):
    with pytest.raises(FewhopError, match=rf"upsert_nodes\[1\].features: .*{message}"):
        changed(START.view(), upsert_nodes=[{"id": "a"}, {"id": "b", "features": features}])


def test_label_with_too_many_classes_is_refused_by_their_count():
    with pytest.raises(FewhopError, match="has 10,001 classes"):
        changed(START.view(), upsert_nodes=[{"id": "n1", "label": list(range(10_001))}])

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fewhop.core.encoders.csr.budget import BudgetEncoder
from fewhop.core.encoders.csr.node_inputs import node_inputs
from fewhop.core.encoders.scaling import Input, Scaling
from support.graphs import plain, random_graphs, rows_of

SCALING = Scaling((Input(column="x0"),))
ENCODERS = st.builds(
    BudgetEncoder,
    layers=st.integers(1, 4),
    nodes=st.sampled_from([2, 3, 9, 64]),
    fanout=st.integers(1, 4),
    selection=st.sampled_from(["push", "fanout"]),
    alpha=st.just(0.15),
    epsilon=st.sampled_from([0.1, 1e-3]),
    signature=st.just(0),
)


@given(random_graphs(), ENCODERS)
def test_members_have_the_edges_and_distances_of_their_induced_subgraph(model, encoder):
    view = model.view()
    for rows, distances, links in zip(*encoder.members(view, view.live_rows()), strict=True):
        used = np.flatnonzero(distances >= 0)
        ids = {at: view.id(rows[at]) for at in used}
        induced = model.graph.subgraph(ids.values())
        assert len(induced) == len(used)
        assert nx.shortest_path_length(induced, ids[0]) == {ids[at]: distances[at] for at in used}
        for at in used[distances[used] < encoder.layers - 1]:
            assert {ids[n] for n in range(64) if int(links[at]) >> n & 1} == set(induced[ids[at]])


@given(random_graphs(), ENCODERS)
def test_order_of_the_rows_changes_no_input(model, encoder):
    first, second = (
        next(encoder.encode_rows(view, rows_of(view, ["n1"]), SCALING))
        for view in (model.view(1), model.view(2))
    )
    np.testing.assert_equal(first, second)


def test_push_chooses_the_nodes_of_highest_pagerank():
    model = plain(nx.barabasi_albert_graph(200, 3, 0))
    view, ranks = model.view(), nx.pagerank(model.graph, 0.85, {"n150": 1}, tol=1e-12, max_iter=999)
    members = BudgetEncoder(layers=9, nodes=10, epsilon=1e-7).members(view, rows_of(view, ["n150"]))
    assert list(map(view.id, members.rows[0])) == sorted(ranks, key=ranks.get, reverse=True)[:10]


@pytest.mark.parametrize("selection", ["push", "fanout"])
def test_hub_costs_no_more_than_the_budget(selection, monkeypatch):
    read = []

    def counted(scaling, view, rows):
        read.append(len(rows))
        return node_inputs(scaling, view, rows)

    monkeypatch.setattr("fewhop.core.encoders.csr.subgraph.node_inputs", counted)
    view = plain(nx.star_graph(20_000)).view()
    encoder = BudgetEncoder(layers=3, selection=selection)
    for seed in ("n0", "n5"):
        (inputs,) = encoder.encode_rows(view, rows_of(view, [seed]), SCALING)
        assert 2 <= len(inputs["x"]) <= 32
        assert np.count_nonzero(inputs["weight_1"]) < 64
    assert 0 < max(read) <= 32 * (1 + 16)

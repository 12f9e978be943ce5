import networkx as nx
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fewhop.core.encoders.csr.edge_list import EdgeListEncoder
from fewhop.core.encoders.csr.subgraph import SubgraphEncoder
from fewhop.core.encoders.scaling import Input, Scaling
from fewhop.core.graph.csr.scratch import slots
from support.graphs import changed, plain, random_graphs, rows_of

SCALING = Scaling(tuple(Input(column=f"x{at}") for at in range(3)))


def edges_of(view, hops):
    ids = list(map(view.id, hops.rows.tolist()))
    ends = np.split(hops.indices, hops.indptr[1:-1])
    return {node: {ids[at] for at in part} for node, part in zip(ids, ends, strict=False)}


@given(random_graphs(), st.integers(1, 3))
def test_exact_subgraph_is_what_networkx_finds(model, layers):
    view = model.view()
    hops = SubgraphEncoder(layers=layers, weights="mean").exact(view, rows_of(view, ["n2", "n0"]))
    distances = nx.multi_source_dijkstra_path_length(model.graph, {"n2", "n0"})
    for hop, count in enumerate(hops.within):
        within = {node for node, distance in distances.items() if distance <= hop}
        assert set(map(view.id, hops.rows[:count].tolist())) == within
    assert edges_of(view, hops) == {
        n: set(model.graph[n]) for n in distances if distances[n] < layers
    }


@given(random_graphs(), st.sampled_from(["mean", "symmetric"]), st.sampled_from([5, 10**6]))
def test_shuffling_the_rows_changes_no_subgraph(model, weights, max_edges):
    encoder = SubgraphEncoder(layers=2, weights=weights, max_edges=max_edges, fanout=2)
    first, second = (
        list(encoder.encode_rows(view, rows_of(view, model.graph), SCALING))
        for view in map(model.view, (1, 2))
    )
    np.testing.assert_equal(first, second)


def test_sample_keeps_real_edges_up_to_the_fanout_and_follows_the_salt():
    model = plain(nx.complete_graph(40))
    view, encoder = model.view(), SubgraphEncoder(layers=2, weights="mean")
    samples = [
        edges_of(view, encoder.unlimited(view, rows_of(view, ["n0"]), 4, s)) for s in range(60)
    ]
    for sample in samples:
        assert all(len(ends) == 4 and ends <= set(model.graph[n]) for n, ends in sample.items())
    assert len(set().union(*(sample["n0"] for sample in samples))) > 35


def test_node_over_the_budget_is_sampled_and_leaves_no_trace():
    view = plain(nx.star_graph(2000)).view()
    encoder = SubgraphEncoder(layers=2, weights="mean", max_edges=1000, fanout=8)
    (inputs,) = encoder.encode_rows(view, rows_of(view, ["n0"]), SCALING)
    assert len(inputs["x"]) == 9
    assert not slots(view.rows).any()


def test_first_layer_pools_the_labels_of_neighbours_but_never_a_seeds_own():
    model = plain(nx.star_graph(4))
    for node, label in zip(model.graph, ["b", "a", "a", "b", None], strict=True):
        model.graph.nodes[node]["label"] = label
    view = model.view()
    encoder = SubgraphEncoder(layers=1, weights="mean", classes=("a", "b"))
    hub, leaf = encoder.encode_rows(view, rows_of(view, ["n0", "n1"]), SCALING)
    assert (hub["x"][0, 3:].tolist(), hub["pooled"][0, 3:].tolist()) == ([0, 0], [2, 1])
    assert (leaf["x"][0, 3:].tolist(), leaf["pooled"][0, 3:].tolist()) == ([0, 0], [0, 4])


def test_signatures_are_signs_that_follow_the_id_and_hardly_correlate():
    model, encoder = (
        plain(nx.path_graph(9)),
        SubgraphEncoder(layers=1, weights="mean", signature=999),
    )
    first, second = (
        encoder.features(view, rows_of(view, model.graph), SCALING)
        for view in map(model.view, (1, 2))
    )
    np.testing.assert_array_equal(first, second)
    assert set(first.ravel()) == {-1, 1}
    np.testing.assert_allclose(first @ first.T / 999, np.eye(9), atol=0.15)


def test_edge_list_has_the_stored_values_with_zeros_for_those_that_are_missing():
    nodes = [{"id": "a", "features": {"x0": 7, "late": 8}}, {"id": "b", "features": {"late": 9}}]
    view = changed(plain(nx.empty_graph(1)).view(), upsert_nodes=nodes, add_edges=[["a", "b"]])
    encoder = EdgeListEncoder(layers=1, columns=("late", "absent", "x0"))
    (inputs,) = encoder.encode_rows(view, rows_of(view, ["b"]), SCALING)
    expected = {"x": [[9, 0, 0], [8, 0, 7]], "source": [1], "target": [0], "seeds": [0]}
    assert {name: array.tolist() for name, array in inputs.items()} == expected

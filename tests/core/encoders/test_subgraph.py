import networkx as nx
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fewhop.core.encoders.csr.subgraph import SubgraphEncoder
from fewhop.core.encoders.scaling import Input, Scaling
from fewhop.core.graph.csr.scratch import slots
from support.graphs import plain, random_graphs, rows_of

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
        list(encoder.encode(view, rows_of(view, model.graph), SCALING))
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
    (inputs,) = encoder.encode(view, rows_of(view, ["n0"]), SCALING)
    assert len(inputs["x"]) == 9
    assert not slots(view.rows).any()

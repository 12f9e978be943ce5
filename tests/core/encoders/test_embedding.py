import math
from concurrent.futures import ThreadPoolExecutor

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from xxhash import xxh3_64_intdigest

from fewhop.core.encoders.csr.embedding import EmbeddingEncoder
from support.graphs import changed, plain, random_graphs, rows_of


@pytest.mark.parametrize(("residual", "own_id"), [(True, False), (False, True)])
def test_embedding_is_the_papers_formula_over_networkx_pagerank(residual, own_id):
    model = plain(nx.karate_club_graph())
    ranks = nx.pagerank(model.graph, 0.85, {"n5": 1}, max_iter=999, tol=1e-12, weight=None)
    if not own_id:
        del ranks["n5"]
    expected = np.zeros(16)
    for node, rank in ranks.items():
        bits = xxh3_64_intdigest(node.encode())
        expected[(bits >> 29) % 16] += (-1) ** (bits & 1) * max(math.log(1000 * rank), 0)
    encoder = EmbeddingEncoder(
        nodes=1000, epsilon=1e-7, buckets=16, residual=residual, own_id=own_id
    )
    view = model.view()
    found = encoder.embed(view, rows_of(view, ["n5"]))[0]
    np.testing.assert_allclose(found, expected / np.linalg.norm(expected), atol=1e-4)


@given(random_graphs())
def test_shuffling_the_rows_changes_no_embedding(model):
    encoder = EmbeddingEncoder(nodes=500, epsilon=0.1)  # ten neighbours make a hub
    for variant in (encoder, EmbeddingEncoder(nodes=500)):
        first, second = (
            variant.embed(view, rows_of(view, model.graph)) for view in map(model.view, (1, 2))
        )
        np.testing.assert_array_equal(first, second)


def test_hub_gets_an_embedding_of_unit_length_and_an_isolated_node_none():
    graph = nx.star_graph(3000)
    graph.add_node("alone")
    view = plain(graph, columns=0).view()
    hub, leaf, alone = EmbeddingEncoder(nodes=3002, epsilon=1e-3).embed(
        view, rows_of(view, ["n0", "n1", "n3001"])
    )
    np.testing.assert_allclose(np.linalg.norm([hub, leaf], axis=1), 1, atol=1e-5)
    assert np.count_nonzero(hub) > 50
    assert np.count_nonzero(alone) == 0


def test_adding_nodes_elsewhere_shifts_no_embedding():
    view, encoder = plain(nx.karate_club_graph()).view(), EmbeddingEncoder(nodes=34)
    grown = changed(view, upsert_nodes=[{"id": number} for number in range(500)])
    rows = view.live_rows()
    np.testing.assert_array_equal(encoder.embed(view, rows), encoder.embed(grown, rows))


def test_threads_do_not_share_scratch():
    view = plain(nx.barabasi_albert_graph(1500, 3, 0), columns=0).view()
    encoder, rows = EmbeddingEncoder(nodes=1500), view.live_rows()
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(lambda _: encoder.embed(view, rows), range(4)):
            np.testing.assert_array_equal(found, encoder.embed(view, rows))

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fewhop.core.graph.csr.ppr import push, scratch_for
from support.graphs import plain, random_graphs


def pushed(view, seed, alpha=0.15, epsilon=1e-4):
    """Each touched node's estimate and residual, by id."""
    scratch = scratch_for(view.rows, alpha, epsilon)
    touched = push(view.layers, view.row(seed), alpha, epsilon, scratch)
    assert not scratch.slots.any()
    pairs = zip(scratch.estimate.tolist(), scratch.residual.tolist(), strict=True)
    return dict(zip(map(view.id, scratch.rows[:touched].tolist()), pairs, strict=False))


@given(random_graphs(), st.sampled_from([0.05, 0.15, 0.5]), st.sampled_from([1e-2, 1e-4, 1e-6]))
def test_push_is_within_its_bound_of_a_dense_solve(model, alpha, epsilon):
    ids, adjacency = list(model.graph), nx.to_numpy_array(model.graph)
    degrees = adjacency.sum(0)
    walk = (adjacency + np.diag(degrees == 0)) / np.maximum(degrees, 1)
    exact = alpha * np.linalg.inv(np.eye(len(ids)) - (1 - alpha) * walk)
    view = model.view()
    for at, seed in enumerate(ids[:5]):
        found = pushed(view, seed, alpha, epsilon)
        estimate, residual = np.array([found.get(node, (0, 0)) for node in ids]).T
        error = exact[:, at] - estimate
        assert error.min() > -2e-6
        assert (error <= epsilon * degrees + 2e-6).all()
        np.testing.assert_allclose(exact @ residual, error, atol=2e-6)


def test_isolated_seed_keeps_all_of_its_mass():
    assert pushed(plain(nx.empty_graph(3)).view(), "n1") == {"n1": (1, 0)}


def test_hub_spreads_its_mass_over_a_bounded_sample():
    found = pushed(plain(nx.star_graph(5000)).view(), "n0", epsilon=1e-3)
    assert 50 < len(found) < 1000
    assert np.sum(list(found.values())) == pytest.approx(1, abs=1e-5)


def test_push_touches_the_same_nodes_however_large_the_graph():
    def around_start(length):
        return pushed(plain(nx.path_graph(length), columns=0).view(), "n0")

    assert around_start(100) == around_start(3000)

import json
from decimal import Decimal, localcontext

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.polynomial import Chebyshev, polynomial

from fewhop.training import Dataset
from fewhop.training.settings import TeacherSettings
from fewhop.training.students.epic.bound import Bound, bound
from support.graphs import plain
from support.processes import fewhop


def snapshot_and_spectrum(graph):
    adjacency = nx.to_numpy_array(graph)
    scale = np.maximum(adjacency.sum(1), 1) ** -0.5
    return plain(graph).view().snapshot, 1 - np.linalg.eigvalsh(adjacency * np.outer(scale, scale))


@settings(max_examples=20)
@given(st.integers(0, 99), st.integers(2, 8), st.sampled_from(["revgnn", "appnp", "sgc"]))
def test_bound_is_the_residual_of_a_least_squares_fit(seed, layers, kind):
    snapshot, spectrum = snapshot_and_spectrum(nx.gnm_random_graph(40, 45, seed))
    own = TeacherSettings(kind=kind).polynomial(layers)
    filtered = polynomial.polyval(spectrum, np.ones(layers + 1))
    if own is not None:
        filtered, teleport = np.ones(40), 0.1 * (kind == "appnp")
        for _ in range(layers):
            filtered = (1 - teleport) * (1 - spectrum) * filtered + teleport
    fits = (Chebyshev.fit(spectrum, filtered, degree)(spectrum) for degree in range(1, layers))
    residuals = [np.linalg.norm(fit - filtered) for fit in fits]
    np.testing.assert_allclose(10 ** bound(snapshot, layers, own).log10, residuals, rtol=1e-6)


def test_copies_of_a_graph_only_scale_the_bound():
    graph = nx.gnm_random_graph(40, 80, 0)
    one, five = (
        bound(plain(nx.disjoint_union_all([graph] * copies)).view().snapshot, 112).log10
        for copies in (1, 5)
    )
    np.testing.assert_allclose(five, one + np.log10(5) / 2, atol=1e-6)


def test_bound_holds_past_the_range_of_floats():
    snapshot, spectrum = snapshot_and_spectrum(nx.path_graph(30))
    with localcontext(prec=50):
        x = np.array(list(map(Decimal, spectrum)))
        y = sum(x**power for power in range(1, 1501))
        x, y = x - x.mean(), y - y.mean()
        expected = float((y @ y - (x @ y) ** 2 / (x @ x)).log10() / 2)
    found = bound(snapshot, 1500).log10
    assert 400 < found[0] == pytest.approx(expected, abs=1e-6)
    assert np.isfinite(found[:28]).all()
    assert (found[28:] == -np.inf).all()


def test_random_probes_estimate_the_bound(data_dir):
    cora = Dataset.load("cora", data_dir).snapshot
    exact, estimate = (bound(cora, 28, exact=way).log10 for way in (True, False))
    np.testing.assert_allclose(
        exact[[0, 2, 6, 19, 26]], [9.602, 9.407, 8.496, 1.712, -6.772], atol=0.002
    )
    np.testing.assert_allclose(estimate, exact, atol=0.02)


def test_search_stops_where_the_bound_has_fallen_to_a_tenth():
    assert Bound(np.log10([50, 20, 6, 4, 1])).max_student_layers() == 4
    assert Bound(np.log10([50, 20])).max_student_layers() == 2
    assert Bound(np.empty(0)).max_student_layers() == 1


def test_command_gives_each_depth_and_a_plot(tmp_path):
    (edges := tmp_path / "ring.txt").write_text("0 1\n1 2\n2 3\n3 0\n")
    plot = tmp_path / "bound.png"
    done = fewhop("bound", "--edges", edges, "--teacher-layers", 3, "--json", "--plot", plot)
    assert json.loads(done.stdout) == {  # the eigenvalues are 0, 1, 1 and 2
        "teacher_layers": 3,
        "max_student_layers": 2,
        "log10_bound": {"1": pytest.approx(np.log10(4)), "2": None},
    }
    assert plot.read_bytes().startswith(b"\x89PNG")

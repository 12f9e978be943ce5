import numpy as np
import pytest

from fewhop.core.encoders.csr.node_inputs import node_inputs
from fewhop.core.encoders.scaling import Input, Scaling
from fewhop.core.encoders.text import TermVectors, term_table
from fewhop.core.graph.layouts import view_of
from fewhop.training import Dataset
from support.graphs import small_dataset
from support.texts import posts

KEY_SLOTS = 3
"""A stored text starts with the key of its words, and then has its terms."""
WIDTHS = {"body": 70, "title": 3}


@pytest.fixture(scope="module")
def view():
    edges, nodes = posts(30)
    nodes["title"] = nodes["body"][::-1].str[-9:].to_numpy()
    return view_of(Dataset.from_tables(edges, nodes, text=list(WIDTHS)).snapshot)


def test_inputs_are_the_weighted_sum_of_the_known_terms_vectors(view):
    random, tables, expected = np.random.default_rng(0), [], []
    for name, width in WIDTHS.items():
        runs = view.snapshot.arrays.features[
            :, view.feature_schema.fields[name].positions[KEY_SLOTS:]
        ]
        terms, counts = np.divmod(np.nan_to_num(runs).astype(int), 4)
        known = np.unique(terms[terms > 0])[::2]
        vectors = random.standard_normal((len(known), width)) * random.random((len(known), 1))
        tables.append(term_table(known, vectors))
        sums = ((terms[..., None] == known) * (1 + np.log(counts + 1))[..., None]).sum(1) @ vectors
        expected.append(sums / np.maximum(2 * np.sqrt((sums**2).mean(1, keepdims=True)), 1e-9))
    inputs = [Input(column=name) for name, width in WIDTHS.items() for _ in range(width)]
    scaling = Scaling((Input(column="age"), *inputs), TermVectors(tuple(tables)))
    found = node_inputs(scaling, view, view.live_rows())
    np.testing.assert_allclose(found[:, 1:], np.hstack(expected), atol=0.03)
    assert found[:, 0].tolist() == view.snapshot.arrays.features[:, 0].tolist()

    without = view_of(small_dataset(30).snapshot)
    assert not node_inputs(scaling, without, without.live_rows())[:, 1:].any()

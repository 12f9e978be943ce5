"""What EPIC's encoder reads beside the features: known labels, and signatures."""

import networkx as nx
import numpy as np
import pytest

from fewhop.core.encoders.csr.budget import BudgetEncoder
from fewhop.core.encoders.csr.subgraph import SubgraphEncoder
from fewhop.core.encoders.scaling import Input, Scaling
from fewhop.core.graph.data import Seeds
from support.graphs import plain

SCALING = Scaling(tuple(Input(column=f"x{at}") for at in range(3)))
CLASSES = "a", "b", "c"


def labelled(**other_labels):
    """A graph in which two nodes of three have a label."""
    made = plain(nx.gnm_random_graph(30, 70, 0))
    for at, (name, node) in enumerate(made.graph.nodes.items()):
        node["label"] = other_labels.get(name, CLASSES[at % 2] if at % 3 else None)
    return made


def encoded(encoder, view, ids):
    rows = np.array([view.row(each) for each in ids], np.int32)
    (inputs,) = encoder.encode(view, Seeds(rows), SCALING)
    return inputs


def test_each_member_reads_its_label_and_its_neighbours_but_not_the_seeds():
    made, encoder = labelled(), BudgetEncoder(layers=3, fanout=30, classes=CLASSES)
    view, graph = made.view(), made.graph
    for seed in graph:

        def flags(name, seed=seed):
            return [float(name != seed and graph.nodes[name]["label"] == c) for c in CLASSES]

        rows = encoder.members(view, np.array([view.row(seed)], np.int32)).hops(2).rows
        expected = [
            [*flags(name), *np.mean([flags(other) for other in graph[name]] or [[0] * 3], 0)]
            for name in map(view.id, rows.tolist())
        ]
        np.testing.assert_allclose(encoded(encoder, view, [seed])["labels"], expected, atol=1e-6)


@pytest.mark.parametrize("layers", [1, 2, 4])
def test_seeds_own_label_never_reaches_it(layers):
    encoder = BudgetEncoder(layers=layers, nodes=8, fanout=3, classes=CLASSES)
    views = labelled(n1="a").view(), labelled(n1="c").view(), labelled(n1=None).view()
    first, *others = (encoded(encoder, view, ["n1"]) for view in views)
    assert first["labels"].any()
    for other in others:
        np.testing.assert_equal(other, first)


def test_joined_runs_read_the_labels_that_one_run_does():
    view, ids = labelled().view(), ["n1", "n2", "n3", "n4"]
    encoder = BudgetEncoder(layers=3, nodes=8, classes=CLASSES)
    joined = encoder.joined([encoded(encoder, view, part) for part in (ids[:1], ids[1:])])
    np.testing.assert_array_equal(joined["labels"], encoded(encoder, view, ids)["labels"])


def test_signature_beside_features_is_read_of_neighbours_alone():
    view, ids = labelled().view(), ["n1", "n2"]
    features, signs, both = (
        encoded(SubgraphEncoder(layers=1, weights="mean", **given), view, ids)
        for given in ({}, {"signature": 5}, {"signature": 5, "keeps_features": True})
    )
    assert not signs["x"].any()
    for name in ("x", "pooled"):
        np.testing.assert_array_equal(both[name], np.hstack([signs[name], features[name]]))

from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fewhop.core.encoders.csr.context import ContextEncoder
from fewhop.core.encoders.csr.embedding import EmbeddingEncoder
from fewhop.core.encoders.scaling import Input, Scaling
from fewhop.core.graph.csr.layers import LABEL, STATE
from fewhop.core.graph.layouts import view_of
from fewhop.core.jit import frozen
from fewhop.core.schema.task import Split
from support.graphs import changed, plain, random_graphs, rows_of

SCALING = Scaling((Input(column="x0", fill=7), Input(column="x1", shift=1, scale=2)))
ENCODER = ContextEncoder(nodes=100, classes=("a", "b"), buckets=8)


def labelled(model):
    for at, node in enumerate(model.graph.nodes.values()):
        node["label"] = ("a", "b", None, "a", "unlearnt")[at % 5]
        if at % 3 == 1:
            del node["features"]["x0"]
    return model


def context(view, ids, encoder=ENCODER):
    return encoder.inputs(view, rows_of(view, ids), SCALING)["context"][:, : -encoder.buckets]


def marked(view, edit):
    labels = view.snapshot.arrays.labels.copy()
    edit(labels)
    arrays = view.snapshot.arrays._replace(labels=frozen(labels))
    return view_of(replace(view.snapshot, arrays=arrays))


def test_context_is_the_weighted_means_over_networkx_pagerank():
    model = labelled(plain(nx.karate_club_graph()))
    graph, nodes = model.graph, model.graph.nodes
    ranks = nx.pagerank(graph, 0.85, {"n5": 1}, max_iter=999, tol=1e-12, weight=None)
    del ranks["n5"]

    def labels(weights):
        slot = {"a": 0, "b": 1}
        slots = [slot.get(nodes[node]["label"], 2) for node in weights]
        return np.sqrt(np.bincount(slots, list(weights.values()), 3) / sum(weights.values()))

    def summary(weights):
        def mean(column):
            known = [node for node in weights if column in nodes[node]["features"]]
            values = [nodes[node]["features"][column] for node in known]
            return np.average(values, weights=[weights[node] for node in known])

        return [mean("x0"), np.clip(2 * (mean("x1") - 1), -10, 10), *labels(weights)]

    own = nodes["n5"]["features"]
    expected = [
        *(own["x0"], 2 * (own["x1"] - 1)),
        *summary({node: ranks[node] for node in sorted(ranks, key=ranks.get)[-5:]}),
        *summary(dict.fromkeys(graph["n5"], 1)),
        *labels({node: rank**0.5 for node, rank in ranks.items()}),
        *labels({node: rank / graph.degree(node) ** 0.5 for node, rank in ranks.items()}),
        np.log(1 + graph.degree("n5")),
    ]
    encoder, view = ENCODER.model_copy(update={"epsilon": 1e-7, "reach": 5}), model.view()
    np.testing.assert_allclose(context(view, ["n5"], encoder)[0], expected, atol=1e-3)


def test_its_embedding_is_genns():
    view = plain(nx.karate_club_graph()).view()
    found = ENCODER.inputs(view, view.live_rows(), SCALING)["context"][:, -8:]
    genn = EmbeddingEncoder(nodes=100, buckets=8, epsilon=ENCODER.epsilon)
    np.testing.assert_array_equal(found, genn.embed(view, view.live_rows()))


@given(random_graphs(), st.sampled_from(["a", "b", None]))
def test_own_label_cannot_reach_a_nodes_input(model, label):
    view = labelled(model).view()
    for node in list(model.graph)[:4]:
        other = changed(view, upsert_nodes=[{"id": node, "label": label}])
        np.testing.assert_array_equal(context(other, [node]), context(view, [node]))


@pytest.mark.parametrize("state", [Split.VALID, Split.TEST])
def test_held_out_labels_count_as_unknown_until_a_change_writes_them(state):
    model = labelled(plain(nx.karate_club_graph()))
    view, ids = model.view(), list(model.graph)

    def hide(labels):
        labels[labels[:, LABEL] >= 0, STATE] = state

    held, bare = marked(view, hide), marked(view, lambda labels: np.copyto(labels, [-1, 0]))
    np.testing.assert_array_equal(context(held, ids), context(bare, ids))
    assert (context(held, ids) != context(view, ids)).any()
    held = changed(held, upsert_nodes=[{"id": node, "label": "other"} for node in ids])
    upserts = [{"id": node, "label": model.graph.nodes[node]["label"]} for node in ids]
    np.testing.assert_array_equal(
        context(changed(held, upsert_nodes=upserts), ids), context(view, ids)
    )


@given(random_graphs())
def test_shuffling_the_rows_changes_no_context(model):
    encoder = ENCODER.model_copy(update={"reach": 3, "epsilon": 0.1})  # so that there are hubs
    views = map(labelled(model).view, (1, 2))
    np.testing.assert_array_equal(*(context(view, model.graph, encoder) for view in views))


def test_node_with_no_edges_has_fills_and_no_labels():
    view = labelled(plain(nx.empty_graph(3))).view()
    assert context(view, ["n0"])[0, 2:].tolist() == [7, 0, 0, 0, 0] * 2 + [0] * 7

"""`explain` and `fallback`."""

import networkx as nx
import numpy as np
import pytest

from fewhop.core import FewhopError, Predictor
from fewhop.core.schema.task import Split
from support.graphs import Plain
from support.models import first_view

IDS = [f"acct-{number:04}" for number in range(60)]


@pytest.fixture(scope="module")
def predictor(trained):
    with Predictor.open(trained) as predictor:
        yield predictor


def test_explanation_names_the_heaviest_nodes_and_only_labels_that_models_see(predictor, trained):
    view = first_view(trained)
    splits = view.snapshot.examples().split
    graph, shown = Plain.of(view).graph, set()
    for node in [node for node in IDS if graph.degree(node)][:8]:
        plain, found = (predictor.predict([node], explain=e).predictions[0] for e in (False, True))
        assert (plain.explanation, plain.scores) == (None, found.scores)
        attention, neighbors = found.explanation.attention, found.explanation.neighbors
        assert list(attention) == ["topology", "features"]
        assert sum(attention.values()) == pytest.approx(1)
        ranks = nx.pagerank(graph, 0.85, {node: 1}, max_iter=999, tol=1e-9)
        left = 1 - ranks.pop(node)
        assert ranks[neighbors[0].id] == pytest.approx(max(ranks.values()), rel=0.1)
        for each in neighbors:
            assert each.weight == pytest.approx(ranks[each.id] / left, rel=0.5)
            assert each.direct == graph.has_edge(node, each.id)
            training = splits[view.node(each.id)] == Split.TRAIN
            assert each.label == (graph.nodes[each.id]["label"] if training else None)
            shown.add(training)
    assert shown == {True, False}


def test_node_with_no_edges_is_left_to_its_features(predictor):
    nodes = [{"features": {"orders": 2}}, {"neighbors": ["acct-0003"]}]
    alone, linked = (p.explanation for p in predictor.predict(nodes, explain=True).predictions)
    assert (alone.attention, alone.neighbors) == ({"topology": 0, "features": 1}, [])
    assert (linked.neighbors[0].id, linked.attention["topology"] > 0) == ("acct-0003", True)


def test_fallback_hands_over_exactly_the_unsure_nodes(predictor):
    nodes = ["nobody", *IDS, {"neighbors": ["nobody", IDS[0]]}, "nobody", IDS[0]]
    student, teacher = (
        predictor.predict(nodes, name, skip_unknown=True).predictions
        for name in ("genn", "teacher")
    )
    below = float(np.median([each.confidence for each in student]))
    reply = predictor.predict(nodes, skip_unknown=True, fallback={"below": below})
    expected = [b if a.confidence < below else a for a, b in zip(student, teacher, strict=True)]
    assert [(p.id, p.model) for p in reply.predictions] == [(p.id, p.model) for p in expected]
    for found, wanted in zip(reply.predictions, expected, strict=True):
        assert found.scores == pytest.approx(wanted.scores, abs=1e-5)
    assert ({p.model for p in expected}, reply.model) == ({"genn", "teacher"}, "genn")
    assert reply.unknown == ["nobody"]


@pytest.mark.parametrize(
    ("fallback", "message"),
    [({"model": "other", "below": 0}, "no model"), ({"below": 70}, "below"), ({}, "required")],
)
def test_bad_fallback_is_refused_though_no_node_is_unsure(predictor, fallback, message):
    with pytest.raises(FewhopError, match=message):
        predictor.predict(IDS[:1], fallback=fallback)

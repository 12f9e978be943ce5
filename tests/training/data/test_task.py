"""Uneven classes, thresholds and several labels, from the report to the reply."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn import metrics

from fewhop.cli.commands.evaluate import evaluate, threshold
from fewhop.client import Client
from fewhop.core import FewhopError, Predictor
from fewhop.core.inference.tasks.classification import Classification
from fewhop.core.inference.tasks.metrics import average_precision, roc_auc
from fewhop.core.inference.tasks.multilabel import Multilabel, MultilabelDecision
from fewhop.core.inference.tasks.thresholds import fit_threshold
from fewhop.core.schema.task import Split
from fewhop.training import Dataset, train
from support.graphs import QUICK, small_dataset
from support.processes import fewhop
from support.tables import write_accounts


def part(dataset, state):
    examples = dataset.snapshot.examples()
    rows = np.flatnonzero(examples.split == state)
    ids = dataset.snapshot.table("nodes").ids(rows)
    return ids, [examples.classes[code] for code in examples.codes[rows]]


@pytest.mark.parametrize(
    ("sizes", "metric"),
    [
        ((50, 40), "accuracy"),
        ((80, 20), "roc_auc"),
        ((99, 1), "average_precision"),
        ((30, 30, 10), "accuracy"),
        ((80, 10, 10), "macro_f1"),
        ((50, 50, 2), "macro_f1"),
    ],
)
def test_uneven_classes_are_not_judged_by_accuracy(sizes, metric):
    assert Classification.default_metric(dict(enumerate(sizes)), None) == metric


@given(st.lists(st.tuples(st.integers(0, 8), st.booleans())))
def test_rankings_are_scikit_learns_with_ties(pairs):
    scores, truth = np.array([*pairs, (4, True), (5, False)]).T
    for metric in (roc_auc, average_precision):
        expected = getattr(metrics, f"{metric.__name__}_score")(truth, scores)
        assert metric(scores / 8, truth == 1) == pytest.approx(expected)


@given(
    st.lists(st.tuples(st.integers(0, 8), st.booleans()), min_size=1).filter(
        lambda pairs: any(truth for _, truth in pairs)
    ),
    st.sampled_from([None, 0.2, 0.5, 0.9]),
)
def test_no_other_threshold_does_better(pairs, precision):
    scores, truth = np.float32([s / 8 for s, _ in pairs]), np.array([t for _, t in pairs])

    def quality(threshold):
        hits, given = truth[scores >= threshold].sum(), (scores >= threshold).sum()
        if precision is None:
            return 2 * hits / (given + truth.sum())
        least = binomtest(hits, given, alternative="greater").proportion_ci(0.95, "wilson").low
        return (1, hits) if least >= precision else (0, least)

    assert quality(fit_threshold(scores, truth, precision)) == pytest.approx(
        max(map(quality, scores))
    )


def test_threshold_keeps_its_precision_on_new_nodes_in_spite_of_few_labels():
    """A score here is the chance of the class, so any threshold's true precision is known."""
    random, kept = np.random.default_rng(0), []
    everyone = random.beta(0.25, 1, 200_000)
    for _ in range(200):
        scores = random.beta(0.25, 1, 1_000).astype(np.float32)
        threshold = fit_threshold(scores, random.random(1_000) < scores, 0.7)
        kept.append(everyone[everyone >= threshold].mean() >= 0.7)
    assert 0.9 <= np.mean(kept) < 1


def test_positive_class_has_its_score_in_the_reply_and_its_precision(tmp_path):
    dataset = small_dataset()
    options = {"positive_class": "Fraud", "precision": 0.8, "config": QUICK}
    report = train(dataset, tmp_path / "out", **options)
    genn, predictor = report.models["genn"], Predictor.open(tmp_path / "out")

    def served(state):
        ids, labels = part(dataset, state)
        answers = predictor.predict(ids, top_k=1).predictions
        assert all(p.confidence == p.scores[p.label] for p in answers)
        scores, given = zip(
            *((p.scores["fraud"], p.label == "fraud") for p in answers), strict=True
        )
        assert list(given) == [score >= genn.threshold for score in scores]
        return np.equal(labels, "fraud"), scores, given

    truth, _, given = served(Split.VALID)
    assert metrics.precision_score(truth, given) > 0.8
    truth, scores, given = served(Split.TEST)
    assert (report.metric, report.positive_class) == ("roc_auc", "fraud")
    assert genn.test == pytest.approx(metrics.roc_auc_score(truth, scores), abs=1e-3)
    assert genn.classes["fraud"].recall == pytest.approx(metrics.recall_score(truth, given))


def test_several_labels_are_learnt_served_and_written(tmp_path, start_server, capsys):
    edges, nodes = write_accounts(tmp_path)
    nodes = pd.read_csv(nodes)
    busy = np.where(nodes["orders"] > 8, "|busy", "")
    nodes["status"] = nodes["status"] + busy
    dataset = Dataset.from_tables(edges, nodes, label="status")
    report = train(dataset, out := tmp_path / "out", config=QUICK)

    server, (ids, labels) = start_server(out).ready(), part(dataset, Split.TEST)
    assert set(server.predict(ids[0])["predictions"][0]) & {"label", "labels"} == {"labels"}
    with Client(server.url) as client:
        given = [p.labels for p in client.predict(ids, top_k=1).predictions]
        upserts = [{"id": "a", "label": ["z", "busy"]}, {"id": "b", "label": "z"}]
        with pytest.raises(FewhopError, match='class "z" does not exist'):
            client.change(upsert_nodes=upserts)
        client.change(upsert_nodes=[{"id": "a", "label": server.get("/v1/models")["classes"]}])
        client.change(upsert_nodes=upserts, extend=True)
        assert [client.node(n).label for n in "ab"] == [["busy", "z"], ["z"]]
    classes = server.get("/v1/models")["classes"]
    masks = [[[name in each for name in classes] for each in rows] for rows in (labels, given)]
    assert report.metric == "macro_f1"
    assert (
        0.7 < report.models["genn"].test == pytest.approx(metrics.f1_score(*masks, average="macro"))
    )
    late = pd.DataFrame({"id": ids, "status": map("|".join, labels)})
    late.to_csv(tmp_path / "late.csv", index=False)
    evaluate(out, tmp_path / "late.csv", as_json=True)
    found = json.loads(capsys.readouterr().out)["overall"]
    assert found["precision"] == pytest.approx(metrics.precision_score(*masks, average="macro"))
    threshold(out, 0.6, promote=False, as_json=True)
    moved = json.loads(capsys.readouterr().out)["report"]["models"]["genn"]["classes"]["busy"]
    assert moved["recall"] > report.models["genn"].classes["busy"].recall
    assert ";" in fewhop("predict", out).stdout
    assert json.loads((out / "releases/1/manifest.json").read_text())["multilabel"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"positive_class": "spam"}, "Choose one of: fraud, genuine, reseller"),
        ({"precision": 0.9}, "Name it with positive_class"),
        ({"positive_class": "fraud", "precision": 90}, "precision: "),
        ({"metric": "luck"}, "metric: "),
    ],
)
def test_bad_goal_is_refused_before_training(tmp_path, options, message):
    with pytest.raises(FewhopError, match=message):
        train(small_dataset(), tmp_path / "out", **options)


def test_each_of_several_labels_gets_the_threshold_that_suits_it():
    """The rare class is ranked perfectly, but all its scores are below the common one's."""
    spec = Multilabel(MultilabelDecision(("common", "rare")), "macro_f1", names=("common", "rare"))
    truth = np.array([[1, 0], [1, 0], [1, 1], [0, 0], [0, 0], [0, 0]], bool)
    scores = np.array([[0.9, 0.8, 0.7, 0.4, 0.3, 0.2], [0.01, 0.02, 0.1, 0.03, 0, 0]], "f").T
    decision = spec.fitted(scores, truth)
    assert (decision.chosen(scores) == truth).all()
    assert decision.prediction("n", scores[2], 1, "").labels == ["common", "rare"]

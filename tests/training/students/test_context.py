"""The context student, and what the report says of a run."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from fewhop.core import Predictor
from fewhop.core.graph.csr.layers import LABEL, STATE
from fewhop.core.graph.layouts import view_of
from fewhop.core.jit import frozen
from fewhop.core.schema.task import Split
from fewhop.training import train
from fewhop.training.data.augment import thinned
from fewhop.training.data.splits import make_splits
from fewhop.training.students.context import train_context
from fewhop.training.teachers.train import train_teacher
from support.graphs import QUICK, Plain, small_dataset
from support.models import assert_runtimes_agree, first_view, setup_of

CONFIG = QUICK | {
    "students": ["context"],
    "context": {"hidden": 32, "buckets": 16, "epochs": 20, "batch_size": 64, "tutors": 1},
}
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    dataset = small_dataset()
    snapshot = replace(dataset.snapshot, classes=(MARKUP, *dataset.snapshot.classes[1:]))
    path = tmp_path_factory.mktemp("context") / "model"
    return path, train(replace(dataset, snapshot=snapshot, name=MARKUP), path, config=CONFIG)


def test_report_is_what_the_served_model_gives(run):
    path, report = run
    view, model = first_view(path), report.models["context"]
    eval_data = make_splits(view.snapshot, "inductive", 0)[1]
    with Predictor.open(path) as predictor:

        def right(nodes, rows, **options):
            found = predictor.predict(nodes, **options).predictions
            hits = [p.label == view.label(row) for p, row in zip(found, rows, strict=True)]
            return np.array(hits), np.array([p.confidence for p in found])

        ids = list(map(view.id, eval_data.test.tolist()))
        hits, sure = right(ids, eval_data.test)
        assert model.test == hits.mean() > report.mlp.test
        bins = np.minimum(sure * 15, 14).astype(int)
        gaps = np.abs(np.bincount(bins, sure - hits)).sum() / len(hits)
        assert model.calibration_error == pytest.approx(gaps, abs=1e-4)

        unseen = hits[np.isin(eval_data.test, eval_data.unseen)][
            view.row_degrees(eval_data.unseen) > 5
        ]
        assert model.by_degree["6+"].model_dump() == {"nodes": len(unseen), "score": unseen.mean()}
        alone = [
            {"features": view.feature_schema.decode(view.record(row)[0])}
            for row in eval_data.unseen
        ]
        assert model.no_edges == right(alone, eval_data.unseen)[0].mean()

        step = model.fallback["teacher"][3]
        assert step.share == (sure < step.below).mean() > 0
        assert step.score == right(ids, eval_data.test, fallback={"below": step.below})[0].mean()
        explained = predictor.predict(ids[:1], explain=True).predictions[0].explanation
        assert list(explained.attention) == ["topology", "features", "context"]
    assert_runtimes_agree(path)


def test_page_has_its_plots_and_keeps_the_users_text_as_text(run):
    page = (run[0] / "releases/1/report.html").read_text()
    assert (page.count("<svg"), "<img" in page, page.count("&lt;img")) == (5, False, 4)
    assert json.loads((run[0] / "releases/1/settings.json").read_text())["context"]["tutors"] == 1


def test_no_validation_or_test_label_reaches_the_weights(tmp_path):
    """With one epoch, validation has nothing to choose between."""
    snapshot = small_dataset().snapshot
    labels = snapshot.arrays.labels.copy()
    held = np.isin(labels[:, STATE], (Split.VALID, Split.TEST))
    labels[held, LABEL] = (labels[held, LABEL] + 1) % 3
    other = replace(snapshot, arrays=snapshot.arrays._replace(labels=frozen(labels)))
    config = QUICK | {"context": {"hidden": 8, "epochs": 1}}
    jobs = [setup_of(each, tmp_path, config) for each in (snapshot, other)]
    teacher = train_teacher(jobs[0])
    first, second = (train_context(setup, teacher).network.state_dict() for setup in jobs)
    torch.testing.assert_close(first, second, rtol=0, atol=0)


def test_thinning_leaves_an_undirected_part_with_some_nodes_alone():
    snapshot = small_dataset(edge_columns=("fee",)).snapshot
    poorer = thinned(snapshot, 0.2, 0.5, np.random.default_rng(0))
    whole, part = (Plain.of(view_of(each)).graph for each in (snapshot, poorer))
    assert all(whole.has_edge(*edge) for edge in part.edges)
    alone = [sum(degree == 0 for _, degree in graph.degree) for graph in (whole, part)]
    assert 0.06 < (alone[1] - alone[0]) / len(whole) < 0.2
    known = [np.sum(each.examples().split == Split.TRAIN) for each in (snapshot, poorer)]
    assert known[1] / known[0] == pytest.approx(0.5, abs=0.1)

"""Labels as inputs: the teacher's, those that were held out, and the refit."""

import numpy as np
import pytest

from fewhop.core import Predictor
from fewhop.core.graph.layouts import view_of
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.release import LEARNT
from fewhop.core.schema.task import Split
from fewhop.training import train
from fewhop.training.data.augment import without_labels
from fewhop.training.data.splits import make_splits
from fewhop.training.pipeline import refresh
from fewhop.training.teachers.train import train_teacher
from support.graphs import small_dataset
from support.models import setup_of

CONFIG = {
    "students": ["context"],
    "teacher": {"layers": 2, "hidden": 16, "epochs": 20, "labels": True},
    "context": {"hidden": 16, "buckets": 0, "epochs": 10, "batch_size": 64},
}
VIEW = view_of(small_dataset().snapshot)
DATA = make_splits(VIEW.snapshot, "inductive", 0)[1]
TEST_IDS = [VIEW.id(row) for row in DATA.test.tolist()]
MODELS = pytest.mark.parametrize("model", ["teacher", "context"])


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    path = tmp_path_factory.mktemp("labels") / "model"
    report = train(small_dataset(), path, known_labels="all", config=CONFIG)
    with Predictor.open(path) as predictor:
        yield ModelFolder.at(path), report, predictor


def forgetting(rows):
    return {"upsert_nodes": [{"id": VIEW.id(row), "label": None} for row in map(int, rows)]}


def scores(predictor, ids, model, **options):
    found = predictor.predict(ids, model=model, **options).predictions
    return np.array([[each.scores[name] for name in sorted(each.scores)] for each in found])


@MODELS
def test_report_has_the_scores_of_the_training_labels_alone(run, model):
    _, report, predictor = run
    found = predictor.predict(TEST_IDS, model=model, assume=forgetting(DATA.scored)).predictions
    hits = [each.label == VIEW.label(row) for each, row in zip(found, DATA.test, strict=True)]
    assert (report.models[model].test, report.served) == (np.mean(hits), "all labels")


@MODELS
def test_service_reads_held_out_labels_but_never_the_nodes_own(run, model):
    predictor, row = run[2], int(DATA.test[VIEW.degrees(DATA.seeds[DATA.test]).argmax()])
    ids = [VIEW.id(each) for each in (row, *VIEW.neighbors(row).tolist())]
    usual = scores(predictor, ids[:1], model)
    np.testing.assert_allclose(scores(predictor, ids, model)[:1], usual, atol=1e-6)
    assert (scores(predictor, ids[:1], model, assume=forgetting([row])) == usual).all()
    others = forgetting(np.setdiff1d(DATA.scored, [row]))
    assert np.abs(scores(predictor, ids[:1], model, assume=others) - usual).max() > 1e-4
    explained = predictor.predict(ids[:1], model=model, explain=True).predictions[0].explanation
    assert [each.label for each in explained.neighbors] == [
        VIEW.label(VIEW.row(each.id)) for each in explained.neighbors
    ]


def test_gate_of_a_refresh_reads_no_label_of_its_holdout(run):
    folder, _, predictor = run
    found = refresh._verdicts(refresh._students(folder.current()), "context", DATA, DATA.test)
    honest = scores(predictor, TEST_IDS, "context", assume=forgetting(DATA.scored))
    np.testing.assert_allclose(found.scores, honest, atol=1e-6)


@pytest.mark.parametrize("sampled", [False, True])
def test_teacher_does_not_hand_a_node_its_own_label_to_distil(sampled, tmp_path):
    teacher = CONFIG["teacher"] | {"sampled": sampled, "epochs": 1, "batch_size": 60}
    setup = setup_of(VIEW.snapshot, tmp_path, {"teacher": teacher})
    scored, rows = train_teacher(setup).scores, setup.data.distil_examples
    at = int(np.flatnonzero(DATA.examples.split[rows] == Split.TRAIN)[5])
    hidden = view_of(without_labels(setup.data.view.snapshot, np.arange(VIEW.rows) == rows[at]))
    alone = scored(setup.data.view, rows[at : at + 1])
    np.testing.assert_allclose(alone, scored(hidden, rows[at : at + 1]), atol=1e-6)
    unlabelled = np.flatnonzero(~np.isin(rows, setup.data.train))
    together = scored(setup.data.view, rows)[unlabelled]
    np.testing.assert_allclose(together, scored(setup.data.view, rows[unlabelled]), atol=1e-6)


def test_refit_learns_every_label_and_reports_the_first_fit(run, tmp_path):
    _, first, before = run
    report = train(small_dataset(), tmp_path / "model", refit=True, config=CONFIG)
    assert report.served == "refitted"
    assert {name: each.test for name, each in report.models.items()} == {
        name: each.test for name, each in first.models.items()
    }
    labelled = DATA.examples.split != Split.UNUSED
    assert len(ModelFolder.at(tmp_path / "model").current().hashes(LEARNT)) == labelled.sum()
    truth = DATA.truth(DATA.test)
    with Predictor.open(tmp_path / "model") as after:
        old, new = (np.log(scores(p, TEST_IDS, "context")[truth]).mean() for p in (before, after))
    assert new > old

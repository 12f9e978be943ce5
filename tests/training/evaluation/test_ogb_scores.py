"""On OGB's sets, a report's scores are those that OGB's own evaluator gives the served answers."""

import sys

import numpy as np
import pytest

from fewhop.core import Predictor
from fewhop.training import Dataset, train
from support.ogb import write_classes, write_proteins

CONFIG = {
    "students": ["genn"],
    "teacher": {"kind": "sage", "layers": 1, "epochs": 15, "learning_rate": 0.05},
    "genn": {"hidden": 16, "buckets": 8, "epochs": 5, "batch_size": 32},
}


@pytest.fixture
def evaluator_of(monkeypatch):
    monkeypatch.setitem(sys.modules, "outdated", None)  # or importing ogb asks PyPI for a newer one
    from ogb.nodeproppred import Evaluator

    return Evaluator


def read(folder, name):
    return np.loadtxt(folder / f"{name}.csv.gz", int, delimiter=",", ndmin=2)


def reported_and_served(name, raw, split, tmp_path):
    """Train, and yield each figure of the report with the labels and the answers behind it."""
    report = train(Dataset.load(name, tmp_path), tmp_path / "model", config=CONFIG)
    labels = read(raw, "raw/node-label")
    with Predictor.open(tmp_path / "model") as predictor:
        for model, figures in report.models.items():
            for part, figure in (("valid", figures.valid), ("test", figures.test)):
                nodes = read(raw, f"split/{split}/{part}").ravel()
                reply = predictor.predict(list(map(str, nodes)), model, top_k=labels.shape[1])
                yield figure, labels[nodes], reply.predictions


@pytest.mark.parametrize(
    ("name", "split", "sizes"),
    [
        ("arxiv", "time", [(12, 4, 6)] * 12),
        # As in the real set, the classes are very uneven, and one has no training node.
        ("products", "sales_ranking", [(120, 20, 60), (30, 9, 40), (0, 0, 9), (5, 2, 20)]),
    ],
)
def test_accuracy_is_ogbs(evaluator_of, tmp_path, name, split, sizes):
    raw, evaluator = write_classes(tmp_path, name, split, sizes), evaluator_of(f"ogbn-{name}")
    for figure, labels, predictions in reported_and_served(f"ogbn-{name}", raw, split, tmp_path):
        answers = np.array([[int(each.label)] for each in predictions])
        assert 0 < figure < 1
        assert figure == pytest.approx(evaluator.eval({"y_true": labels, "y_pred": answers})["acc"])


def test_roc_auc_on_proteins_is_ogbs(evaluator_of, tmp_path):
    raw, evaluator = write_proteins(tmp_path), evaluator_of("ogbn-proteins")
    flags = read(raw, "raw/node-label")
    flags[read(raw, "split/species/test").ravel(), 7] = 0  # so that this class has no ROC curve
    np.savetxt(raw / "raw/node-label.csv.gz", flags, "%d", ",")
    for figure, labels, predictions in reported_and_served(
        "ogbn-proteins", raw, "species", tmp_path
    ):
        scores = np.array([[each.scores[str(n)] for n in range(112)] for each in predictions])
        expected = evaluator.eval({"y_true": labels, "y_pred": scores})["rocauc"]
        assert 0.5 < figure < 1
        assert figure == pytest.approx(expected, abs=1e-4)

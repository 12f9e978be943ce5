"""Several labels to a node, and features on edges, on a generated graph in OGB's layout."""

import numpy as np
import pytest

from fewhop.core import Predictor
from fewhop.training import Dataset, train
from support.graphs import QUICK
from support.models import assert_runtimes_agree
from support.ogb import write_proteins

TEACHER = {"hidden": 32, "layers": 2, "epochs": 60, "dropout": 0.0, "learning_rate": 0.02}
STUDENTS = {
    "context": {"hidden": 32, "batch_size": 64, "epochs": 40},
    "epic": {"hidden": 32, "search_seconds": 0, "epochs": 30},
}


@pytest.fixture(scope="module")
def proteins(tmp_path_factory):
    write_proteins(data_dir := tmp_path_factory.mktemp("data"))
    return Dataset.load("ogbn-proteins", data_dir)


@pytest.mark.parametrize("kind", ["sage", "gat"])  # one for each encoder
def test_teacher_learns_several_labels(tmp_path, proteins, kind):
    config = QUICK | {"teacher": TEACHER | {"kind": kind}}
    report = train(proteins, tmp_path / "out", config=config)
    assert report.metric == "roc_auc"
    assert "No model of this run reads the edge features" in report.warnings[0]
    assert min(model.test for model in report.models.values()) > 0.7
    assert_runtimes_agree(tmp_path / "out")


@pytest.mark.parametrize("sampled", [False, True])
def test_gen_layers_read_edge_features_from_the_graph_and_the_request(tmp_path, proteins, sampled):
    teacher = TEACHER | {"kind": "revgnn", "sampled": sampled, "batch_size": 150}
    students = "epic" if sampled else "context"
    report = train(
        proteins, tmp_path / "out", config=STUDENTS | {"teacher": teacher}, students=students
    )
    assert min(model.test for model in report.models.values()) > 0.8
    assert_runtimes_agree(tmp_path / "out")
    predictor = Predictor.open(tmp_path / "out")
    assert all(predictor.predict(["1"], name).predictions[0].labels for name in report.models)

    def scores(node, **assumed):
        reply = predictor.predict([node], "teacher", top_k=112, assume=assumed)
        return np.array([score for _, score in sorted(reply.predictions[0].scores.items())])

    low, high = (
        scores({"id": "new", "neighbors": ["1"], "edge_features": [[value] * 8]})
        for value in (0, 1)
    )
    assert np.abs(low - high).max() > 0.01
    added = scores("new", upsert_nodes=[{"id": "new"}], add_edges=[["new", "1", [1] * 8]])
    assert added == pytest.approx(high, abs=1e-5)

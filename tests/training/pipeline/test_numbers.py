import json

import numpy as np
import pytest
import torch
from sklearn import metrics
from torch_geometric.nn import SimpleConv

from fewhop.core import Predictor
from fewhop.core.graph.layouts import view_of
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.schema.task import Split
from fewhop.training import Dataset, train
from fewhop.training.data.splits import make_splits
from fewhop.training.teachers.external import bring
from support.amounts import shop_tables, shops
from support.commands import run
from support.models import first_view, setup_of
from support.replicas import replica_of, write

NODES = shop_tables()[1]


@pytest.mark.parametrize("model", ["teacher", "context"])
def test_the_report_gives_the_figures_of_the_predictions(trained_numbers, model):
    test = NODES[first_view(trained_numbers).snapshot.examples().split == Split.TEST]
    with Predictor.open(trained_numbers) as predictor:
        found = predictor.predict(test["id"], model).predictions
    value, low, high = np.array([(each.value, *each.interval) for each in found]).T
    scores, truth = ModelFolder(trained_numbers).current().report().models[model], test["profit"]
    assert scores.test == pytest.approx(metrics.r2_score(truth, value), abs=1e-4)
    assert scores.metrics["mae"] == pytest.approx(metrics.mean_absolute_error(truth, value), 1e-4)
    assert scores.coverage == pytest.approx(truth.between(low, high).mean())
    assert 0.84 < scores.coverage < 0.96


def test_neighbours_values_are_inputs_and_narrow_the_interval(trained_numbers):
    release = ModelFolder(trained_numbers).current()
    report = release.report()
    student = report.models["context"]
    assert student.test > max(0.7, report.mlp.test + 0.3)
    assert student.no_edges_intervals.width > 1.5 * student.interval_width
    assert b"Coverage of context" in release.read("report.html")


def test_predict_prints_values(trained_numbers):
    head, row = run("predict", trained_numbers, "shop-0007").splitlines()
    value, low, high = map(float, row.split(",")[1:])
    assert head == "id,value,low,high"
    assert low < value < high


def test_numbers_survive_export_and_import(numbers_folder, tmp_path):
    (tmp_path / "new.csv").write_text("id,label\nshop-0000,-7.25\nshop-0001,3\nshop-0002,\n")
    merge = "graph", "import", numbers_folder, "--json", "--nodes"
    assert json.loads(run(*merge, tmp_path / "new.csv"))["nodes_updated"] == 2
    run("graph", "export", numbers_folder, "--out", out := tmp_path / "out")
    assert json.loads(run(*merge, out / "nodes.parquet"))["nodes_updated"] == 0
    graph = Dataset.from_tables(out / "edges.parquet", out / "nodes.parquet").snapshot
    view = view_of(graph)
    assert [view.label(view.row(each)) for each in NODES["id"]] == [-7.25, 3, *NODES["profit"][2:]]


def test_refresh_follows_numbers_that_have_doubled(numbers_folder):
    replica = replica_of(numbers_folder)
    edges, nodes = shop_tables(3_000)
    upserts = [
        {"id": f"new-{name}", "features": [size], "label": 2 * profit + 500}
        for name, size, profit in nodes[:600].itertuples(index=False)
    ]
    pairs = [(f"new-{a}", f"new-{b}") for a, b in edges[9:1_800].itertuples(index=False)]
    write(replica, upsert_nodes=upserts, add_edges=pairs)
    replica.store.close()
    result = json.loads(run("refresh", numbers_folder, "--json", "--epochs", 10))
    assert result["outcome"] == "promoted"
    assert result["judgement"]["new"] > result["judgement"]["current"] + 0.1


class Sized(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = SimpleConv("mean")

    def forward(self, x, edge_index):
        return (60 + 20 * x + 5 * self.conv(x, edge_index)).squeeze(1)


@pytest.mark.parametrize("kind", ["table", "module"])
def test_a_teacher_that_gives_numbers_teaches_those_numbers(tmp_path, kind):
    graph, warnings = shops(300).snapshot, []
    setup, data = setup_of(graph, tmp_path, {}), make_splits(graph, "inductive", 0)[1]
    pairs = torch.from_numpy(graph.pairs()).long()
    values = Sized()(torch.tensor(graph.arrays.features), torch.cat([pairs, pairs.flip(0)], 1))
    table = shop_tables(300)[1].assign(prediction=values.numpy())
    teacher = bring(table if kind == "table" else Sized(), setup, data, warnings)
    scores = teacher.scores(data.view, data.view.live_rows())
    np.testing.assert_allclose(scores @ data.kind.knots, values, atol=0.01)
    assert (teacher.served is not None) == (kind == "module"), warnings


def test_another_teacher_and_the_other_students_give_numbers_and_embeddings(tmp_path):
    small = {"hidden": 16, "epochs": 20, "batch_size": 32}
    config = {
        "students": ["genn", "epic"],
        "teacher": {"kind": "gat", "layers": 2, "hidden": 16, "epochs": 40, "dropout": 0.1},
        "genn": small | {"buckets": 64},
        "epic": small | {"layers": 1, "search_seconds": 0},
    }
    report = train(shops(400), tmp_path / "model", config=config)
    with Predictor.open(tmp_path / "model") as predictor:
        for name, scores in report.models.items():
            assert (scores.test > 0.1, scores.coverage > 0.8) == (True, True)
            reply = predictor.predict(["shop-0007", {"features": [0]}], name, embedding=True)
            for each in reply.predictions:
                assert each.interval[0] < each.value < each.interval[1]
                assert np.ptp(each.embedding) > 0

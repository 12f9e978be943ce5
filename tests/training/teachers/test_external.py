"""Teachers that users bring."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.nn import GAT, GCN
from torch_geometric.utils import from_networkx

from fewhop.core import FewhopError, Predictor
from fewhop.training import Dataset, train
from fewhop.training.data.splits import make_splits
from fewhop.training.teachers.from_scores import read_scores
from support.graphs import QUICK, small_dataset
from support.tables import graph_of, read

STUDENT = {"students": ["genn"], "genn": QUICK["genn"]}


@pytest.fixture(scope="module")
def data():
    torch.manual_seed(0)
    data = from_networkx(nx.planted_partition_graph(3, 80, 0.08, 0.003, seed=0))
    data.y = torch.arange(240) // 80
    data.x = torch.eye(3)[data.y] + torch.randn(240, 3)
    return data


def fitted(module, data):
    optimizer = torch.optim.Adam(module.parameters(), 0.02)
    for _ in range(60):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(module(data.x, data.edge_index), data.y).backward()
        optimizer.step()
    return module


class Global(torch.nn.Module):
    """Every node's answer depends on every other node."""

    def forward(self, x, edge_index):
        return (3 * (x - x.mean(0))).softmax(1)


@pytest.mark.parametrize(
    "make", [lambda: GCN(3, 8, 2, 3, cached=True), lambda: GAT(3, 8, 2, 3, add_self_loops=False)]
)
def test_module_teaches_and_is_served_with_its_own_answers(tmp_path, data, make):
    module = fitted(make(), data)
    report = train(Dataset.from_pyg(data), tmp_path / "out", teacher=module, config=STUDENT)
    assert (report.warnings, module.training) == ([], True)
    assert report.models["genn"].agreement > 0.85
    served = Predictor.open(tmp_path / "out").predict(range(240), "teacher").predictions
    expected = module.eval()(data.x, data.edge_index).softmax(1).detach()
    np.testing.assert_allclose([[p.scores[c] for c in "012"] for p in served], expected, atol=1e-4)


def test_module_that_cannot_be_served_still_teaches(tmp_path, data):
    report = train(Dataset.from_pyg(data), tmp_path / "out", teacher=Global(), epochs=2)
    assert "cannot be served" in report.warnings[0]
    assert report.models["teacher"].latency_ms is None
    with pytest.raises(FewhopError, match=r"cannot serve\. Choose one of: genn"):
        Predictor.open(tmp_path / "out").predict([0], "teacher")


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (GCN(3, 8, 2, 5), "gives 5 values for each node, but the dataset has 3"),
        (torch.nn.Linear(3, 3), r"cannot be called as module\(x, edge_index\)"),
    ],
)
def test_module_that_cannot_teach_is_refused(tmp_path, data, module, message):
    with pytest.raises(FewhopError, match=message):
        train(Dataset.from_pyg(data), tmp_path / "out", teacher=module)


def test_student_follows_scores_that_are_joined_by_id(tmp_path):
    dataset = small_dataset()
    nodes = graph_of(dataset).graph.nodes("features")
    fraud = np.array([features["device"] == "ios" for _, features in nodes]) * 0.9 + 0.05
    table = pd.DataFrame({"id": list(dict(nodes)), "reseller": 0, "fraud": fraud})
    table.assign(genuine=1 - fraud).sample(500, random_state=0).to_csv(path := tmp_path / "s.csv")
    # One epoch, since the labels would choose one in which it does not yet follow this teacher.
    genn = {"lambdas": (0, 1, 1), "epochs": 1, "batch_size": 8, "learning_rate": 0.03}
    config = STUDENT | {"genn": QUICK["genn"] | genn, "class_offsets": False}
    report = train(dataset, tmp_path / "out", teacher_scores=path, config=config)
    assert report.models["genn"].agreement > 0.9
    assert (report.models["teacher"].unseen, report.models["teacher"].latency_ms) == (None, None)
    assert "no scores for 100 nodes" in report.warnings[0]


def scores_of(folder, text, positive=None):
    nodes = "id,label,split\na,ok,train\nb,bad,train\nc,ok,valid\nd,bad,valid\n"
    task, eval_data = make_splits(
        read(folder, nodes=nodes).snapshot, "inductive", 0, positive=positive
    )
    (folder / "scores.csv").write_text(text)
    return read_scores(folder / "scores.csv", eval_data.view, task.kind, [])


@pytest.mark.parametrize(
    "text",
    [
        "id,ok,bad\nb,0.2,0.8\nghost,1,0\n",
        "node;P(bad);P(ok)\nb;80%;20%\n",
        "account,prob_bad,prob_ok,label\nb,80,20,ok\n",
        f"id,logit_ok,logit_bad\nb,-1,{np.log(4) - 1}\n",
        "id,bad_score\nb,0.8\n",
        "id,score\nb,0.8\n",
        "id,label,confidence\nb,bad,0.8\n",
    ],
)
def test_scores_in_the_usual_layouts(tmp_path, text):
    scores = scores_of(tmp_path, text, "bad")
    np.testing.assert_allclose(scores[1], [0.8, 0.2], atol=1e-6)
    assert np.isnan(scores[[0, 2, 3]]).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,ok,bad\nu1,0.5,0.5\n", 'share no id. One has "u1"'),
        ("id,score\na,0.5\n", "with positive_class"),
        ("id,cat,dog\na,0.5,0.5\n", 'no column for the class "bad", "ok"'),
        ("id,ok,bad\na,0.2,0.3\n", "add up to 0.5"),
        ("id,label\na,dog\n", 'holds "dog", which is none of'),
    ],
)
def test_scores_that_cannot_teach_are_refused(tmp_path, text, message):
    with pytest.raises(FewhopError, match=message):
        scores_of(tmp_path, text)

"""A kind of task that exists only in this module is trained, served and judged like the others."""

import json
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pytest
from sklearn.metrics import mean_pinball_loss

from fewhop.core import FewhopError, Predictor
from fewhop.core.inference.tasks import KINDS
from fewhop.core.inference.tasks.base import Scale
from fewhop.core.inference.tasks.regression import HIGH, LOW, VALUE, Regression, ValueDecision
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.schema.task import Split
from fewhop.training import train
from support.amounts import CONFIG, shop_tables, shops
from support.apps import App
from support.commands import run
from support.models import first_view

LEVEL = 0.8


@dataclass(frozen=True)
class CeilingDecision(ValueDecision):
    """Gives the first knot that the label stays under four times in five."""

    def chosen(self, scores):
        chosen = super().chosen(scores)
        below = (scores.cumsum(1) < LEVEL).sum(1)
        chosen[:, VALUE] = np.take(self.knots, below, mode="clip")
        chosen[:, LOW], chosen[:, HIGH] = chosen.min(1), chosen.max(1)
        return chosen


@dataclass(frozen=True)
class Ceiling(Regression):
    """Predicts an upper quantile of a number, and is judged by the pinball loss."""

    name = "ceiling"
    metrics: ClassVar = {"pinball": Scale.ERROR}
    decision_type = CeilingDecision

    @classmethod
    def figures(cls, chosen, truth):
        gaps = truth[:, 0] - chosen[:, VALUE]
        losses = np.maximum(LEVEL * gaps, (LEVEL - 1) * gaps)
        return {"pinball": float(losses.mean()) if len(truth) else None}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ceiling") / "model"
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(KINDS, Ceiling.name, Ceiling)
        train(shops(600), folder, metric="pinball", config=CONFIG)
        yield folder


@pytest.fixture(scope="module")
def test_nodes(folder):
    nodes = shop_tables(600)[1]
    return nodes[first_view(folder).snapshot.examples().split == Split.TEST]


def test_both_protocols_give_the_answers_that_the_report_scored(folder, test_nodes):
    ids, truth = test_nodes["id"].tolist(), test_nodes["profit"]
    tensor = {"name": "node_ids", "datatype": "BYTES", "shape": [len(ids)], "data": ids}
    with App(folder) as app:
        reply = app.post("/v1/predict", {"nodes": ids})
        inferred = app.post("/v2/models/default/infer", {"inputs": [tensor]})
        assert app.get("/v1/models")["metric"] == "pinball"
    values = np.array([each["value"] for each in reply["predictions"]])
    outputs = {each["name"]: each["data"] for each in inferred["outputs"]}
    assert outputs["value"] == pytest.approx(values)

    assert 0.7 < (truth <= values).mean() < 0.97  # A mean or a median would lie near a half.
    loss = mean_pinball_loss(truth, values, alpha=LEVEL)
    assert loss < mean_pinball_loss(truth, np.full(len(ids), truth.quantile(LEVEL)), alpha=LEVEL)
    release = ModelFolder(folder).current()
    assert release.report().models["context"].test == pytest.approx(loss, rel=1e-4)
    assert f"<td>{loss:.4g}</td>" in release.read("report.html").decode()


def test_commands_score_and_judge_by_it(folder, test_nodes, tmp_path):
    test_nodes[["id", "profit"]].to_csv(labels := tmp_path / "labels.csv", index=False)
    rows = run("predict", folder, *test_nodes["id"]).splitlines()[1:]
    values = [float(row.split(",")[1]) for row in rows]
    loss = mean_pinball_loss(test_nodes["profit"], values, alpha=LEVEL)
    found = json.loads(run("evaluate", folder, "--labels", labels, "--json"))
    assert found["overall"]["metrics"] == {"pinball": pytest.approx(loss, rel=1e-4)}


def test_a_fewhop_that_lacks_the_kind_refuses_its_release(folder, monkeypatch):
    monkeypatch.delitem(KINDS, Ceiling.name)
    with pytest.raises(FewhopError, match=r'kind of task .* \("ceiling"\). Upgrade fewhop'):
        Predictor.open(folder)

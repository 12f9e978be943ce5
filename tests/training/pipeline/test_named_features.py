"""Whole runs with the features student and the blended teacher: their settings, and odd tables."""

import logging
from itertools import count

import numpy as np
import pandas as pd
import pytest

from fewhop.core import FewhopError, Predictor
from fewhop.core.releases.folder import ModelFolder
from fewhop.training import Dataset, train
from fewhop.training.engine import tuning
from fewhop.training.pipeline.run import train_models
from fewhop.training.settings import resolve
from support.linked import QUICK
from support.offers import OFFERS, by_offer, dataset, earlier, frames

ADDED = "buyer > purchases: sum(amount > 12.5, 11d)"
FORBIDDEN = ["offers.secret", "purchases.channel"]


@pytest.fixture(scope="module")
def tagged(tmp_path_factory):
    """A multilabel task, whose labels follow a pair and, loosely, a column that is forbidden."""
    secret = frames()[1]["secret"] + np.random.default_rng(0).normal(size=OFFERS)
    tags = {"again": by_offer(earlier("buyer", "product").size()) > 0, "keen": secret > 0}
    labels = [[name for name, has in tags.items() if has[number]] for number in range(OFFERS)]
    features = {"add": [ADDED], "forbid": FORBIDDEN, "epochs": 40}
    config = QUICK | {"students": ["history", "features"], "features": QUICK["features"] | features}
    folder = tmp_path_factory.mktemp("offers") / "model"
    train(dataset(labels), folder, config=config)
    return folder


def answers(predictor, model, offer=(), purchase=()):
    at = "2024-04-05"
    rows = {
        "offers": [{"id": "new", "buyer": "b1", "product": "new", "at": at, **dict(offer)}],
        "purchases": [{"buyer": "b1", "product": "p1", "at": at, **dict(purchase)}],
    }
    reply = predictor.predict(["new"], model=model, at=at, assume={"upsert_rows": rows})
    return reply.predictions[0].scores


def test_added_feature_leads_the_plan_that_the_teacher_and_the_student_share(tagged):
    models = ModelFolder.at(tagged).current().manifest.models
    teacher, student = (models[name].encoder.parameters for name in ("teacher", "features"))
    assert (student["features"][0]["name"], student["features"]) == (ADDED, teacher["features"])


def test_models_read_the_pair_and_none_reads_a_forbidden_column(tagged):
    with Predictor.open(tagged) as predictor:
        for model in ("teacher", "history", "features"):
            usual = answers(predictor, model)
            assert answers(predictor, model, {"secret": 3}, {"channel": "web"}) == usual
            assert answers(predictor, model, {"discount": 49}, {"amount": 90}) != usual
        for model in ("teacher", "features"):
            again = answers(predictor, model, purchase={"product": "new", "amount": 20})["again"]
            assert again > answers(predictor, model)["again"] + 0.1


def test_forbidding_what_is_no_column_is_refused_with_the_nearest(tmp_path):
    config = QUICK | {"features": {"forbid": ["secret"]}}
    with pytest.raises(FewhopError, match=r'features.forbid: .* as in "offers.secret"'):
        train(dataset(np.arange(OFFERS) % 2), tmp_path / "model", config=config)


def bare_table(labels, **task):
    """It has no times, no links and no columns, so there is nothing to measure."""
    file = pd.DataFrame({"id": [f"r{number}" for number in range(len(labels))], "y": labels})
    tasks = {"guess": {"table": "rows", "label": "y", **task}}
    return Dataset.from_graph({"tables": {"rows": {"file": file, "id": "id"}}, "tasks": tasks})


def test_tiny_table_with_no_usable_feature_trains_and_gives_the_prior(tmp_path):
    train(bare_table([1, 0, 0, 0] * 10), tmp_path / "model", students="features", config=QUICK)
    with Predictor.open(tmp_path / "model") as predictor:
        for model in ("teacher", "features"):
            one, other = predictor.predict(["r0", "r1"], model=model).predictions
            assert one.scores == other.scores


def test_tuning_tries_other_settings_for_the_blend_and_the_student(tmp_path, monkeypatch, caplog):
    ticks, far = count(), 1e12  # A deadline there is never reached by the training loop's clock.
    monkeypatch.setattr(tuning, "clock", lambda: far + next(ticks))
    settings = resolve(QUICK | {"students": ["features"], "tune_seconds": 3}, {})
    numbers = bare_table(np.arange(40.0) % 7, kind="regression")
    with caplog.at_level(logging.INFO, "fewhop"):
        train_models(numbers, ModelFolder.at(tmp_path / "model"), settings)
    for name in ("teacher", "features"):
        assert f"{name}: of 1 more settings" in caplog.text

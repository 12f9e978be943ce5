"""The named features in explanations, and as columns of their own."""

import csv
import io
from dataclasses import asdict
from itertools import permutations

import duckdb
import numpy as np
import pandas as pd
import pytest

from fewhop.core import FewhopError, Predictor
from fewhop.core.encoders.temporal.features.definitions import Feature
from fewhop.core.encoders.temporal.features.encoder import FeatureEncoder
from fewhop.core.inference.explain_features import explain_features, feature_effects
from fewhop.core.inference.model import Model
from fewhop.core.inference.scorer import Scorer
from fewhop.core.inference.tasks import decision_of
from fewhop.core.inference.tasks.classification import ClassDecision
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.runtimes.base import Runtime
from support.commands import run
from support.linked import SCALING
from support.models import first_view

AT = "2025-12-01"
IDS = [f"a{number}" for number in range(1000, 1040)]


@pytest.fixture(scope="module")
def predictor(linked):
    with Predictor.open(linked) as predictor:
        yield predictor


def risk(features):
    """The first two are copies, either of which is enough. The last is never read."""
    one, copy, other, gap, _ = features.T
    return 0.1 + 0.6 * np.maximum(one, copy) + 0.1 * other * one - 0.05 * np.isnan(gap)


class Risk(Runtime):
    name, device = "formula", "cpu"

    def outputs(self, inputs, names):
        return [np.stack([1 - risk(inputs["features"]), risk(inputs["features"])], 1)]


def test_features_that_cover_for_each_other_get_their_shapley_values():
    names = ["one", "copy", "other", "gap", "unread"]
    encoder = FeatureEncoder(unit=1, features=[Feature(name=n, aggregate="age") for n in names])
    model = Model(encoder, SCALING, Risk(), typical=(0, 0, 0, 0, None))
    values = np.array([[1, 1, 1, np.nan, 7]], np.float32)
    exact = np.zeros(5)
    for order in permutations(range(5)):
        mixed = np.zeros((1, 5))
        for index in order:
            before, mixed[0, index] = risk(mixed), values[0, index]
            exact[index] += (risk(mixed) - before)[0] / 120
    found = explain_features(model, ClassDecision(("0", "1")), {"features": values})
    assert {each.name: (each.value, each.effect) for each in found} == {
        name: (None if name == "gap" else 1, pytest.approx(effect, abs=1e-6))
        for name, effect in zip(names[:4], exact, strict=False)
    }
    typical = {"features": np.array([model.typical], np.float32)}
    assert explain_features(model, ClassDecision(("0", "1")), typical) == []


@pytest.mark.parametrize("name", ["features", "epic", "teacher"])
def test_effects_add_up_to_the_gap_from_typical_features(linked, name):
    scorer, view = Scorer(ModelFolder.at(linked).current(), [name]), first_view(linked)
    model, decision = scorer.models[name], decision_of(scorer.manifest, name)
    seeds = view.snapshot.examples().seeds[np.arange(-200, 0)]
    highest = model.score(view, seeds)[0][:, 1].argmax()
    (inputs,) = model.encoder.encode(view, seeds[highest : highest + 1], model.scaling)
    own = model.runtime.run(inputs)
    typical = model.runtime.run(inputs | {"features": np.array([model.typical], np.float32)})
    gap = (own - typical)[decision.chosen(own)].item()
    assert abs(gap) > 1e-3
    assert feature_effects(model, decision, inputs).sum() == pytest.approx(gap, abs=1e-5)


def test_reply_gives_the_values_that_python_and_the_command_give(predictor, linked, tmp_path):
    table = pd.DataFrame(predictor.features(IDS, at=AT), index=IDS)
    assert table.isna().any(axis=None)
    for model in ("features", "teacher"):
        reply, again = (predictor.predict(IDS[:3], model, at=AT, explain=True) for _ in range(2))
        assert reply.predictions == again.predictions
        for each in reply.predictions:
            features = pd.DataFrame(map(asdict, each.explanation.features))
            assert 0 < len(features) <= 10
            assert features.effect.abs().is_monotonic_decreasing
            expected = table.loc[each.id, features.name]
            np.testing.assert_array_equal(features.value.astype(np.float32), expected)
    (alone,) = predictor.predict(IDS[:1], "history", at=AT, explain=True).predictions
    assert alone.explanation.features == []

    command = "predict", linked, *IDS, "--at", AT, "--features", "--model", "history"
    printed = run(*command)
    assert "nan" not in {cell for row in csv.reader(io.StringIO(printed)) for cell in row}
    run(*command, "--out", out := tmp_path / "out.parquet")
    for written in (pd.read_csv(io.StringIO(printed)), duckdb.read_parquet(str(out)).df()):
        np.testing.assert_allclose(written[table.columns].astype(float), table, rtol=1e-6)


def test_each_id_may_have_a_time_of_its_own(predictor):
    times = pd.Series(pd.to_datetime(["2025-06-01", AT]))
    alone = [pd.DataFrame(predictor.features(IDS[:1], at=each)) for each in times]
    assert not alone[0].equals(alone[1])
    for given in (times, times.to_numpy()):
        both = pd.DataFrame(predictor.features([IDS[0]] * 2, at=given))
        assert both.equals(pd.concat(alone, ignore_index=True))
    assert pd.DataFrame(predictor.features([])).shape == (0, alone[0].shape[1])
    with pytest.raises(FewhopError, match="at has 2 times, but nodes has 1"):
        predictor.features(IDS[:1], at=times)
    with pytest.raises(FewhopError, match=r"nodes\[1\].*nobody"):
        predictor.features([IDS[0], "nobody"])


def test_plain_graph_has_no_features_to_write(trained):
    with pytest.raises(FewhopError, match="Only linked tables"):
        run("predict", trained, "--features")

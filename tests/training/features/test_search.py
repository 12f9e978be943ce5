"""The search for features finds what was planted, and a user can name any that it may try."""

from pathlib import Path

import numpy as np
import pytest
import torch

from fewhop.core import FewhopError
from fewhop.core.encoders.temporal.features.survey import feature_values
from fewhop.training.data.row_scaling import LinkedRules
from fewhop.training.data.scaling import fit_scaling
from fewhop.training.data.splits import make_splits
from fewhop.training.engine.types import TrainSetup
from fewhop.training.features.candidates import Candidates
from fewhop.training.features.places import Places
from fewhop.training.features.search import find_plan
from fewhop.training.settings import resolve
from support import orders
from support.linked import DAY
from support.offers import OFFERS, by_offer, dataset, earlier, frames

HOUR = DAY // 24


def setup_of(snapshot):
    data, _ = make_splits(snapshot, "inductive", 0)
    settings = resolve({"features": {"most": 5}}, {})
    return TrainSetup(data, fit_scaling(data, LinkedRules()), settings, torch.device("cpu"), Path())


def values_of(setup, feature, examples):
    seeds = setup.data.seeds[examples]
    return feature_values([feature], setup.data.view, seeds, setup.scaling, 1)[:, 0]


@pytest.fixture(scope="module")
def setup():
    """One purchase has an absurd amount, and a column is named like a window."""
    purchases = frames()[0].assign(**{"24h": np.arange(3_000) % 7})
    purchases.loc[purchases["at"].idxmin(), "amount"] = 1e15
    return setup_of(dataset(np.arange(OFFERS) % 2, purchases).snapshot)


@pytest.fixture(scope="module")
def candidates(setup):
    return Candidates(setup.data, setup.scaling)


def test_search_finds_the_pair_and_the_window_that_the_labels_follow():
    has_bought_it = by_offer(earlier("buyer", "product").size()) > 0
    is_busy = by_offer(earlier("buyer", within="7D").size()) > 2
    plan = find_plan(setup_of(dataset(has_bought_it + 2 * is_busy).snapshot))
    names = [feature.name for feature in plan.features]
    assert len(names) == 5
    # A buyer seldom has one product twice in a week, so these two are near copies.
    assert {f"buyer > purchases: {each}7d)" for each in ("count(", "distinct(product, ")} & {*names}
    assert any(name.startswith("(buyer, product) > purchases") for name in names), names


def test_no_two_places_have_one_name():
    places = Places(orders.empty().schema).all
    assert len({(place.name, bool(place.source)) for place in places}) == len(places) > 100


def test_each_candidate_has_a_name_of_its_own_by_which_it_can_be_added(candidates):
    by_name, windows = {}, [90 * HOUR // 60, 28 * DAY]
    for place in candidates.places.all:
        for family in candidates.families(place):
            for each in (family, *candidates.relatives(family)[:2]):
                for member in (*candidates.first(each, windows), *candidates.every(each, windows)):
                    assert by_name.setdefault(member.feature.name, member.feature) == member.feature
    awkward = [name for name in by_name if name.startswith("buyer > purchases: sum(")]
    drawn = np.random.default_rng(0).choice(list(by_name), 100, replace=False).tolist()
    for name in (*drawn, *awkward[::3], "buyer > purchases: sum(24h)", "weekday()"):
        assert candidates.named(name).feature == by_name[name]


@pytest.mark.parametrize(
    ("written", "name", "fields"),
    [
        ("count(17 hours)", "count(17h)", {"window": 17 * HOUR}),
        ("count(1.5d) ", "count(36h)", {"window": 36 * HOUR}),
        ("mean(amount, last 77)", "mean(amount, last 77)", {"latest": 77}),
        ("sum(amount > 1e3, 2w)", "sum(amount > 1000, 14d)", {"window": 14 * DAY}),
        ("sum(amount <= -0.50)", "sum(amount <= -0.5)", {"window": None}),
    ],
)
def test_added_feature_may_have_any_window_and_threshold(candidates, written, name, fields):
    feature = candidates.named(f"buyer > purchases: {written}").feature
    assert feature.name == f"buyer > purchases: {name}"
    assert feature.model_dump(include=set(fields)) == fields


@pytest.mark.parametrize(
    ("name", "nearest"),
    [
        ("buyer > purchases: mean(amuont, 3d)", "buyer > purchases: mean(amount, 3d)"),
        ("buyers > purchases: count(3d)", "buyer > purchases: count(3d)"),
        ("buyer > purchases: count(0d)", "buyer > purchases: count()"),
        ("buyer > purchases: count(999999999w)", "buyer > purchases: count()"),
    ],
)
def test_name_of_no_feature_is_refused_with_the_nearest(candidates, name, nearest):
    with pytest.raises(FewhopError, match=r"features\.add: these tables have no feature") as raised:
        candidates.named(name)
    assert f'are "{nearest}"' in str(raised.value)


def test_one_absurd_value_in_training_costs_the_others_no_cent(setup, candidates):
    feature, examples = (
        candidates.named("buyer > purchases: sum(amount, 7d)").feature,
        setup.data.train,
    )
    ids = setup.data.view.ids_of(setup.data.seeds[examples])
    expected = earlier("buyer", within="7D")["amount"].sum().reindex(ids, fill_value=0)
    np.testing.assert_allclose(values_of(setup, feature, examples), expected, atol=0.004)

"""A ranking's labels and its report, against plain loops over the rows."""

import numpy as np
import pandas as pd
import pytest

from fewhop.core import Predictor
from fewhop.core.releases.folder import ModelFolder
from fewhop.training import Dataset
from support import baskets

FRAMES, HORIZON = baskets.tables(), pd.Timedelta(days=14)
OWNERS = FRAMES["orders"].set_index("id")["customer_id"]
LINES = FRAMES["lines"].assign(customer=lambda lines: lines["order_id"].map(OWNERS))
TEST_FROM = pd.Timestamp(baskets.TEST_FROM)


def products_of(lines):
    return lines.groupby("customer")["product_id"].agg(set).to_dict()


def wanted_at(at, only_new=False):
    bought = LINES[LINES["quantity"] > 0]
    active, had = (products_of(lines[lines["at"] <= at]) for lines in (bought, LINES))
    coming = products_of(bought[(at < bought["at"]) & (bought["at"] <= at + HORIZON)])
    wanted = {
        each: coming[each] - (had[each] if only_new else set()) for each in active.keys() & coming
    }
    return {customer: items for customer, items in wanted.items() if items}


def figures(lists, wanted):
    found = []
    for customer, items in wanted.items():
        places = [place for place, item in enumerate(lists[customer], 1) if item in items]
        most = min(len(items), 10)
        precision = sum(hits / place for hits, place in enumerate(places, 1)) / most
        gain = sum(1 / np.log2(1 + place) for place in places)
        ideal = sum(1 / np.log2(2 + place) for place in range(most))
        found.append((precision, len(places) / len(items), gain / ideal))
    return pytest.approx(np.mean(found, axis=0).tolist())


@pytest.mark.parametrize("only_new", [False, True])
def test_label_is_the_items_that_the_windows_events_name(only_new):
    snapshot = Dataset.from_graph(baskets.graph(FRAMES, only_new=only_new)).snapshot
    examples, found = snapshot.examples(), {}
    customers = snapshot.table("customers").ids(examples.rows)
    for customer, time, code in zip(customers, examples.seeds.times, examples.codes, strict=True):
        found.setdefault(pd.Timestamp(time, unit="us"), {})[customer] = set(examples.classes[code])
    times = pd.date_range(end=TEST_FROM, periods=8, freq=HORIZON)
    assert found == {at: wanted_at(at, only_new) for at in times}


def test_report_has_the_figures_of_the_served_lists_against_all_items(ranking):
    report, wanted = ModelFolder.at(ranking).current().report(), wanted_at(TEST_FROM)
    with Predictor.open(ranking) as predictor:
        reply = predictor.predict([*wanted], at=TEST_FROM)
        candidates = predictor.predict([*wanted], at=TEST_FROM, top_k=report.ranking.candidates)
    lists = {each.id: [item.id for item in each.items] for each in reply.predictions}
    new = wanted_at(TEST_FROM, only_new=True)
    repeats = {each: left for each in wanted if (left := wanted[each] - new.get(each, set()))}
    ours = report.ranking.models["features"]
    for scores, items in ((ours.all, wanted), (ours.new, new), (ours.repeats, repeats)):
        assert [scores.map, scores.recall, scores.ndcg] == figures(lists, items)
        assert scores.examples == len(items)
    assert report.models["features"].test == ours.all.map
    shares = [
        len({item.id for item in each.items} & wanted[each.id]) / len(wanted[each.id])
        for each in candidates.predictions
    ]
    assert report.ranking.reached.all == pytest.approx(np.mean(shares))


def test_student_beats_both_baselines_and_its_scores_are_chances(ranking):
    report, wanted = ModelFolder.at(ranking).current().report().ranking, wanted_at(TEST_FROM)
    popularity, own_past = (report.baselines[name].all.map for name in ("popularity", "own past"))
    assert 0.2 < popularity < own_past < report.models["features"].all.map
    with Predictor.open(ranking) as predictor:
        reply = predictor.predict([*wanted], at=TEST_FROM)
    listed = [(i.score, i.id in wanted[each.id]) for each in reply.predictions for i in each.items]
    scores, hits = np.mean(listed, axis=0)
    assert scores == pytest.approx(hits, rel=0.15)


def test_product_that_has_just_appeared_is_ranked_and_the_basket_counts(ranking):
    line = {"order_id": "basket", "product_id": "fresh", "quantity": 1, "at": baskets.TEST_FROM}
    order = {"id": "basket", "customer_id": "c001", "at": baskets.TEST_FROM}
    product = {"products": [{"id": "fresh", "price": 9.5}]}
    with Predictor.open(ranking) as predictor:

        def score(rows, **options):
            reply = predictor.predict(
                ["c001"], at=TEST_FROM, assume={"upsert_rows": rows}, **options
            )
            return {item.id: item.score for item in reply.predictions[0].items}["fresh"]

        unseen = score(product, candidates=["fresh", "p001"])
        assert score(product | {"orders": [order], "lines": [line]}, top_k=40) > unseen > 0

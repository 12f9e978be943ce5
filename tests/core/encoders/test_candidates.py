"""A ranking's candidates and the features of its pairs, against plain loops over the rows."""

from collections import Counter
from functools import cache

import numpy as np
import pandas as pd
import pytest

from fewhop.core.encoders.scaling import Scaling
from fewhop.core.encoders.temporal.candidates.definitions import Hop, ItemWalk
from fewhop.core.encoders.temporal.candidates.finder import CandidateFinder
from fewhop.core.encoders.temporal.features.definitions import Feature, Source, Step, Term
from fewhop.core.encoders.temporal.features.encoder import FeatureEncoder
from fewhop.core.errors import FewhopError
from fewhop.core.graph.data import Seeds
from fewhop.core.graph.layouts import view_of
from fewhop.core.schema.change import Change
from fewhop.core.schema.times import DAY, parse_time
from fewhop.training import Dataset
from fewhop.training.ranking.routes import Routes
from support import baskets

FRAMES = baskets.tables(customers=20, products=36)
CUSTOMERS = FRAMES["customers"]["id"].tolist()
AT, HORIZON, SCALING = pd.Timestamp("2025-04-01"), pd.Timedelta(days=14), Scaling(())
BY_BOTH = Source("lines", (("lines.order_id", "orders.customer_id"), ("lines.product_id",)))


@cache
def shop():
    return view_of(Dataset.from_graph(baskets.graph(FRAMES)).snapshot.for_task("next"))


def finder(walks=None, **fields):
    routes, schema = Routes(shop().schema), shop().schema
    events, *_ = routes.others()
    return CandidateFinder(
        items="products",
        link="lines.product_id",
        horizon=14 * DAY,
        walks=walks or (*routes.usual(), events),
        tables=tuple(schema.tables),
        links=tuple(link.name for link in schema.links),
        **{"most": 100} | fields,
    )


def pairs_of(view, ids=CUSTOMERS, at=AT, by=None, **options):
    keys = [view.schema.tables["customers"].key(each) for each in ids]
    seeds = view.seeds(keys, parse_time(at.isoformat()))
    return (by or finder()).find(view, seeds, SCALING, **options)[0]


def items_of(view, pairs):
    return view.ids_of(Seeds(pairs.items))


def weights_of(view, pairs, walk):
    found = pd.Series(pairs.walks[:, 2 * walk], items_of(view, pairs)).dropna()
    places = pd.Series(pairs.walks[:, 2 * walk + 1], items_of(view, pairs)).dropna()
    assert found[places.sort_values().index].is_monotonic_decreasing
    return found.to_dict()


def lines_by(at):
    owners = FRAMES["orders"].set_index("id")["customer_id"]
    lines = FRAMES["lines"].assign(customer=lambda each: each["order_id"].map(owners))
    return lines[lines["at"] <= at]


def changed(view, **change):
    return view.apply(Change.model_validate(change)).committed()


def test_own_past_weighs_each_line_by_its_age_and_its_basket():
    lines = lines_by(AT).query("customer == 'c003'")
    expected, orders = Counter(), lines["order_id"].nunique()
    for _, basket in lines.groupby("order_id"):
        for line in basket.itertuples():
            decay = 1 / (1 + (AT - line.at) / HORIZON)
            expected[line.product_id] += decay**2 / np.sqrt(orders * len(basket))
    assert weights_of(shop(), pairs_of(shop(), ["c003"]), 0) == pytest.approx(expected, rel=1e-5)


def test_row_with_no_past_gets_the_popular_items_by_their_shares():
    lines = lines_by(AT - pd.Timedelta(microseconds=1))
    weights = (1 / (1 + (AT - lines["at"]) / HORIZON)).groupby(lines["product_id"]).sum()
    found = weights_of(shop(), pairs_of(shop(), ["a stranger"]), 1)
    assert found == pytest.approx((weights / weights.sum()).to_dict(), rel=1e-5)


def test_walk_through_similar_rows_finds_what_was_bought_with_the_rows_own():
    orders = [("n1", "new", "p030"), ("n2", "c001", "p030"), ("n2", "c001", "unheard of")]
    at = (AT - pd.Timedelta(hours=1)).isoformat()
    rows = {
        "orders": [{"id": order, "customer_id": by, "at": at} for order, by, _ in orders[:2]],
        "lines": [{"order_id": order, "product_id": item, "at": at} for order, _, item in orders],
    }
    view = changed(shop(), upsert_rows=rows)
    pairs = pairs_of(view, ["new"])
    assert set(weights_of(view, pairs, 0)) == {"p030"}
    assert "unheard of" in weights_of(view, pairs, 2)


def test_removed_excluded_and_old_items_are_not_offered():
    key, own = shop().schema.tables["products"].key, lines_by(AT).query("customer == 'c003'")
    view = changed(shop(), remove_rows={"products": ["p001"]})
    now = pd.Timestamp(view.present(), unit="us")
    offered = items_of(view, pairs_of(view, ["c003"], now, excluded=np.array([key("p002")])))
    before = items_of(shop(), pairs_of(shop(), ["c003"], now))
    assert set(before) - set(offered) == {"p001", "p002"}
    assert "p001" in items_of(view, pairs_of(view, ["c003"]))  # It had not been removed by then.
    new = items_of(view, pairs_of(view, ["c003"], by=finder(only_new=True)))
    assert set(new) == set(lines_by(AT)["product_id"]) - set(own["product_id"])


def test_fewer_candidates_are_the_first_of_more():
    few, many = (pairs_of(shop(), ["c003"], by=finder(most=most)).items for most in (5, 30))
    assert few.tolist() == many[:5].tolist()


def test_features_of_the_row_the_item_and_both():
    quantity, month = Term(column="quantity"), 28 * DAY
    of_item, of_row = (Source("lines", (path,)) for path in BY_BOTH.by[::-1])
    latest_line = (Step(link="lines.product_id", latest=1),)
    features = (
        Feature(side="both", aggregate="sum", term=quantity, source=BY_BOTH),
        Feature(aggregate="count", source=of_row, window=month),
        Feature(side="item", aggregate="count", source=of_item, window=month),
        Feature(side="item", aggregate="place", walk=1),
        Feature(side="item", aggregate="value", term=Term(column="price")),
        Feature(side="item", aggregate="age", route=latest_line),
    )
    view, lines, pairs = shop(), lines_by(AT), pairs_of(shop())
    runs = FeatureEncoder.fitted(DAY, features, view).encode(view, pairs, SCALING)
    recent = lines[lines["at"] >= AT - pd.Timedelta(days=28)]
    rows, items = view.ids_of(pairs), items_of(view, pairs)
    sums = lines.groupby(["customer", "product_id"])["quantity"].sum()
    expected = [
        sums.reindex(list(zip(rows, items, strict=True)), fill_value=0),
        recent["customer"].value_counts().reindex(rows, fill_value=0),
        recent["product_id"].value_counts().reindex(items, fill_value=0),
        pairs.walks[:, 3],
        FRAMES["products"].set_index("id")["price"][items],
        (AT - lines.groupby("product_id")["at"].max()[items]) / pd.Timedelta(days=1),
    ]
    found = np.concatenate([run["features"] for run in runs])
    np.testing.assert_allclose(found, np.column_stack(expected), 1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_candidates_depend_neither_on_segments_nor_on_later_rows(seed):
    random, view, walks = np.random.default_rng(seed), shop(), finder(most=20)
    orders, early = iter(random.permutation(FRAMES["orders"]["id"]).tolist()), AT - 3 * HORIZON

    def found(view, at):
        pairs = pairs_of(view, at=at, by=walks)
        return pairs.items.tolist(), pairs.walks.tobytes()

    before = found(view, early)
    for turn in range(12):
        at = (AT + pd.Timedelta(days=random.integers(-20, 20))).isoformat()
        order, products = f"n{turn}", [f"p{each:03}" for each in random.integers(40, size=80)]
        rows = {
            "orders": [
                {"id": order, "customer_id": random.choice(CUSTOMERS), "at": at},
                {"id": next(orders), "customer_id": random.choice(CUSTOMERS)},
            ],
            "lines": [{"order_id": order, "product_id": item, "at": at} for item in products],
        }
        removed = {"orders": [next(orders)], "products": products[: turn % 2]}
        view = changed(changed(view, upsert_rows=rows), remove_rows=removed)
        whole, now = view_of(view.compacted()), pd.Timestamp(view.present(), unit="us")
        for moment in (AT, now):
            assert found(view, moment) == found(whole, moment)
    assert len(view.storage.segments) > 2
    assert found(view, early) == before


@pytest.mark.parametrize("link", ["orders.customer_id", "lines.product_id", "lines.nothing"])
def test_walk_that_does_not_lead_to_the_items_is_refused(link):
    walk = ItemWalk(name="astray", start="row", hops=(Hop(link=link, latest=3),))
    with pytest.raises(FewhopError, match="do not fit the graph"):
        pairs_of(shop(), by=finder((walk,)))

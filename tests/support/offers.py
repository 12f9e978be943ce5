"""Offers of products to buyers who have bought before, with labels that a test plants."""

from functools import cache

import numpy as np
import pandas as pd

from fewhop.training import Dataset

START, OFFERS = pd.Timestamp("2024-01-01"), 800
CHANNELS = ["web", 'the  "app"', "fee > 5.0, 1d)"]
"""Two of these look like the other parts of a feature's name."""


@cache
def frames():
    random = np.random.default_rng(0)

    def events(count, first_day):
        return {
            "buyer": [f"b{number}" for number in random.integers(100, size=count)],
            "product": [f"p{number}" for number in random.integers(30, size=count)],
            "at": START + pd.to_timedelta(random.integers(first_day * 24, 2_400, count), "h"),
        }

    purchases = events(3_000, 0) | {
        "amount": random.lognormal(3, 1, 3_000).round(2),
        "channel": random.choice(CHANNELS, 3_000),
    }
    offers = events(OFFERS, 60) | {
        "id": [f"o{number}" for number in range(OFFERS)],
        "discount": random.integers(50, size=OFFERS),
        "secret": random.normal(size=OFFERS).round(3),
    }
    return pd.DataFrame(purchases), pd.DataFrame(offers)


def earlier(*columns, within=None):
    """For each offer, the purchases by its time that have the same cells in these columns."""
    purchases, offers = frames()
    both = offers.merge(purchases, on=[*columns], suffixes=("", "_bought"))
    age = both["at"] - both["at_bought"]
    return both[(age >= pd.Timedelta(0)) & (age <= pd.Timedelta(within or "999D"))].groupby("id")


def by_offer(series):
    return series.reindex(frames()[1]["id"], fill_value=0).to_numpy()


def dataset(labels, purchases=None):
    usual, offers = frames()
    events = {"time": "at", "links": {"buyer": "buyers", "product": "products"}}
    tables = {
        "buyers": {},
        "products": {},
        "purchases": {"file": (usual if purchases is None else purchases).copy(), **events},
        "offers": {"file": offers.copy(), "id": "id", **events},
    }
    task = {"table": "offers", "label": "taken", "time": "at", "known_after": "1h"}
    task["file"] = offers[["id", "at"]].assign(taken=list(labels))
    return Dataset.from_graph({"tables": tables, "tasks": {"taken": task}})

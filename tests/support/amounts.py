"""A graph whose labels are numbers: long-tailed, some of them negative, and alike along edges."""

import numpy as np
import pandas as pd

from support.graphs import QUICK

CONFIG = QUICK | {
    "students": ["context"],
    "known_labels": "training",
    "context": {"hidden": 64, "buckets": 0, "epochs": 15},
}


def shop_tables(count=1_500):
    """Edges, and nodes whose `profit` follows from their `size` and their place on a ring."""
    random, at = np.random.default_rng(0), np.arange(count)
    size, place = random.normal(size=count), np.sin(at / 15)
    profit = (100 * np.exp(0.5 * size + place + random.normal(0, 0.2, count)) - 50).round(2)
    ids = np.array([f"shop-{each:04}" for each in at])
    edges = [(ids[each], ids[each - step]) for each in at for step in (1, 2, 3)]
    nodes = pd.DataFrame({"id": ids, "size": size, "profit": profit})
    return pd.DataFrame(edges, columns=["source", "target"]), nodes


def shops(count=1_500):
    from fewhop.training import Dataset

    return Dataset.from_tables(*shop_tables(count), label="profit", kind="regression")

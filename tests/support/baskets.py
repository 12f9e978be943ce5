"""A generated shop for rankings. Each customer has a taste, and a few products that they rebuy."""

import numpy as np
import pandas as pd

START, DAYS = pd.Timestamp("2025-01-01"), 140
TEST_FROM = "2025-05-06"
"""The last examples are of this day, and every customer from c000 to c149 has ordered by then."""
NEXT = {
    "table": "customers",
    "events": "lines.order_id.customer_id",
    "where": "quantity > 0",
    "rank": "product_id",
    "horizon": "14d",
    "valid_from": "2025-04-08",
    "test_from": TEST_FROM,
}
QUICK = {"features": {"hidden": 16, "most": 6}, "ranking": {"candidates": 40}}


def tables(customers=150, products=120, seed=0):
    """Return the frames by name. Products run from p000, and every twentieth line is a return."""
    random, tastes = np.random.default_rng(seed), 6
    orders, lines = [], []
    for customer in range(customers):
        liked = np.arange(customer % tastes, products, tastes)
        usual = random.choice(liked, 3, replace=False)
        days = [random.uniform(0, 30), *random.uniform(30, DAYS, random.poisson(8))]
        for day in days:
            order, at = f"o{len(orders):05}", (START + pd.Timedelta(days=day)).floor("s")
            orders.append((order, f"c{customer:03}", at))
            bought = {*usual[random.random(3) < 0.6], random.choice(liked), random.zipf(2) % 5}
            for product in sorted(bought):
                quantity = -1 if random.random() < 0.05 else random.integers(1, 5)
                lines.append((order, f"p{product:03}", quantity, at))
    ids = [f"c{customer:03}" for customer in range(customers)]
    return {
        "customers": pd.DataFrame({"id": ids, "age": random.integers(18, 80, customers)}),
        "products": pd.DataFrame(
            {
                "id": [f"p{product:03}" for product in range(products)],
                "price": random.uniform(1, 50, products).round(2),
            }
        ),
        "orders": pd.DataFrame(orders, columns=["id", "customer_id", "at"]),
        "lines": pd.DataFrame(lines, columns=["order_id", "product_id", "quantity", "at"]),
    }


def graph(frames=None, **task):
    """Return the graph whose one task, `next`, has these keys changed."""
    frames = frames or tables()
    keys = {
        "customers": {"id": "id"},
        "products": {"id": "id"},
        "orders": {"id": "id", "time": "at", "links": {"customer_id": "customers"}},
        "lines": {"time": "at", "links": {"order_id": "orders", "product_id": "products"}},
    }
    given = {key: value for key, value in (NEXT | task).items() if value is not None}
    return {
        "tables": {name: {"file": frames[name], **own} for name, own in keys.items()},
        "tasks": {"next": given},
    }


def train_ranking(path):
    from fewhop.training import Dataset, train

    train(Dataset.from_graph(graph()), path, config=QUICK)

"""Small linked tables as CSV files: shops, their reviews, and a label that is about a month."""

import csv

import numpy as np

GRAPH = """
[tables.shops]
file = "shops.csv"
id = "shop"
time = "opened"
categories = ["zip"]
text = ["about"]
ignore = ["name"]

[tables.buyers]

[tables.reviews]
file = "reviews.csv"
time = "at"
links = { shop = "shops", buyer = "buyers" }
text = ["body"]

[tasks.takings]
table = "shops"
file = "takings.csv"
time = "month"
label = "takings"
kind = "regression"
known_after = "10d"
"""
_FILLERS = ["parcel", "colour", "size", "monday", "box", "price", "again", "café", "mother", "blue"]


def tables(shops=40):
    """Takings follow the words of a shop's latest review, and nothing else."""
    random, rows = np.random.default_rng(0), {"shops": [], "reviews": [], "takings": []}

    def words(count):
        return " ".join(random.choice(_FILLERS, count))

    for number in range(shops):
        shop = {"shop": f"s{number}", "opened": f"2023-12-{number % 28 + 1:02d} 08:00:00"}
        shop |= {"name": f"Shop {number}", "zip": f"0{number % 3}100", "tags": '["a", "b"]'}
        rows["shops"].append(shop | {"area": "" if number % 5 == 0 else "12.5", "about": words(3)})
        for month in range(1, 13):
            pleased = random.random() < 0.5
            review = {"shop": f"s{number}", "buyer": f"b{random.integers(50)}"}
            review |= {"at": f"2024-{month:02d}-13 10:30:00", "stars": str(random.integers(1, 6))}
            body = f"{words(2)}, {'lovely' if pleased else 'broken'} {words(1)}"
            rows["reviews"].append(review | {"body": body})
            label = {"shop": f"s{number}", "month": f"2024-{month:02d}-15"}
            rows["takings"].append(
                label | {"takings": f"{100 * pleased + random.normal(50, 5):.2f}"}
            )
    return rows


def write(folder, rows, graph=GRAPH):
    folder.mkdir(exist_ok=True)
    for name, table in rows.items():
        with (folder / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(table[0]))
            writer.writeheader()
            writer.writerows(table)
    (folder / "graph.toml").write_text(graph)
    return folder / "graph.toml"

"""A small shop as data frames, with several tasks, and a model folder that has no release."""

from functools import cache

import numpy as np
import pandas as pd

from fewhop.core.graph.snapshot_file import write_snapshot
from fewhop.core.schema.times import format_time
from fewhop.training import Dataset
from support.replicas import replica_of

START = pd.Timestamp("2024-01-01 08:00")


@cache
def frames():
    random = np.random.default_rng(0)

    def ids(prefix, count, among):
        return [f"{prefix}{number}" for number in random.integers(among, size=count)]

    def times(count, days=60):
        return START + pd.to_timedelta(random.integers(days, size=count), "D")

    users = {"id": [f"u{number}" for number in range(40)], "joined": START}
    items = {"id": [f"i{number}" for number in range(30)], "size": random.integers(9, size=30)}
    tables = {
        "users": users | {"plan": ids("p", 40, 3), "age": random.integers(18, 80, 40)},
        "items": items,
        # Many visits are alike but for their page and their shop.
        "visits": {"user": ids("u", 400, 40), "item": ids("i", 400, 2), "at": times(400, 6)},
        "reviews": {"user": ids("u", 50, 40), "at": times(50), "stars": ids("", 50, 5)},
        "churn": {"id": users["id"], "at": times(40), "left": random.integers(2, size=40)},
        "sales": {"id": items["id"], "at": times(30), "sold": random.random(30).round(2)},
    }
    tables["visits"] |= {"page": ids("g", 400, 4), "shop": ids("s", 400, 3)}
    tables["users"] |= {"home": ids("s", 40, 3), "tags": [ids("t", 2, 4) for _ in range(40)]}
    return {name: pd.DataFrame(columns) for name, columns in tables.items()}


def graph(*tasks, grown=False):
    """The description of the tables, which if they have `grown` have more of everything."""
    files = {name: frame.copy() for name, frame in frames().items()}
    links = {"user": "users", "item": "items"}
    tables = {
        "users": {"file": files["users"], "id": "id", "time": "joined"},
        "items": {"file": files["items"], "id": "id"},
        "visits": {"file": files["visits"], "time": "at", "links": links},
    }
    if grown:
        tables["users"]["links"] = {"home": "shops"}
        links["shop"] = "shops"
        reviews = {"file": files["reviews"], "time": "at", "links": {"user": "users"}}
        tables = {"shops": {}, "reviews": reviews} | tables
    else:
        files["users"].drop(columns=["age", "home", "tags"], inplace=True)
        files["visits"].drop(columns=["page", "shop"], inplace=True)
    labelled = {"time": "at", "known_after": "1d"}
    sections = {
        "churn": labelled | {"table": "users", "file": files["churn"], "label": "left"},
        "sales": labelled | {"table": "items", "file": files["sales"], "label": "sold"},
        "idle": {"table": "users", "events": "visits", "target": "count(*) = 0", "horizon": "12h"},
    }
    sections["sales"]["kind"] = "regression"
    return {"tables": tables, "tasks": {name: sections[name] for name in tasks}}


@cache
def snapshot(*tasks, grown=False):
    return Dataset.from_graph(graph(*tasks, grown=grown)).snapshot


def replica_with(snapshot, folder):
    (folder / "releases").mkdir(parents=True)
    write_snapshot(snapshot, "shop", folder / "graph.snapshot")
    return replica_of(folder)


def rows(snapshot, name):
    """Every version of a table's rows or of a task's labels, in an order of their own."""
    table, found = snapshot.history(name), []
    links = {
        column: [*snapshot.table(parent).ids(), None]
        for column, parent in table.schema.links.items()
    }
    positions = {column: table.links(column) for column in links}
    for index, row_id in enumerate(table.ids()):
        cells = table.schema.features.decode(table.values[index])
        cells |= {column: ids[positions[column][index]] for column, ids in links.items()}
        span = int(table.since[index]), int(table.until[index])
        time = format_time(max(int(table.times[index]), 0))
        found.append(repr((row_id, time, span, sorted(cells.items()))))
    return sorted(found)


def contents(snapshot):
    return {name: rows(snapshot, name) for name in snapshot.schema.writable}

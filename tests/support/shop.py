"""A small shop as linked tables, in which a test replaces the table that it is about."""

import duckdb
import pandas as pd

from fewhop.core.graph.layouts import view_of
from fewhop.core.schema.change import Change
from fewhop.core.schema.times import parse_time
from fewhop.training import Dataset

LATER = parse_time("2099-01-01")


def parquet(path, query):
    """Save the result of a query, with its types, and return the file's name."""
    duckdb.connect().execute(f"COPY ({query}) TO ? (FORMAT parquet)", [str(path)])
    return str(path)


def csv(path, *lines):
    path.write_text("\n".join(lines))
    return str(path)


def shop(orders, ids=(1, 2, 3), task=(), database=None, **keys):
    """Return the view of customers with `ids`, and of `orders` with the columns customer and at."""
    customers = pd.DataFrame({"id": ids})
    labels = customers.assign(
        at="2026-06-01", churn=["no", "yes", "no"], split=["train", "train", "valid"]
    )
    links = {"customer": "customers"} | keys.pop("links", {})
    keys |= {} if database else {"file": orders}
    graph = {
        "database": database,
        "tables": {
            "customers": {"file": customers, "id": "id"},
            "orders": {"time": "at", "links": links, **keys},
        },
        "tasks": {
            "churn": {"table": "customers", "file": labels, "time": "at", "label": "churn"}
            | {"known_after": "1d", **dict(task)}
        },
    }
    return view_of(Dataset.from_graph(graph).snapshot)


def orders_of(view, customer="1"):
    """Return a customer's orders as a client sees them, the earliest first."""
    timeline = view.describe(customer, slice(0, 99), at=LATER).timeline
    return next(each.rows for each in timeline if each.column == "customer")[::-1]


def with_order(view, **cells):
    """Send one order of the customer 1, later than all the others."""
    order = {"customer": 1, "at": "2025-08-01", **cells}
    return view.apply(Change(upsert_rows={"orders": [order]}))

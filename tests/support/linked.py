"""Small graphs of linked tables, and both of their encoders."""

from functools import cache

import numpy as np
from hypothesis import strategies as st

from fewhop.core.encoders.scaling import Input, Scaling
from fewhop.core.encoders.temporal.history import HistoryEncoder
from fewhop.core.encoders.temporal.tree import TreeEncoder
from fewhop.core.graph.layouts import TableSnapshot, view_of
from fewhop.core.graph.temporal.packed import LINKS, Rows
from fewhop.core.graph.temporal.stored_schema import StoredSchema, StoredTask
from fewhop.core.graph.temporal.tables import Tables
from fewhop.core.schema.change import Change
from fewhop.core.schema.columns import Column, FeatureSchema
from fewhop.core.schema.tables import TableSchema
from fewhop.core.schema.times import format_time

DAY = 24 * 60 * 60 * 1_000_000
"""In microseconds, as all times are."""
QUICK = {
    "teacher": {"hidden": 8, "epochs": 3, "layers": 2},
    "epic": {"epochs": 2},
    "history": {"hidden": 16, "epochs": 8},
    "features": {"hidden": 16, "epochs": 8, "most": 20, "unlabelled": 200},
}
LONGER = QUICK | {name: QUICK[name] | {"epochs": 60} for name in ("history", "features")}
LONGER["students"] = ["history", "features"]
"""These are for tests in which a student must learn something."""
ACCOUNTS = [f"a{number}" for number in range(5)]
SCALING = Scaling(
    (
        Input(table="accounts", column="limit", curve="log"),
        Input(table="accounts", column="tags[new]"),
        Input(table="logins", column="way", category="web"),
        Input(table="logins", column="way", category="app"),
        Input(table="payments", column="amount"),
        Input(table="payments", column="amount", missing=True),
        Input(table="fraud", column="fraud", category="1"),
    )
)


def day(number):
    """The time that lies so many days into 2020."""
    return (50 * 365 + 12) * DAY + int(number * DAY)


def schema(keep=None):
    def columns(*given):
        return FeatureSchema(columns=given)

    tables = (
        TableSchema(
            name="accounts",
            id="id",
            time="at",
            features=columns(Column(name="limit"), Column.part("tags", "set", "old")),
        ),
        TableSchema(name="devices", id="id"),
        TableSchema(
            name="logins",
            time="at",
            links={"account": "accounts", "device": "devices"},
            features=columns(Column(name="way", kind="category")),
            keep=keep,
        ),
        TableSchema(
            name="payments",
            id="id",
            time="at",
            links={"payer": "accounts", "payee": "accounts"},
            features=columns(Column(name="amount")),
            keep=keep,
        ),
        TableSchema(
            name="fraud",
            time="at",
            links={"account": "accounts"},
            features=columns(Column(name="fraud", kind="category")),
        ),
    )
    return StoredSchema(tables=tables, tasks={"fraud": StoredTask(label="fraud", known="known")})


def without_rows(stored_schema):
    nothing = Rows.of(np.zeros((1, LINKS + 3), np.int64), np.empty((0, 0)))
    return view_of(TableSnapshot(Tables.of(stored_schema, [nothing])))


def empty(keep=None):
    return without_rows(schema(keep))


def change_of(rows, **fields):
    """`rows` are pairs of a table and a row.

    With no `fields`, it holds for the past too, and its rows may have any time.
    """
    by_table = {}
    for table, row in rows:
        by_table.setdefault(table, []).append(row)
    fields = fields or {"correct": True, "at": "9999-12-31"}
    return Change(upsert_rows=by_table, extend=True, **fields)


def holding(rows, keep=None):
    """A graph built afresh."""
    return view_of(TableSnapshot(empty(keep).apply(change_of(rows)).storage.flattened()))


@cache
def encoders():
    view = empty()
    return HistoryEncoder.fitted(DAY, view, SCALING), TreeEncoder.fitted(DAY, 4, 4, view, SCALING)


def seeds_of(view, ids, at):
    """Accounts as of a time, whether or not the view has them."""
    return view.seeds([view.schema.tables["accounts"].key(each) for each in ids], at)


def inputs(view, at, ids=ACCOUNTS):
    """The bits that each encoder gives."""
    seeds = seeds_of(view, ids, at)
    return [
        {name: (array.shape, array.tobytes()) for name, array in run.items()}
        for encoder in encoders()
        for run in encoder.encode(view, seeds, SCALING)
    ]


def rows_between(first, last, with_ids=False):
    """Few values, so that rows tie, repeat and replace each other."""
    times = st.integers(first, last).map(lambda number: format_time(day(number)))
    accounts, numbers = st.sampled_from(ACCOUNTS), st.none() | st.sampled_from([0, -0.0, 1.5, 900])
    kinds = {
        "accounts": {
            "id": accounts,
            "limit": numbers,
            "tags": st.lists(st.sampled_from(["old", "new", "odd"]), max_size=2),
        },
        "logins": {
            "account": accounts,
            "device": st.sampled_from(["d1", "d2", None]),
            "way": st.sampled_from(["web", "app", "fax", None]),
        },
        "payments": {
            "id": st.sampled_from("pqrstuvw"),
            "payer": accounts,
            "payee": st.none() | accounts,
            "amount": numbers,
        },
    }
    rows = [
        st.tuples(st.just(name), st.fixed_dictionaries(cells | {"at": times}))
        for name, cells in kinds.items()
    ]
    if with_ids:
        return rows[0] | rows[2]
    due = st.integers(-3, -1).map(lambda number: format_time(day(number)))
    label = st.fixed_dictionaries(
        {"account": accounts, "at": due, "known": times, "fraud": st.sampled_from([0, 1])}
    )
    return st.one_of(*rows, rows[1], st.tuples(st.just("fraud"), label))


def identity(table, row):
    """What an upsert replaces by. A log's rows have none."""
    return (
        (table, row["account"], row["at"])
        if table == "fraud"
        else (table, row["id"])
        if "id" in row
        else object()
    )


def last_of_each(rows):
    return list({identity(*each): each for each in rows}.values())

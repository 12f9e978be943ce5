"""A source that has types keeps them, and one table gives one graph wherever it comes from."""

import csv
import random
import sqlite3
from contextlib import closing
from datetime import date, datetime, timedelta
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest

from fewhop.core import FewhopError
from fewhop.core.graph.layouts import view_of
from fewhop.core.schema.change import Change
from fewhop.training import Dataset
from support.shop import orders_of, parquet, shop

EDGES = pd.DataFrame({"source": ["n0"], "target": ["n1"]})


def nodes_with(cells, **options):
    """Read a column x of a pandas frame."""
    nodes = pd.DataFrame({"id": [f"n{row}" for row in range(len(cells))], "x": cells})
    return Dataset.from_tables(EDGES, nodes, **options)


def cell(dataset, row):
    return view_of(dataset.snapshot).describe(f"n{row}", slice(0, 1)).features["x"]


@pytest.mark.parametrize("source", ["parquet", "relation", "pandas", "objects", "polars"])
def test_text_that_spells_numbers_stays_text(tmp_path, source):
    query = """
        FROM (VALUES (1, '2025-01-09', '10', 10, '2025-02-01'), (1, '2025-01-10', '20', 20, NULL))
        t(customer, "at", code, amount, due)"""
    frame = duckdb.sql(query).df()
    orders = {
        "parquet": parquet(tmp_path / "o", query),
        "relation": duckdb.sql(query),
        "pandas": frame,
        "objects": frame.astype(object),
        "polars": pl.read_parquet(tmp_path / "o"),
    }[source]
    found = [(row["code"], row["amount"], row["due"]) for row in orders_of(shop(orders))]
    assert found == [("10", 10, "2025-02-01"), ("20", 20, None)]


def test_text_is_read_as_numbers_only_if_it_holds_many_amounts_or_the_user_says_so():
    amounts, codes = ([f"{row % 30}{ending}" for row in range(90)] for ending in (".50", ""))
    assert cell(nodes_with(amounts), 7) == 7.5
    assert cell(nodes_with(amounts, categories="x"), 7) == "7.50"
    assert cell(nodes_with(["1.1", "1.10"] * 9), 7) == "1.10"
    assert cell(nodes_with(codes), 7) == "7"
    assert cell(nodes_with(codes, decimal="."), 7) == "7"
    assert cell(nodes_with(["1,5", "2"] * 9, decimal=","), 0) == 1.5


@pytest.mark.parametrize("code", ["-{}", "{}.0", "{}E1", "102.{}.678"])
def test_many_codes_that_pass_for_numbers_stay_text(code):
    codes = [code.format(100 + row % 30) for row in range(90)]
    assert cell(nodes_with(codes), 7) == codes[7]


@pytest.mark.parametrize(
    ("first", "second"),
    [("DECIMAL(38, 0)", "DECIMAL(38, 10)"), ("FLOAT", "DECIMAL(12, 2)"), ("FLOAT", "DOUBLE")],
)
def test_parquet_parts_that_differ_in_a_type_keep_their_cents(tmp_path, first, second):
    for day, amount in ((1, f"5::{first}"), (2, f"150000.07::{second}")):
        (folder := tmp_path / f"at=2025-01-0{day}").mkdir()
        parquet(folder / "o.parquet", f"SELECT 1 AS customer, {amount} AS x, '10' AS code")
    found = [(row["x"], row["code"]) for row in orders_of(shop(tmp_path))]
    assert found == [(5, "10"), (150000.07, "10")]


@pytest.mark.parametrize(
    ("usual", "rare", "read"),
    [
        (Decimal(5), Decimal("0.49"), 0.49),
        (5, Decimal("0.49"), 0.49),
        (5, 0.49, 0.49),
        (5, "007", "007"),
        (5, "n/a", None),
        (Decimal("0.49"), Decimal("NaN"), None),
        (date(2025, 1, 9), datetime(2025, 1, 9, 12), "2025-01-09T12:00Z"),
        ([1, 2], [0.5, 2], [0.5, 2]),
    ],
)
def test_rare_object_is_read_as_it_is(usual, rare, read):
    cells = [usual] * 5_000
    cells[4_001] = rare
    assert cell(nodes_with(pd.Series(cells, dtype=object)), 4_001) == read


def test_frames_that_differ_in_a_type_are_one_table():
    first = pd.DataFrame({"customer": [1], "at": [datetime(2025, 1, 9)], "x": [1], "code": ["10"]})
    second = first.assign(customer="1", at="2025-01-10", x=2.5)
    found = [(row["x"], row["code"]) for row in orders_of(shop([first, second]))]
    assert found == [(1, "10"), (2.5, "10")]


@pytest.mark.parametrize("value", ["'infinity'::TIMESTAMP", "'infinity'::DOUBLE", "1e39"])
def test_typed_value_that_cannot_be_stored_is_refused_with_its_row(tmp_path, value):
    usual = "TIMESTAMP '2025-01-01'" if "TIMESTAMP" in value else "range + 0.5"
    x = f"if(range = 3, {value}, {usual}) AS x"
    with pytest.raises(FewhopError, match='row 4: column "x" holds'):
        shop(
            parquet(
                tmp_path / "o",
                f"""SELECT 1 AS customer, DATE '2025-01-09' AS "at", {x} FROM range(9)""",
            )
        )


@pytest.mark.parametrize(
    ("typed", "number"),
    [
        ("150000.07::DECIMAL(38, 20)", 150000.07),
        ("150000.07::DOUBLE", 150000.07),
        ("0.1::FLOAT", 0.1),
        ("123456789::BIGINT", 123456789),
    ],
)
def test_amount_keeps_its_cents_as_a_feature_and_as_a_label(tmp_path, typed, number):
    query = f"SELECT range AS id, {typed} AS x, {typed} AS y FROM range(20)"
    graph = {
        "tables": {"things": {"file": parquet(tmp_path / "o", query), "id": "id"}},
        "tasks": {"task": {"table": "things", "label": "y", "kind": "regression"}},
    }
    snapshot = Dataset.from_graph(graph).snapshot
    assert {*snapshot.table("things").exact(0), *snapshot.examples().exact} == {number}


def test_id_keeps_each_of_its_characters():
    ids = ['a,"b"', "line\nbreak\r.", "#\\N \0\U0001f600"]
    view = shop(pd.DataFrame({"customer": ids, "at": "2025-01-09"}), ids)
    assert sorted(view.compacted().table("customers").ids()) == sorted(ids)
    assert [len(orders_of(view, each)) for each in ids] == [1, 1, 1]


def test_large_table_is_read_as_numpy_would_read_it(tmp_path):
    """Its distinct values are found in DuckDB, and a repeated row leaves a gap in its numbers."""
    rng, count = np.random.default_rng(0), 60_000
    orders = pd.DataFrame(
        {
            "id": [f"é{row}" for row in range(count)],
            "customer": rng.integers(1, 6, count),
            "at": 1_700_000_000 + rng.permutation(count),
            "city": rng.choice(["Bonn", "Graz", None], count),
        }
    )
    table = shop(pd.concat([orders[:1], orders]), id="id").compacted()
    read, customers = table.table("orders"), np.array(table.table("customers").ids())
    expected = orders.set_index("id").loc[read.ids()]
    assert (read.times == expected["at"] * 10**6).all()
    assert (customers[read.links("customer")] == expected.customer.astype(str)).all()
    np.testing.assert_array_equal(read.column(0), expected.city.map({"Bonn": 0, "Graz": 1}))


# One table in every form

TYPES = {
    "id": ("VARCHAR", "TEXT"),
    "customer": ("BIGINT", "INTEGER"),
    "at": ("TIMESTAMP", "TIMESTAMP"),
    "amount": ("DECIMAL(12, 2)", "NUMERIC"),
    "weight": ("DOUBLE", "REAL"),
    "pieces": ("INTEGER", "INTEGER"),
    "paid": ("BOOLEAN", "BOOLEAN"),
    "zip": ("VARCHAR", "TEXT"),
    "city": ("VARCHAR", "TEXT"),
    "due": ("DATE", "DATE"),
}
"""The type of each column in DuckDB and in SQLite."""


def random_orders(rng):
    """Draw a table, in which the first rows have no gap and show each category."""
    zips, cities = ["01067", "10115"], ["Bonn", "Tōkyō", 'a "b", c']
    rows = []
    for row in range(rng.randrange(8, 40)):
        cells = {
            "customer": rng.choice([1, 2, 3, 99]) if row else 1,
            "amount": Decimal(rng.randrange(-(10**9), 10**9)) / 100,
            "weight": rng.lognormvariate(0, 5),
            "pieces": rng.randrange(2, 9),
            "paid": rng.random() < 0.5,
            "zip": zips[row % 2],
            "city": cities[row % 3],
            "due": date(1960, 1, 1) + timedelta(rng.randrange(30_000)),
        }
        cells = {
            name: each if row < 6 or rng.random() < 0.8 else None for name, each in cells.items()
        }
        at = datetime(2024, 1, 1) + timedelta(microseconds=rng.randrange(10**13))
        rows.append({name: (cells | {"id": f"o-{row}", "at": at})[name] for name in TYPES})
    return rows


def plain(cell):
    """Return a cell as JSON and SQLite have it."""
    if isinstance(cell, Decimal):
        return float(cell)
    return cell.isoformat() if isinstance(cell, date) else cell


def saved_forms(folder, rows):
    """Yield the keys of the table's section for each form."""
    with (folder / "orders.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(TYPES))
        writer.writeheader()
        writer.writerows(rows)
    yield {"orders": folder / "orders.csv"}

    marks = ", ".join("?" * len(TYPES))
    with duckdb.connect() as db:
        db.execute(
            f"""CREATE TABLE orders ({", ".join(f'"{n}" {t[0]}' for n, t in TYPES.items())})"""
        )
        db.executemany(f"INSERT INTO orders VALUES ({marks})", [list(row.values()) for row in rows])
        db.table("orders").write_parquet(str(folder / "orders.parquet"))
        yield {"orders": db.table("orders")}
    yield {"orders": folder / "orders.parquet"}
    yield {"orders": pl.read_parquet(folder / "orders.parquet")}
    yield {"orders": pd.DataFrame(rows)}
    yield {"orders": pd.DataFrame(rows, dtype=object)}

    with closing(sqlite3.connect(folder / "shop.db")) as db, db:
        db.execute(
            f"""CREATE TABLE orders ({", ".join(f'"{n}" {t[1]}' for n, t in TYPES.items())})"""
        )
        db.executemany(
            f"INSERT INTO orders VALUES ({marks})", [list(map(plain, row.values())) for row in rows]
        )
    yield {"orders": None, "database": str(folder / "shop.db"), "from": "orders"}


@pytest.mark.parametrize("seed", range(4))
def test_one_table_gives_one_graph_in_every_form(tmp_path, seed):
    rows, keys = (
        random_orders(random.Random(seed)),
        {"id": "id"} if seed % 2 else {"ignore": ["id"]},
    )
    views = [shop(**form, **keys) for form in saved_forms(tmp_path, rows)]

    live = shop(pd.DataFrame(rows[:6]), **keys)
    sent = [{name: plain(each) for name, each in row.items()} for row in rows[6:]]
    views.append(live.apply(Change(upsert_rows={"orders": sent})))

    assert [view.compacted().fingerprint for view in views] == [
        views[0].compacted().fingerprint
    ] * 8
    own = sorted((row for row in rows if row["customer"] == 1), key=lambda row: row["at"])
    for name in ("amount", "pieces", "paid", "zip", "city", "due"):
        assert [row[name] for row in orders_of(views[0])] == [plain(row[name]) for row in own]

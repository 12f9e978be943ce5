"""A graph.toml that names a database gives the graph of its tables, as of one moment."""

import json
import shutil
import sqlite3
import tomllib
from contextlib import closing
from pathlib import Path

import polars as pl
import psycopg2
import pytest

from fewhop.core import FewhopError
from fewhop.training import Dataset
from fewhop.training.data.dataset import dataset as datasets
from fewhop.training.data.sources.databases.base import Database, ForeignKey
from fewhop.training.data.sources.databases.location import locate
from fewhop.training.data.sources.databases.opening import open_database
from support.commands import run
from support.databases import insert, read_columns

SHOP = """
CREATE TABLE customers (id INTEGER PRIMARY KEY, joined TIMESTAMP, region TEXT, gone BOOLEAN);
CREATE TABLE orders (customer INTEGER REFERENCES customers, placed TIMESTAMP, amount NUMERIC(9, 2));
CREATE VIEW people AS SELECT id, joined, region FROM customers
"""
CUSTOMERS = [
    (n, f"2024-01-{n:02d} 08:00:00", ("north", "south")[n % 2], n % 3 // 2) for n in range(1, 31)
]
ORDERS = [(n % 30 + 1, f"2024-01-{n % 28 + 1:02d} 09:30:00", n + 0.25) for n in range(90)]
GRAPH = """
database = "$SHOP"

[tables.customers]
from = "people"
id = "id"
time = "joined"

[tables.orders]
from = "orders"
time = "placed"
links.customer = "customers"

[tasks.churn]
table = "customers"
from = '''
  -- Who left?
  SELECT id, joined AS asked, gone FROM customers WHERE region LIKE '%th';
'''
time = "asked"
label = "gone"
known_after = "0s"
"""


def shop(database, orders="orders"):
    """Fill a database, and return the mapping that describes it."""
    database.execute(SHOP)
    insert(database, "customers", CUSTOMERS)
    insert(database, "orders", ORDERS)
    graph = tomllib.loads(GRAPH) | {"database": database.url}
    graph["tables"]["orders"]["from"] = orders
    return graph


def test_table_view_and_query_give_the_graph_that_files_give(database, tmp_path):
    graph, files = shop(database), tomllib.loads(GRAPH)
    del files["database"]
    for section, header, rows in (
        (files["tables"]["customers"], "id,joined,region", [row[:3] for row in CUSTOMERS]),
        (files["tables"]["orders"], "customer,placed,amount", ORDERS),
        (
            files["tasks"]["churn"],
            "id,asked,gone",
            [(*r[:2], ("false", "true")[r[3]]) for r in CUSTOMERS],
        ),
    ):
        del section["from"]
        section["file"] = tmp_path / f"{header}.csv"
        section["file"].write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
    expected, found = (Dataset.from_graph(each).snapshot for each in (files, graph))
    assert found.size == (120, 90)
    assert found.fingerprint == expected.fingerprint


def test_inspect_reads_the_database_that_the_environment_names(database, tmp_path, monkeypatch):
    shop(database)
    (path := tmp_path / "graph.toml").write_text(GRAPH)
    with pytest.raises(FewhopError, match=r"database: The environment variable SHOP is not set"):
        run("inspect", "--graph", path)
    monkeypatch.setenv("SHOP", database.url)
    summary = json.loads(run("inspect", "--graph", path, "--json"))
    assert [each["rows"] for each in summary["tables"].values()] == [30, 90]
    assert summary["tasks"]["churn"]["rows"] == 30


def test_path_of_a_database_is_relative_to_graph_toml_and_files_may_stand_beside_it(sqlite):
    shop(sqlite)
    path = Path(sqlite.url)
    (path.parent / "visits.csv").write_text("customer,at\n1,2024-01-05\n")
    visits = '[tables.visits]\nfile = "visits.csv"\ntime = "at"\nlinks.customer = "customers"'
    (path.parent / "graph.toml").write_text(GRAPH.replace("$SHOP", path.name) + visits)
    assert Dataset.from_graph(path.parent / "graph.toml").snapshot.size == (121, 91)


@pytest.mark.parametrize("kind", ["postgres", "sqlite"])
def test_what_is_written_between_two_tables_is_not_seen(kind, request, monkeypatch):
    database = request.getfixturevalue(kind)
    graph, read = shop(database), Database.read
    before = Dataset.from_graph(graph).snapshot
    new_ids = iter(range(100, 200))

    def read_and_then_write(self, source):
        rows, new = read(self, source), next(new_ids)
        database.execute(
            f"INSERT INTO customers VALUES ({new}, '2024-03-01', 'north', true);"
            f"INSERT INTO orders VALUES ({new}, '2024-03-02', 1); UPDATE orders SET amount = 0"
        )
        return rows

    with monkeypatch.context() as patch:
        patch.setattr(Database, "read", read_and_then_write)
        assert Dataset.from_graph(graph).snapshot.fingerprint == before.fingerprint
    assert Dataset.from_graph(graph).snapshot.size == (126, 93)


def test_table_that_is_still_to_be_read_cannot_be_truncated(postgres, monkeypatch):
    graph, read = shop(postgres), Database.read

    def truncate_and_then_read(self, source):
        with pytest.raises(psycopg2.errors.LockNotAvailable):
            postgres.execute("SET lock_timeout = '10ms'; TRUNCATE orders")
        return read(self, source)

    monkeypatch.setattr(Database, "read", truncate_and_then_read)
    assert Dataset.from_graph(graph).snapshot.size == (120, 90)


def test_transaction_is_over_before_the_graph_is_built(postgres, monkeypatch):
    graph, read_graph = shop(postgres), datasets.read_graph

    def truncate_and_then_build(*arguments):
        postgres.execute("SET lock_timeout = '20s'; TRUNCATE orders")
        return read_graph(*arguments)

    monkeypatch.setattr(datasets, "read_graph", truncate_and_then_build)
    assert Dataset.from_graph(graph).snapshot.size == (120, 90)


def test_from_changes_nothing(database):
    shop(database)
    for source in (
        "orders; DELETE FROM orders",
        "DELETE FROM orders RETURNING *",
        "SELECT 1; DELETE FROM orders",
        "WITH gone AS (DELETE FROM orders RETURNING *) SELECT * FROM gone",
        "WITH one AS (SELECT 1) DELETE FROM orders",
    ):
        with pytest.raises(FewhopError):
            read_columns(database, source)
    assert len(read_columns(database, "orders")["amount"][1]) == 90


def test_function_that_writes_is_stopped_by_the_read_only_transaction(postgres):
    postgres.execute("CREATE SEQUENCE tickets")
    with pytest.raises(FewhopError, match="read-only transaction"):
        read_columns(postgres, "SELECT nextval('tickets')")


def test_any_name_of_a_table_or_a_column_is_only_a_name(database):
    names = 'a"; DROP TABLE b; --', "select * from", "Order Lines", "v1.2", "100%s {0}"
    quoted = {name: '"' + name.replace('"', '""') + '"' for name in names}
    database.execute(
        ";".join(f"CREATE TABLE {q} ({q} INT); INSERT INTO {q} VALUES (7)" for q in quoted.values())
    )
    with open_database(locate(database.url)) as opened:
        for name, sql in quoted.items():
            for spelling in (name, sql):
                assert pl.DataFrame(opened.read(spelling)).to_dicts() == [{name: 7}]


def test_postgres_table_is_found_by_its_schema_and_its_case(postgres):
    postgres.execute(
        'CREATE SCHEMA sales; CREATE TABLE sales."Orders" AS SELECT 1 n;'
        'CREATE TABLE orders AS SELECT 2 n; CREATE TABLE "ORDERS" AS SELECT 3 n'
    )
    names = "sales.orders", 'sales."Orders"', "orders", "public.orders", "ORDERS"
    assert [read_columns(postgres, name)["n"][1][0] for name in names] == [1, 1, 2, 2, 3]
    with pytest.raises(FewhopError, match="fits several tables"):
        read_columns(postgres, "Orders")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("order", r'has no table or view "order"\. It has customers, orders, people\.'),
        ("SELECT price FROM orders", r"refused to read it: .*price"),
        ("SELECT * FROM lost", r"refused to read it: .*lost"),
        ("SELECT * FROM people, customers", r'It has two columns "id"'),
    ],
)
def test_source_that_cannot_be_read_is_refused_by_its_key(database, source, message):
    with pytest.raises(FewhopError, match=rf"^tables\.orders\.from: .*{message}"):
        Dataset.from_graph(shop(database, orders=source))


def test_query_that_fails_on_a_late_row_is_refused(database):
    overflow = "abs(-9223372036854775807 - CAST(customer = 30 AS INTEGER))"
    graph = shop(database, f"SELECT *, {overflow} AS n FROM orders")
    with pytest.raises(FewhopError, match=r"(?i)^tables\.orders\..*(overflow|out of range)"):
        Dataset.from_graph(graph)


def test_duckdb_query_that_fails_after_its_first_batches_gives_no_partial_table(duck):
    late = "CASE range WHEN 2999999 THEN error('too late') END"
    query = f"SELECT NULL AS customer, NULL AS placed, {late} AS amount FROM range(3000000)"
    with pytest.raises(FewhopError, match="too late"):
        Dataset.from_graph(shop(duck, query))


def test_table_with_no_rows_is_warned_of(database):
    dataset = Dataset.from_graph(shop(database, "SELECT * FROM orders WHERE amount < 0"))
    assert dataset.snapshot.size == (30, 0)
    assert any("has no rows" in each for each in dataset.warnings)


def test_declared_keys_are_listed(database):
    database.execute(
        f"{SHOP}; CREATE TABLE lines (a INTEGER, b INTEGER, PRIMARY KEY (b, a));"
        "CREATE TABLE returns (x INTEGER, y INTEGER, FOREIGN KEY (y, x) REFERENCES LINES (B, a))"
    )
    with open_database(locate(database.url)) as opened:
        found = {t.name: (t.is_view, t.primary_key, t.foreign_keys) for t in opened.tables()}
    assert found == {
        "customers": (False, ("id",), ()),
        "lines": (False, ("b", "a"), ()),
        "orders": (False, (), (ForeignKey(("customer",), "customers", ("id",)),)),
        "people": (True, (), ()),
        "returns": (False, (), (ForeignKey(("y", "x"), "lines", ("b", "a")),)),
    }


def test_partitioned_table_is_listed_once(postgres):
    postgres.execute(
        "CREATE TABLE a (id int PRIMARY KEY) PARTITION BY RANGE (id);"
        "CREATE TABLE a1 PARTITION OF a DEFAULT; CREATE TABLE b (a int REFERENCES a)"
    )
    with open_database(locate(postgres.url)) as opened:
        assert [(t.name, len(t.foreign_keys)) for t in opened.tables()] == [("a", 0), ("b", 1)]


def test_chinook_is_one_graph_in_all_three(data_dir, tmp_path, postgres, duck):
    original = shutil.copy(data_dir / "chinook/chinook.sqlite", tmp_path)
    tables, total = {}, 0
    with closing(sqlite3.connect(original)) as source:
        for (name,) in source.execute("SELECT name FROM sqlite_master WHERE type = 'table'"):
            columns = source.execute("SELECT name, type, pk FROM pragma_table_info(?)", [name])
            names, kinds, keys = zip(*columns, strict=True)
            kinds = [
                k.replace("NVARCHAR", "VARCHAR").replace("DATETIME", "TIMESTAMP") for k in kinds
            ]
            declared = ", ".join(f'"{n}" {k}' for n, k in zip(names, kinds, strict=True))
            rows = source.execute(f"SELECT * FROM {name}").fetchall()
            total += len(rows)
            for copy in (postgres, duck):
                copy.execute(f'CREATE TABLE "{name}" ({declared})')
                insert(copy, name, rows)
            links = source.execute('SELECT "from", "table" FROM pragma_foreign_key_list(?)', [name])
            tables[name] = {"from": name, "links": dict(links)}
            if sum(keys) == 1:
                tables[name]["id"] = names[keys.index(1)]
    graph = {"tables": tables, "tasks": {"country": {"table": "Customer", "label": "Country"}}}
    snapshots = [
        Dataset.from_graph(graph | {"database": url}).snapshot
        for url in (original, postgres.url, duck.url)
    ]
    assert snapshots[0].size[0] == total == 15_607
    assert len({each.fingerprint for each in snapshots}) == 1

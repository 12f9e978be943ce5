"""A database's values arrive as they are stored, with their types."""

import sqlite3
from contextlib import closing
from datetime import date, datetime, time
from decimal import Decimal
from uuid import UUID

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fewhop.core import FewhopError
from fewhop.training import Dataset
from support.databases import insert, read_columns
from support.shop import orders_of, shop

KEY = UUID("0b7e4a1c-9d3f-4c55-8e21-6f0a2b3c4d5e")
ZONED = "TIMESTAMP WITH TIME ZONE"


def test_postgres_types_are_kept_whatever_the_servers_zone_and_date_style(postgres):
    cases = {
        "true": ("BOOLEAN", True),
        "9007199254740993": ("BIGINT", 9007199254740993),
        "0.1::float8 + 0.2": ("DOUBLE", 0.1 + 0.2),
        "0.5::real": ("FLOAT", 0.5),
        "-150000.07::numeric(12, 2)": ("DECIMAL(8,2)", Decimal("-150000.07")),
        "12345678901234567890123::numeric": ("DECIMAL(23,0)", 12345678901234567890123),
        f"{10**40 + 1}": ("untyped", str(10**40 + 1)),
        "1::numeric / 3": ("DOUBLE", 1 / 3),
        "'NaN'::numeric": ("DECIMAL(1,0)", None),
        "1234.5::money": ("DECIMAL(5,1)", Decimal("1234.5")),
        "'007'::text": ("VARCHAR", "007"),
        "'ab'::char(5)": ("VARCHAR", "ab"),
        "'10'::size": ("VARCHAR", "10"),
        "7::positive": ("INTEGER", 7),
        f"'{KEY}'::uuid": ("UUID", KEY),
        "date '2024-03-01'": ("DATE", date(2024, 3, 1)),
        "time '10:30:00.5'": ("TIME", time(10, 30, 0, 500_000)),
        "timetz '10:30:00+02'": ("TIME WITH TIME ZONE", "10:30:00+02"),
        "timestamp '2024-03-01 10:00:00.000001'": ("TIMESTAMP", datetime(2024, 3, 1, 10, 0, 0, 1)),
        "timestamptz '2024-03-01 10:00+02'": (ZONED, "2024-03-01 08:00:00+00"),
        "timestamptz 'infinity'": (ZONED, None),
        "interval '1 day 2 seconds'": ("DOUBLE", 86_402),
        """'{"a": [1]}'::jsonb""": ("JSON", '{"a": [1]}'),
        """ARRAY['a,b', 'c"d', NULL, 'NULL']""": ("VARCHAR[]", ["a,b", 'c"d', None, "NULL"]),
        "ARRAY[0.25, 1]": ("DOUBLE[]", [0.25, 1]),
        "ARRAY[[1, 2], [3, 4]]": ("INTEGER[]", [1, 2, 3, 4]),
        "ARRAY['10'::size]": ("VARCHAR[]", ["10"]),
        "'{}'::bigint[]": ("BIGINT[]", []),
        "'192.0.2.1'::inet": ("VARCHAR", "192.0.2.1"),
        r"'\x00ff'::bytea": ("BLOB", b"\x00\xff"),
    }
    columns = ", ".join(f"{value} AS v{index}" for index, value in enumerate(cases))
    postgres.execute(
        "CREATE TYPE size AS ENUM ('10', '20'); CREATE DOMAIN positive AS int CHECK (VALUE > 0);"
        f"CREATE TABLE kinds AS SELECT {columns}; INSERT INTO kinds DEFAULT VALUES"
    )
    found = dict(zip(cases, read_columns(postgres, "kinds").values(), strict=True))
    assert found == {sql: (kind, [value, None]) for sql, (kind, value) in cases.items()}


def test_binary_id_of_postgres_is_a_uuid_as_that_of_parquet_is(postgres):
    query = f"SELECT decode('{KEY.hex}', 'hex') AS customer, date '2025-01-09' AS at"
    view = shop(None, [str(KEY), "b", "c"], database=postgres.url, **{"from": query})
    assert len(orders_of(view, str(KEY))) == 1


def test_numeric_with_no_declared_scale_keeps_the_cents_of_its_last_row(postgres):
    query = "SELECT CASE n WHEN 30000 THEN 0.49 ELSE n END AS n FROM generate_series(1, 30000) n"
    _, values = read_columns(postgres, query)["n"]
    assert values == [*range(1, 30_000), Decimal("0.49")]


def test_sqlite_columns_are_typed_from_all_their_values(sqlite):
    count = 30_000  # Several batches, of which only the last has the value that decides.
    day, noon = date(2024, 3, 1), "2024-03-01 12:00:00"
    cases = {  # the declared type, most values, the last one, and then the type and the last read
        "cents": ("NUMERIC", "3", "0.49", "DOUBLE", 0.49),
        "late": ("", "NULL", "9007199254740993", "BIGINT", 9007199254740993),
        "gap": ("INTEGER", "3", "''", "BIGINT", None),
        "mixed": ("INTEGER", "3", "'forty'", "untyped", "forty"),
        "code": ("VARCHAR(5)", "'10'", "'007'", "VARCHAR", "007"),
        "key": ("BLOB", "NULL", "x'00ff'", "VARCHAR", "00ff"),
        "flag": ("boolean", "0", "'true'", "BOOLEAN", True),
        "no_flag": ("BOOLEAN", "0", "2", "BIGINT", 2),
        "day": ("DATE", "NULL", f"'{day}'", "DATE", day),
        "moment": ("DATE", f"'{day}'", f"'{noon}'", "TIMESTAMP", datetime(2024, 3, 1, 12)),
        "zoned": ("DATETIME", f"'{noon}'", "'2024-03-01T14:00:00+02:00'", ZONED, f"{noon}+00"),
        "counted": ("TIMESTAMP", f"'{noon}'", "1709294400000", ZONED, f"{noon}+00"),
        "julian": ("DATETIME", "NULL", f"julianday('{noon}.25')", ZONED, f"{noon}.25+00"),
        "unclear": ("DATE", f"'{day}'", "'19/03/01'", "untyped", "19/03/01"),
        "clock": ("TIME", "NULL", "'10:30:00'", "TIME", time(10, 30)),
    }
    declared, usual, last, *_ = zip(*cases.values(), strict=True)
    sqlite.execute(
        f"CREATE TABLE t ({', '.join(map(' '.join, zip(cases, declared, strict=True)))});"
        f"WITH n(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM n LIMIT {count}) "
        f"INSERT INTO t SELECT {', '.join(usual)} FROM n; INSERT INTO t VALUES ({', '.join(last)})"
    )
    found = read_columns(sqlite, "SELECT * FROM t")
    assert {len(values) for _, values in found.values()} == {count + 1}
    assert {name: (kind, values[-1]) for name, (kind, values) in found.items()} == {
        name: case[3:] for name, case in cases.items()
    }


def test_stray_word_among_sqlites_numbers_is_treated_as_in_a_csv_file(sqlite):
    sqlite.execute("CREATE TABLE people (id INTEGER, age INTEGER, paid BOOLEAN)")
    insert(sqlite, "people", [(n, "NA" if n == 7 else 20 + n, n % 2) for n in range(60)])
    graph = {
        "database": sqlite.url,
        "tables": {"people": {"from": "people", "id": "id"}},
        "tasks": {"paid": {"table": "people", "label": "paid"}},
    }
    features = Dataset.from_graph(graph).snapshot.schema.tables["people"].features
    assert [(each.name, each.kind) for each in features.columns] == [("age", "number")]
    sqlite.execute("UPDATE people SET age = 'forty' WHERE id = 9")
    with pytest.raises(FewhopError, match='column "age" holds "forty"'):
        Dataset.from_graph(graph)


@pytest.mark.parametrize("count", [1, 9])
@pytest.mark.parametrize("declared", ["DATETIME", "INTEGER", "REAL"])
def test_calendar_digits_in_sqlite_are_refused_as_in_a_csv_file(sqlite, declared, count):
    sqlite.execute(f"CREATE TABLE orders (customer INTEGER, at {declared})")
    insert(sqlite, "orders", [(1, 250101100000 + 1_000_000 * n) for n in range(count)])
    with pytest.raises(FewhopError, match=r'column "at".*may be YYMMDDHHMISS, or else a count'):
        shop(None, database=sqlite.url, **{"from": "orders"})


def test_duckdb_types_are_kept(duck):
    duck.execute(
        f"CREATE TABLE t AS SELECT '{KEY}'::UUID a, 150000.07 b, true c, ['x'] d, "
        f"{2**100}::HUGEINT e, TIMESTAMPTZ '2024-03-01 10:00:00+02' f"
    )
    assert list(read_columns(duck, "t").values()) == [
        ("UUID", [KEY]),
        ("DECIMAL(8,2)", [Decimal("150000.07")]),
        ("BOOLEAN", [True]),
        ("VARCHAR[]", [["x"]]),
        ("HUGEINT", [2**100]),
        (ZONED, ["2024-03-01 08:00:00+00"]),
    ]


def test_long_texts_whose_lines_look_like_rows_stay_whole(postgres):
    lines = [200] * 5000 + [1_500_000] + [200] * 5000
    query = (
        r"SELECT n, repeat(E'1,a\n', CASE n WHEN 5000 THEN 1500000 ELSE 200 END) AS note "
        "FROM generate_series(0, 10000) n"
    )
    assert read_columns(postgres, query)["note"][1] == ["1,a\n" * count for count in lines]


_TEXTS = st.lists(st.sampled_from([*"\"',\\.\r\n\t #é\ufeff𝄞", "NULL", r"\N"]), min_size=1)
_ROWS = st.lists(
    st.tuples(
        st.none() | _TEXTS.map("".join),
        st.none() | st.integers(-(2**63), 2**63 - 1),
        st.none() | st.floats(allow_nan=False),
    ),
    min_size=1,
)


@settings(max_examples=8)
@given(rows=_ROWS)
def test_any_text_and_number_is_copied_exactly(postgres, sqlite, rows):
    create = "DROP TABLE IF EXISTS t; CREATE TABLE t (c1 TEXT, c0 BIGINT, c DOUBLE PRECISION)"
    postgres.execute(create)
    with postgres.cursor() as cursor:
        cursor.executemany("INSERT INTO t VALUES (%s, %s, %s)", rows)
    sqlite.execute(create)
    with closing(sqlite3.connect(sqlite.url)) as connection, connection:
        connection.executemany("INSERT INTO t VALUES (?, ?, ?)", rows)
    for database in (postgres, sqlite):
        columns = (values for _, values in read_columns(database, "t").values())
        assert list(zip(*columns, strict=True)) == rows

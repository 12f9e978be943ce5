"""Reads generated Parquet files into a snapshot of linked tables, beside DuckDB sorting them."""

import tempfile
import time
from pathlib import Path
from typing import Any

import duckdb

from arguments import parser_of

CASES = {
    "table": ("id", "BIGINT"),
    "table-text-ids": ("id", "VARCHAR"),
    "log": ("account", "BIGINT"),
    "log-text-ids": ("account", "VARCHAR"),
}
"""The column of ids that the large table has, and its type."""
LABELS, WARM_UP_ROWS = 1_000, 20_000


def generate(folder: Path, rows: int, column: str, kind: str) -> dict[str, Any]:
    """Write the large table in no order, any table that it links to, and a few labels."""
    accounts = rows if column == "id" else rows // 10
    name = "n" if kind == "BIGINT" else "'user-' || left(md5(n::VARCHAR), 16)"
    number = "i" if column == "id" else f"(hash(i) % {accounts})::BIGINT"
    queries = {
        "large": f"""
            SELECT name({number}) AS {column},
                TIMESTAMP '2024-01-01' + to_seconds((hash(i, 1) % 31536000)::BIGINT) AS time,
                (hash(i, 2) % 900000 / 100)::DECIMAL(12, 2) AS amount,
                (hash(i, 3) % 9)::INTEGER AS pieces, 'c' || hash(i, 4) % 40 AS country
            FROM range({rows}) t(i) ORDER BY hash(i, 5)""",
        "labels": f"""
            SELECT name(i) AS id, DATE '2025-01-01' + (i % 300)::INTEGER AS time, i % 2 AS label
            FROM range({LABELS}) t(i)""",
    }
    tables: dict[str, Any] = {
        "accounts": {"file": str(folder / "large"), "id": "id", "time": "time"}
    }
    if column != "id":
        queries["accounts"] = f"SELECT name(i) AS id FROM range({accounts}) t(i)"
        tables = {
            "accounts": {"file": str(folder / "accounts"), "id": "id"},
            "log": {"file": str(folder / "large"), "time": "time", "links": {column: "accounts"}},
        }
    with duckdb.connect() as db:
        db.execute(f"SET enable_progress_bar = false; CREATE MACRO name(n) AS {name}")
        for file, query in queries.items():
            db.execute(f"COPY ({query}) TO ? (FORMAT parquet)", [str(folder / file)])
    task = {"table": "accounts", "file": str(folder / "labels"), "time": "time", "label": "label"}
    return {"tables": tables, "tasks": {"task": task | {"known_after": "1d"}}}


def sort(folder: Path, column: str) -> None:
    with duckdb.connect() as db:
        db.execute("SET enable_progress_bar = false")
        query = f"CREATE TABLE sorted AS FROM read_parquet(?) ORDER BY {column}, time"
        db.execute(query, [str(folder / "large")])


def clocks() -> tuple[float, float]:
    return time.perf_counter(), time.process_time()


def measure(case: str, rows: int) -> list[float]:
    """Return the seconds on the clock and of processor time: DuckDB's, and then fewhop's."""
    from fewhop.training import Dataset

    column, kind = CASES[case]
    for count in (WARM_UP_ROWS, rows):  # The first round loads the kernels.
        with tempfile.TemporaryDirectory() as folder:
            graph = generate(Path(folder), count, column, kind)
            start = clocks()
            sort(Path(folder), column)
            middle = clocks()
            snapshot = Dataset.from_graph(graph).snapshot
            end = clocks()
        assert snapshot.size[0] >= count
    return [
        after - before
        for pair in ((start, middle), (middle, end))
        for before, after in zip(*pair, strict=True)
    ]


def main() -> None:
    parser = parser_of(__doc__, "benchmarks-reading.md")
    parser.add_argument("case", choices=CASES)
    parser.add_argument("--rows", type=int, default=10_000_000)
    given = parser.parse_args()
    peer_clock, peer_cpu, clock, cpu = measure(given.case, given.rows)
    row = [given.case, f"{given.rows:,}"]
    for peer, own in ((peer_clock, clock), (peer_cpu, cpu)):
        row += [f"{peer:.1f} s", f"{own:.1f} s", f"{own / peer:.1f}"]
    header = ["Case", "Rows", "DuckDB", "fewhop", "Ratio", "DuckDB, CPU", "fewhop, CPU", "Ratio"]
    command = "python benchmarks/read_linked_tables.py CASE"
    given.page.rows("reading-parquet", header, [row], command=command)


if __name__ == "__main__":
    main()

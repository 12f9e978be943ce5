"""Reads generated Parquet files into a snapshot of linked tables, beside DuckDB sorting them."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import duckdb

from arguments import parser_of

CASES = {
    "A table with integer ids": ("id", "BIGINT"),
    "A table with text ids": ("id", "VARCHAR"),
    "A log with an integer link": ("account", "BIGINT"),
    "A log with a text link": ("account", "VARCHAR"),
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
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--case", choices=CASES, help="measure one case, and print its seconds")
    given, rows = parser.parse_args(), []
    if given.case:
        print(json.dumps(measure(given.case, given.rows)))
        return
    for case in CASES:  # Each has a process of its own, so that none inherits another's memory.
        command = [sys.executable, __file__, "--rows", str(given.rows), "--case", case]
        peer_clock, peer_cpu, clock, cpu = json.loads(subprocess.check_output(command))
        cells = [f"{peer_clock:.1f} s", f"{clock:.1f} s", f"{clock / peer_clock:.1f}"]
        rows.append([case, *cells, f"{peer_cpu:.1f} s", f"{cpu:.1f} s", f"{cpu / peer_cpu:.1f}"])
    header = [
        f"{given.rows:,} rows",
        "DuckDB",
        "fewhop",
        "Ratio",
        "DuckDB, CPU",
        "fewhop, CPU",
        "Ratio",
    ]
    given.page.table("reading-parquet", header, rows)


if __name__ == "__main__":
    main()

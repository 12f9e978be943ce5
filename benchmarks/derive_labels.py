"""Runs `fewhop labels` on generated Parquet files, beside the same labels written in DuckDB's SQL.

Each runs in a process of its own, from the files to a file of labels. The two must agree.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb

from arguments import parser_of

ORDERS_EACH, WARM_UP_CUSTOMERS = 10, 1_000
GRAPH = """
[tables.customers]
file = "customers.parquet"
id = "id"

[tables.orders]
file = "orders.parquet"
time = "time"
links.customer = "customers"

[tasks.spend]
table = "customers"
events = "orders"
where = "NOT is_return"
target = "sum(amount)"
horizon = "28d"
active = "180d"
every = "14d"
"""
BY_HAND = """
SET enable_progress_bar = false;
COPY (
    WITH bought AS (FROM 'orders.parquet' WHERE NOT is_return),
    times AS (
        SELECT (SELECT max(time) FROM 'orders.parquet') - to_days(28 + 14 * step::INTEGER) AS t
        FROM range(27) steps(step)
    ),
    active AS (
        SELECT DISTINCT customer, t FROM bought JOIN times ON time <= t AND time > t - to_days(180)
    ),
    spent AS (
        SELECT customer, t, sum(amount) AS amount
        FROM bought JOIN times ON time > t AND time <= t + to_days(28) GROUP BY ALL
    )
    SELECT customer::VARCHAR AS id, t AS time, coalesce(amount, 0) AS label
    FROM active LEFT JOIN spent USING (customer, t) ORDER BY t
) TO 'by_hand.parquet'
"""


def generate(folder: Path, customers: int) -> None:
    """Write a year of orders, in no order."""
    queries = {
        "customers": f"SELECT i AS id, 'c' || hash(i) % 40 AS country FROM range({customers}) t(i)",
        "orders": f"""
            SELECT (hash(i) % {customers})::BIGINT AS customer,
                TIMESTAMP '2024-01-01' + to_seconds((hash(i, 1) % 31536000)::BIGINT) AS time,
                (hash(i, 2) % 90000 / 100)::DECIMAL(12, 2) AS amount,
                hash(i, 3) % 20 = 0 AS is_return
            FROM range({ORDERS_EACH * customers}) t(i)""",
    }
    with duckdb.connect() as db:
        db.execute("SET enable_progress_bar = false")
        for name, query in queries.items():
            db.execute(f"COPY ({query}) TO ?", [str(folder / f"{name}.parquet")])
    (folder / "graph.toml").write_text(GRAPH)


def measured(folder: Path, *arguments: str) -> tuple[float, float, float]:
    """Run Python. Returns the seconds on the clock and of processor time, and the peak in GiB."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], cwd=folder)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"python {arguments[0]} failed.")
    peak = usage.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak


def count_alike(folder: Path) -> int:
    """Return how many examples there are, or stop if the two files differ in any."""
    query = """
        SELECT count(*), count_if(NOT coalesce(abs(ours.label - theirs.label) < 0.005, false))
        FROM read_parquet(?) ours FULL JOIN read_parquet(?) theirs USING (id, time)"""
    files = [str(folder / name) for name in ("derived.parquet", "by_hand.parquet")]
    with duckdb.connect() as db:
        db.execute("SET enable_progress_bar = false")
        ((examples, differing),) = db.execute(query, files).fetchall()
    if differing:
        sys.exit(f"{differing:,} of {examples:,} labels differ from those of the SQL.")
    return examples


def main() -> None:
    parser = parser_of(__doc__, "benchmarks-reading.md")
    parser.add_argument("--customers", type=int, default=500_000)
    given = parser.parse_args()
    labels = "-m", "fewhop.cli", "labels", "--graph", "graph.toml", "--out", "derived.parquet"
    for customers in (WARM_UP_CUSTOMERS, given.customers):  # The first round compiles the kernels.
        with tempfile.TemporaryDirectory() as name:
            generate(folder := Path(name), customers)
            own = measured(folder, *labels)
            peer = measured(folder, "-c", f"import duckdb; duckdb.execute({BY_HAND!r})")
            examples = count_alike(folder)
    rows = [
        [name, f"{clock:.1f} s", f"{cpu:.1f} s", f"{peak:.2f} GiB"]
        for name, (clock, cpu, peak) in (("`fewhop labels`", own), ("SQL by hand", peer))
    ]
    rows.append(["Ratio", *(f"{a / b:.1f}" for a, b in zip(own, peer, strict=True))])
    note = f"That is for {examples:,} examples, from {ORDERS_EACH * customers:,} orders."
    given.page.table("deriving-labels", ["", "Time", "CPU", "Peak memory"], rows, note=note)


if __name__ == "__main__":
    main()

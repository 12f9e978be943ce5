"""Imports add a table and a link while a writer goes on. Needs redis-server.

The folder is one of `fewhop train --dataset payments`.
"""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pandas as pd

from arguments import folder_parser
from fewhop.core.graph.view import GraphView
from fewhop.core.replica.startup import open_replica
from fewhop.core.schema.times import format_time, now
from harness import (
    DURABLE_REDIS,
    duration,
    first_view,
    listening,
    post,
    scratch_copy,
    serving_in_place,
)
from linked.stream import changes

TABLE = """
[tables.accounts]
[tables.calls]
file = "calls.csv"
time = "at"
links = { caller = "accounts" }
"""
LINK = """
[tables.branches]
[tables.accounts]
file = "accounts.csv"
id = "account_id"
time = "signup_at"
links = { branch = "branches" }
"""


def write_files(view: GraphView, calls: int, folder: Path) -> dict[str, Path]:
    """Write the files of both imports, and return each one's graph.toml by what it adds."""
    random, accounts = np.random.default_rng(0), view.snapshot.table("accounts")
    ids, times = accounts.ids(), accounts.times.astype("datetime64[us]")
    branches = [f"b{number}" for number in random.integers(50, size=len(ids))]
    columns = {"account_id": ids, "signup_at": times, "branch": branches}
    pd.DataFrame(columns).to_csv(folder / "accounts.csv", index=False)
    callers = random.integers(len(ids), size=calls)
    waits = random.integers(30 * 86_400, size=calls).astype("timedelta64[s]")
    columns = {"caller": np.array(ids)[callers], "at": times[callers] + waits}
    pd.DataFrame(columns).to_csv(folder / "calls.csv", index=False)
    (folder / "table.toml").write_text(TABLE)
    (folder / "link.toml").write_text(LINK)
    return {
        f"A table of {calls:,} rows": folder / "table.toml",
        f"A link for {len(ids):,} stored rows": folder / "link.toml",
    }


def write_during(command: list[str], server: HTTPConnection) -> tuple[float, list[float]]:
    """Send payments while a command runs. Returns its seconds, and those of each write."""
    start, seconds = time.perf_counter(), []
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(subprocess.run, command, check=True, stdout=subprocess.DEVNULL)
        while not running.done():
            payment = {"payer": "a1000", "payee": "a1001", "amount": 1, "at": format_time(now())}
            sent = time.perf_counter()
            post(server, "/v1/graph/changes", {"upsert_rows": {"payments": [payment]}})
            seconds.append(time.perf_counter() - sent)
            time.sleep(0.01)
        running.result()
    return time.perf_counter() - start, seconds


def main() -> None:
    parser = folder_parser(__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="how many are streamed first")
    given = parser.parse_args()
    view = first_view(given.folder)
    asked = {"nodes": view.sample(500, np.random.default_rng(0)), "at": "2026-01-01"}
    with (
        scratch_copy(given.folder) as folder,
        listening("redis-server", *DURABLE_REDIS) as (redis, _),
        serving_in_place(folder, store=(url := f"redis://127.0.0.1:{redis}")) as (port, _),
    ):
        server = HTTPConnection("127.0.0.1", port)
        expected = len(view.snapshot.table("payments"))
        for body in changes(view, given.rows):
            post(server, "/v1/graph/changes", body)
            expected += len(json.loads(body)["upsert_rows"]["payments"])
        before, rows = post(server, "/v1/predict", asked)["predictions"], []
        importing = [sys.executable, "-m", "fewhop.cli", "graph", "import", str(folder.path)]
        for name, graph in write_files(view, given.rows // 5, folder.path.parent).items():
            server.close()  # It may have been idle for longer than the server waits.
            whole, writes = write_during([*importing, "--graph", str(graph)], server)
            after, expected = (
                post(server, "/v1/predict", asked)["predictions"],
                expected + len(writes),
            )
            moved = sum(ours != theirs for ours, theirs in zip(before, after, strict=True))
            lost = expected - len(open_replica(folder, url).view.compacted().table("payments"))
            times = map(duration, (np.median(writes), max(writes)))
            rows.append([name, f"{whole:.0f} s", *times, f"{lost} of {len(writes):,}", str(moved)])
    title = f"Added to a graph of {view.size[0] + given.rows:,} rows"
    header = [title, "Import", "Median write", "Slowest", "Payments lost", "Scores moved"]
    given.page.table("growing", header, rows)


if __name__ == "__main__":
    main()

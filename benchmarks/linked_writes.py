"""One writer sends batches of rows over HTTP, with compactions. Needs redis-server.

After each batch it asks the default student for a prediction, which needs the
indexes of every row so far. The folder is one of `fewhop train --dataset payments`.
"""

import json
import sqlite3
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from http.client import HTTPConnection

import numpy as np

from arguments import folder_parser
from harness import DURABLE_REDIS, duration, first_view, listening, post, serving
from linked.stream import BATCH, changes

ROWS = 600_000
TABLES = """
PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
CREATE TABLE logins (account_id, device_id, password_ok, at);
CREATE TABLE payments (payer, payee, amount, at);
CREATE INDEX by_account ON logins (account_id, at);
CREATE INDEX by_device ON logins (device_id, at);
CREATE INDEX by_payer ON payments (payer, at);
CREATE INDEX by_payee ON payments (payee, at);
"""


def insert(database: sqlite3.Connection, body: bytes) -> None:
    with database:
        for name, rows in json.loads(body)["upsert_rows"].items():
            values = (tuple(row.values()) for row in rows)
            database.executemany(f"INSERT INTO {name} VALUES (?, ?, ?, ?)", values)


def write_and_ask(server: HTTPConnection, node: str, body: bytes) -> None:
    version = post(server, "/v1/graph/changes", body)["graph_version"]
    post(server, "/v1/predict", {"nodes": [node], "min_graph_version": version})


def timed(write: Callable[[bytes], object], bodies: list[bytes]) -> np.ndarray:
    """The seconds of each batch, which follow each other with no pause."""
    ends = [time.perf_counter()]
    for body in bodies:
        write(body)
        ends.append(time.perf_counter())
    return np.diff(ends)


def main() -> None:
    given, seconds = folder_parser(__doc__).parse_args(), {}
    view = first_view(given.folder)
    bodies = list(changes(view, ROWS))
    node = json.loads(bodies[0])["upsert_rows"]["payments"][0]["payer"]
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(sqlite3.connect(f"{scratch}/rows")) as db,
    ):
        db.executescript(TABLES)
        seconds["SQLite with an index on each link, and no HTTP"] = timed(
            partial(insert, db), bodies
        )
    with listening("redis-server", *DURABLE_REDIS) as (redis, _):
        stores = {"SQLite": "sqlite:///store.sqlite", "Redis": f"redis://127.0.0.1:{redis}"}
        for name, url in stores.items():
            with serving(given.folder, "--models", "default", store=url) as (port, _):
                server = HTTPConnection("127.0.0.1", port)
                write = partial(write_and_ask, server, node)
                write(b"{}")  # which waits for the server to be ready
                seconds[f"fewhop on {name}"] = timed(write, bodies)
                server.request("GET", "/v1/graph")
                assert json.load(server.getresponse())["nodes"] == view.size[0] + ROWS
    peer, rows = next(iter(seconds.values())).sum(), []
    for name, each in seconds.items():
        batches = map(duration, (np.median(each), each.max()))
        rows.append([name, f"{ROWS / each.sum():,.0f}", f"{each.sum() / peer:.2f}", *batches])
    title = f"{ROWS:,} rows in batches of {BATCH:,}"
    header = [title, "Rows a second", "Ratio of times", "Median batch", "Slowest"]
    given.page.table("linked-writes", header, rows)


if __name__ == "__main__":
    main()

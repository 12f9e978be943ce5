"""How soon a prediction sees a commit to PostgreSQL, and how fast a follower drains a backlog.

The peer is pg_recvlogical, which only receives the same log. PostgreSQL and Redis wait for the disk
at each commit. It needs PostgreSQL's programs, redis-server and the dev extra, and starts its own
servers.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from arguments import parser_of
from fewhop.core.releases.folder import ModelFolder
from harness import DURABLE_REDIS, duration, fresh_copy, listening, post, serving_in_place
from pages import Page

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import following
from support.postgres import PostgresServer, running_postgres
from support.processes import eventually

CUSTOMERS, WARM_UP = 2_000, 50
POLL_SECONDS, PAUSE_SECONDS = 0.0005, 0.02
SHOP_WRITES = """
    INSERT INTO visits SELECT n % 2000 + 1, clock_timestamp(), 'home', n % 60
    FROM generate_series(low, high) n WHERE n % 10 < 5;
    INSERT INTO orders SELECT 1000000 + n, n % 2000 + 1, now(), n % 9900 / 100.0, 'open'
    FROM generate_series(low, high) n WHERE n % 10 IN (5, 6, 7);
    UPDATE orders SET state = 'paid' WHERE id = ANY(ARRAY(
        SELECT 1000000 + n - 3 FROM generate_series(low, high) n WHERE n % 10 = 8));
    DELETE FROM orders WHERE id = ANY(ARRAY(
        SELECT 1000000 + n - 3 FROM generate_series(low, high) n WHERE n % 10 = 9));
"""
"""Of ten rows, eight are inserted, one is updated and one is deleted."""
TIMELESS_WRITES = """
    UPDATE users SET age = low % 80 WHERE id = ANY(ARRAY(
        SELECT n % 20000 + 1 FROM generate_series(low, high) n));
"""
SENDERS = "pg_stat_replication WHERE application_name ~ '^fewhop'"
MORE_USERS = "INSERT INTO users SELECT n, 30, n % 2 = 0 FROM generate_series(31, 20000) n"
BACKLOG = """
DO $$ DECLARE high int; BEGIN FOR low IN 0..{rows} - 1 BY {size} LOOP
    high := low + {size} - 1; {writes} COMMIT;
END LOOP; END $$
"""


@contextmanager
def running(*command: object, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    process = subprocess.Popen(list(map(str, command)), **options)
    try:
        yield process
    finally:
        process.terminate()
        process.wait()


@contextmanager
def follower(folder: ModelFolder, graph: Path, url: str) -> Iterator[psutil.Process]:
    """Run `fewhop follow`, and yield it once it has stored or read something."""
    command = sys.executable, "-m", "fewhop.cli", "follow", folder.path, "--graph", graph
    with running(*command, "--store", url, stderr=subprocess.PIPE) as process:
        assert any(b"Following" in line for line in process.stderr), "it has ended"
        yield psutil.Process(process.pid)


def receiving(database: PostgresServer, publication: str, *options: str) -> list[object]:
    """Return the command with which pg_recvlogical reads the slot `peer`."""
    plugin = "-o", "proto_version=1", "-o", f"publication_names={publication}"
    program = database.programs / "pg_recvlogical"
    return [program, "-d", database.url, "--slot=peer", "--start", *plugin, *options]


def commit_to_answer(
    database: PostgresServer, folder: ModelFolder, graph: Path, url: str, rounds: int
) -> tuple[list[float], list[float]]:
    """Return the seconds from sending a commit until pg_recvlogical, and a prediction, have it."""
    database.execute("CREATE TABLE peers (LIKE customers); CREATE PUBLICATION peer FOR TABLE peers")
    database.execute("SELECT pg_create_logical_replication_slot('peer', 'pgoutput')")
    ((first,),) = database.execute("SELECT max(id) + 1 FROM customers")
    received, answered = [], []
    with (
        serving_in_place(folder, store=url) as (port, _),
        follower(folder, graph, url),
        running(*receiving(database, "peer", "--file=-"), stdout=subprocess.PIPE) as peer,
        closing(HTTPConnection("127.0.0.1", port)) as server,
        database.cursor() as cursor,
    ):

        def commit(table: str, number: int) -> float:
            time.sleep(PAUSE_SECONDS)
            cursor.execute(f"BEGIN; INSERT INTO {table} VALUES ({number}, now(), 'new', 1, 'mark')")
            start = time.perf_counter()
            cursor.execute("COMMIT")
            return start

        for number in range(first, first + WARM_UP + rounds):
            start = commit("peers", number)
            while b"mark" not in peer.stdout.read1():
                assert peer.poll() is None
            received.append(time.perf_counter() - start)

            start, request = commit("customers", number), {"nodes": [number], "skip_unknown": True}
            while not post(server, "/v1/predict", request)["predictions"]:
                time.sleep(POLL_SECONDS)
            answered.append(time.perf_counter() - start)
    database.execute("DROP PUBLICATION peer; DROP TABLE peers")
    eventually(lambda: not database.execute("SELECT 1 FROM pg_replication_slots WHERE active"))
    database.execute("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots")
    return received[WARM_UP:], answered[WARM_UP:]


def latency(page: Page, scratch: Path, rounds: int) -> None:
    from fewhop.training import Dataset, train

    rows = []
    with (
        running_postgres(fsync="on") as database,
        listening("redis-server", *DURABLE_REDIS) as redis,
    ):
        database.execute(following.SHOP, {"size": CUSTOMERS})
        graph = following.write_graph(database, scratch / "graph.toml")
        train(Dataset.from_graph(graph), scratch / "trained")
        stores = {"Redis": f"redis://127.0.0.1:{redis[0]}", "SQLite": f"sqlite:///{scratch}/store"}
        for store, url in stores.items():
            folder = fresh_copy(ModelFolder.at(scratch / "trained"), scratch / store)
            received, answered = commit_to_answer(database, folder, graph, url, rounds)
            times = np.median(answered), np.percentile(answered, 99), np.median(received)
            rows.append([store, *map(duration, times), f"{times[0] / times[2]:.1f}"])
    header = "Store", "To a prediction, median", "p99", "To pg_recvlogical, median", "Ratio"
    page.table("follow-latency", header, rows)


def drain(scratch: Path, *, timed: bool, rows: int, size: int) -> list[str]:
    """Have a stopped follower fall behind by `rows`, in transactions of `size`, and start it."""
    with (
        running_postgres(fsync="on") as database,
        listening("redis-server", *DURABLE_REDIS) as redis,
    ):
        url = f"redis://127.0.0.1:{redis[0]}"
        if timed:
            database.execute(following.SHOP, {"size": CUSTOMERS})
        else:
            database.execute(f"{following.TIMELESS}; {MORE_USERS}")
        sections = following.SHOP_GRAPH if timed else following.TIMELESS_GRAPH
        graph = following.write_graph(database, scratch / "graph.toml", sections)
        folder = following.folder_of(following.read_afresh(graph), scratch / "model", url)
        with follower(folder, graph, url):
            database.execute("SELECT pg_create_logical_replication_slot('peer', 'pgoutput')")
        with database.cursor() as cursor:
            cursor.execute("SET synchronous_commit = off")
            writes = SHOP_WRITES if timed else TIMELESS_WRITES
            cursor.execute(BACKLOG.format(rows=rows, size=size, writes=writes))
            cursor.execute("RESET synchronous_commit")
            # The slot has got past this place only once the very last commit is stored.
            table = "orders" if timed else "users"
            cursor.execute(
                f"UPDATE {table} SET id = id WHERE id = 1 RETURNING pg_current_wal_insert_lsn()"
            )
            (end,) = cursor.fetchone()

        name, start = f"fewhop_{folder.graph_id()}", time.perf_counter()
        peer = receiving(
            database, name, "--file=/dev/null", "--fsync-interval=0", f"--endpos={end}"
        )
        subprocess.run(list(map(str, peer)), check=True)
        peer_seconds, peak = time.perf_counter() - start, 0

        with database.cursor() as cursor, follower(folder, graph, url) as process:
            # The clock starts when it connected, since it has stored a first batch by now.
            cursor.execute(f"SELECT extract(epoch FROM now() - backend_start) FROM {SENDERS}")
            start = time.perf_counter() - float(cursor.fetchone()[0])
            stored = f"SELECT 1 FROM {SENDERS} AND flush_lsn > %s"
            while not (cursor.execute(stored, [end]) or cursor.rowcount):
                peak = max(peak, process.memory_info().rss)
                time.sleep(0.02)
            seconds = time.perf_counter() - start
        snapshot = following.replica_of(folder, url).view.compacted()
        assert following.contents(snapshot) == following.contents(following.read_afresh(graph))
    megabytes = peak / 1e6, sum(each.nbytes for each in snapshot.parts().values()) / 1e6
    figures = rows, size, rows / seconds, rows / peer_seconds, *megabytes
    return ["Shop" if timed else "Updates alone", *(f"{each:,.0f}" for each in figures)]


def backlog(page: Page, scratch: Path, rows: int) -> None:
    cases = [(True, 1, 1), (True, 1, 100), (True, 4, 100), (False, 1, 100), (False, 4, 100)]
    table = []
    for timed, times, size in cases:
        with tempfile.TemporaryDirectory(dir=scratch) as own:
            table.append(drain(Path(own), timed=timed, rows=times * rows, size=size))
        print(*table[-1], sep=", ", file=sys.stderr, flush=True)
    header = ["Writes", "Rows", "In a transaction", "Rows a second", "pg_recvlogical's"]
    page.table("follow-backlog", [*header, "Follower's peak, MB", "Graph at the end, MB"], table)


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("what", choices=["latency", "backlog"])
    parser.add_argument("--rounds", type=int, default=500, help="commits for each store")
    parser.add_argument("--rows", type=int, default=100_000, help="in the smaller backlogs")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["FEWHOP_CACHE_DIR"] = f"{scratch}/cache"
        if arguments.what == "latency":
            latency(arguments.page, Path(scratch), arguments.rounds)
        else:
            backlog(arguments.page, Path(scratch), arguments.rows)


if __name__ == "__main__":
    main()

"""Whether the live graph ends equal to PostgreSQL's tables, when everything is killed in turn.

Two connections insert, update and delete at random, while the follower, the database and the store
get SIGKILL. The graph is then compared, cell by cell, with one that is read afresh. It needs
PostgreSQL's programs, redis-server and the dev extra, and starts its own servers.
"""

import os
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

from arguments import parser_of
from fewhop.core.replica.compaction import compact_now

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import following
from support.postgres import running_postgres
from support.processes import Redis

HEADER = "Store", "SIGKILLs", "Transactions", "Rows at the end", "Copies", "Rows that differ"
KILLS_PER_COMPACTION = 10


def soak(scratch: Path, store: str, kills: int) -> list[str]:
    """Run one soak, and return its row of the table."""
    with ExitStack() as stack:
        database = stack.enter_context(running_postgres(fsync="on"))
        victims, url = {"database": database}, f"sqlite:///{scratch}/store.sqlite"
        if store == "Redis":
            victims["store"] = stack.enter_context(Redis(scratch))
            url = victims["store"].url
        database.execute(following.SHOP, {"size": 1_000})
        graph = following.write_graph(database, scratch / "graph.toml")
        folder = following.folder_of(following.read_afresh(graph), scratch / "model", url)
        replica = following.replica_of(folder, url)

        with following.traffic(database) as transactions:
            time.sleep(1)  # These writes come between training and the first start.
            arguments = folder.path, "--graph", graph, "--store", url
            follower = following.FollowerProcess(scratch / "follower.log", *arguments)
            victims["follower"] = stack.enter_context(follower)
            follower.wait_for("Following")
            order = (list(victims) * kills)[:kills]
            random.Random(0).shuffle(order)
            for start in range(0, kills, KILLS_PER_COMPACTION):
                some = order[start : start + KILLS_PER_COMPACTION]
                following.kill_in_turn(replica, victims, some, seed=start)
                replica.sync()
                compact_now(replica, force=True)

        expected = following.contents(following.read_afresh(graph))
        with suppress(AssertionError):
            following.wait_until_equal(replica, expected)
        wrong = sum(each.total() for each in following.differences(replica, expected))
        killed = ", ".join(f"{count} {name}" for name, count in sorted(Counter(order).items()))
        copies = [line for line in follower.log.splitlines() if following.COPIED in line]
        print(*copies, sep="\n", flush=True)
        counts = transactions.total(), expected.total(), len(copies), wrong
        return [store, killed, *(f"{count:,}" for count in counts)]


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("--kills", type=int, default=50, help="for each kind of store")
    arguments, rows = parser.parse_args(), []
    for store in ("Redis", "SQLite"):
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["FEWHOP_CACHE_DIR"] = f"{scratch}/cache"
            rows.append(soak(Path(scratch), store, arguments.kills))
    arguments.page.table("follow-kills", HEADER, rows)
    sys.exit(any(row[-1] != "0" for row in rows))


if __name__ == "__main__":
    main()

"""Following Kafka: is the graph right after many SIGKILLs, and how fast does a backlog drain?

The brokers are librdkafka's mock cluster, and the store is a scratch Redis. The messages have
Debezium's forms, and come of real tables. Needs PostgreSQL, redis-server and the dev extra.
"""

import json
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

import psutil
from confluent_kafka import Consumer, TopicPartition

from arguments import parser_of
from pages import Page

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.connector import TOPICS, follow_arguments, soaked
from support.following import (
    SHOP,
    FollowerProcess,
    differences,
    folder_of,
    read_afresh,
    replica_of,
    wait_until_equal,
    write_graph,
)
from support.kafka import Cluster, envelope
from support.postgres import running_postgres
from support.processes import Redis, eventually

PARTITIONS = 16
"""The mock keeps 5 MB of each, so a long backlog needs many."""
CUSTOMERS = 10_000


def kills(page: Page, scratch: Path, count: int) -> None:
    """Kill the follower and the store, and cut the brokers off, while the tables are written to."""
    order = ["follower"] * (count - count // 3) + ["store"] * (count // 3)
    order += ["brokers"] * (count // 5)
    random.Random(0).shuffle(order)
    with (
        running_postgres() as database,
        Redis(scratch) as redis,
        soaked(database, redis, scratch, order, size=1_000) as (replica, expected, sent),
    ):
        with suppress(AssertionError):  # The table then says how many rows differ.
            wait_until_equal(replica, expected)
        extra, lacking = differences(replica, expected)
        set_aside = replica.view.feeds["kafka"].set_aside
    failures = Counter(order)
    figures = {
        "Follower killed": failures["follower"],
        "Store killed": failures["store"],
        "Brokers cut off": failures["brokers"],
        "Inserts": sent["c"],
        "Updates": sent["u"],
        "Deletes": sent["d"],
        "Rows at the end": expected.total(),
        "Rows that differ": extra.total() + lacking.total(),
        "Set aside": len(set_aside),
    }
    page.table("follow-kafka-kills", list(figures), [[f"{n:,}" for n in figures.values()]])


def drain(scratch: Path, graph: Path, rows: int, has_envelopes: bool) -> list[str]:
    """Time a follower through a backlog of new orders, and a consumer that only parses it."""
    with Redis(scratch) as redis, Cluster() as kafka:
        folder = folder_of(read_afresh(graph), scratch / "model", redis.url)
        for topic in TOPICS:
            kafka.create(topic, PARTITIONS if topic == "orders" else 1)
        produce(kafka, rows, has_envelopes)
        peer = rows / seconds_to_parse(kafka, rows)

        arguments = folder.path, "--store", redis.url, *follow_arguments(kafka, scratch)
        with FollowerProcess(scratch / "log", *arguments, "--port", 0) as follower:
            eventually(lambda: "The metrics are at" in follower.log)
            process, began, most = psutil.Process(follower.process.pid), time.monotonic(), 0
            while follower.metric("fewhop_follow_rows_total") < rows:
                memory = process.memory_info()
                most = max(most, memory.rss - memory.shared)
                time.sleep(0.1)
            rate = rows / (time.monotonic() - began)
        stored = replica_of(folder, redis.url).view.compacted().table("orders").present.sum()
        assert stored == 3 * CUSTOMERS + rows
    form = "Debezium's, with no schema" if has_envelopes else "JSON rows"
    rates = f"{rate:,.0f}/s", f"{peer:,.0f}/s", f"{rate / peer:.2f}"
    return [form, f"{rows:,}", *rates, f"{most / 2**20:,.0f} MiB"]


def produce(kafka: Cluster, rows: int, has_envelopes: bool) -> None:
    chance, start = random.Random(0), time.time_ns() // 1_000_000 - rows
    for number in range(rows):
        ms = start + number
        row = {
            "id": 10**6 + number,
            "customer_id": chance.randint(1, CUSTOMERS),
            "placed": 1_000 * ms,
            "amount": chance.randrange(10_000) / 100,
            "state": "open",
        }
        message = envelope("c", after=row, ms=ms) if has_envelopes else row
        kafka.queue("orders", message, {"id": row["id"]})
        if number % 50_000 == 0:
            kafka.flush()
    kafka.flush()


def seconds_to_parse(kafka: Cluster, rows: int) -> float:
    settings = {"bootstrap.servers": kafka.hosts, "group.id": "peer", "enable.auto.commit": False}
    settings |= {"fetch.wait.max.ms": 20, "fetch.queue.backoff.ms": 10}
    with closing(Consumer(settings)) as consumer:
        began = time.monotonic()
        consumer.assign([TopicPartition("orders", index, 0) for index in range(PARTITIONS)])
        for _ in range(rows):
            json.loads(consumer.poll(60).value())
        return time.monotonic() - began


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("part", choices=["kills", "backlog"])
    parser.add_argument("--kills", type=int, default=50, help="how many SIGKILLs (50)")
    parser.add_argument("--rows", type=int, default=500_000, help="in the backlog (500,000)")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if given.part == "kills":
            kills(given.page, Path(scratch), given.kills)
            return
        with running_postgres() as database:
            database.execute(SHOP, {"size": CUSTOMERS})
            graph = write_graph(database, Path(scratch, "graph.toml"))
            rows = [
                drain(Path(tempfile.mkdtemp(dir=scratch)), graph, given.rows, has_envelopes)
                for has_envelopes in (False, True)
            ]
    header = ["Messages", "Rows", "Followed", "Only parsed", "Ratio", "Private memory, most"]
    given.page.table("follow-kafka-backlog", header, rows)


if __name__ == "__main__":
    main()

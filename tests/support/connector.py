"""Stands in for Debezium: sends what happens to the shop's tables to Kafka, in Debezium's forms.

Triggers note each change in an outbox, so the tables are real and can be read afresh. The outbox is
in the order of the commits only if one connection writes.
"""

import json
import threading
import time
from base64 import b64encode
from collections import Counter
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from support.following import (
    SHOP,
    FollowerProcess,
    contents,
    folder_of,
    kill_in_turn,
    read_afresh,
    replica_of,
    traffic,
    write_graph,
)
from support.kafka import Cluster, envelope

TOPICS = {"customers": "customers", "orders": "orders", "visits": "visits", "outcomes": "churn"}
"""The topic of each of the database's tables has its name. The graph has the last as a task."""
_KEYS = {
    "customers": ("id",),
    "orders": ("id",),
    "visits": ("customer_id",),  # It has no primary key, so this is from message.key.columns.
    "outcomes": ("customer_id", "decided"),
}
_TIME = {"type": "int64", "name": "io.debezium.time.MicroTimestamp"}
_DECIMAL = {"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal"}
_SCHEMAS = {"orders": {"placed": _TIME, "amount": _DECIMAL | {"parameters": {"scale": "2"}}}}
"""The messages of the other tables have no schema."""
_OUTBOX = """
CREATE TABLE outbox (number bigserial, name text, at timestamptz, old text, new text);
CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql SET extra_float_digits = 3 AS $$ BEGIN
    INSERT INTO outbox VALUES (DEFAULT, TG_TABLE_NAME, now(), to_json(OLD), to_json(NEW));
    RETURN NULL;
END $$;
""" + "".join(
    f"CREATE TRIGGER note AFTER INSERT OR UPDATE OR DELETE ON {table} "
    "FOR EACH ROW EXECUTE FUNCTION note();"
    for table in TOPICS
)
_TAKE = """
WITH taken AS (DELETE FROM outbox RETURNING *)
SELECT name, (extract(epoch FROM at) * 1000)::int8, old, new FROM taken ORDER BY number
"""


class Connector:
    def __init__(self, database, kafka, partitions=3):
        self._database, self._kafka, self.sent = database, kafka, Counter()
        database.execute(_OUTBOX)
        for topic in TOPICS:
            kafka.create(topic, partitions)

    def relay(self):
        """Produce all that has been committed."""
        for table, ms, *rows in self._database.execute(_TAKE):
            old, new = (text and _encoded(json.loads(text, parse_float=Decimal)) for text in rows)
            if old and new and _key(table, old) == _key(table, new):
                if "notes" in new and new["notes"] == old["notes"]:
                    new["notes"] = "__debezium_unavailable_value"
                self._send(table, "u", old if table == "visits" else None, new, ms)
                continue
            if old:  # A row that gets another key is deleted, and then created.
                self._send(table, "d", old, None, ms)
                self._kafka.queue(table, None, _key(table, old))
            if new:
                self._send(table, "c", None, new, ms)

    @contextmanager
    def relaying(self):
        stop = threading.Event()

        def run():
            while not stop.wait(0.02):
                self.relay()

        thread = threading.Thread(target=run)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
        self.relay()
        self._kafka.flush()

    def _send(self, table, op, before, after, ms):
        message = envelope(op, before, after, ms=ms, types=_SCHEMAS.get(table))
        self._kafka.queue(table, message, _key(table, after or before))
        self.sent[op] += 1


def _key(table, row):
    return {column: row[column] for column in _KEYS[table]}


def _encoded(row):
    for name, cell in row.items():
        if cell is None:
            continue
        if name in ("joined", "placed", "at", "decided"):
            since = datetime.fromisoformat(cell) - datetime(1970, 1, 1, tzinfo=UTC)
            row[name] = since // timedelta(microseconds=1)
        elif name == "amount":
            row[name] = _base64(int(cell * 100))
        elif name == "credit":
            scale = -Decimal(cell).as_tuple().exponent
            row[name] = {"scale": scale, "value": _base64(int(cell * 10**scale))}
        elif isinstance(cell, Decimal):
            row[name] = float(cell)
    return row


def _base64(number):
    return b64encode(number.to_bytes(number.bit_length() // 8 + 1, signed=True)).decode()


def follow_arguments(kafka, scratch):
    """The arguments of `fewhop follow` for the shop's topics."""
    settings = scratch / "client.properties"
    settings.write_text("fetch.wait.max.ms=20")  # The mock waits in full, where a broker would not.
    topics = (f"--topic={topic}={table}" for topic, table in TOPICS.items())
    return "--kafka", kafka.hosts, "--kafka-config", settings, *topics


class _Outage:
    """The mock keeps its messages in memory, so its brokers are cut off and not killed."""

    def __init__(self, kafka):
        self.kill, self._start = kafka.stop, kafka.start

    def start(self):
        time.sleep(0.5)
        self._start()


@contextmanager
def soaked(database, redis, scratch, order, size=30):
    """Follow the shop through Kafka while it is written to, and kill the parts in this `order`.

    They are "follower", "store" and "brokers". Yields a replica, the `contents` that it is to reach
    while the follower goes on, and how many messages had each op.
    """
    database.execute(SHOP, {"size": size})
    graph = write_graph(database, scratch / "graph.toml")
    folder = folder_of(read_afresh(graph), scratch / "model", redis.url)
    replica = replica_of(folder, redis.url)
    with ExitStack() as stack:
        kafka = stack.enter_context(Cluster(brokers=3))
        connector = Connector(database, kafka)
        arguments = folder.path, "--store", redis.url, *follow_arguments(kafka, scratch)
        follower = stack.enter_context(FollowerProcess(scratch / "log", *arguments))
        follower.wait_for("Following")
        with connector.relaying(), traffic(database, pause=0.02, writers=1):
            victims = {"follower": follower, "store": redis, "brokers": _Outage(kafka)}
            kill_in_turn(replica, victims, order)
        yield replica, contents(read_afresh(graph)), connector.sent

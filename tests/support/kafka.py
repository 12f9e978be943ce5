"""librdkafka's mock cluster, which speaks Kafka's protocol on loopback, and Debezium's messages."""

import ctypes
import json

import confluent_kafka
from confluent_kafka import Producer

from fewhop.core.schema.columns import Column, FeatureSchema
from fewhop.core.schema.graph import GraphSchema
from fewhop.core.schema.tables import TableSchema

_FEATURES = FeatureSchema(columns=(Column(name="limit"), Column(name="born", kind="date")))
SCHEMA = GraphSchema(
    tables={
        "accounts": TableSchema(name="accounts", id="id", time="at", features=_FEATURES),
        "logins": TableSchema(name="logins", time="at", links={"account": "accounts"}),
    },
    tasks={},
)
"""A table with ids and a log, for a source that has no follower."""

# The Python package wraps none of the mock's controls, but its module links to them.
_library = ctypes.CDLL(confluent_kafka.cimpl.__file__)
for _name in ("conf_new", "new", "mock_cluster_new"):
    getattr(_library, f"rd_kafka_{_name}").restype = ctypes.c_void_p
_library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
_ALL_BROKERS = -1


class Cluster:
    """Brokers that run in this process. They keep about 5 MB of each partition, in memory."""

    def __init__(self, brokers=1):
        settings = ctypes.c_void_p(_library.rd_kafka_conf_new())
        _library.rd_kafka_conf_set(settings, b"log_level", b"0", None, ctypes.c_size_t(0))
        self._owner = ctypes.c_void_p(_library.rd_kafka_new(0, settings, None, ctypes.c_size_t(0)))
        self._cluster = ctypes.c_void_p(_library.rd_kafka_mock_cluster_new(self._owner, brokers))
        self.hosts = _library.rd_kafka_mock_cluster_bootstraps(self._cluster).decode()
        self._brokers = brokers
        self._producer = self._new_producer()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._producer.purge()
        self._producer.close()
        _library.rd_kafka_mock_cluster_destroy(self._cluster)
        _library.rd_kafka_destroy(self._owner)

    def create(self, topic, partitions=1):
        self._control("topic_create", topic.encode(), partitions, self._brokers)
        self._producer.list_topics(topic, timeout=60)  # Or its first message may wait a second.

    def recreate(self, topic, partitions=1):
        """Delete a topic with its messages, and create one of the same name."""
        self._control("topic_delete", topic.encode())
        self._producer.close()
        self._producer = self._new_producer()
        self.create(topic, partitions)

    def expire(self, topic, before, partition=0):
        """Delete the messages before an offset, as retention does."""
        self._control("partition_delete_records", topic.encode(), partition, ctypes.c_int64(before))

    def elect_controller(self):
        """Make the first broker the controller. A real cluster has one, and the mock none."""
        _library.rd_kafka_mock_set_controller_id(self._cluster, 1)

    def refuse(self, topic, error):
        """Answer each question about a topic with one of Kafka's error codes."""
        _library.rd_kafka_mock_topic_set_error(self._cluster, topic.encode(), error)

    def stop(self, broker=_ALL_BROKERS):
        """Drop a broker's connections and refuse new ones. Its messages stay."""
        self._control("broker_set_down", broker)

    def start(self, broker=_ALL_BROKERS):
        self._control("broker_set_up", broker)

    def queue(self, topic, value, key=None, **options):
        """Produce a message in the background. Bytes and None go as they are, the rest as JSON."""
        self._producer.produce(topic, _encoded(value), _encoded(key), **options)

    def flush(self):
        assert self._producer.flush(60) == 0

    def send(self, topic, *values, key=None, **options):
        for value in values:
            self.queue(topic, value, key, **options)
        self.flush()

    def _new_producer(self):
        return Producer(
            {
                "bootstrap.servers": self.hosts,
                "enable.idempotence": self._brokers > 1,  # It takes half a second to begin.
                "compression.type": "zstd",
                "reconnect.backoff.max.ms": 200,
                "log_level": 0,
            }
        )

    def _control(self, name, *arguments):
        assert getattr(_library, f"rd_kafka_mock_{name}")(self._cluster, *arguments) == 0


def _encoded(value):
    return value if value is None or isinstance(value, bytes) else json.dumps(value).encode()


def envelope(op, before=None, after=None, *, ms, types=None):
    """A change event as Debezium writes it, of a commit at `ms` milliseconds since 1970.

    With `types`, the schemas of some of its columns by name, it comes with its schema.
    """
    source = {"connector": "postgresql", "ts_ms": ms, "snapshot": str(op == "r").lower()}
    payload = {"before": before, "after": after, "source": source, "op": op, "ts_ms": ms + 400}
    if types is None:
        return payload
    row = {"type": "struct", "fields": [{"field": name} | kind for name, kind in types.items()]}
    fields = [
        row | {"field": "before"},
        row | {"field": "after"},
        {"type": "string", "field": "op"},
    ]
    return {
        "schema": {"type": "struct", "name": "a.Envelope", "fields": fields},
        "payload": payload,
    }

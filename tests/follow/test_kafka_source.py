"""The Kafka source by itself, against librdkafka's mock cluster."""

import json
from contextlib import ExitStack

import pytest
from confluent_kafka import KafkaError, Producer

from fewhop.core.errors import FewhopError
from fewhop.core.schema.times import now, parse_time
from fewhop.follow.kafka import KafkaSource, brokers, source
from fewhop.follow.source import Start, TableCopy
from support.kafka import SCHEMA, Cluster, envelope
from support.processes import eventually

MS = 1_750_000_000_000
NEWEST = parse_time("2025-06-01")
PASSWORD = "Xyzzy7plugh"


class Reader:
    """Reads as a follower does, and keeps the position as the JSON that a store would have."""

    max_events = 7

    def __init__(self, hosts, topics, config):
        self.source, self.position = KafkaSource(hosts, topics, config), None

    def open(self, was_replaced=False):
        self.source.close()
        graph = {"schema": SCHEMA, "epoch": "e", "newest": NEWEST, "max_events": self.max_events}
        self.source.open(Start(self.position, was_replaced, **graph))
        return self

    def drain(self):
        """Return all that comes until the source says that it has caught up."""
        events = []
        while (batch := self.source.read(0.02)) is not None:
            self.position = json.loads(json.dumps(batch.position))
            events += [batch] if isinstance(batch, TableCopy) else batch.events
        return events

    def take(self, count):
        events = []
        eventually(lambda: events.extend(self.drain()) or len(events) >= count)
        return events


@pytest.fixture
def kafka():
    with Cluster() as cluster:
        cluster.create("a")
        yield cluster


@pytest.fixture
def reader(kafka, tmp_path, monkeypatch):
    monkeypatch.setattr(source, "SURVEY_SECONDS", 0.2)

    def make(*settings, hosts=kafka.hosts, **topics):
        config = tmp_path / "client.properties"
        config.write_text(
            "\n".join(["# The mock waits in full.", "fetch.wait.max.ms = 10", *settings])
        )
        made = Reader(hosts, topics or {"a": "accounts"}, config)
        stack.callback(made.source.close)
        return made

    with ExitStack() as stack:
        yield make


def ids(events):
    return [event.after["id"] for event in events]


def test_each_message_comes_once_wherever_reading_stops(kafka, reader):
    kafka.create("b", partitions=3)
    for number in range(30):
        kafka.queue("b", {"id": number}, partition=number % 3)
    kafka.flush()
    reading, seen = reader(b="accounts").open(), []
    while (batch := reading.source.read(0.05)) is not None:
        seen, reading.position = seen + ids(batch.events), batch.position
        assert len(batch.events) <= reading.max_events
        if batch.events:
            reading.source.read(0)  # This one is lost, as in a crash before it is stored.
            reading.open()
    assert sorted(seen) == list(range(30))
    assert [number for number in seen if number % 3 == 1] == list(range(1, 30, 3))


def test_times_are_the_commits_or_the_messages_and_never_go_back(kafka, reader):
    kafka.send("a", {"id": 1}, timestamp=MS)
    kafka.send("a", envelope("u", after={"id": 1}, ms=MS + 5))
    reading = reader().open()
    assert [event.at for event in reading.drain()] == [MS * 1_000, (MS + 5) * 1_000]
    kafka.send("a", {"id": 1}, timestamp=MS - 9)
    kafka.send("a", {"id": 1}, timestamp=10 * MS)
    late, ahead = reading.open().drain()
    assert late.at == (MS + 5) * 1_000
    assert late.at < ahead.at <= now()


def test_only_rows_that_training_may_have_read_are_marked_so(kafka, reader):
    old, new = {"account": 1, "at": "2025-05-01"}, {"account": 1, "at": "2025-07-01"}
    kafka.send("a", old, new)
    reading = reader(a="logins").open()
    kafka.send("a", old, envelope("r", after=new, ms=MS))
    assert [event.may_be_held for event in reading.take(4)] == [True, False, False, True]
    kafka.send("a", old)
    assert [event.may_be_held for event in reading.open(was_replaced=True).drain()] == [True]


def test_tombstone_after_a_delete_is_passed_over_even_across_a_restart(kafka, reader):
    kafka.send("a", envelope("d", {"account": 1, "at": "2025-05-01"}, ms=MS), key={"pk": 1})
    reading = reader(a="logins").open()
    assert [event.problem for event in reading.drain()] == [None]
    kafka.send("a", None, None, key={"pk": 1})
    (event,) = reading.open().drain()
    assert event.problem.startswith("a, partition 0, offset 2: a tombstone")


def test_truncation_empties_a_table_whose_messages_are_in_one_order(kafka, reader):
    kafka.send("a", {"id": 1}, envelope("t", ms=MS), envelope("m", ms=MS), {"id": 2})
    reading = reader().open()
    reading.position = eventually(lambda: (b := reading.source.read(0.05)).events and b).position
    copy, after = reading.open().drain()
    assert ({name: list(rows) for name, rows in copy.tables.items()}) == {"accounts": []}
    assert ids([after]) == [2]
    reading.position = copy.position
    assert ids(reading.open().drain()) == [2]

    kafka.create("b", partitions=2)
    kafka.send("b", envelope("t", ms=MS))
    (event,) = reader(b="accounts").open().drain()
    assert "graph import --replace" in event.problem


def test_topic_and_partition_that_come_later_are_read_from_their_start(kafka, reader, caplog):
    reading = reader(a="accounts", b="accounts").open()
    assert reading.drain() == []
    kafka.create("b", partitions=2)
    kafka.send("b", {"id": 1}, partition=1)
    assert ids(reading.take(1)) == [1]
    assert caplog.text.count('has no topic "b"') == 1
    # The mock cannot add a partition, so this is the position from before it had that one.
    del reading.position["b"]["partitions"][1]
    assert ids(reading.open().drain()) == [1]


def test_topic_that_is_left_out_for_a_while_keeps_its_offsets(kafka, reader):
    kafka.create("b")
    kafka.send("a", {"id": 1})
    first, second = reader().open(), reader(b="accounts")
    first.drain()
    second.position = first.position
    second.open().drain()
    kafka.send("a", {"id": 2})
    first.position = second.position
    assert ids(first.open().drain()) == [2]


def test_messages_that_retention_deleted_unread_stop_it(kafka, reader):
    for number in range(2):
        kafka.send("a", {"id": number})
    kafka.expire("a", before=1)
    reading = reader().open()
    assert ids(reading.drain()) == [1]
    reading.source.close()
    for number in range(2, 4):
        kafka.send("a", {"id": number})
    kafka.expire("a", before=3)
    with pytest.raises(FewhopError, match=r"no longer has offset 2, .* resync") as raised:
        reading.open().drain()
    assert raised.value.code != "source_away"
    reading.position = None
    assert ids(reading.open().drain()) == [3]


def test_topic_that_was_made_anew_stops_it_though_its_offsets_fit(kafka, reader):
    kafka.elect_controller()
    kafka.send("a", {"id": 1})
    reading = reader().open()
    reading.drain()
    reading.source.close()
    kafka.recreate("a")
    kafka.send("a", {"id": 2}, {"id": 3})
    with pytest.raises(FewhopError, match="made anew"):
        reading.open()


def test_mark_at_the_end_of_a_transaction_is_not_waited_for(kafka, reader):
    settings = {"bootstrap.servers": kafka.hosts, "transactional.id": "t", "log_level": 0}
    with Producer(settings) as producer:
        producer.init_transactions()
        producer.begin_transaction()
        producer.produce("a", json.dumps({"id": 1}))
        producer.commit_transaction()
    reading = reader().open()
    assert ids(reading.drain()) == [1]
    kafka.send("a", {"id": 2})
    kafka.expire("a", before=2)  # The mark, at offset 1, is no message that was lost.
    assert ids(reading.open().drain()) == [2]


def test_brokers_that_are_gone_are_reported_as_away_and_not_as_quiet(kafka, reader, monkeypatch):
    monkeypatch.setattr(brokers, "TIMEOUT_SECONDS", 0.5)
    reading = reader().open()
    reading.drain()
    kafka.stop()
    for attempt in (lambda: reading.take(1), reading.open):
        with pytest.raises(FewhopError, match=f"Cannot read .*{kafka.hosts}") as raised:
            attempt()
        assert raised.value.code == "source_away"
    assert "Connection refused" in str(raised.value)
    kafka.start()
    kafka.send("a", {"id": 1})
    monkeypatch.undo()
    assert ids(reading.open().drain()) == [1]


def test_refusal_ends_a_follower_that_has_never_read_and_is_waited_out_by_others(kafka, reader):
    reading = reader().open()
    kafka.refuse("a", KafkaError.TOPIC_AUTHORIZATION_FAILED)
    for attempt, code in ((reader().open, "source_refused"), (reading.open, "source_away")):
        with pytest.raises(FewhopError, match=r'topic "a" .*authorization failed') as raised:
            attempt()
        assert raised.value.code == code


SASL = "security.protocol=SASL_PLAINTEXT", "sasl.mechanism=PLAIN", "sasl.username=me"


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ([PASSWORD], "line 3"),
        ([f"sasl.pasword={PASSWORD}"], "sasl.pasword"),
        ([f"security.protocol=SASL_SSL sasl.password={PASSWORD}"], "security.protocol"),
        ([f'sasl.jaas.config=Module required password="{PASSWORD}";'], "Java"),
        ([*SASL, f"sasl.password={PASSWORD}"], "SASL"),  # The mock has none.
    ],
)
def test_bad_settings_are_explained_without_the_password(
    reader, capfd, monkeypatch, settings, reason
):
    monkeypatch.setattr(brokers, "TIMEOUT_SECONDS", 0.5)
    with pytest.raises(FewhopError, match=reason) as raised:
        reader(*settings).open()
    assert raised.value.code != "source_away"
    assert PASSWORD not in str(raised.value) + "".join(capfd.readouterr())


def test_bad_arguments_are_refused_before_any_connection(kafka, reader, tmp_path):
    with pytest.raises(FewhopError, match="must be HOST:PORT") as raised:
        reader(hosts=f"me:{PASSWORD}@{kafka.hosts}")
    assert PASSWORD not in str(raised.value)
    with pytest.raises(FewhopError, match="no topic's name"):
        reader(**{"^a.*": "accounts"})
    with pytest.raises(FewhopError, match="Choose from: accounts, logins"):
        reader(a="acounts").open()
    with pytest.raises(FewhopError, match=r"cannot read .*none: No such file"):
        KafkaSource(kafka.hosts, {}, tmp_path / "none")

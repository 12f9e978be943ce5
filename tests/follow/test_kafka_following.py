"""From Kafka to the live graph, judged by a graph that is read afresh from the database."""

import json

import pytest

from fewhop.follow.kafka import KafkaSource
from support.connector import TOPICS, Connector, follow_arguments, soaked
from support.following import (
    SHOP,
    FollowerProcess,
    contents,
    folder_of,
    following,
    read_afresh,
    replica_of,
    wait_until_equal,
    write_graph,
)
from support.kafka import Cluster, envelope
from support.processes import eventually, fewhop

VISIT = "INSERT INTO visits VALUES (1, %s, %s, 1)"


@pytest.fixture
def kafka():
    with Cluster() as cluster:
        yield cluster


def test_graph_equals_the_tables_after_its_parts_are_killed(postgres, redis, tmp_path):
    order = "store", "follower"
    with soaked(postgres, redis, tmp_path, order) as (replica, expected, sent):
        wait_until_equal(replica, expected)
    assert sent.keys() == {"c", "u", "d"}
    assert not replica.view.feeds["kafka"].set_aside


def test_rows_that_training_has_read_are_not_doubled(postgres, kafka, tmp_path):
    postgres.execute(SHOP, {"size": 30})
    graph = write_graph(postgres, tmp_path / "graph.toml")
    connector = Connector(postgres, kafka, partitions=1)
    postgres.execute(VISIT, ["2025-01-01Z", "read"])
    postgres.execute(VISIT, ["2025-01-01Z", "moved"])
    postgres.execute("UPDATE customers SET tier = 'old' WHERE id = 1")
    folder = folder_of(read_afresh(graph), tmp_path / "model")
    for page, then in (("moved", "away"), ("away", "moved")):
        postgres.execute("UPDATE visits SET page = %s WHERE page = %s", [then, page])
    postgres.execute("UPDATE customers SET tier = 'newer' WHERE id = 1")
    postgres.execute(VISIT, ["2025-02-01Z", "twice"])
    postgres.execute(VISIT, ["2025-02-01Z", "twice"])
    connector.relay()
    kafka.flush()
    with following(replica_of(folder), KafkaSource(kafka.hosts, TOPICS)):
        wait_until_equal(replica_of(folder), contents(read_afresh(graph)))
        postgres.execute("TRUNCATE visits")
        kafka.send("visits", envelope("t", ms=0))
        wait_until_equal(replica_of(folder), contents(read_afresh(graph)))


def test_bad_messages_are_set_aside_and_counted_and_stop_nothing(shop, kafka, tmp_path):
    for topic in TOPICS:
        kafka.create(topic)
    good = {"id": 99, "joined": "2025-01-01 10:00", "tier": "gold", "shoe": 44}
    unreadable = envelope("c", after={"id": 98, "credit": "MDk=", "email": "me@example.com"}, ms=0)
    kafka.send("customers", b"\xffnot JSON", good | {"id": 97, "credit": "much"}, unreadable, good)
    arguments = (
        shop.folder.path,
        *follow_arguments(kafka, tmp_path),
        "--port=0",
        "--log-format=json",
    )
    with FollowerProcess(tmp_path / "log", *arguments) as follower:
        view = shop.wait_for(lambda view: view.node("99") is not None)
        assert view.node("97") is view.node("98") is None
        counted = {"source": "kafka", "table": "customers", "outcome": "set_aside"}
        eventually(lambda: follower.metric("fewhop_follow_rows_total", **counted) == 3)
        follower.stop()
    assert all(json.loads(line)["level"] for line in follower.log.splitlines())

    listed = fewhop("set-aside", "list", shop.folder.path).stdout
    for words in ("partition 0, offset 0: the message is not JSON", '"much"', "base64"):
        assert words in listed
    assert "example.com" not in listed  # Training left that column out.

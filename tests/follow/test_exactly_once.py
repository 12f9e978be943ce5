"""The position is stored with the rows, so no failure loses a row or writes one twice."""

import signal
import threading

import pytest

from fewhop.core.errors import FewhopError
from fewhop.core.replica.compaction import compact_now
from fewhop.core.schema.times import now
from fewhop.follow import lease
from fewhop.follow.source import Batch, Event, Source
from support.commands import run
from support.following import (
    COPIED,
    SHOP,
    FollowerProcess,
    contents,
    folder_of,
    following,
    kill_in_turn,
    read_afresh,
    replica_of,
    traffic,
    wait_until_equal,
    write_graph,
    write_many,
)
from support.processes import eventually

VISIT = {"customer_id": 1, "at": "2024-05-05 10:00", "page": "home", "seconds": 1}


class Visits(Source):
    """Gives the same visit `count` times, one to a batch. It can be held up inside a read."""

    name = "visits"

    def __init__(self, count):
        self.count, self.may_read, self.is_held = count, threading.Event(), False
        self.may_read.set()

    def open(self, start):
        self.done = (start.position or {"done": 0})["done"]

    def read(self, wait):
        self.is_held = not self.may_read.is_set()
        self.may_read.wait()
        if self.done >= self.count:
            threading.Event().wait(wait)
            return None
        self.done += 1
        return Batch([Event("visits", None, VISIT, now())], {"done": self.done})

    def confirm(self, position):
        pass

    def close(self):
        pass


def rows(shop):
    shop.replica.sync()
    return shop.replica.view.size[0]


def test_the_position_outlives_a_compaction_an_erasure_and_a_backup(followed, store_url, tmp_path):
    shop, store = followed(url=store_url), ("--store", store_url)
    with following(replica_of(shop.folder, store_url), Visits(3)):
        shop.wait_for(lambda view: view.version == 3)
    compact_now(shop.replica, force=True)
    run("erase", shop.folder.path, "7", *store)
    run("graph", "backup", shop.folder.path, tmp_path / "backup", *store)
    before = rows(shop)
    run("graph", "restore", shop.folder.path, tmp_path / "backup", "--replace", *store)
    with following(replica_of(shop.folder, store_url), Visits(5)):
        shop.wait_for(lambda view: view.feeds["visits"].position == {"done": 5})
    assert rows(shop) == before + 2


def test_a_follower_that_hung_and_was_replaced_writes_nothing(followed, store_url, monkeypatch):
    monkeypatch.setattr(lease, "LEASE_SECONDS", 0.05)
    monkeypatch.setattr(lease, "_RENEW_SECONDS", 600)  # Neither learns that it has lost the lease.
    shop, hung = followed(url=store_url), Visits(0)
    before = rows(shop)
    with following(replica_of(shop.folder, store_url), hung) as first:
        hung.may_read.clear()
        eventually(lambda: hung.is_held)
        hung.count = 3
        with following(replica_of(shop.folder, store_url), Visits(3)):
            shop.wait_for(lambda view: view.version == 3)
        hung.may_read.set()
        eventually(lambda: hung.done == 3)
    assert rows(shop) == before + 3
    assert first.status.changes == 0


def test_a_follower_that_cannot_reach_its_source_gives_way_to_one_that_can(shop, monkeypatch):
    class Unreachable(Visits):
        def open(self, start):
            raise FewhopError("It is out of reach.", "source_away")

    monkeypatch.setattr("fewhop.follow.follower._GIVE_WAY_SECONDS", 0.05)
    with following(replica_of(shop.folder), Unreachable(1)) as first:
        with following(replica_of(shop.folder), Visits(1)) as second:
            eventually(lambda: first.status.state == "waiting")
        assert second.status.changes == 1


def test_an_append_whose_answer_is_lost_is_not_made_again(shop, monkeypatch):
    replica, before = replica_of(shop.folder), rows(shop)
    append = replica.store.append

    def append_and_fail(*arguments):
        assert append(*arguments)
        raise FewhopError("It has gone.", "store_away")

    monkeypatch.setattr(replica.store, "append", append_and_fail)
    with following(replica, Visits(3)):
        pass
    assert rows(shop) == before + 3


def test_the_rows_since_a_backup_come_back_after_a_restore(shop, tmp_path, log):
    with shop.following():
        run("graph", "backup", shop.folder.path, tmp_path / "backup")
        write_many(shop.database, 20)
        shop.wait_until_equal()
    run("graph", "restore", shop.folder.path, tmp_path / "backup", "--replace")
    with shop.following():
        shop.wait_until_equal()
    assert "is ahead of the graph" in log.text


def test_an_import_that_replaces_the_graph_keeps_the_position_and_doubles_no_row(shop, log):
    with shop.following():
        pass
    shop.execute("INSERT INTO visits VALUES (1, '2024-04-04Z', 'home', 1)")
    run("graph", "import", shop.folder.path, "--graph", shop.graph, "--replace")
    assert (
        shop.wait_for(lambda view: view.feeds["postgres"].was_replaced).feeds["postgres"].position
    )
    with shop.following() as follower:
        shop.wait_until_equal()
    assert not follower.status.rows


def test_writes_to_other_tables_move_the_slot_on_and_are_no_gap(shop, log, monkeypatch):
    monkeypatch.setattr("fewhop.follow.postgres.source.CHECK_SECONDS", 0.05)
    with shop.following():
        shop.execute("CREATE TABLE other AS SELECT generate_series(1, 1000)")
        ((lsn,),) = shop.execute("SELECT pg_current_wal_lsn()")
        moved = "SELECT 1 FROM pg_replication_slots WHERE confirmed_flush_lsn >= %s"
        eventually(lambda: shop.execute(moved, [lsn]))
    with shop.following():
        pass
    assert log.text.count(COPIED) == 1


def test_a_second_follower_waits_and_takes_the_slot_from_a_paused_one(shop, tmp_path):
    arguments = shop.folder.path, "--graph", shop.graph
    with FollowerProcess(tmp_path / "first", *arguments) as first:
        first.wait_for("Following")
        with FollowerProcess(tmp_path / "second", *arguments) as second:
            second.wait_for("Another follower is at work")
            with shop.replica.store.turn():  # A process that held SQLite's lock would stop all.
                first.signal(signal.SIGSTOP)
            write_many(shop.database, 20)
            second.wait_for("Following")
            first.signal(signal.SIGCONT)
            first.wait_for("Another follower is at work")
            write_many(shop.database, 20, seed=1)
            shop.wait_until_equal()
            second.stop()
        first.wait_for("Following", times=2)
        first.stop()
    assert "Dropped the slot" in run("follow", *arguments, "--drop-slot")
    assert not shop.execute("SELECT 1 FROM pg_replication_slots UNION SELECT 1 FROM pg_publication")


@pytest.mark.usefixtures("followed")
def test_the_graph_ends_equal_to_the_tables_whatever_is_killed(postgres_server, redis, tmp_path):
    postgres_server.execute(SHOP, {"size": 30})
    graph = write_graph(postgres_server, tmp_path / "graph.toml")
    folder = folder_of(read_afresh(graph), tmp_path / "model", redis.url)
    replica, arguments = replica_of(folder, redis.url), ("--graph", graph, "--store", redis.url)
    with FollowerProcess(tmp_path / "log", folder.path, *arguments) as follower:
        with traffic(postgres_server, pause=0.02):
            victims = {"database": postgres_server, "store": redis, "follower": follower}
            kill_in_turn(replica, victims, victims)
        wait_until_equal(replica, contents(read_afresh(graph)))
    assert follower.log.count(COPIED) == 1

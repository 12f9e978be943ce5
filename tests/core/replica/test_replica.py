import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from fewhop.core import FewhopError
from fewhop.core.graph.layouts import CsrView, view_of
from fewhop.core.graph.snapshot_file import read_snapshot, write_snapshot
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.opening import open_store
from fewhop.core.replica import snapshots
from fewhop.core.replica.follower import Follower
from fewhop.core.replica.snapshots import fill
from fewhop.core.stores import redis as redis_store
from fewhop.core.stores import sqlite
from support.graphs import Plain
from support.processes import eventually
from support.replicas import compact, replica_of, write


def add(replica, node, key=None):
    return write(replica, key, upsert_nodes=[{"id": node}], add_edges=[(node, "acct-0000")])


def test_store_is_filled_once_when_many_start_together(trained, store_url):
    path = ModelFolder(trained).snapshot_path
    with ThreadPoolExecutor(6) as pool:
        filled = list(pool.map(lambda _: fill(open_store(store_url, None), path), range(6)))
    assert sorted(filled) == [False] * 5 + [True]


def test_store_that_holds_another_graph_is_refused_and_kept(trained, store_url, tmp_path):
    write_snapshot(read_snapshot(trained / "graph.snapshot"), "other", tmp_path / "other")
    fill(store := open_store(store_url, None), tmp_path / "other")
    before = store.head()
    with pytest.raises(FewhopError, match="holds another graph"):
        replica_of(trained, store_url)
    with pytest.raises(FewhopError, match="holds another graph"):
        fill(store, trained / "graph.snapshot", replace=True)
    assert store.head() == before


def test_change_is_checked_at_the_head_and_not_on_a_replica_that_lags(trained, store_url):
    quick, slow = replica_of(trained, store_url), replica_of(trained, store_url)
    write(quick, upsert_nodes=[{"id": "new"}], remove_nodes=["acct-0001"])
    with pytest.raises(FewhopError, match='no node "acct-0001"'):
        write(slow, add_edges=[("acct-0001", "acct-0002")])
    assert write(slow, add_edges=[("new", "acct-0002")]) == 2


def test_key_that_is_used_for_another_change_is_refused(trained, store_url):
    add(replica := replica_of(trained, store_url), "a", "key")
    with pytest.raises(FewhopError, match="used for another change"):
        add(replica, "b", "key")
    assert replica.store.head().position.version == 1


def test_removed_nodes_data_is_gone_after_compaction(trained, store_url, request, cache):
    replica = replica_of(trained, store_url)

    def everything():
        if store_url.startswith("sqlite"):
            path = Path(replica.store.name)
            return b"".join(file.read_bytes() for file in path.parent.glob(f"{path.name}*"))
        client = request.getfixturevalue("redis").client
        client.config_set("rdbcompression", "no")
        return b"".join(key + client.dump(key) for key in client.scan_iter())

    write(replica, "key", upsert_nodes=[{"id": "private-id", "features": {"orders": 1234.5}}])
    compact(replica)
    write(replica, "private-id", remove_nodes=["private-id", "acct-0123"])
    secrets = b"private-id", b"acct-0123", b"\x00\x50\x9a\x44"  # the last is 1234.5
    assert all(secret in everything() for secret in secrets)
    compact(replica)
    stored = everything() + b"".join(file.read_bytes() for file in cache.rglob("*.snapshot"))
    assert not any(secret in stored for secret in secrets)


def test_replica_compacts_by_itself_while_writes_go_on(trained, store_url):
    replica = replica_of(trained, store_url)
    follower = Follower(replica, compact_after=5)
    try:
        nodes = []

        def compacted_twice():
            nodes.append(f"new-{len(nodes)}")
            assert add(replica, nodes[-1]) == len(nodes)
            seen.add(replica.view.snapshot.version)
            return len(seen) > 2

        seen = {0}
        eventually(compacted_twice)
    finally:
        follower.stop()
    for view in (replica.view, replica_of(trained, store_url).view):
        assert set(nodes) <= set(Plain.of(view).graph["acct-0000"])


def test_large_log_is_compacted_by_default(trained, store_url):
    follower = Follower(replica := replica_of(trained, store_url), compact_after=None)
    try:
        for _ in range(2):
            write(replica, remove_nodes=["x" * 500] * 20_000)
        eventually(lambda: replica.view.snapshot.version == 2)
    finally:
        follower.stop()


def test_slow_compaction_keeps_its_claim_and_is_overdue_meanwhile(trained, store_url, monkeypatch):
    for module in (sqlite, redis_store):
        monkeypatch.setattr(module, "CLAIM_SECONDS", 1)
    monkeypatch.setattr(snapshots, "RENEW_SECONDS", 0.1)
    compacted, attempts = CsrView.compacted, []

    def slowly(*arguments, **options):
        attempts.append(1)
        time.sleep(2.5)  # far longer than a claim lasts
        return compacted(*arguments, **options)

    monkeypatch.setattr(CsrView, "compacted", slowly)
    replicas = [replica_of(trained, store_url) for _ in range(2)]
    add(replicas[0], "new")
    followers = [Follower(replica, compact_after=1) for replica in replicas]
    try:
        eventually(lambda: all(each.health.compaction_overdue_seconds > 1 for each in replicas), 30)
        eventually(lambda: all(each.view.snapshot.version == 1 for each in replicas), 30)
        eventually(lambda: all(each.health.compaction_overdue_seconds == 0 for each in replicas))
    finally:
        for follower in followers:
            follower.stop()
    assert len(attempts) == 1


def test_lost_tail_that_is_written_over_is_noticed_and_rescued(trained, redis, tmp_path, cache):
    witness = replica_of(trained, redis.url)
    add(witness, "kept")
    saved = {key: redis.client.dump(key) for key in redis.client.scan_iter()}
    add(witness, "lost")
    for key, value in saved.items():  # what a failover to a lagging Redis replica does
        redis.client.restore(key, 0, value, replace=True)
    assert add(replica_of(trained, redis.url), "other") == 2
    witness.sync()
    assert witness.health.resets == 1
    assert [witness.view.row(n) is not None for n in ("kept", "lost", "other")] == [
        True,
        False,
        True,
    ]
    (rescued,) = (cache / "rescued").iterdir()
    assert view_of(read_snapshot(rescued)).row("lost") is not None


def rescued_nodes(cache):
    views = [view_of(read_snapshot(path)) for path in (cache / "rescued").glob("*.snapshot")]
    return sorted(node for view in views for node in view.ids() if node.startswith("lost"))


def lose_two_histories(replica, redis):
    """Each ends at the same version of the same epoch."""
    saved = {key: redis.client.dump(key) for key in redis.client.scan_iter()}
    for node in ("lost first", "lost second"):
        add(replica, node)
        redis.client.flushall()
        for key, value in saved.items():
            redis.client.restore(key, 0, value)
        replica.sync()


def test_two_rescues_at_one_version_are_both_kept(trained, redis, cache):
    lose_two_histories(replica_of(trained, redis.url), redis)
    assert rescued_nodes(cache) == ["lost first", "lost second"]


@pytest.mark.parametrize("when", ["while it runs", "as it stops"])
def test_rescue_that_could_not_be_saved_is_tried_again(trained, redis, cache, caplog, when):
    replica = replica_of(trained, redis.url)
    cache.mkdir(exist_ok=True)
    (cache / "rescued").touch()  # in the folder's way
    lose_two_histories(replica, redis)
    assert "could not be saved" in caplog.text
    redis.kill()
    follower = Follower(replica)
    try:
        (cache / "rescued").unlink()
        if when == "while it runs":
            eventually(lambda: len(rescued_nodes(cache)) == 2, 20)
    finally:
        follower.stop()
    assert rescued_nodes(cache) == ["lost first", "lost second"]


def test_full_sqlite_file_is_reported_until_a_write_succeeds(folder, caplog):
    add(replica := replica_of(folder), "a", "key")
    replica.store._file.query("PRAGMA max_page_count = 1")  # the error of a full disk
    large = [{"id": f"{number:0500d}"} for number in range(200)]
    with pytest.raises(FewhopError, match=r"refuses writes: database or disk is full\.$"):
        write(replica, upsert_nodes=large)
    replica.sync()
    assert (add(replica, "a", "key"), replica.health.state) == (1, "read_only")
    assert "disk is full" in caplog.text
    replica.store._file.query("PRAGMA max_page_count = 100000")
    assert (write(replica, upsert_nodes=large), replica.health.state) == (2, "ok")


def test_store_with_a_gap_is_refused_until_a_replica_mends_it(trained, redis):
    replica = replica_of(trained, redis.url)
    for node in "abc":
        add(replica, node)
    redis.client.xtrim("{fewhop}:changes", 1, approximate=False)
    with pytest.raises(FewhopError, match="changes or chunks are missing"):
        replica_of(trained, redis.url)
    follower = Follower(replica, compact_after=None)
    try:
        eventually(lambda: replica.store.head().whole)
    finally:
        follower.stop()
    assert Plain.of(replica_of(trained, redis.url).view) == Plain.of(replica.view)


def test_deleted_sqlite_file_takes_no_more_writes(folder):
    add(replica := replica_of(folder), "a")
    (folder / "store.sqlite").unlink()
    with pytest.raises(FewhopError, match=r"has been deleted\.$"):
        add(replica, "b")
    assert replica.view.row("a") is not None


def test_another_machine_fetches_the_snapshot_in_chunks(trained, store_url, cache):
    replica = replica_of(trained, store_url)
    write(replica, upsert_nodes=[{"id": f"{number:0400d}"} for number in range(6000)])
    compact(replica)
    assert replica.store.head().snapshot.chunks > 2
    shutil.rmtree(cache)
    assert Plain.of(replica_of(trained, store_url).view) == Plain.of(replica.view)

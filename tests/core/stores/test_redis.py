import os
import re
import signal
import socket
from contextlib import closing
from pathlib import Path

import pytest
import trustme

from fewhop.core import FewhopError
from fewhop.core.releases.opening import open_store
from fewhop.core.replica.follower import Follower
from fewhop.core.stores import redis_primary, redis_scripts
from fewhop.core.stores.base import (
    CHUNK_BYTES,
    Archive,
    Entry,
    Head,
    Position,
    Receipt,
    StoredSnapshot,
)
from support.graphs import Plain
from support.processes import eventually, fewhop, free_port
from support.replicas import compact, replica_of, write

SCRIPTED = sorted(
    set(re.findall(r"(?:call\(| or )'([A-Z]+)'", Path(redis_scripts.__file__).read_text()))
)


def test_redis_that_is_set_up_well_gets_no_warning(redis):
    assert open_store(redis.url, None).warnings() == []


@pytest.mark.parametrize(
    "setting",
    [("appendonly", "no"), ("appendfsync", "everysec"), ("maxmemory-policy", "allkeys-lru")],
)
def test_redis_that_could_lose_changes_is_refused_unless_its_url_accepts_that(
    redis, trained, setting
):
    redis.client.config_set(*setting)
    cause = "{} is {}".format(*setting)
    for url in (redis.url, f"{redis.url}?replicas=0", f"{redis.url}?durable=yes"):
        with pytest.raises(FewhopError, match=cause):
            replica_of(trained, url)
    assert redis.client.dbsize() == 0
    assert write(replica_of(trained, f"{redis.url}?durable=no"), upsert_nodes=[{"id": "a"}]) == 1
    if setting[0] == "maxmemory-policy":  # A replica evicts along with its primary.
        with pytest.raises(FewhopError, match=rf"{cause}.* Or add \?durable=no"):
            replica_of(trained, f"{redis.url}?replicas=1")
    else:
        assert replica_of(trained, f"{redis.url}?replicas=1").view.version == 1
    with pytest.raises(FewhopError, match=cause):  # though it is filled by now
        replica_of(trained, redis.url)


def test_redis_that_comes_back_with_other_settings_takes_no_change(redis, trained):
    write(replica := replica_of(trained, redis.url), upsert_nodes=[{"id": "a"}])
    redis.kill()
    with pytest.raises(FewhopError):
        replica.sync()
    redis.options = "--appendfsync", "no"
    redis.start()
    replica.sync()
    with pytest.raises(FewhopError, match=r"appendfsync is no .* is fine\.$"):
        write(replica, upsert_nodes=[{"id": "b"}])
    assert (replica.store.head().position.version, replica.health.up) == (1, False)


def test_change_waits_for_a_redis_replica_if_there_is_one(start_redis, trained):
    primary = start_redis("--repl-diskless-sync-delay", 0)
    copy = start_redis("--replicaof", "127.0.0.1", primary.port)
    eventually(lambda: primary.client.info().get("slave0", {}).get("state") == "online")
    eventually(lambda: primary.client.set("probe", 1) and primary.client.wait(1, 100))
    replica, hasty = (replica_of(trained, primary.url + query) for query in ("", "?replicas=0"))
    assert write(replica, upsert_nodes=[{"id": "a"}]) == 1
    copy.signal(signal.SIGSTOP)
    with pytest.raises(FewhopError, match="only 0 of the 1 Redis replicas"):
        write(replica, upsert_nodes=[{"id": "b"}])
    assert write(hasty, upsert_nodes=[{"id": "c"}]) == 3
    copy.kill()
    eventually(lambda: primary.client.info()["connected_slaves"] == 0)
    assert write(replica, upsert_nodes=[{"id": "d"}]) == 4


def test_redis_that_refuses_config_is_still_used(start_redis, trained, caplog):
    redis = start_redis("--rename-command", "CONFIG", "")
    assert write(replica_of(trained, redis.url), upsert_nodes=[{"id": "a"}]) == 1
    assert "does not show its appendfsync" in caplog.text


def test_tls_and_a_password_work(start_redis, trained, tmp_path, caplog):
    caplog.set_level("INFO")
    authority, port = trustme.CA(), free_port()
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    pair = authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem
    pair.write_to_path(pem := tmp_path / "server.pem")
    tls = "--tls-port", port, "--tls-cert-file", pem, "--tls-key-file", pem
    start_redis(*tls, "--tls-auth-clients", "no", "--requirepass", "s3cret@/")
    url = f"rediss://:s3cret%40%2F@127.0.0.1:{port}/2"
    assert write(replica_of(trained, f"{url}?ssl_ca_certs={ca}"), remove_nodes=["acct-0001"]) == 1
    assert f"rediss://127.0.0.1:{port}/2 was empty" in caplog.text
    assert "s3cret" not in caplog.text
    with pytest.raises(FewhopError, match="certificate verify failed"):
        open_store(url, None).head()


@pytest.mark.parametrize(
    "url",
    [
        "redis://:s3cret@127.0.0.1:{port}",
        "redis://user:s3cret@127.0.0.1:{port}",
        "redis://127.0.0.1:{port}?password=s3cret",
        "redis://:s3cret/x@127.0.0.1:{port}",
        "redis://:s3cret#x@127.0.0.1:{port}",
        "redis://:s3cret@127.0.0.1:{port}/name",
        "redis://:s3cret@127.0.0.1:{port}?no_such_option=1",
        "redsi://:s3cret@127.0.0.1:{port}",
    ],
)
def test_no_error_shows_the_password(start_redis, url):
    redis = start_redis("--requirepass", "another")
    with pytest.raises(FewhopError) as caught:
        open_store(url.format(port=redis.port), None).head()
    assert "s3cret" not in str(caught.value)


def test_full_redis_refuses_a_change_whole(redis, trained):
    replica = replica_of(trained, redis.url)
    redis.client.config_set("maxmemory", 1)
    with pytest.raises(FewhopError, match="maxmemory"):
        write(replica, "key", upsert_nodes=[{"id": "a"}])
    redis.client.config_set("maxmemory", 0)
    assert write(replica, "key", upsert_nodes=[{"id": "a"}]) == 1


def test_store_of_a_newer_format_is_refused(redis, trained):
    replica_of(trained, redis.url)
    redis.client.hset("{fewhop}:head", "format", 99)
    assert "Upgrade fewhop" in fewhop("predict", trained, "--store", redis.url, status=2).stderr


@pytest.fixture
def point_at(monkeypatch):
    """Stands in for DNS: says which server a new connection reaches, and returns the one URL."""
    resolve = socket.getaddrinfo

    def point(redis):
        def moved(host, port, *rest):
            return resolve("127.0.0.1", redis.port, *rest)

        monkeypatch.setattr(
            socket,
            "getaddrinfo",
            lambda h, *rest: (moved if h == "db.invalid" else resolve)(h, *rest),
        )
        return "redis://db.invalid/0"

    return point


@pytest.fixture
def fail_over(start_redis, point_at, trained):
    """Gives two replicas of the graph, and then the old primary and the new one."""
    old = start_redis("--repl-diskless-sync-delay", 0)
    new = start_redis("--replicaof", "127.0.0.1", old.port)

    def run():
        replicas = [replica_of(trained, point_at(old)) for _ in range(2)]
        write(replicas[0], upsert_nodes=[{"id": "before"}])
        eventually(lambda: new.client.hget("{fewhop}:head", "version") == b"1")
        new.client.replicaof("NO", "ONE")
        point_at(new)
        return *replicas, old, new

    return run


def test_write_follows_a_failover_behind_one_address(fail_over):
    writer, _, old, new = fail_over()
    old.client.replicaof("127.0.0.1", new.port)
    assert (write(writer, "key", upsert_nodes=[{"id": "after"}]), writer.health.up) == (2, True)
    assert new.client.hget("{fewhop}:head", "version") == b"2"


def test_reader_leaves_an_old_primary_that_goes_on_answering(fail_over, trained, monkeypatch):
    monkeypatch.setattr(redis_primary, "RENEW_SECONDS", 0.1)
    writer, reader, old, new = fail_over()
    writer.store.close()
    write(replica_of(trained, new.url), upsert_nodes=[{"id": "after"}])
    follower = Follower(reader)
    try:
        eventually(lambda: reader.view.row("after") is not None, 20)
        eventually(lambda: len(old.client.client_list()) == 1, 20)
    finally:
        follower.stop()


def allow(redis, rule):
    redis.client.execute_command("ACL", "SETUSER", "default", *rule.split())


def test_redis_that_refuses_a_needed_command_is_named_at_the_start(redis, trained):
    for filled in (0, 1):
        for command in (*SCRIPTED, "XREAD", "EVAL"):
            before = sorted(redis.client.keys())
            allow(redis, f"-{command}")
            with pytest.raises(FewhopError) as caught:
                replica_of(trained, redis.url)
            allow(redis, "+@all")
            # Those that read the head fail sooner, in Redis's own words.
            reads = command in ("XLEN", "HLEN", "HMGET", "HGETALL")
            assert reads or command in str(caught.value).upper()
            assert (sorted(redis.client.keys()), bool(before)) == (before, filled)
        replica_of(trained, redis.url)


@pytest.mark.parametrize("how", ["acl", "full", "replica"])
def test_redis_that_takes_no_writes_at_all_is_still_served(redis, trained, caplog, how):
    write(replica_of(trained, redis.url), upsert_nodes=[{"id": "a"}])
    command = {
        "acl": "ACL SETUSER default -@write",
        "full": "CONFIG SET maxmemory 1",
        "replica": f"REPLICAOF 127.0.0.1 {free_port()}",
    }
    redis.client.execute_command(*command[how].split())
    assert replica_of(trained, redis.url).view.version == 1
    assert "changes are refused" in caplog.text


@pytest.mark.parametrize("step", ["append", "fold", "begin", "swap_index"])
def test_script_that_loses_a_command_does_all_or_nothing(start_redis, step):
    redis, start = start_redis("--appendonly", "no"), Position(0, "epoch")
    first = Entry(start.after(b"1"), b"1")
    folded = StoredSnapshot("next", 1, first.position)

    def append():
        with store.turn():
            second = Entry(first.position.after(b"2"), b"2")
            store.append(first.position, second, ("key", Receipt(2, "digest")))

    steps = {
        "append": append,
        "fold": lambda: store.fold("second", folded),
        "begin": lambda: store.begin(
            "second", Head("g", "later", first.position, folded), replace=True
        ),
        "swap_index": lambda: store.swap_index(
            b"1", b"2", added=[Archive("new", 1)], dropped=[Archive("old", 1)]
        ),
    }

    def outcome(rule):
        redis.client.flushall()
        assert store.claim("first", force=False)
        assert store.upload("first", 0, b"a")
        assert store.begin(
            "first", Head("g", "epoch", start, StoredSnapshot("a", 1, start)), replace=False
        )
        assert store.append(start, first, None)
        assert store.claim("second", force=False)
        assert store.upload("second", 0, b"b")
        for key in ("old", "new"):
            store.put_part(key, 0, b"part")
        assert store.swap_index(None, b"1", added=[Archive("old", 1)])
        before = seen()
        allow(redis, rule)
        try:
            steps[step]()
        except FewhopError:
            allow(redis, "+@all")
            assert seen() == before, rule
            return None
        allow(redis, "+@all")
        assert seen() != before
        return seen()

    def seen():
        lasting = sorted(key for key in redis.client.scan_iter() if redis.client.ttl(key) == -1)
        return store.head(), store.changes(0), store.receipt("key"), store.index(), lasting

    with closing(open_store(f"{redis.url}?durable=no", None)) as store:
        whole = outcome("+@all")
        outcomes = [outcome(f"-{command}") for command in SCRIPTED]
    assert None in outcomes
    assert all(each in (None, whole) for each in outcomes)


def test_store_whose_compaction_left_its_changes_behind_opens(redis, trained):
    """As earlier versions left it where XTRIM failed."""
    replica = replica_of(trained, redis.url)
    write(replica, upsert_nodes=[{"id": "a"}])
    log = redis.client.dump("{fewhop}:changes")
    assert compact(replica)
    redis.client.restore("{fewhop}:changes", 0, log, replace=True)
    for node in "bc":
        assert Plain.of(replica_of(trained, redis.url).view) == Plain.of(replica.view)
        write(replica, upsert_nodes=[{"id": node}])
    assert compact(replica)
    assert replica.store.changes(0) == []


def test_chunks_take_little_more_memory_than_their_size(redis):
    if "jemalloc" not in redis.client.info("memory")["mem_allocator"]:
        pytest.skip("this Redis has another allocator than its usual one")
    with closing(open_store(redis.url, None)) as store:
        store.put_part("a", 0, os.urandom(CHUNK_BYTES))
    assert redis.client.memory_usage("{fewhop}:release:a") < 1.01 * CHUNK_BYTES


@pytest.mark.parametrize("fault", ["CONFIG SET maxmemory 1", "ACL SETUSER default -xadd"])
def test_repeated_key_does_not_mark_a_refusing_redis_as_up(redis, trained, fault):
    replica = replica_of(trained, redis.url)
    write(replica, "first", upsert_nodes=[{"id": "a"}])
    redis.client.execute_command(*fault.split())
    with pytest.raises(FewhopError):
        write(replica, "second", upsert_nodes=[{"id": "b"}])
    replica.sync()
    assert (write(replica, "first", upsert_nodes=[{"id": "a"}]), replica.health.up) == (1, False)

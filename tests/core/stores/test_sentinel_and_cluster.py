"""Stores whose primary moves. Every server here speaks TLS and asks for a password."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from itertools import count

import pytest
import redis

from fewhop.core import FewhopError
from fewhop.core.releases.catalog import Catalog
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.opening import open_store
from fewhop.core.replica.follower import Follower
from support.graphs import Plain
from support.processes import eventually, free_port
from support.redis_groups import SENTINEL_PASSWORD, Sentinels
from support.replicas import compact, replica_of, write


@pytest.fixture(scope="module")
def group(_redis_server, tmp_path_factory):
    """For the tests in which the primary stays."""
    with Sentinels(tmp_path_factory.mktemp("sentinels"), 1) as group:
        yield group


@pytest.fixture
def sentinels(_redis_server, tmp_path, request):
    with Sentinels(tmp_path, request.param) as group:
        yield group


def add(replica, node):
    """Write as a client should: again after an error, with the same key."""

    def attempt():
        with suppress(FewhopError):
            return write(
                replica, node, upsert_nodes=[{"id": node}], add_edges=[[node, "acct-0001"]]
            )

    return eventually(attempt, pause=0.05)


@contextmanager
def under_writes(trained, url):
    """Two replicas write and a third only follows. Yields what has been answered so far."""
    replicas, answered = [replica_of(trained, url) for _ in range(3)], {}
    stop = threading.Event()

    def keep_writing(writer):
        for number in count():
            answered[node] = add(replicas[writer], node := f"{writer}-{number}")
            if stop.wait(0.01):
                return

    with ExitStack() as followers:
        for replica in replicas:
            followers.callback(Follower(replica, 40).stop)
        with ThreadPoolExecutor() as pool:
            writers = [pool.submit(keep_writing, writer) for writer in range(2)]
            try:
                eventually(lambda: len(answered) > 20)
                yield replicas, answered
                so_far = len(answered)
                eventually(lambda: len(answered) > so_far + 20)
            finally:
                stop.set()
        for writer in writers:
            writer.result()
        fresh = replica_of(trained, url)
        eventually(lambda: all(r.now.position == fresh.now.position for r in replicas))
        graph = Plain.of(fresh.view)
        assert all(Plain.of(replica.view) == graph for replica in replicas)


@pytest.mark.parametrize("sentinels", [3], indirect=True)
def test_failover_under_writes_leaves_one_graph_with_every_answered_change(
    sentinels, trained, tmp_path, caplog
):
    url = f"{sentinels.url}&replicas=1"
    with under_writes(trained, url) as (replicas, answered):
        sentinels.kill_primary()
    assert sorted(answered.values()) == list(range(1, replicas[2].view.version + 1))
    assert all(replicas[2].view.row(node) is not None for node in answered)
    assert Catalog.open(ModelFolder(tmp_path / "none"), url).current_release().report()
    assert "s3cret" not in caplog.text


# Other Sentinels, with the short periods of these tests, could undo a forced failover.
@pytest.mark.parametrize("sentinels", [1], indirect=True)
def test_replicas_leave_a_deposed_primary_that_still_takes_writes(sentinels, trained, caplog):
    old = sentinels.primary()

    def failed_over():
        with suppress(redis.ResponseError):  # until it has seen that a replica is sound
            return sentinels.sentinels[0].client.sentinel_failover("graph")

    with under_writes(trained, f"{sentinels.url}&replicas=0") as (replicas, answered):
        # Its replicas lose it, so that what it answers from now on is lost.
        old.client.execute_command("ACL", "SETUSER", "default", "-psync", "-sync")
        old.client.client_kill_filter(_type="replica")
        so_far = len(answered)
        eventually(lambda: len(answered) > so_far + 5)
        eventually(failed_over)
        eventually(lambda: all(r.health.resets or r.health.reloads for r in replicas))
    assert replicas[2].view.version < len(answered)
    assert "is saved as" in caplog.text


@pytest.mark.parametrize("sentinels", [1], indirect=True)
def test_primary_that_has_lost_its_replicas_answers_no_change_by_default(sentinels, trained):
    replica, old = replica_of(trained, sentinels.url), sentinels.primary()
    add(replica, "copied")
    old.client.execute_command("ACL", "SETUSER", "default", "-psync", "-sync")
    old.client.client_kill_filter(_type="replica")
    for writer in (replica, replica, replica_of(trained, sentinels.url)):
        with pytest.raises(FewhopError, match="only 0 of the 1 Redis replicas"):
            write(writer, upsert_nodes=[{"id": "would be lost"}])


def test_change_is_not_answered_until_replicas_have_it_not_even_when_sent_again(
    start_redis, trained
):
    primary = start_redis("--repl-diskless-sync-delay", 0)
    replica_of(trained, primary.url)
    replica = replica_of(trained, f"{primary.url}?replicas=1")
    for _ in range(2):
        with pytest.raises(FewhopError, match="only 0 of the 1 Redis replicas"):
            write(replica, "a", upsert_nodes=[{"id": "a"}], add_edges=[["a", "acct-0001"]])
    assert replica.health.state == "read_only"
    copy = start_redis("--replicaof", "127.0.0.1", primary.port)
    assert (add(replica, "a"), replica.health.state) == (1, "ok")
    assert open_store(copy.url, None).head().position.version == 1


def test_store_outlives_its_sentinels_and_passes_over_a_dead_one(group, trained):
    replica = replica_of(trained, group.url.replace("@", f"@127.0.0.1:{free_port()},"))
    with ExitStack() as stack:
        for sentinel in group.sentinels:
            sentinel.signal(signal.SIGSTOP)
            stack.callback(sentinel.signal, signal.SIGCONT)

        def asking():
            write(replica, upsert_nodes=[{"id": "a"}])
            return any(thread.name == "fewhop-primary" for thread in threading.enumerate())

        eventually(asking)
        version = replica.view.version
        assert write(replica, upsert_nodes=[{"id": "b"}]) == version + 1


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        (SENTINEL_PASSWORD, "s3cret-typo", "a Sentinel refuses the login"),
        ("%40data", "-typo", "refuses the user name or password"),
        ("/graph/", "/grpah/", "watch no primary by that name"),
        ("ssl_ca_certs", "client_name", "certificate verify failed"),
    ],
)
def test_mistake_in_a_sentinel_url_is_named(group, right, wrong, message):
    with pytest.raises(FewhopError, match=message) as caught:
        open_store(group.url.replace(right, wrong), None).head()
    assert "s3cret" not in str(caught.value)


def test_writes_and_followers_go_on_after_the_keys_move_to_another_node(cluster, trained):
    with under_writes(trained, cluster.url) as (replicas, answered):
        target = next(node for node in cluster.nodes if not node.client.dbsize())
        for _ in cluster.move_keys(target):
            with pytest.raises(FewhopError, match="being moved"):
                replicas[2].store.head()
    assert sorted(answered.values()) == list(range(1, replicas[2].view.version + 1))
    assert [replica.health.resets for replica in replicas] == [0, 0, 0]
    assert target.client.exists("{fewhop}:head")


def test_any_one_node_leads_to_the_store_and_a_plain_url_is_told_so(cluster, trained):
    replicas = [replica_of(trained, cluster.url_of("cluster", [node])) for node in cluster.nodes]
    assert [add(replica, f"n{at}") for at, replica in enumerate(replicas)] == [1, 2, 3]
    assert compact(replicas[2])
    assert replicas[0].store.warnings() == []
    other = next(node for node in cluster.nodes if not node.client.dbsize())
    with pytest.raises(FewhopError, match=r"redis\+cluster://"):
        open_store(cluster.url_of("cluster", [other]).replace("+cluster", ""), None).head()


@pytest.mark.parametrize(
    "url",
    [
        "redis+sentinel://:s3cret@127.0.0.1:{port}",
        "redis+sentinel://:s3cret/x@127.0.0.1:{port}/graph",
        "redis+sentinel://:s3cret@127.0.0.1:{port}/graph/name",
        "redis+sentinel://:s3cret@127.0.0.1:{port},/graph",
        "redis+cluster://:s3cret@127.0.0.1:{port}/1",
        "redis+cluster://:s3cret?x@127.0.0.1:{port}",
        "redis+cluster://:s3cret@127.0.0.1:{port}?replicas=-1",
        "redis+cluster://127.0.0.1:{port}?sentinel_password=s3cret",
        "redis://:s3cret@127.0.0.1:{port},127.0.0.1:{port}",
    ],
)
def test_url_of_the_wrong_form_is_refused_and_not_shown(url):
    with pytest.raises(FewhopError, match="not of the form") as caught:
        open_store(url.format(port=free_port()), None)
    assert "s3cret" not in str(caught.value)


def test_name_lists_the_hosts_and_no_login():
    store = open_store("Redis+Sentinel://u:s3cret@[::1],[::1]:7/graph?sentinel_password=x", None)
    assert store.name == "redis+sentinel://[::1],[::1]:7/graph/0"

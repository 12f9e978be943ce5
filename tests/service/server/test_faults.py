"""Real processes are killed, paused and flushed. No acknowledged change is lost or repeated."""

import resource
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import psutil
import pytest

from fewhop.core.releases.opening import open_store
from fewhop.core.stores.base import Entry
from support.graphs import Plain
from support.payments import timeline_of
from support.processes import eventually, fewhop
from support.replicas import replica_of

HUB = "acct-0000"


def addition(name):
    return {"upsert_nodes": [{"id": name}], "add_edges": [[name, HUB]]}


class Writers:
    """Clients that add a node each time, and send it again under its key until it is answered."""

    change = staticmethod(addition)

    def __init__(self, server, count=3):
        self.server, self.versions, self.failures = server, {}, 0
        self._stopped, self._pool = threading.Event(), ThreadPoolExecutor(count)
        self._runs = [self._pool.submit(self._run, number) for number in range(count)]

    def _run(self, writer):
        for number in range(100_000):
            name = f"w{writer}-{number}"
            self.versions[name] = eventually(lambda: self._send(name))  # noqa: B023
            if self._stopped.is_set():
                return

    def _send(self, name):
        with suppress(httpx.TransportError):
            response = self.server.http.post(
                "/v1/graph/changes", json=self.change(name), headers={"Idempotency-Key": name}
            )
            if response.status_code != 503:
                return response.json()["graph_version"]
        self.failures += 1
        return None

    def wait_for(self, more):
        wanted = len(self.versions) + more
        eventually(lambda: len(self.versions) >= wanted)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stopped.set()
        for run in self._runs:
            run.result()

    def check(self, folder, url, earlier=0):
        """Each version is one acknowledged change, and a new replica has them all."""
        view = replica_of(folder, url).view
        assert sorted(self.versions.values()) == list(range(earlier + 1, view.version + 1))
        around = map(view.id, view.neighbors(view.row(HUB)).tolist())
        assert sorted(node for node in around if node.startswith("w")) == sorted(self.versions)


class RowWriters(Writers):
    """Each change has a row for each of two logs, in which a repeat would show."""

    @staticmethod
    def change(name):
        login = {"account_id": "a1000", "device_id": name, "at": "2026-01-02"}
        payment = {"payer": "a1000", "payee": name, "at": "2026-01-02"}
        return {"upsert_rows": {"logins": [login], "payments": [payment]}}

    def check(self, folder, url):
        view = replica_of(folder, url).view
        assert sorted(self.versions.values()) == list(range(1, view.version + 1))
        logins, payments, _ = timeline_of(view, "a1000", "2026-01-02")
        for rows, column in ((logins, "device_id"), (payments, "payee")):
            names = [row[column] for row in rows if row["at"].startswith("2026")]
            assert sorted(names) == sorted(self.versions)


def test_rows_are_neither_lost_nor_doubled_when_server_or_store_is_killed(
    linked, store_url, start_server, request
):
    options = linked, "--store", store_url, "--compact-after", 20
    victim, successor = start_server(*options), start_server(*options)
    with RowWriters(victim.ready()) as writers:
        successor.ready()
        writers.wait_for(40)
        eventually(lambda: "Compacted" in victim.log + successor.log)
        victim.kill()
        writers.server = successor
        writers.wait_for(30)
        if store_url.startswith("redis"):
            request.getfixturevalue("redis").kill()
            request.getfixturevalue("redis").start()
            writers.wait_for(30)
    assert writers.failures > 0
    writers.check(linked, store_url)


def test_server_killed_in_mid_write(trained, store_url, start_server):
    servers = [start_server(trained, "--store", store_url) for _ in range(3)]
    with Writers(servers[0].ready()) as writers:
        for successor in servers[1:]:
            successor.ready()
            writers.wait_for(30)
            writers.server.kill()
            writers.server = successor
        writers.wait_for(30)
    assert writers.failures > 0
    writers.check(trained, store_url)


def test_server_killed_in_mid_compaction(trained, store_url, start_server):
    victim = start_server(trained, "--store", store_url, "--compact-after", 20)
    survivor = start_server(trained, "--store", store_url, "--compact-after", 0).ready()
    store = open_store(store_url, None)

    def chunks_staged():
        if store_url.startswith("redis"):
            return store._call(lambda client: client.hlen("{fewhop}:upload")) - 1
        return len(store._file.query("SELECT 1 FROM chunks JOIN claim USING (owner)"))

    victim.ready()
    for part in "ab":  # a snapshot of 25 chunks
        survivor.change(upsert_nodes=[{"id": f"{part}{n:0500d}"} for n in range(25_000)])
    with Writers(survivor, 1) as writers:
        eventually(lambda: chunks_staged() > 0, pause=0)
        victim.kill()
        assert chunks_staged() > 0
        assert store.head().snapshot.position.version == 0
        writers.wait_for(10)
        fewhop("graph", "compact", trained, "--store", store_url)
        writers.wait_for(10)
    assert store.head().snapshot.position.version > 30
    assert chunks_staged() <= 0
    writers.check(trained, store_url, earlier=2)
    assert survivor.get("/v1/graph")["nodes"] == 600 + 50_000 + len(writers.versions)


def test_redis_killed_in_mid_write(trained, redis, start_server):
    server = start_server(trained, "--store", redis.url, "--compact-after", 25).ready()
    with Writers(server) as writers:
        for _ in range(2):
            writers.wait_for(40)
            redis.kill()
            eventually(lambda: server.metric("fewhop_store_state", state="away") == 1)
            refused = server.http.post("/v1/graph/changes", json={})
            assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
            assert server.predict(*list(writers.versions)[-5:])["predictions"]
            assert server.get("/readyz")["store"] == "away"
            assert (
                server.metric("fewhop_store_up") == 0 < server.metric("fewhop_replica_lag_seconds")
            )
            redis.start()
        writers.wait_for(40)
    assert (server.metric("fewhop_store_up"), server.metric("fewhop_store_resets_total")) == (1, 0)
    writers.check(trained, redis.url)


def test_write_whose_reply_is_lost_is_applied_once(trained, redis, start_server):
    server = start_server(trained, "--store", redis.url).ready()
    with Writers(server, 1) as writers:
        writers.wait_for(10)
        redis.signal(signal.SIGSTOP)  # what was sent stays in its socket, and runs when it wakes
        eventually(lambda: writers.failures)
        assert server.predict(HUB)["predictions"]
        redis.signal(signal.SIGCONT)
        writers.wait_for(10)
    writers.check(trained, redis.url)


def test_stream_trimmed_past_a_slow_replica(trained, store_url, start_server, tmp_path):
    elsewhere = {"FEWHOP_CACHE_DIR": str(tmp_path / "another machine")}
    slow = start_server(trained, "--store", store_url, env=elsewhere)
    quick = start_server(trained, "--store", store_url).ready()
    slow.ready().signal(signal.SIGSTOP)
    with Writers(quick) as writers:
        writers.wait_for(100)
        fewhop("graph", "compact", trained, "--store", store_url)
        writers.wait_for(10)
    slow.signal(signal.SIGCONT)
    eventually(lambda: slow.get("/v1/graph") == quick.get("/v1/graph"))
    nodes = list(writers.versions)[:1000]
    assert slow.predict(*nodes)["predictions"] == quick.predict(*nodes)["predictions"]
    assert slow.metric("fewhop_replica_reloads_total") == 1
    assert slow.metric("fewhop_store_resets_total") == 0
    writers.check(trained, store_url)


def test_two_servers_write_conflicting_changes(trained, store_url, start_server):
    servers = [start_server(trained, "--store", store_url, "--compact-after", 40) for _ in range(2)]
    model, accepted, refused = Plain.of(replica_of(trained, store_url).view), [], []
    conflicting = [
        [{"upsert_nodes": [{"id": "x", "features": {"device": "a"}}]}, {"remove_nodes": ["x"]}],
        [{"add_edges": [["x", HUB]]}, {"upsert_nodes": [{"id": HUB, "features": {"device": "b"}}]}],
    ]

    def send(server, turns):
        for change in turns * 100:
            response = server.http.post("/v1/graph/changes", json=change)
            if response.status_code == 404:
                refused.append(change)
            else:
                accepted.append((response.json()["graph_version"], change))

    with ThreadPoolExecutor() as pool:
        list(pool.map(send, [server.ready() for server in servers], conflicting))
    accepted.sort(key=lambda pair: pair[0])
    assert [version for version, _ in accepted] == list(range(1, 401 - len(refused)))
    assert 0 < len(refused) < 100
    for _, change in accepted:
        assert model.apply(change) is not None
    assert Plain.of(replica_of(trained, store_url).view) == model
    first, second = (s.predict(HUB, min_graph_version=len(accepted)) for s in servers)
    assert first["predictions"] == second["predictions"]


@pytest.mark.parametrize("source", ["backup", "rescued"])
def test_flushed_store_is_reported_and_restored_only_on_purpose(
    trained, redis, start_server, tmp_path, cache, source
):
    store = "--store", redis.url
    server = start_server(trained, *store).ready()
    server.change(**addition("new"))
    fewhop("graph", "backup", trained, tmp_path / "backup", *store)
    before = server.get("/v1/graph")
    redis.client.flushall()
    eventually(lambda: server.metric("fewhop_store_state", state="empty") == 1)
    refused = server.http.post("/v1/graph/changes", json=addition("later"))
    assert (refused.status_code, refused.json()["error"]["code"]) == (503, "store_empty")
    assert server.predict("new")["graph_version"] == 1
    assert (
        "--no-seed forbids"
        in fewhop("serve", trained, *store, "--no-seed", "--port", 0, status=2).stderr
    )
    assert (redis.client.dbsize(), "is empty" in server.log) == (0, True)

    (file,) = (
        [tmp_path / "backup"] if source == "backup" else (cache / "rescued").glob("*.snapshot")
    )
    fewhop("graph", "restore", trained, file, *store)
    eventually(lambda: server.metric("fewhop_store_up") == 1)
    after = server.get("/v1/graph")
    assert after.pop("graph_epoch") != before.pop("graph_epoch")
    assert after == before
    assert server.metric("fewhop_store_resets_total") == 1
    assert server.change(**addition("later")) == 2
    assert "--replace" in fewhop("graph", "restore", trained, file, *store, status=2).stderr


def workers_of(server):
    workers = []
    for child in psutil.Process(server.process.pid).children():
        with suppress(psutil.NoSuchProcess):
            if "spawn_main" in " ".join(child.cmdline()):
                workers.append(child)
    return workers


@pytest.mark.parametrize("fault", ["away", "flushed"])
def test_worker_that_restarts_without_its_store_waits_while_the_other_serves(
    folder, redis, start_server, fault
):
    server = start_server(folder, "--store", redis.url, "--workers", 2, "--models", "genn").ready()
    eventually(lambda: server.log.count("Serving release") == 2)
    server.change(upsert_nodes=[{"id": "new"}])
    eventually(lambda: server.metric("fewhop_graph_version") == 1)
    redis.kill() if fault == "away" else redis.client.flushall()
    victim, other = workers_of(server)
    victim.suspend()
    time.sleep(1)  # so that it dies with a ping unanswered, as it may on a busy machine
    victim.kill()
    eventually(lambda: set(workers_of(server)) - {victim, other}, 30)
    eventually(lambda: "A new worker waits" in server.log)
    for _ in range(10):
        assert httpx.post(f"{server.url}/v1/predict", json={"nodes": ["new"]}).status_code == 200
    if fault == "away":
        redis.start()
        eventually(lambda: server.log.count("Serving release") == 3)
    workers = workers_of(server)
    server.signal(signal.SIGKILL)
    eventually(lambda: not any(w.is_running() and w.status() != "zombie" for w in workers))


@pytest.mark.parametrize("setting", [("maxmemory", 1000), ("min-replicas-to-write", 1)])
def test_redis_that_refuses_writes_is_reported(folder, redis, start_server, setting):
    server = start_server(folder, "--store", redis.url).ready()
    redis.client.config_set(*setting)
    error = server.http.post("/v1/graph/changes", json={}).json()["error"]
    assert (error["code"], "may not" in error["message"]) == ("store_read_only", False)
    assert (server.metric("fewhop_store_up"), "refuses writes" in server.log) == (0, True)
    redis.client.config_set(setting[0], 0)
    assert (server.change(), server.metric("fewhop_store_up")) == (1, 1)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_sqlite_file_that_cannot_grow_is_reported(folder, start_server):
    server = start_server(folder, "--models", "genn").ready()
    limits = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (4096, limits[1]))
    assert server.http.post("/v1/graph/changes", json={}).status_code == 503
    assert (server.get("/readyz")["store"], server.metric("fewhop_store_up")) == ("read_only", 0)
    assert "disk I/O error" in server.log
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, limits)
    assert (server.change(), server.metric("fewhop_store_up")) == (1, 1)


def test_server_that_meets_a_newer_format_stops_being_ready(folder, store_url, start_server):
    server = start_server(folder, "--store", store_url, "--models", "genn").ready()
    replica, body = replica_of(folder, store_url), b'{"format":99,"change":{}}'
    head = replica.now.position
    assert replica.store.append(head, Entry(head.after(body), body), None)
    eventually(lambda: server.http.get("/readyz").status_code == 503)
    assert server.http.get("/readyz").json()["error"]["code"] == "newer_format"
    assert server.http.get("/v2/health/ready").is_error
    assert server.http.get("/healthz").is_success


def test_sqlite_file_is_whole_alone_after_a_clean_stop(folder, start_server):
    server = start_server(folder).ready()
    server.change(upsert_nodes=[{"id": "new"}])
    server.signal(signal.SIGTERM)
    server.process.wait(60)
    (folder / "store.sqlite-wal").unlink(missing_ok=True)
    assert replica_of(folder).view.row("new") is not None

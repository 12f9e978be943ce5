"""A command works on the store that the servers use, or stops. A store is filled only once."""

import json
import os
import shutil

import pytest

from fewhop.core import FewhopError, Predictor
from fewhop.core.graph.snapshot_file import read_header
from support.apps import App
from support.commands import run
from support.processes import eventually, fewhop
from support.replicas import replica_of, write

NEW = {"upsert_nodes": [{"id": "new"}]}


def commands(folder, scratch):
    """Each that takes --store, and reads or changes the live graph or the current release."""
    (nodes := scratch / "nodes.csv").write_text("id,orders\nimported,3\n")
    return [
        ("erase", folder, "acct-0001"),
        ("graph", "backup", folder, scratch / "backup"),
        ("graph", "compact", folder),
        ("graph", "export", folder, "--out", scratch / "export"),
        ("graph", "import", folder, "--nodes", nodes),
        ("predict", folder, "--out", scratch / "scores.csv"),
        ("promote", folder, 1),
        ("refresh", folder),
        ("rollback", folder),
        ("threshold", folder, "--precision", 0.5, "--positive-class", "fraud"),
    ]


def test_commands_with_no_store_reach_the_one_that_is_served(folder, redis, tmp_path):
    with App(folder, store=redis.url) as server:
        server.change(**NEW)
        run("graph", "backup", folder, tmp_path / "backup")
        assert read_header(tmp_path / "backup").graph_version == 1
        assert (tmp_path / "backup.releases").exists()
        with Predictor.open(folder) as predictor:
            assert predictor.predict(["new"]).graph_version == 1

        run("threshold", folder, "--precision", 0.5, "--positive-class", "fraud")
        eventually(lambda: server.predict("new")["release"] == 2, 20)
        run("erase", folder, "acct-0001")
        eventually(lambda: server.http.get("/v1/graph/nodes/acct-0001").status_code == 404, 20)
    with App(folder) as server:
        assert server.predict("new")["release"] == 2
    assert not (folder / "store.sqlite").exists()


@pytest.mark.parametrize("form", ["redis://:s3cret@{}", "redis://{}?password=s3cret"])
def test_folder_keeps_no_password_and_so_asks_for_the_url(folder, start_redis, tmp_path, form):
    redis = start_redis("--requirepass", "s3cret")
    replica = replica_of(folder, form.format(f"127.0.0.1:{redis.port}"))
    assert not any(b"s3cret" in path.read_bytes() for path in folder.glob("*.json"))
    for command in commands(folder, tmp_path):
        with pytest.raises(FewhopError, match=f"127.0.0.1:{redis.port}/0, whose password"):
            run(*command)
    with pytest.raises(FewhopError, match="whose password"):
        App(folder)
    assert replica.store.head().position.version == 0


def test_commands_refuse_a_store_that_is_named_by_mistake(folder, redis, tmp_path):
    replica_of(folder, redis.url)
    before = (folder / "graph.snapshot").read_bytes()
    for command in commands(folder, tmp_path):
        with pytest.raises(FewhopError, match="/5 is empty"):
            run(*command, "--store", f"{redis.url.removesuffix('0')}5")
    assert list(redis.client.info("keyspace")) == ["db0"]
    assert (folder / "graph.snapshot").read_bytes() == before


def test_graph_that_has_moved_is_in_two_stores_until_one_is_forgotten(folder, redis, tmp_path):
    write(replica_of(folder), **NEW)
    with pytest.raises(FewhopError, match=r"live graph of .* is in .*store\.sqlite"):
        replica_of(folder, redis.url)
    run("graph", "backup", folder, tmp_path / "backup")
    run("graph", "restore", folder, tmp_path / "backup", "--store", redis.url)
    write(replica_of(folder, redis.url), remove_nodes=["acct-0001"])

    assert run("graph", "stores", folder) == f"Store: store.sqlite\nStore: {redis.url}\n"
    with pytest.raises(FewhopError, match="several stores"):
        run("graph", "compact", folder)
    with pytest.raises(FewhopError, match='remembers no "redis"'):
        run("graph", "stores", folder, "--forget", "redis")
    run("graph", "stores", folder, "--forget", "store.sqlite")
    assert f"version 2 is in the snapshot of {redis.url}" in run("graph", "compact", folder)


def test_erasure_names_the_stores_that_it_did_not_reach(folder, redis, tmp_path):
    replica_of(folder, redis.url)
    run("graph", "fill", folder, "--store", f"sqlite:///{tmp_path}/staging", "--again")
    outcome = json.loads(run("erase", folder, "acct-0001", "--store", redis.url, "--json"))
    assert f"The store {tmp_path}/staging." in [each["place"] for each in outcome["remains"]]


def test_erasure_finds_the_decision_logs_that_servers_keep(folder, tmp_path):
    for name in ("first", "second", "moved"):
        with App(folder, decision_log=tmp_path / name) as server:
            server.predict("acct-0001", "acct-0002")
    shutil.rmtree(tmp_path / "moved")
    outcome = json.loads(run("erase", folder, "acct-0001", "--json"))
    assert outcome["decisions"] == 2
    assert not any(b"acct-0001" in path.read_bytes() for path in tmp_path.glob("*/*.jsonl"))
    assert any(f"{tmp_path}/moved" in each["place"] for each in outcome["remains"])


@pytest.mark.parametrize("kind", ["own", "redis"])
def test_store_that_has_lost_its_graph_waits_for_a_restore(folder, redis, tmp_path, kind):
    url = redis.url if kind == "redis" else None
    write(replica := replica_of(folder, url), **NEW)
    replica.store.close()
    run("graph", "backup", folder, tmp_path / "saved")
    assert "already holds" in run("graph", "fill", folder)

    def lose():
        redis.client.flushall()
        for path in folder.glob("store.sqlite*"):
            path.unlink()

    lose()
    store = ["--store", url] if url else []
    assert "is empty now" in fewhop("serve", folder, *store, "--port", 0, status=2).stderr
    for command in (("graph", "fill", folder), ("graph", "backup", folder, tmp_path / "empty")):
        with pytest.raises(FewhopError, match="is empty now"):
            run(*command)
    assert (redis.client.dbsize(), (folder / "store.sqlite").exists()) == (0, False)

    run("graph", "restore", folder, tmp_path / "saved")
    assert replica_of(folder, url).view.row("new") is not None
    lose()
    run("graph", "fill", folder, "--again")
    assert replica_of(folder, url).view.version == 0


def test_folders_old_release_does_not_stand_in_for_those_that_were_lost(folder, redis, tmp_path):
    replica_of(folder, redis.url)
    run("threshold", folder, "--precision", 0.5, "--positive-class", "fraud")
    run("graph", "backup", folder, tmp_path / "saved")
    (tmp_path / "saved.releases").unlink()
    redis.client.flushall()
    run("graph", "restore", folder, tmp_path / "saved")
    for start in (App, Predictor.open):
        with pytest.raises(FewhopError, match="holds no release"):
            start(folder)
    with pytest.raises(FewhopError, match="holds no release, so no server can start"):
        run("graph", "fill", folder)
    run("promote", folder, 2)
    assert "already holds" in run("graph", "fill", folder)
    with App(folder) as server:
        assert server.predict("acct-0001")["release"] == 2


def test_fill_fails_on_a_store_that_lacks_part_of_its_graph(folder, redis):
    write(replica_of(folder, redis.url), **NEW)
    redis.client.delete("{fewhop}:changes")
    with pytest.raises(FewhopError, match="changes or chunks are missing"):
        run("graph", "fill", folder)


def test_rescue_has_the_releases_that_only_the_store_had(folder, redis, tmp_path, cache):
    nowhere, store = tmp_path / "nowhere", ("--store", redis.url)
    replica = replica_of(folder, redis.url)
    run("threshold", nowhere, "--precision", 0.5, "--positive-class", "fraud", *store)
    shutil.rmtree(cache / "releases")  # It was made on another machine.
    replica.rescue.watch_releases(replica.now.epoch)
    redis.client.flushall()
    run("graph", "fill", folder, "--again")  # The first release is back before the replica looks.
    replica.rescue.watch_releases(replica.now.epoch)
    replica.sync()

    redis.client.flushall()
    (rescued,) = (cache / "rescued").glob("*.snapshot")
    shutil.rmtree(cache / "releases")
    assert "Release 2 is current" in run("graph", "restore", folder, rescued)
    with App(nowhere, store=redis.url) as server:
        assert server.predict("acct-0001")["release"] == 2
    assert "Release 1 is current" in run("rollback", folder)


def test_only_serving_filling_and_restoring_replace_a_remembered_url(
    folder, redis, tmp_path, caplog
):
    def remembered():
        (store,) = json.loads((folder / "stores.json").read_text())["stores"]
        return store["url"]

    first, lossy = f"{redis.url}?replicas=0", f"{redis.url}?durable=no"
    replica_of(folder, first)
    for url in (lossy, redis.url):
        run("releases", folder, "--store", url)
        run("graph", "compact", folder, "--store", url)
        Predictor.open(folder, store=url).close()
    run("graph", "backup", folder, tmp_path / "saved", "--store", lossy)
    assert remembered() == first

    run("graph", "fill", folder, "--store", lossy)
    assert (remembered(), "durable=no" in caplog.text) == (lossy, False)
    run("releases", folder)
    assert f"remembers its store as {lossy}" in caplog.text
    run("graph", "restore", folder, tmp_path / "saved", "--replace", "--store", first)
    assert remembered() == first
    replica_of(folder, redis.url)
    assert remembered() == redis.url


def test_copy_of_a_folder_reaches_the_live_store_only_when_it_is_told_to(folder, redis, tmp_path):
    live = replica_of(folder, redis.url)
    trial = shutil.copytree(folder, tmp_path / "trial")
    run("graph", "backup", trial, tmp_path / "saved", "--store", redis.url)
    restore = "graph", "restore", trial, tmp_path / "saved", "--replace"
    for command in (*commands(trial, tmp_path), restore, ("graph", "fill", trial)):
        with pytest.raises(FewhopError, match=f"was copied or moved from {folder}"):
            run(*command)
    for start in (App, Predictor.open):
        with pytest.raises(FewhopError, match="was copied or moved"):
            start(trial)
    assert f"(of the folder at {folder})" in run("graph", "stores", trial)

    run("graph", "stores", trial, "--forget", redis.url)
    run(*restore)
    run("erase", trial, "acct-0001")
    assert replica_of(trial).view.node("acct-0001") is None
    assert live.store.head() == live.head

    moved = folder.rename(tmp_path / "moved")
    run("graph", "stores", moved, "--keep", redis.url)
    assert redis.url in run("graph", "compact", moved)


def test_folder_that_a_container_serves_at_another_path_works_at_both(folder, redis, tmp_path):
    with App(folder, store=redis.url, decision_log=tmp_path / "log") as server:
        server.predict("acct-0001")
    mounted = folder.rename(tmp_path / "models")
    outcome = json.loads(run("erase", mounted, "acct-0001", "--store", redis.url, "--json"))
    assert (outcome["store"], outcome["decisions"]) == (redis.url, 1)
    replica_of(mounted, redis.url)
    assert redis.url in run("graph", "compact", mounted)
    assert redis.url in run("graph", "compact", mounted.rename(folder))


def test_copy_of_a_folder_has_its_own_store_and_leaves_the_live_log_alone(folder, tmp_path):
    with App(folder, decision_log=(log := tmp_path / "log")) as server:
        server.change(**NEW)
        server.predict("new")
    trial = shutil.copytree(folder, tmp_path / "trial")
    assert f"version 1 is in the snapshot of {trial}/store" in run("graph", "compact", trial)
    with pytest.raises(FewhopError, match=f"which uses {log}"):
        run("erase", trial, "new")
    run("graph", "stores", trial, "--forget", log)
    run("erase", trial, "new")
    assert any(b'"new"' in path.read_bytes() for path in log.glob("*.jsonl"))
    assert replica_of(folder).view.node("new") is not None


def test_folder_that_knows_no_store_says_first_that_it_reached_no_server(folder, tmp_path, caplog):
    reached_none = "No store was reached, and so no server"
    with pytest.raises(FewhopError, match=reached_none):
        run("graph", "backup", folder, tmp_path / "backup")
    assert not (tmp_path / "backup").exists()
    assert run("erase", folder, "acct-0001").startswith(reached_none)
    assert run("erase", folder, "acct-0001", "--lift").startswith(reached_none)
    assert json.loads(run("erase", folder, "acct-0002", "--json"))["store"] is None
    for command in (
        ("threshold", folder, "--precision", 0.5, "--positive-class", "fraud"),
        ("rollback", folder),
        ("promote", folder, 2),
    ):
        caplog.clear()
        run(*command)
        assert caplog.messages[0].startswith(reached_none)
        assert caplog.text.count(reached_none) == 1

    replica_of(folder)
    caplog.clear()
    assert reached_none not in run("rollback", folder) + run("erase", folder, "x") + caplog.text


def test_new_address_is_not_filled_with_the_first_days_graph(folder, start_redis):
    old, new = start_redis(), start_redis()
    write(replica_of(folder, old.url), **NEW)
    old.kill()
    with pytest.raises(FewhopError, match=f"is in {old.url}"):
        replica_of(folder, new.url)
    assert new.client.dbsize() == 0


def test_folder_that_cannot_remember_fills_no_store_by_itself(folder, redis, monkeypatch):
    # Root may write anywhere, so this stands in for a read-only mount.
    access = os.access
    monkeypatch.setattr(
        os,
        "access",
        lambda path, mode: (
            access(path, mode) and not (mode == os.W_OK and str(path).startswith(str(folder)))
        ),
    )
    with pytest.raises(FewhopError, match="is read-only"):
        replica_of(folder, redis.url)
    run("graph", "fill", folder, "--store", redis.url, "--again")
    assert write(replica_of(folder, redis.url), **NEW) == 1
    assert not (folder / "stores.json").exists()

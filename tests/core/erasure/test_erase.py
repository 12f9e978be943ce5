import base64
import json
import os
import shutil
import sys
import threading
from itertools import count
from pathlib import Path

import pytest

from fewhop.core import FewhopError, Predictor
from fewhop.core.graph.layouts import view_of
from fewhop.core.graph.snapshot_file import read_snapshot
from fewhop.core.releases.catalog import Catalog
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.replica import compaction
from fewhop.core.stores.sqlite import SqliteStore
from support.apps import App
from support.commands import run
from support.graphs import Plain
from support.private import ANN, HER_CLASS, HERS, STRANGER, customers, erase, lift, traces
from support.processes import eventually, fewhop
from support.replicas import compact, replica_of, write

BOB = 'böb "7"'
HIS = {"mail": "böb.example", "tags": ["a-tag-of-his"], "bio": "Sailed to Zanzibar"}
SECRETS = [ANN, *HERS.values(), HER_CLASS, BOB, "böb.example", "a-tag-of-his", HIS["bio"]]
SECRETS += ["his-own-class", "his-first.example"]
OTHERS = [f"c{at:03d}" for at in range(12)]
ASKED = [*OTHERS, {"features": {"tags": [], "club": "club-07"}}, {"features": {"tags": ["old"]}}]
BOB_JOINS = [
    {"upsert_nodes": [{"id": BOB, "features": {"mail": "his-first.example"}}]},
    {
        "upsert_nodes": [{"id": BOB, "features": HIS, "label": "his-own-class"}],
        "add_edges": [[BOB, "c004"], [BOB, ANN]],
        "extend": True,
    },
]


def scores(folder, url=None, asked=ASKED):
    """By the class's position, since one may have lost its name."""
    with Predictor.open(folder, store=url) as predictor:
        scorer = predictor._scorers.only
        classes, models = scorer.manifest.classes, scorer.models
        found = (p for name in models for p in predictor.predict(asked, name).predictions)
        return [each.scores[name] for each in found for name in classes]


@pytest.mark.parametrize("kind", ["sqlite", "redis"])
def test_no_byte_is_left_while_servers_run_and_others_get_the_same_answers(
    kind, shop, cache, tmp_path, start_server, request
):
    url, places, log = None, [shop, cache], tmp_path / "log"
    merely_removed = Path(shutil.copytree(shop, tmp_path / "oracle"))
    write(replica_of(merely_removed), remove_nodes=[ANN])
    if kind == "redis":
        write(replica_of(shop), **BOB_JOINS[1])  # from the days before Redis
        url = (redis := request.getfixturevalue("readable_redis")).url
        places.append(redis.directory)
        run("graph", "fill", shop, "--store", url, "--again")
    given = ["--store", url] if url else []
    server = start_server(shop, *given, "--decision-log", log).ready()
    places.append(log)
    for change in BOB_JOINS:
        server.change(**change)
        server.predict(ANN, BOB, "c001", "c004", explain=True)
        server.predict("c005", {"neighbors": [ANN, "c006"]}, model="context")
        compact(replica := replica_of(shop, url))
    replica.rescue.watch_releases(replica.now.epoch)
    replica.rescue.keep(replica.now)
    (checkpoints := ModelFolder.at(shop).checkpoints("run")).mkdir(parents=True)
    (others := ModelFolder.at(tmp_path).checkpoints("run")).mkdir()
    if url:
        redis.client.save()
        scores(tmp_path / "no-folder", url)  # which leaves a copy of the release in the cache
    asked = server.http.post("/v1/predict", json={"nodes": ["c007"]}).headers["x-request-id"]
    eventually(lambda: traces([asked], log) and traces([HIS["bio"]], log))
    for place in places:
        assert traces([ANN], place)
    assert {secret for secret, _ in traces(SECRETS, *places)} == set(SECRETS)

    done, statuses = threading.Event(), []

    def traffic():
        while not done.is_set():
            change = {"upsert_nodes": [{"id": "busy", "features": {"mail": "usual.example"}}]}
            statuses.append(server.http.post("/v1/graph/changes", json=change).status_code)
            statuses.append(server.http.post("/v1/predict", json={"nodes": ["c009"]}).status_code)
            done.wait(0.01)

    (thread := threading.Thread(target=traffic)).start()
    try:
        told = json.loads(run("erase", shop, ANN, BOB, *given, "--decisions", log, "--json"))
        eventually(lambda: HER_CLASS not in server.http.get("/v1/models").text)
    finally:
        done.set()
        thread.join()
    assert (told["erased"], told["rewritten_releases"]) == ([ANN, BOB], [1])
    assert set(statuses) == {200}

    late = server.http.post(
        "/v1/graph/changes", json={"upsert_nodes": [{"id": ANN, "label": "ok"}]}
    )
    assert (late.status_code, late.json()["error"]["code"]) == (422, "erased")
    server.change(remove_nodes=[BOB], remove_edges=[[ANN, "c001"]])
    assert server.predict(ANN, "c001", skip_unknown=True)["unknown"] == [ANN]
    assert "änn" not in server.http.get("/v1/report.html").text
    assert scores(shop, url) == pytest.approx(scores(merely_removed), abs=1e-6)
    with App(shop, store=url) as new:
        assert new.predict(*ASKED)["predictions"] == server.predict(*ASKED)["predictions"]
    assert json.loads(run("decisions", "show", log, asked, "--json"))["reply"]["release"] == 1
    server.kill()

    assert traces(SECRETS, *places) == set()
    assert (checkpoints.exists(), others.exists()) == (False, True)
    (rescued,) = (cache / "rescued").glob("*.snapshot")
    assert read_snapshot(rescued).size[0] == 121
    if url:  # The releases beside it were redacted, and still restore.
        restored = f"sqlite:///{tmp_path}/restored.sqlite"
        run("graph", "restore", tmp_path / "no-folder", rescued, "--store", restored)
        assert scores(tmp_path / "no-folder", restored) == pytest.approx(
            scores(merely_removed), abs=1e-6
        )
    assert "ERROR" not in server.log.upper()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_erasure_that_is_killed_at_any_step_leaves_all_working_and_can_be_run_again(
    shop, tmp_path, monkeypatch
):
    def url_in(place):
        return f"sqlite:///{place}/other.sqlite"

    replica = replica_of(shop, url_in(shop))
    write(replica, **BOB_JOINS[1])
    replica.rescue.watch_releases(replica.now.epoch)
    replica.rescue.keep(replica.now)
    replica.store.close()
    erase(whole := shutil.copytree(shop, tmp_path / "whole"), url_in(whole), ANN, BOB)
    expected = Plain.of(replica_of(whole, url_in(whole)).view)

    def killed(place, steps):
        if child := os.fork():
            return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        left = count(steps, -1)

        def step(*_):
            if not next(left):
                os._exit(9)

        try:
            sys.addaudithook(lambda event, _: event in ("os.rename", "shutil.rmtree") and step())
            for name in ("append", "upload", "fold", "abandon", "swap_index", "scrub"):
                method = getattr(SqliteStore, name)
                setattr(SqliteStore, name, lambda *a, _m=method, **k: step() or _m(*a, **k))
            erase(place, url_in(place), ANN, BOB)
            os._exit(0)
        finally:
            os._exit(1)

    for steps in count():
        place = Path(shutil.copytree(shop, tmp_path / f"killed-{steps}"))
        monkeypatch.setenv("FEWHOP_CACHE_DIR", str(place / "cache"))
        status = killed(place, steps)
        assert status in (0, 9)
        seen = shutil.copytree(place, tmp_path / f"seen-{steps}")
        assert ModelFolder.at(seen).current().scaling().inputs
        assert Catalog.open(ModelFolder.at(seen), url_in(seen)).current_release().scaling().inputs
        assert replica_of(seen, url_in(seen)).view.row("c001") is not None
        erase(place, url_in(place), ANN, BOB)
        assert traces(SECRETS, place) == set(), steps
        assert Plain.of(replica_of(place, url_in(place)).view) == expected
        assert not Catalog.open(ModelFolder.at(place), url_in(place)).differs(1)
        if status == 0:
            break
    assert steps > 10


def test_erased_id_comes_back_by_no_way_until_it_is_lifted(shop, tmp_path, readable_redis):
    url = readable_redis.url
    lagging = replica_of(shop, url)
    run("graph", "backup", shop, old := tmp_path / "old.snapshot")
    Path(f"{old}.releases").unlink()
    assert erase(shop, url, ANN, "not-yet-here").unknown == ["not-yet-here"]
    assert erase(shop, url, ANN).erased_before == [ANN]
    (tmp_path / "late.csv").write_text(f"id,mail\nc001,usual.example\n{ANN},x\n", "utf-8")
    (tmp_path / "clean.csv").write_text("id,mail\nc001,usual.example\n")

    def assert_kept_out(replica):
        for change in (
            {"upsert_nodes": [{"id": "fine"}, {"id": ANN, "label": "bad"}]},
            {"upsert_nodes": [{"id": "not-yet-here"}]},
            {"add_edges": [("c001", ANN)]},
        ):
            with pytest.raises(FewhopError, match="was erased"):
                write(replica, **change)
        assert replica.view.row(ANN) is replica.view.row("fine") is None

    assert_kept_out(lagging)
    (edges := tmp_path / "links.csv").write_text("source,target\nc001,c002\n")
    importing = "graph", "import", shop, "--store", url, "--edges", edges, "--nodes"
    for how in ([], ["--replace"]):
        with pytest.raises(FewhopError, match="were erased"):
            run(*importing, tmp_path / "late.csv", *how)
    run(*importing, tmp_path / "clean.csv", "--replace")
    assert_kept_out(replica_of(tmp_path / "no-folder", url))
    run("graph", "restore", tmp_path / "no-folder", old, "--store", url, "--replace")
    assert_kept_out(replica_of(shop, url))
    readable_redis.client.flushall()
    run("graph", "restore", shop, old, "--store", url)
    assert_kept_out(replica_of(shop, url))
    readable_redis.client.flushall()
    run("graph", "fill", shop, "--again")
    assert_kept_out(replica := replica_of(shop, url))
    assert traces(SECRETS, readable_redis.directory) == set()

    assert lift(shop, url, ANN, "c001") == [ANN]
    write(replica, upsert_nodes=[{"id": ANN}])
    assert not any(replica.view.features(replica.view.row(ANN)).values())
    assert len(ModelFolder.at(shop).erased()) == 1


def test_files_that_a_folder_began_with_train_into_it_without_the_erased(shop, tmp_path):
    from fewhop.training.data.dataset.erased import without_erased

    erase(shop, None, ANN)
    erase(shop, None, STRANGER, "added-later")
    dataset = without_erased(customers(tmp_path), (place := ModelFolder.at(shop)).erased())
    place.check_accepts(dataset.snapshot)
    assert (dataset.snapshot.nodes, "2 erased ids" in dataset.warnings[-1]) == (120, True)
    assert traces([STRANGER], shop) == set()


@pytest.mark.parametrize("kind", ["sqlite", "redis"])
def test_what_format_1_stored_is_erased_and_answers_the_same(kind, tmp_path, cache, request):
    stored = Path(__file__).parents[2] / "stored" / "format-1"
    folder, oracle = (shutil.copytree(stored / "model", tmp_path / name) for name in "ab")
    url, places = None, [folder, cache]
    if kind == "redis":
        url = (redis := request.getfixturevalue("readable_redis")).url
        places.append(redis.directory)
        for key, dump in json.loads((stored / "redis.json").read_text()).items():
            redis.client.restore(key, 0, base64.b64decode(dump))
    first = Plain.of(view_of(read_snapshot(folder / "graph.snapshot"))).graph.nodes
    ids = [n for n, node in first.items() if node["features"].get("device") == "emulator"]
    write(replica := replica_of(oracle), remove_nodes=(ids := [*ids, "né/1"]))
    assert traces(["emulator"], folder / "releases")
    erase(folder, url, *ids)
    assert traces([*ids, "emulator", "watch"], *places) == set()
    asked = [*replica.view.ids(), {"features": {"device": "emulator"}}]
    assert scores(folder, url, asked) == pytest.approx(scores(oracle, None, asked), abs=1e-6)


def test_stale_copy_of_the_folder_takes_the_release_that_the_store_has(shop, tmp_path, store_url):
    stale = Path(shutil.copytree(shop, tmp_path / "stale"))
    replica_of(shop, store_url)
    erase(shop, store_url, ANN)
    erase(stale, store_url, ANN)
    assert traces(SECRETS, stale) == set()
    assert not Catalog.open(ModelFolder.at(stale), store_url).differs(1)


def test_folder_that_cannot_be_written_is_listed_and_the_store_is_erased(
    shop, store_url, monkeypatch
):
    replica_of(shop, store_url)
    monkeypatch.setattr(ModelFolder, "writable", False)
    assert any(str(shop) in each.place for each in erase(shop, store_url, ANN).remains)
    assert traces([ANN], shop)
    assert replica_of(shop, store_url).view.row(ANN) is None
    release = Catalog.open(ModelFolder.at(shop), store_url).current_release()
    assert traces(SECRETS, release.path) == set()


def test_redis_saves_no_trimmed_change_beside_a_later_one(shop, readable_redis, monkeypatch):
    write(replica := replica_of(shop, readable_redis.url), **BOB_JOINS[1])
    compacted = compaction.compact

    def overtaken(*given, **named):
        write(replica, upsert_nodes=[{"id": "meanwhile"}])
        return compacted(*given, **named)

    monkeypatch.setattr(compaction, "compact", overtaken)
    erase(shop, readable_redis.url, BOB)
    assert traces([HIS["bio"]], readable_redis.directory) == set()
    readable_redis.kill()
    readable_redis.start()
    assert replica_of(shop, readable_redis.url).view.row("meanwhile") is not None


def test_compaction_that_an_erasure_overtook_writes_nothing(shop, readable_redis, cache):
    write(slow := replica_of(shop, readable_redis.url), **BOB_JOINS[1])
    erase(shop, readable_redis.url, BOB)
    assert not compact(slow)
    assert not slow.store.upload("a claim that has lapsed", 1, BOB.encode())
    assert traces([BOB], readable_redis.directory, cache) == set()


def test_redis_files_that_cannot_be_rewritten_are_listed_and_none_is_begun(shop, start_redis):
    locked = start_redis("--rename-command", "BGREWRITEAOF", "")
    replica_of(shop, locked.url)
    places = [each.place for each in erase(shop, locked.url, ANN).remains]
    assert sum("append-only file" in each and "unknown command" in each for each in places) == 1
    assert not any("RDB dump" in each for each in places)
    url = f"{(fileless := start_redis('--appendonly', 'no')).url}?durable=no"
    run("graph", "fill", shop, "--store", url, "--again")
    erase(shop, url, "c001")
    assert [path.name for path in fileless.directory.iterdir()] == ["log"]


def test_command_lists_what_remains_and_refuses_mistakes_before_it_writes(shop, tmp_path):
    replica_of(shop)
    before = (shop / "graph.snapshot").read_bytes()
    for mistake, message in {
        ("",): "not one that a node can have",
        (ANN, "--table", "accounts"): "has no tables",
        (ANN, "--decisions", tmp_path): "not a decision log",
    }.items():
        with pytest.raises(FewhopError, match=message):
            run("erase", shop, *mistake)
    assert (shop / "graph.snapshot").read_bytes() == before
    done = fewhop("erase", shop, ANN, "usual.example")
    assert 'The graph has no "usual.example"' in done.stderr
    assert done.stdout.startswith("1 id erased from:")
    for left in (
        "weights of release 1",
        "Backups",
        "Other machines",
        "--decisions",
        "as a category",
    ):
        assert left in done.stdout
    assert run("erase", shop, ANN, "--lift") == "Lifted 1 erasure.\n"

import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from fewhop.core.releases.catalog import Catalog
from fewhop.core.releases.current import Current
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.release import Manifest
from fewhop.core.replica.startup import prepare_for_serving
from fewhop.service.engine import watcher
from support.apps import add_shouting_release
from support.processes import eventually

NODES = ["acct-0001", {"features": {"orders": 3}, "neighbors": ["acct-0002"]}]


@pytest.fixture
def catalog(folder, monkeypatch):
    monkeypatch.setattr(watcher, "POLL_SECONDS", 0.01)
    catalog = Catalog(ModelFolder.at(folder), None)
    add_shouting_release(catalog)
    return catalog


def test_promotion_and_rollback_under_load_fail_no_request(folder, redis, start_server, tmp_path):
    """Two workers have nothing but the store, and each reply's labels show who really made it."""
    prepare_for_serving(ModelFolder.at(folder), redis.url, seed=True)
    catalog = Catalog.open(ModelFolder.at(folder), redis.url)
    server = start_server(tmp_path / "empty", "--store", redis.url, "--workers", 2).ready()
    add_shouting_release(catalog)
    stop, seen = threading.Event(), []

    def load(headers):
        while not stop.wait(0.005):
            reply = server.post("/v1/predict", {"nodes": NODES}, **headers)
            shouts = {prediction["label"].isupper() for prediction in reply["predictions"]}
            seen.append((reply["release"], reply["model"], *shouts))

    def wait_until_both_serve(release, swaps):
        eventually(lambda: server.log.count("Switched from") == swaps)
        mark = len(seen) + 3  # one may be in flight on each connection
        eventually(lambda: len(seen) > mark + 30 or any(run.done() for run in runs))
        assert {number for number, *_ in seen[mark:]} == {release}

    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(load, headers) for headers in ({}, {}, {"Connection": "close"})]
        try:
            eventually(lambda: server.log.count("Serving release") == 2)
            catalog.promote(2, by_hand=True)
            wait_until_both_serve(2, swaps=2)
            assert server.metric("fewhop_release") == 2
            catalog.rollback()
            wait_until_both_serve(1, swaps=4)
        finally:
            stop.set()
            for run in runs:
                run.result()
    assert set(seen) == {(1, "genn", False), (2, "loud", True)}
    assert server.metric("fewhop_predicted_nodes_total") == len(NODES) * len(seen)
    if psutil.LINUX:  # where a process's mapped files can be seen
        workers = psutil.Process(server.process.pid).children()
        first, second = (
            m.path for w in workers for m in w.memory_maps() if "/snapshots/" in m.path
        )
        assert first == second


def test_all_that_describes_the_release_follows_it(folder, catalog, start_app):
    app = start_app(folder)
    catalog.promote(2, by_hand=True)
    eventually(lambda: app.get("/v1/models")["release"] == 2)
    assert app.get("/v1/models")["classes"] == ["FRAUD", "GENUINE", "RESELLER"]
    assert app.get("/v1/report")["default_model"] == "loud"
    assert app.get("/v2/models/loud")["versions"] == ["2"]
    named = app.get("/openapi.json")["paths"]["/v1/models/{name}/predict"]["post"]
    assert named["parameters"][0]["schema"]["enum"] == ["teacher", "loud"]
    app.predict(*NODES, model="loud")
    assert app.metric("fewhop_predicted_nodes_total", model="loud") == 2
    assert app.metric("fewhop_release_agreement", model="genn") == 0
    assert app.metric("fewhop_release_agreement", model="loud") > 0.5
    assert app.metric("fewhop_release_swaps_total") == 1


def test_request_keeps_its_release_which_is_then_freed(folder, catalog, start_app, hold_teacher):
    app, go = start_app(folder, shadow=1), hold_teacher()
    old = weakref.ref(app.dispatcher.releases.only.scorer.models["genn"].runtime)
    with ThreadPoolExecutor() as pool:
        compared = pool.submit(app.post, "/v1/compare", {"nodes": NODES})
        eventually(lambda: app.metric("fewhop_queued_requests", queue="teacher"))
        catalog.promote(2, by_hand=True)
        eventually(lambda: app.get("/v1/models")["release"] == 2)
        go.set()
        assert [reply["release"] for reply in compared.result()["results"].values()] == [1, 1]
    eventually(lambda: old() is None, seconds=10)


def flip_a_byte(text):
    return text[:-1] + bytes([text[-1] ^ 1])


def newer_encoder(text):
    manifest = Manifest.parse(text, "").model_dump()
    manifest["models"]["loud"]["encoder"]["version"] = 99
    return Manifest(**manifest).dump()


@pytest.mark.parametrize(
    ("name", "spoil", "cause"),
    [("genn.onnx", flip_a_byte, "checksum"), ("manifest.json", newer_encoder, "version 99")],
)
def test_bad_release_is_refused_once_and_taken_when_it_is_mended(
    folder, catalog, start_app, caplog, monkeypatch, name, spoil, cause
):
    app, file, tries = start_app(folder), folder / "releases/2" / name, []
    load = watcher.ReleaseWatcher._load
    monkeypatch.setattr(
        watcher.ReleaseWatcher, "_load", lambda *given: tries.append(1) or load(*given)
    )
    file.write_bytes(spoil(good := file.read_bytes()))
    catalog.folder.switch(lambda _: Current(release=2))  # as if it was damaged after its promotion
    eventually(lambda: len(tries) >= 3)
    (said,) = [record.getMessage() for record in caplog.records if record.levelname == "ERROR"]
    assert said.startswith("Release 2 is refused, and release 1 keeps serving.")
    assert cause in said
    assert (app.predict(*NODES)["release"], app.metric("fewhop_release_refused")) == (1, 1)
    file.write_bytes(good)
    eventually(lambda: app.metric("fewhop_release") == 2)
    assert app.metric("fewhop_release_refused") == 0


def test_release_that_lacks_a_named_model_is_refused(folder, catalog, start_app):
    app = start_app(folder, models=["genn"])
    catalog.promote(2, by_hand=True)
    eventually(lambda: app.metric("fewhop_release_refused"))
    assert app.predict(*NODES)["release"] == 1
    catalog.rollback()
    eventually(lambda: not app.metric("fewhop_release_refused"))

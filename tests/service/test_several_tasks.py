"""One server, one replica and several tasks."""

import asyncio
import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from fewhop.client import AsyncClient, Client
from fewhop.core import FewhopError, Predictor
from fewhop.core.decisions.folder import LogFolder
from fewhop.core.decisions.lines import decoded
from fewhop.core.releases.catalog import Catalog
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.registry import ReleaseRegistry
from fewhop.core.releases.release import write_release
from fewhop.service.engine import dispatch, watcher
from support.apps import App
from support.commands import run
from support.private import traces
from support.processes import eventually
from support.tasks import ACCOUNT, AT, TASKS, add_copy, damage


@pytest.fixture
def folder(three_tasks, tmp_path):
    return shutil.copytree(three_tasks, tmp_path / "model")


@pytest.fixture(scope="module")
def app(three_tasks, tmp_path_factory):
    with App(shutil.copytree(three_tasks, tmp_path_factory.mktemp("tasks") / "model")) as app:
        yield app


def ask(server, task, node=ACCOUNT, path="/v1/predict", **options):
    return server.http.post(path, json={"task": task, "nodes": [node], "at": AT, **options})


def refusal(response):
    return response.status_code, response.json()["error"]["code"]


def some_id(server, task):
    return server.get("/v1/graph/sample", task=task, limit=1)["ids"][0]


def test_each_task_is_answered_by_its_own_release_about_its_own_table(app, three_tasks):
    for task in TASKS:
        node = some_id(app, task)
        with Predictor.open(three_tasks, task=task) as alone:
            (expected,) = alone.predict([node], at=AT).predictions
        reply = ask(app, task, node).json()
        (prediction,) = reply["predictions"]
        field = "value" if task == "spend" else "scores"
        assert (reply["task"], prediction[field]) == (task, getattr(expected, field))
        compared = ask(app, task, node, "/v1/compare", explain=True).json()["results"]
        assert compared["history"]["predictions"][0][field] == prediction[field]
        table = app.get(f"/v1/graph/nodes/{node}", task=task)["table"]
        assert table == ("devices" if task == "in.use" else "accounts")
    assert refusal(ask(app, "in.use", ACCOUNT)) == (404, "unknown_node")


@pytest.mark.parametrize("path", ["/v1/predict", "/v1/models/teacher/predict", "/v1/compare"])
def test_request_with_no_task_or_a_wrong_one_is_told_which_there_are(app, path):
    for task, expected in ((None, (422, "task_needed")), ("churn", (404, "unknown_task"))):
        response = ask(app, task, path=path)
        assert refusal(response) == expected
        assert "fraud, in.use, spend" in response.text
    assert refusal(ask(app, ["fraud"], path=path)) == (422, "invalid_input")


def test_server_with_one_task_takes_its_name_and_no_other(linked_app):
    assert [ask(linked_app, task).status_code for task in (None, "fraud", "x")] == [200, 200, 404]


def test_inference_protocol_takes_the_task_as_a_parameter_or_in_the_models_name(app):
    def infer(name, **parameters):
        tensor = {"name": "node_ids", "shape": [1], "datatype": "BYTES", "data": [ACCOUNT]}
        body = {"inputs": [tensor], "parameters": {"at": AT, **parameters}}
        return app.http.post(f"/v2/models/{name}/infer", json=body)

    expected = ask(app, "spend").json()["predictions"][0]["value"]
    for response in (infer("default", task="spend"), infer("spend"), infer("spend.history")):
        assert response.json()["outputs"][0]["data"] == [pytest.approx(expected)]
        assert response.json()["parameters"]["task"] == "spend"
    assert infer("spend.teacher").json()["model_name"] == "teacher"
    refused = infer("history"), infer("spend", task="fraud"), infer("churn"), infer("spend.genn")
    assert [response.status_code for response in refused] == [400, 400, 404, 404]
    assert app.get("/v2/models/in.use")["classes"] == ["0", "1"]
    assert app.get("/v2/models/in.use.teacher/versions/1/ready")["ready"]


def test_tasks_are_described_and_each_has_examples_that_work(app):
    listed = [(each["name"], each["table"]) for each in app.get("/v1/tasks")["tasks"]]
    assert listed == [("fraud", "accounts"), ("in.use", "devices"), ("spend", "accounts")]
    models = app.get("/v1/models")["tasks"]
    assert models == {task: app.get("/v1/models", task=task) for task in TASKS}
    assert [each["task"]["derived"] for each in models.values()] == [False, True, True]
    assert app.get("/v1/report", task="spend")["metric"] == models["spend"]["metric"] == "r2"
    paths, answered = app.get("/openapi.json")["paths"], set()
    for path in ("/v1/predict", "/v2/models/{name}/infer"):
        examples = paths[path]["post"]["requestBody"]["content"]["application/json"]["examples"]
        for example in examples.values():
            reply = app.post(path.format(name="default"), example["value"])
            answered.add((path, reply.get("parameters", reply)["task"]))
    assert len(answered) == 2 * len(TASKS)


def test_metrics_drift_and_shadowing_go_by_task(folder, start_app, monkeypatch):
    monkeypatch.setattr(dispatch, "_LOADED_SHARE", 2)
    app = start_app(folder, shadow=1)
    for task in ("spend", "spend", "fraud"):
        ask(app, task)
    eventually(lambda: app.metric("fewhop_shadow_nodes_total") == 3)
    for name in ("predicted_nodes", "shadow_nodes", "sampled_nodes", "score_bins"):
        assert [app.metric(f"fewhop_{name}_total", task=task) for task in TASKS] == [1, 0, 2]
    sampled = [app.metric("fewhop_column_values_total", task=task) > 0 for task in TASKS]
    assert sampled == [True, False, True]


def test_full_queue_of_one_task_refuses_no_request_of_another(folder, start_app, hold_teacher):
    app, go = start_app(folder, max_queue=1, max_wait=30), hold_teacher()
    path, big = "/v1/models/teacher/predict", {"explain": True, "nodes": [ACCOUNT] * 20}
    with ThreadPoolExecutor() as pool:
        pool.submit(ask, app, "fraud", path=path, **big)
        eventually(lambda: app.metric("fewhop_queued_requests", task="fraud", queue="teacher"))
        assert refusal(ask(app, "fraud", path=path, **big)) == (503, "overloaded")
        other = pool.submit(ask, app, "spend", path=path, **big)
        eventually(lambda: app.metric("fewhop_queued_requests", task="spend", queue="teacher"))
        go.set()
    assert other.result().status_code == 200


def test_server_starts_without_a_damaged_task_and_takes_it_up_once_mended(
    folder, three_tasks, start_app, monkeypatch
):
    monkeypatch.setattr(watcher, "POLL_SECONDS", 0.01)
    damage(folder / "releases/1")
    shutil.rmtree(folder / "tasks/in%2Euse")
    app = start_app(folder)
    assert ask(app, "spend").status_code == 200
    assert refusal(ask(app, "fraud")) == (503, "task_unavailable")
    assert refusal(ask(app, None)) == (422, "task_needed")  # It may have been meant for fraud.
    probes = [app.http.get(f"/readyz{query}") for query in ("", "?task=spend", "?task=fraud")]
    assert [probe.status_code for probe in probes] == [200, 200, 503]
    assert [app.metric("fewhop_release_refused", task=task) for task in TASKS] == [1, 0, 0]
    shutil.copy(three_tasks / "releases/1/history.onnx", folder / "releases/1")
    eventually(lambda: ask(app, "fraud").status_code == 200)
    eventually(lambda: not app.metric("fewhop_release_refused"))


def test_no_request_fails_while_another_task_is_added_promoted_rolled_back_or_refused(
    folder, redis, start_server, tmp_path
):
    (folder / "tasks").rename(tmp_path / "tasks")
    run("graph", "fill", folder, "--store", redis.url)
    options = "--store", redis.url, "--default-task", "fraud", "--models", "history"
    server, done = start_server(tmp_path / "none", *options).ready(), threading.Event()

    def steady(task):
        answers = []
        with httpx.Client(base_url=server.url, trust_env=False, timeout=60) as http:
            while not done.wait(0.005):
                response = http.post("/v1/predict", json={"task": task, "nodes": [ACCOUNT]})
                answers.append((response.status_code, response.json().get("release")))
        return answers

    def serves(number):
        return eventually(lambda: ask(server, "spend").json().get("release") == number)

    with ThreadPoolExecutor() as pool:
        streams = [pool.submit(steady, task) for task in (None, "fraud")]
        try:
            assert refusal(ask(server, "spend")) == (404, "unknown_task")
            (tmp_path / "tasks").rename(folder / "tasks")
            run("promote", folder, 1, "--task", "spend")
            serves(1)
            catalog = Catalog.open(ModelFolder(folder), None, task="spend")
            run("promote", folder, add_copy(catalog), "--task", "spend")
            serves(2)
            run("rollback", folder, "--task", "spend")
            serves(1)
            assert add_copy(catalog) == 3
            entry = ReleaseRegistry(catalog.store).index().tasks["spend"].get(3)
            catalog.store.put_part(entry.key, 0, b"rot")
            catalog.all.update("spend", lambda index: index.but(current=promoted(index, 3)))
            eventually(lambda: server.metric("fewhop_release_refused", task="spend"))
            serves(1)
        finally:
            done.set()
    assert [set(stream.result()) for stream in streams] == [{(200, 1)}] * 2
    assert server.metric("fewhop_release_refused", task="fraud") == 0

    async def ask_asynchronously():
        async with AsyncClient(server.url, task="spend") as client:
            return (await client.predict([ACCOUNT])).task, await client.tasks()

    with Client(server.url, task="spend") as client:
        assert asyncio.run(ask_asynchronously()) == ("spend", client.tasks())
        assert [(each.name, each.default) for each in client.tasks()] == [
            ("fraud", True),
            ("spend", False),
        ]
        assert client.predict([ACCOUNT], task="fraud").predictions[0].label in ("0", "1")
        assert client.row(ACCOUNT, task="fraud").labels != client.row(ACCOUNT).labels == []


def promoted(index, number):
    """The record as a promotion leaves it, as if the release had been damaged only afterwards."""
    return index.current.promoted(number, by_hand=True, expected=None)


def test_rescue_has_the_releases_of_every_task(folder, redis, start_app, cache, tmp_path):
    app = start_app(folder, store=redis.url, models=["history"])
    app.change(upsert_rows={"accounts": [{"account_id": "new", "signup_at": AT}]})
    eventually(lambda: app.dispatcher.replica.rescue._index)
    redis.client.flushall()
    (rescued,) = eventually(lambda: list(cache.glob("rescued/*.snapshot")))
    run("graph", "restore", tmp_path / "none", rescued, "--store", redis.url)
    with Predictor.open(tmp_path / "none", store=redis.url, models=["history"]) as predictor:
        assert predictor.tasks == list(TASKS)


def test_decisions_name_their_task_and_an_erasure_reaches_those_of_each(folder, tmp_path):
    log = tmp_path / "log"

    def logged():
        files = LogFolder.open(log).files()
        lines = [line for file in files for line in decoded(file.read_bytes(), file)]
        return sorted((line["task"], line["id"]) for line in lines)

    with App(folder, decision_log=log, models=["history"]) as app:
        device = some_id(app, "in.use")
        asked = [("fraud", ACCOUNT), ("in.use", device), ("spend", ACCOUNT), ("spend", "a1501")]
        for task, node in asked:
            body = {"task": task, "nodes": [node], "at": AT}
            app.post("/v1/predict", body, **{"X-Request-Id": node})
        eventually(lambda: app.metric("fewhop_decisions_total", outcome="logged") == len(asked))
        assert logged() == asked
        for task in ("fraud", "spend"):
            shown = json.loads(run("decisions", "show", log, ACCOUNT, "--task", task, "--json"))
            assert (shown["reply"]["task"], shown["notes"]) == (task, [])
        with pytest.raises(FewhopError, match=r'no decision of the task "in\.use"'):
            run("decisions", "show", log, ACCOUNT, "--task", "in.use")

        told = json.loads(run("erase", folder, ACCOUNT, "--json"))
        assert (told["decisions"], logged()) == (2, [asked[1], asked[3]])
        assert all(
            f'release 1 of the task "{task}"' in told["remains"][0]["place"] for task in TASKS
        )
        run("erase", folder, device, "--table", "devices")
        assert logged() == [asked[3]]
    assert not traces([ACCOUNT], tmp_path)


def test_class_that_a_query_took_from_an_erased_row_loses_its_name(folder, tmp_path):
    def write(path, number, _):
        first = catalog.fetch(1)
        files = {name: first.read(name) for name in first.manifest.checksums}
        fields = first.manifest.model_dump(exclude={"checksums"})
        fields |= {"release": number, "classes": ["0", "Ruritania"], "positive_class": None}
        write_release(path, files, **fields)

    catalog = Catalog(ModelFolder(folder), None, task="in.use")
    catalog.promote(catalog.add(write), by_hand=True)
    with App(folder, decision_log=tmp_path / "log", models=["history"]) as app:
        row = {"account_id": "new", "signup_at": AT, "country": "Ruritania"}
        app.change(upsert_rows={"accounts": [row]})
        assert "Ruritania" in ask(app, "in.use", some_id(app, "in.use")).text
        eventually(lambda: app.metric("fewhop_decisions_total", outcome="logged"))
    told = json.loads(run("erase", folder, "new", "--json"))
    assert told["rewritten_by_task"] == {"in.use": [2]}
    assert not traces(["Ruritania"], tmp_path)

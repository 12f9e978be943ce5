"""A ranking over HTTP: its routes, its clients, its metrics and its decision log."""

import asyncio
import json
import re
import shutil
import threading
from dataclasses import asdict

import numpy as np
import pytest

from fewhop.client import AsyncClient, Client
from fewhop.core import Predictor
from fewhop.core.decisions.erasure import erase
from fewhop.core.decisions.folder import LogFolder
from fewhop.core.decisions.lines import decoded
from fewhop.core.inference.messages import PredictRequest
from fewhop.core.inference.scorer import Scorer
from fewhop.core.inference.warm_up import warm_up
from fewhop.core.schema.change import Change
from support.apps import App
from support.baskets import TEST_FROM as AT
from support.commands import run
from support.processes import eventually

ROW, OTHER = "c007", "c008"
PRODUCTS = [f"p{number:03}" for number in range(120)]
BASKET = {
    "upsert_rows": {
        "orders": [{"id": "now", "customer_id": ROW, "at": AT}],
        "lines": [{"order_id": "now", "product_id": "p118", "quantity": 3, "at": AT}],
    }
}


@pytest.fixture
def folder(ranking, tmp_path):
    return shutil.copytree(ranking, tmp_path / "model")


@pytest.fixture(scope="module")
def app(ranking, tmp_path_factory):
    """For the tests that store nothing."""
    with App(shutil.copytree(ranking, tmp_path_factory.mktemp("ranks") / "model"), shadow=1) as app:
        yield app


def ask(server, nodes=(ROW,), path="/v1/predict", name="", **options):
    headers = {"X-Request-Id": name} if name else {}
    return server.http.post(path, json={"nodes": nodes, "at": AT, **options}, headers=headers)


def listed(server, **options):
    response = ask(server, **options)
    assert response.status_code == 200, response.text
    return response.json()["predictions"][0]["items"]


def ids(items):
    return [item["id"] for item in items]


def infer(server, name="", **parameters):
    tensor = {"name": "node_ids", "shape": [1], "datatype": "BYTES", "data": [ROW]}
    body = {"inputs": [tensor], "parameters": {"at": AT, **parameters}}
    headers = {"X-Request-Id": name} if name else {}
    return server.http.post("/v2/models/default/infer", json=body, headers=headers)


def test_reply_lists_ten_ids_with_scores_and_explains_only_if_asked(app):
    items = listed(app)
    assert [list(item) for item in items] == [["id", "score"]] * 10
    assert items == sorted(items, key=lambda item: -item["score"])
    assert listed(app, top_k=5) == items[:5]
    assert ids(listed(app, exclude=[f" {items[0]['id']} "]))[:3] == ids(items[1:4])
    assert ids(listed(app, candidates=ids(items)[::-2])) == ids(items[1::2])
    assert listed(app, candidates=[]) == []
    explained = listed(app, explain=True, top_k=11)
    assert all(item["explanation"]["features"] for item in explained[:10])
    assert list(explained[10]) == ["id", "score"]
    compared = ask(app, path="/v1/compare").json()
    assert compared["results"]["features"]["predictions"][0]["items"] == items
    assert compared["agreement"]["teacher"] == 1


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ({"fallback": {"below": 0.5}}, 422, "no confidence"),
        ({"embedding": True}, 422, "no embedding"),
        ({"candidates": ["p001", "nothing"]}, 404, "candidates[1]"),
        ({"candidates": ["p001"] * 1_001}, 422, "1000"),
        ({"nodes": [ROW] * 1_000, "candidates": PRODUCTS}, 413, "120,000 pairs"),
        ({"nodes": [ROW] * 101, "top_k": 10**30}, 413, "101,000 pairs"),
    ],
)
def test_what_a_ranking_cannot_give_is_refused(app, options, status, words):
    for path in ("/v1/predict", "/v1/models/teacher/predict"):
        response = ask(app, path=path, **options)
        assert (response.status_code, words in response.text) == (status, True), response.text


def test_only_a_small_ranking_runs_on_the_event_loop(app, monkeypatch):
    on_thread, predict = [], Scorer.predict_together

    def watched(self, asked, name, *more):
        if name == "features":
            on_thread.append(threading.current_thread().name.startswith("fewhop-"))
        return predict(self, asked, name, *more)

    monkeypatch.setattr(Scorer, "predict_together", watched)
    monkeypatch.setitem(app.dispatcher.releases.only.seconds_per_node, "features", 0.0005)
    small = {}, {"candidates": PRODUCTS[:30]}, {"assume": BASKET}
    large = {"top_k": 1_000}, {"exclude": PRODUCTS * 80}, {"explain": True}, {"nodes": [ROW] * 20}
    for options in (*small, *large):
        listed(app, **options)
    assert on_thread == [False] * len(small) + [True] * len(large)


def test_warm_up_scores_a_pair_though_no_row_has_a_candidate(app, monkeypatch):
    scorer, runs = app.dispatcher.releases.only.scorer, []
    bare = app.dispatcher.replica.view.apply(Change(remove_rows={"products": PRODUCTS}))
    assert not scorer.predict(bare, PredictRequest(nodes=[ROW])).predictions[0].items
    runtime = scorer.models["features"].runtime
    monkeypatch.setattr(runtime, "run", lambda *a, run=runtime.run: runs.append(a) or run(*a))
    warm_up(scorer, bare)
    assert runs


def test_release_is_described_and_its_examples_work(app):
    models = app.get("/v1/models")
    assert (models["kind"], models["metric"]) == ("ranking", "map")
    assert (models["ranking"]["items"], models["ranking"]["candidates"]) == ("products", 40)
    paths = app.get("/openapi.json")["paths"]
    examples = paths["/v1/predict"]["post"]["requestBody"]["content"]["application/json"]
    bodies = [example["value"] for example in examples["examples"].values()]
    assert {"candidates", "exclude", "assume", "explain"} <= set().union(*bodies)
    assert all(app.post("/v1/predict", body)["predictions"][0]["items"] for body in bodies)


def test_inference_protocol_gives_the_same_lists(app, linked_app):
    assert [each["name"] for each in app.get("/v2/models/default")["outputs"]] == [
        "items",
        "scores",
    ]
    chosen = {"candidates": PRODUCTS[:9], "exclude": ["p001"], "assume": BASKET}
    for options in ({}, {"top_k": 3}, chosen):
        sent = {name: json.dumps(each) for name, each in options.items() if name != "top_k"}
        outputs = infer(app, **options | sent).json()["outputs"]
        items = listed(app, **options)
        expected = [ids(items), [item["score"] for item in items]]
        assert [json.loads(output["data"][0]) for output in outputs] == expected
    assert "parameters.exclude: its text" in infer(app, exclude="p001").json()["error"]
    assert "it is for a ranking" in infer(linked_app, top_k=3).json()["error"]


def test_metrics_and_shadow_follow_a_row_whose_id_is_also_an_unknown_candidate(app):
    def counts():
        listed(app, candidates=["p001", ROW], skip_unknown=True)
        names = "shadow_nodes", "score_bins", "column_values", "sampled_nodes"
        return np.array([app.metric(f"fewhop_{name}_total") for name in names])

    for _ in range(2):  # The first round may still count the other tests' requests.
        before = counts()
        eventually(lambda before=before: all(counts() > before), pause=0.1)


def test_clients_give_what_a_predictor_does(folder, start_server):
    server = start_server(folder, "--models", "features").ready()
    many = {"candidates": np.array(PRODUCTS), "exclude": {"p001"}, "explain": True, "top_k": 12}

    async def asynchronously(options):
        async with AsyncClient(server.url) as client:
            return await client.predict([ROW, OTHER], at=AT, **options)

    with Client(server.url) as client, Predictor.open(folder) as predictor:
        for options, length in (({}, 10), (many, 12)):
            expected = predictor.predict([ROW, OTHER], at=AT, **options).predictions
            assert len(expected[0].items) == length
            assert client.predict([ROW, OTHER], at=AT, **options).predictions == expected
            found = asyncio.run(asynchronously(options)).predictions
            assert list(map(asdict, found)) == list(map(asdict, expected))


def test_log_gives_each_list_again_and_loses_an_erased_item_or_row(folder, tmp_path):
    log = tmp_path / "log"

    def lines():
        files = LogFolder.open(log).files()
        return [line for file in files for line in decoded(file.read_bytes(), file)]

    def shown(name):
        return json.loads(run("decisions", "show", log, name, "--json"))

    with App(folder, decision_log=log, models=["features"]) as app:
        item = listed(app, name="first")[0]["id"]
        asked = {
            "plain": {"nodes": [ROW, OTHER]},
            "explained": {"explain": True, "top_k": 11, "assume": BASKET},
            "given": {"candidates": [f" {item}", "p117", ROW], "skip_unknown": True},
            "excluded": {"exclude": [item, "p117"]},
        }
        sent = {name: listed(app, name=name, **options) for name, options in asked.items()}
        assert infer(app, "v2").status_code == 200
        sent["v2"] = sent["plain"]
        eventually(lambda: app.metric("fewhop_decisions_total", outcome="logged") == 7)
        assert all(list(each) == ["id", "score"] for line in lines() for each in line["items"])
        app.change(**BASKET)
        for name, items in sent.items():
            decision = shown(name)
            again = decision["reply"]["predictions"][0]["items"]
            assert (decision["reproduced"], ids(again)) == (True, ids(items)), name
            assert all(each["explanation"]["features"] for each in again[:10])
        assert shown("explained")["reply"]["predictions"][0]["items"] == sent["explained"]
        assert f'   1. "{item}" 0.' in run("decisions", "show", log, "plain")

        assert json.loads(run("erase", folder, item, "--table", "products", "--json"))
        assert item not in json.dumps(lines())
        assert shown("given")["request"]["candidates"] == ["p117", ROW]
        assert shown("excluded")["request"]["exclude"] == ["p117"]
        left = shown("plain")
        assert ids(left["reply"]["predictions"][0]["items"]) == ids(sent["plain"])[1:]
        assert (left["reproduced"], "top_k" in left["request"]) == (False, False)

        # A server that has yet to see an erasure still lists the item, but must not log it.
        lagging = listed(app)[0]["id"]
        erase(log, [lagging], app.dispatcher.replica.view.schema, "products")
        assert lagging in ids(listed(app))
        listed(app, exclude=[item])
        eventually(lambda: app.metric("fewhop_decisions_total", outcome="logged") == 10)
        assert not re.search(f"{item}|{lagging}", json.dumps(lines()))
        run("erase", folder, ROW)
        assert [line["id"] for line in lines()] == [OTHER]
        assert ROW not in json.dumps(lines())

"""What a release of fewhop stored opens, whole, in every later one."""

import base64
import json
import shutil
import tarfile
from pathlib import Path
from urllib.parse import unquote

import networkx as nx
import pytest

from fewhop.cli.commands import decisions, graph
from fewhop.core import Predictor
from stored.record import answers, contents
from support.apps import App
from support.graphs import Plain
from support.models import assert_runtimes_agree
from support.replicas import replica_of, write

STORED = Path(__file__).parent / "stored"
ARCHIVES = [f"format-{number}/{name}" for number in (2, 3) for name in ("bank", "shops", "flats")]
ARCHIVES += ["format-4/ledger", "format-4/market"]


@pytest.mark.parametrize("store", ["sqlite", "redis"])
def test_format_1_opens_whole_and_answers_as_it_did(store, tmp_path, request):
    example = shutil.copytree(STORED / "format-1", tmp_path / "example")
    expected, url = json.loads((example / "expected.json").read_text()), None
    if store == "redis":
        url = (redis := request.getfixturevalue("redis")).url
        for key, dump in json.loads((example / "redis.json").read_text()).items():
            redis.client.restore(key, 0, base64.b64decode(dump))

    recorded = nx.Graph(list(map(tuple, expected["edges"])))
    recorded.add_nodes_from(expected["nodes"].items())
    assert Plain.of((replica := replica_of(example / "model", url)).view) == Plain(recorded)
    with Predictor.open(tmp_path / "none" if url else example / "model", store=url) as predictor:
        for model, scores in expected["scores"].items():
            found = [p.scores for p in predictor.predict(expected["ask"], model).predictions]
            assert found == [pytest.approx(each, abs=1e-5) for each in scores]
    assert_runtimes_agree(example / "model")
    assert write(replica, upsert_nodes=[{"id": "today"}]) == 3


@pytest.fixture(params=ARCHIVES)
def example(request, tmp_path):
    with tarfile.open(STORED / f"{request.param}.tar.xz") as archive:
        archive.extractall(tmp_path / "example", filter="data")
    return tmp_path / "example"


@pytest.fixture
def expected(example):
    return json.loads((example / "expected.json").read_text())


def assert_has(found, recorded, place="", tolerance=0.0):
    """Everything that was recorded is there. A later fewhop may add fields to an object."""
    if isinstance(recorded, dict):
        for name, value in recorded.items():
            assert_has(found[name], value, f"{place}.{name}", tolerance)
    elif isinstance(recorded, list):
        for index, pair in enumerate(zip(found, recorded, strict=True)):
            assert_has(*pair, f"{place}[{index}]", tolerance)
    elif isinstance(recorded, float):
        assert found == pytest.approx(recorded, rel=tolerance, abs=tolerance), place
    else:
        assert found == recorded, place


def assert_serves_as_recorded(app, expected):
    assert_has(app.get("/v1/graph"), expected["graph"])
    assert_has(contents(app, expected["contents"]), expected["contents"])
    found = answers(app, expected["requests"], expected["answers"])
    assert_has(found, expected["answers"], tolerance=1e-5)
    refusal = app.http.post("/v1/graph/changes", json=expected["erased_write"])
    assert refusal.json()["error"]["code"] == "erased"


@pytest.mark.parametrize("runtime", ["onnx", "torchscript"])
def test_a_model_folder_and_its_store_answer_as_they_did(example, expected, runtime):
    with App(example / "model", runtime=runtime) as app:
        assert_serves_as_recorded(app, expected)


def test_a_redis_store_answers_as_it_did_before_and_after_compaction(example, expected, redis):
    for dump in (example / "redis").iterdir():
        redis.client.restore(unquote(dump.name), 0, dump.read_bytes())
    with App(example / "no-folder", store=redis.url) as app:
        assert_serves_as_recorded(app, expected)

    graph.compact(example / "no-folder", store=redis.url)
    with App(example / "no-folder", store=redis.url) as app:
        latest = expected["requests"][-1]  # earlier times may read rows that `keep` has dropped
        for model, found in answers(app, [latest], expected["answers"]).items():
            assert_has(found, expected["answers"][model][-len(found) :], tolerance=1e-5)


def test_a_backup_restores_the_graph_and_its_release(example, expected, store_url):
    graph.restore(example / "no-folder", example / "backup.snapshot", store=store_url)
    with App(example / "no-folder", store=store_url) as app:
        assert_serves_as_recorded(app, expected)


def test_a_decision_log_gives_each_decision_again_from_its_evidence(example, expected, capsys):
    for request_id, predictions in expected["decisions"].items():
        decisions.show(example / "decisions", request_id, as_json=True)
        shown = json.loads(capsys.readouterr().out)
        assert shown["reproduced"], shown["notes"]
        assert_has(shown["reply"]["predictions"], predictions)

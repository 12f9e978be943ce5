import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

from fewhop.core.graph.snapshot_file import read_snapshot
from fewhop.core.schema.task import Split
from support.processes import eventually

IDS = [f"acct-{number:04d}" for number in range(600)]
NEW = {"id": "new", "features": {"orders": 3, "device": "ios"}, "neighbors": IDS[:2]}


def scores(reply):
    return [prediction["scores"] for prediction in reply["predictions"]]


def test_reply_has_the_documented_shape(service):
    reply = service.post("/v1/predict", {"nodes": [IDS[5], NEW, IDS[5]], "top_k": 2})
    assert (reply["model"], reply["release"], reply["graph_version"]) == ("genn", 1, 0)
    assert [prediction["id"] for prediction in reply["predictions"]] == [IDS[5], "new", IDS[5]]
    for prediction in reply["predictions"]:
        first, second = prediction["scores"].items()
        assert first == (prediction["label"], prediction["confidence"])
        assert first[1] >= second[1]
    timing = reply["timing_ms"]
    assert 0 < timing["encode"] + timing["network"] <= timing["total"]


@pytest.mark.parametrize("model", ["genn", "teacher"])
def test_service_gives_the_reports_figure(service, trained, model):
    graph = read_snapshot(trained / "graph.snapshot")
    examples = graph.examples()
    rows = np.flatnonzero(examples.split == Split.TEST)
    predictions = service.predict(*graph.table("nodes").ids(rows), model=model)["predictions"]
    truth = [examples.classes[code] for code in examples.codes[rows]]
    right = np.mean([p["label"] == label for p, label in zip(predictions, truth, strict=True)])
    report = json.loads((trained / "releases/1/report.json").read_text())
    assert right == report["models"][model]["test"] > 0.75


@pytest.mark.parametrize("model", ["genn", "teacher"])
def test_node_scores_alike_alone_and_in_a_batch(service, model):
    nodes = [NEW, *IDS[:100], {"neighbors": IDS[:30]}]
    together = scores(service.predict(*nodes, model=model))
    for at in (0, 1, 2, 70, 101):
        (alone,) = scores(service.predict(nodes[at], model=model))
        assert alone == pytest.approx(together[at], abs=1e-5)


def test_inline_nodes_and_assumed_changes_write_nothing(service):
    before = service.get("/v1/graph"), scores(service.predict(IDS[0]))
    assumed = service.predict(IDS[0], NEW, assume={"add_edges": [[IDS[0], n] for n in IDS[:50]]})
    assert scores(assumed)[0] != before[1][0]
    assert (service.get("/v1/graph"), scores(service.predict(IDS[0]))) == before


def test_features_as_a_list_and_by_name_are_the_same(service):
    listed = NEW | {"features": [None, 3, None, None, None, "ios"]}
    assert scores(service.predict(listed)) == scores(service.predict(NEW))


def test_category_that_the_release_lacks_is_reported(service):
    (warning,) = service.predict({"features": {"device": "fridge"}})["warnings"]
    assert '"fridge"' in warning


def test_skip_unknown_lists_the_unknown_and_scores_the_rest(service):
    lossy = NEW | {"neighbors": [*NEW["neighbors"], "gone"]}
    reply = service.predict("nobody", lossy, 17, skip_unknown=True)
    assert sorted(reply["unknown"]) == ["17", "gone", "nobody"]
    assert scores(reply) == scores(service.predict(NEW))


def test_compare_runs_each_model(service):
    reply = service.post("/v1/compare", {"nodes": IDS})
    teacher, genn = (reply["results"][name] for name in ("teacher", "genn"))
    assert scores(genn) == scores(service.predict(*IDS))
    pairs = zip(teacher["predictions"], genn["predictions"], strict=True)
    assert reply["agreement"]["genn"] == np.mean([a["label"] == b["label"] for a, b in pairs])
    assert reply["speedup"]["genn"] == teacher["timing_ms"]["total"] / genn["timing_ms"]["total"]


def test_comparison_leaves_out_the_time_that_the_teacher_was_kept_waiting(
    folder, start_app, monkeypatch
):
    app = start_app(folder)
    runtime = app.dispatcher.releases.only.scorer.models["teacher"].runtime
    run = runtime.run
    monkeypatch.setattr(runtime, "run", lambda inputs: time.sleep(0.3) or run(inputs))
    compared = app.post("/v1/compare", {"nodes": IDS[:1]})["results"]["teacher"]
    served = app.predict(IDS[0], model="teacher")
    assert 0 < compared["timing_ms"]["total"] < 300 <= served["timing_ms"]["total"]


def test_compare_refuses_a_fallback_which_would_agree_with_the_teacher(service):
    body = {"nodes": ["acct-0001"], "fallback": {"below": 1}}
    assert service.http.post("/v1/compare", json=body).status_code == 422


def test_models_describes_the_release(service):
    reply = service.get("/v1/models")
    assert (reply["runtime"], reply["device"], list(reply["models"])) == (
        "onnx",
        "cpu",
        ["teacher", "genn"],
    )
    assert reply["classes"] == ["fraud", "genuine", "reseller"]
    assert reply["schema"][0]["name"] == "age_days"


def test_fallback_gives_the_unsure_nodes_to_the_teacher_and_counts_them(service):
    student, teacher = (service.predict(*IDS, model=m)["predictions"] for m in ("genn", "teacher"))
    below = float(np.median([each["confidence"] for each in student]))
    before = service.metric("fewhop_predicted_nodes_total", model="teacher")
    found = service.predict(*IDS, fallback={"model": "teacher", "below": below})["predictions"]
    expected = [b if a["confidence"] < below else a for a, b in zip(student, teacher, strict=True)]
    assert [(p["model"], p["label"]) for p in found] == [(p["model"], p["label"]) for p in expected]
    assert service.metric("fewhop_predicted_nodes_total", model="teacher") == before + 300


def test_metrics_time_each_model_and_stage(service):
    def counts():
        return [
            service.metric("fewhop_prediction_seconds_count", model=model, stage=stage)
            for model in ("teacher", "genn")
            for stage in ("encode", "network", "total")
        ]

    before = counts()
    service.predict(IDS[0], model="teacher")
    assert np.subtract(counts(), before).tolist() == [1, 1, 1, 0, 0, 0]


def test_slow_teacher_does_not_hold_up_a_student_and_sigterm_drains(folder, start_server):
    server = start_server(folder, "--drain", 2).ready()
    server.change(add_edges=[(a, b) for a in IDS[:150] for b in IDS])
    with ThreadPoolExecutor() as pool:
        teacher = pool.submit(server.predict, *[NEW] * 500, model="teacher")
        eventually(lambda: server.metric("fewhop_queued_requests", queue="teacher"))
        answered = 0
        while not teacher.done() and answered < 20:
            answered += len(server.predict(IDS[0])["predictions"])
        assert not teacher.done()
        if psutil.LINUX:
            threads = psutil.Process(server.process.pid).threads()
            assert len({os.getpriority(os.PRIO_PROCESS, thread.id) for thread in threads}) == 2
        server.signal(signal.SIGTERM)
        eventually(lambda: server.http.get("/readyz").status_code == 503)
        assert server.predict(IDS[0])["predictions"]
        assert len(teacher.result()["predictions"]) == 500
    eventually(lambda: server.process.poll() is not None)
    assert "Traceback" not in server.log

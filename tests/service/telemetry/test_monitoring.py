"""Shadowing, the drift metrics, logs and traces."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from fewhop.core import FewhopError
from fewhop.core.inference.scorer import Scorer
from fewhop.service import create_app
from fewhop.service.engine import dispatch
from fewhop.service.telemetry import logs
from support.processes import eventually

IDS = [f"acct-{number:04d}" for number in range(600)]


def test_shadow_counts_the_agreement_that_compare_finds(folder, service, start_app, monkeypatch):
    monkeypatch.setattr(dispatch, "_LOADED_SHARE", 2)
    results = service.post("/v1/compare", {"nodes": IDS})["results"]
    pairs = list(zip(*(results[name]["predictions"] for name in results), strict=True))
    same = [first["id"] for first, second in pairs if first["label"] == second["label"]]
    other = next(id for id in IDS if id not in same)
    app = start_app(folder, shadow=1)
    app.predict("nobody", same[0], other, *same[1:3], skip_unknown=True)
    eventually(lambda: app.metric("fewhop_shadow_nodes_total") == 4)
    assert app.metric("fewhop_shadow_nodes_total", model="genn", outcome="disagree") == 1
    assert app.metric("fewhop_predicted_nodes_total", model="teacher") == 0


def test_shadow_is_dropped_while_requests_wait(folder, start_app, hold_teacher):
    app, go = start_app(folder, shadow=1), hold_teacher()
    with ThreadPoolExecutor() as pool:
        pool.submit(app.predict, IDS[0], model="teacher")
        eventually(lambda: app.metric("fewhop_queued_requests", queue="teacher"))
        app.predict(IDS[0])
        eventually(lambda: app.metric("fewhop_shadow_dropped_total") == 1)
        go.set()
    assert app.metric("fewhop_shadow_nodes_total") == 0


def test_confidence_and_the_share_of_new_nodes_are_counted(folder, start_app):
    app = start_app(folder)
    app.change(upsert_nodes=[{"id": "later"}])
    replies = [app.predict(node) for node in (IDS[0], {"id": IDS[1]}, "later", {}, {"id": "x"})]
    ages = [app.metric("fewhop_sampled_nodes_total", age=age) for age in ("known", "new")]
    assert ages == [2, 3]
    total = sum(reply["predictions"][0]["confidence"] for reply in replies)
    assert app.metric("fewhop_confidence_sum", model="genn") == pytest.approx(total)


def test_histograms_hold_what_the_replies_say(folder, start_app):
    app = start_app(folder)
    times = [app.predict(*IDS[:n])["timing_ms"]["total"] / 1000 for n in (1, 1, 30, 600)]
    name, labels = "fewhop_prediction_seconds", {"model": "genn", "stage": "total"}
    assert app.metric(f"{name}_sum", **labels) == pytest.approx(sum(times))
    for bound in ("0.001", "0.01", "+Inf"):
        within = sum(time <= float(bound) for time in times)
        assert app.metric(f"{name}_bucket", le=bound, **labels) == within
    assert app.metric("fewhop_request_seconds_sum") > sum(times)


@pytest.mark.parametrize("routed", [False, True])
def test_bug_gives_500_and_a_record_with_the_requests_id(folder, caplog, monkeypatch, routed):
    """With middleware, predictions go through FastAPI's router. It may be mounted too."""
    inner, outer = create_app(folder, models=["genn"]), FastAPI()
    if routed:
        inner.middleware("http")(lambda request, call: call(request))
    outer.mount("/fewhop", inner)
    caplog.handler.setFormatter(logs.configuration("text")["formatters"]["line"]["()"]())
    http, path = TestClient(outer), "/fewhop/v1/models/genn/predict"
    assert http.post(path, json={"nodes": IDS[:1]}).is_success
    assert http.post(path, json={"nodes": ["?"]}).json()["error"]["code"] == "unknown_node"
    monkeypatch.setattr(Scorer, "predict_together", lambda *_: 1 / 0)
    response = http.post(path, json={"nodes": []})
    assert (response.status_code, response.json()["error"]["code"]) == (500, "internal")
    assert f"ERROR [{response.headers['x-request-id']}] A request to /v1/" in caplog.text
    logging.getLogger("fewhop").error("id: %s", "a\n\x1b[2J")
    assert caplog.text.endswith("ERROR id: a\\n\\x1b[2J\n")


def test_trace_continues_the_callers_and_reaches_a_collector(folder, start_server, monkeypatch):
    spans = {}

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
                spans.update({s.name: s for scope in resource.scope_spans for s in scope.spans})
            self.send_response_only(200)
            self.end_headers()

    monkeypatch.delenv("OTEL_EXPORTER_OTLP_ENDPOINT", raising=False)
    with pytest.raises(FewhopError, match="needs a collector"):
        create_app(folder, trace=True)
    with HTTPServer(("127.0.0.1", 0), Collector) as collector:
        threading.Thread(target=collector.serve_forever, args=[0.01], daemon=True).start()
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.server_port}"}
        env |= {"OTEL_BSP_SCHEDULE_DELAY": "10", "no_proxy": "127.0.0.1"}
        server = start_server(folder, "--trace", "--models", "genn", env=env).ready()
        server.post("/v1/predict", {"nodes": IDS[:2]}, traceparent=f"00-{'a' * 32}-{'b' * 16}-01")
        eventually(lambda: len(spans) == 2)
        collector.shutdown()
    request, model = spans["POST /v1/predict"], spans["predict genn"]
    assert (request.trace_id.hex(), model.parent_span_id) == ("a" * 32, request.span_id)
    assert {a.key: a.value.int_value for a in model.attributes}["fewhop.nodes"] == 2

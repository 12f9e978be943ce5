import asyncio
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import numpy as np
import pytest
from fastapi.testclient import TestClient

from fewhop.client import AsyncClient, Client, FewhopError
from fewhop.core import Predictor
from fewhop.service import create_app
from support.processes import eventually, fewhop, free_port


def test_client_and_predictor_agree_on_a_graph_that_changes(folder, start_server):
    nodes = [5, {"features": {"orders": np.float32(2)}, "neighbors": ["5"]}]
    with Predictor.open(folder) as predictor, Client(start_server(folder).ready().url) as client:
        change = {"upsert_nodes": [{"id": 5}], "add_edges": [(np.int64(5), "acct-0001")]}
        version = client.change(**change, idempotency_key="é")
        assert version == client.change(**change, idempotency_key="é") == 1
        options = {"explain": True, "fallback": {"below": 0.9}}
        for model in (None, "teacher"):
            near, far = (
                caller.predict(nodes, model, top_k=2, min_graph_version=version, **options)
                for caller in (predictor, client)
            )
            assert (near.model, near.predictions) == (far.model, far.predictions)


def test_errors_carry_the_services_code(service):
    with pytest.raises(FewhopError, match='no node "nobody"') as caught:
        Client(service.url).predict(["nobody"])
    assert caught.value.code == "unknown_node"


@pytest.mark.parametrize("client", [Client, AsyncClient])
@pytest.mark.parametrize("url", ["127.0.0.1:8000", "http://127.0.0.1:port", ""])
def test_address_that_is_no_url_is_refused_at_once(client, url):
    with pytest.raises(FewhopError, match="must be a URL"):
        client(url)


def test_service_that_is_not_there_is_a_fewhop_error():
    with pytest.raises(FewhopError, match="No answer from"):
        Client(f"http://127.0.0.1:{free_port()}", retries=1).predict(["a"])


@contextmanager
def losing_answers(url, lost):
    """A proxy to `url` that passes each request on, and hangs up on the first few."""
    bodies = []

    class Proxy(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(self.rfile.read(int(self.headers["content-length"])))
            answer = httpx.post(url + self.path, content=bodies[-1], headers=dict(self.headers))
            if len(bodies) > lost:
                self.send_response_only(answer.status_code)
                self.end_headers()
                self.wfile.write(answer.content)

    with HTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}", bodies
        finally:
            proxy.shutdown()


def test_change_whose_answer_is_lost_applies_once_and_reads_wait_for_it(guarded):
    first = guarded.get("/v1/graph")["graph_version"] + 1

    async def use(url):
        async with AsyncClient(url, api_key="write-secret") as client:
            version = await client.change(upsert_nodes=[{"id": "new"}])
            return version, await client.predict(["new"])

    with losing_answers(guarded.url, lost=2) as (url, bodies):
        version, reply = asyncio.run(use(url))
    assert version == reply.graph_version == guarded.get("/v1/graph")["graph_version"] == first
    assert (len(bodies), json.loads(bodies[-1])["min_graph_version"]) == (4, first)


def test_refusal_is_not_sent_again(service):
    with losing_answers(service.url, lost=0) as (url, bodies), pytest.raises(FewhopError):
        Client(url).predict(["nobody"])
    assert len(bodies) == 1


def test_client_reads_any_id_and_outlives_a_restore(folder, start_server):
    server = start_server(folder).ready()
    client, ids = Client(server.url, retries=0), ["..", "a/b?c#d", "%2E", "é\né"]
    client.change(upsert_nodes=[{"id": node} for node in ids])
    assert [client.node(node).id for node in ids] == ids
    fewhop("graph", "restore", folder, folder / "graph.snapshot", "--replace")
    eventually(lambda: server.get("/v1/graph")["graph_version"] == 0)
    assert client.predict(["acct-0001"]).graph_version == 0


def test_app_runs_under_another_asgi_server(folder):
    with TestClient(create_app(folder, models=["genn"])) as http:
        assert http.post("/v1/graph/changes", json={"upsert_nodes": [{"id": "a"}]}).is_success
        assert http.post("/v1/predict", json={"nodes": ["a"]}).json()["graph_version"] == 1
        assert http.post("/v1/compare", json={"nodes": ["a"]}).status_code == 404

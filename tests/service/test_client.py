import numpy as np
import pytest
from fastapi.testclient import TestClient

from fewhop.client import Client, FewhopError
from fewhop.core import Predictor
from fewhop.service import create_app
from support.processes import free_port


def test_client_and_predictor_agree_on_a_graph_that_changes(folder, start_server):
    nodes = [5, {"features": {"orders": np.float32(2)}, "neighbors": ["5"]}]
    with Predictor.open(folder) as predictor, Client(start_server(folder).ready().url) as client:
        change = {"upsert_nodes": [{"id": 5}], "add_edges": [(np.int64(5), "acct-0001")]}
        version = client.change(**change, idempotency_key="é")
        assert version == client.change(**change, idempotency_key="é") == 1
        for model in (None, "teacher"):
            near, far = (
                caller.predict(nodes, model, top_k=2, min_graph_version=version)
                for caller in (predictor, client)
            )
            assert (near.model, near.predictions) == (far.model, far.predictions)


def test_errors_carry_the_services_code(service):
    with pytest.raises(FewhopError, match='no node "nobody"') as caught:
        Client(service.url).predict(["nobody"])
    assert caught.value.code == "unknown_node"


def test_service_that_is_not_there_is_a_fewhop_error():
    with pytest.raises(FewhopError, match="No answer from"):
        Client(f"http://127.0.0.1:{free_port()}").predict(["a"])


def test_app_runs_under_another_asgi_server(folder):
    with TestClient(create_app(folder, models=["genn"])) as http:
        assert http.post("/v1/graph/changes", json={"upsert_nodes": [{"id": "a"}]}).is_success
        assert http.post("/v1/predict", json={"nodes": ["a"]}).json()["graph_version"] == 1
        assert http.post("/v1/compare", json={"nodes": ["a"]}).status_code == 404

import pytest

from fewhop.client import Client
from fewhop.core import ValuePrediction
from fewhop.core.schema.task import Split
from support.models import first_view
from support.processes import eventually

NEW = {"features": {"size": 0}, "neighbors": ["a", "b"]}


def test_written_numbers_move_a_neighbours_value(numbers_folder, start_app):
    app = start_app(numbers_folder)

    def value_beside(label):
        app.change(upsert_nodes=[{"id": each, "label": label} for each in "ab"])
        (found,) = app.predict(NEW, model="context", explain=True)["predictions"]
        assert [each["label"] for each in found["explanation"]["neighbors"]] == [label] * 2
        assert found.keys() == {"id", "value", "interval", "model", "explanation", "embedding"}
        return found["value"]

    assert value_beside(-20.1) + 50 < value_beside(300)
    assert app.get("/v1/graph/nodes/a")["label"] == 300
    for label in ("many", 1e39, True, ["1"]):
        refused = app.http.post(
            "/v1/graph/changes", json={"upsert_nodes": [{"id": "a", "label": label}]}
        )
        assert refused.status_code == 422
        assert "upsert_nodes[0].label" in refused.json()["error"]["message"]
    app.change(upsert_nodes=[{"id": "a", "label": "nan"}])  # In a file too, that is a gap.
    assert app.get("/v1/graph/nodes/a")["label"] is None


def test_a_graph_of_classes_refuses_a_fraction(folder, start_app):
    change = {"upsert_nodes": [{"id": "a", "label": 1.5}]}
    refused = start_app(folder).http.post("/v1/graph/changes", json=change)
    assert refused.status_code == 422
    assert 'label: class "1.5" does not exist' in refused.json()["error"]["message"]


def test_every_route_gives_the_same_numbers(numbers_folder, start_server):
    server, ids = start_server(numbers_folder, "--shadow", 1).ready(), ["shop-0001", "shop-0040"]
    with Client(server.url) as client:
        found = client.predict(ids).predictions
    assert all(isinstance(each, ValuePrediction) for each in found)
    with pytest.raises(AttributeError, match="Read `value`"):
        _ = found[0].label

    inputs = [{"name": "node_ids", "datatype": "BYTES", "shape": [2], "data": ids}]
    value, interval = server.post("/v2/models/default/infer", {"inputs": inputs})["outputs"]
    assert value["data"] == [each.value for each in found]
    assert interval["data"] == [end for each in found for end in each.interval]
    described = server.get("/v2/models/default")["outputs"]
    assert [each["name"] for each in described] == [value["name"], interval["name"]]

    models = server.get("/v1/models")
    assert (models["kind"], models["metric"]) == ("regression", "r2")
    states = first_view(numbers_folder).snapshot.examples().split
    test = [f"shop-{at:04}" for at, state in enumerate(states) if state == Split.TEST]
    agreement = server.post("/v1/compare", {"nodes": test})["agreement"]
    assert agreement["context"] == pytest.approx(models["models"]["context"]["agreement"], abs=0.01)

    refused = server.http.post("/v1/predict", json={"nodes": ids, "fallback": {"below": 0.5}})
    assert (refused.status_code, "predicts numbers" in refused.text) == (422, True)

    def counted():
        server.predict("shop-0001", model="context")
        names = "fewhop_shadow_nodes_total", "fewhop_interval_width_ratio_count"
        return all(server.metric(name, model="context") for name in names)

    eventually(counted)

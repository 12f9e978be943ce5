import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

KNOWN = "acct-0001"


def refusal(service, path, body, **options):
    content = body if isinstance(body, bytes) else json.dumps(body)
    response = service.http.post(path, content=content, **options)
    return response.status_code, response.json()["error"]["message"]


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ({"nodes": [KNOWN, "nobody"]}, 404, 'nodes[1]: the graph has no node "nobody"'),
        (
            {"nodes": [{"neighbors": [KNOWN, 5]}]},
            404,
            'nodes[0].neighbors[1]: the graph has no node "5"',
        ),
        ({"nodes": [{"features": [1, 2]}]}, 422, "has 2 features, but the graph has 6"),
        ({"nodes": [{"features": {"orders": float("inf")}}]}, 422, '"orders" must be a finite'),
        ({"nodes": [{"features": {"orders": 1e39}}]}, 422, "must be a finite number"),
        ({"nodes": [{"features": {"device": [1.5]}}]}, 422, '"device" must be text'),
        ({"nodes": [{"features": {"email_verified": "maybe"}}]}, 422, "must be true or false"),
        ({"nodes": [{"neighbours": []}]}, 422, "nodes[0].neighbours: there is no such field"),
        ({"nodes": [{"edge_features": [[1]]}]}, 422, "nodes[0]: edge_features has 1 items, but"),
        (
            {"nodes": [{"neighbors": [KNOWN], "edge_features": [[1]]}]},
            422,
            "nodes[0].edge_features[0]: this graph has no edge features",
        ),
        ({"nodes": [1.5]}, 422, "nodes[0]: must be text or an integer"),
        ({"nodes": ["x" * 513]}, 422, "1 to 512 characters"),
        ({"nodes": KNOWN}, 422, "nodes: "),
        ({"nodes": [KNOWN], "top_k": 0}, 422, "top_k: "),
        ({"nodes": [], "assume": {"add_edges": [[KNOWN, "x"]]}}, 404, "assume.add_edges[0]"),
        ({}, 422, "nodes: this field is required"),
        ([KNOWN], 422, "must be a JSON object"),
        (b"", 422, "not valid JSON"),
        (b'{"nodes": ["\xff"]}', 422, "not valid JSON"),
        (b'{"nodes": ["\\ud800"]}', 422, "not valid JSON"),
        (b'{"nodes": ' + b"[" * 100_000, 422, "nested too deeply"),
        ({"nodes": [KNOWN] * 1001}, 413, "1,001 nodes, and the limit is 1,000"),
        ({"nodes": [{"neighbors": [1] * 100_001}]}, 413, "100,001 neighbours"),
        (b" " * (16 * 2**20 + 1), 413, "bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_prediction_gets_an_error_that_names_the_cause(service, body, status, message):
    found = refusal(service, "/v1/predict", body)
    assert found[0] == status
    assert message in found[1]


@pytest.mark.parametrize(
    ("part", "status", "message"),
    [
        (
            {"add_edges": [[KNOWN, "fine"], [KNOWN, "x"]]},
            404,
            'add_edges[1]: the graph has no node "x"',
        ),
        ({"add_edges": [[KNOWN]]}, 422, "add_edges[0]: an edge must be a list of two"),
        ({"add_edges": [[KNOWN, "fine", [1]]]}, 422, "add_edges[0]: this graph has no edge feat"),
        ({"remove_edges": [[KNOWN, "fine", [1]]]}, 422, "remove_edges[0]: an edge must be a list"),
        ({"remove_nodes": [KNOWN, None]}, 422, "remove_nodes[1]: "),
        ({"upsert_nodes": [{"id": "a"}, {"label": "b"}]}, 422, "upsert_nodes[1].id: "),
        (
            {"upsert_nodes": [{"id": "a", "features": {"orders": "x"}}]},
            422,
            "upsert_nodes[0].features",
        ),
        ({"add_edge": []}, 422, "add_edge: there is no such field"),
        ({"remove_nodes": [1] * 100_000}, 413, "the limit is 100,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_change_names_the_item_and_changes_nothing(service, part, status, message):
    found = refusal(service, "/v1/graph/changes", {"upsert_nodes": [{"id": "fine"}], **part})
    assert found[0] == status
    assert message in found[1]
    assert service.get("/v1/graph")["graph_version"] == 0
    assert service.http.get("/v1/graph/nodes/fine").status_code == 404


@pytest.mark.parametrize(
    ("path", "body", "key"),
    [
        (
            "/v1/graph/changes",
            '{"remove_nodes": ["a"], "remove_nodes": []}',
            "remove_nodes",
        ),
        ("/v1/graph/changes", '{"upsert_nodes": [{"id": "a", "i\\u0064": "b"}]}', "id"),
        ("/v1/predict", '{"nodes": [{"features": {"orders": 1, "orders": 2}}]}', "orders"),
        ("/v2/models/genn/infer", '{"inputs": [], "inputs": []}', "inputs"),
    ],
)
def test_repeated_key_is_refused_and_named(service, path, body, key):
    response = service.http.post(path, content=body)
    assert response.status_code in (400, 422)
    assert f'key \\"{key}\\" twice' in response.text


def test_chunked_body_is_held_to_the_limit(service):
    response = service.http.post("/v1/predict", content=(b" " * 2**20 for _ in range(17)))
    assert response.status_code == 413


def test_unknown_model_is_named_with_the_choices_and_not_in_the_metrics(service):
    status, message = refusal(service, "/v1/models/made-up/predict", {"nodes": []})
    assert (status, "teacher, genn" in message) == (404, True)
    assert "made-up" not in service.http.get("/metrics").text


@pytest.mark.parametrize(
    ("path", "status"),
    [("/v1/none", 404), ("/v1/predict", 405), (f"/v1/graph/nodes/{KNOWN}?limit=x", 422)],
)
def test_routing_errors_have_the_same_shape(service, path, status):
    response = service.http.get(path)
    assert (response.status_code, set(response.json()["error"])) == (status, {"code", "message"})


WORDS = st.sampled_from([KNOWN, "", "id", "features", "neighbors", "orders", "device", "label"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3) | WORDS,
    lambda inner: st.lists(inner, max_size=6) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=8,
)
NODE = st.fixed_dictionaries({}, optional=dict.fromkeys(["id", "features", "neighbors"], JSON))
ASSUMED = st.dictionaries(
    st.sampled_from(["upsert_nodes", "add_edges", "remove_nodes"]),
    st.lists(NODE | JSON, max_size=2),
)
REQUEST = st.fixed_dictionaries(
    {"nodes": st.lists(NODE | JSON, max_size=2)},
    optional={"top_k": st.integers(), "skip_unknown": st.booleans(), "assume": ASSUMED},
)


@settings(max_examples=150)
@given(REQUEST)
def test_no_input_gives_500(service, body):
    assert service.http.post("/v1/compare", content=json.dumps(body)).status_code in (200, 404, 422)


@pytest.mark.parametrize(
    ("method", "target", "message"),
    [
        ("POST", "/v1/predict?min_graph_version=9", 'unknown parameter "min_graph_version"'),
        ("POST", "/v1/graph/changes?dry_run=1", "This route takes none"),
        ("GET", "/v1/graph/nodes/acct-0001?Limit=1", "Choose from: offset, limit"),
        ("GET", "/v1/graph/nodes/acct-0001?limit=1&limit=2", '"limit" twice'),
    ],
)
def test_query_that_a_route_would_ignore_is_refused(service, method, target, message):
    reply = service.http.request(method, target, json={} if method == "POST" else None)
    assert reply.status_code == 422
    assert message in reply.json()["error"]["message"]

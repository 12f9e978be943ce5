import json
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fewhop.client import Client
from fewhop.core import FewhopError
from fewhop.core.schema.columns import FeatureSchema
from fewhop.core.schema.graph import GraphSchema
from fewhop.service.parsing import parse_change
from support.graphs import trained_with_edge_features
from support.processes import Server

A, B, C = (f"acct-{number:04d}" for number in range(3))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    place = tmp_path_factory.mktemp("edges")
    # Other modules use the same folder, which then remembers their stores.
    shared, remembered = trained_with_edge_features(tmp_path_factory), "stores.json"
    folder = shutil.copytree(shared, place / "model", ignore=shutil.ignore_patterns(remembered))
    with Server(place / "log", folder) as started:
        yield started.ready()


def test_written_values_are_read_back_with_each_page_of_neighbours(server):
    assert server.get("/v1/models")["edge_columns"] == ["e0", "e1"]
    with Client(server.url) as client:
        edges = [("n", A, [0.1, 2]), ("n", B, {"e1": 3}), ("n", C)]
        client.change(upsert_nodes=[{"id": "n"}], add_edges=edges)
        client.change(add_edges=[(A, "n", {"e1": None}), (B, "n")])
        pages = [client.node("n", offset=offset, limit=2) for offset in (0, 2, 4)]
    found = {n: v for p in pages for n, v in zip(p.neighbors, p.edge_features, strict=True)}
    assert found == {
        A: {"e0": 0.1, "e1": None},
        B: {"e0": None, "e1": 3},
        C: {"e0": None, "e1": None},
    }


def test_graph_without_edge_features_says_so(service):
    assert service.get("/v1/models")["edge_columns"] == []
    assert service.get(f"/v1/graph/nodes/{A}")["edge_features"] is None


def test_edge_values_count_towards_the_limit_of_a_change():
    features = FeatureSchema(columns=(), edge_columns=tuple(map(str, range(1000))))
    schema = GraphSchema.of_plain_graph(features, "classification")
    with pytest.raises(FewhopError, match="25,001,000 values"):
        parse_change(json.dumps({"add_edges": [[A, B]] * 25_001}).encode(), schema)


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=2),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["e0", "e1", ""]), inner)
    ),
    max_leaves=4,
)


@settings(max_examples=200)
@given(VALUES)
def test_any_value_is_taken_or_refused_by_name(server, values):
    change = {"add_edges": [[A, B], [A, C, values]]}
    inline = {"neighbors": [A, B], "edge_features": [None, values]}
    statuses = set()
    for path, body, place in (
        ("/v1/graph/changes", change, "add_edges[1]: "),
        ("/v1/predict", {"nodes": [A], "assume": change}, "assume.add_edges[1]: "),
        ("/v1/predict", {"nodes": [inline]}, "nodes[0].edge_features[1]: "),
    ):
        response = server.http.post(path, content=json.dumps(body))
        statuses.add(response.status_code)
        assert response.is_success or response.json()["error"]["message"].startswith(place)
    assert statuses in ({200}, {422})

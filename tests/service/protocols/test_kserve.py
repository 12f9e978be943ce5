"""Triton's own client, as it comes."""

import gzip
import json

import numpy as np
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException

IDS = ["acct-0007", "acct-0001", "acct-0007"]
INFER = "/v2/models/genn/infer"


def connected(server):
    return triton.InferenceServerClient(server.url.removeprefix("http://"))


@pytest.fixture
def client(service):
    with connected(service) as client:
        yield client


def tensor(ids, datatype="BYTES", binary=True):
    ids = np.array(ids, object if datatype == "BYTES" else datatype.lower())
    return [triton.InferInput("node_ids", ids.shape, datatype).set_data_from_numpy(ids, binary)]


def test_health_and_metadata(client):
    assert client.is_server_live() is client.is_server_ready() is True
    ready = [client.is_model_ready(*m) for m in (["genn"], ["genn", "1"], ["genn", "2"], ["x"])]
    assert ready == [True, True, False, False]
    assert client.get_server_metadata()["extensions"] == ["binary_tensor_data"]
    assert client.get_model_metadata("teacher", "1")["outputs"][2]["shape"] == [-1, 3]


@pytest.mark.parametrize(
    ("model", "binary", "options"),
    [
        ("genn", True, {}),
        ("genn", False, {"model_version": "1", "timeout": 60_000_000, "priority": 1}),
        ("teacher", True, {"request_compression_algorithm": "gzip"}),
        ("teacher", False, {"request_compression_algorithm": "deflate"}),
    ],
)
def test_predictions_are_those_of_the_native_route(service, client, model, binary, options):
    names = "scores", "labels", "confidence"
    wanted = None if binary else [triton.InferRequestedOutput(name, False) for name in names]
    result = client.infer(model, tensor(IDS, binary=binary), outputs=wanted, **options)
    native = service.predict(*IDS, model=model)["predictions"]
    classes = client.get_model_metadata(model)["classes"]
    scores, labels, confidence = map(result.as_numpy, names)
    assert labels.astype(str).tolist() == [each["label"] for each in native]
    assert confidence.tolist() == [each["confidence"] for each in native]
    assert scores.tolist() == [[each["scores"][name] for name in classes] for each in native]


def test_integer_and_unicode_ids_with_a_key_and_mixed_outputs(guarded):
    version = guarded.change(upsert_nodes=[{"id": 12}, {"id": "é\0😀"}])
    wanted = [triton.InferRequestedOutput("labels", False), triton.InferRequestedOutput("scores")]
    key = {"Authorization": "Bearer read-secret"}  # which the client would add its own to
    with connected(guarded) as client:
        for ids in (tensor([[12]], "INT64"), tensor([12], "UINT8", False), tensor(["é\0😀"])):
            result = client.infer("genn", ids, outputs=wanted, request_id="r", headers={**key})
            reply = result.get_response()
            assert (reply["id"], reply["parameters"]) == ("r", {"graph_version": version})
            assert result.as_numpy("scores").sum() == pytest.approx(1)
        assert client.infer("default", tensor([]), headers=key).as_numpy("scores").shape == (0, 3)
        with pytest.raises(InferenceServerException, match="needs a key"):
            client.infer("genn", tensor([12]))


@pytest.mark.parametrize(
    ("ids", "output", "status", "message"),
    [
        (tensor(["nobody"]), "labels", "404", 'no node "nobody"'),
        (tensor(IDS), "logits", "400", 'no "logits"'),
        (tensor([True], "BOOL"), "labels", "400", "BYTES or integers"),
        (tensor([b"\xff"]), "labels", "400", "must be UTF-8"),
        (tensor(IDS * 400), "labels", "413", "1,200 nodes"),
    ],
)
def test_errors_reach_the_client_in_words(client, ids, output, status, message):
    with pytest.raises(InferenceServerException, match=message) as caught:
        client.infer("genn", ids, outputs=[triton.InferRequestedOutput(output)])
    assert caught.value.status() == status


@pytest.mark.parametrize(
    "binary", [b"", b"\1", b"\xff\xff\xff\xffa", b"\1\0\0\0a\1\0\0\0b", b"\0" * 100_000], ids=len
)
def test_binary_data_that_does_not_match_its_shape_is_refused(service, binary):
    described = {"name": "x", "shape": [1], "datatype": "BYTES"}
    text = json.dumps({"inputs": [described | {"parameters": {"binary_data_size": len(binary)}}]})
    for length in (len(text), len(text) + len(binary) + 1, -1):
        headers = {"Inference-Header-Content-Length": str(length)}
        response = service.http.post(INFER, content=text.encode() + binary, headers=headers)
        assert (response.status_code, type(response.json()["error"])) == (400, str)


INPUT = {"name": "node_ids", "shape": [1], "datatype": "BYTES", "data": IDS[:1]}
OUTPUT = {"name": "labels"}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"parameters": {"At": "2026-01-01"}}, 'parameters: there is no "At". Choose from: '),
        ({"parameters": {"asume": "{}"}}, "at, assume"),
        ({"assume": {}}, 'there is no "assume"'),
        ({"model_name": "teacher"}, 'but the path names "genn"'),
        ({"inputs": [INPUT | {"at": 0}]}, 'inputs[0]: there is no "at"'),
        ({"inputs": [INPUT | {"parameters": {"at": 0}}]}, "inputs[0].parameters: there is no"),
        ({"inputs": [INPUT | {"parameters": {"content_type": "base64"}}]}, "content_type"),
        ({"outputs": [OUTPUT | {"top_k": 1}]}, 'outputs[0]: there is no "top_k"'),
        ({"outputs": [OUTPUT | {"parameters": {"binary": True}}]}, "outputs[0].parameters: "),
    ],
)
def test_what_would_be_ignored_is_refused_at_every_level(service, fields, message):
    response = service.http.post(INFER, json={"inputs": [INPUT]} | fields)
    assert response.status_code == 400
    assert message in response.json()["error"]


def test_extensions_of_triton_that_are_missing_are_refused_by_name(client):
    shared = triton.InferRequestedOutput("scores")
    shared.set_shared_memory("region", 12)
    calls = {
        "classification": {"outputs": [triton.InferRequestedOutput("scores", class_count=2)]},
        "shared_memory_region": {"outputs": [shared]},
        "sequence_id": {"sequence_id": 7, "sequence_start": True},
    }
    for name, options in calls.items():
        with pytest.raises(InferenceServerException, match=f'"{name}" is not supported'):
            client.infer("genn", tensor(IDS), **options)


def test_what_the_clients_of_kserve_and_mlserver_add_changes_nothing(service):
    text = {"parameters": {"content_type": "str"}}
    added = {"model_name": "genn", "inputs": [INPUT | text], "outputs": [OUTPUT | text]} | text
    plain = service.post(INFER, {"inputs": [INPUT], "outputs": [OUTPUT]})
    assert service.post(INFER, added) == plain


def test_binary_data_beside_json_data_is_refused(service):
    text = json.dumps({"inputs": [INPUT]}).encode()
    headers = {"Inference-Header-Content-Length": str(len(text))}
    response = service.http.post(INFER, content=text + b"\1\0\0\0a", headers=headers)
    assert "Send one of them" in response.json()["error"]


@pytest.mark.parametrize(("encoding", "status"), [("GZIP", 200), ("zstd", 415)])
def test_encoding_is_read_in_any_case_and_an_unknown_one_is_refused(service, encoding, status):
    body = gzip.compress(json.dumps({"inputs": [INPUT]}).encode())
    response = service.http.post(INFER, content=body, headers={"Content-Encoding": encoding})
    assert response.status_code == status


def test_compressed_body_is_held_to_the_limit(service):
    body = gzip.compress(b" " * (17 << 20), 1)
    response = service.http.post(INFER, content=body, headers={"Content-Encoding": "gzip"})
    assert response.status_code == 413

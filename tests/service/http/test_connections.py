"""Requests on a plain socket, to a server in this process so that its limits can be shortened."""

import gzip
import json
import shutil
import socket
import threading
import time
import zlib
from contextlib import contextmanager, suppress
from dataclasses import replace
from http.client import parse_headers

import httpx
import pytest
import uvicorn
from fastapi.testclient import TestClient
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from fewhop.core.inference.scorer import Scorer
from fewhop.service import create_app
from fewhop.service.engine.shadow import Shadow
from fewhop.service.http import connection
from support.processes import eventually

KNOWN = "acct-0001"
KEY = {"Authorization": "Bearer secret"}


@contextmanager
def serving(folder):
    app, listener = create_app(folder, api_key="secret"), socket.create_server(("127.0.0.1", 0))
    options = {"log_config": None, "server_header": False, "proxy_headers": False}
    server = uvicorn.Server(uvicorn.Config(app, http=connection.Connection, **options))
    thread = threading.Thread(target=server.run, args=[[listener]])
    thread.start()
    eventually(lambda: server.started)
    server.address = listener.getsockname()
    yield server
    server.should_exit = True
    thread.join()


@pytest.fixture(scope="module")
def server(trained, tmp_path_factory):
    """For the tests that store nothing."""
    folder = shutil.copytree(trained, tmp_path_factory.mktemp("connections") / "model")
    with serving(folder) as server:
        yield server


@pytest.fixture(scope="module")
def writable(trained, tmp_path_factory):
    folder = shutil.copytree(trained, tmp_path_factory.mktemp("writable") / "model")
    with serving(folder) as server:
        yield server


@pytest.fixture(scope="module")
def elsewhere(trained, tmp_path_factory):
    """The same app under another ASGI server."""
    folder = shutil.copytree(trained, tmp_path_factory.mktemp("elsewhere") / "model")
    with TestClient(create_app(folder, api_key="secret")) as http:
        yield http


@contextmanager
def connected(server):
    with socket.create_connection(server.address, 60) as caller, caller.makefile("rb") as stream:
        caller.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        yield caller, stream


def wire(body, path="/v1/predict", headers=KEY, chunk=None):
    if chunk:
        parts = [body[at : at + chunk] for at in range(0, len(body), chunk)]
        body = b"".join(b"%x\r\n%b\r\n" % (len(part), part) for part in [*parts, b""])
    headers = headers | (
        {"Transfer-Encoding": "chunked"} if chunk else {"Content-Length": len(body)}
    )
    lines = [f"POST {path} HTTP/1.1", "Host: x", *(f"{k}: {v}" for k, v in headers.items())]
    return "\r\n".join([*lines, "", ""]).encode() + body


def asking(*nodes, **fields):
    return json.dumps({"nodes": nodes, **fields}).encode()


def reply(stream):
    status = int(stream.readline().split()[1])
    headers = {name.lower(): value for name, value in parse_headers(stream).items()}
    return status, headers, json.loads(stream.read(int(headers["content-length"])))


def timeless(status, headers, body):
    kept = {k: v for k, v in headers.items() if k not in ("date", "content-length")}
    return status, kept, {k: v for k, v in body.items() if k != "timing_ms"}


NODE = st.sampled_from(
    [KNOWN, KNOWN, "acct-0002", "nobody", 1.5, {"neighbors": [KNOWN]}, {"features": {"ordres": 1}}]
)
OPTIONS = {
    "top_k": st.integers(0, 3),
    "explain": st.booleans(),
    "skip_unknown": st.booleans(),
    "fallback": st.just({"below": 1}),
    "assume": st.just({"add_edges": [[KNOWN, "acct-0002"]]}),
}
BODIES = st.fixed_dictionaries({"nodes": st.lists(NODE, max_size=3)}, optional=OPTIONS)
PATHS = ["/v1/predict"] * 4 + [f"/v1/models/{m}/predict" for m in ("genn", "teacher", "none")]
HEADERS = [KEY] * 6 + [{}, KEY | {"Deadline-Ms": "0"}, KEY | {"Deadline-Ms": "60000"}]
REQUESTS = st.tuples(
    BODIES.map(lambda body: json.dumps(body).encode()) | st.binary(max_size=4),
    st.sampled_from(
        [*PATHS, "/v1/%70redict", "/v1/predict?a", "/v1/none", "/v2/models/genn/infer"]
    ),
    st.sampled_from(HEADERS),
    st.sampled_from([None, None, 1, 30]),
)


@given(st.lists(REQUESTS, min_size=1, max_size=4), st.data())
def test_both_ways_answer_alike_and_in_order_however_the_bytes_come(
    server, elsewhere, requests, data
):
    stream_bytes, expected = b"", []
    for number, (body, path, headers, chunk) in enumerate(requests):
        headers = headers | {"X-Request-Id": f"r{number}"}
        stream_bytes += wire(body, path, headers, chunk)
        response = elsewhere.post(path, content=body, headers=headers)
        expected.append(timeless(response.status_code, response.headers, response.json()))
    cuts = sorted(data.draw(st.sets(st.integers(1, len(stream_bytes) - 1), max_size=3)))
    with connected(server) as (caller, stream):
        for start, stop in zip([0, *cuts], [*cuts, None], strict=True):
            caller.sendall(stream_bytes[start:stop])
            time.sleep(0.002)
        assert [timeless(*reply(stream)) for _ in requests] == expected


@given(st.lists(REQUESTS, min_size=1, max_size=3), st.integers(0, 9))
def test_head_that_was_seen_before_is_answered_as_it_was_then(server, requests, cut):
    def answer():
        status, headers, body = timeless(*reply(stream))
        ids.append(headers.pop("x-request-id"))
        return status, headers, body

    ids = []
    with connected(server) as (caller, stream):
        for request in requests:
            server.config.app.admission.heads.clear()
            caller.sendall(sent := wire(*request))
            first = answer()
            caller.sendall(sent)
            assert answer() == first
            caller.sendall(sent * 2)
            assert [answer(), answer()] == [first] * 2
            caller.sendall(sent[: len(sent) - cut])
            time.sleep(0.002)
            caller.sendall(sent[len(sent) - cut :])
            assert answer() == first
    assert len(set(ids)) == len(ids)


def test_head_that_was_seen_before_is_not_parsed_again_unless_it_is_in_a_body(server, monkeypatch):
    inner = wire(asking(KNOWN))
    with connected(server) as (caller, stream):
        caller.sendall(inner)
        assert reply(stream)[0] == 200
        caller.sendall(wire(inner).removesuffix(inner))
        time.sleep(0.05)
        caller.sendall(inner)
        assert reply(stream)[2]["error"]["code"] == "invalid_json"
        monkeypatch.delattr(connection.Connection, "_feed")
        caller.sendall(wire(asking("acct-0002")))
        assert reply(stream)[2]["predictions"][0]["id"] == "acct-0002"


def test_plain_prediction_needs_no_task_even_a_byte_at_a_time(server, monkeypatch):
    monkeypatch.delattr(connection.Connection, "spawn")
    with connected(server) as (caller, stream):
        for byte in wire(asking(KNOWN, {}), headers=KEY | {"Connection": "close"}):
            caller.sendall(bytes([byte]))
            time.sleep(0.0005)
        status, headers, body = reply(stream)
        assert (status, headers["connection"], stream.read()) == (200, "close", b"")
    assert [each["id"] for each in body["predictions"]] == [KNOWN, None]


@pytest.mark.parametrize("chunk", [None, 7], ids=["short", "long"])
def test_each_way_is_counted_and_shadowed_and_keeps_to_the_limits(server, monkeypatch, chunk):
    dispatcher, offered = server.config.app.dispatcher, []
    monkeypatch.setattr(dispatcher, "settings", replace(dispatcher.settings, shadow=1))
    monkeypatch.setattr(Shadow, "offer", lambda *given: offered.append(given[-1].model))

    def counts():
        url = "http://{}:{}/metrics".format(*server.address)
        text = httpx.get(url, headers=KEY, trust_env=False).text
        samples = [s for family in text_string_to_metric_families(text) for s in family.samples]
        names = "request_seconds_count", "predicted_nodes_total", "errors_total"
        return [sum(s.value for s in samples if s.name == f"fewhop_{name}") for name in names]

    before = counts()
    with connected(server) as (caller, stream):
        caller.sendall(wire(asking(KNOWN, {}), chunk=chunk))
        caller.sendall(wire(asking(*[1] * 1_001), chunk=chunk))
        caller.sendall(wire(asking(KNOWN), headers={}, chunk=chunk))
        assert [reply(stream)[0] for _ in range(3)] == [200, 413, 401]
    assert [now - then for now, then in zip(counts(), before, strict=True)] == [1, 2, 2]
    assert offered == ["genn"]


def test_requests_of_one_turn_share_a_batch_and_a_bad_one_spoils_no_other(server, monkeypatch):
    together, sizes, go = Scorer.predict_together, [], threading.Event()

    def watched(self, asked, name):
        sizes.append(len(asked))
        go.wait(30)
        if any("acct-0013" in request.nodes for _, request in asked):
            raise RuntimeError("a bug")
        return together(self, asked, name)

    def statuses(nodes):
        """The event loop is held in a first request while these arrive."""
        sizes.clear()
        go.clear()
        eventually(lambda: not server.server_state.connections)  # an earlier test's
        callers = [socket.create_connection(server.address, 60) for _ in [KNOWN, *nodes]]
        eventually(lambda: len(server.server_state.connections) == len(callers))
        for caller, node in zip(callers, [KNOWN, *nodes], strict=True):
            caller.sendall(wire(asking(node)))
            eventually(lambda: sizes)
        go.set()
        found = [reply(caller.makefile("rb"))[0] for caller in callers]
        for caller in callers:
            caller.close()
        eventually(lambda: not server.server_state.connections)
        return found[1:]

    monkeypatch.setattr(Scorer, "predict_together", watched)
    assert statuses([KNOWN, "nobody", {"neighbors": [KNOWN]}]) == [200, 404, 200]
    assert sizes == [1, 3]
    assert statuses([KNOWN, "acct-0013", "acct-0002"]) == [200, 500, 200]


@pytest.mark.parametrize("chunk", [None, 7])
def test_offer_of_http2_is_declined_and_the_body_is_kept(server, chunk):
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAMA"}
    with connected(server) as (caller, stream):
        caller.sendall(2 * wire(asking(KNOWN), headers=KEY | offer, chunk=chunk))
        assert [reply(stream)[2]["predictions"][0]["id"] for _ in range(2)] == [KNOWN] * 2


def test_caller_that_expects_100_is_told_to_continue(server):
    head, body = wire(asking(KNOWN), headers=KEY | {"Expect": "100-continue"}).split(b"\r\n\r\n")
    with connected(server) as (caller, stream):
        caller.sendall(head + b"\r\n\r\n")
        assert stream.readline() + stream.readline() == b"HTTP/1.1 100 Continue\r\n\r\n"
        caller.sendall(body)
        assert reply(stream)[0] == 200


def test_http_1_0_is_not_told_to_continue_and_needs_no_host(server):
    sent = wire(asking(KNOWN), headers=KEY | {"Expect": "100-continue"})
    head, body = sent.replace(b"HTTP/1.1\r\nHost: x", b"HTTP/1.0").split(b"\r\n\r\n")
    with connected(server) as (caller, stream):
        caller.sendall(head + b"\r\n\r\n")
        time.sleep(0.05)
        caller.sendall(body)
        assert (reply(stream)[0], stream.read()) == (200, b"")


@pytest.mark.parametrize("chunk", [None, 7], ids=["short", "long"])
@pytest.mark.parametrize(
    ("rest", "last"), [(b"", []), (b"POST /v1/pre", [400]), (b"\x16 hello", [400])]
)
def test_caller_that_half_closes_gets_every_reply_and_then_the_end(writable, chunk, rest, last):
    change = json.dumps({"upsert_nodes": [{"id": f"half-{chunk}-{len(rest)}"}]}).encode()
    requests = wire(change, "/v1/graph/changes", chunk=chunk) + wire(asking(KNOWN), chunk=chunk)
    with connected(writable) as (caller, stream):
        caller.sendall(requests + rest)
        caller.shutdown(socket.SHUT_WR)
        assert [reply(stream)[0] for _ in range(2 + len(last))] == [200, 200, *last]
        assert stream.read() == b""
    eventually(lambda: not writable.server_state.connections, seconds=20)


@pytest.mark.parametrize("chunk", [None, 7], ids=["short", "long"])
def test_half_close_is_answered_on_the_event_loop_of_fewhop_serve_too(service, chunk):
    url = httpx.URL(service.url)
    with socket.create_connection((url.host, url.port), 60) as caller:
        caller.sendall(60 * wire(asking(KNOWN), "/v1/models/teacher/predict", chunk=chunk))
        caller.shutdown(socket.SHUT_WR)
        with caller.makefile("rb") as stream:
            assert [reply(stream)[0] for _ in range(60)] == [200] * 60
            assert stream.read() == b""


@pytest.mark.parametrize("chunk", [None, 7], ids=["short", "long"])
def test_change_that_is_cut_short_by_a_half_close_is_refused_and_not_stored(writable, chunk):
    change = b'{"upsert_nodes": [{"id": "cut-short"}]}' + b" " * 20
    with connected(writable) as (caller, stream):
        caller.sendall(wire(change, "/v1/graph/changes", chunk=chunk)[:-10])
        time.sleep(0.05)
        caller.shutdown(socket.SHUT_WR)
        assert (reply(stream)[2]["error"]["code"], stream.read()) == ("disconnected", b"")
    with connected(writable) as (caller, stream):
        caller.sendall(wire(asking("cut-short")))
        assert reply(stream)[0] == 404


@pytest.mark.parametrize("chunk", [None, 7], ids=["short", "long"])
@pytest.mark.parametrize(
    ("lines", "status"),
    [
        (b"", 400),
        (b"Host: x\r\nhost: x\r\n", 400),
        (b"Host: x y\r\n", 400),
        (b"Host: x@localhost\r\n", 400),
        (b"Host: x\r\nDeadline-Ms: 0\r\nDeadline-Ms: 60000\r\n", 400),
        (b"Host: x\r\nAuthorization: Bearer other\r\n", 400),
        (b"Host: [::1]:8000\r\nAccept: a/b\r\nAccept: c/d\r\n", 200),
        (b"Host:\r\n", 200),
    ],
)
def test_request_needs_one_host_and_no_header_that_is_ambiguous(server, chunk, lines, status):
    sent = wire(asking(KNOWN), chunk=chunk).replace(b"Host: x\r\n", lines)
    with connected(server) as (caller, stream):
        for _ in range(2):  # the second time, the head is one that was seen before
            caller.sendall(sent)
            assert reply(stream)[0] == status


@pytest.mark.parametrize("before", [b"", wire(asking(KNOWN))], ids=["alone", "pipelined"])
@pytest.mark.parametrize("chunk", [None, 7], ids=["short", "long"])
@pytest.mark.parametrize(("size", "status"), [(65_300, 200), (65_537, 431), (70_000, 431)])
def test_limit_on_headers_holds_wherever_they_end(server, before, chunk, size, status):
    with connected(server) as (caller, stream):
        caller.sendall(before + wire(asking(KNOWN), headers=KEY | {"A": "a" * size}, chunk=chunk))
        if before:
            assert reply(stream)[0] == 200
        assert reply(stream)[0] == status


@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ([("Host", "x"), ("Host", "y")], "invalid_http"),
        ([("Idempotency-Key", "a"), ("Idempotency-Key", "b")], "invalid_http"),
        ([("A", "a" * 70_000)], "headers_too_large"),
    ],
)
def test_headers_are_checked_under_another_server_too(elsewhere, headers, code):
    response = elsewhere.post("/v1/graph/changes", json={}, headers=[*KEY.items(), *headers])
    assert response.json()["error"]["code"] == code


ASKED = asking(KNOWN)
ENCODED = {
    "gzip": ("gzip", gzip.compress(ASKED), 200),
    "capitals": ("GZip", gzip.compress(ASKED), 200),
    "old name": ("x-gzip", gzip.compress(ASKED), 200),
    "deflate": ("Deflate", zlib.compress(ASKED), 200),
    "identity": ("Identity", ASKED, 200),
    "unknown": ("br", ASKED, 415),
    "twice": ("gzip, gzip", gzip.compress(gzip.compress(ASKED)), 415),
    "not compressed": ("gzip", ASKED, 422),
    "no checksum": ("gzip", gzip.compress(ASKED)[:-8], 422),
    "more follows": ("gzip", gzip.compress(ASKED) * 2, 422),
    "too large": ("gzip", gzip.compress(ASKED + b" " * (3 << 20)), 413),
}


@pytest.mark.parametrize("case", ENCODED)
def test_body_is_unpacked_as_its_encoding_says_or_refused_for_it(server, elsewhere, case):
    encoding, body, status = ENCODED[case]
    headers = KEY | {"Content-Encoding": encoding}
    response = elsewhere.post("/v1/predict", content=body, headers=headers)
    answers = [(response.status_code, response.json())]
    with connected(server) as (caller, stream):
        for chunk in (None, None, 1_000):
            caller.sendall(wire(body, headers=headers, chunk=chunk))
            answers.append(reply(stream)[::2])
    for found, answer in answers:
        assert found == status
        if status == 200:
            assert answer["predictions"][0]["id"] == KNOWN
        else:
            assert "compressed" in answer["error"]["message"]


def test_compression_in_transfer_encoding_is_not_called_bad_json(server):
    sent = wire(gzip.compress(ASKED), chunk=100).replace(b": chunked", b": gzip, chunked")
    with connected(server) as (caller, stream):
        caller.sendall(sent)
        assert reply(stream)[2]["error"]["code"] == "unsupported_encoding"


CHUNKED = wire(b"{}", chunk=2).removesuffix(b"0\r\n\r\n")
FAULTS = {
    "one header": (b"GET / HTTP/1.1\r\nA: " + b"a" * (4 << 20), 431),
    "many headers": (b"GET / HTTP/1.1\r\n" + b"A: a\r\n" * 20_000 + b"\r\n", 431),
    "target": (b"GET /" + b"a" * 100_000, 431),
    "trailer": (CHUNKED + b"0\r\nA: " + b"a" * 100_000, 431),
    "no http": (b"\x16\x03\x01 hello", 400),
    "chunk": (CHUNKED + b"zz\r\n", 400),
    "tunnel": (b"CONNECT a:1 HTTP/1.1\r\n\r\n", 400),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_faulty_request_is_refused_after_those_before_it_and_ends_the_connection(server, fault):
    sent, status = FAULTS[fault]
    with connected(server) as (caller, stream):
        caller.sendall(wire(asking(KNOWN), headers=KEY | {"A": "a" * 65_000}) + sent)
        assert [reply(stream)[0], reply(stream)[0], stream.read()] == [200, status, b""]


PROBE = b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n"


@pytest.mark.parametrize("sent", [wire(b"", headers={}), PROBE])
def test_reading_stops_while_replies_go_unread(server, sent):
    eventually(lambda: not server.server_state.connections)  # an earlier test's
    with socket.socket() as caller:
        for buffer in (socket.SO_RCVBUF, socket.SO_SNDBUF):
            caller.setsockopt(socket.SOL_SOCKET, buffer, 4096)
        caller.connect(server.address)
        (served,) = eventually(lambda: len(found := server.server_state.connections) == 1 and found)
        listening = served._transport.get_extra_info("socket")
        listening.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
        caller.settimeout(0.5)
        with pytest.raises(TimeoutError):
            caller.sendall(sent * (9_000_000 // len(sent)))
        eventually(lambda: served.write_paused)
        assert (served.read_paused, len(served._waiting) < 400) == (True, True)
        caller.settimeout(60)
        with caller.makefile("rb") as stream:
            assert len({reply(stream)[0] for _ in range(1_000)}) == 1
    eventually(lambda: not server.server_state.connections)


WHOLE = wire(asking(KNOWN))


@pytest.mark.parametrize("sent", [b"", WHOLE[:3], WHOLE[:-5], CHUNKED, WHOLE + WHOLE[:40]])
def test_connection_that_stalls_is_closed(server, monkeypatch, sent):
    assert connection.ARRIVAL_SECONDS < 29
    monkeypatch.setattr(connection, "ARRIVAL_SECONDS", 0.2)
    with connected(server) as (caller, stream):
        caller.sendall(sent)
        if sent.startswith(WHOLE):
            assert reply(stream)[0] == 200
        if sent:
            assert reply(stream)[2]["error"]["code"] == "slow_body"
        with suppress(ConnectionResetError):
            assert stream.read() == b""


def test_slow_answer_and_a_pause_between_requests_keep_the_connection(server, monkeypatch):
    monkeypatch.setattr(connection, "ARRIVAL_SECONDS", 0.2)
    with connected(server) as (caller, stream):
        caller.sendall(wire(asking(min_graph_version=1), headers=KEY | {"Deadline-Ms": "500"}))
        assert reply(stream)[2]["error"]["code"] == "deadline_exceeded"
        time.sleep(0.8)
        caller.sendall(WHOLE)
        assert reply(stream)[0] == 200

import asyncio
import json
import signal
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import psutil
import pytest

from fewhop.core import FewhopError
from fewhop.service.engine.executor import BoundedExecutor
from fewhop.service.http import exchange
from fewhop.service.settings import Settings
from support.processes import eventually

BODY = {"nodes": ["acct-0001"]}
TEACHER = "/v1/models/teacher/predict"


def refusal(response):
    return response.status_code, response.headers["retry-after"], response.json()["error"]["code"]


def test_burst_past_the_queue_is_refused_even_if_it_waits_to_be_accepted(guarded):
    """The server is paused, so all of it lies in the kernel when the event loop next looks."""
    paths = ["/v1/predict"] * 30 + [TEACHER] * 5 + ["/readyz"] * 10
    connections = [HTTPConnection(guarded.url.removeprefix("http://"), timeout=60) for _ in paths]
    before = guarded.metric("fewhop_errors_total", code="overloaded")
    guarded.signal(signal.SIGSTOP)
    try:
        eventually(lambda: psutil.Process(guarded.process.pid).status() == "stopped")
        for connection, path in zip(connections, paths, strict=True):
            method, body = ("GET", None) if path == "/readyz" else ("POST", json.dumps(BODY))
            connection.request(method, path, body, {"Authorization": "Bearer read-secret"})
    finally:
        guarded.signal(signal.SIGCONT)
    replies = zip(paths, (connection.getresponse() for connection in connections), strict=True)
    assert Counter((path, r.status, r.getheader("Retry-After")) for path, r in replies) == {
        ("/v1/predict", 200, None): 8,
        ("/v1/predict", 503, "1"): 22,
        (TEACHER, 200, None): 5,
        ("/readyz", 200, None): 10,
    }
    assert guarded.metric("fewhop_errors_total", code="overloaded") == before + 22


def test_full_teacher_refuses_at_once_and_the_student_answers_in_its_place(
    folder, start_app, hold_teacher
):
    app, go = start_app(folder, max_queue=2, max_wait=600), hold_teacher()
    with ThreadPoolExecutor() as pool:
        held = [pool.submit(app.post, TEACHER, BODY) for _ in range(2)]
        eventually(lambda: app.metric("fewhop_queued_requests", queue="teacher") == 2)
        assert refusal(app.http.post(TEACHER, json=BODY)) == (503, "1", "overloaded")
        reply = app.predict("acct-0001", fallback={"below": 1})
        go.set()
        assert [each.result()["model"] for each in held] == ["teacher"] * 2
    assert reply["predictions"][0]["model"] == "genn"
    assert "teacher, could not answer" in reply["warnings"][0]
    assert app.metric("fewhop_skipped_fallbacks_total", model="teacher") == 1


def test_waiting_ends_at_the_deadline_or_the_longest_wait(folder, start_app, hold_teacher):
    app, go = start_app(folder, max_wait=0.5), hold_teacher()
    late = app.http.post(TEACHER, json=BODY, headers={"Deadline-Ms": "200"})
    assert refusal(late) == (503, "1", "deadline_exceeded")
    assert refusal(app.http.post(TEACHER, json=BODY)) == (503, "1", "overloaded")
    go.set()
    assert app.post(TEACHER, BODY, **{"Deadline-Ms": "60000"})["model"] == "teacher"
    assert app.metric("fewhop_predicted_nodes_total") == 1


@pytest.mark.parametrize(("value", "status"), [("0", 503), ("soon", 422), ("9" * 5000, 422)])
def test_deadline_is_checked_before_any_work(service, value, status):
    response = service.http.post("/v1/predict", json=BODY, headers={"Deadline-Ms": value})
    assert response.status_code == status


def test_lane_refuses_at_once_what_would_not_start_in_time():
    async def ask():
        executor, go = BoundedExecutor("slow", Settings(max_wait=600)), threading.Event()
        executor._usual_seconds = 200
        held = [asyncio.create_task(executor.run(go.wait)) for _ in range(3)]
        await asyncio.sleep(0)
        try:
            with pytest.raises(FewhopError, match="with 3 waiting"):
                await executor.run(go.wait)
        finally:
            go.set()
        assert await asyncio.gather(*held) == [True] * 3

    asyncio.run(ask())


def test_body_that_stalls_is_given_up(monkeypatch):
    monkeypatch.setattr(exchange, "ARRIVAL_SECONDS", 0.01)
    parts = asyncio.Queue()
    parts.put_nowait({"type": "http.request", "body": b"{", "more_body": True})
    stalled = exchange.AsgiExchange({"headers": [], "path": "/", "method": "POST"}, parts.get, None)
    with pytest.raises(FewhopError, match="seconds to arrive"):
        asyncio.run(stalled.body())
    stalled.close()
    assert exchange.AsgiExchange.held_by_all == 0


def test_large_bodies_share_a_budget_and_give_it_back(folder, start_app, hold_teacher, monkeypatch):
    monkeypatch.setattr(exchange, "MAX_HELD_BYTES", 150_000)
    app, go, large = start_app(folder), hold_teacher(), json.dumps(BODY) + " " * 100_000
    with ThreadPoolExecutor() as pool:
        held = pool.submit(app.http.post, TEACHER, content=large)
        eventually(lambda: app.metric("fewhop_queued_requests", queue="teacher"))
        assert refusal(app.http.post("/v1/predict", content=large))[2] == "overloaded"
        assert app.post("/v1/predict", BODY)
        go.set()
        assert held.result().is_success
    assert app.http.post("/v1/predict", content=large).is_success

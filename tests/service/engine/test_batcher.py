"""The batches that a GPU gets, here on the CPU."""

import asyncio

import httpx
import pytest

from fewhop.service import create_app
from fewhop.service.engine import dispatch

MAX_WAITING = 256


def test_concurrent_requests_share_calls_and_keep_their_own_answers(folder, service, monkeypatch):
    monkeypatch.setattr(dispatch, "GATHERING_DEVICES", {"cpu"})
    app = create_app(folder, max_wait=60)  # A busy machine may take seconds to read them all.
    nodes = [{"neighbors": ["acct-0001"]}, "nobody", *(f"acct-{n:04d}" for n in range(300))]

    async def ask():
        client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://fewhop")
        async with app.router.lifespan_context(app), client:
            return await asyncio.gather(
                *(client.post("/v1/predict", json={"nodes": [n]}) for n in nodes)
            )

    answers = asyncio.run(ask())
    statuses = [answer.status_code for answer in answers]
    assert statuses == [200, 404] + [200] * (MAX_WAITING - 2) + [503] * (302 - MAX_WAITING)
    replies = [answer.json() for answer in answers if answer.is_success]
    assert len({reply["timing_ms"]["network"] for reply in replies}) == 1
    alone = service.predict(nodes[0], *nodes[2:MAX_WAITING])["predictions"]
    expected = [pytest.approx(each["scores"], abs=1e-5) for each in alone]
    assert [reply["predictions"][0]["scores"] for reply in replies] == expected

"""Decides where each request's work runs, and on which view."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from time import perf_counter

from fewhop.core.graph.view import View
from fewhop.core.messages import PredictRequest, Reply
from fewhop.core.replica.follower import Follower
from fewhop.core.replica.replica import WAIT_SECONDS, Replica, not_reached
from fewhop.core.replica.writes import write
from fewhop.core.scorer import Scorer
from fewhop.service.gathering import Gatherer
from fewhop.service.lanes import Lane
from fewhop.service.limits import parse_change, parse_request
from fewhop.service.metrics import Metrics

ON_LOOP_SECONDS = 0.001
"""A hop to a thread costs as much as a student does, so a request that is quicker stays put."""
ON_LOOP_BYTES = 64 << 10
GATHERING_DEVICES = {"cuda"}
"""Where a call costs about the same for one node as for hundreds."""
_SECONDS_PER_EDGE = 5e-6
_SAMPLE_SECONDS = 0.5


class Dispatcher:
    def __init__(self, scorer: Scorer, replica: Replica, compact_after: int | None) -> None:
        self.scorer, self.replica, self._compact_after = scorer, replica, compact_after
        self.metrics = Metrics(scorer.models, scorer.manifest.release)
        self._seconds_per_node = scorer.warm(replica.view)
        self._lanes = {name: Lane(name) for name in scorer.models}
        self._gatherers = {
            name: Gatherer(scorer, name, self._lanes[name])
            for name, model in scorer.models.items()
            if model.encoder.bounded and model.runtime.device in GATHERING_DEVICES
        }
        self._parser, self._writer = Lane("parsing"), Lane("changes")
        self._moved = asyncio.Event()
        self._waiters = 0

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        loop = asyncio.get_running_loop()

        def moved() -> None:
            if self._waiters:
                loop.call_soon_threadsafe(self._moved.set)

        self.replica.listeners.append(moved)
        follower = Follower(self.replica, self._compact_after)
        sampler = asyncio.create_task(self._sample())
        try:
            yield
        finally:
            sampler.cancel()
            for lane in (*self._lanes.values(), self._parser, self._writer):
                lane.close()
            follower.stop()
            self.replica.store.close()

    async def parse(self, body: bytes) -> PredictRequest:
        if len(body) <= ON_LOOP_BYTES:
            return parse_request(body)
        return await self._parser.run(parse_request, body)

    async def view(self, min_version: int | None) -> View:
        view = self.replica.view
        if min_version is None or view.version >= min_version:
            return view
        self._waiters += 1
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(WAIT_SECONDS):
                    while (view := self.replica.view).version < min_version:
                        self._moved.clear()
                        await self._moved.wait()
                    return view
        finally:
            self._waiters -= 1
        raise not_reached(min_version, view)

    async def predict(self, view: View, request: PredictRequest, name: str) -> Reply:
        if gatherer := self._gatherers.get(name):
            reply = await gatherer.predict(view, request)
        elif self._is_quick(request, name):
            reply = self.scorer.predict(view, request, name)
        else:
            reply = await self._lanes[name].run(self.scorer.predict, view, request, name)
        self.metrics.observe(reply)
        return reply

    async def write(self, body: bytes, key: str | None) -> int:
        return await self._writer.run(self._write, body, key)

    def _write(self, body: bytes, key: str | None) -> int:
        start = perf_counter()
        version = write(self.replica, parse_change(body, self.replica.view.schema), key)
        self.metrics.changes.observe(perf_counter() - start)
        return version

    def _is_quick(self, request: PredictRequest, name: str) -> bool:
        if not self.scorer.models[name].encoder.bounded:
            return False
        nodes, edges = len(request.nodes), 0
        for node in request.nodes:
            if not isinstance(node, str):
                nodes, edges = nodes + 1, edges + len(node.neighbors or ())
        if request.assume:
            if request.assume.remove_nodes:  # each may be a hub
                return False
            edges += request.assume.size
        return nodes * self._seconds_per_node[name] + edges * _SECONDS_PER_EDGE <= ON_LOOP_SECONDS

    async def _sample(self) -> None:
        """A scrape reaches one worker, so each keeps its own gauges fresh."""
        while True:
            self.metrics.sample(self.replica)
            await asyncio.sleep(_SAMPLE_SECONDS)

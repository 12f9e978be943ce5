"""Decides where each request's work runs, on which release and on which view."""

import asyncio
import logging
import math
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from random import random
from time import perf_counter, thread_time
from typing import Any, TypeVar

from fewhop.core.errors import FewhopError
from fewhop.core.graph.view import GraphView
from fewhop.core.inference.cascade import Cascade
from fewhop.core.inference.messages import PredictRequest, Reply
from fewhop.core.inference.scorer import Scorer
from fewhop.core.releases.release import TEACHER
from fewhop.core.replica.follower import Follower
from fewhop.core.replica.replica import WAIT_SECONDS, Replica
from fewhop.core.replica.writes import write
from fewhop.service.engine.batcher import Done, DynamicBatcher
from fewhop.service.engine.executor import BoundedExecutor
from fewhop.service.engine.loaded_release import LoadedRelease
from fewhop.service.engine.recorder import Recorder
from fewhop.service.engine.shadow import Shadow
from fewhop.service.limits import SMALL_BYTES, parse_change
from fewhop.service.settings import Settings
from fewhop.service.telemetry import tracing
from fewhop.service.telemetry.metrics import Metrics

log = logging.getLogger(__name__)
Parsed = TypeVar("Parsed")
ON_LOOP_SECONDS = 0.0025
"""A hop to a thread costs as much as a student does, so a request that is quicker stays put."""
GATHERING_DEVICES = {"cuda"}
"""Where a call costs about the same for one node as for hundreds."""
FLUSH_SECONDS = 0.25
_SECONDS_PER_EDGE = 5e-6
_FALLBACK_SHARE = 0.9
"""Of the time to a deadline. The rest is for sending the first model's answer."""
_LOADED_SHARE = 0.7
"""Of the event loop's time. Past it, nothing is shadowed."""


class Dispatcher:
    served: LoadedRelease
    """Read it once for each request."""

    def __init__(self, served: LoadedRelease, replica: Replica, settings: Settings) -> None:
        self.replica, self.settings, self.metrics = replica, settings, Metrics()
        self.draining = False
        """Whether the process was told to stop, and serves only until its callers have noticed."""
        self.reader = BoundedExecutor("reading", settings)
        self._writer = BoundedExecutor("changes", settings)
        self._executors: dict[str, BoundedExecutor] = {}
        self._shadow = Shadow(settings, self.metrics, self._is_loaded)
        self.recorder = Recorder(replica, settings, self.metrics) if settings.decision_log else None
        self._moved, self._waiters = asyncio.Event(), 0
        self._loop_share = 0.0
        self.switch(served)

    def switch(self, served: LoadedRelease) -> None:
        """The old release is freed when its last request ends. Call it on the loop."""
        for name, model in (models := served.scorer.models).items():
            if name not in self._executors:
                background = name == TEACHER and len(models) > 1
                self._executors[name] = BoundedExecutor(name, self.settings, background=background)
            if model.encoder.bounded:
                away = self._executors[name] if model.runtime.device in GATHERING_DEVICES else None
                served.batchers[name] = DynamicBatcher(served.scorer, name, self.settings, away)
        if self.settings.shadow and TEACHER not in models:
            log.warning("No teacher of release %d is loaded, so none shadows.", served.number)
        self._shadow.drop_all()
        self.metrics.follow(served.scorer, served.report, served.reference)
        self.served = served

    @asynccontextmanager
    async def running(self, *others: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
        loop = asyncio.get_running_loop()

        def moved() -> None:
            if self._waiters:
                loop.call_soon_threadsafe(self._moved.set)

        self.replica.listeners.append(moved)
        follower = Follower(self.replica, self.settings.compact_after)
        if self.recorder:
            self.recorder.start()
        tasks = list(map(loop.create_task, (self._sample(), self._shadow.run(), *others)))
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            for executor in self._all_executors():
                executor.close()
            if self.recorder:
                self.recorder.stop()
            follower.stop()
            self.replica.store.close()

    async def parse(self, parser: Callable[[bytes], Parsed], body: bytes) -> Parsed:
        return parser(body) if len(body) <= SMALL_BYTES else await self.reader.run(parser, body)

    async def view(self, min_version: int | None) -> GraphView:
        view = self.replica.view
        if min_version is None or view.version >= min_version:
            return view
        self._waiters += 1
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(WAIT_SECONDS):
                    while self.replica.view.version < min_version:
                        self._moved.clear()
                        await self._moved.wait()
        finally:
            self._waiters -= 1
        return self.replica.view_from(min_version)

    def choose(self, name: str | None) -> tuple[LoadedRelease, str]:
        """The release and the model for a request. Call it first, so that a refusal is cheap."""
        served = self.served
        name = served.scorer.resolve(name)
        (served.batchers.get(name) or self._executors[name]).check_room()
        return served, name

    def submit(
        self,
        served: LoadedRelease,
        view: GraphView,
        request: PredictRequest,
        name: str,
        deadline: float,
        done: Done,
    ) -> bool:
        """`predict` with no task, for a request that needs only a place in this turn's batch.
        The caller is to `observe` its reply."""
        batcher = served.batchers.get(name)
        seconds = _expected_seconds(request, served.seconds_per_node[name], view.tables)
        if not batcher or batcher.executor or seconds > ON_LOOP_SECONDS or request.fallback:
            return False
        if view.version < (request.min_graph_version or 0):
            return False
        batcher.submit(view, request, seconds, deadline, done)
        return True

    async def predict(
        self,
        served: LoadedRelease,
        view: GraphView,
        request: PredictRequest,
        name: str,
        deadline: float,
        typical: bool = True,
    ) -> Reply:
        """Nodes are not `typical` if another model was unsure of them, or if a person is trying
        them in the console. Their scores would look like drift."""
        scorer, batcher = served.scorer, served.batchers.get(name)
        seconds = _expected_seconds(request, served.seconds_per_node[name], view.tables)
        if batcher and (batcher.executor or seconds <= ON_LOOP_SECONDS):
            reply = await batcher.predict(view, request, seconds, deadline)
        else:
            executor = self._executors[name]
            reply = await executor.run(scorer.predict, view, request, name, deadline=deadline)
        self.observe(scorer, view, request, reply, typical)
        if request.fallback:
            return await self._fall_back(served, view, request, reply, deadline)
        return reply

    async def measure(
        self,
        served: LoadedRelease,
        view: GraphView,
        request: PredictRequest,
        name: str,
        deadline: float,
    ) -> Reply:
        """In no batch, and by the processor time of its own thread. The wall's would charge the
        teacher, whose priority is lower, for all else that a busy machine does."""
        scorer = served.scorer
        clock = thread_time if scorer.models[name].runtime.device == "cpu" else perf_counter
        work = partial(scorer.predict, view, request, name, clock)
        if (
            _expected_seconds(request, served.seconds_per_node[name], view.tables)
            <= ON_LOOP_SECONDS
        ):
            reply = work()
        else:
            reply = await self._executors[name].run(work, deadline=deadline)
        self.observe(scorer, view, request, reply)
        return reply

    async def write(self, body: bytes, key: str | None, deadline: float) -> int:
        return await self._writer.run(self._write, body, key, deadline=deadline)

    def flush_metrics(self) -> None:
        queues = {executor.name: executor.waiting for executor in self._all_executors()}
        for name, batcher in self.served.batchers.items():
            queues[name] += len(batcher.waiting)
        self.metrics.flush(self.served.scorer, self.replica, queues)

    def observe(
        self,
        scorer: Scorer,
        view: GraphView,
        request: PredictRequest,
        reply: Reply,
        typical: bool = True,
    ) -> None:
        self.metrics.observe(reply)
        if typical:
            self.metrics.recent.append((view, request, reply))
        if random() < self.settings.shadow:
            self._shadow.offer(scorer, view, request, reply)
        if self.settings.trace:
            tracing.record(reply)

    async def _fall_back(
        self,
        served: LoadedRelease,
        view: GraphView,
        request: PredictRequest,
        first: Reply,
        deadline: float,
    ) -> Reply:
        """Where the second model has no room or time, the first one's answer stands."""
        cascade = Cascade(request, first)
        if not cascade.request:
            return first
        name, left = cascade.model, deadline - perf_counter()
        try:
            async with asyncio.timeout(None if left == math.inf else _FALLBACK_SHARE * left):
                second = await self.predict(
                    served, view, cascade.request, name, deadline, typical=False
                )
            return cascade.merged(second)
        except TimeoutError:
            pass
        except FewhopError as error:
            if error.code not in ("overloaded", "deadline_exceeded"):
                raise
        self.metrics.skipped_fallbacks.labels(name).inc()
        warning = (
            f"The fallback, {name}, could not answer in time. These are {first.model}'s answers."
        )
        return replace(first, warnings=[*first.warnings, warning])

    def _write(self, body: bytes, key: str | None) -> int:
        start = perf_counter()
        version = write(
            self.replica, parse_change(body, self.replica.view.schema.entity_table().features), key
        )
        self.metrics.changes.observe(perf_counter() - start)
        return version

    def _all_executors(self) -> list[BoundedExecutor]:
        return [*self._executors.values(), self.reader, self._writer]

    def _is_loaded(self) -> bool:
        return self._loop_share > _LOADED_SHARE or any(
            executor.waiting for executor in self._executors.values()
        )

    async def _sample(self) -> None:
        """A scrape reaches one worker, so each keeps its own figures fresh."""
        while True:
            start, used = perf_counter(), thread_time()
            self.flush_metrics()
            await asyncio.sleep(FLUSH_SECONDS)
            self._loop_share = (thread_time() - used) / (perf_counter() - start)


def _expected_seconds(request: PredictRequest, seconds_per_node: float, linked: object) -> float:
    nodes, edges = len(request.nodes) or 1, 0
    for node in request.nodes:
        if not isinstance(node, str):
            nodes, edges = nodes + 1, edges + len(node.neighbors or ())
    if request.explain:  # which takes a run of the network more, or one for each past row
        nodes *= 100 if linked else 3
    if request.assume:
        if request.assume.remove_nodes or request.assume.remove_rows:  # each may be a hub
            return math.inf
        edges += request.assume.size * (3 if linked else 1)  # a row has links and values
    return nodes * seconds_per_node + edges * _SECONDS_PER_EDGE

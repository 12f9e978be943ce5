"""Scores the requests that wait for one model together. None of them waits for company."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import NamedTuple

from fewhop.core.graph.view import GraphView
from fewhop.core.inference.messages import PredictRequest, Reply
from fewhop.core.inference.scorer import Scorer
from fewhop.service.engine.executor import BoundedExecutor, full, too_late, waited
from fewhop.service.limits import MAX_NODES
from fewhop.service.settings import Settings

TURN_SECONDS = 0.04
"""The most work that a batch on the event loop may be expected to take. Between two batches the
loop reads its sockets and refuses what has no room. With less, refusals come sooner, but under
overload they take most of the loop's time."""
Done = Callable[[Reply | Exception], None]


class _Job(NamedTuple):
    view: GraphView
    request: PredictRequest
    done: Done
    seconds: float
    queued: float
    deadline: float


class DynamicBatcher:
    """A batch is what one turn of the event loop brought, or what came during the last batch.

    It runs on the loop, or on `executor` if there is one. Use it from the loop alone.
    """

    def __init__(
        self, scorer: Scorer, name: str, settings: Settings, executor: BoundedExecutor | None
    ) -> None:
        self.executor = executor
        self.waiting: deque[_Job] = deque()
        self._scorer, self._name, self._settings = scorer, name, settings
        self._busy = False
        self._task: asyncio.Task[None] | None = None

    def check_room(self) -> None:
        if len(self.waiting) >= self._settings.max_queue:
            raise full(self._name, len(self.waiting))

    def submit(
        self, view: GraphView, request: PredictRequest, seconds: float, deadline: float, done: Done
    ) -> None:
        """`seconds` is what the request would take alone. `done` is called once, and later."""
        self.waiting.append(_Job(view, request, done, seconds, perf_counter(), deadline))
        if not self._busy:
            self._busy = True
            asyncio.get_running_loop().call_soon(self._next)

    async def predict(
        self, view: GraphView, request: PredictRequest, seconds: float, deadline: float
    ) -> Reply:
        self.check_room()
        future: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()

        def done(result: Reply | Exception) -> None:
            if future.cancelled():
                return
            if isinstance(result, Exception):
                future.set_exception(result)
            else:
                future.set_result(result)

        self.submit(view, request, seconds, deadline, done)
        return await future

    def _next(self) -> None:
        jobs = self._take()
        if self.executor:
            self._task = asyncio.create_task(self._off_loop(self.executor, jobs))
        else:
            self._deliver(jobs, self._score(jobs))

    def _take(self) -> list[_Job]:
        jobs: list[_Job] = []
        now, max_wait, share = perf_counter(), self._settings.max_wait, 0.0
        while self.waiting and share < 1:
            job = self.waiting.popleft()
            if job.deadline <= now:
                job.done(too_late())
            elif now - job.queued > max_wait:
                job.done(waited(self._name, max_wait))
            else:
                jobs.append(job)
                nodes = len(job.request.nodes)
                share += nodes / MAX_NODES if self.executor else job.seconds / TURN_SECONDS
        return jobs

    async def _off_loop(self, executor: BoundedExecutor, jobs: list[_Job]) -> None:
        try:
            results = await executor.run(self._score, jobs)
        except Exception as error:  # which each of these requests reports
            results = [error] * len(jobs)
        self._deliver(jobs, results)

    def _score(self, jobs: list[_Job]) -> Sequence[Reply | Exception]:
        try:
            return self._scorer.predict_together([job[:2] for job in jobs], self._name)
        except Exception as error:  # a bug, for which only the request that meets it should pay
            return [error] if len(jobs) == 1 else [self._score([job])[0] for job in jobs]

    def _deliver(self, jobs: list[_Job], results: Sequence[Reply | Exception]) -> None:
        self._busy = bool(self.waiting)
        if self._busy:
            asyncio.get_running_loop().call_soon(self._next)
        for job, result in zip(jobs, results, strict=True):
            job.done(result)

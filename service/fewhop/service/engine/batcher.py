"""Scores the requests that wait for one model together. None of them waits for company."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import TypeAlias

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
Done: TypeAlias = Callable[[Reply | Exception], None]
"""Such a function is given a request's reply, or else the reason why it has none."""


@dataclass(slots=True)
class _Waiting:
    """A request in the queue. Its two times are those of `perf_counter`."""

    view: GraphView
    request: PredictRequest
    done: Done
    expected_seconds: float
    queued: float
    deadline: float


class DynamicBatcher:
    """The queue of one model. Use it from the event loop alone.

    A batch is what one turn of the loop brought, or what came during the last batch. It runs on the
    loop, or on `executor` if there is one.
    """

    def __init__(
        self, scorer: Scorer, name: str, settings: Settings, executor: BoundedExecutor | None
    ) -> None:
        self.executor = executor
        self.waiting: deque[_Waiting] = deque()
        self._scorer, self._name, self._settings = scorer, name, settings
        self._is_busy = False
        """Whether a batch is running, or has been scheduled."""
        self._task: asyncio.Task[None] | None = None
        """The loop itself holds only a weak reference to a task."""

    def check_room(self) -> None:
        """Raise if the queue is full."""
        if len(self.waiting) >= self._settings.max_queue:
            raise full(self._name, len(self.waiting))

    def submit(
        self,
        view: GraphView,
        request: PredictRequest,
        seconds: float,
        deadline: float,
        done: Done,
        loop: asyncio.AbstractEventLoop,
    ) -> None:
        """Queue a request that would take `seconds` alone. `loop` calls `done` once, and later."""
        self.waiting.append(_Waiting(view, request, done, seconds, perf_counter(), deadline))
        if not self._is_busy:
            self._is_busy = True
            loop.call_soon(self._run_next_batch)

    async def predict(
        self, view: GraphView, request: PredictRequest, seconds: float, deadline: float
    ) -> Reply:
        """Queue a request as `submit` does, and wait for its reply."""
        self.check_room()
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Reply] = loop.create_future()

        def done(result: Reply | Exception) -> None:
            if future.cancelled():
                return
            if isinstance(result, Exception):
                future.set_exception(result)
            else:
                future.set_result(result)

        self.submit(view, request, seconds, deadline, done, loop)
        return await future

    def _run_next_batch(self) -> None:
        batch = self._take_batch()
        if self.executor:
            self._task = asyncio.create_task(self._run_off_loop(self.executor, batch))
        else:
            self._deliver(batch, self._score(batch))

    def _take_batch(self) -> list[_Waiting]:
        """Take requests off the queue until a batch is full. Refuse those that waited too long."""
        batch: list[_Waiting] = []
        now, max_wait, filled = perf_counter(), self._settings.max_wait, 0.0
        while self.waiting and filled < 1:
            each = self.waiting.popleft()
            if each.deadline <= now:
                each.done(too_late())
            elif now - each.queued > max_wait:
                each.done(waited(self._name, max_wait))
            else:
                batch.append(each)
                if self.executor:
                    filled += len(each.request.nodes) / MAX_NODES
                else:
                    filled += each.expected_seconds / TURN_SECONDS
        return batch

    async def _run_off_loop(self, executor: BoundedExecutor, batch: list[_Waiting]) -> None:
        try:
            results = await executor.run(self._score, batch)
        except Exception as error:  # Each of these requests reports it.
            results = [error] * len(batch)
        self._deliver(batch, results)

    def _score(self, batch: list[_Waiting]) -> Sequence[Reply | Exception]:
        asked = [(each.view, each.request) for each in batch]
        try:
            return self._scorer.predict_together(asked, self._name)
        except Exception as error:  # It is a bug, and only the request that meets it should pay.
            return [error] if len(batch) == 1 else [self._score([each])[0] for each in batch]

    def _deliver(self, batch: list[_Waiting], results: Sequence[Reply | Exception]) -> None:
        """Schedule the next batch if any request waits, and hand this one's results out."""
        self._is_busy = bool(self.waiting)
        if self._is_busy:
            asyncio.get_running_loop().call_soon(self._run_next_batch)
        for position, each in enumerate(batch):
            each.done(results[position])

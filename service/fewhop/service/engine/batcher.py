"""Gathers the requests that arrive while the device is busy into its next batch."""

import asyncio
from collections import deque

from fewhop.core.errors import FewhopError
from fewhop.core.graph.view import View
from fewhop.core.inference.messages import PredictRequest, Reply
from fewhop.core.inference.scorer import Scorer
from fewhop.service.engine.executor import BoundedExecutor, full
from fewhop.service.limits import MAX_NODES


class DynamicBatcher:
    """For one model. No request waits for company. Use it from the event loop alone."""

    def __init__(self, scorer: Scorer, name: str, executor: BoundedExecutor) -> None:
        self._scorer, self._name, self._executor = scorer, name, executor
        self._waiting: deque[tuple[View, PredictRequest, asyncio.Future[Reply]]] = deque()
        self._pump: asyncio.Task[None] | None = None

    async def predict(self, view: View, request: PredictRequest) -> Reply:
        if len(self._waiting) >= self._executor.room:
            raise full(self._name, len(self._waiting))
        future: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
        self._waiting.append((view, request, future))
        if self._pump is None or self._pump.done():
            self._pump = asyncio.create_task(self._drain())
        return await future

    async def _drain(self) -> None:
        while self._waiting:
            taken, nodes = [], 0
            while self._waiting and nodes < MAX_NODES:
                taken.append(self._waiting.popleft())
                nodes += len(taken[-1][1].nodes)
            asked = [(view, request) for view, request, _ in taken]
            results: list[Reply | FewhopError] | list[Exception]
            try:
                results = await self._executor.run(self._scorer.predict_together, asked, self._name)
            except Exception as error:  # which each of these requests reports
                results = [error] * len(taken)
            for (*_, future), result in zip(taken, results, strict=True):
                if future.cancelled():
                    continue
                if isinstance(result, Exception):
                    future.set_exception(result)
                else:
                    future.set_result(result)

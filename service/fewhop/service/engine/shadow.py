"""Puts a share of the students' requests to the teacher too, with the time that is left over."""

import asyncio
import logging
import random
from collections import deque
from collections.abc import Callable
from time import perf_counter

from fewhop.core.graph.view import GraphView
from fewhop.core.inference.messages import PredictRequest, Reply
from fewhop.core.inference.tasks import agrees
from fewhop.core.releases.release import TEACHER
from fewhop.service.engine.executor import BoundedExecutor
from fewhop.service.engine.loaded_release import LoadedRelease
from fewhop.service.settings import Settings
from fewhop.service.telemetry.metrics import Metrics

log = logging.getLogger(__name__)
BUSY_SHARE = 0.1
"""It takes no more than this share of a core."""
_NODES, _WAITING = 4, 32
_IDLE_SECONDS = 0.25


class Shadow:
    """A short queue of answered requests for the teacher. Use it from the event loop alone."""

    def __init__(self, settings: Settings, metrics: Metrics, loaded: Callable[[], bool]) -> None:
        self._metrics, self._loaded = metrics, loaded
        # Not the teacher's executor, where it would delay a request.
        self._executor = BoundedExecutor("shadow", settings, background=True)
        self._waiting: deque[tuple[LoadedRelease, GraphView, PredictRequest, Reply]] = deque(
            maxlen=_WAITING
        )
        self._failed = False

    def offer(
        self, served: LoadedRelease, view: GraphView, request: PredictRequest, reply: Reply
    ) -> None:
        if reply.model == TEACHER or TEACHER not in served.scorer.models or not reply.predictions:
            return
        if len(self._waiting) == _WAITING:
            self._metrics.shadow_dropped.inc()
        self._waiting.append((served, view, request, reply))

    def drop(self, task: str | None = None) -> None:
        """Drop the waiting requests of one task, or of all."""
        kept = [each for each in self._waiting if task not in (None, each[0].task)]
        self._metrics.shadow_dropped.inc(len(self._waiting) - len(kept))
        self._waiting = deque(kept, _WAITING)

    async def run(self) -> None:
        try:
            while True:
                if self._loaded():
                    self.drop()
                if not self._waiting:
                    await asyncio.sleep(_IDLE_SECONDS)
                    continue
                start = perf_counter()
                await self._executor.run(self._compare, *self._waiting.pop())
                await asyncio.sleep((perf_counter() - start) * (1 / BUSY_SHARE - 1))
        finally:
            self._executor.close(wait=False)

    def _compare(
        self, served: LoadedRelease, view: GraphView, request: PredictRequest, reply: Reply
    ) -> None:
        """Put a few of the request's nodes to the teacher, on the view that the student had."""
        scored = request.scored(reply)
        places = random.sample(range(len(scored)), min(_NODES, len(scored)))
        nodes = [scored[place] for place in places]
        asked = request.again(reply, nodes=nodes, top_k=1, skip_unknown=True, explain=False)
        try:
            answers = served.scorer.predict(view, asked, TEACHER).predictions
        except Exception:
            self._metrics.shadow_dropped.inc()
            if not self._failed:
                log.exception("The teacher failed on a shadowed request.")
            self._failed = True
            return
        shadowed = self._metrics.tasks[served.task].shadowed
        for place, answer in zip(places, answers, strict=True):
            agreed = agrees(reply.predictions[place], answer)
            shadowed.labels(reply.model, "agree" if agreed else "disagree").inc()

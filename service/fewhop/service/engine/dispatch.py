"""Decides where each request's work runs, on which release and on which view."""

import asyncio
import logging
import math
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from random import random
from time import perf_counter, thread_time
from typing import Any, TypeVar

from fewhop.core.errors import FewhopError, option, quoted
from fewhop.core.graph.view import GraphView
from fewhop.core.inference.cascade import Cascade
from fewhop.core.inference.messages import PredictRequest, Reply
from fewhop.core.inference.scorer import QUESTIONS
from fewhop.core.releases.by_task import ByTask
from fewhop.core.releases.release import TEACHER
from fewhop.core.replica.follower import Follower
from fewhop.core.replica.replica import WAIT_SECONDS, Replica
from fewhop.core.replica.writes import write
from fewhop.service.engine.batcher import Done, DynamicBatcher
from fewhop.service.engine.executor import BoundedExecutor
from fewhop.service.engine.loaded_release import LoadedRelease
from fewhop.service.engine.recorder import Recorder
from fewhop.service.engine.shadow import Shadow
from fewhop.service.limits import (
    MAX_PAIRS,
    SMALL_BYTES,
    assumes_unbounded_work,
    check,
    pairs_per_row,
)
from fewhop.service.parsing import parse_change
from fewhop.service.settings import Settings
from fewhop.service.telemetry import tracing
from fewhop.service.telemetry.drift import Answered
from fewhop.service.telemetry.metrics import Metrics
from fewhop.service.telemetry.task_metrics import SAMPLED_REPLIES

log = logging.getLogger(__name__)
Parsed = TypeVar("Parsed")
ON_LOOP_SECONDS = 0.0025
"""A hop to a thread costs as much as a student does, so a request that is quicker stays put."""
GATHERING_DEVICES = {"cuda"}
"""On these devices a call costs about the same for one node as for hundreds."""
FLUSH_SECONDS = 0.25
"""The metrics are brought up to date this often."""
_SECONDS_PER_EDGE = 5e-6
_EDGES_PER_ROW = 3
"""An assumed row has links and values, and costs about as much as this many edges."""
_SECONDS_PER_ITEM_ID = 5e-6
"""It takes about this long to look up one of a ranking's candidates, or an item to exclude."""
_FALLBACK_SHARE = 0.9
"""A fallback may take this share of the time that is left. The rest is for sending an answer."""
_LOADED_SHARE = 0.7
"""While the event loop is busy for more than this share of its time, nothing is shadowed."""


@dataclass(slots=True)
class Job:
    """A request, with the release, the model and the view that are to answer it."""

    served: LoadedRelease
    model: str
    view: GraphView
    request: PredictRequest
    deadline: float
    """When the caller stops waiting, by `perf_counter`."""
    typical: bool = True
    """Nodes are not typical if another model was unsure of them, or if a person is trying them in
    the console. Their scores would look like drift."""

    def __post_init__(self) -> None:
        """Refuse a ranking that is too large. Parsing could not tell that the task is one."""
        if self.served.scorer.manifest.ranking:
            pairs = len(self.request.nodes) * pairs_per_row(self.request)
            check(pairs, MAX_PAIRS, "pairs (rows times candidates, or rows times top_k)")

    def expected_seconds(self) -> float:
        """Estimate how long the request would take alone."""
        request, finder = self.request, self.served.scorer.manifest.ranking
        nodes, edges = len(request.nodes) or 1, 0
        for node in request.nodes:
            if not isinstance(node, str):  # An inline node counts twice.
                nodes += 1
                edges += len(node.neighbors or ())
        if request.explain:
            nodes *= QUESTIONS[type(self.view)].EXPLANATION_COST
        if assumed := request.assume:
            if assumes_unbounded_work(request):
                return math.inf
            edges += assumed.size * (_EDGES_PER_ROW if assumed.upsert_rows else 1)
        seconds = nodes * self.served.seconds_per_node[self.model]
        if finder:  # A row was timed with as many candidates as the release finds.
            seconds *= max(pairs_per_row(request) / finder.most, 1)
            seconds += sum(map(len, request.item_ids().values())) * _SECONDS_PER_ITEM_ID
        return seconds + edges * _SECONDS_PER_EDGE


class Dispatcher:
    """What the routes share: the releases, the replica, the queues and the metrics.

    Quick work runs on the event loop, in batches. Each other kind has a thread of its own, so that
    a slow teacher, a large change or a long read holds up no student. Use it from the loop alone.
    """

    def __init__(
        self, releases: ByTask[LoadedRelease], replica: Replica, settings: Settings
    ) -> None:
        self.releases = releases
        """The release of each task. It may be switched, so read it once for each request."""
        self.replica, self.settings = replica, settings
        self.metrics = Metrics(replica.view.schema)
        self.draining = False
        """Whether the process was told to stop, and serves only until its callers have noticed."""
        self.reader = BoundedExecutor("reading", settings)
        """This thread parses large bodies, and reads the graph for the routes that show it."""
        self._writer = BoundedExecutor("changes", settings)
        self._executors: dict[tuple[str, str], BoundedExecutor] = {}
        """Each model of each task has one, so that no task's queue holds another's up."""
        self._shadow = Shadow(settings, self.metrics, self._is_loaded)
        self.recorder = Recorder(replica, settings, self.metrics) if settings.decision_log else None
        self._moved = asyncio.Event()
        """It is set when the replica gets another view, while any request waits for that."""
        self._waiters = 0
        self._loop_share = 0.0
        replica.write_listeners.append(self.metrics.lateness.add_change)
        for served in list(releases.loaded.values()):
            self.switch(served)
        for task in releases.problems:
            self.metrics.of(task).refused.set(1)

    def switch(self, served: LoadedRelease) -> None:
        """Serve another release for its task. The old one is freed when its last request ends."""
        task, models = served.task, served.scorer.models
        for name, model in models.items():
            if (task, name) not in self._executors:
                background = name == TEACHER and len(models) > 1
                executor = BoundedExecutor(name, self.settings, background=background)
                self._executors[task, name] = executor
            if model.encoder.bounded:
                gathers = model.runtime.device in GATHERING_DEVICES
                thread = self._executors[task, name] if gathers else None
                served.batchers[name] = DynamicBatcher(served.scorer, name, self.settings, thread)
        if self.settings.shadow and TEACHER not in models:
            log.warning("No teacher of release %d is loaded, so none shadows.", served.number)
        self._shadow.drop(task)
        metrics = self.metrics.of(task)
        metrics.follow(served.scorer, served.report, served.reference, served.lateness)
        self.metrics.lateness.follow(self.replica.view.schema)
        implied = self.releases.implied
        self.releases.put(task, served)
        if implied and not self.releases.implied:
            log.warning(
                "There are several tasks now, so a request that names none is refused. To give "
                "such requests to %s as before, serve with %s.",
                quoted(implied),
                option("default_task", implied),
            )

    @asynccontextmanager
    async def running(self, *others: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
        """Follow the store and keep the metrics, beside `others`, for as long as the app lives."""
        loop = asyncio.get_running_loop()

        def moved() -> None:
            if self._waiters:
                loop.call_soon_threadsafe(self._moved.set)

        self.replica.listeners.append(moved)
        follower = Follower(self.replica, self.settings.compact_after)
        if self.recorder:
            self.recorder.start()
        tasks = list(
            map(loop.create_task, (self._keep_metrics_fresh(), self._shadow.run(), *others))
        )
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
        """Parse a small body at once, and a large one on the reader's thread."""
        return parser(body) if len(body) <= SMALL_BYTES else await self.reader.run(parser, body)

    async def view(self, min_version: int | None) -> GraphView:
        """Return the latest view, after a short wait for `min_version`. Raises if that fails."""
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

    def choose(self, task: str | None, name: str | None) -> tuple[LoadedRelease, str]:
        """Return the release and the model for a request. Raises if its queue has no room."""
        served = self.releases.get(task)
        return served, self.admit(served, name)

    def admit(self, served: LoadedRelease, name: str | None) -> str:
        """Return the name of the model that a request means. Raises if its queue has no room."""
        name = served.scorer.resolve(name)
        queue = served.batchers.get(name) or self._executors[served.task, name]
        queue.check_room()
        return name

    async def predict(self, job: Job) -> Reply:
        """Answer a request: in the next batch if it is quick, and else on its model's thread."""
        batcher, seconds = job.served.batchers.get(job.model), job.expected_seconds()
        if batcher and (batcher.executor or seconds <= ON_LOOP_SECONDS):
            reply = await batcher.predict(job.view, job.request, seconds, job.deadline)
        else:
            work = partial(job.served.scorer.predict, job.view, job.request, job.model)
            reply = await self._executors[job.served.task, job.model].run(
                work, deadline=job.deadline
            )
        self.observe(job, reply)
        if job.request.fallback:
            return await self._fall_back(job, reply)
        return reply

    def try_submit(self, job: Job, done: Done, loop: asyncio.AbstractEventLoop) -> bool:
        """Put a request into the next batch on `loop`, if it needs nothing else of `predict`.

        Returns whether it did. If so, `done` gets the reply, and is to `observe` it.
        """
        batcher, request = job.served.batchers.get(job.model), job.request
        if not batcher or batcher.executor or request.fallback:
            return False
        seconds = job.expected_seconds()
        if seconds > ON_LOOP_SECONDS or job.view.version < (request.min_graph_version or 0):
            return False
        batcher.submit(job.view, request, seconds, job.deadline, done, loop)
        return True

    async def measure(self, job: Job) -> Reply:
        """Answer a request in no batch, and time it by the processor time of its own thread.

        The wall's clock would charge the teacher, whose priority is lower, for all else that a busy
        machine does.
        """
        scorer = job.served.scorer
        clock = thread_time if scorer.models[job.model].runtime.device == "cpu" else perf_counter
        work = partial(scorer.predict, job.view, job.request, job.model, clock)
        if job.expected_seconds() <= ON_LOOP_SECONDS:
            reply = work()
        else:
            reply = await self._executors[job.served.task, job.model].run(
                work, deadline=job.deadline
            )
        self.observe(job, reply)
        return reply

    async def write(self, body: bytes, key: str | None, deadline: float) -> int:
        """Parse and store a change on the writer's thread. Returns its graph version."""
        return await self._writer.run(self._write, body, key, deadline=deadline)

    def flush_metrics(self) -> None:
        """Bring the metrics up to date, with the length of each queue."""
        queues = {key: executor.waiting for key, executor in self._executors.items()}
        queues |= {("", shared.name): shared.waiting for shared in (self.reader, self._writer)}
        for task, served in self.releases.loaded.items():
            self.metrics.tasks[task].flush(served.scorer)
            for name, batcher in served.batchers.items():
                queues[task, name] += len(batcher.waiting)
        self.metrics.flush(self.replica, queues)

    def observe(self, job: Job, reply: Reply) -> None:
        """Count a reply in the metrics, and offer it to the shadow and to tracing."""
        metrics = self.metrics.tasks[job.served.task]
        metrics.observe(reply)
        if job.typical and len(metrics.sample) < SAMPLED_REPLIES:
            metrics.sample.append(Answered(job.view, job.request, reply))
        if self.settings.shadow and random() < self.settings.shadow:
            self._shadow.offer(job.served, job.view, job.request, reply)
        if self.settings.trace:
            tracing.record(job.served.task, reply)

    async def _fall_back(self, job: Job, first: Reply) -> Reply:
        """Put the unsure nodes to the second model. If it has no room or time, `first` stands."""
        cascade = Cascade(job.request, first)
        if not cascade.request:
            return first
        name, left = cascade.model, job.deadline - perf_counter()
        second = replace(job, model=name, request=cascade.request, typical=False)
        try:
            async with asyncio.timeout(None if left == math.inf else _FALLBACK_SHARE * left):
                return cascade.merged(await self.predict(second))
        except TimeoutError:
            pass
        except FewhopError as error:
            if error.code not in ("overloaded", "deadline_exceeded"):
                raise
        self.metrics.tasks[job.served.task].skipped_fallbacks.labels(name).inc()
        warning = (
            f"The fallback, {name}, could not answer in time. These are {first.model}'s answers."
        )
        return replace(first, warnings=[*first.warnings, warning])

    def _write(self, body: bytes, key: str | None) -> int:
        start = perf_counter()
        change = parse_change(body, self.replica.view.schema)
        version = write(self.replica, change, key)
        self.metrics.changes.observe(perf_counter() - start)
        return version

    def _all_executors(self) -> list[BoundedExecutor]:
        return [*self._executors.values(), self.reader, self._writer]

    def _is_loaded(self) -> bool:
        return self._loop_share > _LOADED_SHARE or any(
            executor.waiting for executor in self._executors.values()
        )

    async def _keep_metrics_fresh(self) -> None:
        """Flush the metrics for ever, since a scrape reaches only one of the workers."""
        while True:
            start, used = perf_counter(), thread_time()
            self.flush_metrics()
            await asyncio.sleep(FLUSH_SECONDS)
            self._loop_share = (thread_time() - used) / (perf_counter() - start)

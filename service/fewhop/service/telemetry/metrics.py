"""Prometheus metrics. No label holds text from a request."""

import os
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest, multiprocess

from fewhop.core.replica.health import STATES
from fewhop.core.replica.replica import Replica
from fewhop.core.schema.graph import GraphSchema
from fewhop.core.schema.times import SECOND
from fewhop.service.telemetry.families import Families
from fewhop.service.telemetry.histogram import BufferedHistogram
from fewhop.service.telemetry.lateness import LatenessMetrics
from fewhop.service.telemetry.task_metrics import TaskMetrics

SHARED_DIRECTORY = "PROMETHEUS_MULTIPROC_DIR"


class Metrics:
    """All the metrics of one process.

    With several workers, counts are summed, and a gauge shows the worker that is worst off.

    What each request adds is kept apart until `flush`. Use those parts from the event loop alone.
    """

    def __init__(self, schema: GraphSchema) -> None:
        self._families = families = Families()
        self._registry = families.registry
        ProcessCollector(registry=self._registry)
        counter, gauge, histogram = families.counter, families.gauge, families.histogram
        self._names_tasks = not schema.plain
        """A plain graph has one task for good, so its series have no label for that."""
        self.tasks: dict[str, TaskMetrics] = {}

        self._answering = histogram("request_seconds", "Time to answer, with queues.", "route")
        self._errors = counter("errors", "Requests that were refused.", "code")
        self._errors.labels("internal")  # or `increase` would miss the first
        meaning = "Time to check, store and apply a change."
        self.changes = histogram("change_seconds", meaning).labels()
        self.requests: dict[str, BufferedHistogram] = {}
        self.refusals: defaultdict[str, int] = defaultdict(int)

        self.lateness = LatenessMetrics(families)
        meaning = "Shadowed requests that were dropped."
        self.shadow_dropped = counter("shadow_dropped", meaning).labels()

        logged = counter("decisions", "Predictions that were put to the decision log.", "outcome")
        self.decisions = {
            name: logged.labels(name) for name in ("logged", "no_evidence", "dropped")
        }

        self._version = gauge("graph_version", "The replica's graph version.", lowest=True)
        meaning = "The time of the newest row of linked tables, or 0."
        self._newest = gauge("newest_row_timestamp_seconds", meaning, lowest=True)
        self._logged = gauge("overlay_changes", "Changes since the replica's snapshot.")
        meaning = "Time for which a compaction has been due, or 0."
        self._overdue = gauge("compaction_overdue_seconds", meaning)
        self._behind = gauge("replica_lag_changes", "Changes seen in the store and not applied.")
        self._lag = gauge("replica_lag_seconds", "Time since the replica was known to be current.")
        self._up = gauge("store_up", "1 while the store works as it was set up to.", lowest=True)
        self._state = gauge("store_state", "1 for the state that the store is in.", "state")
        self._reloads = counter("replica_reloads", "Times that the replica had to load afresh.")
        self._resets = counter("store_resets", "Times that the store had another history.")
        self._counted = 0, 0

    def add_route(self, path: str) -> None:
        """Begin to time the requests to a route."""
        self.requests[path] = BufferedHistogram(self._answering.labels(path))

    def of(self, task: str) -> TaskMetrics:
        """Return the metrics of a task, which begin with the first call."""
        if task not in self.tasks:
            self.tasks[task] = TaskMetrics(self._families_of(task))
        return self.tasks[task]

    def flush(self, replica: Replica, queues: Mapping[tuple[str, str], int]) -> None:
        """Hand what has been counted to Prometheus's client, and read the gauges afresh.

        `queues` has the length of each, by its task and its name. A shared one has an empty task.
        """
        for histogram in self.requests.values():
            histogram.flush()
        while self.refusals:
            code, count = self.refusals.popitem()
            self._errors.labels(code).inc(count)
        for (task, name), waiting in queues.items():
            meaning = "Requests that wait for a thread."
            queued = self._families_of(task).gauge("queued_requests", meaning, "queue")
            queued.labels(name).set(waiting)
        self._sample_replica(replica)
        self.lateness.flush()

    def render(self) -> bytes:
        """Return the text of /metrics, for all workers together."""
        if not (directory := os.environ.get(SHARED_DIRECTORY)):
            return generate_latest(self._registry)
        for path in Path(directory).glob("gauge_livemin_*.db"):
            try:
                os.kill(pid := int(path.stem.rpartition("_")[2]), 0)
            except ProcessLookupError:  # a dead worker's last reading would stand for good
                multiprocess.mark_process_dead(pid)
        registry = CollectorRegistry()
        multiprocess.MultiProcessCollector(registry)
        return generate_latest(registry)

    def _families_of(self, task: str) -> Families:
        return self._families.with_labels(task=task) if self._names_tasks else self._families

    def _sample_replica(self, replica: Replica) -> None:
        view, head, health = replica.view, replica.head, replica.health
        self._version.labels().set(view.version)
        self._newest.labels().set(max(view.newest / SECOND, 0))
        self._logged.labels().set(view.version - view.snapshot.version)
        self._behind.labels().set(max(head.position.version - view.version, 0) if head else 0)
        self._overdue.labels().set(health.compaction_overdue_seconds)
        self._lag.labels().set(health.lag_seconds)
        self._up.labels().set(health.up)
        for state in STATES:
            self._state.labels(state).set(health.state == state)
        (reloads, resets), self._counted = self._counted, (health.reloads, health.resets)
        self._reloads.labels().inc(self._counted[0] - reloads)
        self._resets.labels().inc(self._counted[1] - resets)

"""Prometheus metrics. No label holds text from a request."""

import os
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from random import Random

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
    multiprocess,
)

from fewhop.core.inference.messages import Reply, ValuePrediction
from fewhop.core.inference.scorer import Scorer
from fewhop.core.releases.report import Report
from fewhop.core.replica.health import STATES
from fewhop.core.replica.replica import Replica
from fewhop.core.schema.times import SECOND
from fewhop.service.telemetry.drift import Answered, Drift, Reference
from fewhop.service.telemetry.histogram import BufferedHistogram
from fewhop.service.telemetry.lateness import LatenessMetrics

SHARED_DIRECTORY = "PROMETHEUS_MULTIPROC_DIR"
_SECONDS = (
    *(2.5e-5, 5e-5, 1e-4, 1.5e-4, 2.5e-4, 4e-4, 6e-4, 1e-3, 2.5e-3, 5e-3),
    *(0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10),
)
_SCORES = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_RATIOS = (0.25, 0.5, 0.75, 1, 1.25, 1.5, 2, 3, 5)
_STAGES = "encode", "network", "total"
SAMPLED_REPLIES = 16
_choice = Random().choice  # which leaves the sequence of a program that embeds the service alone


class Metrics:
    """All the metrics of one process.

    With several workers, counts are summed, and a gauge shows the worker that is worst off.

    What each request adds is kept apart until `flush`. Use those parts from the event loop alone.
    """

    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        counter, gauge, histogram = self._counter, self._gauge, self._histogram

        self._latency = histogram("prediction_seconds", "Time in each stage.", "model", "stage")
        self._answering = histogram("request_seconds", "Time to answer, with queues.", "route")
        self._predicted = counter("predicted_nodes", "Nodes that were scored.", "model")
        self._errors = counter("errors", "Requests that were refused.", "code")
        self._errors.labels("internal")  # or `increase` would miss the first
        self._queued = gauge("queued_requests", "Requests that wait for a thread.", "queue")
        self.skipped_fallbacks = counter("skipped_fallbacks", "For lack of time.", "model")
        self.changes = histogram("change_seconds", "Time to check, store and apply a change.")
        self._stages: dict[str, list[BufferedHistogram]] = {}
        self._nodes: defaultdict[str, int] = defaultdict(int)
        self.requests: dict[str, BufferedHistogram] = {}
        self.refusals: defaultdict[str, int] = defaultdict(int)

        self._release = gauge("release", "The release being served.", lowest=True)
        self.swaps = counter("release_swaps", "Times that a worker switched release.")
        self.refused = gauge("release_refused", "1 while the current release is refused.")

        self.sample: list[Answered] = []
        """The first SAMPLED_REPLIES answers since the last flush."""
        self._confidence = histogram("confidence", "Of sampled nodes.", "model", buckets=_SCORES)
        meaning = "Of sampled nodes, over the median in the release's report."
        self._widths = histogram("interval_width_ratio", meaning, "model", buckets=_RATIOS)
        self._usual_widths: dict[str, float | None] = {}
        self._ages = counter("sampled_nodes", "By whether the release knew them.", "model", "age")
        self._drift = Drift(counter, gauge)
        self.lateness = LatenessMetrics(histogram, gauge)
        self.shadowed = counter("shadow_nodes", "Nodes put to the teacher too.", "model", "outcome")
        self.shadow_dropped = counter("shadow_dropped", "Shadowed requests that were dropped.")
        self._agreement = gauge("release_agreement", "With the teacher, in training.", "model")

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

    def follow(self, scorer: Scorer, report: Report, reference: Reference | None) -> None:
        """Turn to another release. Each series starts at 0, or `rate` would miss its first rise."""
        self._release.set(scorer.manifest.release)
        self.sample.clear()
        self._drift.follow(reference, list(scorer.models))
        self._usual_widths = {name: model.interval_width for name, model in report.models.items()}
        for name in scorer.models.keys() - self._stages.keys():
            self._stages[name] = [
                BufferedHistogram(self._latency.labels(name, stage), unit=0.001)
                for stage in _STAGES
            ]
            self._predicted.labels(name)
            for age in ("known", "new"):
                self._ages.labels(name, age)
        for name in self._stages:
            entry = report.models.get(name)
            self._agreement.labels(name).set((entry and entry.agreement) or 0)
            if entry and entry.agreement is not None:
                for outcome in ("agree", "disagree"):
                    self.shadowed.labels(name, outcome)

    def observe(self, reply: Reply) -> None:
        """Count a reply's nodes and timings."""
        encode, network, total = self._stages[reply.model]
        timing = reply.timing_ms
        encode.add(timing.encode)
        network.add(timing.network)
        total.add(timing.total)
        self._nodes[reply.model] += len(reply.predictions)

    def flush(self, scorer: Scorer, replica: Replica, queues: Mapping[str, int]) -> None:
        """Hand what has been counted to Prometheus's client, and read the gauges afresh."""
        for histograms in (self.requests.values(), *self._stages.values()):
            for histogram in histograms:
                histogram.flush()
        for counts, counter in ((self._nodes, self._predicted), (self.refusals, self._errors)):
            while counts:
                label, count = counts.popitem()
                counter.labels(label).inc(count)
        for name, waiting in queues.items():
            self._queued.labels(name).set(waiting)
        self._sample_replies(scorer)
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

    def _sample_replies(self, scorer: Scorer) -> None:
        """Look at only a few replies, so that the cost does not grow with the load."""
        release = scorer.manifest.release
        answers = [each for each in self.sample if each.reply.release == release]
        self.sample.clear()
        self._drift.sample(answers)
        for _, _, reply in answers:
            if reply.predictions:
                node = _choice(reply.predictions)
                new = node.id is None or scorer.is_new(node.id)
                self._ages.labels(reply.model, "new" if new else "known").inc()
                if not isinstance(node, ValuePrediction):
                    self._confidence.labels(reply.model).observe(node.confidence)
                elif usual := self._usual_widths.get(reply.model):
                    low, high = node.interval
                    self._widths.labels(reply.model).observe((high - low) / usual)

    def _sample_replica(self, replica: Replica) -> None:
        view, head, health = replica.view, replica.head, replica.health
        self._version.set(view.version)
        self._newest.set(max(view.newest / SECOND, 0))
        self._logged.set(view.version - view.snapshot.version)
        self._behind.set(max(head.position.version - view.version, 0) if head else 0)
        self._overdue.set(health.compaction_overdue_seconds)
        self._lag.set(health.lag_seconds)
        self._up.set(health.up)
        for state in STATES:
            self._state.labels(state).set(health.state == state)
        (reloads, resets), self._counted = self._counted, (health.reloads, health.resets)
        self._reloads.inc(self._counted[0] - reloads)
        self._resets.inc(self._counted[1] - resets)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"fewhop_{name}", meaning, labels, registry=self._registry)

    def _histogram(
        self, name: str, meaning: str, *labels: str, buckets: tuple[float, ...] = _SECONDS
    ) -> Histogram:
        return Histogram(
            f"fewhop_{name}", meaning, labels, registry=self._registry, buckets=buckets
        )

    def _gauge(self, name: str, meaning: str, *labels: str, lowest: bool = False) -> Gauge:
        return Gauge(
            f"fewhop_{name}",
            meaning,
            labels,
            registry=self._registry,
            multiprocess_mode="livemin" if lowest else "livemax",
        )

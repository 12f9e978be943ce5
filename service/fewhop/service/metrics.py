"""Prometheus metrics. No label holds text from a request."""

import os
from collections.abc import Iterable
from pathlib import Path

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
    multiprocess,
)

from fewhop.core.messages import Reply
from fewhop.core.replica.health import STATES
from fewhop.core.replica.replica import Replica

SHARED_DIRECTORY = "PROMETHEUS_MULTIPROC_DIR"
_SECONDS = (
    *(2.5e-5, 5e-5, 1e-4, 1.5e-4, 2.5e-4, 4e-4, 6e-4, 1e-3, 2.5e-3, 5e-3),
    *(0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10),
)


class Metrics:
    """With several workers, counts are summed, and a gauge shows the worker that is worst off."""

    def __init__(self, models: Iterable[str], release: int) -> None:
        registry = self._registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"fewhop_{name}", meaning, labels, registry=registry)

        def histogram(name: str, meaning: str, *labels: str) -> Histogram:
            return Histogram(f"fewhop_{name}", meaning, labels, registry=registry, buckets=_SECONDS)

        def gauge(name: str, meaning: str, *labels: str, lowest: bool = False) -> Gauge:
            return Gauge(
                f"fewhop_{name}",
                meaning,
                labels,
                registry=registry,
                multiprocess_mode="livemin" if lowest else "livemax",
            )

        latency = histogram("prediction_seconds", "Time in each stage.", "model", "stage")
        nodes = counter("predicted_nodes", "Nodes that were scored.", "model")
        self._nodes = {name: nodes.labels(name) for name in models}
        self._stages = {
            name: [latency.labels(name, stage) for stage in ("encode", "network", "total")]
            for name in self._nodes
        }
        self.errors = counter("errors", "Requests that were refused.", "code")
        self.changes = histogram("change_seconds", "Time to check, store and apply a change.")
        gauge("release", "The release being served.", lowest=True).set(release)
        self._version = gauge("graph_version", "The replica's graph version.", lowest=True)
        self._logged = gauge("overlay_changes", "Changes since the replica's snapshot.")
        self._behind = gauge("replica_lag_changes", "Changes seen in the store and not applied.")
        self._lag = gauge("replica_lag_seconds", "Time since the replica was known to be current.")
        self._up = gauge("store_up", "1 while the store works as it was set up to.", lowest=True)
        self._state = gauge("store_state", "1 for the state that the store is in.", "state")
        self._reloads = counter("replica_reloads", "Times that the replica had to load afresh.")
        self._resets = counter("store_resets", "Times that the store had another history.")
        self._counted = 0, 0

    def observe(self, reply: Reply) -> None:
        encode, network, total = self._stages[reply.model]
        encode.observe(reply.timing_ms.encode / 1000)
        network.observe(reply.timing_ms.network / 1000)
        total.observe(reply.timing_ms.total / 1000)
        self._nodes[reply.model].inc(len(reply.predictions))

    def sample(self, replica: Replica) -> None:
        view, head, health = replica.view, replica.head, replica.health
        self._version.set(view.version)
        self._logged.set(view.version - view.snapshot.version)
        self._behind.set(max(head.position.version - view.version, 0) if head else 0)
        self._lag.set(health.lag_seconds)
        self._up.set(health.up)
        for state in STATES:
            self._state.labels(state).set(health.state == state)
        (reloads, resets), self._counted = self._counted, (health.reloads, health.resets)
        self._reloads.inc(self._counted[0] - reloads)
        self._resets.inc(self._counted[1] - resets)

    def render(self) -> bytes:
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

"""How late the new rows of linked tables reach this server, and how late they were in training."""

import math
from collections import defaultdict, deque

import numpy as np
from prometheus_client import Gauge

from fewhop.core.graph.layouts import TableView
from fewhop.core.graph.view import GraphView
from fewhop.core.jit import Array
from fewhop.core.releases.baseline import Lateness
from fewhop.core.schema.graph import GraphSchema
from fewhop.core.schema.times import SECOND, now
from fewhop.service.telemetry.families import NAME_LENGTH, Families
from fewhop.service.telemetry.histogram import observe_all

_MINUTE, _HOUR, _DAY = 60, 3_600, 86_400
_BUCKETS = (
    *(1, 10, _MINUTE, 5 * _MINUTE, 10 * _MINUTE, 15 * _MINUTE, 30 * _MINUTE),
    *(_HOUR, 2 * _HOUR, 4 * _HOUR, 8 * _HOUR, 12 * _HOUR),
    *(days * _DAY for days in (1, 2, 4, 7, 14, 28, 56, 112)),
)
"""From five minutes on, each is at most twice the one before. So a quantile that Prometheus
estimates is never twice the true one, which is where the alert begins."""


class LatenessMetrics:
    """The metrics about lateness. A row counts on the worker that stores it, and on no follower.

    `add_change` may be called on any thread, and the others on the event loop alone.
    """

    def __init__(self, families: Families) -> None:
        meaning = "From a new row's own time until it was stored."
        self._rows = families.histogram("row_lateness_seconds", meaning, "table", buckets=_BUCKETS)
        self._stored: deque[tuple[int, dict[str, Array]]] = deque()
        """For each change since the last flush, the clock and the times of its new rows."""

    def follow(self, schema: GraphSchema) -> None:
        """Watch these tables. Each count starts at 0, or `rate` would miss a rise."""
        for table in schema.tables.values():
            if table.time:
                self._rows.labels(table.name[:NAME_LENGTH])

    def add_change(self, before: GraphView, after: GraphView) -> None:
        """Note the new rows of a change that has just been stored.

        They go by the clock, whatever the change's `at`, since no answer had them any sooner.
        """
        if isinstance(before, TableView) and isinstance(after, TableView):
            self._stored.append((now(), after.new_row_times(before)))

    def flush(self) -> None:
        """Count the rows that have been noted. One from a fast clock is not late at all."""
        clocks, times = defaultdict[str, list[int]](list), defaultdict[str, list[Array]](list)
        for _ in range(len(self._stored)):
            clock, by_table = self._stored.popleft()
            for name, own_times in by_table.items():
                clocks[name].append(clock)
                times[name].append(own_times)
        for name, parts in times.items():
            waits = np.repeat(clocks[name], list(map(len, parts))) - np.concatenate(parts)
            observe_all(self._rows.labels(name[:NAME_LENGTH]), np.maximum(waits, 0) / SECOND)


class UsualLateness:
    """How late the rows were that one task's release was trained on."""

    def __init__(self, families: Families) -> None:
        meaning = "What nine in ten rows kept within, in training."
        self._usual = families.gauge("release_lateness_seconds", meaning, "table")
        self._set: list[Gauge] = []

    def follow(self, usual: Lateness | None) -> None:
        """Show the figures of another release."""
        while self._set:  # Several workers' series cannot be removed, and NaN raises no alert.
            self._set.pop().set(math.nan)
        for name, seconds in usual.seconds.items() if usual else ():
            self._set.append(self._usual.labels(name[:NAME_LENGTH]))
            self._set[-1].set(seconds)

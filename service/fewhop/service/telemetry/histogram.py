"""Gathers observations, since each call of prometheus_client takes a lock and may write a file."""

import numpy as np
from prometheus_client import Histogram

from fewhop.core.jit import Array


class BufferedHistogram:
    """A histogram's observations since the last flush. Use it from the event loop alone."""

    def __init__(self, histogram: Histogram, *, unit: float = 1.0) -> None:
        """Each value that is added counts as so many `unit`s."""
        self._histogram, self._unit = histogram, unit
        self._values: list[float] = []
        self.add = self._values.append
        """This adds one value. Each request calls it several times, so it runs no Python."""

    def flush(self) -> None:
        """Count the values in."""
        if self._values:
            observe_all(self._histogram, np.array(self._values, np.float64) * self._unit)
            self._values.clear()


def observe_all(histogram: Histogram, values: Array) -> None:
    """Count many values at once, for which the library has no public way."""
    histogram._sum.inc(float(values.sum()))
    counts = np.bincount(np.searchsorted(histogram._upper_bounds, values))
    for index in np.flatnonzero(counts).tolist():
        histogram._buckets[index].inc(int(counts[index]))

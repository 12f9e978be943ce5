"""Counts in plain lists, since each call of prometheus_client takes a lock and may write a file."""

from bisect import bisect_left

from prometheus_client import Histogram


class BufferedHistogram:
    """A histogram's observations since the last flush. Use it from the event loop alone."""

    __slots__ = ("_bounds", "_counts", "_histogram", "_sum")

    def __init__(self, histogram: Histogram) -> None:
        self._histogram, self._bounds = histogram, histogram._upper_bounds
        self._counts, self._sum = [0] * len(self._bounds), 0.0

    def add(self, value: float) -> None:
        self._counts[bisect_left(self._bounds, value)] += 1
        self._sum += value

    def flush(self) -> None:
        """The library has no public way to add several observations at once."""
        if not any(self._counts):
            return
        self._histogram._sum.inc(self._sum)
        for bucket, count in zip(self._histogram._buckets, self._counts, strict=True):
            if count:
                bucket.inc(count)
        self._counts, self._sum = [0] * len(self._bounds), 0.0

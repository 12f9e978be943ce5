"""Declares Prometheus's metrics, each once, however many tasks have series in it."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, Self, TypeVar

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

Metric = TypeVar("Metric", Counter, Gauge, Histogram)
NAME_LENGTH = 100
"""A label has at most so many characters of a table's or a column's name."""
_SECONDS = (
    *(2.5e-5, 5e-5, 1e-4, 1.5e-4, 2.5e-4, 4e-4, 6e-4, 1e-3, 2.5e-3, 5e-3),
    *(0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10),
)


@dataclass(frozen=True)
class Family(Generic[Metric]):
    """A metric, whose first labels may have been given their values."""

    metric: Metric
    given: tuple[str, ...]

    def labels(self, *values: object) -> Metric:
        """Return the series that has these values for the other labels."""
        values = *self.given, *values
        return self.metric.labels(*values) if values else self.metric


class Families:
    """The metrics of one registry. To declare a name again gives the same metric."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        self._declared: dict[str, Any] = {}
        self._given: dict[str, str] = {}

    def with_labels(self, **given: str) -> Self:
        """Return a way to declare metrics that have these labels too, with these values."""
        other = copy(self)
        other._given = given
        return other

    def counter(self, name: str, meaning: str, *labels: str) -> Family[Counter]:
        """Declare a counter. Several workers' are summed."""
        return self._declare(Counter, name, meaning, labels)

    def histogram(
        self, name: str, meaning: str, *labels: str, buckets: tuple[float, ...] = _SECONDS
    ) -> Family[Histogram]:
        """Declare a histogram, by default of seconds. Several workers' are summed."""
        return self._declare(partial(Histogram, buckets=buckets), name, meaning, labels)

    def gauge(self, name: str, meaning: str, *labels: str, lowest: bool = False) -> Family[Gauge]:
        """Declare a gauge. Of several workers' it shows the highest, or else the `lowest`."""
        make = partial(Gauge, multiprocess_mode="livemin" if lowest else "livemax")
        return self._declare(make, name, meaning, labels)

    def _declare(
        self, make: Callable[..., Metric], name: str, meaning: str, labels: tuple[str, ...]
    ) -> Family[Metric]:
        if name not in self._declared:
            names = *self._given, *labels
            self._declared[name] = make(f"fewhop_{name}", meaning, names, registry=self.registry)
        return Family(self._declared[name], tuple(self._given.values()))

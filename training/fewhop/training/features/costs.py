"""What features cost to serve, in time and in the memory of their indexes."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from math import prod
from typing import NamedTuple

from fewhop.core.encoders.temporal.features.definitions import MOST_LATEST, Feature
from fewhop.core.encoders.temporal.features.program import is_indexed

_PER_ROW, _PER_OPENING, _PER_WINDOW, _PER_VALUE, _PER_TEXT = 1.0, 2.0, 0.8, 0.15, 8.0
"""A time is counted in the cost of finding one row, which is about one miss of the cache."""
_PER_ITEM = 12
"""What a ranking measures for each candidate counts so many times. That is fewer than there are
candidates, since a list may take longer than one prediction, and its popular items stay cached."""
_BYTES_PER_ENTRY, _BYTES_PER_PAIR, _BYTES_PER_TERM = 10, 8, 6


class Cost(NamedTuple):
    """A time for each prediction, and the bytes of indexes."""

    time: float
    memory: float


class Costs:
    """Adds up a plan's costs. Features share steps, windows and indexes, which are paid once."""

    def __init__(self, rows_in: Callable[[str], int]) -> None:
        self._rows_in = rows_in
        self._paid: set[Hashable] = set()
        self.time = self.memory = 0.0

    def more_for(self, feature: Feature) -> Cost:
        """Return the time and the bytes that a feature would add."""
        return Cost(self._unpaid(_times(feature)), self._unpaid(self._bytes(feature)))

    def add(self, feature: Feature) -> None:
        """Pay for a feature."""
        time, memory = self.more_for(feature)
        self.time, self.memory = self.time + time, self.memory + memory
        self._paid |= {*_times(feature), *self._bytes(feature)}

    def _unpaid(self, parts: Mapping[Hashable, float]) -> float:
        return sum(cost for part, cost in parts.items() if part not in self._paid)

    def _bytes(self, feature: Feature) -> dict[Hashable, float]:
        if not (feature.source and is_indexed(feature)):
            return {}
        source, rows = feature.source, self._rows_in(feature.source.table)
        parts: dict[Hashable, float] = {
            source: rows * (_BYTES_PER_ENTRY + _BYTES_PER_PAIR * (len(source.by) == 2))
        }
        if feature.term:
            parts[source, feature.term] = rows * _BYTES_PER_TERM
        if feature.aggregate == "spread":
            parts[source, feature.term, "squares"] = rows * _BYTES_PER_TERM
        return parts


def _times(feature: Feature) -> dict[Hashable, float]:
    is_of_item = feature.side != "row"
    repeats = _PER_ITEM if is_of_item else 1
    return {(is_of_item, part): repeats * time for part, time in _times_once(feature).items()}


def _times_once(feature: Feature) -> dict[Hashable, float]:
    route = feature.route
    anchors = _product(step.latest for step in route)
    parts: dict[Hashable, float] = {feature.name: anchors * _PER_VALUE}
    for length in range(1, len(route) + 1):
        parts[route[:length]] = _PER_ROW * _product(step.latest for step in route[:length])
    group = route, feature.source, feature.pair, feature.of_link
    if feature.of_link:
        parts[group] = anchors * _PER_ROW * MOST_LATEST / 2
    elif feature.source:
        parts[group] = anchors * _PER_OPENING
        parts[group, feature.window, feature.latest] = anchors * _PER_WINDOW
    elif feature.component is not None:
        parts[route, "texts"] = anchors * _PER_TEXT
    return parts


def _product(counts: Iterable[int]) -> int:
    return prod(count or 1 for count in counts)

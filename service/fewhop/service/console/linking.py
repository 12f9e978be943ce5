"""Finds the rows that link to a node around a moment, without reading them all."""

from bisect import bisect_left
from itertools import pairwise

from fewhop.core.graph.layouts import LabelRow, Row, RowsAsOf, TableView
from fewhop.core.schema.tables import Link
from fewhop.core.schema.times import ALWAYS, NEVER, parse_time

LANE_ROWS = 60
"""A lane holds about so many rows on each side of the moment."""
_FIRST_TIME = parse_time("0001-01-01")


class Linking:
    """The rows whose `link` names one node, in the versions that hold at the time `at`.

    With the versions fixed, their count up to an own time only grows, and so can be bisected.
    """

    def __init__(self, view: TableView, node: int, link: Link, at: int) -> None:
        self._view, self._node, self._link, self._at = view, node, link, at
        self.total = self._count(NEVER)

    def first_and_last(self, until: int) -> list[int]:
        """Return the times of the first and the last row by then, if there is any."""
        count = self._count(until)
        return [self._time_of(1), self._time_of(count)] if count else []

    def around(self, moment: int) -> list[Row]:
        """Return the rows whose times are nearest to `moment`, on both sides of it."""
        before = self._count(moment)
        found = self._latest(moment, LANE_ROWS)
        if before < self.total:
            last = self._time_of(min(before + LANE_ROWS, self.total))
            for end in (last - 1, last):  # Very many rows may have the last one's time.
                found += self._latest(end, min(self._count(end) - before, LANE_ROWS))
        return list(dict.fromkeys(found))

    def spans(self, steps: list[int]) -> list[tuple[float, float]]:
        """Return the stretches between two steps that have any row, in milliseconds."""
        counted = pairwise((step / 1_000, self._count(step)) for step in steps)
        return [(start, end) for (start, before), (end, after) in counted if after > before]

    def _until(self, until: int) -> RowsAsOf:
        return self._view.as_of(self._at, with_expired=True, until=until)

    def _count(self, until: int) -> int:
        return self._until(until).count(self._node, self._link)

    def _latest(self, until: int, most: int) -> list[Row]:
        return self._until(until).latest(self._node, self._link, most)

    def _time_of(self, nth: int) -> int:
        """Return the time of the nth row, counting from 1, by bisecting over all times."""
        later = bisect_left(range(_FIRST_TIME, NEVER), nth, key=self._count)
        return _FIRST_TIME + later if later or self._count(ALWAYS) < nth else ALWAYS


def rows_around(view: TableView, node: int, link: Link, moment: int) -> list[Row]:
    """Return the rows near `moment` that link to a node then, or did at first, or do in the end.

    Each is the version that holds at the moment, if that one has the link.
    """
    found: dict[tuple[int, int], Row] = {}
    for at in (moment, NEVER, ALWAYS):
        for row in Linking(view, node, link, at).around(moment):
            if isinstance(row, LabelRow):  # One that replaces another has a time of its own.
                found.setdefault((row.node, row.time), row)
            elif (row.node, ALWAYS) not in found:
                held = view.row_of(row.node, moment)
                found[row.node, ALWAYS] = held if held and held.linked(link.column) == node else row
    return list(found.values())

"""What the console draws for a row of linked tables: the rows around a moment, and its score."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import TypeAlias

from fewhop.core.graph.layouts import LabelRow, Row, TableView
from fewhop.core.graph.view import GraphView
from fewhop.core.inference.scorer import Scorer
from fewhop.core.schema.change import Change
from fewhop.core.schema.columns import Value
from fewhop.core.schema.records import written_time
from fewhop.core.schema.tables import Link, TableSchema
from fewhop.core.schema.times import ALWAYS, LAST_TIME, NEVER, SECOND, format_time, now, parse_time
from fewhop.service.console import review
from fewhop.service.console.curves import Curve, curves
from fewhop.service.console.peers import Peer, Peers

LANE_ROWS = 60
"""A lane holds about so many rows on each side of the moment."""
_STEPS = 96
_MOST_JUMPS, _MOST_PEER_JUMPS = 48, 24
"""The curves are exact at this many rows of the row's own, and at this many of its peers."""
_LEAST_SPAN = 3_600 * SECOND
_FIRST_TIME = parse_time("0001-01-01")
_RowsByLink: TypeAlias = dict[Link | None, list[Row]]
"""Rows, by the link from them to a row or to its peer. Under None is that row or peer itself."""


@dataclass(frozen=True)
class Event:
    """One row, as a lane draws it."""

    time: str | None
    """The time from which it is known."""
    values: dict[str, Value]
    known: bool
    """Whether models may read it at the moment."""
    tried: bool
    """Whether it is there only by the assumed change."""


@dataclass(frozen=True)
class Lane:
    """The rows of one table that name a row, or its peers, in one column."""

    table: str
    column: str
    """The column that holds the id asked about, or in a lane of peers the peer's."""
    known: int
    """How many rows it has at the moment. A lane of peers counts only those in `rows`."""
    rows: list[Event]
    spans: list[tuple[float, float]]
    """Where `rows` are only some of them, the stretches of time that have any."""


@dataclass(frozen=True)
class Unread:
    """An assumed row that is known only after the moment."""

    table: str
    known_from: str


@dataclass(frozen=True)
class Timeline:
    """All that the console shows of one row as of one time, which is called the moment."""

    at: str | None
    """It is None for tables without times, which have no `moments` and no `curves` either."""
    graph_version: int
    stored: bool
    """Whether the graph knows the id without the assumed change."""
    lanes: list[Lane]
    """The row itself, then each link into it, and last its labels."""
    peers: list[Peer]
    peer_lanes: list[Lane]
    """The peers' rows on what they share with this row, and last their labels."""
    unread: list[Unread]
    unknown_links: list[review.UnknownLink]
    replaced_labels: list[review.ReplacedLabel]
    moments: list[float]
    """The times of the curves' points. These and the spans are milliseconds since 1970."""
    curves: list[Curve]
    """Only a row of the task's table has any."""


def of(
    scorer: Scorer, view: TableView, *, table: str | None, id: str, assume: Change, at: int | None
) -> Timeline:
    """Return the timeline of a row of `table`, which by default is the task's.

    With no `at`, it is as of the latest assumed row, or else the latest example or stored row.
    """
    supposed = view.apply(assume, "assume.") if assume.size else view
    tried = supposed.rows_written_over(view)
    review.check_ids_are_new(view, assume)
    review.check_labels_are_kept(view.schema, assume, tried)
    task, own_table = view.schema.task(), supposed.schema.table_with_ids(table)
    node = supposed.node(id, own_table.name)
    if node is None:
        raise supposed.unknown_id(id, "id", "Check its spelling.", own_table.name)

    drawing = _Drawing(supposed, table=own_table, node=node, tried=tried, at=at)
    own, of_peers = drawing.own_rows(), drawing.peer_rows()
    is_stored = view.node(id, own_table.name) is not None
    moments, drawn = [], []
    if task.timed:
        jumps = drawing.jumps(own, _MOST_JUMPS) | drawing.jumps(of_peers, _MOST_PEER_JUMPS)
        moments = sorted({*drawing.steps, drawing.at, *jumps})
    if task.timed and own_table.name == task.table:
        views: dict[bool, GraphView] = {False: view} if is_stored else {}
        if tried:
            views[True] = supposed
        drawn = curves(scorer, views, id, moments)
    return Timeline(
        at=format_time(drawing.at) if task.timed else None,
        graph_version=view.version,
        stored=is_stored,
        lanes=[drawing.own_lane(link, rows) for link, rows in own.items()],
        peers=drawing.peers.described(),
        peer_lanes=[drawing.peer_lane(link, rows) for link, rows in of_peers.items()],
        unread=[
            Unread(row.table.name, format_time(row.time)) for row in tried if row.time > drawing.at
        ],
        unknown_links=review.unknown_links(view, supposed, assume),
        replaced_labels=review.replaced_labels(view, tried),
        moments=[moment / 1_000 for moment in moments],
        curves=drawn,
    )


class _Drawing:
    """The axis, the moment and the rows that are drawn for one node.

    A stored time that is ahead of the clock sets neither the axis nor the moment. One row dated
    9999 would squeeze all the others into a corner.
    """

    def __init__(
        self, view: TableView, *, table: TableSchema, node: int, tried: list[Row], at: int | None
    ) -> None:
        self._view, self._table, self._node, self._tried = view, table, node, set(tried)
        self._timed, clock = view.schema.task().timed, now()
        self._linking = {link: _Linking(view, node, link) for link in self._links_into(table)}
        ends = [view.time_of(node)]
        for rows in self._linking.values():
            ends += rows.first_and_last(until=clock)
        ends = [time for time in _real(ends) if time <= clock]
        if not self._timed:
            at = clock
        elif at is None:
            at = max(_times(tried) or self._latest_example(clock) or ends or [clock])
        self.at = at
        ahead = [time for time in _times(filter(self._is_own, tried)) if time > clock]
        self.steps = _steps(ends + ahead or [at], at)
        self.peers = Peers(view, table.name, node, at)

    def own_rows(self) -> _RowsByLink:
        """Return the node's row, and those that link to it near the moment."""
        row = self._view.row_of(self._node)
        found: _RowsByLink = {None: [row] if row and row.time != NEVER else []}
        for link, rows in self._linking.items():
            found[link] = rows.around(self.at)
        return found

    def peer_rows(self) -> _RowsByLink:
        """Return the rows on the axis, of the node's peers at the moment and at the axis's end."""
        if not self._timed:
            return {}
        start, end = self.steps[0], self.steps[-1]
        last_peers = Peers(self._view, self._table.name, self._node, end)
        found = defaultdict(list)
        for link, row in dict.fromkeys([*self.peers.events(), *last_peers.events()]):
            if start <= row.time <= end:
                found[link].append(row)
        order = [None, *self._links_into(self._view.schema.entity_table())]
        return {link: found[link] for link in order if link in found}

    def own_lane(self, link: Link | None, rows: list[Row]) -> Lane:
        """Return the lane for one entry of `own_rows`."""
        lane = self._lane(link, rows, self._table)
        if link is None:
            return lane
        # Without times, no model reads a row's own label.
        is_read = self._timed or link != self._view.schema.label_link()
        linking = self._linking[link]
        return replace(
            lane,
            known=self._view.as_of(self.at).count(self._node, link) if is_read else 0,
            spans=linking.spans(self.steps) if len(rows) < linking.total else [],
        )

    def peer_lane(self, link: Link | None, rows: list[Row]) -> Lane:
        """Return the lane for one entry of `peer_rows`."""
        return self._lane(link, rows, self._view.schema.entity_table())

    def jumps(self, lanes: _RowsByLink, most: int) -> set[int]:
        """Return both sides of the times of the rows that are nearest to the moment."""
        times = _times(chain.from_iterable(lanes.values()))
        inside = {time for time in times if self.steps[0] < time <= self.steps[-1]}
        nearest = sorted(inside, key=lambda time: abs(time - self.at))[:most]
        return {*nearest, *(time - 1 for time in nearest)}

    def _lane(self, link: Link | None, rows: list[Row], parent: TableSchema) -> Lane:
        """Return a lane of the `rows` whose `link` names a row of `parent`, or that are such."""
        table, column = (link.child, link.column) if link else (parent.name, parent.id or "")
        events = list(map(self._event, rows))
        return Lane(table, column, sum(event.known for event in events), events, spans=[])

    def _event(self, row: Row) -> Event:
        is_read = self._timed or not isinstance(row, LabelRow)
        return Event(
            time=written_time(row.time),
            values=row.cells(),
            known=is_read and row.is_known(self.at),
            tried=row in self._tried,
        )

    def _links_into(self, table: TableSchema) -> list[Link]:
        """Return the links that name rows of `table`, and last that of its labels."""
        schema = self._view.schema
        return [link for link in (*schema.links, schema.label_link()) if link.parent == table.name]

    def _is_own(self, row: Row) -> bool:
        """Say whether `row` is the node's, or links to it."""
        return self._node in (row.node, *map(row.linked, row.table.links))

    def _latest_example(self, clock: int) -> list[int]:
        """Return the time of the latest example that has a label and has come, if there is one."""
        labels = self._view.as_of(NEVER, with_expired=True).labels(self._node, LANE_ROWS)
        return [label.example_time for label in labels if label.example_time <= clock][:1]


class _Linking:
    """The rows whose `link` names one node. Nothing here reads them all."""

    def __init__(self, view: TableView, node: int, link: Link) -> None:
        self._view, self._node, self._link = view, node, link
        self.total = self._count(NEVER)

    def first_and_last(self, until: int) -> list[int]:
        """Return the times of the first and the last row by then, if there is any."""
        count = self._count(until)
        return [self._time_of(1), self._time_of(count)] if count else []

    def around(self, at: int) -> list[Row]:
        """Return the rows that are nearest to `at`, on both sides of it."""
        before = self._count(at)
        found = self._latest(at, LANE_ROWS)
        last = self._time_of(min(before + LANE_ROWS, self.total))
        if last > at:
            for end in (last - 1, last):  # Very many rows may have the last one's time.
                found += self._latest(end, min(self._count(end) - before, LANE_ROWS))
        return list(dict.fromkeys(found))

    def spans(self, steps: list[int]) -> list[tuple[float, float]]:
        """Return the stretches between two steps that have any row, in milliseconds."""
        counted = pairwise((step / 1_000, self._count(step)) for step in steps)
        return [(start, end) for (start, before), (end, after) in counted if after > before]

    def _count(self, until: int) -> int:
        return self._view.as_of(until, with_expired=True).count(self._node, self._link)

    def _latest(self, until: int, most: int) -> list[Row]:
        return self._view.as_of(until, with_expired=True).latest(self._node, self._link, most)

    def _time_of(self, nth: int) -> int:
        """Return the time of the nth row, counting from 1, by bisecting over all times."""
        later = bisect_left(range(_FIRST_TIME, NEVER), nth, key=self._count)
        return _FIRST_TIME + later if later or self._count(ALWAYS) < nth else ALWAYS


def _times(rows: Iterable[Row]) -> list[int]:
    """Return the times of those rows that have one."""
    return _real([row.time for row in rows])


def _real(times: list[int]) -> list[int]:
    """Return those that are times, and none later than can be written.

    A label is known only after its example, which may be at the very last time.
    """
    return [min(time, LAST_TIME) for time in times if time not in (ALWAYS, NEVER)]


def _steps(times: list[int], at: int) -> list[int]:
    """Return even steps from the first of `times` to a little past the last, or as far as `at`."""
    first, last = min(times), max(times)
    end = min(last + max((last - first) // 10, _LEAST_SPAN), LAST_TIME)
    start, end = min(first, at), max(end, at)
    return [start + (end - start) * step // _STEPS for step in range(_STEPS + 1)]

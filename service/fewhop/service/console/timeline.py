"""What the console draws for a row of linked tables: the rows around a moment, and its score."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain
from typing import TypeAlias

from fewhop.core.graph.layouts import LabelRow, Row, TableView
from fewhop.core.graph.view import GraphView
from fewhop.core.inference.scorer import Scorer
from fewhop.core.schema.change import Change, with_fields
from fewhop.core.schema.columns import Value
from fewhop.core.schema.records import written_time
from fewhop.core.schema.tables import Link, TableSchema
from fewhop.core.schema.times import ALWAYS, LAST_TIME, NEVER, SECOND, format_time
from fewhop.service.console import review
from fewhop.service.console.changes import RowChange, Step, described, nearest_steps, steps_around
from fewhop.service.console.curves import Curve, curves
from fewhop.service.console.linking import LANE_ROWS, Linking, rows_around
from fewhop.service.console.peers import Peer, Peers

_STEPS = 96
_MOST_JUMPS, _MOST_PEER_JUMPS = 48, 24
"""The curves are exact at this many rows and changes of the row's own, and of its peers."""
_LINKED_CHANGES = 2
"""Of each row that links to the one asked about, so many are drawn on each side of the moment."""
_LEAST_SPAN = 3_600 * SECOND
_RowsByLink: TypeAlias = dict[Link | None, list[Row]]
"""Rows, by the link from them to a row or to its peer. Under None is that row or peer itself."""


@dataclass(frozen=True)
class Event:
    """One row, as a lane draws it."""

    time: str | None
    """The time from which it is known."""
    values: dict[str, Value]
    """Those of the version that holds at the moment, if that one belongs in the lane."""
    latest: dict[str, Value] | None
    """Those of the row's last version, if that is another."""
    removed: bool
    """Whether the row has been removed, before the moment or after it."""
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
    changes: list[RowChange]
    """When those rows changed or were removed. A lane of peers has none."""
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
    """Whether the graph knows the id at the moment, without the assumed change."""
    exists: bool
    """Whether it does so with that change. A row that does not exist has no score."""
    lanes: list[Lane]
    """The row itself, then each link into it, and last its labels."""
    peers: list[Peer]
    peer_lanes: list[Lane]
    """The peers' rows on what they share with this row, and last their labels."""
    unread: list[Unread]
    taken_ids: list[review.TakenId]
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
    assume = view.cleaned(assume, "assume.")
    supposed = _supposing(view, assume, at) if assume.size else view
    tried = supposed.rows_written_over(view)
    review.check_ids_are_distinct(view.schema, assume)
    review.check_labels_are_kept(view.schema, assume, tried)
    review.check_removed_rows_are_stored(view, assume)
    task, own_table = view.schema.task(), supposed.schema.table_with_ids(table)
    if not any(_has_ever_had(each, own_table, id, at) for each in (view, supposed)):
        raise supposed.unknown_id(id, "id", "Check its spelling.", own_table.name)

    if at is None and task.timed:
        at = max(_times(tried) + ([] if assume.at is None else [assume.at]), default=None)
    drawing = _Drawing(view, supposed, table=own_table, node=own_table.key(id), tried=tried, at=at)
    own, of_peers = drawing.own_rows, drawing.peer_rows()
    moments, drawn = [], []
    if task.timed:
        own_jumps = drawing.jumps(own, _MOST_JUMPS, drawing.change_times)
        jumps = own_jumps | drawing.jumps(of_peers, _MOST_PEER_JUMPS)
        moments = sorted({*drawing.steps, drawing.at, *jumps})
    if task.timed and own_table.name == task.table:
        views: dict[bool, GraphView] = {False: view}
        if assume.size:
            views[True] = supposed
        drawn = curves(scorer, views, id, moments, drawing.at)
    return Timeline(
        at=format_time(drawing.at) if task.timed else None,
        graph_version=view.version,
        stored=view.node(id, own_table.name, drawing.at) is not None,
        exists=supposed.node(id, own_table.name, drawing.at) is not None,
        lanes=[drawing.own_lane(link) for link in own],
        peers=drawing.peers.described(),
        peer_lanes=[drawing.peer_lane(link, rows) for link, rows in of_peers.items()],
        unread=[
            Unread(row.table.name, format_time(row.time)) for row in tried if row.time > drawing.at
        ],
        taken_ids=review.taken_ids(view, assume),
        unknown_links=review.unknown_links(view, supposed, assume),
        replaced_labels=review.replaced_labels(view, tried),
        moments=[moment / 1_000 for moment in moments],
        curves=drawn,
    )


def _supposing(view: TableView, assume: Change, at: int | None) -> TableView:
    """Lay a change over `view` as a request as of `at` does, but so that any time can be read."""
    if assume.at is None:
        assume = with_fields(assume, at=view.present() if at is None else at)
    return view.assuming(assume, LAST_TIME)


def _has_ever_had(view: TableView, table: TableSchema, row_id: str, at: int | None) -> bool:
    """Say whether an id has a past to show. A row that has been removed does."""
    is_named = any(view.node(row_id, table.name, time) is not None for time in (at, ALWAYS))
    return is_named or review.was_removed(view, table.key(row_id))


class _Drawing:
    """The axis, the moment and the rows that are drawn for one node.

    A stored time that is ahead of the clock sets neither the axis nor the moment. One row dated
    9999 would squeeze all the others into a corner.
    """

    def __init__(
        self,
        stored: TableView,
        view: TableView,
        *,
        table: TableSchema,
        node: int,
        tried: list[Row],
        at: int | None,
    ) -> None:
        """`view` is `stored` under the assumed change, which wrote the `tried` rows."""
        self._stored, self._view, self._table, self._node = stored, view, table, node
        self._tried = set(tried)
        self._timed, clock = view.schema.task().timed, view.present()
        ends = self._ends(clock)
        if not self._timed:
            at = clock
        elif at is None:
            at = max(self._latest_example(clock) or ends or [clock])
        self.at = at
        self.own_rows: _RowsByLink = {None: self._own_row()}
        """The node's row, and those that link to it near the moment."""
        for link in self._links_into(table):
            self.own_rows[link] = rows_around(view, node, link, at)
        self._changes = {link: self._changes_in(link) for link in self.own_rows}
        self.change_times = [step.time for steps in self._changes.values() for step in steps]
        ends += (time for time in self.change_times if time <= clock)
        ahead = [time for time in _times(filter(self._is_own, tried)) if time > clock]
        self.steps = _steps(ends + ahead or [at], at)
        self.peers = Peers(view, table.name, node, at)

    def peer_rows(self) -> _RowsByLink:
        """Return the rows on the axis, of the node's peers at the moment and at the axis's end."""
        if not self._timed:
            return {}
        start, end = self.steps[0], self.steps[-1]
        last_peers = Peers(self._view, self._table.name, self._node, end)
        found = defaultdict[Link | None, dict[tuple[int, int], Row]](dict)
        for link, row in chain(self.peers.events(), last_peers.events()):
            if start <= row.time <= end:
                found[link].setdefault((row.node, row.time), row)
        order = [None, *self._links_into(self._view.schema.entity_table())]
        return {link: list(found[link].values()) for link in order if link in found}

    def own_lane(self, link: Link | None) -> Lane:
        """Return the lane for one entry of `own_rows`."""
        rows = self.own_rows[link]
        lane = self._lane(link, rows, self._table)
        lane = replace(lane, changes=described(self._changes[link], self._stored))
        if link is None:
            return lane
        # Without times, no model reads a row's own label.
        is_read = self._timed or link != self._view.schema.label_link()
        linking = Linking(self._view, self._node, link, self.at)
        return replace(
            lane,
            known=self._view.as_of(self.at).count(self._node, link) if is_read else 0,
            spans=linking.spans(self.steps) if len(rows) < linking.total else [],
        )

    def peer_lane(self, link: Link | None, rows: list[Row]) -> Lane:
        """Return the lane for one entry of `peer_rows`."""
        return self._lane(link, rows, self._view.schema.entity_table())

    def jumps(self, lanes: _RowsByLink, most: int, more: Iterable[int] = ()) -> set[int]:
        """Return both sides of the times nearest to the moment, among the rows' and `more`."""
        times = [*_times(chain.from_iterable(lanes.values())), *more]
        inside = {time for time in times if self.steps[0] < time <= self.steps[-1]}
        nearest = sorted(inside, key=lambda time: abs(time - self.at))[:most]
        return {*nearest, *(time - 1 for time in nearest)}

    def _ends(self, clock: int) -> list[int]:
        """Return the first and last times of the node's row and of each link, up to `clock`."""
        last = self._view.row_of(self._node)
        ends = [
            self._view.time_of(self._node, ALWAYS),
            *([last.time, last.span[0]] if last else ()),
        ]
        for link in self._links_into(self._table):
            for at in (ALWAYS, NEVER):
                ends += Linking(self._view, self._node, link, at).first_and_last(until=clock)
        return [time for time in _real(ends) if time <= clock]

    def _own_row(self) -> list[Row]:
        """Return the node's row as it is at the moment, or as it was before its removal."""
        versions = self._view.versions_of(self._node, 2, self.at)
        versions = versions or self._view.versions_of(self._node, 2)
        return [row for row in versions if row.time != NEVER][:1]

    def _changes_in(self, link: Link | None) -> list[Step]:
        """Return the steps between versions that the lane of one entry of `own_rows` shows."""
        most = LANE_ROWS if link is None else _LINKED_CHANGES
        steps = [
            step
            for row in dict.fromkeys(self.own_rows[link])
            for step in steps_around(self._view, row, self.at, most)
            if step.removes or not isinstance(row, LabelRow)  # A new label is drawn as a row.
            if self._is_own(step.before) or (step.after and self._is_own(step.after))
        ]
        return nearest_steps(steps, self.at, LANE_ROWS)

    def _lane(self, link: Link | None, rows: list[Row], parent: TableSchema) -> Lane:
        """Return a lane of the `rows` whose `link` names a row of `parent`, or that are such."""
        table, column = (link.child, link.column) if link else (parent.name, parent.id or "")
        events = list(map(self._event, rows))
        known = sum(event.known for event in events)
        return Lane(table=table, column=column, known=known, rows=events, changes=[], spans=[])

    def _event(self, row: Row) -> Event:
        is_read = self._timed or not isinstance(row, LabelRow)
        values, last = row.cells(), self._view.row_of(row.node)
        standing = last if last and last.time != NEVER else None
        return Event(
            time=written_time(row.time),
            values=values,
            latest=standing.cells() if standing and standing.span != row.span else None,
            removed=standing is None,
            known=is_read and row.is_known(self.at),
            tried=row in self._tried and not self._is_stored(row, values),
        )

    def _is_stored(self, row: Row, values: dict[str, Value]) -> bool:
        """Say whether the graph has this version of a row without the assumed change."""
        stored = self._stored.row_of(row.node, row.span[0])
        return stored is not None and stored.time != NEVER and stored.cells() == values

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

"""What the console draws for a row of linked tables: the rows around a moment, and its score."""

from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from fewhop.core.graph.temporal.as_of import open_list
from fewhop.core.graph.temporal.segments import EXAMPLE, TABLE, TIME
from fewhop.core.graph.temporal.tables import Tables
from fewhop.core.graph.temporal.timeline import is_known, latest_rows, unknown_row
from fewhop.core.graph.view import GraphView
from fewhop.core.inference.scorer import Scorer
from fewhop.core.schema.change import Change
from fewhop.core.schema.columns import Value
from fewhop.core.schema.times import ALWAYS, LAST_TIME, NEVER, SECOND, format_time, now, parse_time
from fewhop.service.console import review
from fewhop.service.console.curves import Curve, curves
from fewhop.service.console.peers import Peer, Peers

LANE_ROWS = 60
"""A lane holds about so many rows on each side of the moment."""
_STEPS = 96
_MOST_JUMPS, _MOST_PEER_JUMPS = 48, 24
"""At how many rows of the row's own, and of its peers, the curves are exact."""
_LEAST_SPAN = 3_600 * SECOND
_FIRST_TIME = parse_time("0001-01-01")


@dataclass(frozen=True)
class Event:
    time: str | None
    """From which it is known."""
    values: dict[str, Value]
    known: bool
    """Whether models may read it at the moment."""
    tried: bool
    """Whether it is there only by the assumed change."""


@dataclass(frozen=True)
class Lane:
    table: str
    column: str
    """The one that holds the id asked about, or in a lane of peers the peer's."""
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
    at: str | None
    """None for tables without times, which have no `moments` and no `curves` either."""
    graph_version: int
    stored: bool
    """Whether the graph knows the id without the assumed change."""
    lanes: list[Lane]
    """The row itself, then each relation into it, and last its labels."""
    peers: list[Peer]
    peer_lanes: list[Lane]
    """The peers' rows on what they share with this row, and last their labels."""
    unread: list[Unread]
    unknown_links: list[review.UnknownLink]
    replaced_labels: list[review.ReplacedLabel]
    moments: list[float]
    """At which the curves have a point. These and the spans are milliseconds since 1970."""
    curves: list[Curve]
    """Only a row of the task's table has any."""


def of(
    scorer: Scorer, view: GraphView, *, table: str | None, id: str, assume: Change, at: int | None
) -> Timeline:
    """Return the timeline of a row of `table`, which by default is the task's.

    With no `at`, it is as of the latest assumed row, or else the latest example or stored row.
    """
    supposed = view.apply(assume, "assume.") if assume.size else view
    stored, tables = view.tables, supposed.tables
    assert stored
    assert tables
    review.check_ids_are_new(stored, assume)
    review.check_labels_are_kept(stored, tables, assume)
    schema, added = tables.schema, review.added_rows(stored, tables)
    number = schema.numbers[view.schema.table_with_ids(table).name]
    if (key := tables.key_of(number, id)) is None:
        raise unknown_row(schema.tables[number], id, "id", "Check its spelling.")

    row = _Row(tables, table=number, key=key, added=added, at=at)
    own, of_peers = row.own_handles(), row.peer_handles()
    is_stored = stored.key_of(number, id) is not None
    moments, drawn = [], []
    if schema.timed:
        jumps = row.jumps(own, _MOST_JUMPS) | row.jumps(of_peers, _MOST_PEER_JUMPS)
        moments = sorted({*row.steps, row.at, *jumps})
    if schema.timed and number == schema.entity_table:
        views = ({False: view} if is_stored else {}) | ({True: supposed} if added else {})
        drawn = curves(scorer, views, id, moments)
    return Timeline(
        at=format_time(row.at) if schema.timed else None,
        graph_version=view.version,
        stored=is_stored,
        lanes=[row.own_lane(relation, handles) for relation, handles in own.items()],
        peers=row.peers.described(),
        peer_lanes=[row.peer_lane(relation, handles) for relation, handles in of_peers.items()],
        unread=row.unread(),
        unknown_links=review.unknown_links(stored, tables, assume),
        replaced_labels=review.replaced_labels(stored, tables),
        moments=[moment / 1_000 for moment in moments],
        curves=drawn,
    )


class _Row:
    """One row at one moment, and the rows that are drawn for it.

    Those are held as handles, by the relation that leads from them to the row or to its peer. The
    relation is None for the row or the peer itself.
    """

    def __init__(
        self, tables: Tables, *, table: int, key: int, added: list[int], at: int | None
    ) -> None:
        self._tables, self._schema, self._table, self._key = tables, tables.schema, table, key
        self._added = added
        self._linking = {each: _Linking(tables, key, each) for each in self._schema.into(table)}
        ends = [end for rows in self._linking.values() for end in rows.ends]
        ends = _real([tables.time_of(key), *ends])
        if not self._schema.timed:
            at = now()
        elif at is None:
            at = max(self._times(added) or self._latest_example() or ends or [now()])
        self.at = at
        self.steps = _steps(ends or [at], at)
        self.peers = Peers(tables, table, key, at)

    def own_handles(self) -> dict[int | None, list[int]]:
        has_row = self._tables.time_of(self._key) != NEVER
        found: dict[int | None, list[int]] = {
            None: self._tables.find([self._key]).tolist() if has_row else []
        }
        for relation, rows in self._linking.items():
            found[relation] = rows.around(self.at)
        return found

    def peer_handles(self) -> dict[int | None, list[int]]:
        """Those within the axis, of the peers that it has at the moment and at the axis's end."""
        if not self._schema.timed:
            return {}
        start, end = self.steps[0], self.steps[-1]
        last_peers = Peers(self._tables, self._table, self._key, end)
        found = defaultdict(list)
        for relation, handle in dict.fromkeys([*self.peers.events(), *last_peers.events()]):
            if start <= self._tables.cell(handle, TIME) <= end:
                found[relation].append(handle)
        order = [None, *self._schema.into(self._schema.entity_table)]
        return {relation: found[relation] for relation in order if relation in found}

    def own_lane(self, relation: int | None, handles: list[int]) -> Lane:
        table, column = self._names(relation, self._table)
        events = list(map(self._event, handles))
        if relation is None:
            return Lane(table, column, sum(event.known for event in events), events, spans=[])
        rows, known = self._linking[relation], 0
        if self._is_read(self._schema.relations[relation].child):
            known, _ = latest_rows(self._tables, self._key, relation, self.at, 0)
        spans = rows.spans(self.steps) if len(handles) < rows.total else []
        return Lane(table, column, known, events, spans)

    def peer_lane(self, relation: int | None, handles: list[int]) -> Lane:
        table, column = self._names(relation, self._schema.entity_table)
        events = list(map(self._event, handles))
        return Lane(table, column, sum(event.known for event in events), events, spans=[])

    def unread(self) -> list[Unread]:
        found = []
        for handle in self._added:
            if (time := self._tables.cell(handle, TIME)) > self.at:
                table = self._schema.tables[self._tables.cell(handle, TABLE)]
                found.append(Unread(table.name, format_time(time)))
        return found

    def jumps(self, lanes: dict[int | None, list[int]], most: int) -> set[int]:
        """Return both sides of the times of the rows that are nearest to the moment."""
        times = self._times([handle for handles in lanes.values() for handle in handles])
        inside = {time for time in times if self.steps[0] < time <= self.steps[-1]}
        nearest = sorted(inside, key=lambda time: abs(time - self.at))[:most]
        return {*nearest, *(time - 1 for time in nearest)}

    def _event(self, handle: int) -> Event:
        tables, times = self._tables, self._times([handle])
        return Event(
            time=format_time(times[0]) if times else None,
            values=tables.decode(handle),
            known=self._is_read(tables.cell(handle, TABLE)) and is_known(tables, handle, self.at),
            tried=handle in self._added,
        )

    def _is_read(self, table: int) -> bool:
        """Without times, no model reads a row's own label."""
        return self._schema.timed or table != self._schema.label_table

    def _names(self, relation: int | None, own_table: int) -> tuple[str, str]:
        """Return a relation's table and column, or with none `own_table` and its column of ids."""
        if relation is None:
            table = self._schema.tables[own_table]
            return table.name, table.id or ""
        child, slot, *_ = self._schema.relations[relation]
        table = self._schema.tables[child]
        return table.name, list(table.links)[slot]

    def _latest_example(self) -> list[int]:
        labels = self._tables.children(self._key, len(self._schema.relations) - 1, most=1)
        return [self._tables.cell(handle, EXAMPLE) for handle in labels.tolist()]

    def _times(self, handles: list[int]) -> list[int]:
        return _real([self._tables.cell(handle, TIME) for handle in handles])


class _Linking:
    """The rows of one relation that link to one row. Nothing here reads them all."""

    def __init__(self, tables: Tables, key: int, relation: int) -> None:
        self._tables, self._list = tables, (key, relation)
        self._cursor = np.empty((len(tables.stack), 4), np.int64)
        self.total = self.count(NEVER)
        self.ends = [self._time_of(1), self._time_of(self.total)] if self.total else []

    def count(self, until: int) -> int:
        return open_list(self._tables.stack, *self._list, ALWAYS, until, self._cursor)

    def around(self, at: int) -> list[int]:
        """The handles of those that are nearest to `at`."""
        before, children = self.count(at), self._tables.children
        last = self._time_of(min(before + LANE_ROWS, self.total))
        found = children(*self._list, at, LANE_ROWS).tolist()
        for end in (last - 1, last) if last > at else ():  # very many may have the last one's time
            found += children(*self._list, end, min(self.count(end) - before, LANE_ROWS)).tolist()
        return list(dict.fromkeys(found))

    def spans(self, steps: list[int]) -> list[tuple[float, float]]:
        counted = pairwise((step / 1_000, self.count(step)) for step in steps)
        return [(start, end) for (start, before), (end, after) in counted if after > before]

    def _time_of(self, nth: int) -> int:
        """Counting from 1."""
        later = bisect_left(range(_FIRST_TIME, NEVER), nth, key=self.count)
        return _FIRST_TIME + later if later or self.count(ALWAYS) < nth else ALWAYS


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

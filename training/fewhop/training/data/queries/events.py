"""Joins the events of one path to the rows that they reach, as of each of some times."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from fewhop.core.graph.data import NO_ROW, TableData
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.jit import Array
from fewhop.training.data.queries import timelines
from fewhop.training.data.queries.cells import read_cells
from fewhop.training.data.queries.expressions import Expression, Rows, Sandbox, SqlColumn
from fewhop.training.data.queries.plan import EventPath
from fewhop.training.data.queries.timelines import REMOVED, Lookup, Timeline

BATCH = 1_000_000
"""DuckDB is handed about this many events at a time."""


@dataclass(frozen=True)
class Events:
    """Events, each with the examples' times for which it counts, from `first` to before `end`.

    An event is there once more for each change to it, or to a row that it is joined to.
    """

    first: Array
    end: Array
    rows: Array
    """The position of the row that each reaches in the task's table."""
    versions: dict[int, Array]
    """For each source that was joined, the position of each event's version in its history."""

    def __len__(self) -> int:
        return len(self.first)

    def __getitem__(self, index: Array) -> "Events":
        versions = {source: each[index] for source, each in self.versions.items()}
        return Events(self.first[index], self.end[index], self.rows[index], versions)


class EventReader:
    """Reads the events of one path that pass the condition `where`."""

    def __init__(
        self, snapshot: Snapshot, path: EventPath, where: Expression | None, sandbox: Sandbox
    ) -> None:
        self._snapshot, self._path, self._where, self._sandbox = snapshot, path, where, sandbox
        self._histories = cache(snapshot.history)
        self._cells: dict[tuple[int, str], SqlColumn] = {}

    def before(self, times: Array, reach: int | None) -> Events:
        """Return the events in (t - reach, t] for each of `times`, as a server held them at t.

        They lack those whose row in the task's table had been removed by then.
        """
        own = self._history(0).times
        first = times.searchsorted(own)
        end = np.full(len(own), len(times)) if reach is None else times.searchsorted(own + reach)
        return self._joined(times, first, end, as_held=True)

    def after(self, times: Array, horizon: int) -> Events:
        """Return the events in (t, t + horizon] for each of `times`, as they were at its end."""
        own, ends = self._history(0).times, times + horizon
        return self._joined(ends, ends.searchsorted(own), times.searchsorted(own), as_held=False)

    def times(self, events: Events) -> Array:
        """Return each event's own time."""
        return np.asarray(self._history(0).times[events.versions[0]])

    def linked(self, events: Events, link: str) -> Array:
        """Return the position of the row that each event names by one of its links, or NO_ROW."""
        return np.asarray(self._history(0).links(link)[events.versions[0]])

    def rows(self, events: Events, chosen: Array, expression: Expression, groups: Array) -> Rows:
        """Return the cells that an expression reads in the events at the positions `chosen`."""
        columns = {}
        for name in expression.columns:
            if (place := self._path.columns.get(name)) is None:
                continue
            source, column = place
            if place not in self._cells:
                self._cells[place] = read_cells(self._snapshot, self._history(source), column)
            cells, sql_type = self._cells[place]
            columns[name] = SqlColumn(cells[events.versions[source][chosen]], sql_type)
        return Rows(groups, columns)

    def _history(self, source: int) -> TableData:
        return self._histories(self._path.sources[source].table.name)

    def _timeline(self, source: int, moments: Array, as_held: bool) -> Timeline:
        history = self._history(source)
        if as_held:
            return timelines.as_held(history, moments, from_own_time=source > 0)
        return timelines.as_true(self._snapshot, history, moments, ends=source < self._path.entity)

    def _joined(self, moments: Array, first: Array, end: Array, *, as_held: bool) -> Events:
        """Join each version of an event, within the range of `moments` that its time gives it."""
        own = self._timeline(0, moments, as_held)
        first = np.maximum(own.first, first[own.versions]).astype(np.int32)
        end = np.minimum(own.end, end[own.versions]).astype(np.int32)
        events = Events(first, end, rows=own.versions, versions={0: own.versions})
        events = events[(own.versions != REMOVED) & (first < end)]
        del own, first, end
        read = {source for source, _ in self._path.columns.values()}
        for source in range(1, len(self._path.sources)):
            if source <= self._path.entity or source in read:
                timeline = self._timeline(source, moments, as_held)
                events = self._with_source(events, source, timeline, len(moments), source in read)
        return self._passing(events)

    def _with_source(
        self, events: Events, source: int, timeline: Timeline, num_moments: int, is_read: bool
    ) -> Events:
        """Follow one more link. An event that does not get further along its path is dropped."""
        path, history = self._path, self._history(source)
        table, child, link = path.sources[source]
        assert child is not None
        rows = np.append(self._history(child).links(link), NO_ROW)[events.versions[child]]
        events = replace(events, rows=rows.astype(np.int32)) if source <= path.entity else events
        # Where no column is read, a change of a value need not cut an event's stretch in two.
        states = np.zeros(len(history), np.int64)
        if is_read:
            states = np.arange(len(history))
        elif source < path.entity:
            states = history.links(path.sources[source + 1].link)
        lookup = Lookup(self._snapshot.table(table.name), timeline, states, num_moments)
        stretches, versions, first, end = lookup.split(rows, events.first, events.end)
        events = events[stretches]
        joined = events.versions | {source: np.maximum(versions, NO_ROW)}
        events = replace(events, first=first, end=end, versions=joined)
        if source > path.entity:
            return events
        return events[(events.rows != NO_ROW) & (versions != REMOVED)]

    def _passing(self, events: Events) -> Events:
        if self._where is None or not len(events):
            return events
        passing = []
        for start in range(0, len(events), BATCH):
            batch = np.arange(start, min(start + BATCH, len(events)))
            rows = self.rows(events, batch, self._where, groups=batch)
            passing.append(self._sandbox.matching(self._where, rows))
        return events[np.concatenate(passing)]

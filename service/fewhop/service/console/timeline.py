"""What the console draws for a row of linked tables: the rows around a moment, and its score."""

from bisect import bisect_left
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from fewhop.core.errors import FewhopError, quoted
from fewhop.core.graph.changes.change import Change
from fewhop.core.graph.changes.draft import patched
from fewhop.core.graph.columns.schema import Value
from fewhop.core.graph.columns.times import ALWAYS, NEVER, SECOND, format_time, now, parse_time
from fewhop.core.graph.linked.past import open_list
from fewhop.core.graph.linked.segments import EXAMPLE, TABLE, TIME
from fewhop.core.graph.linked.tables import Tables
from fewhop.core.graph.view import View
from fewhop.core.inference.scorer import Scorer
from fewhop.core.inference.timeline import is_known, latest_rows, unknown_row, written_time
from fewhop.service.console.curves import Curve, curves

LANE_ROWS = 60
"""A lane holds about so many rows on each side of the moment."""
_STEPS, _MOST_JUMPS = 96, 48
_LEAST_SPAN = 3_600 * SECOND
_FIRST_DAY, _LAST_DAY = parse_time("0001-01-01"), parse_time("9999-12-31")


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
    """The one that holds the id asked about."""
    known: int
    """How many rows it has at the moment, whether in `rows` or not."""
    rows: list[Event]
    spans: list[tuple[float, float]]
    """Where `rows` are only some of them, the stretches of time that have any."""


@dataclass(frozen=True)
class Timeline:
    at: str | None
    """None for tables without times, which have no `moments` and no `curves` either."""
    stored: bool
    """Whether the id can be scored without the assumed change."""
    lanes: list[Lane]
    """The row itself, then each relation into it, and last its labels."""
    unread: int
    """How many assumed rows are known only after `at`."""
    moments: list[float]
    """At which the curves have a point. These and the spans are milliseconds since 1970."""
    curves: list[Curve]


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
        later = bisect_left(range(_FIRST_DAY, NEVER), nth, key=self.count)
        return _FIRST_DAY + later if later or self.count(ALWAYS) < nth else ALWAYS


def of(scorer: Scorer, view: View, id: str, assume: Change, at: int | None) -> Timeline:
    """With no `at`, as of the latest assumed row, or else the latest example or stored row."""
    supposed = patched(view, assume, "assume.") if assume.size else view
    stored, tables = view.tables, supposed.tables
    assert stored
    assert tables
    _check_new(stored, assume)
    schema, subject = tables.schema, tables.schema.tables[tables.schema.subject]
    if (key := tables.key_of(schema.subject, id)) is None:
        raise unknown_row(subject, id, "id", "Check its spelling.")
    linking = {each: _Linking(tables, key, each) for each in schema.into(schema.subject)}
    ends = _real([tables.time_of(key), *(end for each in linking.values() for end in each.ends)])
    added = None if tables is stored else tables.segments[0].content
    added_times = (
        _real(added.rows[:-1][added.rows[:-1, TABLE] >= 0, TIME].tolist()) if added else []
    )
    if at is None or not schema.timed:
        examples = [
            tables.cell(each, EXAMPLE) for each in tables.children(key, max(linking), most=1)
        ]
        at = max(added_times or examples or ends or [now()]) if schema.timed else now()
    steps = _steps(ends or [at], at)

    def event(handle: int) -> Event:
        # Without times, no model reads a row's own label.
        read = schema.timed or tables.cell(handle, TABLE) != schema.labels
        time, known = written_time(tables.cell(handle, TIME)), read and is_known(tables, handle, at)
        return Event(time, tables.decode(handle), known, tables.place(handle)[0] is added)

    drawn = tables.find([key]).tolist() if tables.time_of(key) != NEVER else []
    own = list(map(event, drawn))
    lanes = [Lane(subject.name, subject.id or "", sum(row.known for row in own), own, [])]
    for relation, rows in linking.items():
        child, slot, *_ = schema.relations[relation]
        table, handles = schema.tables[child], rows.around(at)
        read = schema.timed or child != schema.labels
        known = latest_rows(tables, key, relation, at, 0)[0] if read else 0
        spans = rows.spans(steps) if len(handles) < rows.total else []
        lanes.append(Lane(table.name, [*table.links][slot], known, [*map(event, handles)], spans))
        drawn += handles

    is_stored = stored.key_of(schema.subject, id) is not None
    if not schema.timed:
        return Timeline(None, is_stored, lanes, 0, [], [])
    moments = _with_jumps(steps, _real([tables.cell(handle, TIME) for handle in drawn]), at)
    views = ({False: view} if is_stored else {}) | ({True: supposed} if added else {})
    return Timeline(
        format_time(at),
        is_stored,
        lanes,
        sum(time > at for time in added_times),
        [each / 1_000 for each in moments],
        curves(scorer, views, id, moments),
    )


def _check_new(stored: Tables, assume: Change) -> None:
    """An upsert would merge two rows of one id, which would have values that the form lacks."""
    for table in (table for table in stored.schema.tables if table.id):
        seen = set()
        for place, row in enumerate(assume.upsert_rows.get(table.name, ())):
            id = str(row.get(table.id or ""))
            if id in seen or stored.time_of(table.key(id)) != NEVER:
                raise FewhopError(
                    f"assume.upsert_rows.{table.name}[{place}]: column {quoted(table.id)} holds "
                    f"{quoted(id)}, which another row has. Choose a new id."
                )
            seen.add(id)


def _real(times: list[int]) -> list[int]:
    return [time for time in times if time not in (ALWAYS, NEVER)]


def _steps(times: list[int], at: int) -> list[int]:
    """Even ones, from the first of `times` to a little past the last, and as far as `at`."""
    first, last = min(times), max(times)
    end = min(last + max((last - first) // 10, _LEAST_SPAN), _LAST_DAY)
    start, end = min(first, at), max(end, at)
    return [start + (end - start) * step // _STEPS for step in range(_STEPS + 1)]


def _with_jumps(steps: list[int], times: list[int], at: int) -> list[int]:
    """With `at`, and both sides of the `times` that are nearest to it."""
    inside = {time for time in times if steps[0] < time <= steps[-1]}
    jumps = sorted(inside, key=lambda time: abs(time - at))[:_MOST_JUMPS]
    return sorted({*steps, at, *jumps, *(time - 1 for time in jumps)})

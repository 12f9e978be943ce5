"""What the console draws for a row of linked tables: the rows around a moment, and its score."""

from dataclasses import dataclass

import numpy as np

from fewhop.core.errors import FewhopError, quoted
from fewhop.core.graph.changes.change import Change
from fewhop.core.graph.changes.draft import patched
from fewhop.core.graph.columns.schema import Value
from fewhop.core.graph.columns.times import ALWAYS, NEVER, SECOND, format_time, now, parse_time
from fewhop.core.graph.linked.segments import EXAMPLE, TABLE, TIME
from fewhop.core.graph.linked.tables import Tables
from fewhop.core.graph.view import View
from fewhop.core.inference.scorer import Scorer
from fewhop.core.inference.timeline import is_known, latest_rows, unknown_row, written_time
from fewhop.service.console.curves import Curve, curves

LANE_ROWS = 60
"""A lane holds so many of the latest rows up to the moment, and so many of the latest of all."""
_STEPS, _MOST_JUMPS = 96, 48
_LEAST_SPAN, _LAST_DAY = 3_600 * SECOND, parse_time("9999-12-31")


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
    """At which the curves have a point, in milliseconds since 1970."""
    curves: list[Curve]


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

    def tried(handle: int) -> bool:
        return tables is not stored and tables.place(handle)[0] is tables.segments[0].content

    relations = schema.into(schema.subject)
    own = tables.find([key]).tolist() if tables.time_of(key) != NEVER else []
    latest = [own, *(tables.children(key, each, most=LANE_ROWS).tolist() for each in relations)]
    if at is None:
        every = [handle for handles in latest for handle in handles]
        examples = [tables.cell(handle, EXAMPLE) for handle in latest[-1]]
        choices = _times(tables, [*filter(tried, every)]) or examples or _times(tables, every)
        at = max(choices) if choices and schema.timed else now()

    def event(handle: int) -> Event:
        time = written_time(tables.cell(handle, TIME))
        return Event(time, tables.decode(handle), is_known(tables, handle, at), tried(handle))

    itself = list(map(event, own))
    lanes = [Lane(subject.name, subject.id or "", sum(row.known for row in itself), itself)]
    drawn = set(own)
    for relation, newest in zip(relations, latest[1:], strict=True):
        count, handles = latest_rows(tables, key, relation, at, LANE_ROWS)
        drawn.update(handles := list(dict.fromkeys(newest + handles)))
        child, slot, *_ = schema.relations[relation]
        table = schema.tables[child]
        lanes.append(Lane(table.name, [*table.links][slot], count, list(map(event, handles))))

    is_stored = stored.key_of(schema.subject, id) is not None
    if not schema.timed:
        return Timeline(None, is_stored, lanes, 0, [], [])
    moments = _moments(_times(tables, list(drawn)), at)
    views = {False: view} if is_stored else {}
    views |= {True: supposed} if assume.size else {}
    added = tables.segments[0].content.rows[: -1 if tables is not stored else 0]
    unread = (added[:, TABLE] >= 0) & (added[:, TIME] > at) & (added[:, TIME] != NEVER)
    return Timeline(
        format_time(at),
        is_stored,
        lanes,
        int(unread.sum()),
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


def _times(tables: Tables, handles: list[int]) -> list[int]:
    times = (tables.cell(handle, TIME) for handle in handles)
    return [time for time in times if time not in (ALWAYS, NEVER)]


def _moments(times: list[int], at: int) -> list[int]:
    """Even steps to a little past the last row, and both sides of each jump near `at`."""
    first, last = min(times, default=at), max(times, default=at)
    end = min(last + max((last - first) // 10, _LEAST_SPAN), max(_LAST_DAY, last))
    start, end = min(first, at), max(end, at)
    steps = start + np.arange(_STEPS) * ((end - start) // _STEPS)
    jumps = sorted(set(times), key=lambda time: abs(time - at))[:_MOST_JUMPS]
    return sorted({*steps.tolist(), end, at, *jumps, *(each - 1 for each in jumps if each > start)})

"""Gives a task that has a query its examples: their times, their labels and their splits."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from fewhop.core.errors import FewhopError
from fewhop.core.graph.data import Examples, LabelContent, TableData
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.jit import Array
from fewhop.core.schema.label_query import LabelQuery
from fewhop.core.schema.times import ALWAYS, format_duration, format_time, now
from fewhop.training.data.example_times import lacking_split, split_between
from fewhop.training.data.queries.derivation import Derivation
from fewhop.training.data.queries.expressions import Sandbox
from fewhop.training.data.splits import seeded_hash

MAX_TRAINED = 1_000_000
"""Of more examples than this, a run takes a sample."""
MAX_TIMES = 1_000_000
_SHARE_ARRIVED = 0.95
"""A table's events count as complete after the wait within which this share of them arrive."""


def with_derived_labels(snapshot: Snapshot, warn: Callable[[str], None]) -> Snapshot:
    """Return the graph with the examples of its task's query. With no query, it stays as it is."""
    query = snapshot.schema.task().query
    if query is None:
        return snapshot
    with _deriving(snapshot) as sandbox:
        times = _example_times(snapshot, query)
        labels = Derivation(snapshot, times, sandbox).of_active_rows()
    assert labels.times is not None
    if len(labels.times):
        _warn_of_silence(snapshot, query, int(labels.times[-1]), warn)
    known_at = labels.times + query.horizon
    split = split_between(labels.times, known_at, query.valid_from, query.test_from)
    return snapshot.with_labels(replace(labels, split=split))


def split_problem(snapshot: Snapshot) -> str | None:
    """Say why no model can be trained on a query's examples as they are split, or return None."""
    task = snapshot.schema.task()
    if task.query is None:
        return None
    examples = snapshot.examples()
    assert examples.seeds.times is not None
    if not len(examples):
        if task.query.rank is not None:
            return (
                f"tasks.{task.name}: it has no example. That takes a row with an event, and "
                f"another within {format_duration(task.query.horizon)} after an example's time. "
                "Check where, only_new and horizon."
            )
        return (
            f"tasks.{task.name}: it has no example. That takes a row with an event, then "
            f"{format_duration(task.query.horizon)} more of the tables, and a target that is not "
            "null. Check where, target and horizon."
        )
    if problem := lacking_split(examples.seeds.times, examples.split):
        remedy = "Check valid_from and test_from."
        if task.query.valid_from is None and task.query.test_from is None:
            remedy = "Lower horizon, or give tables that cover more time."
        return f"tasks.{task.name}: {problem} {remedy}"
    return None


def labels_of(snapshot: Snapshot, rows: Array, times: Array) -> LabelContent:
    """Return the labels of some rows of the task's table, each at a time of its own.

    A row has none if it was not active then, or if its window is not over.
    """
    query = snapshot.schema.task().query
    assert query is not None
    first, last = _labelled_span(snapshot, query)
    has_window = (first <= times) & (times <= last)
    rows, times = rows[has_window], times[has_window]
    with _deriving(snapshot) as sandbox:
        return Derivation(snapshot, np.unique(times), sandbox).of_rows(rows, times)


def sampled(snapshot: Snapshot, warn: Callable[[str], None]) -> Snapshot:
    """Return the graph with at most MAX_TRAINED derived examples, each as likely as any other."""
    task = snapshot.schema.task()
    if task.query is None or len(examples := snapshot.examples()) <= MAX_TRAINED:
        return snapshot
    warn(
        f"The task {task.name} has {len(examples):,} examples, and the limit is {MAX_TRAINED:,}. "
        "So this is a random sample of that many, from all of their times."
    )
    drawn = np.argpartition(seeded_hash(examples.keys, "sample"), MAX_TRAINED)[:MAX_TRAINED]
    return snapshot.with_labels(as_labels(examples)[np.sort(drawn)])


def as_labels(examples: Examples) -> LabelContent:
    """Return the labels of which these are the examples."""
    return LabelContent(
        rows=examples.rows,
        times=examples.seeds.times,
        classes=examples.classes,
        codes=examples.codes,
        exact=examples.exact,
        split=examples.split,
    )


def newest_of(times: Array) -> int:
    """Return the latest of some rows' times that has come, or ALWAYS if none has."""
    return int(times.max(initial=ALWAYS, where=times <= now()))


@contextmanager
def _deriving(snapshot: Snapshot) -> Iterator[Sandbox]:
    """Yield a sandbox, and put the task's name before any error, which begins with a key."""
    try:
        with Sandbox() as sandbox:
            yield sandbox
    except FewhopError as error:
        raise FewhopError(f"tasks.{snapshot.schema.task().name}.{error}", error.code) from error


def _event_tables(snapshot: Snapshot, query: LabelQuery) -> list[TableData]:
    return list(map(snapshot.history, dict.fromkeys(path[0] for path in query.events)))


def _example_times(snapshot: Snapshot, query: LabelQuery) -> Array:
    first, last = _labelled_span(snapshot, query)
    steps = range(
        -((query.origin - first) // query.every), (last - query.origin) // query.every + 1
    )
    if len(steps) > MAX_TIMES:
        raise FewhopError(
            f"every: it gives {len(steps):,} times from {format_time(first)} on, and the limit is "
            f"{MAX_TIMES:,}. Raise it."
        )
    return query.origin + query.every * np.arange(steps.start, max(steps.start, steps.stop))


def _labelled_span(snapshot: Snapshot, query: LabelQuery) -> tuple[int, int]:
    """Return the first and the last time for which the graph has all the events of a window."""
    tables, events = snapshot.schema.tables, _event_tables(snapshot, query)
    newest = max(newest_of(snapshot.table(name).times) for name in tables)
    first = min(int(each.times.min(initial=now())) for each in events)
    if snapshot.forgotten is not None:  # A compaction has dropped the rows before their `keep`.
        keeps = [tables[name].keep for name in _tables_on_paths(snapshot, query)]
        first = max([first, *(snapshot.forgotten - keep for keep in keeps if keep)])
    return first, min(
        _complete_until(each, newest, query.horizon) for each in events
    ) - query.horizon


def _tables_on_paths(snapshot: Snapshot, query: LabelQuery) -> Iterator[str]:
    """Yield the tables of events, and those between them and the task's table."""
    for path in query.events:
        yield from (link.child for link in snapshot.schema.links_along(path))


def _complete_until(events: TableData, newest: int, horizon: int) -> int:
    """Return the time up to which a table's events have arrived, given the graph's newest row.

    Where they come late, another table's newest row is ahead of them. A window that ran up to that
    row would lack its last events.
    """
    latest = min(newest_of(events.times), newest)
    recent = events.times > latest - horizon
    starts = np.maximum(events.times, events.since)[recent]
    waits = np.maximum(events.arrived[recent], starts) - starts
    return max(latest, newest - int(np.quantile(waits, _SHARE_ARRIVED))) if len(waits) else newest


def _warn_of_silence(
    snapshot: Snapshot, query: LabelQuery, last_example: int, warn: Callable[[str], None]
) -> None:
    """Warn of a table whose events stop before the last window begins, as when a feed has died."""
    for events in _event_tables(snapshot, query):
        if ALWAYS < (latest := newest_of(events.times)) <= last_example:
            warn(
                f"tasks.{snapshot.schema.task().name}.events: {events.schema.name} has no row "
                f"after {format_time(latest)[:10]}, though other tables go on. The examples since "
                "then are labelled as having no such event. If its rows are missing, add them."
            )

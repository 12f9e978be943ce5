"""Finds the rows that are examples at each of some times, and computes their labels.

An example is known here by one number, its *code*: its row's position in the task's table, times
one more than the number of times, plus the position of its time. So the examples for which an event
counts are a range of the sorted codes.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from fewhop.core.errors import FewhopError
from fewhop.core.graph.data import NO_ROW, LabelContent
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.jit import Array
from fewhop.core.schema.labels import number_codes
from fewhop.core.schema.task import Split
from fewhop.training.data.queries.events import BATCH, EventReader, Events
from fewhop.training.data.queries.expressions import Expression, Rows, Sandbox
from fewhop.training.data.queries.items import ItemHistory, item_labels
from fewhop.training.data.queries.plan import plan_query
from fewhop.training.data.queries.timelines import expanded

MAX_EXAMPLES, MAX_CLASSES = 50_000_000, 1_000
MAX_EVENTS_READ = 2_000_000_000
"""An event is read once for each example in whose window it lies."""
_LARGEST_LABEL = float(np.finfo(np.float32).max)


class _Counted(NamedTuple):
    """The events of one path, each with the range of the examples in whose windows it lies."""

    reader: EventReader
    events: Events
    first: Array
    end: Array


class Derivation:
    """Runs the query of a snapshot's task for some ascending `times`."""

    def __init__(self, snapshot: Snapshot, times: Array, sandbox: Sandbox) -> None:
        self._task, self._times, self._sandbox = snapshot.schema.task(), times, sandbox
        self._snapshot = snapshot
        assert self._task.query is not None
        self._query, self._stride = self._task.query, len(times) + 1
        self._plan = plan_query(sandbox, snapshot.schema.tables, self._query)
        self._readers = [
            EventReader(snapshot, path, self._plan.where, sandbox) for path in self._plan.paths
        ]

    def of_active_rows(self) -> LabelContent:
        """Return the label of each row at each time at which it is active."""
        first, end = self._active_ranges()
        if (count := int((end - first).sum())) > MAX_EXAMPLES:
            raise FewhopError(
                f"every: it makes {count:,} examples, and the limit is {MAX_EXAMPLES:,}. Raise "
                "every, or lower active."
            )
        return self._labels(expanded(first, end)[1])

    def of_rows(self, rows: Array, times: Array) -> LabelContent:
        """Return the labels of those of `rows` that are active, each at its one of `times`."""
        codes = np.unique(self._codes(rows, self._times.searchsorted(times)))
        first, end = self._active_ranges()
        return self._labels(
            codes[first.searchsorted(codes, "right") > end.searchsorted(codes, "right")]
        )

    def _codes(self, rows: Array, positions: Array) -> Array:
        return np.asarray(rows.astype(np.int64) * self._stride + positions)

    def _active_ranges(self) -> tuple[Array, Array]:
        """Return the codes of the rows with a recent event, as ranges that do not overlap."""
        firsts, ends = [], []
        for reader in self._readers:
            events = reader.before(self._times, self._query.active)
            firsts.append(self._codes(events.rows, events.first))
            ends.append(self._codes(events.rows, events.end))
        first, end = np.sort(np.concatenate(firsts)), np.sort(np.concatenate(ends))
        is_gap = first[1:] > end[:-1]
        return np.append(first[:1], first[1:][is_gap]), np.append(end[:-1][is_gap], end[-1:])

    def _labels(self, codes: Array) -> LabelContent:
        """Label some examples, and return those whose target is not null in order of time."""
        if self._query.rank is not None:
            return self._item_labels(codes, self._query.rank)
        values = self._values(codes)
        has_label = pd.notna(values) if self._plan.gives_text else abs(values) <= _LARGEST_LABEL
        rows, positions = np.divmod(codes[has_label], self._stride)
        order = np.argsort(positions, kind="stable")
        values = values[has_label][order]
        is_regression = self._task.kind == "regression"
        classes, label_codes = (
            ((), number_codes(values)) if is_regression else self._classes(values)
        )
        return LabelContent(
            rows=rows[order],
            times=self._times[positions[order]],
            classes=classes,
            codes=label_codes,
            exact=values if is_regression else None,
            split=np.full(len(order), Split.UNUSED, np.int32),
        )

    def _item_labels(self, codes: Array, link: str) -> LabelContent:
        """Give some examples the items that their events name, and leave out those with none."""
        reader, events, first, end = counted = self._counted(self._readers[0], codes)
        _batch_bounds([counted], len(codes))  # This refuses too many.
        repeats, examples = expanded(first, end)
        items = reader.linked(events, link)[repeats]
        examples, items = examples[items != NO_ROW], items[items != NO_ROW]
        rows, positions = np.divmod(codes[examples], self._stride)
        if self._query.only_new:
            history = ItemHistory(self._snapshot, self._times, self._sandbox)
            is_new = ~history.had(rows, items, positions)
            rows, positions, items = rows[is_new], positions[is_new], items[is_new]
        return item_labels(self._snapshot, rows, self._times[positions], items)

    def _classes(self, values: Array) -> tuple[tuple[str, ...], Array]:
        """Return the sorted classes, and the position of each value among them."""
        if self._plan.gives_booleans:
            return ("0", "1"), values.astype(np.int32)
        codes, distinct = pd.factorize(values)
        if len(distinct) > MAX_CLASSES:
            raise FewhopError(
                f"target: it has {len(distinct):,} values, and a task may have {MAX_CLASSES:,} "
                "classes. Group them with CASE."
            )
        names = [each if isinstance(each, str) else f"{each:.15g}" for each in distinct]
        classes, positions = np.unique(np.array(names, object), return_inverse=True)
        return tuple(classes), positions[codes].astype(np.int32)

    def _values(self, codes: Array) -> Array:
        """Return the target of each example."""
        counted = [self._counted(reader, codes) for reader in self._readers]
        target, as_text = self._plan.target, self._plan.gives_text
        assert target is not None
        values = np.empty(len(codes), object if as_text else np.float64)
        for start, stop in pairwise(_batch_bounds(counted, len(codes))):
            parts = list(self._rows(counted, target, start, stop))
            values[start:stop] = self._sandbox.aggregated(
                target, parts, stop - start, as_text=as_text
            )
        return values

    def _counted(self, reader: EventReader, codes: Array) -> _Counted:
        events = reader.after(self._times, self._query.horizon)
        events = events[np.argsort(self._codes(events.rows, events.first), kind="stable")]
        first = codes.searchsorted(self._codes(events.rows, events.first))
        end = codes.searchsorted(self._codes(events.rows, events.end))
        counts = first < end
        return _Counted(reader, events[counts], first[counts], end[counts])

    def _rows(
        self, counted: list[_Counted], target: Expression, start: int, stop: int
    ) -> Iterator[Rows]:
        """Yield each path's events for the examples from `start` to before `stop`, oldest first."""
        for reader, events, first, end in counted:
            chosen = np.flatnonzero(end[: first.searchsorted(stop)] > start)
            chosen = chosen[np.argsort(reader.times(events[chosen]), kind="stable")]
            repeats, examples = expanded(first[chosen].clip(start), end[chosen].clip(max=stop))
            yield reader.rows(events, chosen[repeats], target, groups=examples - start)


def _batch_bounds(counted: list[_Counted], num_examples: int) -> list[int]:
    """Cut the examples into ranges whose windows hold about BATCH events together."""
    changes = np.zeros(num_examples + 1, np.int64)
    for each in counted:
        changes += np.bincount(each.first, minlength=len(changes))
        changes -= np.bincount(each.end, minlength=len(changes))
    read = changes.cumsum().cumsum()
    if read[-1] > MAX_EVENTS_READ:
        raise FewhopError(
            f"every: the examples' windows hold {read[-1]:,} events in all, and the limit is "
            f"{MAX_EVENTS_READ:,}. Raise every, or lower horizon."
        )
    cuts = read.searchsorted(np.arange(BATCH, read[-1], BATCH))
    return sorted({0, *cuts.tolist(), num_examples})

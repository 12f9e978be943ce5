"""The items of a ranking: those that a row had had by some time, and those that make its label."""

from itertools import pairwise

import numpy as np

from fewhop.core.graph.data import NO_ROW, LabelContent
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.jit import Array
from fewhop.core.schema.task import Split
from fewhop.training.data.queries.events import EventReader
from fewhop.training.data.queries.expressions import Sandbox
from fewhop.training.data.queries.plan import plan_query


class ItemHistory:
    """Says which items the events of rows had named, as a server held them at some `times`.

    A server runs no SQL, so every event counts here, whatever the task's `where` says. Rows and
    items go by their positions in their tables.
    """

    def __init__(self, snapshot: Snapshot, times: Array, sandbox: Sandbox) -> None:
        query = snapshot.schema.task().query
        assert query is not None
        assert query.rank is not None
        (path,) = plan_query(sandbox, snapshot.schema.tables, query).paths
        reader = EventReader(snapshot, path, None, sandbox)
        events = reader.before(times, None)
        items = reader.linked(events, query.rank)
        events, items = events[items != NO_ROW], items[items != NO_ROW]
        self._pairs, numbers = np.unique(_pair(events.rows, items), return_inverse=True)
        self._stride = len(times) + 1
        self._firsts = np.sort(numbers * self._stride + events.first)
        self._ends = np.sort(numbers * self._stride + events.end)

    def had(self, rows: Array, items: Array, positions: Array) -> Array:
        """Return a mask of the rows that had had their items, each by its position's time."""
        if not len(self._pairs):
            return np.zeros(len(rows), bool)
        pairs = _pair(rows, items)
        numbers = self._pairs.searchsorted(pairs)
        moments = numbers * self._stride + positions
        begun, ended = (each.searchsorted(moments, "right") for each in (self._firsts, self._ends))
        return np.asarray((self._pairs.take(numbers, mode="clip") == pairs) & (begun > ended))


def item_labels(snapshot: Snapshot, rows: Array, times: Array, items: Array) -> LabelContent:
    """Return a label for each row at each of its times, which has the ids of all its items then."""
    distinct, items = np.unique(items, return_inverse=True)
    ids = np.array(snapshot.table(snapshot.schema.item_table().name).ids(distinct), object)
    order = np.lexsort((rows, times))
    rows, times, named = rows[order], times[order], ids[items[order]].tolist()
    is_first = np.append(True, (rows[1:] != rows[:-1]) | (times[1:] != times[:-1]))[: len(rows)]
    bounds = pairwise([*np.flatnonzero(is_first).tolist(), len(rows)])
    labels = [tuple(sorted(set(named[start:end]))) for start, end in bounds]
    codes = {label: code for code, label in enumerate(sorted(set(labels)))}
    return LabelContent(
        rows=rows[is_first],
        times=times[is_first],
        classes=tuple(codes),
        codes=np.array([codes[label] for label in labels], np.int32),
        split=np.full(len(labels), Split.UNUSED, np.int32),
    )


def _pair(rows: Array, items: Array) -> Array:
    return np.asarray(rows.astype(np.int64) << 32 | items)

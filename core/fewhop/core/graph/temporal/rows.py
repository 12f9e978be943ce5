"""Reads single rows of linked tables, for code that knows them only by their tables and links.

`TableView` hands these objects out. A row is known here by its node, which is the number that
`GraphView.node` gives for its id. The rows of logs and of labels have such a number too.
"""

from itertools import pairwise
from typing import Any

import numpy as np

from fewhop.core.graph.temporal.as_of import new_cursor, open_list, take_latest
from fewhop.core.graph.temporal.packed import (
    END,
    EXAMPLE_TIME,
    KEY,
    LATEST,
    LINKS,
    SINCE,
    TABLE,
    TIME,
    UNTIL,
)
from fewhop.core.graph.temporal.stack import DEPTH_BITS
from fewhop.core.graph.temporal.tables import Tables
from fewhop.core.jit import Array, kernel
from fewhop.core.schema.columns import widened
from fewhop.core.schema.records import ValueRecord
from fewhop.core.schema.tables import Link, TableSchema
from fewhop.core.schema.times import ALWAYS, NEVER


class Row:
    """One version of a row of one view. Two rows are equal if they are the same node."""

    def __init__(self, storage: Tables, handle: int, fields: list[int]) -> None:
        self._storage, self._handle, self._fields = storage, handle, fields
        self.node: int = fields[KEY]
        self.table: TableSchema = storage.schema.tables[fields[TABLE]]
        self.time: int = fields[TIME]
        """From when it is known. That is ALWAYS in a table without times, and NEVER for an id that
        only a link has named or whose row has been removed."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Row) and other.node == self.node

    def __hash__(self) -> int:
        return self.node

    @property
    def id(self) -> str:
        """Its id, which is empty for a row of a log and for a label."""
        content, position = self._storage.place(self._handle)
        return content.id(position)

    @property
    def span(self) -> tuple[int, int]:
        """From when this version holds, or ALWAYS, and when it is replaced or removed, or NEVER."""
        content, position = self._storage.place(self._handle)
        span = content.span(position)
        return span[SINCE], min(span[UNTIL], NEVER)

    def linked(self, column: str) -> int | None:
        """Return the node that one of its table's links names, if the row has that link."""
        return self._fields[LINKS + list(self.table.links).index(column)] or None

    def is_known(self, at: int) -> bool:
        """Say whether a model reads this row's values at that time."""
        since, until = self.span
        return _oldest_read(self.table, at) <= self.time <= at and since <= at < until

    def cells(self) -> dict[str, Any]:
        """Return the row as a change would write it."""
        return self._storage.decode(self._handle)

    def record(self, at: int) -> ValueRecord:
        """Return its stored values as of a time. Before the row's own time, all are missing."""
        content, position = self._storage.place(self._handle)
        exists, table = self.time <= at, self.table
        stored = content.stored(position) if exists else np.empty(0, np.float32)
        return ValueRecord(
            table=table,
            values=widened(stored, len(table.features.columns)),
            links={column: exists and self.linked(column) is not None for column in table.links},
        )


class LabelRow(Row):
    """One of a task's labels. Its `table` is the task's `label_rows`."""

    @property
    def label(self) -> Any:
        """The class, the list of classes or the number."""
        return self.cells()[self._storage.schema.tasks[self.table.name].label]

    @property
    def example_time(self) -> int:
        """The time of the example that it labels, where examples have times."""
        return self._fields[EXAMPLE_TIME]


class RowsAsOf:
    """The rows that a model could read at one time, found by the links into a node.

    A row that is older than its table's `keep` does not count, whether or not a compaction has
    dropped it yet, unless `with_expired` is set. With `until`, the rows are still those that link
    to the node at that time, but their own times go up to this one.
    """

    def __init__(
        self, storage: Tables, at: int, *, with_expired: bool = False, until: int | None = None
    ) -> None:
        self._storage, self.at, self._with_expired = storage, at, with_expired
        self._until = at if until is None else until

    def latest(self, node: int, link: Link, most: int) -> list[Row]:
        """Return up to `most` of the rows whose `link` names the node, the latest first."""
        count, cursor = self._open(node, link)
        handles = np.empty(min(count, most), np.int64)
        taken = take_latest(self._storage.stack, cursor, handles)
        return [_row(self._storage, handle) for handle in handles[:taken].tolist()]

    def count(self, node: int, link: Link) -> int:
        """Return how many rows have a `link` that names the node, without reading them."""
        return self._open(node, link)[0]

    def labels(self, node: int, most: int, task: str | None = None) -> list[LabelRow]:
        """Return up to `most` of the node's labels, beginning with the last to become known."""
        rows = self.latest(node, self._storage.schema.graph.label_link(task), most)
        return [row for row in rows if isinstance(row, LabelRow)]

    def _open(self, node: int, link: Link) -> tuple[int, Array]:
        """Count the rows, and return that count with a cursor over them."""
        schema, stack = self._storage.schema, self._storage.stack
        table = schema.numbers[link.child]
        child = schema.tables[table]
        relation = schema.out_of(table)[list(child.links).index(link.column)]
        since = ALWAYS if self._with_expired else _oldest_read(child, self.at)
        cursor = new_cursor(stack)
        return open_list(stack, node, relation, since, self._until, self.at, cursor), cursor


def find_row(storage: Tables, node: int, at: int = LATEST) -> Row | None:
    """Return the version of a node's row that holds at a time, by default the last.

    For an id that only a link has named, or whose row has been removed, it has nothing but the id.
    """
    (handle,) = storage.find([node], at).tolist()
    return None if handle < 0 else _row(storage, handle)


def find_versions(storage: Tables, node: int, at: int, most: int) -> list[Row]:
    """Return up to `most` versions of a node's row, going back from that which holds at `at`."""
    found: list[Row] = []
    while len(found) < most and at >= ALWAYS and (row := find_row(storage, node, at)):
        found.append(row)
        at = row.span[0] - 1
    return found


def rows_written_over(storage: Tables, earlier: Tables, after: int | None) -> list[Row]:
    """Return the rows that a change wrote, where `storage` is `earlier` under that change.

    Those that the same change removed are left out. With `after`, so are all that hold by then.
    """
    written: dict[int, Row | None] = {}
    for depth, segment in enumerate(storage.segments[: -len(earlier.segments)]):
        content, found = segment.content, dict[int, Row | None]()
        for position, fields in enumerate(content.rows[:-1].tolist()):
            since, until, *_ = content.span(position)
            is_new = after is None or max(fields[TIME], since) > after
            # A row with no id has ended for good, but one with an id may have later versions.
            is_written = fields[TABLE] >= 0 and fields[TIME] != NEVER
            if is_written and is_new and (until == END or content.id(position)):
                found[fields[KEY]] = _row(storage, position << DEPTH_BITS | depth)
            else:
                found[fields[KEY]] = None
        written = found | written
    return [row for row in written.values() if row]


def new_row_times(storage: Tables, earlier: Tables) -> dict[str, Array]:
    """Return the times of the rows that a change added to each table, where it has times.

    `storage` is `earlier` under that change. A new version of a stored row does not count.
    """
    found, tables = {}, storage.schema.tables
    for segment in storage.segments[: -len(earlier.segments)]:
        times, ends = np.empty(len(segment), np.int64), np.zeros(len(tables) + 1, np.int64)
        _gather_new_times(segment.content.rows, times, ends)
        for table, (start, end) in zip(tables, pairwise(ends.tolist()), strict=True):
            if start < end and table.name not in storage.schema.tasks:
                found[table.name] = times[start:end]
    return found


@kernel
def _gather_new_times(rows: Array, times: Array, ends: Array) -> None:
    """Fill `times` with those of a change's new rows, and `ends[1:]` with where each table's end.

    A change retracts what it alters, so a row is new if none of its stored versions is retracted.
    """
    count = 0
    for table in range(len(ends) - 1):
        was_stored = False
        for position in range(len(rows) - 1):
            row = rows[position]
            was_stored |= row[TABLE] < 0 and row[TIME] != NEVER
            if row[KEY] != rows[position + 1, KEY]:
                if row[TABLE] == table and ALWAYS < row[TIME] < NEVER and not was_stored:
                    times[count] = row[TIME]
                    count += 1
                was_stored = False
        ends[table + 1] = count


def without(storage: Tables, rows: list[Row]) -> Tables:
    """Return `storage` without these versions of some rows. The rows that link to them stay."""
    handles = np.array([row._handle for row in rows], np.int64)
    return storage.patched([part.retracted() for part in storage.taken(handles)])


def _row(storage: Tables, handle: int) -> Row:
    content, position = storage.place(handle)
    fields = content.rows[position].tolist()
    kind = LabelRow if fields[TABLE] in storage.schema.label_tables else Row
    return kind(storage, handle, fields)


def _oldest_read(table: TableSchema, at: int) -> int:
    """Return the time of the oldest row of `table` that a model reads at the time `at`."""
    return ALWAYS if table.keep is None else at - table.keep

"""The rows of linked tables, as a stack of immutable, sorted segments: a log-structured merge tree.

The snapshot is the bottom segment, and each change puts a small one on top. So a write costs the
same however many rows share its link, and a view is just the segments that it was made of.

The rows that link to a parent are listed by time and then by key, so a count up to any time is a
binary search in each segment, and nothing depends on the order in which rows arrived. Rows that
have stopped linking to it are in lists of their own, which no question about the present opens.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fewhop.core.graph.temporal.ordering import order_by_two
from fewhop.core.graph.temporal.packed import END, LINKS, NO_KEY, TABLE, TIME, UNTIL, Rows
from fewhop.core.graph.temporal.spans import SpanIndex, run_goes_on
from fewhop.core.graph.temporal.stack import stacked
from fewhop.core.jit import Array, inlined, kernel
from fewhop.core.schema.times import ALWAYS, NEVER

LIST_KEY, LIST_START = range(2)
"""These are the columns of `Segment.lists`."""
ENTRY_TIME, ENTRY_POSITION = range(2)
"""These are the columns of `Segment.entries`."""
_ENDED = 1 << 20
"""This is added to the key of a list of runs that have ended. No graph has as many relations."""
_LINK_TIME, _LINK_LIST, _LINK_POSITION, _LINK_FIELDS = range(4)
"""These are the lines of the matrix in which links wait to be sorted, by list and then by time."""


@dataclass(frozen=True, eq=False)
class Segment:
    """Sorted rows, with an index from each parent to the rows that link to it."""

    content: Rows
    """The rows, in the order that `Rows.settled` gives. The last key is END."""
    lists: Array
    """For each `list_key` in ascending order, where its entries start, as int64 [lists + 1, 2]."""
    entries: Array
    """The time and the position of each row of each list, as int64 [links, 2]. Of a run of
    versions, which `spans` explains, the last stands for all."""
    times: Array
    """The times of the rows that stand now and are not labels, as int64 in ascending order."""
    retracted_times: Array
    """The same for the retractions. A snapshot stores neither."""
    index: SpanIndex | None
    """It is None where each row is read at all times from its own on."""

    @classmethod
    def of(cls, parts: Sequence[Rows], first_relations: Array, holds_labels: Array) -> "Segment":
        """Settle `parts` and index what is left. `StoredSchema` explains the other arguments."""
        content = Rows.settled(parts)
        for array in content:
            array.setflags(False)  # type: ignore[call-arg]
        most_links = content.num_rows * (content.rows.shape[1] - LINKS)
        links = np.empty((_LINK_FIELDS, most_links), np.int64)
        count = _gather_links(content.rows, content.spans, first_relations, links)
        # The sort is stable and rows lie by key, so the entries of one time are ordered by key.
        order = order_by_two(links[_LINK_LIST, :count], links[_LINK_TIME, :count])
        lists, entries = np.empty((count + 1, 2), np.int64), np.empty((count, 2), np.int64)
        num_lists = _build_lists(links, order, lists, entries)
        lists = lists[:num_lists].copy()
        lists.setflags(False)  # type: ignore[call-arg]
        entries.setflags(False)  # type: ignore[call-arg]
        return cls.completed(content, lists, entries, holds_labels)

    @classmethod
    def completed(
        cls, content: Rows, lists: Array, entries: Array, holds_labels: Array
    ) -> "Segment":
        """Complete a segment from the parts that a snapshot stores."""
        room = np.empty(content.num_rows, np.int64)
        added, retracted = _gather_times(content.rows, content.spans, holds_labels, room)
        times, retracted_times = room[:added], room[len(room) - retracted :]
        times.sort()
        retracted_times.sort()
        segment = cls(content, lists, entries, times, retracted_times, index=None)
        return segment.read_by(content.spans) if content.has_versions else segment

    def read_by(self, spans: Array) -> "Segment":
        """Return the same rows, which are read during these `spans`."""
        positions = self.entries[:, ENTRY_POSITION]
        return replace(self, index=SpanIndex.of(self.content, positions, spans))

    def __len__(self) -> int:
        return len(self.content.rows) - 1

    @property
    def nbytes(self) -> int:
        """The memory that its arrays take."""
        arrays = [*self.content, self.lists, self.entries, self.times, self.retracted_times]
        if self.index:
            arrays += self.index.entry_spans, self.index.bounds
        return sum(array.nbytes for array in arrays)

    def onto(self, below: Array) -> Array:
        """Return the stack that has this segment on top of the stack `below`."""
        return stacked(
            below,
            self.content,
            lists=self.lists,
            entries=self.entries,
            times=self.times,
            retracted_times=self.retracted_times,
            index=self.index,
        )


@inlined
def list_key(parent: int, relation: int, ended: int, retracted: int) -> int:
    """Return the key of the list of a parent's children in one relation.

    With `ended` as 1 and not 0, it is that of its former children. With `retracted` as 1, it is
    that of the retractions of either, which is the next list.
    """
    return parent + ended * _ENDED + 2 * relation + retracted


@inlined
def has_ended(spans: Array, position: int) -> bool:
    """Say whether a version has been followed by another, or its row removed."""
    return len(spans) > 0 and spans[position, UNTIL] != END


@kernel
def _gather_times(rows: Array, spans: Array, holds_labels: Array, out: Array) -> tuple[int, int]:
    """Fill `out` with the times of rows from its start, and with those of retractions from its end.

    Returns how many there are of each.
    """
    added, retracted = 0, 0
    for position, row in enumerate(rows[:-1]):
        if row[TIME] in (ALWAYS, NEVER) or holds_labels[max(row[TABLE], ~row[TABLE])]:
            continue
        if has_ended(spans, position):
            continue
        if row[TABLE] >= 0:
            out[added] = row[TIME]
            added += 1
        else:
            retracted += 1
            out[len(out) - retracted] = row[TIME]
    return added, retracted


@kernel
def _gather_links(rows: Array, spans: Array, first_relations: Array, out: Array) -> int:
    """Write each link of each run into `out` [_LINK_FIELDS, any], and return how many they are."""
    count = 0
    for position in range(len(rows) - 1):
        if run_goes_on(rows, spans, position):
            continue
        ended, retracted = int(has_ended(spans, position)), int(rows[position, TABLE] < 0)
        table = ~rows[position, TABLE] if retracted else rows[position, TABLE]
        for relation in range(first_relations[table], first_relations[table + 1]):
            parent = rows[position, LINKS + relation - first_relations[table]]
            if parent != NO_KEY:
                out[_LINK_TIME, count] = rows[position, TIME]
                out[_LINK_LIST, count] = list_key(parent, relation, ended, retracted)
                out[_LINK_POSITION, count] = position
                count += 1
    return count


@kernel
def _build_lists(links: Array, order: Array, lists: Array, entries: Array) -> int:
    """Fill `lists` and `entries` from `links` in their `order`. Returns the length of `lists`."""
    count = 0
    for entry in range(len(order)):
        link = order[entry]
        key = links[_LINK_LIST, link]
        if count == 0 or lists[count - 1, LIST_KEY] != key:
            lists[count, LIST_KEY], lists[count, LIST_START] = key, entry
            count += 1
        entries[entry, ENTRY_TIME] = links[_LINK_TIME, link]
        entries[entry, ENTRY_POSITION] = links[_LINK_POSITION, link]
    lists[count, LIST_KEY], lists[count, LIST_START] = END, len(order)
    return count + 1

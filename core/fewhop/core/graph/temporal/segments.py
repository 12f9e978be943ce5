"""The rows of linked tables, as a stack of immutable, sorted segments: a log-structured merge tree.

The snapshot is the bottom segment, and each change puts a small one on top. So a write costs the
same however many rows share its link, and a view is just the segments that it was made of.

A row is found by its key, and the topmost segment that has the key decides. To replace or remove a
row, a segment holds a retraction: a copy of it that counts as minus one. The rows that link to a
parent are listed by time and then by key, so a count up to any time is a binary search in each
segment, and nothing depends on the order in which rows arrived.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fewhop.core.jit import Array, array_at, frozen, helper, inlined, kernel
from fewhop.core.schema.terms import text_key
from fewhop.core.schema.times import ALWAYS, NEVER

KEY, TIME, TABLE, VALUES, ID, LINKS = range(6)
"""The columns of `rows`. TABLE is inverted in a retraction, and a link is a key, or 0 for none."""
EXAMPLE, SPLIT = LINKS + 1, LINKS + 2
"""In a label's row: the time of its example, and its Split."""
MAX_KEY = 1 << 62
"""Keys run from 1 to this."""
END = np.iinfo(np.int64).max
DEPTH_BITS = 6
"""A row's handle is its position, and then this many bits that say in which segment."""
TEXT_MARK = b"\xff"
"""UTF-8 has no such byte."""
TIMES, NUM_TIMES, RETRACTED_TIMES, NUM_RETRACTED_TIMES = range(7, 11)
"""The columns of a stack that give the address and the length of a segment's sorted times."""
NO_STACK = frozen(np.empty((0, NUM_RETRACTED_TIMES + 1), np.int64))


class Rows(NamedTuple):
    """Each row's VALUES and ID say where its own start, and the next row's where they end."""

    rows: Array  # int64 [rows + 1, LINKS + most links], of which the last only ends the others
    values: Array  # float32 [any]: as a schema stores them, but perhaps without its newest columns
    text: Array  # uint8 [any]: each row's id, and then each of its texts after TEXT_MARK

    @classmethod
    def of(
        cls, rows: Array, values: Array, ids: Sequence[str] = (), texts: Sequence[list[str]] = ()
    ) -> "Rows":
        """`rows` has a spare last one, and `values` is [rows, any]. A log has no `ids`."""
        encoded = [each.encode() for each in ids]
        if texts:
            pairs = zip(encoded or [b""] * len(texts), texts, strict=True)
            encoded = [TEXT_MARK.join([own, *map(str.encode, more)]) for own, more in pairs]
        _lay_out(rows, values.shape[1], np.array([*map(len, encoded)], np.int64))
        text = np.frombuffer(b"".join(encoded), np.uint8)
        return cls(rows, values.astype(np.float32, copy=False).ravel(), text)

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        if len(parts) == 1:
            return parts[0]
        rows = np.concatenate([*(part.rows[:-1] for part in parts), parts[-1].rows[-1:]])
        start = 0
        for part in parts[:-1]:
            start += len(part.rows) - 1
            rows[start:, VALUES : ID + 1] += len(part.values), len(part.text)
        _, values, text = zip(*parts, strict=True)
        return cls(rows, np.concatenate(values), np.concatenate(text))

    @classmethod
    def settled(cls, parts: Sequence["Rows"]) -> "Rows":
        """By key, what is left of `parts`, which are in the order in which they happened."""
        content = cls.joined(parts)
        order = content.rows[:-1, KEY].argsort(kind="stable")
        return content.taken(order[: _settle(frozen(content.rows), order)])

    def taken(self, positions: Array) -> "Rows":
        given = frozen(self.rows), frozen(self.values), frozen(self.text)
        rows = np.zeros((len(positions) + 1, self.rows.shape[1]), np.int64)
        values, text = _take_rows(given[0], positions, rows)
        out = Rows(rows, np.empty(values, np.float32), np.empty(text, np.uint8))
        _take_runs(*given, positions, *out)
        return out

    def id(self, position: int) -> str:
        return self._written(position).partition(TEXT_MARK)[0].decode()

    def texts(self, position: int) -> dict[int, str]:
        """By the keys that the row's values have."""
        _, *texts = self._written(position).split(TEXT_MARK)
        return {text_key(each): each.decode() for each in texts}

    def _written(self, position: int) -> bytes:
        start, end = self.rows[position : position + 2, ID].tolist()
        return self.text[start:end].tobytes()

    def stored(self, position: int) -> Array:
        return self.values[self.rows[position, VALUES] : self.rows[position + 1, VALUES]]


@dataclass(frozen=True, eq=False)
class Segment:
    content: Rows
    """By key, a retraction before the row that takes its place. The last key is END."""
    lists: Array
    """int64 [lists + 1, 2]: the `list_key` in ascending order, and where its entries start."""
    entries: Array
    """int64 [links, 2]: the time and the position of a row that has the link."""
    times: Array
    """int64: in ascending order, those of the rows that have one and are not labels."""
    retracted_times: Array
    """The same for the retractions. Neither is stored in a snapshot."""

    @classmethod
    def of(cls, parts: Sequence[Rows], first_relations: Array) -> "Segment":
        """`parts` are as `Rows.settled` takes them, and `first_relations` as Tables has it."""
        content = Rows.settled(parts)
        links = np.empty((3, (len(content.rows) - 1) * (content.rows.shape[1] - LINKS)), np.int64)
        count = _links(content.rows, first_relations, links)
        lists, entries = np.empty((count + 1, 2), np.int64), np.empty((count, 2), np.int64)
        lists = lists[: _list(links, np.lexsort(links[1::-1, :count]), lists, entries)].copy()
        for array in (*content, lists, entries):
            array.setflags(False)  # type: ignore[call-arg]
        return cls.with_times(content, lists, entries, labels=len(first_relations) - 2)

    @classmethod
    def with_times(cls, content: Rows, lists: Array, entries: Array, labels: int) -> "Segment":
        """Complete a segment from the parts that a snapshot stores. `labels` is their table."""
        room = np.empty(len(content.rows) - 1, np.int64)
        added, retracted = _gather_times(content.rows, labels, room)
        times, retracted_times = room[:added], room[len(room) - retracted :]
        times.sort()
        retracted_times.sort()
        return cls(content, lists, entries, times, retracted_times)

    def __len__(self) -> int:
        return len(self.content.rows) - 1

    @property
    def nbytes(self) -> int:
        arrays = (*self.content, self.lists, self.entries, self.times, self.retracted_times)
        return sum(array.nbytes for array in arrays)

    def onto(self, below: Array) -> Array:
        """A stack has a line of addresses and sizes for each segment, the newest first. Kernels get
        it in place of the arrays, so that their types never depend on how many segments there are.
        Whoever holds a stack must hold its segments too."""
        rows, values, _ = self.content
        stack = np.empty((len(below) + 1, below.shape[1]), np.int64)
        _stack(
            rows, self.lists, self.entries, values, self.times, self.retracted_times, below, stack
        )
        stack.setflags(False)  # type: ignore[call-arg]
        return stack


@inlined
def list_key(parent: int, relation: int, retracted: int) -> int:
    return parent + 2 * relation + retracted


@inlined
def rows_in(stack: Array, depth: int) -> Array:
    return array_at(stack[depth, 0], (stack[depth, 4], stack[depth, 5]), np.int64)


@inlined
def field(stack: Array, handle: int, column: int) -> int:
    value: int = rows_in(stack, handle & ((1 << DEPTH_BITS) - 1))[handle >> DEPTH_BITS, column]
    return value


@helper
def seek(matrix: Array, key: int) -> int:
    """The first row whose first column is not below `key`. Keys are spread evenly up to 2⁶², so
    guesses by proportion come within a few rows, where bisection would miss the cache each time."""
    last, at = len(matrix) - 1, 0
    if last > 16:
        density, known = last / 2.0**62, 0
        for _ in range(3):
            at = min(max(at + int((key - known) * density), 0), last - 1)
            known = matrix[at, 0]
    low, high, step = at, at, 1
    while matrix[high, 0] < key:
        low, high, step = high + 1, min(high + step, last), 2 * step
    while low > 0 and matrix[low - 1, 0] >= key:
        low, high, step = max(low - step, 0), low - 1, 2 * step
    while low < high:
        middle = (low + high) >> 1
        if matrix[middle, 0] < key:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def find(stack: Array, key: int) -> int:
    """The handle of the row with this key, or -1."""
    for depth in range(len(stack)):
        rows = rows_in(stack, depth)
        at = seek(rows, key)
        if rows[at, KEY] == key:
            at += rows[at + 1, KEY] == key
            return at << DEPTH_BITS | depth if rows[at, TABLE] >= 0 else -1
    return -1


@kernel
def _stack(
    rows: Array,
    lists: Array,
    entries: Array,
    values: Array,
    times: Array,
    retracted_times: Array,
    below: Array,
    out: Array,
) -> None:
    out[0, 0], out[0, 1] = rows.ctypes.data, lists.ctypes.data
    out[0, 2], out[0, 3] = entries.ctypes.data, values.ctypes.data
    out[0, 4], out[0, 5], out[0, 6] = rows.shape[0], rows.shape[1], len(lists)
    out[0, TIMES], out[0, NUM_TIMES] = times.ctypes.data, len(times)
    out[0, RETRACTED_TIMES] = retracted_times.ctypes.data
    out[0, NUM_RETRACTED_TIMES] = len(retracted_times)
    for depth in range(len(below)):
        for column in range(below.shape[1]):
            out[depth + 1, column] = below[depth, column]


@kernel
def _gather_times(rows: Array, labels: int, out: Array) -> tuple[int, int]:
    """Fill `out` with the times of rows from its start, and those of retractions from its end.
    Returns how many there are of each."""
    added, retracted = 0, 0
    for row in rows[:-1]:
        if row[TIME] in (ALWAYS, NEVER) or row[TABLE] in (labels, ~labels):
            continue
        if row[TABLE] >= 0:
            out[added] = row[TIME]
            added += 1
        else:
            retracted += 1
            out[len(out) - retracted] = row[TIME]
    return added, retracted


@kernel
def _settle(rows: Array, order: Array) -> int:
    """Of each key's history, keep a retraction that it starts with, and a row that it ends with."""
    count, before = 0, -1
    for at in range(len(order)):
        key, retracted = rows[order[at], KEY], rows[order[at], TABLE] < 0
        last = at + 1 == len(order) or rows[order[at + 1], KEY] != key
        if key != before if retracted else last:
            order[count] = order[at]
            count += 1
        before = key
    return count


@kernel
def _lay_out(rows: Array, width: int, id_lengths: Array) -> None:
    text = 0
    for at in range(len(rows)):
        rows[at, VALUES], rows[at, ID] = at * width, text
        text += id_lengths[at] if at < len(id_lengths) else 0


@kernel
def _take_rows(rows: Array, positions: Array, out: Array) -> tuple[int, int]:
    values, text = 0, 0
    for at in range(len(positions)):
        row, following = rows[positions[at]], rows[positions[at] + 1]
        for column in range(len(row)):
            out[at, column] = row[column]
        out[at, VALUES], out[at, ID] = values, text
        values, text = values + following[VALUES] - row[VALUES], text + following[ID] - row[ID]
    out[-1, KEY], out[-1, VALUES], out[-1, ID] = END, values, text
    return values, text


@kernel
def _take_runs(
    rows: Array, values: Array, text: Array, positions: Array, out: Array, kept: Array, ids: Array
) -> None:
    for at in range(len(positions)):
        row = rows[positions[at]]
        for step in range(out[at + 1, VALUES] - out[at, VALUES]):
            kept[out[at, VALUES] + step] = values[row[VALUES] + step]
        for step in range(out[at + 1, ID] - out[at, ID]):
            ids[out[at, ID] + step] = text[row[ID] + step]


@kernel
def _links(rows: Array, first_relations: Array, out: Array) -> int:
    count = 0
    for at in range(len(rows) - 1):
        retracted = int(rows[at, TABLE] < 0)
        table = ~rows[at, TABLE] if retracted else rows[at, TABLE]
        for relation in range(first_relations[table], first_relations[table + 1]):
            parent = rows[at, LINKS + relation - first_relations[table]]
            if parent:
                out[0, count] = list_key(parent, relation, retracted)
                out[1, count], out[2, count] = rows[at, TIME], at
                count += 1
    return count


@kernel
def _list(links: Array, order: Array, lists: Array, entries: Array) -> int:
    keys, times, positions, count = links[0], links[1], links[2], 0
    for at in range(len(order)):
        link = order[at]
        if count == 0 or lists[count - 1, 0] != keys[link]:
            lists[count, 0], lists[count, 1] = keys[link], at
            count += 1
        entries[at, 0], entries[at, 1] = times[link], positions[link]
    lists[count, 0], lists[count, 1] = END, len(order)
    return count + 1

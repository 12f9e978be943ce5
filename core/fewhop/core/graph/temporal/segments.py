"""The rows of linked tables, as a stack of immutable, sorted segments: a log-structured merge tree.

The snapshot is the bottom segment, and each change puts a small one on top. So a write costs the
same however many rows share its link, and a view is just the segments that it was made of.

A row is found by its key, and the topmost segment that has the key decides. To replace or remove a
row, a segment holds a retraction: a copy of it that counts as minus one, like a tombstone. The rows
that link to a parent are listed by time and then by key, so a count up to any time is a binary
search in each segment, and nothing depends on the order in which rows arrived.

A handle says where one copy of a row lies: in which segment, and at which position in it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fewhop.core.jit import Array, array_at, frozen, helper, inlined, kernel
from fewhop.core.schema.terms import text_key
from fewhop.core.schema.times import ALWAYS, NEVER

KEY, TIME, TABLE, VALUES, ID, LINKS = range(6)
"""These are the columns of `Rows.rows`. TABLE is the table's number, whose bits a retraction
inverts. From LINKS on, each column holds the key of a row that this one links to, or NO_KEY."""
EXAMPLE_TIME, SPLIT = LINKS + 1, LINKS + 2
"""A label has one link, and after it the time of its example and its `Split`. Its TIME is that from
which it is known, as `label_times` explains."""
LIST_KEY, LIST_START = range(2)
"""These are the columns of `Segment.lists`."""
ENTRY_TIME, ENTRY_POSITION = range(2)
"""These are the columns of `Segment.entries`."""

NO_KEY = 0
MAX_KEY = 1 << 62
"""Keys run from 1 to this."""
END = np.iinfo(np.int64).max
"""This ends a column of sorted keys, so that a search need not check for the end."""
NO_HANDLE = -1
DEPTH_BITS = 6
"""A handle is a row's position, followed by this many bits for the depth of its segment."""
DEPTH_MASK = (1 << DEPTH_BITS) - 1
TEXT_MARK = b"\xff"
"""This stands before each text of a row. UTF-8 has no such byte."""

# A stack is an int64 matrix with a line for each segment, the newest first, and these columns.
(
    _ROWS_ADDRESS,
    _NUM_ROWS,
    _ROW_WIDTH,
    _LISTS_ADDRESS,
    _NUM_LISTS,
    _ENTRIES_ADDRESS,
    _NUM_ENTRIES,
    _VALUES_ADDRESS,
    _TIMES_ADDRESS,
    _NUM_TIMES,
    _RETRACTED_TIMES_ADDRESS,
    _NUM_RETRACTED_TIMES,
    _STACK_WIDTH,
) = range(13)
NO_STACK = frozen(np.empty((0, _STACK_WIDTH), np.int64))

_FLOAT32_BYTES = 4
_GUESSES = 3
_FEW_KEYS = 16
"""Among so few keys, `seek` makes no guess."""


class Rows(NamedTuple):
    """Rows of any tables, in three flat arrays.

    A row's VALUES and ID are offsets into `values` and `text`, and the next row's say where its own
    end. So `rows` has a last line that is no row, and only ends the one before it.
    """

    rows: Array
    """The rows' fixed columns, as int64 [rows + 1, LINKS + most links]."""
    values: Array
    """Each row's features as float32. It lacks the columns that came after it was written."""
    text: Array
    """Each row's id in UTF-8, and then each of its texts after TEXT_MARK."""

    @classmethod
    def of(
        cls, rows: Array, values: Array, ids: Sequence[str] = (), texts: Sequence[list[str]] = ()
    ) -> "Rows":
        """Pack `values` [rows, columns], `ids` and `texts`, and write their offsets into `rows`.

        `rows` must have the spare last line. A log has no `ids`.
        """
        encoded = [each.encode() for each in ids]
        if texts:
            pairs = zip(encoded or [b""] * len(texts), texts, strict=True)
            encoded = [TEXT_MARK.join([own, *map(str.encode, more)]) for own, more in pairs]
        _write_offsets(rows, values.shape[1], np.array(list(map(len, encoded)), np.int64))
        text = np.frombuffer(b"".join(encoded), np.uint8)
        return cls(rows, values.astype(np.float32, copy=False).ravel(), text)

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        """Return the rows of all `parts`, one after the other."""
        if len(parts) == 1:
            return parts[0]
        last_line = parts[-1].rows[-1:]
        rows = np.concatenate([*(part.rows[:-1] for part in parts), last_line])
        start = 0
        for part in parts[:-1]:
            start += len(part.rows) - 1
            rows[start:, VALUES : ID + 1] += len(part.values), len(part.text)
        _, values, text = zip(*parts, strict=True)
        return cls(rows, np.concatenate(values), np.concatenate(text))

    @classmethod
    def settled(cls, parts: Sequence["Rows"]) -> "Rows":
        """Return what is left of `parts` once retractions have cancelled rows, sorted by key.

        The parts must be in the order in which they were written.
        """
        content = cls.joined(parts)
        if len(content.rows) == 2:  # One row, as most requests assume, only needs its last line.
            rows = content.rows.copy()
            rows[-1] = 0
            rows[-1, KEY], rows[-1, VALUES], rows[-1, ID] = (
                END,
                len(content.values),
                len(content.text),
            )
            return cls(rows, content.values.copy(), content.text.copy())
        order = content.rows[:-1, KEY].argsort(kind="stable")
        count = _settle(frozen(content.rows), order)
        return content.taken(order[:count])

    def taken(self, positions: Array) -> "Rows":
        """Return a copy of the rows at `positions`."""
        old_rows = frozen(self.rows)
        rows = np.zeros((len(positions) + 1, self.rows.shape[1]), np.int64)
        num_values, num_bytes = _copy_rows(old_rows, positions, rows)
        values, text = np.empty(num_values, np.float32), np.empty(num_bytes, np.uint8)
        _copy_values_and_text(
            old_rows, frozen(self.values), frozen(self.text), positions, rows, values, text
        )
        return Rows(rows, values, text)

    def id(self, position: int) -> str:
        """Return a row's id, which in a log is empty."""
        return self._id_and_texts(position).partition(TEXT_MARK)[0].decode()

    def texts(self, position: int) -> dict[int, str]:
        """Return a row's free texts, by the keys that its values have for them."""
        _, *texts = self._id_and_texts(position).split(TEXT_MARK)
        return {text_key(each): each.decode() for each in texts}

    def stored(self, position: int) -> Array:
        """Return a row's features as they are stored."""
        return self.values[self.rows[position, VALUES] : self.rows[position + 1, VALUES]]

    def _id_and_texts(self, position: int) -> bytes:
        start, end = self.rows[position : position + 2, ID].tolist()
        return self.text[start:end].tobytes()


@dataclass(frozen=True, eq=False)
class Segment:
    """Sorted rows, with an index from each parent to the rows that link to it."""

    content: Rows
    """The rows by key, with a retraction before the row that replaces it. The last key is END."""
    lists: Array
    """For each `list_key` in ascending order, where its entries start, as int64 [lists + 1, 2]."""
    entries: Array
    """The time and the position of each row of each list, as int64 [links, 2]."""
    times: Array
    """The times of the rows that have one and are not labels, as int64 in ascending order."""
    retracted_times: Array
    """The same for the retractions. A snapshot stores neither."""

    @classmethod
    def of(cls, parts: Sequence[Rows], first_relations: Array, label_table: int) -> "Segment":
        """Settle `parts` and index what is left. `Tables` explains `first_relations`."""
        content = Rows.settled(parts)
        most_links = (len(content.rows) - 1) * (content.rows.shape[1] - LINKS)
        links = np.empty((_LINK_FIELDS, most_links), np.int64)
        count = _gather_links(content.rows, first_relations, links)
        # The sort is stable and rows lie by key, so the entries of one time are ordered by key.
        order = np.lexsort(links[: _LINK_LIST + 1, :count])
        lists, entries = np.empty((count + 1, 2), np.int64), np.empty((count, 2), np.int64)
        num_lists = _build_lists(links, order, lists, entries)
        lists = lists[:num_lists].copy()
        for array in (*content, lists, entries):
            array.setflags(False)  # type: ignore[call-arg]
        return cls.with_times(content, lists, entries, label_table)

    @classmethod
    def with_times(cls, content: Rows, lists: Array, entries: Array, label_table: int) -> "Segment":
        """Complete a segment from the parts that a snapshot stores."""
        room = np.empty(len(content.rows) - 1, np.int64)
        added, retracted = _gather_times(content.rows, label_table, room)
        times, retracted_times = room[:added], room[len(room) - retracted :]
        times.sort()
        retracted_times.sort()
        return cls(content, lists, entries, times, retracted_times)

    def __len__(self) -> int:
        return len(self.content.rows) - 1

    @property
    def nbytes(self) -> int:
        """The memory that its arrays take."""
        arrays = (*self.content, self.lists, self.entries, self.times, self.retracted_times)
        return sum(array.nbytes for array in arrays)

    def onto(self, below: Array) -> Array:
        """Return the stack that has this segment on top of the stack `below`.

        A stack holds the addresses and lengths of its segments' arrays. Kernels get it in place of
        the arrays, so that their types never depend on how many segments there are. Whoever holds a
        stack must hold its segments too.
        """
        rows, values, _ = self.content
        stack = np.empty((len(below) + 1, _STACK_WIDTH), np.int64)
        _write_stack(
            rows, self.lists, self.entries, values, self.times, self.retracted_times, below, stack
        )
        stack.setflags(False)  # type: ignore[call-arg]
        return stack


# Reading a stack, in kernels


@inlined
def list_key(parent: int, relation: int, retracted: int) -> int:
    """Return the key of the list of a parent's children in one relation.

    With `retracted` as 1 and not 0, it is that of their retractions, which is the next list.
    """
    return parent + 2 * relation + retracted


@inlined
def handle_of(position: int, depth: int) -> int:
    return position << DEPTH_BITS | depth


@inlined
def rows_in(stack: Array, depth: int) -> Array:
    shape = stack[depth, _NUM_ROWS], stack[depth, _ROW_WIDTH]
    return array_at(stack[depth, _ROWS_ADDRESS], shape, np.int64)


@inlined
def lists_in(stack: Array, depth: int) -> Array:
    return array_at(stack[depth, _LISTS_ADDRESS], (stack[depth, _NUM_LISTS], 2), np.int64)


@inlined
def entries_in(stack: Array, depth: int) -> Array:
    return array_at(stack[depth, _ENTRIES_ADDRESS], (stack[depth, _NUM_ENTRIES], 2), np.int64)


@inlined
def times_in(stack: Array, depth: int) -> Array:
    return array_at(stack[depth, _TIMES_ADDRESS], (stack[depth, _NUM_TIMES],), np.int64)


@inlined
def retracted_times_in(stack: Array, depth: int) -> Array:
    length = stack[depth, _NUM_RETRACTED_TIMES]
    return array_at(stack[depth, _RETRACTED_TIMES_ADDRESS], (length,), np.int64)


@inlined
def field(stack: Array, handle: int, column: int) -> int:
    """Return one of a row's fixed columns, such as its KEY or its TIME."""
    value: int = rows_in(stack, handle & DEPTH_MASK)[handle >> DEPTH_BITS, column]
    return value


@inlined
def values_of(stack: Array, handle: int) -> Array:
    """Return a row's features as they are stored."""
    depth, position = handle & DEPTH_MASK, handle >> DEPTH_BITS
    rows = rows_in(stack, depth)
    start, end = rows[position, VALUES], rows[position + 1, VALUES]
    address = stack[depth, _VALUES_ADDRESS] + _FLOAT32_BYTES * start
    return array_at(address, (end - start,), np.float32)


@helper
def seek(matrix: Array, key: int) -> int:
    """Return the first line of `matrix` whose KEY is not below `key`. The last one must be END.

    This is an interpolation search. Keys are hashes, spread evenly up to MAX_KEY, so guesses by
    proportion come within a few lines, where bisection would miss the cache at each step.
    """
    last, guess = len(matrix) - 1, 0
    if last > _FEW_KEYS:
        density, key_at_guess = last / float(MAX_KEY), 0
        for _ in range(_GUESSES):
            guess = min(max(guess + int((key - key_at_guess) * density), 0), last - 1)
            key_at_guess = matrix[guess, KEY]
    # Widen a range around the guess until it holds the answer, and then bisect it.
    low, high, step = guess, guess, 1
    while matrix[high, KEY] < key:
        low, high, step = high + 1, min(high + step, last), 2 * step
    while low > 0 and matrix[low - 1, KEY] >= key:
        low, high, step = max(low - step, 0), low - 1, 2 * step
    while low < high:
        middle = (low + high) >> 1
        if matrix[middle, KEY] < key:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def find(stack: Array, key: int) -> int:
    """Return the handle of the row that has this key, or NO_HANDLE."""
    for depth in range(len(stack)):
        rows = rows_in(stack, depth)
        position = seek(rows, key)
        if rows[position, KEY] == key:
            if rows[position + 1, KEY] == key:  # The first was a retraction, and this replaces it.
                position += 1
            return handle_of(position, depth) if rows[position, TABLE] >= 0 else NO_HANDLE
    return NO_HANDLE


# Building a segment

_LINK_TIME, _LINK_LIST, _LINK_POSITION, _LINK_FIELDS = range(4)
"""These are the lines of the matrix in which links wait to be sorted, by list and then by time."""


@kernel
def _write_stack(
    rows: Array,
    lists: Array,
    entries: Array,
    values: Array,
    times: Array,
    retracted_times: Array,
    below: Array,
    out: Array,
) -> None:
    top = out[0]
    top[_ROWS_ADDRESS], top[_NUM_ROWS], top[_ROW_WIDTH] = rows.ctypes.data, len(rows), rows.shape[1]
    top[_LISTS_ADDRESS], top[_NUM_LISTS] = lists.ctypes.data, len(lists)
    top[_ENTRIES_ADDRESS], top[_NUM_ENTRIES] = entries.ctypes.data, len(entries)
    top[_VALUES_ADDRESS] = values.ctypes.data
    top[_TIMES_ADDRESS], top[_NUM_TIMES] = times.ctypes.data, len(times)
    top[_RETRACTED_TIMES_ADDRESS] = retracted_times.ctypes.data
    top[_NUM_RETRACTED_TIMES] = len(retracted_times)
    for depth in range(len(below)):
        for column in range(_STACK_WIDTH):
            out[depth + 1, column] = below[depth, column]


@kernel
def _gather_times(rows: Array, label_table: int, out: Array) -> tuple[int, int]:
    """Fill `out` with the times of rows from its start, and with those of retractions from its end.

    Returns how many there are of each.
    """
    added, retracted = 0, 0
    for row in rows[:-1]:
        if row[TIME] in (ALWAYS, NEVER) or row[TABLE] in (label_table, ~label_table):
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
    """Move the positions that still count to the start of `order`, and return how many they are.

    `order` lists each key's copies as they were written. A retraction counts if it is the first,
    since it cancels a row of a lower segment. A row counts if it is the last.
    """
    count, previous_key = 0, -1
    for index in range(len(order)):
        position = order[index]
        key, retracted = rows[position, KEY], rows[position, TABLE] < 0
        is_first = key != previous_key
        is_last = index + 1 == len(order) or rows[order[index + 1], KEY] != key
        if is_first if retracted else is_last:
            order[count] = position
            count += 1
        previous_key = key
    return count


@kernel
def _write_offsets(rows: Array, num_columns: int, text_lengths: Array) -> None:
    """Fill in each row's VALUES and ID. With no `text_lengths`, no row has an id or a text."""
    text_offset = 0
    for position in range(len(rows)):
        rows[position, VALUES], rows[position, ID] = position * num_columns, text_offset
        if position < len(text_lengths):
            text_offset += text_lengths[position]


@kernel
def _copy_rows(rows: Array, positions: Array, out: Array) -> tuple[int, int]:
    """Copy the fixed columns, with new offsets. Returns how many values and bytes go along."""
    num_values, num_bytes = 0, 0
    for index in range(len(positions)):
        row, following = rows[positions[index]], rows[positions[index] + 1]
        for column in range(len(row)):
            out[index, column] = row[column]
        out[index, VALUES], out[index, ID] = num_values, num_bytes
        num_values += following[VALUES] - row[VALUES]
        num_bytes += following[ID] - row[ID]
    last_line = out[-1]
    last_line[KEY], last_line[VALUES], last_line[ID] = END, num_values, num_bytes
    return num_values, num_bytes


@kernel
def _copy_values_and_text(
    old_rows: Array,
    old_values: Array,
    old_text: Array,
    positions: Array,
    rows: Array,
    values: Array,
    text: Array,
) -> None:
    """Fill `values` and `text` for the `rows` that `_copy_rows` has made."""
    for index in range(len(positions)):
        old = old_rows[positions[index]]
        for step in range(rows[index + 1, VALUES] - rows[index, VALUES]):
            values[rows[index, VALUES] + step] = old_values[old[VALUES] + step]
        for step in range(rows[index + 1, ID] - rows[index, ID]):
            text[rows[index, ID] + step] = old_text[old[ID] + step]


@kernel
def _gather_links(rows: Array, first_relations: Array, out: Array) -> int:
    """Write each link of each row into `out` [_LINK_FIELDS, any], and return how many they are."""
    count = 0
    for position in range(len(rows) - 1):
        retracted = int(rows[position, TABLE] < 0)
        table = ~rows[position, TABLE] if retracted else rows[position, TABLE]
        for relation in range(first_relations[table], first_relations[table + 1]):
            parent = rows[position, LINKS + relation - first_relations[table]]
            if parent != NO_KEY:
                out[_LINK_TIME, count] = rows[position, TIME]
                out[_LINK_LIST, count] = list_key(parent, relation, retracted)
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

"""Rows of any tables, packed into flat arrays, which a segment then sorts and indexes.

A row that has changed is there once for each of its versions, all under one key. A version holds
for a span of time, and the spans of one row follow each other with no gap. A row that has been
removed ends with a placeholder, which is a version that has only its id. In a log it just ends.

To replace or take away a version, a later part holds a retraction: a copy of it that counts as
minus one, like a tombstone.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from fewhop.core.graph.temporal.amounts import NO_REMAINDERS, exact_numbers
from fewhop.core.graph.temporal.ordering import stable_order
from fewhop.core.jit import Array, frozen, inlined, kernel, prefetch
from fewhop.core.schema.terms import text_key
from fewhop.core.schema.times import ALWAYS, NEVER

KEY, TIME, TABLE, VALUES, ID, LINKS = range(6)
"""These are the columns of `Rows.rows`. TABLE is the table's number, whose bits a retraction
inverts. From LINKS on, each column holds the key of a row that this one links to, or NO_KEY."""
EXAMPLE_TIME, SPLIT = LINKS + 1, LINKS + 2
"""A label has one link, and after it the time of its example and its `Split`. Its TIME is that from
which it is known, as `label_times` explains."""
SINCE, UNTIL, ARRIVED, OMITTED, SPAN_WIDTH = range(5)
"""These are the columns of `Rows.spans`. A version holds from SINCE, and no longer at UNTIL.
ARRIVED is when servers got it, or ALWAYS if that was in time. `versions` explains OMITTED."""

NO_KEY = 0
MAX_KEY = 1 << 62
"""Keys run from 1 to this."""
END = np.iinfo(np.int64).max
"""This ends a column of sorted keys, so that a search need not check for the end. It is also the
UNTIL of a row's last version."""
LATEST = NEVER
"""The last version of each row holds at this time."""
WHOLE_SPAN = ALWAYS, END, ALWAYS, 0
"""A row has this span if it never changed, and arrived in time."""
NO_SPANS = frozen(np.empty((0, SPAN_WIDTH), np.int64))
TEXT_MARK = b"\xff"
"""This stands before each text of a row. UTF-8 has no such byte."""
_AHEAD = 12
"""Sorted rows come from all over their arrays, so each is asked for this many turns early."""
_Cells: TypeAlias = tuple[Array, Array, Array]


class Rows(NamedTuple):
    """Rows of any tables.

    A row's VALUES and ID are offsets into `values` and `text`, and the next row's say where its own
    end. So `rows` has a last line that is no row, and only ends the one before it.
    """

    rows: Array
    """The rows' fixed columns, as int64 [rows + 1, LINKS + most links]."""
    values: Array
    """Each row's features as float32. It lacks the columns that came after it was written."""
    text: Array
    """Each row's id in UTF-8, and then each of its texts after TEXT_MARK."""
    spans: Array = NO_SPANS
    """int64 [rows, SPAN_WIDTH]. It may be empty if each row has the WHOLE_SPAN."""
    remainders: Array = NO_REMAINDERS
    """What rounding took from each of `values`, as `amounts` explains. It may be empty."""

    @classmethod
    def of(
        cls,
        rows: Array,
        values: Array,
        ids: Sequence[str] = (),
        texts: Sequence[list[str]] = (),
        *,
        spans: Array = NO_SPANS,
        remainders: Array = NO_REMAINDERS,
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
        flat = values.astype(np.float32, copy=False).ravel()
        return cls(rows, flat, text, spans, remainders.ravel())

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        """Return the rows of all `parts`, one after the other."""
        if len(parts) == 1:
            return parts[0]
        last_line = parts[-1].rows[-1:]
        rows = np.concatenate([*(part.rows[:-1] for part in parts), last_line])
        start = 0
        for part in parts[:-1]:
            start += part.num_rows
            rows[start:, VALUES : ID + 1] += len(part.values), len(part.text)
        _, values, text, some_spans, some_remainders = zip(*parts, strict=True)
        spans, remainders = NO_SPANS, NO_REMAINDERS
        if any(map(len, some_spans)):
            spans = np.concatenate([part.all_spans() for part in parts])
        if any(map(len, some_remainders)):
            remainders = np.concatenate([part.all_remainders() for part in parts])
        return cls(rows, np.concatenate(values), np.concatenate(text), spans, remainders)

    @classmethod
    def settled(cls, parts: Sequence["Rows"]) -> "Rows":
        """Return what is left of `parts` once retractions have cancelled rows, sorted by key.

        Under one key the retractions come first, and then the versions, each in order of time. The
        parts must be in the order in which they were written.
        """
        content = cls.joined(parts)
        if content.num_rows == 1:  # One row, as most requests assume, only needs its last line.
            rows = content.rows.copy()
            rows[-1] = 0
            rows[-1, KEY] = END
            rows[-1, VALUES], rows[-1, ID] = len(content.values), len(content.text)
            return content._replace(rows=rows)
        rows, order = frozen(content.rows), stable_order(content.rows[:-1, KEY])
        if not content.has_versions:
            return content.taken(order[: _settle(rows, NO_SPANS, order)])
        spans = frozen(content.spans)
        shared = _sharing_a_key(rows, order)
        copies = order[shared]
        by_version = spans[copies, ARRIVED], spans[copies, SINCE], rows[copies, KEY]
        order[shared] = copies[np.lexsort(by_version)]
        order = order[: _settle(rows, spans, order)]
        shared = _sharing_a_key(rows, order)
        copies = order[shared]
        order[shared] = copies[np.lexsort((rows[copies, TABLE] >= 0, rows[copies, KEY]))]
        return content.taken(order)

    @property
    def num_rows(self) -> int:
        """How many copies of rows it has, whether they are versions or retractions."""
        return len(self.rows) - 1

    @property
    def has_versions(self) -> bool:
        """Whether any of its rows holds for less than all time."""
        return len(self.spans) > 0 and _has_versions(frozen(self.spans))

    def all_spans(self) -> Array:
        """Return `spans`, or a new array with the WHOLE_SPAN for each row if that is empty."""
        return self.spans if len(self.spans) else whole_spans(self.num_rows)

    def all_remainders(self) -> Array:
        """Return `remainders`, or if that is empty a new array which says that none is known."""
        return self.remainders if len(self.remainders) else np.zeros(len(self.values), np.int32)

    def taken(self, positions: Array) -> "Rows":
        """Return a copy of the rows at `positions`."""
        old_rows = frozen(self.rows)
        rows = np.zeros((len(positions) + 1, self.rows.shape[1]), np.int64)
        num_values, num_bytes = _copy_rows(old_rows, positions, rows)
        values, text = np.empty(num_values, np.float32), np.empty(num_bytes, np.uint8)
        remainders = np.empty(num_values if len(self.remainders) else 0, np.int32)
        old = frozen(self.values), frozen(self.remainders), frozen(self.text)
        _copy_cells(old_rows, old, positions, rows, (values, remainders, text))
        spans = self.spans.take(positions, axis=0) if len(self.spans) else NO_SPANS
        return Rows(rows, values, text, spans, remainders)

    def retracted(self) -> "Rows":
        """Return the retractions of these rows."""
        rows = self.rows.copy()
        rows[:-1, TABLE] = ~rows[:-1, TABLE]
        return self._replace(rows=rows)

    def placeholders(self, *, keep_spans: bool = False) -> "Rows":
        """Return these rows with nothing but their ids, as if only links had named them."""
        rows, spans = self.rows.copy(), self.spans if keep_spans else NO_SPANS
        rows[:, VALUES], rows[:, LINKS:], rows[:-1, TIME] = 0, NO_KEY, NEVER
        if TEXT_MARK in self.text.tobytes():
            ids = list(map(self.id, range(self.num_rows)))
            return Rows.of(rows, np.empty((len(ids), 0)), ids, spans=spans)
        return Rows(rows, self.values[:0], self.text, spans)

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

    def exact(self, places: Array | slice) -> Array:
        """Return some of `values` as the float64 numbers that were written."""
        remainders = self.remainders[places] if len(self.remainders) else NO_REMAINDERS
        return exact_numbers(self.values[places], remainders)

    def span(self, position: int) -> Sequence[int]:
        """Return a row's line of `spans`."""
        return self.spans[position].tolist() if len(self.spans) else WHOLE_SPAN

    def _id_and_texts(self, position: int) -> bytes:
        start, end = self.rows[position : position + 2, ID].tolist()
        return self.text[start:end].tobytes()


def whole_spans(count: int) -> Array:
    """Return the WHOLE_SPAN for each of so many rows."""
    spans = np.empty((count, SPAN_WIDTH), np.int64)
    spans[:] = WHOLE_SPAN
    return spans


def _sharing_a_key(rows: Array, order: Array) -> Array:
    """Return the places in `order`, which sorts `rows` by key, whose key another row has too."""
    keys = rows[order, KEY]
    is_shared = np.zeros(len(keys), bool)
    is_shared[1:] = keys[1:] == keys[:-1]
    is_shared[:-1] |= is_shared[1:].copy()
    return np.flatnonzero(is_shared)


@kernel
def _has_versions(spans: Array) -> bool:
    found = False
    for position in range(len(spans)):
        found |= spans[position, SINCE] != ALWAYS or spans[position, UNTIL] != END
    return found


@kernel
def _settle(rows: Array, spans: Array, order: Array) -> int:
    """Move the positions that still count to the start of `order`, and return how many they are.

    A version is known by its key, its SINCE and its ARRIVED, or with no `spans` by its key alone.
    `order` lists the copies of each as they were written. A retraction counts if it is the first,
    since it cancels a version of a lower segment. A version counts if it is the last.
    """
    count, is_first = 0, True
    for index in range(len(order)):
        _prefetch_row(rows, order, index + _AHEAD)
        position, is_last = order[index], True
        if index + 1 < len(order):
            following = order[index + 1]
            is_last = rows[following, KEY] != rows[position, KEY]
            if len(spans) and not is_last:
                is_last = (
                    spans[following, SINCE] != spans[position, SINCE]
                    or spans[following, ARRIVED] != spans[position, ARRIVED]
                )
        if is_first if rows[position, TABLE] < 0 else is_last:
            order[count] = position
            count += 1
        is_first = is_last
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
        _prefetch_row(rows, positions, index + _AHEAD)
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
def _copy_cells(old_rows: Array, old: _Cells, positions: Array, rows: Array, new: _Cells) -> None:
    """Fill in the values, any remainders and the text for the `rows` that `_copy_rows` has made."""
    (old_values, old_remainders, old_text), (values, remainders, text) = old, new
    for index in range(len(positions)):
        _prefetch_row(old_rows, positions, index + 2 * _AHEAD)
        coming = old_rows[positions[min(index + _AHEAD, len(positions) - 1)]]
        prefetch(old_values, coming[VALUES])
        prefetch(old_remainders, coming[VALUES] if len(remainders) else 0)
        prefetch(old_text, coming[ID])

        source, row, following = old_rows[positions[index]], rows[index], rows[index + 1]
        for step in range(following[VALUES] - row[VALUES]):
            values[row[VALUES] + step] = old_values[source[VALUES] + step]
            if len(remainders):
                remainders[row[VALUES] + step] = old_remainders[source[VALUES] + step]
        for step in range(following[ID] - row[ID]):
            text[row[ID] + step] = old_text[source[ID] + step]


@inlined
def _prefetch_row(rows: Array, positions: Array, index: int) -> None:
    """Ask for a row that will soon be copied, and for the offsets that end it."""
    start = positions[min(index, len(positions) - 1)] * rows.shape[1]
    prefetch(rows, start)
    prefetch(rows, start + rows.shape[1] + VALUES)

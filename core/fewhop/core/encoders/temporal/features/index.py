"""Running sums for the sources of a plan, which are derived from each segment and never stored.

The index of a segment is one int64 array. It begins with a header for each source, which has the
addresses of that source's parts further on:

    lists     [lists + 1, 2]       as a segment's, by the keys of the records that `joins` gives
    times     [entries]            the records' times, ascending within each list
    values    [entries, terms]     each term as a whole number of its unit, in float32, or NaN
    sums      [blocks + 1, 2·terms]    for each term, the count and the sum of all earlier blocks
    spans, bounds                  as in a `SpanIndex`, unless each record counts for good

Sums are integers, so they do not depend on how the rows are divided among segments. They may wrap
around, since only their differences are read.
"""

import threading
from collections.abc import Callable
from typing import ClassVar, cast
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np

from fewhop.core.encoders.temporal.features.joins import (
    FIRST_TERM,
    NUM_TERMS,
    RECORD_HANDLE,
    RECORD_KEY,
    RECORD_SINCE,
    RECORD_TIME,
    RECORD_UNTIL,
    RECORD_WIDTH,
    list_exempt_records,
    list_records,
)
from fewhop.core.encoders.temporal.features.sorting import sort_records
from fewhop.core.graph.temporal.packed import END, SINCE, UNTIL
from fewhop.core.graph.temporal.segments import LIST_KEY, LIST_START, Segment
from fewhop.core.graph.temporal.spans import BOUNDS_WIDTH, ENTRIES_PER_NODE, build_tree
from fewhop.core.graph.temporal.stack import values_of
from fewhop.core.graph.temporal.tables import Tables
from fewhop.core.jit import Array, array_at, helper, inlined, kernel, prefetch, unsigned
from fewhop.core.schema.times import ALWAYS

TERM_KIND, TERM_COLUMN, TERM_OPERAND, TERM_UNIT, TERM_WIDTH = range(5)
"""These are the columns of terms, which are float64. The unit is a power of two."""
NUMBER, DATE, EQUALS, ABOVE, AT_MOST, PRODUCT, SQUARE, MISSING = range(8)
"""These are the kinds. The operand is a category's code, a threshold, another column or a mean."""
(
    _LISTS,
    _NUM_LISTS,
    _TIMES,
    _NUM_ENTRIES,
    _VALUES,
    _NUM_TERMS,
    _SUMS,
    _SPANS,
    _BOUNDS,
    LAST_CHANGE,
    _HEADER_WIDTH,
) = range(11)
"""These are the columns of a header. From LAST_CHANGE on, no span starts or ends."""
BLOCK = 8
"""A block has this many entries."""
_MOST_UNITS = 2.0**58
"""A value is cut to this many units, which is a billion times the usual one."""
NO_RECORDS, NO_INDEX = np.empty((0, RECORD_WIDTH), np.int64), np.empty(0, np.int64)
_WORD_BYTES = 8
_int64 = cast(Callable[[int], int], np.int64)
_AHEAD = 8
"""Sorted records come from all over a segment, so each row is asked for this many turns early."""
_LARGE_SEGMENT = 1_024


class Indexes:
    """The indexes for some sources and terms. That of a segment lives as long as the segment."""

    _shared: ClassVar[WeakValueDictionary[bytes, "Indexes"]] = WeakValueDictionary()

    def __init__(self, sources: Array, terms: Array) -> None:
        self._sources, self._terms = sources, terms
        self._of_segment: WeakKeyDictionary[Segment, tuple[Array, Array]] = WeakKeyDictionary()
        self._building = threading.Lock()

    @classmethod
    def of(cls, sources: Array, terms: Array) -> "Indexes":
        """Return the indexes that all models with these very sources and terms share."""
        key = sources.tobytes() + terms.tobytes()
        return cls._shared.setdefault(key, cls(sources, terms))

    def addresses(self, tables: Tables) -> Array:
        """Return where the index of each segment lies. Those that are missing are built first."""
        return self._indexed(tables, 0)[1]

    def nbytes(self, tables: Tables) -> int:
        """Return the memory that the indexes of these tables take."""
        return sum(self._indexed(tables, depth)[0].nbytes for depth in range(len(tables.segments)))

    def room_for_exempt(self, most: int) -> tuple[Array, Array]:
        """Return the two arrays that `index_exempt` needs for so many records in each source."""
        each_source = self._sources[:, NUM_TERMS].tolist()
        words = sum(_HEADER_WIDTH + _words(most, terms) for terms in each_source)
        return np.empty((2 * most, RECORD_WIDTH), np.int64), np.empty(words, np.int64)

    def _indexed(self, tables: Tables, depth: int) -> tuple[Array, Array]:
        """Return a segment's index, and the addresses of it and of those below it.

        A segment lies on the same others for as long as it lives, and they are all its index reads.
        """
        segment = tables.segments[depth]
        if found := self._of_segment.get(segment):
            return found
        is_lowest = depth == len(tables.segments) - 1
        below = () if is_lowest else self._indexed(tables, depth + 1)[1]
        # Threads that meet a large segment at once would each take its memory and its time.
        with self._building if len(segment) > _LARGE_SEGMENT else threading.Lock():
            if found := self._of_segment.get(segment):
                return found
            stack, addresses = tables.stack[depth:], np.array([0, *below], np.int64)
            most, words, _ = _build(stack, self._sources, self._terms, NO_RECORDS, NO_INDEX)
            # The room is for the worst case, but pages that are never written take no memory.
            work, index = np.empty((2 * most, RECORD_WIDTH), np.int64), np.empty(words, np.int64)
            _, used, addresses[0] = _build(stack, self._sources, self._terms, work, index)
            return self._of_segment.setdefault(segment, (index[:used], addresses))


@inlined
def term_of(stored: Array, term: Array) -> float:
    """Return a term of a row that has these stored values, or NaN. A date is left as it is."""
    kind, operand = term[TERM_KIND], term[TERM_OPERAND]
    value = _stored_value(stored, int(term[TERM_COLUMN]))
    if kind == PRODUCT:
        value *= _stored_value(stored, int(operand))
    elif kind == SQUARE:
        value = (value - operand) ** 2
    elif kind == MISSING:
        value = 1.0 if np.isnan(value) else 0.0
    elif kind > DATE and not np.isnan(value):
        holds = value == operand if kind == EQUALS else (value > operand) == (kind == ABOVE)
        value = 1.0 if holds else 0.0
    return value


@inlined
def _stored_value(stored: Array, column: int) -> float:
    return float(np.float64(stored[column])) if column < len(stored) else np.nan


# The parts of one source


@helper
def header_address(index_address: int, source: int) -> int:
    return index_address + _WORD_BYTES * _HEADER_WIDTH * source


@inlined
def header_at(address: int) -> Array:
    return array_at(address, (_HEADER_WIDTH,), np.int64)


@inlined
def lists_of(header: Array) -> Array:
    return array_at(header[_LISTS], (header[_NUM_LISTS], 2), np.int64)


@inlined
def times_of(header: Array) -> Array:
    return array_at(header[_TIMES], (header[_NUM_ENTRIES],), np.int64)


@inlined
def terms_of(header: Array) -> Array:
    return array_at(header[_VALUES], (header[_NUM_ENTRIES], header[_NUM_TERMS]), np.float32)


@inlined
def sums_of(header: Array) -> Array:
    shape = header[_NUM_ENTRIES] // BLOCK + 1, 2 * header[_NUM_TERMS]
    return array_at(header[_SUMS], shape, np.int64)


@inlined
def spans_of(header: Array) -> Array:
    return array_at(header[_SPANS], (header[_NUM_ENTRIES], 2), np.int64)


@inlined
def bounds_of(header: Array) -> Array:
    shape = header[_NUM_ENTRIES] // ENTRIES_PER_NODE, BOUNDS_WIDTH
    return array_at(header[_BOUNDS], shape, np.int64)


@inlined
def add_entries(values: Array, start: int, end: int, sign: int, totals: Array) -> None:
    """Add to `totals` [2·terms] the count and the sum of each term in some entries."""
    for term in range(values.shape[1] if start < end else 0):
        count = total = 0
        for entry in range(start, end):
            value = values[unsigned(entry), unsigned(term)]
            if not np.isnan(value):
                count, total = count + 1, total + _int64(value)
        totals[2 * term] += sign * count
        totals[2 * term + 1] += sign * total


# Building


@kernel
def _words(entries: int, terms: int) -> int:
    """Return the most words that the parts of one source may take."""
    lists, times, spans = 2 * (entries + 1), entries, 2 * entries
    values, sums = (entries * terms + 1) // 2, 2 * terms * (entries // BLOCK + 1)
    bounds = BOUNDS_WIDTH * (entries // ENTRIES_PER_NODE)
    return lists + times + values + sums + spans + bounds


@kernel
def _build(
    stack: Array, sources: Array, terms: Array, work: Array, index: Array
) -> tuple[int, int, int]:
    """Fill in the index of the top segment, unless `index` is empty.

    Returns the most records that any source has, the words of the index, and its address. For an
    empty `index`, the words are the most that it may need.
    """
    address = _int64(index.ctypes.data)
    most, free = 0, header_address(address, len(sources))
    for number in range(len(sources)):
        source = sources[number]
        count = list_records(stack, source, work)
        most = max(most, count)
        if len(index):
            free = _lay_out(
                stack, source, terms, work, count, header_address(address, number), free
            )
        else:
            free += _WORD_BYTES * _words(count, source[NUM_TERMS])
    return most, (free - address) // _WORD_BYTES, address


@inlined
def index_exempt(
    stack: Array,
    sources: Array,
    terms: Array,
    cursor: Array,
    at: int,
    exempt: Array,
    work: Array,
    index: Array,
) -> int:
    """Fill in an index of the rows that an example reads before they arrived.

    Returns 0, or else the number of records that a source has, for which there was no room.
    """
    address = _int64(index.ctypes.data)
    too_many, free = 0, header_address(address, len(sources))
    for number in range(len(sources)):
        source = sources[number]
        count = list_exempt_records(stack, source, cursor, at, exempt, work)
        if 2 * count > len(work):
            too_many, count = max(too_many, count), 0
        free = _lay_out(stack, source, terms, work, count, header_address(address, number), free)
    return too_many


@helper
def _lay_out(
    stack: Array, source: Array, terms: Array, work: Array, count: int, address: int, free: int
) -> int:
    """Write one source's header at `address`, and its parts from the address `free` on.

    Its records are the first `count` lines of `work`. Returns the address after the parts.
    """
    sort_records(work, count, free)
    records, header, num_terms = work[count : 2 * count], header_at(address), source[NUM_TERMS]
    num_lists, last_change = 1, ALWAYS
    for entry in range(count):
        num_lists += entry == 0 or records[entry, RECORD_KEY] != records[entry - 1, RECORD_KEY]
        last_change = max(last_change, records[entry, RECORD_SINCE])
        if records[entry, RECORD_UNTIL] != END:
            last_change = max(last_change, records[entry, RECORD_UNTIL])
    header[_NUM_LISTS], header[_NUM_ENTRIES] = num_lists, count
    header[_NUM_TERMS], header[LAST_CHANGE] = num_terms, last_change
    header[_LISTS] = free
    header[_TIMES] = header[_LISTS] + _WORD_BYTES * 2 * num_lists
    header[_VALUES] = header[_TIMES] + _WORD_BYTES * count
    header[_SUMS] = header[_VALUES] + _WORD_BYTES * ((count * num_terms + 1) // 2)
    header[_SPANS] = header[_SUMS] + _WORD_BYTES * sums_of(header).size
    header[_BOUNDS] = header[_SPANS] + _WORD_BYTES * 2 * count

    lists, times, listed = lists_of(header), times_of(header), 0
    for entry in range(count):
        if listed == 0 or lists[listed - 1, LIST_KEY] != records[entry, RECORD_KEY]:
            lists[listed, LIST_KEY], lists[listed, LIST_START] = records[entry, RECORD_KEY], entry
            listed += 1
        times[entry] = records[entry, RECORD_TIME]
    lists[listed, LIST_KEY], lists[listed, LIST_START] = END, count
    if num_terms:
        _write_sums(stack, terms[source[FIRST_TERM] :], records, header)
    if last_change == ALWAYS:
        return int(header[_SPANS])
    spans, bounds = spans_of(header), bounds_of(header)
    for entry in range(count):
        spans[entry, SINCE] = records[entry, RECORD_SINCE]
        spans[entry, UNTIL] = records[entry, RECORD_UNTIL]
    build_tree(spans, bounds)
    return int(header[_BOUNDS] + _WORD_BYTES * bounds.size)


@helper
def _write_sums(stack: Array, terms: Array, records: Array, header: Array) -> None:
    values, sums = terms_of(header), sums_of(header)
    for entry in range(len(records)):
        coming = records[min(entry + _AHEAD, len(records) - 1), RECORD_HANDLE]
        prefetch(values_of(stack, coming), 0)
        stored = values_of(stack, records[entry, RECORD_HANDLE])
        for term in range(values.shape[1]):
            units = np.rint(term_of(stored, terms[term]) / terms[term, TERM_UNIT])
            if abs(units) > _MOST_UNITS:
                units = np.copysign(_MOST_UNITS, units)
            values[entry, term] = units
    for block in range(len(sums)):
        for column in range(sums.shape[1]):
            sums[block, column] = sums[block - 1, column] if block else 0
        if block:
            add_entries(values, (block - 1) * BLOCK, block * BLOCK, 1, sums[block])

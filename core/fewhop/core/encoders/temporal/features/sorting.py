"""Sorts records by key and time, inside a kernel."""

import numpy as np

from fewhop.core.encoders.temporal.features.joins import (
    KEY_BITS,
    RECORD_KEY,
    RECORD_TIME,
    RECORD_WIDTH,
)
from fewhop.core.jit import Array, array_at, helper

_MOST_BUCKET_BITS = 15


@helper
def sort_records(work: Array, count: int, spare: int) -> None:
    """Sort the first `count` records of `work` into the lines after them.

    `spare` is the address of `count` words that may be overwritten, and of at least one. Keys are
    hashes, so their leading bits deal the records into buckets that hold a key or a few.
    """
    bits = 0
    while 2 << bits <= count and bits < _MOST_BUCKET_BITS:
        bits += 1
    ends, shift = array_at(spare, (1 << bits,), np.int64), KEY_BITS - bits
    for bucket in range(len(ends)):
        ends[bucket] = 0
    for line in range(count):
        ends[work[line, RECORD_KEY] >> shift] += 1
    start = 0
    for bucket in range(len(ends)):
        ends[bucket], start = start, start + ends[bucket]
    for line in range(count):
        bucket = work[line, RECORD_KEY] >> shift
        _copy(work, line, count + ends[bucket])
        ends[bucket] += 1
    start = 0
    for bucket in range(len(ends)):
        _merge_sort(work, count + start, start, ends[bucket] - start)
        start = ends[bucket]


@helper
def _merge_sort(work: Array, first: int, spare: int, count: int) -> None:
    """Sort `count` lines from `first` on, and overwrite as many from `spare` on."""
    given, merged, width = first, spare, 1
    while width < count:
        for start in range(0, count, 2 * width):
            left, right = given + start, given + min(start + width, count)
            middle, end = right, given + min(start + 2 * width, count)
            for place in range(merged + start, merged + end - given):
                is_right = right < end
                if is_right and left < middle:
                    is_right = _is_before(work, right, left)
                _copy(work, right if is_right else left, place)
                left, right = left + 1 - is_right, right + is_right
        given, merged, width = merged, given, 2 * width
    for line in range(count if given != first else 0):
        _copy(work, given + line, first + line)


@helper
def _is_before(work: Array, one: int, other: int) -> bool:
    """It has no branch, since the processor would guess half of them wrongly."""
    key, other_key = work[one, RECORD_KEY], work[other, RECORD_KEY]
    is_earlier = work[one, RECORD_TIME] < work[other, RECORD_TIME]
    return bool((key < other_key) | ((key == other_key) & is_earlier))


@helper
def _copy(work: Array, line: int, place: int) -> None:
    for column in range(RECORD_WIDTH):
        work[place, column] = work[line, column]

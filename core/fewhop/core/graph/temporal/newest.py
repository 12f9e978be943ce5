"""How far in time a graph's rows have come: the newest of them, and where `keep` counts from."""

import numpy as np

from fewhop.core.graph.temporal.segments import (
    NUM_RETRACTED_TIMES,
    NUM_TIMES,
    RETRACTED_TIMES,
    TIMES,
)
from fewhop.core.jit import Array, array_at, helper, kernel
from fewhop.core.schema.times import ALWAYS

_STRAY_SHARE = 0.1
"""Up to this share of the rows may be strays, and a gap of this share of `keep` sets them apart."""


@kernel
def newest_time(stack: Array, until: int) -> int:
    """The latest time up to `until` of a row that stands, or ALWAYS if there is none."""
    total = _count_until(stack, until)
    low, high = ALWAYS, until
    while low < high:
        middle = (low + high) >> 1
        if _count_until(stack, middle) == total:
            high = middle
        else:
            low = middle + 1
    return low


def retention_time(times: Array, clock: int, keep: int) -> int:
    """The time from which a compaction counts `keep` back, or ALWAYS if no row is dated by `clock`.

    `times` are those of the rows, in ascending order. It is the latest of them, but for strays:
    rows ahead of the clock, and a few rows that a long gap sets apart from all before them. A
    mistyped year looks like that, and what is dropped cannot be brought back. Where a feed has
    really paused, old rows only stay until enough new ones have come.
    """
    times = times[: np.searchsorted(times, clock, side="right")]
    if not len(times):
        return ALWAYS
    most_strays = max(int(_STRAY_SHARE * len(times)), 1)
    latest = times[-most_strays - 1 :]
    before_gaps = np.flatnonzero(np.diff(latest) > _STRAY_SHARE * keep)
    return int(latest[before_gaps[0]] if len(before_gaps) else latest[-1])


@helper
def _count_until(stack: Array, until: int) -> int:
    """How many dated rows stand whose time is `until` or earlier."""
    count = 0
    for depth in range(len(stack)):
        line = stack[depth]
        added = array_at(line[TIMES], (line[NUM_TIMES],), np.int64)
        retracted = array_at(line[RETRACTED_TIMES], (line[NUM_RETRACTED_TIMES],), np.int64)
        count += _count_sorted(added, until) - _count_sorted(retracted, until)
    return count


@helper
def _count_sorted(times: Array, until: int) -> int:
    low, high = 0, len(times)
    while low < high:
        middle = (low + high) >> 1
        if times[middle] <= until:
            low = middle + 1
        else:
            high = middle
    return low

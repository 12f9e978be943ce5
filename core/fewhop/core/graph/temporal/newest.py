"""How far in time a graph's rows have come: the newest of them, and where `keep` counts from."""

from typing import NamedTuple

import numpy as np

from fewhop.core.graph.temporal.stack import retracted_times_in, times_in
from fewhop.core.jit import Array, helper, kernel
from fewhop.core.schema.times import ALWAYS, DAY

_PAUSE_SHARE_OF_KEEP = 0.1
_PAUSE_USUAL_GAPS = 7
"""A pause is a gap of more than that share of `keep`, and of more than this many usual gaps."""
_RECENT_GAPS = 15
"""The usual gap is the median of the last so many between days that have rows."""


class Lifetimes(NamedTuple):
    """The time of each row whose table has a `keep`, and the last time at which it is kept."""

    starts: Array
    ends: Array


@kernel
def newest_time(stack: Array, until: int) -> int:
    """Return the latest time up to `until` of a row that stands, or ALWAYS if there is none."""
    total = _count_until(stack, until)
    low, high = ALWAYS, until
    while low < high:
        middle = (low + high) >> 1
        if _count_until(stack, middle) == total:
            high = middle
        else:
            low = middle + 1
    return low


def retention_time(times: Array, lifetimes: Lifetimes, clock: int, keep: int) -> int:
    """Return the time from which a compaction counts `keep` back, or ALWAYS if there is none.

    That is the newest of `times` that is not in doubt, since what is dropped cannot be brought
    back. A row ahead of the `clock` is in doubt. So are the rows after a pause, which may have a
    mistyped year, until they have run for `keep` and outnumber the older rows that they expire.

    `times` are those of all dated rows but labels, in any order. `keep` is the shortest there is.
    """
    times = np.sort(times[times <= clock])
    if not len(times):
        return ALWAYS
    newest = int(times[-1])
    resumptions = _resumptions(times, keep)
    if not len(resumptions):
        return newest
    pauses = times[resumptions] - times[resumptions - 1]
    expiring = lifetimes.ends < newest
    starts, ends = np.sort(lifetimes.starts[expiring]), np.sort(lifetimes.ends[expiring])
    for number, resumption in enumerate(resumptions.tolist()):
        paused_at = int(times[resumption - 1])
        older = np.searchsorted(starts, times[resumption])
        expired_anyway = np.searchsorted(ends, paused_at)
        at_stake = older - expired_anyway
        have_run_for = newest - times[resumption] - pauses[number + 1 :].sum()
        if at_stake and (have_run_for < keep or len(times) - resumption <= at_stake):
            return paused_at
    return newest


def _resumptions(times: Array, keep: int) -> Array:
    """Return the index of each of `times`, which ascend, that is the first after a pause.

    Gaps are compared in whole days. So nights and weekends are no pauses, whether or not times have
    an hour, and neither are the gaps of a feed that comes once a month.
    """
    days = times // DAY
    firsts = np.flatnonzero(days[1:] != days[:-1]) + 1
    gaps = days[firsts] - days[firsts - 1]
    is_pause = (gaps > _PAUSE_USUAL_GAPS) & (gaps * DAY > _PAUSE_SHARE_OF_KEEP * keep)
    for index in np.flatnonzero(is_pause).tolist():
        recent = gaps[max(index - _RECENT_GAPS, 0) : index]
        if len(recent) and gaps[index] <= _PAUSE_USUAL_GAPS * np.median(recent):
            is_pause[index] = False
    return np.asarray(firsts[is_pause])


@helper
def _count_until(stack: Array, until: int) -> int:
    """Count the dated rows that stand, and whose time is `until` or earlier."""
    count = 0
    for depth in range(len(stack)):
        count += _count_sorted(times_in(stack, depth), until)
        count -= _count_sorted(retracted_times_in(stack, depth), until)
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

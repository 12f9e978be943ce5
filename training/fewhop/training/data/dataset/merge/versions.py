"""Works out which versions and removals of a table's file the live graph lacks.

A version that says from when it holds is known by its row and that time. A row that does not say
so is compared with the live row as it stands.
"""

from dataclasses import dataclass

import numpy as np

from fewhop.core.graph.data import NO_ROW, TableData
from fewhop.core.jit import Array
from fewhop.core.schema.times import ALWAYS, NEVER


@dataclass(frozen=True, kw_only=True)
class VersionMatch:
    """How each version in the history of a file's table stands to the live history."""

    matches: Array
    """The position of the live version to compare it with, or NO_ROW if it is new."""
    is_known: Array
    """Whether the live graph has or had its row."""
    is_dated: Array
    """Whether it is written with the time from which it holds."""
    is_passed_over: Array
    """Whether it is not to be written, whatever it holds."""
    stays_removed: Array
    """Whether that is because its row has been removed from the live graph."""
    is_removal: Array
    """Whether its row was removed at its `until`, and the live graph lacks that removal."""


def match_versions(live: TableData, data: TableData, keys: Array, *, correct: bool) -> VersionMatch:
    """Compare two histories, given the `keys` that the data's rows have in the live one.

    Only an import that is to `correct` brings a removed row back.
    """
    since, until = data.since, data.until
    last = _last_started(live, keys, np.full(len(data), NEVER))
    is_known = last != NO_ROW
    has_next = np.append(keys[1:] == keys[:-1], False)[: len(data)]
    next_since = np.where(has_next, np.roll(since, -1), NEVER)
    is_dated = (since != ALWAYS) | has_next
    ends_row = until < next_since

    live_since, live_until = np.append(live.since, NEVER), np.append(live.until, ALWAYS)
    same_start = _last_started(live, keys, since)
    matches = np.where(
        is_dated, np.where(live_since[same_start] == since, same_start, NO_ROW), last
    )
    was_removed = is_known & ~is_dated & (live_until[last] != NEVER) & ~ends_row
    stays_removed = was_removed & (not correct or not data.schema.id)
    matches[was_removed] = NO_ROW

    holding = _last_started(live, keys, until)
    start, end = live_since[holding], live_until[holding]
    is_return = (start == until) & (since < until)  # The row came back just as it was removed.
    stands = until < end if data.schema.id else end == NEVER
    will_stand = (matches == NO_ROW) & (end <= since)
    is_outdated = (next_since == since) | (ends_row & ~is_dated)
    return VersionMatch(
        matches=matches,
        is_known=is_known,
        is_dated=is_dated,
        is_passed_over=stays_removed | (is_known & is_outdated),
        stays_removed=stays_removed,
        is_removal=ends_row & (stands | will_stand) & ~is_return,
    )


def _last_started(live: TableData, keys: Array, times: Array) -> Array:
    """Return the position of the last version of each row that starts by a time, or NO_ROW."""
    starts = np.unique(live.since)
    first = live.keys.searchsorted(keys)
    # A row's first position and the rank of a time make one number, by which `live` is sorted.
    own = live.keys.searchsorted(live.keys) * len(starts) + starts.searchsorted(live.since)
    found = own.searchsorted(first * len(starts) + starts.searchsorted(times, "right")) - 1
    is_found = (found >= first) & (np.append(live.keys, np.uint64(0))[found] == keys)
    return np.where(is_found, found, NO_ROW)

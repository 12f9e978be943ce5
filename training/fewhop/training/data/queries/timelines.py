"""Says which version of each row counts at each of some ascending times, called the *moments*.

A stretch of time is a range of positions among the moments, from `first` to before `end`. There are
two ways to read a table. Whether a row is an example goes by what a server held, late rows and all.
Its label goes by what was true when its window ended, whenever the news of that arrived.
"""

from typing import NamedTuple

import numpy as np

from fewhop.core.graph.data import NO_ROW, TableData, find_keys
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.jit import Array
from fewhop.core.schema.times import ALWAYS, NEVER

REMOVED = -2
"""This stands for the version of a row that has been removed. One with none yet has NO_ROW."""


class Timeline(NamedTuple):
    """The stretches of each row in turn, in order of time. None is empty."""

    keys: Array
    versions: Array
    """The position of each stretch's version in the table's history, or REMOVED."""
    first: Array
    end: Array


def as_held(history: TableData, moments: Array, *, from_own_time: bool) -> Timeline:
    """Return the versions that a server held at each moment.

    With `from_own_time`, none counts before the time of its row.
    """
    starts = np.maximum(history.since, history.arrived)
    if from_own_time:
        starts = np.maximum(starts, history.times)
    removals = np.maximum(history.until, history.removal_arrived)
    return _timeline(history.keys, np.arange(len(history)), starts, removals, moments)


def as_true(snapshot: Snapshot, history: TableData, moments: Array, *, ends: bool) -> Timeline:
    """Return the versions that held at each moment, however late they arrived.

    A row's first values stand for the time before them too. Unless rows have `ends`, the last
    values of a removed row stand for the time after it.
    """
    versions = np.flatnonzero(~_is_blank(history))
    keys = history.keys[versions]
    starts = np.where(_is_first(keys), ALWAYS, history.since[versions])
    is_removed = (history.removal_arrived != NEVER) & ends
    if history.schema.id is None and is_removed.any():
        is_removed &= ~_went_with_parent(snapshot, history)
    removals = np.where(is_removed, history.until, NEVER)[versions]
    return _timeline(keys, versions, starts, removals, moments)


class Lookup:
    """Finds the versions that rows have in stretches of time, by their positions in `table`."""

    def __init__(self, table: TableData, timeline: Timeline, states: Array, num_moments: int):
        """Versions that follow each other count as one if they have the same one of `states`."""
        self._stride, self._no_row = num_moments + 1, len(table)
        owners = find_keys(table.keys, timeline.keys)
        # Each row begins with no version, and so does the one that stands for an empty link.
        starts = np.append(np.arange(len(table) + 1), owners) * self._stride
        starts[len(table) + 1 :] += timeline.first
        versions = np.append(np.full(len(table) + 1, NO_ROW), timeline.versions)
        order = np.argsort(starts, kind="stable")
        order = order[np.append(_is_first(starts[order])[1:], True)]
        starts, versions = starts[order], versions[order]
        state = np.append(states, [REMOVED, NO_ROW])[versions]
        is_new = _is_first(starts // self._stride) | _is_first(state)
        self._starts = np.append(starts[is_new], (len(table) + 1) * self._stride)
        self._versions = versions[is_new].astype(np.int32)

    def split(self, rows: Array, first: Array, end: Array) -> tuple[Array, Array, Array, Array]:
        """Cut each stretch wherever its row changes.

        Returns, for each piece, the position of its stretch, its version, its first and its end.
        """
        base = np.where(rows == NO_ROW, self._no_row, rows).astype(np.int64) * self._stride
        low = self._starts.searchsorted(base + first, side="right") - 1
        stretches, pieces = expanded(low, self._starts.searchsorted(base + end))
        base = base[stretches]
        return (
            stretches,
            self._versions[pieces],
            np.maximum(first[stretches], self._starts[pieces] - base).astype(np.int32),
            np.minimum(end[stretches], self._starts[pieces + 1] - base).astype(np.int32),
        )


def expanded(first: Array, end: Array) -> tuple[Array, Array]:
    """List the numbers of some ranges. Returns the position of each one's range, and the number."""
    sizes = end - first
    ranges = np.repeat(np.arange(len(sizes)), sizes)
    return ranges, np.arange(len(ranges)) + (end - np.cumsum(sizes))[ranges]


def _timeline(
    keys: Array, versions: Array, starts: Array, removals: Array, moments: Array
) -> Timeline:
    """Have each version last from its start until its removal, or until a later one starts."""
    removed = np.flatnonzero(removals != NEVER)
    if len(removed):
        keys = np.insert(keys, removed + 1, keys[removed])
        versions = np.insert(versions, removed + 1, REMOVED)
        starts = np.insert(starts, removed + 1, removals[removed])
    is_first = _is_first(keys)
    # A version that was overtaken on its way never counts, so a row's starts must not descend.
    base = np.cumsum(is_first) * (len(moments) + 1)
    first = np.minimum.accumulate((base + moments.searchsorted(starts))[::-1])[::-1] - base
    end = np.where(np.roll(is_first, -1), len(moments), np.roll(first, -1))
    kept = first < end
    return Timeline(keys[kept], *(each[kept].astype(np.int32) for each in (versions, first, end)))


def _is_first(values: Array) -> Array:
    """Return a mask of the values that differ from the one before them."""
    return np.append(True, values[1:] != values[:-1])[: len(values)]


def _is_blank(history: TableData) -> Array:
    """Return a mask of the versions with only an id and a time, which precede a row's first."""
    table, is_first = history.schema, _is_first(history.keys)
    is_blank = is_first & ~np.roll(is_first, -1) & (table.updated is not None)
    if is_blank.any():
        for link in table.links:
            is_blank &= history.links(link) == NO_ROW
        for position in range(len(table.features.columns)):
            is_blank &= np.isnan(history.column(position))
    return np.asarray(is_blank)


def _went_with_parent(snapshot: Snapshot, log: TableData) -> Array:
    """Return a mask of a log's rows that ended because a row which they link to was removed.

    They happened all the same: a customer who bought and then closed the account did buy.
    """
    went = np.zeros(len(log), bool)
    for link, name in log.schema.links.items():
        parents = snapshot.history(name)
        is_removed = parents.removal_arrived != NEVER
        # A key is a hash, so mixed with a time it stands for the pair of them.
        removals = parents.keys[is_removed] ^ parents.until[is_removed].view(np.uint64)
        linked = np.append(snapshot.table(name).keys, np.uint64(0))[log.links(link)]
        went |= np.isin(linked ^ log.until.view(np.uint64), removals)
    return went

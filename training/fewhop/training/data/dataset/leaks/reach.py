"""Finds the version of a row that each example reads, in its own table and in those around it."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from fewhop.core.graph.data import NO_ROW, Examples, TableData, find_keys
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.jit import Array
from fewhop.core.schema.tables import Link
from fewhop.core.schema.times import ALWAYS

NO_KEY = np.uint64(0)
_HOPS = 2
"""Every path of this many links is followed. A table that lies further off gets one path."""


@dataclass(frozen=True, eq=False)
class Reach:
    """The row that each example finds at the end of one path of links.

    Where many rows link to one, the last of them to arrive stands for all.
    """

    history: TableData
    versions: Array
    """The position in `history` of the version that each example reads, or NO_ROW."""
    keys: Array
    """The key of each one's row, which may be only named by a link, or NO_KEY."""
    last_keys: Array
    """The same, with the key of the last row on the way in place of NO_KEY."""
    previous: "Reach | None" = None
    link: Link | None = None
    """The link that leads here from `previous`, in either direction."""

    def read(self, cells: Array) -> Array:
        """Return each example's cell of one of `history`'s columns. With no row, it is infinite."""
        values, found = np.full(len(self.versions), np.inf), self.versions != NO_ROW
        values[found] = cells[self.versions[found]]
        return values

    @property
    def hops(self) -> int:
        return 0 if self.previous is None else self.previous.hops + 1


class Reader:
    """Reads a graph as some of its examples do, each at its own time."""

    def __init__(self, snapshot: Snapshot, examples: Examples, indices: Array) -> None:
        self._snapshot, self._table = snapshot, examples.task.table
        times = examples.seeds.times if examples.task.timed else None
        self.times = np.full(len(indices), ALWAYS) if times is None else times[indices]
        self._own_keys = snapshot.table(self._table).keys[examples.rows[indices]]
        self.history = cache(snapshot.history)
        self.linked_keys = cache(self._linked_keys)

    def reaches(self) -> Iterator[Reach]:
        """Yield the examples' own rows, and then what each path leads to, the shortest first."""
        schema = self._snapshot.schema
        waiting, seen = deque([self._own_rows()]), {self._table}
        while waiting:
            reach = waiting.popleft()
            yield reach
            if schema.plain:  # Its edges have no order, so none of a node's stands for the rest.
                return
            name = reach.history.schema.name
            steps = [(link, link.parent, self._parents) for link in schema.links_out_of(name)]
            steps += [(link, link.child, self._children) for link in schema.links_into(name)]
            for link, table, follow in steps:
                leads_back = link == reach.link and link.child != link.parent
                if not leads_back and (reach.hops < _HOPS or table not in seen):
                    seen.add(table)
                    waiting.append(follow(reach, link))

    def parent_keys(self, reach: Reach, link: Link) -> Array:
        """Return the key that the row of each example links to, or NO_KEY."""
        return _taken(self.linked_keys(link), reach.versions)

    def _linked_keys(self, link: Link) -> Array:
        """Return the key that each version of the link's table links to, or NO_KEY."""
        parents = self._snapshot.table(link.parent)
        return _taken(parents.keys, self.history(link.child).links(link.column))

    def _own_rows(self) -> Reach:
        history, keys = self.history(self._table), self._own_keys
        return Reach(history, self._latest(history, history.keys, keys, is_exempt=True), keys, keys)

    def _parents(self, reach: Reach, link: Link) -> Reach:
        history, keys = self.history(link.parent), self.parent_keys(reach, link)
        versions = self._latest(history, history.keys, keys, is_exempt=reach.previous is None)
        return _after(reach, link, history, versions, keys)

    def _children(self, reach: Reach, link: Link) -> Reach:
        history = self.history(link.child)
        versions = self._latest(history, self.linked_keys(link), reach.keys, is_exempt=False)
        return _after(reach, link, history, versions, _taken(history.keys, versions))

    def _latest(self, history: TableData, owners: Array, wanted: Array, is_exempt: bool) -> Array:
        """Return for each example the last version to start by its time, of those with its owner.

        `owners` has a key for each version, and `wanted` one for each example.
        """
        distinct = np.unique(wanted[wanted != NO_KEY])
        candidates = np.flatnonzero(find_keys(distinct, owners) != NO_ROW)
        starts, ends = _held_spans(history, candidates, is_exempt)
        owner = distinct.searchsorted(owners[candidates])
        order = np.lexsort((history.times[candidates], starts, owner))
        order = order[(starts < ends)[order]]
        if not len(order):
            return np.full(len(wanted), NO_ROW)

        # A time's rank among those of the examples is small enough to share a number with an owner.
        times, wanted_owner = np.unique(self.times), find_keys(distinct, wanted)
        places = owner[order] * (len(times) + 1) + times.searchsorted(starts[order])
        limits = wanted_owner * (len(times) + 1) + times.searchsorted(self.times)
        last = places.searchsorted(limits, side="right") - 1
        found = order[last]
        holds = (last >= 0) & (owner[found] == wanted_owner) & (self.times < ends[found])
        return np.where(holds, candidates[found], NO_ROW)


def _held_spans(history: TableData, versions: Array, is_exempt: bool) -> tuple[Array, Array]:
    """Return from when, and until when, a server would have read each of some `versions`.

    An example does not wait for its own row to arrive, or for those that this links to. So their
    first versions are exempt.
    """
    keys, following = history.keys, np.minimum(versions + 1, len(history) - 1)
    pairs = np.stack([versions, following])
    since, until = history.since[pairs], history.until[versions]
    own_starts = np.maximum(history.times[pairs], since)
    starts, next_starts = np.maximum(own_starts, history.arrived[pairs])
    if is_exempt:
        is_first = (versions == 0) | (keys[versions - 1] != keys[versions])
        starts = np.where(is_first, own_starts[0], starts)
    # Until the next version had arrived, a server went on reading the one before it.
    is_replaced = (keys[following] == keys[versions]) & (since[1] == until)
    return starts, np.where(is_replaced, next_starts, until)


def _after(reach: Reach, link: Link, history: TableData, versions: Array, keys: Array) -> Reach:
    last_keys = np.where(keys == NO_KEY, reach.last_keys, keys)
    return Reach(history, versions, keys, last_keys, previous=reach, link=link)


def _taken(keys: Array, positions: Array) -> Array:
    """Return the keys at `positions`, and NO_KEY for NO_ROW."""
    if not len(keys):
        return np.full(len(positions), NO_KEY)
    return np.where(positions == NO_ROW, NO_KEY, keys[positions])

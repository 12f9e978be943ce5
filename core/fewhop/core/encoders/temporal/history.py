"""Summaries of a row's past as of a time, from a bounded number of rows whatever its degree."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np
from pydantic import Field

from fewhop.core.encoders.base import Inputs
from fewhop.core.encoders.scaling import Scaling
from fewhop.core.encoders.temporal.base import TableEncoder
from fewhop.core.encoders.temporal.summaries import (
    ALL,
    BRIEF,
    CHILD,
    NUMBERS,
    PARENT,
    TINY,
    WIDE,
    Past,
    When,
    add_children,
    add_row,
    age,
    counted,
    known_row,
    link_of,
    most_inputs,
    open_children,
    past_of,
    read_row,
)
from fewhop.core.graph.temporal.as_of import count_since, earliest, take_latest
from fewhop.core.graph.temporal.segments import KEY, TIME, field
from fewhop.core.graph.temporal.tables import Tables
from fewhop.core.graph.temporal.view import TableView
from fewhop.core.graph.view import GraphView
from fewhop.core.jit import Array, helper, inlined, kernel

ROWS, LATEST = 32, 3
"""How many rows of a relation its means are over, and how many are summarised themselves."""
SHARED, SIBLINGS, PEERS = 4, 16, 16
"""Peers are sought on this many linked rows, among this many rows that link to each."""
_WINDOWS = 1 / 512, 1 / 32, 1 / 4, 1.0, 3.0, 12.0
_QUICK, _SLOW = 0.6, 0.93
_RUN = 256
_NOBODY = np.zeros((1, 2), np.int64)


class HistoryEncoder(TableEncoder):
    """Gives `history`, which is, for a row of the labelled table:

    - its own age and inputs;
    - for each relation into it, the labels among them: counts in several windows, the ages of the
      first and the latest row, and two means, the least and the most of the latest rows' inputs;
    - for the latest three of those, a summary of what links to them, and of each other row that
      they link to: a payment's payee. The same for each row that it links to itself;
    - for each such link, the inputs and the known labels of its peers, which share a linked row.

    Where that table has many inputs, such as tags or a text, `pooled` values come first: all of
    them, of the row and of each link's peers, added up and scaled to length 1.
    """

    name: ClassVar[str] = "history"
    version: ClassVar[int] = 1
    bounded: ClassVar[bool] = True

    unit: int = Field(ge=1)
    """In microseconds. Windows and ages are measured by it."""
    width: int = Field(ge=1)
    pooled: int = Field(default=0, ge=0)

    @classmethod
    def fitted(cls, unit: int, view: GraphView, scaling: Scaling) -> "HistoryEncoder":
        tables = view.as_layout(TableView).storage
        most = (len(tables.schema.relations) + 1) ** 2 * most_inputs(tables, scaling)
        room = np.zeros((1, most), np.float32)
        own = past_of(tables, scaling)[1][tables.schema.entity_table]
        pooled = int(own[ALL]) if own[ALL] > own[BRIEF] else 0
        return cls(
            unit=unit, width=_summarised(tables, _NOBODY, unit, scaling, room), pooled=pooled
        )

    def encode_rows(self, tables: Tables, seeds: Array, scaling: Scaling) -> Iterator[Inputs]:
        for start in range(0, len(seeds), _RUN):
            run = seeds[start : start + _RUN]
            history = np.zeros((len(run), self.width), np.float32)
            _summarised(tables, run, self.unit, scaling, history)
            yield {"history": history}


def _summarised(tables: Tables, seeds: Array, unit: int, scaling: Scaling, out: Array) -> int:
    work = np.empty(ROWS + SHARED + SIBLINGS + PEERS, np.int64)
    return _encode(past_of(tables, scaling), seeds, unit, work, out)


@kernel
def _encode(fields: tuple[Array, ...], seeds: Array, unit: int, work: Array, history: Array) -> int:
    past, at = Past(*fields), 0
    relations = past.relations
    table = relations[-1, PARENT]
    for seed in range(len(seeds)):
        key, out = seeds[seed, 0], history[seed]
        when = seeds[seed, 1], unit, key
        own = known_row(past, key, table, when)
        pooled = _pooled(past)
        at = add_row(past, own, table, past.tables[table, ALL], when, 1.0, out, pooled)
        _add_direction(out[pooled + 2 :], 1.0, out[:pooled], 0.0)
        for relation in range(len(relations)):
            if relations[relation, CHILD] == table:
                work[0] = own
                at = _add_linked(past, work[:1], -1, relation, when, work[ROWS:], out, at)
            if relations[relation, PARENT] != table:
                continue
            child = relations[relation, CHILD]
            count, at = _add_relation(past, key, relation, when, work[:ROWS], out, at)
            end = add_children(past, 0, child, when, 0.0, out, at)
            for rank in range(min(count, LATEST) if end > at else 0):
                latest = field(past.stack, work[rank], KEY)
                add_children(past, latest, child, when, _share(rank, count), out, at)
            at = end
            for other in range(len(relations)):
                if relations[other, CHILD] == child and other != relation:
                    at = _add_linked(
                        past, work[:count], relation, other, when, work[ROWS:], out, at
                    )
        _add_direction(out[:pooled], 1.0, out[:pooled], 0.0)
    return at


@inlined
def _pooled(past: Past) -> int:
    own = past.tables[past.relations[-1, PARENT]]
    return int(own[ALL]) if own[ALL] > own[BRIEF] else 0


@helper
def _add_direction(values: Array, length: float, out: Array, kept: float) -> None:
    """Make `out` the share `kept` of itself, plus as many of `values`, scaled to `length`."""
    squares = 1e-12
    for index in range(len(out)):
        squares += values[index] ** 2
    factor = length / np.sqrt(squares)
    for index in range(len(out)):
        out[index] = kept * out[index] + factor * values[index]


@inlined
def _share(rank: int, count: int) -> float:
    """Each of the latest few counts twice as much as the one before it."""
    return 0.5 ** (rank + 1) / (1 - 0.5 ** min(count, LATEST))


@helper
def _add_relation(
    past: Past, key: int, relation: int, when: When, latest: Array, out: Array, at: int
) -> tuple[int, int]:
    """Also fills `latest`, and returns how many it holds."""
    child = past.relations[relation, CHILD]
    wide, brief = past.tables[child, WIDE] + 1, past.tables[child, BRIEF] + 1
    numbers = past.tables[child, NUMBERS]
    slow = at + 3 + len(_WINDOWS)
    quick, least = slow + wide, slow + wide + brief
    count = open_children(past, key, relation, when)
    if count:
        out[at], out[at + 1] = counted(count), age(earliest(past.stack, past.cursor, when[0]), when)
        for index, window in enumerate(_WINDOWS):
            since = when[0] - int(window * when[1])
            out[at + 3 + index] = counted(count_since(past.stack, past.cursor, since))
        count = take_latest(past.stack, past.cursor, latest)
        slowly, quickly = (1 - _SLOW) / (1 - _SLOW**count), (1 - _QUICK) / (1 - _QUICK**count)
        for rank in range(count):
            read_row(past, latest[rank], child, wide - 1, when)
            out[at + 2] += (2 - past.row[0]) * (rank == 0)
            for index in range(wide):
                out[slow + index] += slowly * past.row[index]
            for index in range(brief):
                out[quick + index] += quickly * past.row[index]
            for index in range(numbers):
                value, low, high = past.row[index + 1], least + index, least + numbers + index
                out[low] = min(out[low], value) if rank else value
                out[high] = max(out[high], value) if rank else value
            slowly, quickly = slowly * _SLOW, quickly * _QUICK
    return count, least + 2 * numbers


@helper
def _add_linked(
    past: Past, rows: Array, back: int, link: int, when: When, work: Array, out: Array, at: int
) -> int:
    """What the latest `rows` name in the column `link`, and the peers that share it. `back` leads
    from such a row to the labelled table, or is -1 where it is a row of that table."""
    parent = past.relations[link, PARENT]
    inputs, end = past.tables[parent, WIDE if back < 0 else TINY], at
    for rank in range(max(min(len(rows), LATEST), 1)):
        key = link_of(past, rows[rank], link) if len(rows) else 0
        handle, share = known_row(past, key, parent, when), _share(rank, max(len(rows), 1))
        end = add_row(past, handle, parent, inputs, when, share, out, at)
        end = add_children(past, key, parent, when, share, out, end)
    shared = 0
    for row in rows:
        key = link_of(past, row, link)
        if shared < SHARED and key and not _among(key, work[:shared]):
            work[shared], shared = key, shared + 1
    return _add_peers(past, work[:shared], back, link, when, work[SHARED:], out, end)


@helper
def _add_peers(
    past: Past, shared: Array, back: int, link: int, when: When, work: Array, out: Array, at: int
) -> int:
    """A peer counts for less the more rows link to what it shares."""
    labels, table = len(past.relations) - 1, past.relations[-1, PARENT]
    wide, classes = int(past.tables[table, BRIEF]), int(past.tables[-1, BRIEF])
    siblings, peers, found = work[:SIBLINGS], work[SIBLINGS:], 0
    means, shares = at + 4, at + 7 + wide
    total, labelled, sums = 0.0, 0.0, past.row[len(past.row) // 2 :][: _pooled(past)]
    for index in range(len(sums)):
        sums[index] = 0
    for key in shared:
        count = open_children(past, key, link, when)
        if count == 0:
            continue
        weight, room = 1 / np.log2(2.0 + count), found + PEERS // len(shared)
        out[at] = max(out[at], counted(count))
        for index in range(len(sums)):  # the row itself is among them, so a lone peer counts half
            sums[index] += weight * out[len(sums) + 2 + index]
        for sibling in siblings[: take_latest(past.stack, past.cursor, siblings)]:
            peer = field(past.stack, sibling, KEY) if back < 0 else link_of(past, sibling, back)
            if found == room or peer == 0 or peer == when[2] or _among(peer, peers[:found]):
                continue
            peers[found], found, total = peer, found + 1, total + weight
            out[at + 2] = max(out[at + 2], 2 - age(field(past.stack, sibling, TIME), when))
            out[means] += weight * age(field(past.stack, sibling, TIME), when)
            handle = known_row(past, peer, table, when)
            add_row(past, handle, table, wide, when, weight, out, means + 1)
            if len(sums) and handle >= 0:
                read_row(past, handle, table, len(sums), when)
                for index in range(len(sums)):
                    sums[index] += weight * past.row[index + 1]
            if open_children(past, peer, labels, when):
                take_latest(past.stack, past.cursor, past.handles[:1])
                read_row(past, past.handles[0], len(past.tables) - 1, classes, when)
                for index in range(classes):
                    value, most = past.row[index + 1], shares + classes + index
                    out[shares + index] += weight * value
                    out[most] = max(out[most], value) if labelled else value
                labelled += weight
    _add_direction(sums, 1.0, out[: len(sums)], 1.0)
    if found:
        out[at + 1], out[at + 3] = counted(found), labelled / total
        for index in range(means, shares):
            out[index] /= total
        for index in range(shares, shares + classes if labelled else shares):
            out[index] /= labelled
    return shares + 2 * classes


@inlined
def _among(key: int, keys: Array) -> bool:
    found = False
    for other in keys:
        found |= other == key
    return found

"""Summaries of a row's past as of a time, from a bounded number of rows whatever its degree."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from fewhop.core.encoders.base import Inputs
from fewhop.core.encoders.scaling import Scaling
from fewhop.core.encoders.temporal.base import TableEncoder
from fewhop.core.encoders.temporal.plan import (
    CHILD,
    NUM_BRIEF,
    NUM_INPUTS,
    NUM_NUMBERS,
    NUM_TINY,
    NUM_WIDE,
    PARENT,
    plan_for,
)
from fewhop.core.encoders.temporal.reach import Reach
from fewhop.core.encoders.temporal.summaries import (
    AGE,
    INPUTS,
    ROW_INPUTS,
    Past,
    PastFields,
    Seed,
    add_children,
    add_row,
    age,
    entity_table,
    freshness,
    known_row,
    label_relation,
    label_table,
    link_of,
    log_count,
    no_seed,
    open_children,
    past_of,
    read_row,
    seed_of,
)
from fewhop.core.graph.temporal.as_of import count_since, earliest, take_latest
from fewhop.core.graph.temporal.packed import KEY, NO_KEY, TIME
from fewhop.core.graph.temporal.stack import NO_HANDLE, field
from fewhop.core.graph.temporal.stored_schema import StoredSchema
from fewhop.core.graph.temporal.view import TableView
from fewhop.core.graph.view import GraphView
from fewhop.core.jit import Array, helper, inlined, kernel

_WINDOWS = 1 / 512, 1 / 32, 1 / 4, 1.0, 3.0, 12.0
"""The lengths of the windows, in units."""
_SLOW_DECAY, _QUICK_DECAY = 0.93, 0.6
_MEAN_ROWS = 32
"""The means of a relation are over this many of its latest rows."""
_FOLLOWED_ROWS = 3
"""The links and the children of this many of its latest rows are summarised."""
_MOST_SHARED, _MOST_SIBLINGS, _MOST_PEERS = 4, 16, 16
"""Peers are sought on so many shared rows, among so many rows that link to each, up to so many."""
_NO_RELATION = -1

_COUNT, _FIRST_AGE, _FRESHNESS, _WINDOW_COUNTS = range(4)
"""A relation block starts with these positions."""
_CROWD, _PEER_COUNT, _PEER_FRESHNESS, _LABELLED_SHARE, _SHARING_AGE, _PEER_ROW = range(6)
"""A peers block starts with these."""


class HistoryEncoder(TableEncoder):
    """Gives `history` [seeds, width]: point-in-time aggregates, as a feature store would hold them.

    The module `summaries` defines age, freshness and log_count, the row block and the children
    block. A table's wide, brief and tiny inputs are its first 2,048, 40 and 10, and its numbers are
    the first 16 at most. A seed is a row of the entity table, and its `history` has, in this order:

    1. `pooled` values, where that table has more than 40 inputs, as tags or a text give it. They
       are the sum of the seed's inputs and of each peers block's, each of these scaled to length 1,
       and the sum too. A peers block's are the weighted sum of its peers' inputs and the seed's.
    2. The seed's row block, with all of its inputs.
    3. For each relation, in the order of the tables and of their links, with the labels last:

       a. If it leads out of the entity table, a link block for the seed, with wide inputs.
       b. If it leads into the entity table, as payments do to their payer:
          - a relation block;
          - the children block of its latest 3 rows, which count 4:2:1, as for refunds of payments;
          - for each other link of those rows, as to a payee, a link block with tiny inputs.

    A *relation block* is about the rows that link to the seed. Its means, least and most are over
    the latest 32. In a mean, each row counts 0.93 (slow) or 0.6 (quick) times as much as the next.

        0            the log_count of the rows
        1            the age of the first
        2            the freshness of the latest
        3 to 8       the log_count of those within 1/512, 1/32, 1/4, 1, 3 and 12 units
        1 + wide     the slow mean of their age, and of each wide input
        1 + brief    the quick mean of their age, and of each brief input
        numbers      the least of each number
        numbers      the most of each number

    A *link block* is about what the latest 3 rows link to, again at 4:2:1, or the seed itself. It
    has the row block of the linked row, then its children block, and then a peers block.

    A *peers block* is about the other rows of the entity table that share a linked row, as accounts
    share a device. It reads the latest 4 shared rows, and up to 16 peers. In its means, a peer
    counts 1/log2(2 + n), where n rows link to what it shares, as in Adamic and Adar's index.

        0            the log_count of the largest such n
        1            the log_count of the peers
        2            the freshness of the latest row by which a peer shares one
        3            the share of the peers that have a known label
        4            the mean age of the rows by which they share one
        2 + brief    the mean of their row blocks, with brief inputs
        classes      the mean of each brief input of their latest labels, such as a class's flag
        classes      the most of each
    """

    name: ClassVar[str] = "history"
    version: ClassVar[int] = 1

    width: int = Field(ge=1)
    pooled: int = Field(default=0, ge=0)

    @classmethod
    def fitted(cls, unit: int, view: GraphView, scaling: Scaling) -> "HistoryEncoder":
        """Return the encoder whose width suits the view's tables and the inputs of `scaling`."""
        tables = view.as_layout(TableView).storage
        reach = Reach.of(tables.schema)
        past = past_of(tables, plan_for(tables, scaling, reach))
        width, pooled = history_width(past), _count_pooled(past)
        return cls(unit=unit, tables=reach.tables, links=reach.links, width=width, pooled=pooled)

    def _inputs(self, past: PastFields, seeds: Array) -> Inputs:
        return {"history": history_of(past, seeds, self.unit, self.width)}

    def _fits(self, schema: StoredSchema, past: PastFields) -> bool:
        return self.width == history_width(past)


def history_of(past: PastFields, seeds: Array, unit: int, width: int) -> Array:
    """Return the `history` of `seeds` as float32 [seeds, width], which must be `history_width`."""
    history = np.zeros((len(seeds), width), np.float32)
    _encode(past, seeds, unit, _new_work(), history)
    return history


def history_width(past: PastFields) -> int:
    """Return how many positions `history` has for these tables and inputs."""
    # For no row, only the pooled values and the seed's own row block are read or written.
    room = np.zeros((1, 2 * _count_pooled(past) + ROW_INPUTS), np.float32)
    return _encode(past, no_seed(), 1, _new_work(), room)


def _new_work() -> Array:
    """Return room for the latest rows' handles, the shared keys, the siblings and the peers."""
    return np.empty(_MEAN_ROWS + _MOST_SHARED + _MOST_SIBLINGS + _MOST_PEERS, np.int64)


@kernel
def _count_pooled(fields: PastFields) -> int:
    return _num_pooled(Past(*fields))


@kernel
def _encode(fields: PastFields, seeds: Array, unit: int, work: Array, history: Array) -> int:
    """Add each seed's blocks to its line of `history`, and return how wide they are together."""
    past, offset = Past(*fields), 0
    relations, table, pooled = past.relations, entity_table(past), _num_pooled(past)
    latest, peer_work = work[:_MEAN_ROWS], work[_MEAN_ROWS:]
    for index in range(len(seeds)):
        seed, out = seed_of(past, seeds, index, unit), history[index]
        own = known_row(past, seed.key, table, seed)
        offset = add_row(past, own, table, past.tables[table, NUM_INPUTS], seed, 1.0, out, pooled)
        _add_unit_vector(out[pooled + ROW_INPUTS :], out[:pooled], 0.0)
        for relation in range(len(relations)):
            child = relations[relation, CHILD]
            if child == table:
                latest[0] = own
                offset = _add_link(
                    past, latest[:1], _NO_RELATION, relation, seed, peer_work, out, offset
                )
            if relations[relation, PARENT] != table:
                continue
            taken, offset = _add_relation(past, relation, seed, latest, out, offset)
            offset = _add_their_children(past, latest[:taken], child, seed, out, offset)
            for link in range(len(relations)):
                if relations[link, CHILD] == child and link != relation:
                    offset = _add_link(
                        past, latest[:taken], relation, link, seed, peer_work, out, offset
                    )
        _add_unit_vector(out[:pooled], out[:pooled], 0.0)
    return offset


@helper
def _add_relation(
    past: Past, relation: int, seed: Seed, latest: Array, out: Array, offset: int
) -> tuple[int, int]:
    """Add a relation block, and leave the handles of its latest rows in `latest`.

    Returns how many those are, and the offset after the block.
    """
    child = past.relations[relation, CHILD]
    num_wide, num_brief = past.tables[child, NUM_WIDE], past.tables[child, NUM_BRIEF]
    num_numbers = past.tables[child, NUM_NUMBERS]
    slow_means = offset + _WINDOW_COUNTS + len(_WINDOWS)
    quick_means = slow_means + INPUTS + num_wide
    least = quick_means + INPUTS + num_brief
    most = least + num_numbers
    end = most + num_numbers
    count = open_children(past, seed.key, relation, seed)
    if count == 0:
        return 0, end

    out[offset + _COUNT] = log_count(count)
    out[offset + _FIRST_AGE] = age(earliest(past.stack, past.cursor, seed.time), seed)
    for index, window in enumerate(_WINDOWS):
        in_window = count_since(past.stack, past.cursor, seed.time - int(window * seed.unit))
        out[offset + _WINDOW_COUNTS + index] = log_count(in_window)

    taken = take_latest(past.stack, past.cursor, latest)
    slow_share = (1 - _SLOW_DECAY) / (1 - _SLOW_DECAY**taken)
    quick_share = (1 - _QUICK_DECAY) / (1 - _QUICK_DECAY**taken)
    for rank in range(taken):
        read_row(past, latest[rank], child, num_wide, seed)
        if rank == 0:
            out[offset + _FRESHNESS] = freshness(past.row[AGE])
        for index in range(INPUTS + num_wide):
            out[slow_means + index] += slow_share * past.row[index]
        for index in range(INPUTS + num_brief):
            out[quick_means + index] += quick_share * past.row[index]
        for index in range(num_numbers):
            value = past.row[INPUTS + index]
            out[least + index] = min(out[least + index], value) if rank else value
            out[most + index] = max(out[most + index], value) if rank else value
        slow_share, quick_share = slow_share * _SLOW_DECAY, quick_share * _QUICK_DECAY
    return taken, end


@inlined
def _add_their_children(
    past: Past, rows: Array, table: int, seed: Seed, out: Array, offset: int
) -> int:
    """Add the weighted mean of the children blocks of the first few `rows`, which are handles."""
    end = add_children(past, NO_KEY, table, seed, 0.0, out, offset)  # This only measures.
    if end > offset:
        for rank in range(min(len(rows), _FOLLOWED_ROWS)):
            key, share = field(past.stack, rows[rank], KEY), _share(rank, len(rows))
            add_children(past, key, table, seed, share, out, offset)
    return end


@helper
def _add_link(
    past: Past, rows: Array, back: int, link: int, seed: Seed, work: Array, out: Array, offset: int
) -> int:
    """Add a link block for what `rows` link to in the relation `link`.

    `rows` are handles, the latest first. The relation `back` leads from them to the entity table.
    It is _NO_RELATION where the one row is the seed's own.
    """
    parent = past.relations[link, PARENT]
    num_inputs = past.tables[parent, NUM_WIDE if back == _NO_RELATION else NUM_TINY]
    count, end = max(len(rows), 1), offset  # With no rows, one turn on no key measures the blocks.
    for rank in range(min(count, _FOLLOWED_ROWS)):
        key = link_of(past, rows[rank], link) if len(rows) else NO_KEY
        handle, share = known_row(past, key, parent, seed), _share(rank, count)
        end = add_row(past, handle, parent, num_inputs, seed, share, out, offset)
        end = add_children(past, key, parent, seed, share, out, end)

    shared, num_shared = work[:_MOST_SHARED], 0
    for row in rows:
        key = link_of(past, row, link)
        if num_shared < _MOST_SHARED and key != NO_KEY and not _among(key, shared[:num_shared]):
            shared[num_shared] = key
            num_shared += 1
    return _add_peers(past, shared[:num_shared], back, link, seed, work[_MOST_SHARED:], out, end)


@helper
def _add_peers(
    past: Past,
    shared: Array,
    back: int,
    link: int,
    seed: Seed,
    work: Array,
    out: Array,
    offset: int,
) -> int:
    """Add a peers block, and add the peers' inputs to the pooled values at the start of `out`.

    `shared` has the keys that the seed's rows link to. A sibling is a row that links to one of them
    too. Its peer is the row that it leads to by `back`, or with _NO_RELATION the sibling itself.
    """
    table, pooled = entity_table(past), _num_pooled(past)
    num_brief = past.tables[table, NUM_BRIEF]
    num_classes: int = past.tables[label_table(past), NUM_BRIEF]
    label_means: int = offset + _PEER_ROW + ROW_INPUTS + num_brief
    label_most = label_means + num_classes
    siblings, peers = work[:_MOST_SIBLINGS], work[_MOST_SIBLINGS:]
    input_sums = past.row[len(past.row) // 2 :][:pooled]
    for index in range(pooled):
        input_sums[index] = 0
    num_peers, total_weight, labelled_weight = 0, 0.0, 0.0

    for key in shared:
        crowd = open_children(past, key, link, seed)
        if crowd == 0:
            continue
        weight = 1 / np.log2(2.0 + crowd)
        peer_limit = num_peers + _MOST_PEERS // len(shared)
        out[offset + _CROWD] = max(out[offset + _CROWD], log_count(crowd))
        for index in range(pooled):  # The seed is among them, so a lone peer counts half.
            input_sums[index] += weight * out[pooled + ROW_INPUTS + index]
        num_siblings = take_latest(past.stack, past.cursor, siblings)
        for sibling in siblings[:num_siblings]:
            if back == _NO_RELATION:
                peer = field(past.stack, sibling, KEY)
            else:
                peer = link_of(past, sibling, back)
            if num_peers == peer_limit:
                break
            if peer in (NO_KEY, seed.key) or _among(peer, peers[:num_peers]):
                continue
            peers[num_peers] = peer
            num_peers, total_weight = num_peers + 1, total_weight + weight

            sharing_age = age(field(past.stack, sibling, TIME), seed)
            freshest = max(out[offset + _PEER_FRESHNESS], freshness(sharing_age))
            out[offset + _PEER_FRESHNESS] = freshest
            out[offset + _SHARING_AGE] += weight * sharing_age
            handle = known_row(past, peer, table, seed)
            add_row(past, handle, table, num_brief, seed, weight, out, offset + _PEER_ROW)
            if pooled and handle != NO_HANDLE:
                read_row(past, handle, table, pooled, seed)
                for index in range(pooled):
                    input_sums[index] += weight * past.row[INPUTS + index]

            if open_children(past, peer, label_relation(past), seed):
                take_latest(past.stack, past.cursor, past.handles[:1])
                read_row(past, past.handles[0], label_table(past), num_classes, seed)
                for index in range(num_classes):
                    value, most = past.row[INPUTS + index], label_most + index
                    out[label_means + index] += weight * value
                    out[most] = max(out[most], value) if labelled_weight else value
                labelled_weight += weight

    _add_unit_vector(input_sums, out[:pooled], 1.0)
    if num_peers:
        out[offset + _PEER_COUNT] = log_count(num_peers)
        out[offset + _LABELLED_SHARE] = labelled_weight / total_weight
        for position in range(offset + _SHARING_AGE, label_means):
            out[position] /= total_weight
    if labelled_weight:
        for position in range(label_means, label_most):
            out[position] /= labelled_weight
    return label_most + num_classes


@inlined
def _num_pooled(past: Past) -> int:
    """Return how many inputs the entity table has, or 0 if a brief summary takes them all."""
    own = past.tables[entity_table(past)]
    return int(own[NUM_INPUTS]) if own[NUM_INPUTS] > own[NUM_BRIEF] else 0


@helper
def _add_unit_vector(values: Array, out: Array, kept: float) -> None:
    """Set `out` to kept·out + v/|v|, where v is as many of `values` as `out` is long."""
    squares = 1e-12
    for index in range(len(out)):
        squares += values[index] ** 2
    factor = 1.0 / np.sqrt(squares)
    for index in range(len(out)):
        out[index] = kept * out[index] + factor * values[index]


@inlined
def _share(rank: int, count: int) -> float:
    """Return the weight of one of the latest few of `count` rows. Each has twice the next one's."""
    return 0.5 ** (rank + 1) / (1 - 0.5 ** min(count, _FOLLOWED_ROWS))


@inlined
def _among(key: int, keys: Array) -> bool:
    found = False
    for other in keys:
        found |= other == key
    return found

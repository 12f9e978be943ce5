"""The one kernel that computes any plan's features, in training and in serving alike."""

from typing import NamedTuple

import numpy as np

from fewhop.core.encoders.temporal.features import program as op
from fewhop.core.encoders.temporal.features.definitions import MOST_LATEST
from fewhop.core.encoders.temporal.features.index import (
    DATE,
    NO_INDEX,
    NO_RECORDS,
    TERM_KIND,
    TERM_OPERAND,
    TERM_UNIT,
    header_address,
    header_at,
    index_exempt,
    lists_of,
    term_of,
)
from fewhop.core.encoders.temporal.features.joins import ABSENT, FIRST_TERM, NUM_TERMS, group_key
from fewhop.core.encoders.temporal.features.program import Program
from fewhop.core.encoders.temporal.features.windows import (
    COUNT,
    REACHED,
    earliest_time,
    new_window,
    open_window,
    reach_rows,
    reach_time,
)
from fewhop.core.encoders.temporal.pairs import SEED_ITEM, Pairs
from fewhop.core.encoders.temporal.plan import FOREVER, HIDDEN, NUM_INPUTS
from fewhop.core.encoders.temporal.summaries import (
    INPUTS,
    Past,
    PastFields,
    Seed,
    known_row,
    link_of,
    open_children,
    read_row,
    seed_of,
)
from fewhop.core.graph.data import Seeds
from fewhop.core.graph.temporal.as_of import take_latest
from fewhop.core.graph.temporal.packed import KEY, NO_KEY, TIME
from fewhop.core.graph.temporal.stack import NO_HANDLE, expect, field, values_of
from fewhop.core.graph.temporal.tables import SEED_KEY, SEED_TIME, Tables
from fewhop.core.jit import Array, helper, inlined, kernel
from fewhop.core.schema.times import ALWAYS, DAY, FIRST_TIME, NEVER, YEAR_2020

_ANCHOR_KEY, _ANCHOR_HANDLE = range(2)
_FIRST_WEEKDAY = 3
"""Weekdays count from 0 for Monday, and 1970 began on a Thursday."""
_YEAR, _FOUR_YEARS, _CENTURY, _FOUR_CENTURIES = 365, 1_461, 36_524, 146_097
"""These are in days. The last of four years is a day longer, as is the last of four centuries."""
_USUAL_EXEMPT = 256
"""At first there is room for so many records of late rows in each source."""


class _Room(NamedTuple):
    """The arrays in which one thread works."""

    anchors: Array
    """The key and the handle of each route's anchors."""
    num_anchors: Array
    """How many anchors each route has for the present seed."""
    handles: Array
    totals: Array
    latest_totals: Array
    """The totals of the latest rows alone."""
    found: Array
    """For each feature, how many anchors have had a value."""


def seed_matrix(seeds: Seeds) -> Array:
    """Return seeds as kernels take them, with the column SEED_ITEM only where they are pairs."""
    assert seeds.times is not None
    matrix = np.empty((len(seeds), SEED_ITEM + isinstance(seeds, Pairs)), np.int64)
    matrix[:, SEED_KEY], matrix[:, SEED_TIME] = seeds.nodes, seeds.times
    if isinstance(seeds, Pairs):
        matrix[:, SEED_ITEM] = seeds.items
    return matrix


def compute(
    program: Program,
    tables: Tables,
    past: PastFields,
    seeds: Array,
    walks: Array | None = None,
    most_exempt: int = _USUAL_EXEMPT,
) -> Array:
    """Return the features of a `seed_matrix` as float32 [seeds, features]. A missing one is NaN.

    Pairs come with their `walks`.
    """
    indexes, records, exempt_index = program.indexes.addresses(tables), NO_RECORDS, NO_INDEX
    if tables.exempt_links:
        records, exempt_index = program.indexes.room_for_exempt(most_exempt)
        indexes = np.append(indexes, exempt_index.ctypes.data)
    num_features = len(program.features) + program.of_walks.shape[1]
    room = 2 * program.num_anchors + len(program.routes) + 4 * len(program.terms) + num_features
    out = np.empty((len(seeds), num_features), np.float32)
    too_many = _compute(
        past,
        (program.routes, program.groups, program.features, program.sources, program.terms),
        (indexes, new_window(len(indexes)), records, exempt_index),
        seeds,
        program.num_anchors,
        np.empty(room + max(MOST_LATEST, tables.exempt_links) + 1, np.int64),
        out,
    )
    if too_many:
        return compute(program, tables, past, seeds, walks, 2 * too_many)
    if walks is not None:
        out[:, program.of_walks[0]] = walks[:, program.of_walks[1]]
    return out


@kernel
def _compute(
    fields: PastFields,
    program: tuple[Array, ...],
    of_indexes: tuple[Array, ...],
    seeds: Array,
    most_anchors: int,
    work: Array,
    out: Array,
) -> int:
    """Fill in `out` and return 0, or stop with what `index_exempt` has returned.

    Where the pairs of one row follow each other, the row's own features are computed only once.
    """
    past = Past(*fields)
    routes, groups, features, sources, terms = program
    indexes, window, records, exempt_index = of_indexes
    room = _divided(work, most_anchors, len(routes), len(terms), out.shape[1])
    if seeds.shape[1] > SEED_ITEM:
        _expect_pairs(groups, indexes[len(past.stack) - 1], seeds)
    for number in range(len(seeds)):
        seed, values = seed_of(past, seeds, number, 1), out[number]
        item = seeds[number, SEED_ITEM] if seeds.shape[1] > SEED_ITEM else NO_KEY
        is_same_row = number > 0 and seed.key == seeds[number - 1, SEED_KEY]
        is_same_row = is_same_row and seed.time == seeds[number - 1, SEED_TIME]
        if len(exempt_index) and not is_same_row:
            cursor, handles = past.cursor, room.handles
            too_many = index_exempt(
                past.stack, sources, terms, cursor, seed.time, handles, records, exempt_index
            )
            if too_many:
                return too_many
        _walk(past, routes, seed, item, is_same_row, room)
        for output in range(len(values)):
            values[output] = out[number - 1, output] if is_same_row else np.nan
        start = 0
        for line in range(len(groups)):
            group = groups[line]
            own, start = features[start : group[op.GROUP_END]], group[op.GROUP_END]
            route, kind = group[op.GROUP_ROUTE], group[op.GROUP_KIND]
            if is_same_row and not routes[route, op.OF_ITEM]:
                continue
            for own_line in range(len(own)):
                output = own[own_line, op.OUTPUT]
                values[output], room.found[output] = np.nan, 0
            first = routes[route, op.FIRST_ANCHOR]
            for anchor in range(first, first + room.num_anchors[route]):
                key = room.anchors[2 * anchor + _ANCHOR_KEY]
                handle = room.anchors[2 * anchor + _ANCHOR_HANDLE]
                if kind == op.OF_ROW:
                    table = routes[route, op.ROUTE_TABLE]
                    _measure_row(past, handle, table, own, terms, seed, room.found, values)
                elif kind == op.OF_DISTINCT:
                    _count_distinct(past, key, group, own, seed, room, values)
                else:
                    source, since = group[op.GROUP_SOURCE], _since(group[op.GROUP_KEEP], seed.time)
                    if kind == op.OF_LABELS and key == seed.key:
                        since = max(since, ALWAYS + 1)  # With no time, a label is always known.
                    key = _key_of_group(past, group, key, handle, seed)
                    if key < 0:
                        continue
                    totals = room.totals[: 2 * sources[source, NUM_TERMS]]
                    open_window(indexes, source, key, since, seed.time, window, totals)
                    first_term = sources[source, FIRST_TERM]
                    _measure_window(window, own, terms, first_term, seed.time, totals, room, values)
    return 0


@helper
def _expect_pairs(groups: Array, index: int, seeds: Array) -> None:
    """Ask the cache for the list of each pair in the lowest segment's index."""
    for group in groups:
        if group[op.GROUP_KIND] == op.OF_BOTH:
            lists = lists_of(header_at(header_address(index, group[op.GROUP_SOURCE])))
            for number in range(len(seeds)):
                expect(lists, group_key(seeds[number, SEED_KEY], seeds[number, SEED_ITEM]))


@inlined
def _divided(work: Array, anchors: int, routes: int, terms: int, features: int) -> _Room:
    totals = 2 * anchors + routes
    found = totals + 4 * terms
    return _Room(
        anchors=work[: 2 * anchors],
        num_anchors=work[2 * anchors : totals],
        handles=work[found + features :],
        totals=work[totals : totals + 2 * terms],
        latest_totals=work[totals + 2 * terms : found],
        found=work[found : found + features],
    )


@helper
def _walk(
    past: Past, routes: Array, seed: Seed, item: int, only_of_item: bool, room: _Room
) -> None:
    """Find the anchors of every route, or only of those that start at the item."""
    anchors = room.anchors
    for number in range(len(routes)):
        route = routes[number]
        if only_of_item and not route[op.OF_ITEM]:
            continue
        above, relation = route[op.ROUTE_ABOVE], route[op.ROUTE_RELATION]
        table, latest = route[op.ROUTE_TABLE], route[op.ROUTE_LATEST]
        first = end = route[op.FIRST_ANCHOR]
        began_at = item if route[op.OF_ITEM] else seed.key
        if above == ABSENT:
            handle = known_row(past, began_at, table, seed) if route[op.READS_ROWS] else NO_HANDLE
            anchors[2 * first + _ANCHOR_KEY], anchors[2 * first + _ANCHOR_HANDLE] = began_at, handle
            room.num_anchors[number] = 1
            continue
        start = routes[above, op.FIRST_ANCHOR]
        for origin in range(start, start + room.num_anchors[above]):
            if latest == 0:
                key = link_of(past, anchors[2 * origin + _ANCHOR_HANDLE], relation)
                is_new = key not in (NO_KEY, began_at)
                for anchor in range(first, end):
                    is_new &= anchors[2 * anchor + _ANCHOR_KEY] != key
                if is_new:
                    handle = (
                        known_row(past, key, table, seed) if route[op.READS_ROWS] else NO_HANDLE
                    )
                    anchors[2 * end + _ANCHOR_KEY], anchors[2 * end + _ANCHOR_HANDLE] = key, handle
                    end += 1
            elif open_children(past, anchors[2 * origin + _ANCHOR_KEY], relation, seed):
                # One more is taken where the row that the route began at may be among them.
                may_return = route[op.OF_ITEM] or table == routes[0, op.ROUTE_TABLE]
                handles = room.handles[: latest + (1 if may_return else 0)]
                limit = end + latest
                for handle in handles[: take_latest(past.stack, past.cursor, handles)]:
                    key = field(past.stack, handle, KEY)
                    if key != began_at and end < limit:
                        anchors[2 * end + _ANCHOR_KEY] = key
                        anchors[2 * end + _ANCHOR_HANDLE] = handle
                        end += 1
        room.num_anchors[number] = end - first


@inlined
def _key_of_group(past: Past, group: Array, key: int, handle: int, seed: Seed) -> int:
    """Return the key under which an anchor's rows lie, or -1 if it lacks a link of the pair."""
    first, second, is_named = key, NO_KEY, True
    if group[op.GROUP_KIND] == op.OF_TABLE:
        first = NO_KEY
    elif group[op.GROUP_KIND] == op.OF_BOTH:
        first, second = seed.key, key
    elif group[op.GROUP_KIND] == op.OF_PAIR:
        first = link_of(past, handle, group[op.FIRST_LINK])
        second = link_of(past, handle, group[op.SECOND_LINK])
        is_named = NO_KEY not in (first, second)
    return group_key(first, second) if is_named else -1


@helper
def _measure_row(
    past: Past,
    handle: int,
    table: int,
    features: Array,
    terms: Array,
    seed: Seed,
    found: Array,
    out: Array,
) -> None:
    """Measure an anchor itself, which may not be known yet, and the time that is asked about."""
    is_read = False
    for line in range(len(features)):
        feature = features[line]
        aggregate, value = feature[op.AGGREGATE], np.nan
        if aggregate == op.HOUR:
            value = 24 * (seed.time % DAY) / DAY
        elif aggregate == op.WEEKDAY:
            value = (seed.time // DAY + _FIRST_WEEKDAY) % 7
        elif aggregate == op.DAY_OF_YEAR:
            value = _day_of_year(seed.time)
        elif handle == NO_HANDLE:
            continue
        elif aggregate == op.AGE:
            value = _days_since(field(past.stack, handle, TIME), seed.time)
        elif aggregate == op.VALUE:
            term = terms[feature[op.TERM]]
            value = term_of(values_of(past.stack, handle), term)
            if term[TERM_KIND] == DATE:
                value -= (seed.time - YEAR_2020) / DAY
        else:
            if not is_read:
                read_row(past, handle, table, past.tables[table, NUM_INPUTS], seed)
            is_read, value = True, past.row[INPUTS + feature[op.TERM]]
        _combine(feature, value, found, out)


@helper
def _measure_window(
    window: Array,
    features: Array,
    terms: Array,
    first_term: int,
    at: int,
    totals: Array,
    room: _Room,
    out: Array,
) -> None:
    """Measure the rows of an open window, which grows from one feature to the next."""
    latest_time, latest_totals, needs_latest = NEVER, room.latest_totals, False
    for line in range(len(features)):
        aggregate = features[line, op.AGGREGATE]
        needs_latest |= (aggregate == op.CHANGE) | (aggregate == op.SINCE_LAST)
    if needs_latest:
        reach_rows(window, 1, totals)
        latest_time = window[0, REACHED] if window[0, COUNT] else NEVER
        for column in range(len(totals)):
            latest_totals[column] = totals[column]

    for line in range(len(features)):
        feature = features[line]
        aggregate, term = feature[op.AGGREGATE], feature[op.TERM]
        if aggregate == op.SINCE_LAST:
            value = _days_since(latest_time, at)
        elif aggregate == op.SINCE_FIRST:
            value = _days_since(earliest_time(window), at)
        else:
            since = _since(feature[op.WINDOW], at)
            if feature[op.LATEST]:
                reach_rows(window, feature[op.LATEST], totals)
            elif since != window[0, REACHED]:
                reach_time(window, since, totals)
            if aggregate == op.COUNT:
                value = window[0, COUNT]
            elif aggregate == op.SUM:
                value = totals[2 * (term - first_term) + 1] * terms[term, TERM_UNIT]
            else:
                value = _mean(totals, terms, term, first_term)
            if aggregate == op.CHANGE:
                value = _mean(latest_totals, terms, term, first_term) / value if value else np.nan
            elif aggregate == op.SPREAD:
                squares = feature[op.SQUARES]
                bias = value - terms[squares, TERM_OPERAND]
                variance = _mean(totals, terms, squares, first_term) - bias**2
                has_several = totals[2 * (term - first_term)] > 1
                value = np.sqrt(max(variance, 0.0)) if has_several else np.nan
        _combine(feature, value, room.found, out)


@helper
def _count_distinct(
    past: Past, key: int, group: Array, features: Array, seed: Seed, room: _Room, out: Array
) -> None:
    """Count what the latest rows that link to an anchor name by another link, in each window."""
    handles, taken = room.handles[:MOST_LATEST], 0
    if open_children(past, key, group[op.FIRST_LINK], seed):
        taken = take_latest(past.stack, past.cursor, handles)
    read = count = 0
    for line in range(len(features)):
        feature = features[line]
        since = _since(feature[op.WINDOW], seed.time)
        while read < taken and field(past.stack, handles[read], TIME) >= since:
            # The keys that were found take the places of the handles that have been read.
            other = link_of(past, handles[read], group[op.SECOND_LINK])
            is_new = other != NO_KEY
            for known in handles[:count]:
                is_new &= known != other
            if is_new:
                handles[count] = other
                count += 1
            read += 1
        _combine(feature, count, room.found, out)


@inlined
def _combine(feature: Array, value: float, found: Array, out: Array) -> None:
    """Take one anchor's value into the feature's, unless it is missing."""
    output, combine = feature[op.OUTPUT], feature[op.COMBINE]
    if not np.isnan(value):
        found[output] += 1
        so_far, new = out[output], np.float32(min(max(value, -1e30), 1e30))
        if found[output] == 1:
            out[output] = new
        elif combine == op.AVERAGE:
            out[output] = so_far + (new - so_far) / found[output]
        else:
            out[output] = min(so_far, new) if combine == op.LEAST else max(so_far, new)


@helper
def _mean(totals: Array, terms: Array, term: int, first_term: int) -> float:
    count, units = totals[2 * (term - first_term)], totals[2 * (term - first_term) + 1]
    return float(units * terms[term, TERM_UNIT] / count) if count else np.nan


@helper
def _since(length: int, at: int) -> int:
    """Return the start of a window. For HIDDEN it is after `at`, so that the window is empty."""
    return ALWAYS if length == FOREVER else NEVER if length == HIDDEN else at - length


@helper
def _day_of_year(time: int) -> int:
    """Return the day of a time in the Gregorian calendar, where the first of January is 1."""
    day = (time - FIRST_TIME) // DAY % _FOUR_CENTURIES
    day = (day - _CENTURY * min(day // _CENTURY, 3)) % _FOUR_YEARS
    return 1 + day - _YEAR * min(day // _YEAR, 3)


@helper
def _days_since(time: int, at: int) -> float:
    return (at - time) / DAY if ALWAYS < time < NEVER else np.nan

"""What both encoders of linked tables read of a row as of a time: its inputs, and its recent past.

Their outputs are made of three measures and two blocks. For a seed whose time is t:

    age(s)        log(1 + 512·(t - s)/unit) / 6. It is 0 at t, and about 1 a unit before.
    freshness(s)  2 - age(s), so that the 0 which stands for no row reads as very long ago.
    log_count(n)  log(1 + n) / 2.

A *row block* with n inputs has 2 + n positions, which are all 0 for a row that is not known by t:

    0       1, for a row that is known
    1       its age
    2...    its first n inputs

A *children block* for a row has a part for each relation into its table, in the schema's order.
A part has 4 + n positions, where n is the child table's tiny number of inputs, or for labels the
brief one. `TablePlan` explains those.

    0       the log_count of the rows that link to it
    1       the log_count of those within the last unit
    2       the freshness of the latest
    3       the mean age of the latest 8, of which each counts 0.8 times as much as the next
    4...    the same mean of their first n inputs

A kernel whose name starts with `add` adds `weight` times its block to `out[offset:]`, and returns
the offset after the block. For a row that does not exist it writes nothing. So running the kernels
once on no row measures how wide an output is.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from fewhop.core.encoders.scaling import CLIP, FILL, MISSING, NUMBER, SCALE, SHIFT, TEST
from fewhop.core.encoders.temporal.packed_text import embed_packed
from fewhop.core.encoders.temporal.plan import (
    AGE_CURVE,
    CHILD,
    CURVE,
    END_STORED,
    FIRST_INPUT,
    FIRST_STORED,
    FIRST_TEXT_INPUT,
    FOREVER,
    HIDDEN,
    KEEP,
    NO_CURVE,
    NUM_BRIEF,
    NUM_TINY,
    PARENT,
    REACH,
    SLOT,
    STORED,
    TEXT_RECIPE,
    Plan,
)
from fewhop.core.graph.temporal.as_of import (
    add_exempt,
    count_since,
    find_exempt,
    new_cursor,
    open_list,
    take_latest,
    turn_to_example,
)
from fewhop.core.graph.temporal.packed import LINKS, NO_KEY, TIME
from fewhop.core.graph.temporal.stack import (
    NO_HANDLE,
    field,
    find,
    find_first_sent,
    reads_as_arrived,
    values_of,
)
from fewhop.core.graph.temporal.tables import SEED_KEY, SEED_TIME, Tables
from fewhop.core.jit import Array, helper, inlined
from fewhop.core.schema.times import ALWAYS, DAY, YEAR_2020

AGE, INPUTS = range(2)
"""`read_row` leaves a row's age at this position of `Past.row`, and its inputs from that one on."""
ROW_KNOWN, ROW_AGE, ROW_INPUTS = range(3)
"""These are the positions of a row block."""
_COUNT, _COUNT_IN_UNIT, _FRESHNESS, _MEAN_AGE, _MEAN_INPUTS = range(5)
"""These are the positions of one part of a children block."""

_MEAN_ROWS = 8
_DECAY, _ONE_LESS_DECAY = 0.8, 0.2  # 1 - 0.8 would round to another float than 0.2.
_TICKS_PER_UNIT = 512


class Seed(NamedTuple):
    """The row that is asked about, the time as of which, and the encoder's unit of time."""

    key: int
    time: int
    unit: int


class Past(NamedTuple):
    """All that one thread's kernels read: the rows, the arrays of a `Plan`, and room to work.

    It has the rows of every time. `known_row` and `open_children` are the only ways to reach one,
    and they give only the version that held at the seed's time. So every read is point-in-time.
    """

    stack: Array
    tables: Array
    relations: Array
    columns: Array
    recipe: Array
    cursor: Array
    """The cursor that `open_children` sets."""
    handles: Array
    """Room for the handles of a few rows, which `add_children` overwrites."""
    row: Array
    """The row that was last read, as float32. The second half is spare."""


PastFields: TypeAlias = tuple[Array, ...]
"""A `Past` as a kernel's argument. Numba takes a plain tuple several times as fast."""


def past_of(tables: Tables, plan: Plan) -> PastFields:
    """Return the fields of a `Past`, for one thread."""
    handles = np.empty(_MEAN_ROWS, np.int64)
    row = np.empty(2 * (INPUTS + plan.recipe.shape[1]), np.float32)
    cursor = new_cursor(tables.stack, tables.exempt_links)
    return (
        tables.stack,
        plan.tables,
        plan.relations,
        plan.columns,
        plan.recipe,
        cursor,
        handles,
        row,
    )


def no_seed() -> Array:
    """Return one seed that is no row, on which a kernel only measures its output."""
    seeds = np.zeros((1, 2), np.int64)
    seeds[0, SEED_KEY] = NO_KEY
    return seeds


@inlined
def seed_of(past: Past, seeds: Array, index: int, unit: int) -> Seed:
    """Return one of `seeds`, and get `past` ready to be read for it."""
    seed = Seed(seeds[index, SEED_KEY], seeds[index, SEED_TIME], unit)
    if reads_as_arrived(past.stack) and turn_to_example(past.cursor, seed.key, seed.time):
        _exempt_own_rows(past, seed)
    return seed


@helper
def _exempt_own_rows(past: Past, seed: Seed) -> None:
    """Let an example read its own row and those that this links to, though they had not arrived.

    Whoever asks about a row has it at hand, and sends it under `assume` if need be.
    """
    table = entity_table(past)
    own = _exempt(past, seed.key, table, seed)
    if own == NO_HANDLE or field(past.stack, own, TIME) > seed.time:
        return
    for relation in past.relations:
        if relation[CHILD] == table:
            _exempt(past, field(past.stack, own, LINKS + relation[SLOT]), relation[PARENT], seed)


@helper
def _exempt(past: Past, key: int, table: int, seed: Seed) -> int:
    """Make a row exempt if no version of it had arrived. Returns the handle by which it is read."""
    handle = _read_version(past, key, seed)
    if handle == NO_HANDLE and key != NO_KEY:
        handle = find_first_sent(past.stack, key, seed.time)
        if handle != NO_HANDLE:
            relations = past.tables[table, FIRST_STORED], past.tables[table, END_STORED]
            add_exempt(past.stack, past.cursor, handle, relations)
    return handle


@inlined
def _read_version(past: Past, key: int, seed: Seed) -> int:
    """Return the handle of the version of a row that holds at the seed's time, or NO_HANDLE."""
    handle = find(past.stack, key, seed.time) if key != NO_KEY else NO_HANDLE
    return handle if handle != NO_HANDLE else find_exempt(past.cursor, key)


# Where the labels lie, as a `Plan` has it


@inlined
def label_relation(past: Past) -> int:
    return len(past.relations) - 1


@inlined
def label_table(past: Past) -> int:
    table: int = past.relations[label_relation(past), CHILD]
    return table


@inlined
def entity_table(past: Past) -> int:
    table: int = past.relations[label_relation(past), PARENT]
    return table


# The measures, which the module's docstring defines


@inlined
def age(time: int, seed: Seed) -> np.float32:
    """Return the age of a time. That of a row in a table without times is 0."""
    ticks = np.float32((seed.time - time) * (_TICKS_PER_UNIT / seed.unit) if time != ALWAYS else 0)
    return np.float32(np.log1p(ticks) / np.float32(6))


@inlined
def freshness(its_age: np.float32) -> np.float32:
    return 2 - its_age


@inlined
def log_count(count: int) -> np.float32:
    return np.float32(np.log1p(np.float32(count)) / np.float32(2) if count else 0)


# Reading as of the seed's time


@helper
def known_row(past: Past, key: int, table: int, seed: Seed) -> int:
    """Return the handle of a row, or NO_HANDLE if it is not written yet or is past its `keep`."""
    handle = _read_version(past, key, seed)
    if handle == NO_HANDLE:
        return NO_HANDLE
    since = _read_since(past.tables[table, KEEP], seed)
    return handle if since <= field(past.stack, handle, TIME) <= seed.time else NO_HANDLE


@inlined
def link_of(past: Past, handle: int, relation: int) -> int:
    """Return the key that a row links to in `relation`, or NO_KEY."""
    is_followed = handle != NO_HANDLE and past.relations[relation, REACH] != HIDDEN
    column = LINKS + past.relations[relation, SLOT]
    return field(past.stack, handle, column) if is_followed else NO_KEY


@helper
def open_children(past: Past, key: int, relation: int, seed: Seed) -> int:
    """Count the rows that link to `key` in `relation`. If there are any, set the cursor to them."""
    reach = past.relations[relation, REACH]
    if key == NO_KEY or reach == HIDDEN:
        return 0
    since = max(_read_since(reach, seed), ALWAYS)
    if relation == label_relation(past) and key == seed.key:
        # A label that has no time is always known, so the seed's own would leak into its inputs.
        since = max(since, ALWAYS + 1)
    stored = past.relations[relation, STORED]
    return open_list(past.stack, key, stored, since, seed.time, seed.time, past.cursor)


@helper
def read_row(past: Past, handle: int, table: int, num_inputs: int, seed: Seed) -> None:
    """Put a row's age and its first `num_inputs` inputs in `past.row`, scaled as `Input` says."""
    stored, recipe, clip = values_of(past.stack, handle), past.recipe, np.float32(CLIP)
    first_input, first_text = past.tables[table, FIRST_INPUT], past.tables[table, FIRST_TEXT_INPUT]
    past.row[AGE] = age(field(past.stack, handle, TIME), seed)
    for index in range(min(num_inputs, first_text)):
        item = first_input + index
        column = past.columns[item]
        value = stored[column] if column < len(stored) else np.float32(np.nan)
        if recipe[TEST, item] == MISSING:
            value = np.float32(np.isnan(value))
        elif np.isnan(value):
            value = recipe[FILL, item]
        elif recipe[TEST, item] != NUMBER:
            value = np.float32(value == recipe[TEST, item])
        else:
            if recipe[CURVE, item] == AGE_CURVE:  # A date is stored as its days since 2020.
                value = np.float32((seed.time - YEAR_2020) / DAY - value)
            if recipe[CURVE, item] != NO_CURVE:
                value = np.copysign(np.log1p(abs(value)), value)
            value = min(max((value - recipe[SHIFT, item]) * recipe[SCALE, item], -clip), clip)
        past.row[INPUTS + index] = value
    if num_inputs > first_text:
        text_recipe = past.columns[past.tables[table, TEXT_RECIPE] :]
        embed_packed(stored, text_recipe, recipe[FILL, first_input:], past.row[INPUTS:])


@inlined
def _read_since(keep: int, seed: Seed) -> int:
    """Return the earliest time that is read. For HIDDEN it is after the seed's, so none is."""
    return ALWAYS if keep == FOREVER else seed.time - keep


# The blocks


@helper
def add_row(
    past: Past,
    handle: int,
    table: int,
    num_inputs: int,
    seed: Seed,
    weight: float,
    out: Array,
    offset: int,
) -> int:
    """Add the row block of a row of `table`, which may be NO_HANDLE."""
    if handle != NO_HANDLE:
        read_row(past, handle, table, num_inputs, seed)
        out[offset + ROW_KNOWN] += weight
        for index in range(INPUTS + num_inputs):
            out[offset + ROW_AGE + index] += weight * past.row[index]
    return offset + ROW_INPUTS + num_inputs


@helper
def add_children(
    past: Past, key: int, table: int, seed: Seed, weight: float, out: Array, offset: int
) -> int:
    """Add the children block of the row of `table` that has this key, which may be NO_KEY."""
    for relation in range(len(past.relations)):
        if past.relations[relation, PARENT] != table:
            continue
        child = past.relations[relation, CHILD]
        num_inputs = past.tables[child, NUM_BRIEF if relation == label_relation(past) else NUM_TINY]
        count = open_children(past, key, relation, seed)
        if count:
            in_unit = count_since(past.stack, past.cursor, seed.time - seed.unit)
            out[offset + _COUNT] += weight * log_count(count)
            out[offset + _COUNT_IN_UNIT] += weight * log_count(in_unit)
            taken = take_latest(past.stack, past.cursor, past.handles)
            share = weight * _ONE_LESS_DECAY / (1 - _DECAY**taken)
            for rank in range(taken):
                read_row(past, past.handles[rank], child, num_inputs, seed)
                if rank == 0:
                    out[offset + _FRESHNESS] += weight * freshness(past.row[AGE])
                for index in range(INPUTS + num_inputs):
                    out[offset + _MEAN_AGE + index] += share * past.row[index]
                share *= _DECAY
        offset += _MEAN_INPUTS + num_inputs
    return offset

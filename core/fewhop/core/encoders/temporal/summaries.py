"""What both encoders of linked tables read of a row as of a time: its inputs, and its recent past.

Kernels here add to `out` from a position on, and return the next one. So how wide an input is
follows from running them once on a row that does not exist.
"""

from itertools import islice
from typing import NamedTuple, TypeAlias

import numpy as np

from fewhop.core.encoders.scaling import CLIP, MISSING, NUMBER, Input, Scaling
from fewhop.core.encoders.temporal.packed_text import embed_packed, packed
from fewhop.core.encoders.text import TermVectors
from fewhop.core.graph.temporal.as_of import count_since, open_list, take_latest, values_of
from fewhop.core.graph.temporal.segments import END, LINKS, TIME, field, find
from fewhop.core.graph.temporal.stored_schema import StoredSchema
from fewhop.core.graph.temporal.tables import Tables
from fewhop.core.jit import Array, helper, inlined
from fewhop.core.schema.times import ALWAYS, DAY, YEAR_2020

FIRST, ALL, WIDE, BRIEF, TINY, NUMBERS, KEEP, TEXT, PACKED = range(9)
"""The columns of `Past.tables`: where its inputs start, how many each kind of summary takes, and
how far back it is read; its first input of a text, and where `Past.columns` has their recipe.
A table's inputs come in the order of their likely use."""
_MOST = 2_048, 40, 10
CHILD, SLOT, PARENT, REACH = range(4)
"""The columns of `Past.relations`."""
SUMMARY_ROWS = 8
_CURVES = None, "log", "age", "terms"
_TICKS = 512

When: TypeAlias = tuple[int, int, int]
"""The time, the unit that windows are multiples of, and the key of the row asked about."""
Plan: TypeAlias = tuple[Array, Array, Array, Array]


class Past(NamedTuple):
    stack: Array
    tables: Array
    relations: Array
    columns: Array  # int32 [inputs], and then each table's packed TextRecipe
    recipe: Array  # float32 [5, inputs]: as a Recipe has them, and then the curve
    cursor: Array
    handles: Array  # int64 [SUMMARY_ROWS], which a summary overwrites
    row: Array  # float32: the age and the inputs of the row last read, and as much again to spare


def past_of(tables: Tables, scaling: Scaling) -> tuple[Array, ...]:
    """The fields of a Past, for one thread."""
    plan = _plan(tables.first_schema, tables.hidden, scaling)
    plan = plan if plan[1] else _plan(tables.schema, tables.hidden, scaling)
    buffer = np.empty(4 * len(tables.stack) + SUMMARY_ROWS, np.int64)
    cursor, handles = buffer[SUMMARY_ROWS:].reshape(-1, 4), buffer[:SUMMARY_ROWS]
    return tables.stack, *plan[0], cursor, handles, np.empty(2 * scaling.width + 2, np.float32)


def most_inputs(tables: Tables, scaling: Scaling) -> int:
    """No summary is wider."""
    return (len(tables.schema.relations) + 2) * 4 * (scaling.width + 16)


def _plan(schema: StoredSchema, hidden: frozenset[str], scaling: Scaling) -> tuple[Plan, bool]:
    """And whether it found every input, and so holds for all the schemas that grow from this."""
    for known, without, found in scaling.linked_plans:
        if known is schema and without == hidden:
            return found
    rows, recipes, complete, first = [], [], True, 0
    vectors, tails = iter(scaling.terms.tables), list[Array]()
    for table in schema.tables:
        own: tuple[Input, ...] = tuple(i for i in scaling.inputs if i.table == table.name)
        texts = {i.column for i in own if i.curve == "terms"}
        terms = TermVectors(tuple(islice(vectors, len(texts))))
        _, (columns, recipe, _, of_texts), whole = Scaling(own, terms).plan(table.features)
        plain = own[: len(columns)]
        columns = np.pad(columns, (0, len(own) - len(plain)))
        recipes.append((columns, np.vstack([recipe, [_CURVES.index(i.curve) for i in own]])))
        numbers = sum(i.category is None and not i.missing and "[" not in i.column for i in plain)
        keep = -1 if table.name in hidden else END if table.keep is None else table.keep
        sizes = len(own), *(min(len(own), most) for most in _MOST), min(numbers, 16)
        rows.append([first, *sizes, keep, len(plain), len(scaling.inputs) + sum(map(len, tails))])
        tails += [packed(of_texts)] if texts else []
        complete, first = complete and whole, first + len(own)
    relations = [
        (*r[:3], -1 if r.name in hidden else rows[r.child][KEEP]) for r in schema.relations
    ]
    columns, recipe = (np.concatenate(part, axis=-1) for part in zip(*recipes, strict=True))
    columns = np.concatenate([columns, *tails])
    plan = np.array(rows), np.array(relations), columns, recipe.astype(np.float32, order="C")
    scaling.linked_plans = ((schema, hidden, (plan, complete)), *scaling.linked_plans[:3])
    return plan, complete


@inlined
def age(time: int, when: When) -> np.float32:
    """On a scale of logarithms, on which a unit is about 1."""
    ticks = np.float32((when[0] - time) * (_TICKS / when[1]) if time != ALWAYS else 0)
    return np.float32(np.log1p(ticks) / np.float32(6))


@inlined
def counted(count: int) -> np.float32:
    return np.float32(np.log1p(np.float32(count)) / np.float32(2) if count else 0)


@helper
def known_row(past: Past, key: int, table: int, when: When) -> int:
    """The handle of a row, or -1 where all that is known of it by then is that others link to
    it."""
    handle = find(past.stack, key) if key else -1
    if handle < 0:
        return -1
    return (
        handle
        if _since(past.tables[table, KEEP], when) <= field(past.stack, handle, TIME) <= when[0]
        else -1
    )


@inlined
def link_of(past: Past, handle: int, relation: int) -> int:
    followed = handle >= 0 and past.relations[relation, REACH] >= 0
    return field(past.stack, handle, LINKS + past.relations[relation, SLOT]) if followed else 0


@helper
def open_children(past: Past, key: int, relation: int, when: When) -> int:
    """Count them, and unless there are none, set the cursor to them."""
    reach = past.relations[relation, REACH]
    if key == 0 or reach < 0:
        return 0
    # A label that has no time would be known at the time of its own example.
    own = relation == len(past.relations) - 1 and key == when[2]
    since = max(_since(reach, when), ALWAYS + own)
    return open_list(past.stack, key, relation, since, when[0], past.cursor)


@helper
def read_row(past: Past, handle: int, table: int, count: int, when: When) -> None:
    """Put a row's age and its first `count` inputs in `past.row`."""
    stored, out, recipe = values_of(past.stack, handle), past.row, past.recipe
    out[0], clip = age(field(past.stack, handle, TIME), when), np.float32(CLIP)
    for index in range(min(count, past.tables[table, TEXT])):
        at = past.tables[table, FIRST] + index
        value = stored[past.columns[at]] if past.columns[at] < len(stored) else np.float32(np.nan)
        if recipe[0, at] == MISSING:
            value = np.float32(value != value)
        elif value != value:
            value = recipe[3, at]
        elif recipe[0, at] != NUMBER:
            value = np.float32(value == recipe[0, at])
        else:
            if recipe[4, at] == 2:
                value = np.float32((when[0] - YEAR_2020) / DAY - value)
            if recipe[4, at] > 0:
                value = np.copysign(np.log1p(abs(value)), value)
            value = min(max((value - recipe[1, at]) * recipe[2, at], -clip), clip)
        out[index + 1] = value
    if count > past.tables[table, TEXT]:
        first, start = past.tables[table, FIRST], past.tables[table, PACKED]
        embed_packed(stored, past.columns[start:], recipe[3, first:], out[1:])


@helper
def add_row(
    past: Past, handle: int, table: int, count: int, when: When, weight: float, out: Array, at: int
) -> int:
    """Whether the row is known, its age, and `count` inputs."""
    if handle >= 0:
        read_row(past, handle, table, count, when)
        out[at] += weight
        for index in range(count + 1):
            out[at + 1 + index] += weight * past.row[index]
    return at + 2 + count


@helper
def add_children(
    past: Past, key: int, table: int, when: When, weight: float, out: Array, at: int
) -> int:
    """For each relation into a row: how many rows there are, in all and lately; how fresh the
    latest is; and a mean of the latest few."""
    for relation in range(len(past.relations)):
        if past.relations[relation, PARENT] != table:
            continue
        child = past.relations[relation, CHILD]
        width = past.tables[child, BRIEF if relation == len(past.relations) - 1 else TINY]
        count = open_children(past, key, relation, when)
        if count:
            out[at] += weight * counted(count)
            out[at + 1] += weight * counted(count_since(past.stack, past.cursor, when[0] - when[1]))
            count = take_latest(past.stack, past.cursor, past.handles)
            share = weight * 0.2 / (1 - 0.8**count)
            for rank in range(count):
                read_row(past, past.handles[rank], child, width, when)
                out[at + 2] += weight * (2 - past.row[0]) * (rank == 0)
                for index in range(width + 1):
                    out[at + 3 + index] += share * past.row[index]
                share *= 0.8
        at += 4 + width
    return at


@inlined
def _since(keep: int, when: When) -> int:
    return ALWAYS if keep == END else when[0] - keep

"""A plan tells kernels the shape of linked tables, and how a release scales their columns.

It is made once for each schema and each release, and holds only numbers. It numbers the tables
and the relations as if the graph had only those in the encoder's `Reach`, with the labels last.
"""

from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from fewhop.core.encoders.scaling import FILL, Input, Scaling
from fewhop.core.encoders.temporal.packed_text import packed
from fewhop.core.encoders.temporal.reach import Reach
from fewhop.core.encoders.text import TermVectors
from fewhop.core.errors import FewhopError, listed
from fewhop.core.graph.temporal.packed import END
from fewhop.core.graph.temporal.stored_schema import StoredSchema
from fewhop.core.graph.temporal.tables import Tables
from fewhop.core.jit import Array
from fewhop.core.schema.tables import TableSchema


class TablePlan(NamedTuple):
    """What kernels know of one table. It is a line of `Plan.tables`.

    A table's inputs come in the order of their likely use, with numbers first and texts last. A
    summary takes only the first so many, and the fewer the further its rows are from the seed.
    """

    first_input: int
    """Where its inputs start in `Plan.columns` and `Plan.recipe`."""
    num_inputs: int
    num_wide: int
    """How many inputs a wide summary takes."""
    num_brief: int
    num_tiny: int
    num_numbers: int
    """Of how many inputs a summary takes the least and the most."""
    keep: int
    """How many microseconds back its rows are read, or FOREVER, or HIDDEN."""
    first_text_input: int
    """Which of its own inputs is the first that comes from a text."""
    text_recipe: int
    """Where its packed `TextRecipe` starts in `Plan.columns`."""
    first_stored: int
    """The number under which the segments have the first of its relations."""
    end_stored: int
    """That number for its last relation, in reach or not, plus one."""


(
    FIRST_INPUT,
    NUM_INPUTS,
    NUM_WIDE,
    NUM_BRIEF,
    NUM_TINY,
    NUM_NUMBERS,
    KEEP,
    FIRST_TEXT_INPUT,
    TEXT_RECIPE,
    FIRST_STORED,
    END_STORED,
) = range(len(TablePlan._fields))
MOST_WIDE, MOST_BRIEF, MOST_TINY, MOST_NUMBERS = 2_048, 40, 10, 16
FOREVER, HIDDEN = END, -1

CHILD, SLOT, PARENT, REACH, STORED = range(5)
"""These are the columns of `Plan.relations`. REACH is the child table's KEEP, or HIDDEN. STORED is
the number under which the segments have the relation."""
CURVE = FILL + 1
"""`Plan.recipe` has the lines of a `Recipe`'s table, and then this one."""
NO_CURVE, LOG_CURVE, AGE_CURVE, TERMS_CURVE = range(4)
_CURVES = {None: NO_CURVE, "log": LOG_CURVE, "age": AGE_CURVE, "terms": TERMS_CURVE}

_PLANS_KEPT = 4


@dataclass(frozen=True, eq=False)
class Plan:
    """The tables and relations of `schema`, and a release's inputs, as arrays."""

    schema: StoredSchema
    hidden: frozenset[str]
    reach: Reach
    read: StoredSchema
    """The part of `schema` that is in `reach`, whose numbers are those of the plan."""
    tables: Array
    """A `TablePlan` for each table, as int64."""
    relations: Array
    """CHILD, SLOT, PARENT, REACH and STORED for each relation, as int64."""
    columns: Array
    """The stored column of each input as int32, and after those each table's `TextRecipe`."""
    recipe: Array
    """TEST, SHIFT, SCALE, FILL and CURVE for each input, as float32 [5, inputs]."""
    complete: bool
    """Whether the schema has every column and category that the inputs name."""
    fitting: dict[int, tuple[object, Any]] = field(default_factory=dict)
    """The encoders that were found to fit it, by `id`, each with the program of its features.
    Each is held, so that its `id` is not reused."""


_recent_plans: WeakKeyDictionary[Scaling, tuple[Plan, ...]] = WeakKeyDictionary()


def plan_for(tables: Tables, scaling: Scaling, reach: Reach) -> Plan:
    """Return the plan by which kernels read these tables with a release's scaling."""
    # Changes only add columns and categories, so a complete plan holds for all that come later.
    plan = _remembered_plan(tables.first_schema, tables.hidden, scaling, reach)
    return plan if plan.complete else _remembered_plan(tables.schema, tables.hidden, scaling, reach)


def misfit(schema: StoredSchema) -> FewhopError:
    """Return the error for a release whose inputs do not fit a graph."""
    links = listed([relation.name for relation in schema.relations])
    return FewhopError(
        f"The inputs of this release's encoder do not fit the graph, whose links are {links}. It "
        "was trained on other tables or links. Serve it with the graph that it was trained on, or "
        "train a release on this one.",
        "wrong_graph",
    )


def _remembered_plan(
    schema: StoredSchema, hidden: frozenset[str], scaling: Scaling, reach: Reach
) -> Plan:
    recent = _recent_plans.get(scaling, ())
    for plan in recent:
        if plan.schema is schema and plan.hidden == hidden and plan.reach == reach:
            return plan
    plan = _new_plan(schema, hidden, scaling, reach)
    _recent_plans[scaling] = (plan, *recent)[:_PLANS_KEPT]
    return plan


def _new_plan(schema: StoredSchema, hidden: frozenset[str], scaling: Scaling, reach: Reach) -> Plan:
    if (read := reach.within(schema)) is None:
        raise misfit(schema)
    tables: list[TablePlan] = []
    columns: list[Array] = []
    recipes: list[Array] = []
    text_recipes: list[Array] = []
    term_tables, complete = iter(scaling.terms.tables), True
    for table in read.tables:
        number = schema.numbers[table.name]
        inputs = tuple(item for item in scaling.inputs if item.table == table.name)
        num_texts = len({item.column for item in inputs if item.curve == "terms"})
        terms = TermVectors(tuple(islice(term_tables, num_texts)))
        own = Scaling(inputs, terms).plan(table.features)
        own_columns, own_recipe, _, text_recipe = own.recipe
        first_text_input = len(own_columns)
        tables.append(
            TablePlan(
                first_input=sum(map(len, columns)),
                num_inputs=len(inputs),
                num_wide=min(len(inputs), MOST_WIDE),
                num_brief=min(len(inputs), MOST_BRIEF),
                num_tiny=min(len(inputs), MOST_TINY),
                num_numbers=min(sum(map(_is_number, inputs[:first_text_input])), MOST_NUMBERS),
                keep=_keep(table, hidden),
                first_text_input=first_text_input,
                text_recipe=len(scaling.inputs) + sum(map(len, text_recipes)),
                first_stored=schema.first_relations[number],
                end_stored=schema.first_relations[number + 1],
            )
        )
        columns.append(np.pad(own_columns, (0, len(inputs) - first_text_input)))
        recipes.append(np.vstack([own_recipe, [_CURVES[item.curve] for item in inputs]]))
        if num_texts:
            text_recipes.append(packed(text_recipe))
        complete &= own.complete
    relations = []
    for child, _, parent, name in read.relations:
        stored = schema.relation_numbers[name]
        keep = HIDDEN if name in hidden else tables[child].keep
        relations.append((child, schema.relations[stored].slot, parent, keep, stored))
    # The inputs of a table that the schema lacks are not laid out, but text recipes lie after all.
    absent = np.zeros(len(scaling.inputs) - sum(map(len, columns)), np.int32)
    return Plan(
        schema=schema,
        hidden=hidden,
        reach=reach,
        read=read,
        tables=np.array(tables),
        relations=np.array(relations),
        columns=np.concatenate([*columns, absent, *text_recipes]),
        recipe=np.concatenate(recipes, axis=1).astype(np.float32, order="C"),
        complete=complete,
    )


def _is_number(item: Input) -> bool:
    """Say whether an input is a quantity, and no flag for a category, a member or a gap."""
    return item.category is None and not item.missing and "[" not in item.column


def _keep(table: TableSchema, hidden: frozenset[str]) -> int:
    if table.name in hidden:
        return HIDDEN
    return FOREVER if table.keep is None else table.keep

"""From the raw values that a graph stores to the numbers that a release's networks read.

Each kind of column fits its own `Input`s. This finds their columns in a graph's schema, and lays
them out as arrays for the kernels of both layouts.
"""

from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np

from fewhop.core.encoders.text import TermVectors, TextRecipe
from fewhop.core.jit import Array
from fewhop.core.schema.columns import FeatureSchema
from fewhop.core.schema.inputs import Input as Input

CLIP = 10.0
"""No scaled number is further from 0 than this."""
TEST, SHIFT, SCALE, FILL = range(4)
"""These are the lines of a recipe's table."""
NUMBER, MISSING, _NO_CATEGORY = -1.0, -2.0, -3.0
"""An input's TEST is one of these, or the code of the category for which the input is 1."""
_PLANS_KEPT = 4

Recipe: TypeAlias = tuple[Array, Array, int, TextRecipe]
"""A scaling as kernels read it, which is a plain tuple since they take that fastest. It has:

- the position of each input's column, as int32 [inputs that are not of texts]
- a table, as float32 [4, inputs]
- how many of the first inputs are numbers from the column at their own position
- the recipe of the texts
"""


class ScalingPlan(NamedTuple):
    """The recipe by which kernels read the rows of one schema."""

    schema: FeatureSchema
    recipe: Recipe
    complete: bool
    """Whether the schema has every column and category that the inputs name."""


@dataclass(eq=False)
class Scaling:
    """The inputs of one release. It finds its columns by name, so a schema may change."""

    inputs: tuple[Input, ...]
    terms: TermVectors = field(default_factory=TermVectors)
    _plans: tuple[ScalingPlan, ...] = field(default=(), init=False, repr=False)

    @property
    def width(self) -> int:
        """How many inputs a network has. For a graph without features, that is one constant."""
        return max(len(self.inputs), 1)

    def plan(self, schema: FeatureSchema) -> ScalingPlan:
        """Return the plan for a schema. The last few are remembered."""
        for plan in self._plans:
            if plan.schema is schema:
                return plan
        plan = self._new_plan(schema)
        self._plans = (plan, *self._plans)[:_PLANS_KEPT]
        return plan

    def _new_plan(self, schema: FeatureSchema) -> ScalingPlan:
        positions = [_position(item, schema) for item in self.inputs]
        table = np.empty((4, len(self.inputs)), np.float32)
        table[TEST] = [
            _test(item, schema, position)
            for item, position in zip(self.inputs, positions, strict=True)
        ]
        table[SHIFT] = [item.shift for item in self.inputs]
        table[SCALE] = [item.scale for item in self.inputs]
        table[FILL] = [item.fill for item in self.inputs]

        widths = self.terms.widths
        text_starts = [len(self.inputs) - sum(widths[index:]) for index in range(len(widths))]
        by_name = {each.name: each for each in schema.text_fields}
        text_fields = [by_name.get(self.inputs[start].column) for start in text_starts]

        columns = np.array(positions[: len(positions) - sum(widths)], np.int32)
        is_direct = (columns == np.arange(len(columns))) & (table[TEST, : len(columns)] == NUMBER)
        num_direct = int(is_direct.cumprod().sum())
        complete = (
            all(text_fields)
            and bool((columns < len(schema.columns)).all())
            and bool((table[TEST] != _NO_CATEGORY).all())
        )
        recipe = columns, table, num_direct, self.terms.recipe(text_fields, text_starts)
        return ScalingPlan(schema, recipe, complete)


def _position(item: Input, schema: FeatureSchema) -> int:
    """Return the position of an input's column, or one past the last if the schema lacks it."""
    name = item.column
    if item.missing and name.endswith("]"):
        # A set's first column tells whether it is missing, whichever member it is named for by now.
        for each in schema.set_fields:
            if name.startswith(f"{each.name}["):
                return each.position
    if name in schema.positions:
        return schema.positions[name]
    return schema.aliased_positions.get(name, len(schema.columns))


def _test(item: Input, schema: FeatureSchema, position: int) -> float:
    if item.category is None:
        return MISSING if item.missing else NUMBER
    code = schema.columns[position].code(item.category) if position < len(schema.columns) else None
    return _NO_CATEGORY if code is None else code

"""From the raw values that a graph stores to the numbers that a release's networks read."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from pydantic import BaseModel, ConfigDict

from fewhop.core.encoders.text import TermVectors, TextRecipe, embed_texts
from fewhop.core.graph.csr.layers import Layers, record
from fewhop.core.graph.view import GraphView
from fewhop.core.jit import Array, inlined, kernel
from fewhop.core.schema.columns import FeatureSchema

CLIP = 10.0
NUMBER, MISSING, _NEVER = -1.0, -2.0, -3.0


class Input(BaseModel):
    """One input of a network, made from one column.

    It is 1 where the column has `category`, or where it is `missing`, if either is set. Otherwise
    it is (value - shift) * scale within ±CLIP, and `fill` where there is no value. A text column
    has one for each element of its terms' vectors, and those come after all others.
    A category, or a set's member in a column's name, may be given by its alias.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    column: str
    category: str | None = None
    missing: bool = False
    shift: float = 0.0
    scale: float = 1.0
    fill: float = 0.0
    table: str | None = None
    """Among linked tables, the one that has the column."""
    curve: Literal["log", "age", "terms"] | None = None
    """There, x first becomes ±log(1 + |x|). For `age`, x is the days from a date to the example.
    `terms` marks those of a text, which come after the others of their table."""


Recipe: TypeAlias = tuple[Array, Array, int, TextRecipe]
"""A scaling as kernels read it: the position of each input's column, as int32 [inputs that are not
of texts]; a table [4, inputs] of the category's code or another test, the shift, the scale and the
fill; how many of the first inputs are numbers from the column at their own position; and the same
for texts."""


class _Plan(NamedTuple):
    schema: FeatureSchema
    recipe: Recipe
    complete: bool  # whether the schema has every column and category that the inputs name


@dataclass(eq=False)
class Scaling:
    """The inputs of one release. It finds its columns by name, so a schema may change."""

    inputs: tuple[Input, ...]
    terms: TermVectors = field(default_factory=TermVectors)
    _plans: tuple[_Plan, ...] = field(default=(), init=False, repr=False)
    linked_plans: tuple[tuple[Any, Any, tuple[Any, bool]], ...] = field(
        default=(), init=False, repr=False
    )

    @property
    def width(self) -> int:
        return max(len(self.inputs), 1)  # a graph without features has one constant input

    def apply(self, view: GraphView, rows: Array) -> Array:
        """The inputs of each row, as float32 [rows, width]."""
        if not self.inputs:
            return np.ones((len(rows), 1), np.float32)
        out = np.empty((len(rows), len(self.inputs)), np.float32)
        _scale(view.layers, rows, self.recipe(view), out)
        return out

    def recipe(self, view: GraphView) -> Recipe:
        # Changes only add to a schema, so a plan that found every input holds for all of them.
        plan = self.plan(view.snapshot.feature_schema)
        return (plan if plan.complete else self.plan(view.feature_schema)).recipe

    def plan(self, schema: FeatureSchema) -> _Plan:
        for plan in self._plans:
            if plan.schema is schema:
                return plan
        absent, widths = len(schema.columns), self.terms.widths
        starts = [len(self.inputs) - sum(widths[at:]) for at in range(len(widths))]
        texts = {field.name: field for field in schema.text_fields}
        fields = [texts.get(self.inputs[start].column) for start in starts]
        columns = np.array([_position(item, schema) for item in self.inputs], np.int32)
        table = np.empty((4, len(self.inputs)), np.float32)
        table[1:] = np.reshape([(i.shift, i.scale, i.fill) for i in self.inputs], (-1, 3)).T
        table[0] = [
            _test(item, schema, position)
            for item, position in zip(self.inputs, columns.tolist(), strict=True)
        ]
        columns = columns[: len(columns) - sum(widths)]
        direct = (columns == np.arange(len(columns))) & (table[0, : len(columns)] == NUMBER)
        complete = bool((columns < absent).all() and (table[0] != _NEVER).all() and all(fields))
        recipe = columns, table, int(direct.cumprod().sum()), self.terms.recipe(fields, starts)
        plan = _Plan(schema, recipe, complete)
        self._plans = (plan, *self._plans[:3])
        return plan


def _position(item: Input, schema: FeatureSchema) -> int:
    """One past the last if the schema lacks the column."""
    name, absent = item.column, len(schema.columns)
    if item.missing and name.endswith("]"):
        # A set's first column tells that, whichever member it is named for by now.
        for each in schema.fields.values():
            if each.first.kind == "set" and name.startswith(f"{each.name}["):
                return int(each.positions[0])
    position = schema.positions.get(name)
    return schema.aliased_positions.get(name, absent) if position is None else position


def _test(item: Input, schema: FeatureSchema, position: int) -> float:
    if item.category is None:
        return MISSING if item.missing else NUMBER
    code = schema.columns[position].code(item.category) if position < len(schema.columns) else None
    return _NEVER if code is None else code


@kernel
def _scale(graph: Layers, rows: Array, recipe: Recipe, out: Array) -> None:
    for at in range(len(rows)):
        scale_values(record(graph, rows[at])[0], recipe, recipe[1][3], out[at])


@inlined
def scale_values(stored: Array, recipe: Recipe, fills: Array, inputs: Array) -> None:
    """One node's inputs, with `fills` where a value is missing."""
    columns, table, leading, texts = recipe
    if len(texts[0]):
        embed_texts(stored, texts, fills, inputs)
    tests, shifts, scales, clip = table[0], table[1], table[2], np.float32(CLIP)
    direct = min(leading, len(stored))
    for index in range(direct):  # the usual case, in a loop that vectorises
        value = stored[index]
        scaled = min(max((value - shifts[index]) * scales[index], -clip), clip)
        inputs[index] = scaled if value == value else fills[index]
    for index in range(direct, len(columns)):
        value = stored[columns[index]] if columns[index] < len(stored) else np.float32(np.nan)
        if tests[index] == MISSING:
            inputs[index] = value != value
        elif value != value:
            inputs[index] = fills[index]
        elif tests[index] == NUMBER:
            inputs[index] = min(max((value - shifts[index]) * scales[index], -clip), clip)
        else:
            inputs[index] = value == tests[index]


@inlined
def scale_label(code: int, knots: Array) -> np.float32:
    """A label's place among the release's knots, from -3 at the first to 3 at the last.

    Knots lie closer together where labels do, so a long tail is drawn in and no value is extreme.
    """
    value, low, high = np.int32(code).view(np.float32), 0, len(knots) - 1
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if knots[middle] <= value else (low, middle)
    part = min(max((value - knots[low]) / (knots[high] - knots[low]), 0.0), 1.0)
    return np.float32(6 * (low + part) / (len(knots) - 1) - 3)

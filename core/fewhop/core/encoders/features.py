"""From the raw values that a graph stores to the numbers that a release's networks read."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict

from fewhop.core.graph.layers import Layers, record
from fewhop.core.graph.schema import Schema
from fewhop.core.graph.view import View
from fewhop.core.jit import Array, kernel

CLIP = 10.0
_NUMBER, _MISSING, _NEVER = -1.0, -2.0, -3.0


class Input(BaseModel):
    """One input of a network, made from one column.

    It is 1 where the column has `category`, or where it is `missing`, if either is set. Otherwise
    it is (value - shift) * scale within ±CLIP, and `fill` where there is no value.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    column: str
    category: str | None = None
    missing: bool = False
    shift: float = 0.0
    scale: float = 1.0
    fill: float = 0.0


class _Plan(NamedTuple):
    schema: Schema
    columns: Array  # int32 [inputs]: the position of each input's column
    table: Array  # float32 [4, inputs]: the category's code or another test, shift, scale, fill
    leading: int  # how many of the first inputs are numbers from the column at their own position
    complete: bool  # whether the schema has every column and category that the inputs name


@dataclass(eq=False)
class Scaling:
    """The inputs of one release. It finds its columns by name, so the graph's schema may grow."""

    inputs: tuple[Input, ...]
    _plans: tuple[_Plan, ...] = field(default=(), init=False, repr=False)

    @property
    def width(self) -> int:
        return max(len(self.inputs), 1)  # a graph without features has one constant input

    def apply(self, view: View, rows: Array) -> Array:
        """The inputs of each row, as float32 [rows, width]."""
        if not self.inputs:
            return np.ones((len(rows), 1), np.float32)
        # A schema only grows, so a plan that found every input holds for all that follow it.
        if not (plan := self._plan(view.snapshot.schema)).complete:
            plan = self._plan(view.schema)
        out = np.empty((len(rows), len(self.inputs)), np.float32)
        _scale(view.layers, rows, plan.columns, plan.table, plan.leading, out)
        return out

    def _plan(self, schema: Schema) -> _Plan:
        for plan in self._plans:
            if plan.schema is schema:
                return plan
        absent = len(schema.columns)
        columns = np.array([schema.positions.get(i.column, absent) for i in self.inputs], np.int32)
        table = np.empty((4, len(self.inputs)), np.float32)
        table[1:] = np.array([(i.shift, i.scale, i.fill) for i in self.inputs]).T
        table[0] = [
            _test(item, schema, position)
            for item, position in zip(self.inputs, columns.tolist(), strict=True)
        ]
        direct = (columns == np.arange(len(columns))) & (table[0] == _NUMBER)
        complete = bool((columns < absent).all() and (table[0] != _NEVER).all())
        plan = _Plan(schema, columns, table, int(direct.cumprod().sum()), complete)
        self._plans = (plan, *self._plans[:3])
        return plan


def _test(item: Input, schema: Schema, position: int) -> float:
    if item.category is None:
        return _MISSING if item.missing else _NUMBER
    known = position < len(schema.columns)
    return schema.columns[position].codes.get(item.category, _NEVER) if known else _NEVER


@kernel
def _scale(
    graph: Layers, rows: Array, columns: Array, table: Array, leading: int, out: Array
) -> None:
    tests, shifts, scales, fills = table[0], table[1], table[2], table[3]
    clip = np.float32(CLIP)
    for at in range(len(rows)):
        stored, inputs = record(graph, rows[at])[0], out[at]
        direct = min(leading, len(stored))
        for index in range(direct):  # the usual case, in a loop that vectorises
            value = stored[index]
            scaled = min(max((value - shifts[index]) * scales[index], -clip), clip)
            inputs[index] = scaled if value == value else fills[index]
        for index in range(direct, len(columns)):
            value = stored[columns[index]] if columns[index] < len(stored) else np.float32(np.nan)
            if tests[index] == _NUMBER:
                scaled = min(max((value - shifts[index]) * scales[index], -clip), clip)
                inputs[index] = scaled if value == value else fills[index]
            else:
                inputs[index] = (
                    value != value if tests[index] == _MISSING else value == tests[index]
                )

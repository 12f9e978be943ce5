"""Reads the cells of a change's rows as those of their table's file were read."""

import math
from collections.abc import Mapping
from typing import Any

from fewhop.core.errors import FewhopError, listed, quoted
from fewhop.core.graph.columns.numbers import GAPS, parse_number
from fewhop.core.graph.columns.schema import as_text
from fewhop.core.graph.columns.times import parse_time
from fewhop.core.graph.columns.values import FeatureWriter
from fewhop.core.graph.linked.relations import LinkedSchema
from fewhop.core.jit import Array

Cells = Mapping[str, Any]


class CellReader:
    """For one table and one change. `place` and `at` name a row in a message."""

    def __init__(self, schema: LinkedSchema, number: int) -> None:
        self._table = table = schema.tables[number]
        self._fields, task = table.features.fields, schema.task
        self._names = {table.id, table.time, *table.links, *self._fields, *table.ignored}
        if number == schema.labels or (number == schema.subject and task.in_table):
            self._names |= {task.label, task.known, task.split}
        self.writer = FeatureWriter(table.features)

    def cells(self, given: Cells, place: str, at: int) -> Cells:
        """Under the table's own names, from which letter case and spaces around may differ."""
        if given.keys() <= self._names:
            return given
        names = {name.casefold(): name for name in self._names if name}
        found: dict[str, Any] = {}
        for written, value in given.items():
            name = written if written in self._names else names.get(written.strip().casefold())
            if name is None or name in found:
                problem = (
                    "is there twice"
                    if name
                    else f"does not exist. Choose from: {listed(sorted(names.values()), 30)}"
                )
                raise FewhopError(f"{place}[{at}]: column {quoted(written)} {problem}.")
            found[name] = value
        return found

    def is_absent(self, value: object) -> bool:
        return value is None or (
            isinstance(value, str) and (not value.strip() or value in self._table.missing)
        )

    def id(self, cells: Cells, column: str, place: str, at: int) -> str:
        try:
            return as_text(_as_written(self._given(cells, column)))
        except ValueError as error:
            raise FewhopError(f"{place}[{at}]: column {quoted(column)} {error}.") from error

    def time(self, cells: Cells, column: str, place: str, at: int) -> int:
        try:
            return parse_time(self._given(cells, column), self._table.day_first)
        except ValueError as error:
            raise FewhopError(f"{place}[{at}]: column {quoted(column)} {error}.") from error

    def values(self, stored: Array, cells: Cells, place: str, at: int) -> Array:
        features = {
            name: self._value(field.first.kind, field.first.codes, cells[name])
            for name, field in self._fields.items()
            if name in cells
        }
        return self.writer.write(stored, features, f"{place}[{at}]") if features else stored

    def _given(self, cells: Cells, column: str) -> Any:
        if self.is_absent(value := cells.get(column)):
            raise ValueError("is missing")
        return value

    def _value(self, kind: str, categories: Mapping[str, int], value: Any) -> Any:
        if kind == "category":
            value = _as_written(value)
            if isinstance(value, bool):
                value = next(
                    (w for w in (str(value), str(value).upper()) if w in categories),
                    str(value).lower(),
                )
        if not isinstance(value, str) or value in categories:
            return value
        if self.is_absent(value) or (
            (value := value.strip()).lower() in GAPS and kind != "category"
        ):
            return None
        if kind == "number" or (kind == "boolean" and value[0].isdecimal()):
            return (
                value if math.isnan(number := parse_number(value, self._table.decimal)) else number
            )
        return value


def _as_written(value: Any) -> Any:
    """pandas makes floats of whole numbers in a column that has a gap."""
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) < 2**53 else value
    return value.strip() if isinstance(value, str) else value

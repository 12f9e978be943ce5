"""Reads the cells of a change's rows as those of their table's file were read."""

import math
from array import array
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import islice
from typing import Any, TypeAlias

import numpy as np

from fewhop.core.errors import FewhopError, listed, quoted
from fewhop.core.schema import lists
from fewhop.core.schema.columns import BOOLEANS, Field, as_text
from fewhop.core.schema.graph import GraphSchema
from fewhop.core.schema.ids import plain_id
from fewhop.core.schema.names import is_among
from fewhop.core.schema.numbers import GAPS, GAPS_IN_TEXT, parse_number
from fewhop.core.schema.times import parse_time
from fewhop.core.schema.values import FeatureWriter, unknown_name

Cells = Mapping[str, Any]
Values: TypeAlias = "array[float]"
"""The float32 that one row stores. For so few, each call of NumPy would cost more than the rest."""
NO_VALUES, _MISSING = array("f"), array("f", [math.nan])
_TRUTHS = BOOLEANS | {"1": 1, "0": 0}


class CellReader:
    """For one table and one change. `place` and `at` name a row in a message."""

    def __init__(self, schema: GraphSchema, name: str, *, extend: bool = True) -> None:
        """`name` is a table's or a task's. Without `extend`, a column that it lacks is refused."""
        self._extend, self._holds_labels = extend, name in schema.tasks
        self._table = table = schema.writable[name]
        self._fields = table.features.fields
        used, unused = {table.id, table.time, *table.links, *self._fields}, [*table.ignored]
        for task in schema.tasks.values():
            if name == task.name or (name == task.table and task.in_table):
                used |= {task.label, task.known, task.time}
                unused += [task.split] if task.split else []
        self._used = {name for name in used if name}
        self._ignored = tuple(name for name in unused if name not in used)
        self._names = {*self._used, *self._ignored}
        self.new_columns: list[str] = []
        """Those that `cells` has met, and that the table lacks."""
        self._width = len(table.features.columns)
        self._read: dict[object, float] = {}
        self.writer = FeatureWriter(table.features)

    def cells(self, given: Cells, place: str, at: int) -> Cells:
        """Under the table's own names, from which letter case and spaces around may differ."""
        if given.keys() <= self._names:
            return given
        found: dict[str, Any] = {}
        for written, value in self._spread(given):
            name = self.column(written) or self._new_column(written, f"{place}[{at}]")
            if name in found:
                raise FewhopError(f"{place}[{at}]: column {quoted(written)} is there twice.")
            found[name] = value
        return found

    def column(self, written: str) -> str | None:
        """Return the table's own name for a column, if it has the column."""
        return written if written in self._names else self._loose.get(_loosely(written))

    def without_ignored(self, given: Cells, prefix: str = "") -> Cells:
        """Return a row, or a record in it under `prefix`, without the ignored columns."""
        if not self._ignored or (not prefix and given.keys() <= self._used):
            return given
        kept = {}
        for key, value in given.items():
            written = prefix + key
            if self.column(written) in self._used:
                kept[key] = value
            elif is_among(written, self._ignored):
                continue
            elif isinstance(value, dict):
                kept[key] = self.without_ignored(value, f"{written}.")
            else:
                kept[key] = value
        return kept

    def _new_column(self, written: str, place: str) -> str:
        if self._holds_labels:
            raise FewhopError(
                f"{place}: column {quoted(written)} does not exist. Choose from: "
                f"{listed(sorted(self._used))}. Labels take no other column."
            )
        if not self._extend:
            raise unknown_name("column", written, sorted(self._used), place)
        name = self._loose[_loosely(written)] = written.strip()
        self.new_columns.append(name)
        return name

    @cached_property
    def _loose(self) -> dict[str, str]:
        return {name.casefold(): name for name in (*self._ignored, *self._used)}

    def _spread(self, given: Cells, prefix: str = "") -> Iterator[tuple[str, Any]]:
        """As in a file, a nested record has a column for each field, such as `address.city`."""
        for key, value in given.items():
            loose = _loosely(written := prefix + key)
            is_record = loose not in self._loose and (value is None or isinstance(value, dict))
            fields = [n for n in self._loose if n.startswith(f"{loose}.")] if is_record else []
            if not fields:
                yield written, value
            elif value is None:
                yield from ((self._loose[name], None) for name in fields)
            else:
                yield from self._spread(value, f"{written}.")

    def is_absent(self, value: object) -> bool:
        return value is None or (
            isinstance(value, str) and (not value.strip() or value in self._table.missing)
        )

    def has_value(self, value: object) -> bool:
        """Say whether a cell holds anything but a blank or a word for a gap."""
        is_gap = isinstance(value, str) and value.strip().lower() in GAPS
        return not (is_gap or self.is_absent(value))

    def id(self, cells: Cells, column: str, place: str, at: int) -> str:
        if (found := self.link(cells.get(column), column, place, at)) is None:
            raise _refusal(place, at, column, "is missing")
        return found

    def link(self, value: object, column: str, place: str, at: int) -> str | None:
        """An id that may be absent."""
        if self.is_absent(value):
            return None
        try:
            return plain_id(as_text(str(value) if type(value) is int else _as_written(value)))
        except ValueError as error:
            raise _refusal(place, at, column, error) from error

    def time(self, cells: Cells, column: str, place: str, at: int) -> int:
        if self.is_absent(value := cells.get(column)):
            raise _refusal(place, at, column, "is missing")
        try:
            return parse_time(value, self._table.day_first)
        except ValueError as error:
            raise _refusal(place, at, column, error) from error

    def values(self, stored: Values, cells: Cells, place: str, at: int) -> Values:
        """A copy of `stored`, with the row's cells written over it."""
        row, groups = padded(stored, self._width), {}
        for name, field in self._fields.items():
            if name not in cells:
                continue
            if (column := field.first).group:
                groups[name] = self._value(column.kind, column.codes, cells[name])
                continue
            try:
                row[field.positions[0]] = self._scalar(field, cells[name])
            except ValueError as error:
                raise _refusal(place, at, name, error) from error
        for name in cells if self.new_columns else ():
            if name not in self._names:
                groups[name] = self._new_value(name, cells[name])
        if not groups:
            return row
        written = self.writer.write(np.frombuffer(row, np.float32), groups, f"{place}[{at}]")
        return array("f", written.tobytes())

    def _new_value(self, name: str, value: Any) -> Any:
        """Read a cell of a column that the change adds. Its first value sets its kind."""
        if column := self.writer.added(name):
            return self._value(column.kind, column.codes, value)
        return self._value("text", {}, value)

    def _scalar(self, field: Field, value: Any) -> float:
        """Cells repeat down a column, so each distinct one is read once."""
        cell = (field, type(value), value) if isinstance(value, str | int) else None
        if (number := self._read.get(cell)) is None:
            given = self._value(field.first.kind, field.first.codes, value)
            number = self.writer.scalar(int(field.positions[0]), given)
            if cell:
                self._read[cell] = number
        return number

    def _value(self, kind: str, categories: Mapping[str, int], value: Any) -> Any:
        if kind == "category":
            return self._category(categories, value)
        if kind == "text" and isinstance(value, str):
            return (
                None if self.is_absent(value := value.strip()) or value in GAPS_IN_TEXT else value
            )
        if isinstance(value, str):
            if self.is_absent(value) or (value := value.strip()).lower() in GAPS:
                return None
            if kind == "number" or (kind == "boolean" and value[0].isdecimal()):
                number = parse_number(value, self._table.decimal)
                return value if math.isnan(number) else number
            if kind in ("set", "vector"):
                value = _as_list(value)
        if kind == "set" and isinstance(value, list):
            members = (each for each in value if each not in (None, ""))
            return [_as_written(each) if isinstance(each, float) else each for each in members]
        return value

    def _category(self, categories: Mapping[str, int], value: Any) -> Any:
        if isinstance(value, str) and value in categories:
            return value
        if not isinstance(value, str | int | float) or value in (math.inf, -math.inf):
            return value
        text = str(value := _as_written(value))
        if (known := _respelt(text, categories)) is not None:
            return known
        is_code = text == "NA" and next(iter(categories), "").isupper()  # such as Namibia's
        if self.is_absent(value) or (text in GAPS_IN_TEXT and not is_code):
            return None
        return text.lower() if isinstance(value, bool) else text


def padded(values: Values, width: int) -> Values:
    """A copy, with missing values in the columns that were added since."""
    return values + _MISSING * (width - len(values))


def _refusal(place: str, at: int, column: str, problem: object) -> FewhopError:
    return FewhopError(f"{place}[{at}]: column {quoted(column)} {problem}.")


def _as_written(value: Any) -> Any:
    """pandas makes floats of whole numbers in a column that has a gap."""
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) < 2**53 else value
    return value.strip() if isinstance(value, str) else value


def _as_list(text: str) -> list[Any] | str:
    """Text that is no list stays as it is, and the writer refuses it."""
    items = lists.bracketed(text)
    items = lists.items_of(text.replace("|", ";")) if items is None else items
    return text if items is None else items


def _respelt(text: str, categories: Mapping[str, int]) -> str | None:
    """The category that `text` is, in another tool's spelling of a whole number, a yes or a no."""
    spellings = [text, f"{text}.0", text.removesuffix(".0")]
    if text in ("True", "False"):
        spellings += text.upper(), text.lower()
    if known := next((each for each in spellings if each in categories), None):
        return known
    pair = {_TRUTHS.get(name.lower()): name for name in islice(categories, 2)}
    return pair.get(_TRUTHS.get(text.lower())) if pair.keys() == {0, 1} else None


def _loosely(name: str) -> str:
    return name.strip().casefold()

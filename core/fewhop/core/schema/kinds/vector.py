"""A list of numbers of one length, which takes a stored column for each of them."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import orjson

from fewhop.core.errors import quoted
from fewhop.core.schema import lists
from fewhop.core.schema.additions import MAX_ADDED_COLUMNS, Additions
from fewhop.core.schema.columns import Array, Column, Field, Value, decimal
from fewhop.core.schema.kinds.base import (
    ColumnKind,
    LiteralNotation,
    Notation,
    RowValues,
    as_array,
    trimmed,
)
from fewhop.core.schema.kinds.file_column import Encoded, FileColumn, LeftOut
from fewhop.core.schema.kinds.number import checked_number, is_number, parse_quantity
from fewhop.core.schema.numbers import are_finite_numbers, packed_numbers


class VectorKind(ColumnKind):
    """It may be written as a list, or as text in any of the ways that `schema.lists` reads."""

    name = "vector"
    sql_type = "JSON::FLOAT[]"
    stores_numbers_as_sent = True

    def parse(self, cell: Any, column: Column, notation: Notation) -> Any:
        items = parse_list(cell, notation)
        if not isinstance(items, list):
            return items
        if not are_finite_numbers(items):
            return [item if item == item else None for item in items]
        return items or None

    def write(self, value: Any, field: Field, row: RowValues, additions: Additions) -> None:
        if value is None:
            as_array(row)[field.positions] = np.nan
            return
        if not isinstance(value, list):
            raise ValueError(f"is a vector, and must be a list, not {quoted(value)}")
        if len(value) != len(field.positions):
            raise ValueError(f"must have {len(field.positions):,} numbers, not {len(value):,}")
        numbers = packed_numbers(value)
        if numbers is None:
            numbers = np.array([self.encode_part(item, field.first) for item in value])
        as_array(row)[field.positions] = numbers

    def parse_part(self, cell: Any, notation: Notation) -> Any:
        # As in a file, a number inside a list is never a word for a gap.
        return parse_quantity(cell, LiteralNotation(notation.decimal, notation.missing))

    def encode_part(self, value: Any, column: Column) -> float:
        return math.nan if value is None else checked_number(value)

    def takes(self, value: Any) -> bool:
        return isinstance(value, list)

    def new_columns(self, name: str, value: Any) -> list[Column]:
        length = min(len(value), MAX_ADDED_COLUMNS + 1)  # One more than that is refused as well.
        return [Column.part(name, "vector", index) for index in range(length)]

    def recognises(self, column: FileColumn) -> bool:
        if column.holds_sparse_vectors:
            _check_sparse_size(column)
            return True
        if column.holds_lists:
            return True
        if column.is_named_as_codes or column.mostly(is_number):
            return False
        if not column.mostly(lambda value: lists.separated_numbers(value) is not None):
            return False
        lengths = {len(lists.separated_numbers(value) or ()) for value in column.cells.values}
        return len(lengths) == 1

    def read(self, column: FileColumn) -> Encoded:
        if column.known:
            length = len(column.known.members)
        else:
            ((length, _),) = Counter(map(len, filter(None, column.items))).most_common(1)
        fitting = [len(each) in (0, length) and lists.all_numbers([each]) for each in column.items]
        what = "lists of 1 number" if length == 1 else f"lists of {length:,} numbers"
        column.check_all(np.array(fitting, bool), what)
        filled = [each or [None] * length for each in column.items]
        numbers = np.array(filled, float).reshape(-1, length)
        column.check_range(numbers, "of which a number is beyond ±3.4e38.")
        stored = [Column.part(column.name, "vector", index) for index in range(length)]
        return Encoded(stored, column.cells.spread(numbers.astype(np.float32)))

    def decode(self, stored: Array, field: Field, texts: Mapping[int, str] | None) -> Value:
        return [None if np.isnan(number) else decimal(number) for number in stored]

    def exported_cell(self, stored: Array, field: Field, texts: Mapping[int, str]) -> str:
        return orjson.dumps(stored.copy(), option=orjson.OPT_SERIALIZE_NUMPY).decode()


VECTOR = VectorKind()


def parse_list(cell: Any, notation: Notation) -> Any:
    """Return the items that a cell lists, None for a gap, and otherwise the cell."""
    cell = trimmed(cell, notation)
    if not isinstance(cell, str):
        return cell
    items = lists.items_in_any_notation(cell)
    return cell if items is None else items


def _check_sparse_size(column: FileColumn) -> None:
    matches = filter(None, map(lists.SPARSE.fullmatch, column.cells.values))
    size = max(float(match[1] or "inf") for match in matches)
    if size > lists.MAX_MEMBERS or size * len(column.cells.codes) > lists.MAX_SET_VALUES:
        raise LeftOut("its sparse vectors state no size, or are too long to keep in full")

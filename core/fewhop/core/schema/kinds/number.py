"""A number, which is stored as it is."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from numbers import Real
from typing import Any, cast

import numpy as np

from fewhop.core.errors import FewhopError, option, quoted
from fewhop.core.schema.additions import Additions
from fewhop.core.schema.columns import Array, Column, Field, Value, decimal
from fewhop.core.schema.kinds.base import Notation, ScalarKind, is_stated_gap, trimmed
from fewhop.core.schema.kinds.file_column import ENOUGH_ROWS, Encoded, FileColumn, LeftOut
from fewhop.core.schema.kinds.fitting import RankedInput, RowSample, quantity_inputs
from fewhop.core.schema.numbers import LARGEST, currencies, parse_number, parse_numbers

_CODE = re.compile(r"0\d+|\+\d{10,}")
"""A postcode or a telephone number looks like this, and no quantity does."""
_NO_AMOUNT = re.compile(r"-?\d+(?:\.0|[eE]\d+|(?:\.\d+){2,})?")
"""Codes that pass for numbers look like this: 10115, 10115.0, 12E4 or 102.345.678."""
_ID_DIGITS = 15
_FEW_CODES = 20
_LONG_TAILED = 6
"""Past this excess kurtosis, a few values would have all of an input's range."""


class NumberKind(ScalarKind):
    """It may be written with either decimal mark, in groups, as money or in per cent."""

    name = "number"
    sql_type = "FLOAT"
    stores_numbers_as_sent = True

    def parse(self, cell: Any, column: Column, notation: Notation) -> Any:
        if isinstance(cell, str):
            return parse_quantity(cell, notation)
        return None if cell != cell or is_stated_gap(cell, notation) else cell

    def encode(self, value: Any, field: Field, additions: Additions) -> float:
        if type(value) is bool and field.name in additions.flags:
            return float(value)
        return checked_number(value)

    def recognises(self, column: FileColumn) -> bool:
        if column.holds_lists or column.is_named_as_codes or not column.mostly(is_number):
            return False
        if any(map(_CODE.fullmatch, column.cells.values)):
            return column.declared in ("int", "long")
        return not column.is_typed_text or _is_meant_as_numbers(column)

    def read(self, column: FileColumn) -> Encoded:
        values = column.cells.values
        if len(symbols := currencies(values)) > 1:
            raise FewhopError(
                f"{column.file}: column {quoted(column.name)} has amounts in "
                f"{' and '.join(sorted(symbols))}. Convert them, or add "
                f"{option('ignore', column.heading)}."
            )
        readings = {mark: parse_numbers(values, mark) for mark in _possible_marks(column)}
        mark, doubtful = column.best_reading(readings)
        if doubtful is not None:
            if len(column.decimal_marks) != 1:
                raise column.refusal(
                    doubtful,
                    "which can be read in two ways. Say which is the decimal mark, with "
                    f"{option('decimal', '.')} or {option('decimal', ',')}",
                )
            (mark,) = column.decimal_marks
        encoded = column.encoded(Column(name=column.name), readings[mark], "numbers")
        encoded.values[np.isin(encoded.values, list(column.missing_numbers))] = np.nan
        return encoded

    def check_useful(self, column: FileColumn, encoded: Encoded) -> None:
        values, rows = column.cells.values, int(column.cells.counts.sum())
        if len(values) == rows and all(map(str.isdecimal, values)):
            check_not_ids(encoded.values[~np.isnan(encoded.values)], are_distinct=lambda: True)

    def decode(self, stored: Array, field: Field, texts: Mapping[int, str] | None) -> Value:
        return decimal(stored[0])

    def exported(self, stored: Array, field: Field, texts: Mapping[int, str]) -> Array:
        return stored[:, 0]

    def row_inputs(self, column: Column, sample: RowSample) -> Iterator[RankedInput]:
        known = sample.known
        is_long_tailed = len(np.unique(known)) > 2 and _excess_kurtosis(known) > _LONG_TAILED
        return quantity_inputs(column, sample, known, "log" if is_long_tailed else None)


NUMBER = NumberKind()


def parse_quantity(cell: Any, notation: Notation) -> Any:
    """Return the number that a cell spells, None for a gap, and otherwise the cell."""
    cell = trimmed(cell, notation)
    if not isinstance(cell, str):
        return cell
    number = parse_number(cell, notation.decimal)
    if math.isnan(number):
        return cell
    return None if is_stated_gap(number, notation) else number


def checked_number(value: Any) -> float:
    """Return a value that is a number within the range of a float32. Raises ValueError."""
    is_usual = type(value) is float or type(value) is int
    if not is_usual and (isinstance(value, bool) or not isinstance(value, Real)):
        raise ValueError(f"must be a number, not {quoted(value)}")
    if not -LARGEST <= cast(float, value) <= LARGEST:
        raise ValueError(f"must be a finite number within ±3.4e38, not {quoted(value)}")
    return float(value)


def is_number(text: str) -> bool:
    """Say whether `text` is a finite number, with one decimal mark or the other."""
    return any(math.isfinite(parse_number(text, mark)) for mark in ".,")


def check_not_ids(wholes: Array, are_distinct: Callable[[], bool]) -> None:
    """Raise LeftOut if a column's whole numbers are long ids, or count its rows.

    That needs them to be distinct, which is slow to find out and so is asked last.
    """
    if len(wholes) < ENOUGH_ROWS:
        return
    least = wholes.min()
    if least >= 10 ** (_ID_DIGITS - 1) and are_distinct():
        raise LeftOut("it looks like an id", "categories")
    if 0 <= least <= 1 and len(wholes) - 1 <= wholes.max() <= len(wholes) and are_distinct():
        raise LeftOut("it looks like a row number", "categories")


def _is_meant_as_numbers(column: FileColumn) -> bool:
    """Say whether a column that is typed as text, and spells numbers, is to be read as numbers.

    It is if it has many different amounts, as when an export has written its decimals as text, or
    if the user has stated a decimal mark. Digits alone never are, since they may be postcodes.
    """
    values = column.cells.values
    if all(map(str.isdecimal, values)):
        if len(values) > _FEW_CODES:
            column.warn("its type is text, so it is not read as numbers. For that, cast it.")
        return False
    if column.stated_decimal:
        return True
    as_codes = f"If its values are codes, add {option('categories', column.heading)}."
    if len(values) > _FEW_CODES and not column.mostly(lambda v: bool(_NO_AMOUNT.fullmatch(v))):
        column.warn(f"its type is text, but it holds amounts, and is read as numbers. {as_codes}")
        return True
    column.warn(
        "its type is text, so it is not read as numbers. For that, give it a type of numbers or "
        f"add {option('decimal', '.')}. {as_codes}"
    )
    return False


def _possible_marks(column: FileColumn) -> list[str]:
    """Return the decimal marks that a column may have. With no sign of a comma, it is a point."""
    stated = column.stated_decimal
    may_be_comma = (
        column.separator == ";"
        or any("," in value for value in column.cells.values)
        or stated == ","
        or "," in column.decimal_marks
    )
    if not may_be_comma:
        return ["."]
    return [stated] if stated and (column.separator or column.is_typed_text) else [".", ","]


def _excess_kurtosis(values: Array) -> float:
    squares = (values - values.mean()) ** 2
    return float(np.mean(squares**2) / squares.mean() ** 2 - 3)

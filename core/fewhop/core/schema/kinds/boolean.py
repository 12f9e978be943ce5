"""A yes or a no, which is stored as 1 or 0."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from fewhop.core.errors import quoted
from fewhop.core.schema.additions import Additions
from fewhop.core.schema.columns import BOOLEANS, Array, Column, Field, Value
from fewhop.core.schema.kinds.base import Notation, ScalarKind, trimmed
from fewhop.core.schema.kinds.file_column import TRIAL_VALUES, Encoded, FileColumn
from fewhop.core.schema.kinds.number import parse_quantity

_IN_FILES = BOOLEANS | {"1": 1, "0": 0, "1.0": 1, "0.0": 0}


class BooleanKind(ScalarKind):
    """It may be written as true, yes, t, y or 1, in any letter case, and likewise for a no."""

    name = "boolean"
    sql_type = "BOOLEAN"

    def parse(self, cell: Any, column: Column, notation: Notation) -> Any:
        return cell if type(cell) is bool else parse_flag(cell, notation)

    def encode(self, value: Any, field: Field, additions: Additions) -> float:
        return checked_flag(value)

    def takes(self, value: Any) -> bool:
        return isinstance(value, bool)

    def recognises(self, column: FileColumn) -> bool:
        words = {value.lower() for value in column.cells.values[:TRIAL_VALUES]}
        return words in ({"t", "f"}, {"y", "n"}) or words <= {"true", "false", "yes", "no"}

    def read(self, column: FileColumn) -> Encoded:
        flags = [_IN_FILES.get(value.lower(), np.nan) for value in column.cells.values]
        stored = Column(name=column.name, kind="boolean")
        return column.encoded(stored, np.array(flags, float), "true or false")

    def decode(self, stored: Array, field: Field, texts: Mapping[int, str] | None) -> Value:
        return bool(stored[0])

    def exported(self, stored: Array, field: Field, texts: Mapping[int, str]) -> Array:
        return stored[:, 0]


BOOLEAN = BooleanKind()


def parse_flag(cell: Any, notation: Notation) -> Any:
    """Return the boolean or the number that a cell spells, None for a gap, or else the cell."""
    cell = trimmed(cell, notation)
    if not isinstance(cell, str):
        return cell
    if cell[0].isdecimal():
        return parse_quantity(cell, notation)
    flag = BOOLEANS.get(cell.lower())
    return cell if flag is None else bool(flag)


def checked_flag(value: Any) -> float:
    """Return 1 or 0 for a boolean, or for one of those numbers. Raises ValueError.

    It takes words too, since the nodes in changes of format 1 have them.
    """
    if type(value) is bool:
        return float(value)
    flag = BOOLEANS.get(value.lower()) if isinstance(value, str) else value
    if not isinstance(flag, Real) or flag not in (0, 1):
        raise ValueError(f"must be true or false, not {quoted(value)}")
    return float(flag)

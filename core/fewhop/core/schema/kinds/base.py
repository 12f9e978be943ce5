"""What a kind of column must know, from a cell as it is sent to a network's inputs.

A *cell* is what a user wrote. `parse` makes a *value* of it, which is JSON in a spelling that
needs no guessing, and which is what a store keeps of a change. `write` makes the float32 numbers
that a graph *stores* of a value, and `decode` makes a value of those again.
"""

import math
from abc import ABC, abstractmethod
from array import array
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, TypeAlias

import numpy as np

from fewhop.core.schema.additions import Additions
from fewhop.core.schema.columns import Array, Column, Field, Kind, Value
from fewhop.core.schema.gaps import stated_gaps
from fewhop.core.schema.inputs import Input
from fewhop.core.schema.kinds.file_column import Encoded, FileColumn
from fewhop.core.schema.kinds.fitting import RankedInput, RowSample, quantity_inputs, standardised
from fewhop.core.schema.numbers import GAPS

RowValues: TypeAlias = "array[float]"
"""The numbers of one node, as float32, or of one row of a linked table, as float64. For so few,
NumPy's calls would cost the most."""


class Notation(Protocol):
    """How the files of a table spelt their values. A request is read in the same way."""

    @property
    def decimal(self) -> Literal[".", ","]:
        """The decimal mark."""

    @property
    def missing(self) -> tuple[str, ...]:
        """The words for a missing value, beside the usual ones."""


class LiteralNotation(NamedTuple):
    """A notation in which only the very text of one of its `missing` words is a gap."""

    decimal: Literal[".", ","]
    missing: tuple[str, ...]


class ColumnKind(ABC):
    """One kind of column, as PyTorch Frame has a `TensorMapper` for each of its types."""

    name: ClassVar[Kind]
    sql_type: ClassVar[str]
    """The DuckDB type that `exported` cells are cast to."""
    stores_numbers_as_sent: ClassVar[bool] = False
    """Whether each of its stored columns holds a number just as a request has it."""
    has_categories: ClassVar[bool] = False
    """Whether it stores a position in `Column.categories`."""
    has_members: ClassVar[bool] = False
    """Whether it has a stored column of 0 and 1 for each of its words, and may gain more."""
    has_terms: ClassVar[bool] = False
    """Whether it stores a text's key and terms, whose inputs come from `encoders.text`."""

    # From a request

    @abstractmethod
    def parse(self, cell: Any, column: Column, notation: Notation) -> Any:
        """Return the value that a cell means, or None if it means that there is none.

        A cell that means nothing is returned, for `write` to refuse. A value parses as itself.
        """

    @abstractmethod
    def write(self, value: Any, field: Field, row: RowValues, additions: Additions) -> None:
        """Store a value, or None, in `row`. Raises ValueError, with words that follow its name.

        Stored changes are replayed through this, so what it has once accepted never changes.
        """

    def parse_part(self, cell: Any, notation: Notation) -> Any:
        """Do as `parse` does, for a cell that names one stored column, as `point[0]` does."""
        return cell

    def encode_part(self, value: Any, column: Column) -> float:
        """Return the number to store for a value that `parse_part` gave. Raises ValueError."""
        raise NotImplementedError

    def takes(self, value: Any) -> bool:
        """Say whether a new column with this first value is of this kind, if of none before it."""
        return False

    def new_columns(self, name: str, value: Any) -> list[Column]:
        """Return the stored columns of a new field whose first value this is."""
        return [Column(name=name, kind=self.name)]

    # From a file

    def recognises(self, column: FileColumn) -> bool:
        """Say whether a column is of this kind, given that no kind before it in KINDS took it."""
        return False

    @abstractmethod
    def read(self, column: FileColumn) -> Encoded:
        """Read all the cells of a column. Raises FewhopError for one that is unlike the others."""

    def check_useful(self, column: FileColumn, encoded: Encoded) -> None:  # noqa: B027
        """Raise LeftOut if a column that was guessed to be of this kind would teach nothing."""

    # Back to the user

    @abstractmethod
    def decode(self, stored: Array, field: Field, texts: Mapping[int, str] | None) -> Value:
        """Return the value of a field's own stored numbers, of which not all are missing."""

    def exported(self, stored: Array, field: Field, texts: Mapping[int, str]) -> Array:
        """Return a cell for each row of a field's stored numbers [rows, its columns].

        The cells are float32, or else text and None. They are cast to `sql_type`.
        """
        cells = np.full(len(stored), None)
        for row in np.flatnonzero(~np.isnan(stored).all(1)):
            cells[row] = self.exported_cell(stored[row], field, texts)
        return cells

    def exported_cell(self, stored: Array, field: Field, texts: Mapping[int, str]) -> str:
        """Return the text of one cell for `exported`."""
        return str(self.decode(stored, field, texts))

    # To a network

    def node_inputs(self, column: Column, known: Array) -> list[Input]:
        """Fit a plain graph's inputs to the `known` values, as float64, of one stored column."""
        return [standardised(column.name, known)]

    def row_inputs(self, column: Column, sample: RowSample) -> Iterator[RankedInput]:
        """Fit the inputs of one stored column of a linked table."""
        return quantity_inputs(column, sample, sample.known)


class ScalarKind(ColumnKind):
    """A kind that stores one number for a value."""

    @abstractmethod
    def encode(self, value: Any, field: Field, additions: Additions) -> float:
        """Return the number to store for a value that is not None. Raises ValueError."""

    def write(self, value: Any, field: Field, row: RowValues, additions: Additions) -> None:
        row[field.position] = math.nan if value is None else self.encode(value, field, additions)


def is_blank(cell: object, notation: Notation) -> bool:
    """Say whether a cell is null, NaN, spaces, or one of its table's own words for a gap."""
    is_empty = not cell.strip() if isinstance(cell, str) else cell is None or cell != cell
    return is_empty or is_stated_gap(cell, notation)


def is_stated_gap(cell: object, notation: Notation) -> bool:
    """Say whether a cell is one of its table's own words for a gap, as text or as a number."""
    if not notation.missing:
        return False
    if isinstance(notation, LiteralNotation):
        return cell in notation.missing
    return cell in stated_gaps(notation.missing)


def trimmed(cell: Any, notation: Notation) -> Any:
    """Return a cell without the spaces around it, or None if it is blank or any word for a gap.

    This is for the kinds in which no word, such as "none", can be a value.
    """
    if is_blank(cell, notation):
        return None
    if not isinstance(cell, str):
        return cell
    text = cell.strip()
    return None if text.lower() in GAPS else text


def as_written(cell: Any) -> Any:
    """Undo what tools do to a code: pandas writes 7 as 7.0 in a column that has a gap."""
    if isinstance(cell, float):
        return int(cell) if cell.is_integer() and abs(cell) < 2**53 else cell
    return cell.strip() if isinstance(cell, str) else cell


def as_array(row: RowValues) -> Array:
    """Return a NumPy view of a row. The row cannot grow while the view is held."""
    return np.frombuffer(row, row.typecode)

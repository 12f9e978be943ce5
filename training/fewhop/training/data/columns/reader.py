"""Hands one column of a table to its kind, which makes the numbers that a graph stores of it."""

from collections.abc import Collection

from fewhop.core.errors import FewhopError
from fewhop.core.schema import lists
from fewhop.core.schema.columns import Field
from fewhop.core.schema.kinds import KINDS, kind_in_file
from fewhop.core.schema.kinds.file_column import ENOUGH_ROWS, Encoded, FileColumn, LeftOut
from fewhop.training.data.columns.missing import text_without_gaps, without_gaps
from fewhop.training.data.sources.reading import Reading
from fewhop.training.data.sources.table import Cells, Table

__all__ = ["ENOUGH_ROWS", "ColumnReader", "Encoded", "LeftOut"]


class ColumnReader(FileColumn):
    """The column at `position` of a table. `FileColumn` explains what a kind asks of it."""

    def __init__(self, table: Table, position: int, reading: Reading, known: Field | None) -> None:
        """`known` is the column as the graph has it already."""
        self._table, self._position, self._reading = table, position, reading
        self._raw = table.cells(position)
        heading = table.headings[position]
        self.file, self.heading, self.declared = table.name, heading.name, heading.declared
        self.name = known.name if known else heading.name
        self.known = known
        self.exported = table.exported is not None
        self.separator = table.separator
        self.stated_decimal = reading.options.decimal
        self.stated_dates = reading.options.dates
        self.cells = self._raw if self.exported else without_gaps(self._raw, reading)

    def read(self, judge: bool = True) -> Encoded:
        """Read it as the kind that the graph has it as, or else as the kind that it seems to be.

        It raises FewhopError for a cell that is unlike the others. If it may `judge`, it raises
        LeftOut for a new column that would teach nothing, such as one of ids.
        """
        if self.known:
            return self.known.kind.read(self)
        kind = kind_in_file(self)
        encoded = kind.read(self)
        if judge:
            if not encoded.columns:
                raise LeftOut("it is empty")
            kind.check_useful(self, encoded)
        return encoded

    def as_number(self) -> Encoded:
        """Read it as one number, however its cells look."""
        return KINDS["number"].read(self)

    def as_numbers(self) -> Encoded:
        """Read it as a vector if its first cell is a list, and otherwise as one number."""
        is_listed = self.cells.values and lists.bracketed(self.cells.values[0])
        return KINDS["vector" if is_listed else "number"].read(self)

    def as_categories(self) -> Encoded:
        """Read it as categories, however its cells look."""
        return KINDS["category"].read(self)

    def as_text(self) -> Encoded:
        """Read it as free text."""
        return KINDS["text"].read(self)

    @property
    def decimal_marks(self) -> set[str]:
        return self._table.decimal_marks

    def words(self, known: Collection[str] = ()) -> Cells:
        if self.exported:
            return self._raw
        return text_without_gaps(self._table, self._position, self._raw, self._reading, known)

    def warn(self, message: str) -> None:
        self._reading.warn(f"{self.place}: {message}")

    def refusal(self, value: str, problem: str) -> FewhopError:
        return self._table.refusal(self._position, value, problem)

"""Hands one column of a table to its kind, which makes the numbers that a graph stores of it."""

from collections.abc import Collection
from functools import cached_property

import numpy as np

from fewhop.core.errors import FewhopError
from fewhop.core.jit import Array
from fewhop.core.schema import lists
from fewhop.core.schema.columns import Column, Field
from fewhop.core.schema.gaps import stated_gaps
from fewhop.core.schema.kinds import KINDS, kind_in_file
from fewhop.core.schema.kinds.date import are_compact_dates
from fewhop.core.schema.kinds.file_column import (
    ENOUGH_ROWS,
    TRIAL_VALUES,
    Encoded,
    FileColumn,
    LeftOut,
)
from fewhop.core.schema.kinds.number import check_not_ids
from fewhop.core.schema.numbers import LARGEST
from fewhop.core.schema.times import DAY, NEVER, SECOND, YEAR_2020
from fewhop.training.data.columns.ids import check_digits
from fewhop.training.data.columns.missing import text_without_gaps, without_gaps
from fewhop.training.data.columns.times import typed_times
from fewhop.training.data.sources.reading import Reading
from fewhop.training.data.sources.table import Cells, Table

__all__ = ["ENOUGH_ROWS", "ColumnReader", "Encoded", "LeftOut"]


class ColumnReader(FileColumn):
    """The column at `position` of a table. `FileColumn` explains what a kind asks of it."""

    def __init__(self, table: Table, position: int, reading: Reading, known: Field | None) -> None:
        """`known` is the column as the graph has it already."""
        self._table, self._position, self._reading = table, position, reading
        heading = table.headings[position]
        self.file, self.heading, self.declared = table.name, heading.name, heading.declared
        self.name = known.name if known else heading.name
        self.known = known
        self.exported = table.exported is not None
        self.separator = table.separator
        self.stated_decimal = reading.options.decimal
        self.stated_dates = reading.options.dates
        self._type = heading.type
        self._missing = () if self.exported else reading.options.missing or ()
        self.is_typed_text = heading.type.family == "text" and not heading.declared

    def read(self, judge: bool = True) -> Encoded:
        """Read it as the kind that the graph has it as, or else as the kind that it seems to be.

        It raises FewhopError for a cell that is unlike the others. If it may `judge`, it raises
        LeftOut for a new column that would teach nothing, such as one of ids.
        """
        if typed := self._by_type(judge):
            return typed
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
        return self._typed_numbers() or KINDS["number"].read(self)

    def as_numbers(self) -> Encoded:
        """Read it as a vector if its first cell is a list, and otherwise as one number."""
        if self._type.is_number:
            return self.as_number()
        is_listed = self.cells.values and lists.bracketed(self.cells.values[0])
        return KINDS["vector" if is_listed else "number"].read(self)

    def as_categories(self) -> Encoded:
        """Read it as categories, however its cells look."""
        return KINDS["category"].read(self)

    def as_text(self) -> Encoded:
        """Read it as free text."""
        return KINDS["text"].read(self)

    def _by_type(self, judge: bool) -> Encoded | None:
        """Read typed numbers or dates, without making text of them.

        Returns None for other columns, and for one that has a cell which needs a closer look.
        """
        known = self.known.first.kind if self.known else None
        if self._type.family == "time" and known in (None, "date"):
            return self._typed_dates()
        if known == "number":
            return self._typed_numbers()
        if known or self.is_named_as_codes or self.declared.endswith("[]"):
            return None
        if (encoded := self._typed_numbers()) is None:
            return None
        numbers = encoded.values[~np.isnan(encoded.values)]
        if not len(numbers) or _may_be_dates(numbers):
            return None
        if judge:
            check_not_ids(numbers, lambda: self._are_distinct_integers(numbers))
        return encoded

    def _typed_numbers(self) -> Encoded | None:
        if not self._type.is_number:
            return None
        numbers = self._table.array(f"coalesce({self._type.as_double(self._sql)}, 'NaN'::DOUBLE)")
        if missing := list(self.missing_numbers):
            numbers[np.isin(numbers, missing)] = np.nan
        if (np.abs(numbers) > LARGEST).any():
            return None
        return Encoded([Column(name=self.name)], numbers[:, None])

    def _typed_dates(self) -> Encoded | None:
        times = typed_times(self._table, self._position, self._missing)
        if times is None or (times == NEVER).all():
            return None
        days = np.where(times == NEVER, np.nan, (times - YEAR_2020) // SECOND / (DAY // SECOND))
        day_first = {"dmy": True, "mdy": False}.get(self.stated_dates or "")
        return Encoded([Column(name=self.name, kind="date", day_first=day_first)], days[:, None])

    def _are_distinct_integers(self, numbers: Array) -> bool:
        """A float that is too large to hold each whole number is a quantity."""
        if numbers.max() >= self._type.whole_limit or (numbers % 1).any():
            return False
        ((distinct,),) = self._table.rows(f"count(DISTINCT {self._sql})")
        return bool(distinct >= len(numbers))

    @property
    def _sql(self) -> str:
        return f"c{self._position}"

    @cached_property
    def _raw(self) -> Cells:
        return self._table.cells(self._position)

    @cached_property
    def cells(self) -> Cells:
        return self._raw if self.exported else without_gaps(self._raw, self._reading)

    @property
    def missing_numbers(self) -> Collection[float]:
        return stated_gaps(self._missing).numbers

    @property
    def decimal_marks(self) -> set[str]:
        return self._table.decimal_marks

    def words(self, known: Collection[str] = ()) -> Cells:
        if self.exported:
            return self._raw
        if self._type.is_number:
            check_digits(self.place, self._raw.values)
        return text_without_gaps(self._table, self._position, self._raw, self._reading, known)

    def warn(self, message: str) -> None:
        self._reading.warn(f"{self.place}: {message}")

    def refusal(self, value: str, problem: str) -> FewhopError:
        return self._table.refusal(self._position, value, problem)


def _may_be_dates(numbers: Array) -> bool:
    """Say whether a column's numbers are dates such as 20251231, by some of them."""
    large = numbers[numbers > 0]
    trial = np.unique(large[:: len(large) // TRIAL_VALUES + 1])
    return are_compact_dates(list(map(str, trial.tolist())))

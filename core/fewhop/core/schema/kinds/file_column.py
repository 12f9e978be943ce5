"""A file's column as a kind sees it: cells of text, and a way to tell the user about them."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, Protocol, TypeVar

import numpy as np

from fewhop.core.errors import FewhopError, option, quoted
from fewhop.core.schema import lists
from fewhop.core.schema.columns import Array, Column, Field

ENOUGH_ROWS = 20
"""In fewer rows, distinct values are no sign of an id."""
TRIAL_VALUES = 200
"""A guess looks at about this many of a column's distinct values."""
_ID_NAME = re.compile(r"(?i:(?:^|[\W_])(?:id|uuid|guid))$|[a-z](?:Id|ID)$")
_NESTED = re.compile(r"\{\s*[\"'][^:]*:.*\}|\[\s*[\[{].*\]", re.DOTALL)

Way = TypeVar("Way")


class ColumnCells(Protocol):
    """A column as its distinct values, and each row's position among them."""

    @property
    def values(self) -> list[str]:
        """The distinct texts, of which none is empty."""

    @property
    def codes(self) -> Array:
        """The position of each row's text, or -1 where the row has none."""

    @property
    def counts(self) -> Array:
        """How many rows have each text."""

    def mapped(self, values: Iterable[str | None]) -> "ColumnCells":
        """Return the cells with each distinct text replaced by the next of `values`."""

    def spread(self, values: Any) -> Array:
        """Return, for each row, the item of `values` that belongs to its text, or NaN."""


@dataclass(frozen=True)
class Encoded:
    """A file's column as a graph stores it."""

    columns: list[Column]
    values: Array
    """The stored numbers, as [rows, columns]. Those of a column of numbers are float64."""
    texts: dict[int, str] = field(default_factory=dict)
    """The texts that the values name, by key."""


class LeftOut(Exception):
    """The column is no feature, for the reason given. Any of `options` would keep it."""

    def __init__(self, reason: str, *options: str) -> None:
        super().__init__(reason)
        self.options = options


class FileColumn(ABC):
    """One column of a table that is being read. The reader of files fills it in."""

    file: str
    name: str
    """The name that the graph has for it, or will have."""
    heading: str
    """The name that the file has for it, by which an option names it."""
    declared: str
    """The type that its header states, such as `int` or `string[]`, if any."""
    known: Field | None
    """The column as the graph has it already, which settles its kind."""
    is_typed_text: bool
    """Whether its source has types, and says that this column is text."""
    exported: bool
    """Whether fewhop wrote the file, so that each cell is exactly its value."""
    separator: str | None
    """The mark between a row's cells. It is None in a format that has types of its own."""
    stated_decimal: Literal[".", ","] | None
    stated_dates: Literal["dmy", "mdy", "ymd"] | None

    @property
    @abstractmethod
    def cells(self) -> ColumnCells:
        """Its cells, in which every word for a gap is missing."""

    @property
    @abstractmethod
    def missing_numbers(self) -> Collection[float]:
        """The numbers that the user has named as missing."""

    @property
    @abstractmethod
    def decimal_marks(self) -> set[str]:
        """The decimal marks that the table's first rows show, in any column."""

    @abstractmethod
    def words(self, known: Collection[str] = ()) -> ColumnCells:
        """Return the cells of a column in which a word such as "none" may be a value.

        One of the `known` words is a value, whatever else it may mean.
        """

    @abstractmethod
    def warn(self, message: str) -> None:
        """Tell the user of something in this column. The column's name is put before it."""

    @abstractmethod
    def refusal(self, value: str, problem: str) -> FewhopError:
        """Make the error about the first cell that holds `value`."""

    @property
    def is_named_as_codes(self) -> bool:
        """Whether its header says that it holds codes, however much they look like numbers."""
        return self.declared == "string" or _ID_NAME.search(self.name) is not None

    @cached_property
    def holds_lists(self) -> bool:
        """Whether its header or its brackets say that each cell is a list."""
        return self.declared.endswith("[]") or self.mostly(
            lambda value: lists.bracketed(value) is not None
        )

    @property
    def holds_records(self) -> bool:
        """Whether it holds JSON objects or nested lists, even if most are `{}` or `[]`."""
        if self.declared.endswith("[]") or not self.mostly(_is_bracketed):
            return False
        records = filter(_NESTED.fullmatch, self.cells.values)
        return any(lists.bracketed(value) is None for value in records)

    @cached_property
    def holds_sparse_vectors(self) -> bool:
        """Whether its cells are vectors as Spark writes them."""
        return self.mostly(lambda value: lists.SPARSE.fullmatch(value) is not None)

    @cached_property
    def items(self) -> list[list[Any]]:
        """The items of each distinct cell. It raises FewhopError for a cell that is no list."""
        found = list(map(self._items_of, self.cells.values))
        self.check_all(np.array([each is not None for each in found], bool), "lists")
        return [each or [] for each in found]

    def mostly(self, test: Callable[[str], bool]) -> bool:
        """Say whether over half of the rows pass `test`, or all but a few of many values do.

        Only the commonest values are tried, and an even spread of the others.
        """
        values, counts = self.cells.values, self.cells.counts
        step = max(len(values) // TRIAL_VALUES, 1)
        trial = np.union1d(np.arange(0, len(counts), step), np.argsort(-counts)[:8])
        passed = np.array([test(values[index]) for index in trial])
        if len(trial) >= ENOUGH_ROWS and passed.mean() >= 0.95:
            return True  # This holds however many rows have a word such as "unknown".
        return bool(2 * counts[trial][passed].sum() > counts[trial].sum())

    def best_reading(self, readings: Mapping[Way, Array]) -> tuple[Way, str | None]:
        """Choose, among ways to read the distinct cells, the one that leaves the fewest NaN.

        Returns that way, and a cell that is in doubt if another way fits as many.
        """
        gaps = {way: int(np.isnan(numbers).sum()) for way, numbers in readings.items()}
        best, *others = sorted(readings, key=gaps.__getitem__)
        for other in others:
            differing = np.flatnonzero(np.abs(readings[other] - readings[best]) > 0)
            if gaps[other] == gaps[best] and len(differing):
                return best, self.cells.values[differing[0]]
        return best, None

    def encoded(self, column: Column, numbers: Array, what: str) -> Encoded:
        """Store one of `numbers` for each distinct cell. NaN marks a cell that is not `what`."""
        self.check_all(~np.isnan(numbers), what)
        self.check_range(numbers[:, None], "which is beyond ±3.4e38.")
        return Encoded([column], self.cells.spread(numbers)[:, None])

    def check_range(self, numbers: Array, problem: str) -> None:
        """Refuse the first distinct cell whose row of `numbers` a float32 cannot hold."""
        # The largest float32 is written as a decimal just above it, so only the cast can tell.
        with np.errstate(over="ignore"):
            too_large = np.isinf(numbers.astype(np.float32)).any(1)
        if too_large.any():
            raise self.refusal(self.cells.values[too_large.argmax()], problem)

    def check_all(self, fitting: Array, what: str) -> None:
        """Refuse the first distinct cell that is not `fitting`, where the others are `what`."""
        if fitting.all():
            return
        remedy = (
            f"Correct the cell, name it with {option('missing')}, or leave the column out with "
            f"{option('ignore', self.heading)}."
        )
        if self.known:
            problem = f"but the graph has it as {what}.\n{remedy}"
        else:
            problem = (
                f"but its other {self.cells.counts[fitting].sum():,} values are {what}.\n"
                f"{remedy} If its values are codes, add {option('categories', self.heading)}."
            )
        raise self.refusal(self.cells.values[fitting.argmin()], problem)

    @property
    def place(self) -> str:
        """The words by which a message names it."""
        return f"{self.file}, column {quoted(self.name)}"

    def _items_of(self, value: str) -> list[Any] | None:
        if self.declared.endswith("[]"):
            return lists.items_of(value)
        if self.known:
            return lists.items_in_any_notation(value)
        if (found := lists.bracketed(value)) is not None:
            return found
        return [int(value)] if value.isdecimal() else lists.separated_numbers(value)


def _is_bracketed(value: str) -> bool:
    return _NESTED.fullmatch(value) is not None or lists.bracketed(value) is not None

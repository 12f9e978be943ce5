"""Decides what kind of feature a column is, and makes its cells into the numbers a graph stores."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fewhop.core.errors import FewhopError, flag, quoted
from fewhop.core.jit import Array
from fewhop.core.schema import lists
from fewhop.core.schema.columns import BOOLEANS, MAX_TEXT_LENGTH, Column, Field, Kind
from fewhop.core.schema.dates import SHORT_DATE, parse_date
from fewhop.core.schema.numbers import currencies, parse_numbers
from fewhop.core.schema.terms import MAX_CHARACTERS
from fewhop.core.schema.values import MAX_CATEGORIES
from fewhop.training.data.tables import free_text
from fewhop.training.data.tables.missing import text_without_gaps, without_gaps
from fewhop.training.data.tables.reading import Reading, counted
from fewhop.training.data.tables.table import Cells, Table, loosely

ENOUGH_ROWS = 20
"""In fewer, distinct values are no sign of an id."""
_ID_NAME = re.compile(r"(?i:(?:^|[\W_])(?:id|uuid|guid))$|[a-z](?:Id|ID)$")
_CODE = re.compile(r"0\d+|\+\d{10,}")  # such as a postcode or a telephone number
_TRIAL = 200
_DATE_ORDERS = (True, False), (False, False), (None, True)
_JOINED = re.compile(r"\d+(?: ?[,;|] ?\d+)*")


@dataclass(frozen=True)
class Encoded:
    columns: list[Column]
    values: Array  # [rows, columns]
    texts: dict[int, str] = field(default_factory=dict)
    """Those that the values name, by key."""


class LeftOut(Exception):
    """The column is no feature, for the reason given. Any of `options` would keep it."""

    def __init__(self, reason: str, *options: str) -> None:
        super().__init__(reason)
        self.options = options


class ColumnReader:
    def __init__(self, table: Table, position: int, reading: Reading, known: Field | None) -> None:
        """`known` is the column as the graph has it already."""
        self._table, self._position, self._reading, self._known = table, position, reading, known
        self._heading = table.headings[position]
        self._name = known.name if known else self._heading.name
        self._raw = table.cells(position)
        self._cells = self._raw if table.exported else without_gaps(self._raw, reading)

    def read(self, judge: bool = True) -> Encoded:
        """Raises FewhopError for a cell unlike the others, and LeftOut if it may `judge`."""
        kind = self._known.first.kind if self._known else self._kind()
        encoded = {
            "number": self.as_number,
            "boolean": self._booleans,
            "category": self.as_categories,
            "date": self._dates,
            "vector": self._vectors,
            "set": self._sets,
            "text": self.as_text,
        }[kind]()
        if judge and not self._known:
            self._check_useful(kind, encoded)
        return encoded

    def as_numbers(self) -> Encoded:
        """A number or a vector, however the cells look."""
        listed = self._cells.values and lists.bracketed(self._cells.values[0])
        return self._vectors() if listed else self.as_number()

    def _kind(self) -> Kind:
        values, declared = self._cells.values, self._heading.declared
        if not values:
            raise LeftOut("it is empty")
        if self._mostly(lambda value: bool(lists.SPARSE.fullmatch(value))):
            return self._sparse_kind()
        if declared.endswith("[]") or self._mostly(lambda v: lists.bracketed(v) is not None):
            return self._list_kind()
        words = {value.lower() for value in values[:_TRIAL]}
        if words in ({"t", "f"}, {"y", "n"}) or words <= {"true", "false", "yes", "no"}:
            return "boolean"
        if self._mostly(lambda v: any(parse_date(v, *way) is not None for way in _DATE_ORDERS)):
            return "date"
        if declared != "string" and self._are_joined_codes():
            return "set"
        if declared == "string" or _ID_NAME.search(self._name):
            return "category"
        if self._mostly(lambda v: any(np.isfinite(parse_numbers([v], mark)) for mark in ".,")):
            coded = any(map(_CODE.fullmatch, values))
            return "category" if coded and declared not in ("int", "long") else "number"
        if self._mostly(lambda value: lists.separated_numbers(value) is not None):
            lengths = {len(lists.separated_numbers(value) or ()) for value in values}
            return "vector" if len(lengths) == 1 else "category"
        return "category"

    def _mostly(self, test: Callable[[str], bool]) -> bool:
        """Over half of the rows, or all but a few of many values, as far as a spread shows."""
        step = max(len(self._cells.values) // _TRIAL, 1)
        counts = self._cells.counts
        trial = np.union1d(np.arange(0, len(counts), step), np.argsort(-counts)[:8])
        passed = np.array([test(self._cells.values[at]) for at in trial])
        if len(trial) >= ENOUGH_ROWS and passed.mean() >= 0.95:
            return True  # however many rows a word such as "unknown" has
        return bool(2 * counts[trial][passed].sum() > counts[trial].sum())

    def _sparse_kind(self) -> Kind:
        found = filter(None, map(lists.SPARSE.fullmatch, self._cells.values))
        size = max(float(each[1] or "inf") for each in found)
        if size > lists.MAX_MEMBERS or size * len(self._cells.codes) > lists.MAX_SET_VALUES:
            raise LeftOut("its sparse vectors state no size, or are too long to keep in full")
        return "vector"

    def _are_joined_codes(self) -> bool:
        """Whether cells such as 412,118,905 are lists, and no numbers with their digits grouped."""
        values = self._cells.values
        if not all(map(_JOINED.fullmatch, values)):
            return False
        sample = values[:: max(len(values) // _TRIAL, 1)]
        groups = [re.findall(r"\d+", value) for value in sample]
        fewest, most = min(map(len, groups)), max(map(len, groups))
        readings = [parse_numbers(sample, mark) for mark in ".,"]
        no_numbers = np.isnan(readings).all(0).mean() >= 0.1
        threes = all(len(code) == 3 for each in groups for code in each)
        where = f"{self._table.name}, column {quoted(self._name)}: {quoted(max(sample, key=len))}"
        # Numbers that differ a millionfold do not all begin with three digits.
        if (no_numbers and most > fewest) or (threes and most > fewest + 1 and len(sample) > 9):
            self._reading.warn(
                f"{where} was read as a set of codes. If it is one number, save it with digits "
                f"alone. If it is one code, add {flag('categories', self._heading.name)}."
            )
            return True
        if not no_numbers and (most > 4 or (threes and most > 2)):
            self._reading.warn(
                f"{where} was read as one number. If it is a list, put it in square brackets."
            )
        return False

    def _list_kind(self) -> Kind:
        items = self._lists()
        if not lists.all_numbers(items):
            return "set"
        ragged = len(set(map(len, filter(None, items)))) != 1
        return "set" if ragged and lists.all_distinct_integers(items) else "vector"

    def _check_useful(self, kind: Kind, encoded: Encoded) -> None:
        values, rows = self._cells.values, int(self._cells.counts.sum())
        if not encoded.columns:
            raise LeftOut("it is empty")
        if kind == "category":
            wordy = np.mean([len(value.split()) for value in values[:_TRIAL]]) > 4
            if 2 * len(values) > rows and (wordy or rows >= ENOUGH_ROWS):
                what = "free text" if wordy else "an id or a name"
                raise LeftOut(
                    f"it looks like {what}, with {len(values):,} values in {rows:,} rows",
                    *(["text"] if wordy else ["text", "categories"]),
                )
        if kind == "number" and len(values) == rows >= ENOUGH_ROWS:
            digits = all(map(str.isdecimal, values))
            if digits and min(map(len, values)) >= 15:
                raise LeftOut("it looks like an id", "categories")
            if digits and np.nanmin(encoded.values) <= 1 and np.nanmax(encoded.values) <= rows:
                raise LeftOut("it looks like a row number", "categories")

    def as_categories(self) -> Encoded:
        cells = self._raw
        if not self._table.exported:
            known = set(self._known.first.categories if self._known else ())
            cells = text_without_gaps(self._table, self._position, cells, self._reading, known)
            cells = self._respelt(cells, known)
        longest = max(cells.values, key=len, default="")
        if len(longest) > MAX_TEXT_LENGTH and self._known:
            raise self._refusal(
                longest, f"but a category has {MAX_TEXT_LENGTH} characters at most."
            )
        if len(longest) > MAX_TEXT_LENGTH or len(cells.values) > MAX_CATEGORIES:
            raise LeftOut("its values are too long or too many to be categories", "text")
        categories = sorted(cells.values)
        column = Column(name=self._name, kind="category", categories=tuple(categories))
        codes = np.array([column.codes[value] for value in cells.values], np.float32)
        return Encoded([column], cells.spread(codes)[:, None])

    def as_text(self) -> Encoded:
        cells, known = self._raw, self._known and self._known.first.kind == "text" and self._known
        if not self._table.exported:
            cells = text_without_gaps(self._table, self._position, cells, self._reading)
        if len(longest := max(cells.values, key=len, default="")) > MAX_CHARACTERS:
            problem = f"but a text has {MAX_CHARACTERS:,} characters at most. Shorten it."
            raise self._refusal(longest, problem)
        slots = len(known.positions) if known else free_text.fitting_slots(cells.values)
        runs, texts = free_text.encode(cells.values, slots)
        columns = [Column.part(self._name, "text", slot) for slot in range(slots)]
        return Encoded(columns, cells.spread(runs), texts)

    def _respelt(self, cells: Cells, known: set[str]) -> Cells:
        """pandas writes the code 7 as 7.0 in a column with gaps, and a request will say 7."""
        floats = all(re.fullmatch(r"-?\d+\.0", value) for value in cells.values)
        if floats and (cells.codes < 0).any() and known.isdisjoint(cells.values):
            cells = cells.mapped(value.removesuffix(".0") for value in cells.values)
        for value in [v for v in cells.values if "\u00a0" in v and v not in known][:1]:
            self._reading.warn(
                f"{self._table.name}, column {quoted(self._name)}: {quoted(value)} has a no-break "
                "space, and a request that has a plain one will not match it. Replace it."
            )
        alike = {loosely(value): value for value in sorted(known)}
        for value in cells.values if known else ():
            if value not in known and (usual := alike.get(loosely(value))):
                self._reading.warn(
                    f"{self._table.name}, column {quoted(self._name)}: {quoted(value)} is a new "
                    f"category. Is it meant to be {quoted(usual)}?"
                )
                break
        return cells

    def _booleans(self) -> Encoded:
        words = BOOLEANS | {"1": 1, "0": 0, "1.0": 1, "0.0": 0}
        flags = np.array([words.get(value.lower(), np.nan) for value in self._cells.values], float)
        return self._scalars(Column(name=self._name, kind="boolean"), flags, "true or false")

    def as_number(self) -> Encoded:
        """One number, however the cells look."""
        values, stated = self._cells.values, self._reading.options.decimal
        if len(symbols := currencies(values)) > 1:
            raise FewhopError(
                f"{self._table.name}: column {quoted(self._name)} has amounts in "
                f"{' and '.join(sorted(symbols))}. Convert them, or add "
                f"{flag('ignore', self._heading.name)}."
            )
        marks = [stated] if stated and self._table.separator else [".", ","]
        if self._table.separator != ";" and not any("," in value for value in values):
            marks = marks if "," in (stated, *self._table.decimal_marks) else ["."]
        readings = {mark: parse_numbers(values, mark) for mark in marks}
        mark, doubtful = self._best(readings)
        if doubtful is not None:
            if len(shown := self._table.decimal_marks) != 1:
                remedy = "Say which is the decimal mark, with --decimal . or --decimal ,"
                raise self._refusal(doubtful, f"which can be read in two ways. {remedy}")
            (mark,) = shown
        return self._scalars(Column(name=self._name), readings[mark], "numbers")

    def _dates(self) -> Encoded:
        if self._year_comes_first():
            days = np.array([parse_date(value, None, True) for value in self._cells.values], float)
            column = Column(name=self._name, kind="date", year_first=True)
            return self._scalars(column, days, "dates")
        stated, usual = self._reading.options.dates, self._known and self._known.first.day_first
        stated = None if stated == "ymd" else stated  # which was meant for another column
        orders = [stated == "dmy"] if stated else [True, False]
        readings = {
            first: np.array([parse_date(value, first) for value in self._cells.values], float)
            for first in orders
        }
        day_first, doubtful = self._best(readings)
        if doubtful is not None:
            if usual is None:
                remedy = "Say which comes first, with --dates dmy or --dates mdy."
                raise self._refusal(doubtful, f"which can be read in two ways. {remedy}")
            day_first = usual
        alike = not stated and np.array_equal(readings[True], readings[False], equal_nan=True)
        column = Column(name=self._name, kind="date", day_first=None if alike else day_first)
        return self._scalars(column, readings[day_first], "dates")

    def _year_comes_first(self) -> bool:
        """Of dates such as 24/01/31. Raises FewhopError if nothing shows whether it does."""
        values, stated, known = self._cells.values, self._reading.options.dates, self._known
        short = list(filter(None, map(SHORT_DATE.match, values)))
        if not short or stated:
            return bool(short) and stated == "ymd"
        if known and (known.first.year_first or known.first.day_first is not None):
            return known.first.year_first
        *others, by_year = ([parse_date(v, *way) for v in values] for way in _DATE_ORDERS)
        if None in by_year or any(re.match(r"\d\d?[-/.]\s?\d\d?[-/.]\s?\d{4}", v) for v in values):
            return False
        if not (others := [days for days in others if None not in days]) or by_year in others:
            return not others
        remedy = "Say which comes first, with --dates ymd, --dates dmy or --dates mdy."
        if len({each[1] for each in short}) <= len({each[2] for each in short}):
            raise self._refusal(short[0].string, f"whose year may be first or last. {remedy}")
        self._reading.warn(
            f"{self._table.name}, column {quoted(self._name)}: the last number of "
            f"{quoted(short[0].string)} varies less than the first, and was taken for the year. "
            "If the year comes first, add --dates ymd."
        )
        return False

    def _best(self, readings: dict[Any, Array]) -> tuple[Any, str | None]:
        """The reading that fits most cells, and a value in doubt if another fits as many."""
        gaps = {way: int(np.isnan(values).sum()) for way, values in readings.items()}
        best, *others = sorted(readings, key=gaps.__getitem__)
        for other in others:
            differing = np.flatnonzero(np.abs(readings[other] - readings[best]) > 0)
            if gaps[other] == gaps[best] and len(differing):
                return best, self._cells.values[differing[0]]
        return best, None

    def _scalars(self, column: Column, values: Array, what: str) -> Encoded:
        self._check_all(~np.isnan(values), what)
        for at in np.flatnonzero(_too_large(values))[:1]:
            raise self._refusal(self._cells.values[at], "which is beyond ±3.4e38.")
        return Encoded([column], self._cells.spread(values)[:, None])

    def _lists(self) -> list[list[Any]]:
        def items(value: str) -> list[Any] | None:
            if self._heading.declared.endswith("[]") or self._known:
                return lists.items_of(value)
            if (found := lists.bracketed(value)) is not None:
                return found
            return [int(value)] if value.isdecimal() else lists.separated_numbers(value)

        found = list(map(items, self._cells.values))
        self._check_all(np.array([each is not None for each in found], bool), "lists")
        return [each or [] for each in found]

    def _vectors(self) -> Encoded:
        items = self._lists()
        lengths = Counter(map(len, filter(None, items)))
        length = len(self._known.members) if self._known else lengths.most_common(1)[0][0]
        fitting = [len(each) in (0, length) and lists.all_numbers([each]) for each in items]
        self._check_all(np.array(fitting, bool), f"lists of {counted(length, 'number')}")
        values = np.array([each or [None] * length for each in items], float).reshape(-1, length)
        for at in np.flatnonzero(_too_large(values).any(1))[:1]:
            raise self._refusal(self._cells.values[at], "of which a number is beyond ±3.4e38.")
        columns = [Column.part(self._name, "vector", index) for index in range(length)]
        return Encoded(columns, self._cells.spread(values.astype(np.float32)))

    def _sets(self) -> Encoded:
        columns, values, lost = lists.encode_sets(self._name, self._lists(), self._cells.counts)
        if lost:
            self._reading.warn(
                f"{self._table.name}, column {quoted(self._name)}: only the {len(columns):,} "
                f"commonest members are kept, and {lost:,} were left out."
            )
        if not columns and self._known:  # an empty set is still a value
            return Encoded([self._known.first], self._cells.spread(np.zeros((len(values), 1))))
        return Encoded(columns, self._cells.spread(values))

    def _check_all(self, fitting: Array, what: str) -> None:
        for at in np.flatnonzero(~fitting)[:1]:
            raise self._refusal(self._cells.values[at], self._unlike(fitting, what))

    def _unlike(self, fitting: Array, what: str) -> str:
        """What is wrong with a value that is not among the `fitting`, and what to do."""
        if self._known:
            return f"but the graph has it as {what}.\n{self._remedy}"
        return (
            f"but its other {self._cells.counts[fitting].sum():,} values are {what}.\n"
            f"{self._remedy} If its values are codes, add "
            f"{flag('categories', self._heading.name)}."
        )

    @property
    def _remedy(self) -> str:
        return (
            "Correct the cell, name it with --missing, or leave the column out with "
            f"{flag('ignore', self._heading.name)}."
        )

    def _refusal(self, value: str, problem: str) -> FewhopError:
        return self._table.refusal(self._position, value, problem)


def _too_large(values: Array) -> Array:
    """Judged after the cast, since the largest float32 is written as a decimal just above it."""
    with np.errstate(over="ignore"):
        infinite: Array = np.isinf(values.astype(np.float32))
    return infinite

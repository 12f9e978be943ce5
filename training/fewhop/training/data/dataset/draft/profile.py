"""What a table's columns look like, for drafting a graph.toml."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fewhop.core.errors import FewhopError, listed, quoted
from fewhop.core.jit import Array
from fewhop.core.schema.numbers import parse_numbers
from fewhop.core.schema.times import DAY, now, parse_time
from fewhop.training.data.columns.missing import without_gaps
from fewhop.training.data.columns.reader import ColumnReader, LeftOut
from fewhop.training.data.columns.source_table import SourceTable, with_plain_ids
from fewhop.training.data.sources.reading import Reading
from fewhop.training.data.sources.table import Cells

_SAMPLE = 500
_ID_WORDS = {"id", "ids", "uuid", "guid", "key", "fk", "pk"}
_NUMBER_WORDS = {"no", "nr", "number", "ref"}
"""After another word, as in account_no, they mean what id does."""
_JOINED_ID = re.compile(r"(?!.*(?:val|hum|rap|sol|lip|cov|hybr|turb)id$)\w{3,}(?<![aeiou])id")
"""This matches userid, and not the words that happen to end so."""
_TIME_WORDS = re.compile(
    r"\b(?:ts|dt|at|on|day|date|time|timestamp|datetime|when|since|epoch)\b"
    r"|(?:time|date|created|updated|modified|loaded|synced|login|seen)$"
)
_SURE_TIME_WORDS = re.compile(r"\b(?:at|timestamp|datetime)$")
_LIKE_A_TIME = re.compile(
    r"\d{4}-\d\d-\d\d.{,40}|(?=.{,50}$)(?=.*\d:\d\d).*(?:(?:19|20)\d\d|\d[-/.]\w+[-/.]\d).*"
)
"""This matches a date with more after it, and a time of day beside a year or a date."""
_YEAR_2000 = 10_957 * DAY
_YEAR = re.compile(r"(?:19|20)\d\d")
_PLACEHOLDERS = {"unknown", "none", "missing", "undefined", "tbd"}


def words_of(name: str) -> list[str]:
    """Split a name into its words, whether it is spelt OwnerUserId or owner_user_id."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z\d])(?=[A-Z])", " ", name).casefold())


def singular(word: str) -> str:
    """Return a form that an English noun shares with its plural. For movie, that is movy."""
    return re.sub(r"(?<=ss)es$|(?<=[cs]h)es$|(?<=x)es$|(?<![su])s$", "", re.sub("ies?$", "y", word))


@dataclass(eq=False)
class Profile:
    """What one column looks like."""

    name: str
    cells: Cells
    useless: str | None = None
    """Why it would be left out of the features."""
    problem: str | None = None
    """Why it cannot be read as it is."""

    # Its name

    @cached_property
    def words(self) -> list[str]:
        words = words_of(self.name)
        return [*words[:-1], "id"] if words[1:] and words[-1] in _NUMBER_WORDS else words

    def says(self, pattern: re.Pattern[str]) -> bool:
        """Say whether a pattern is found in its name, which is spelt with spaces for that."""
        return bool(pattern.search(" ".join(self.words)))

    @cached_property
    def named_as_id(self) -> bool:
        last = self.words[-1] if self.words else ""
        return last in _ID_WORDS or bool(_JOINED_ID.fullmatch(last))

    @cached_property
    def stem_words(self) -> list[str]:
        """The words of its name, without id."""
        words = [word for word in self.words if word not in _ID_WORDS]
        if self.named_as_id and self.words[-1] not in _ID_WORDS:
            words[-1] = words[-1].removesuffix("id")
        return words

    @property
    def stem(self) -> str:
        """Its name without the word id, as one word."""
        return "".join(self.stem_words)

    # Its values

    @cached_property
    def values(self) -> set[str]:
        return set(self.cells.values)

    @property
    def rows(self) -> int:
        return len(self.cells.codes)

    @cached_property
    def blanks(self) -> int:
        return int((self.cells.codes < 0).sum())

    @property
    def unique(self) -> bool:
        return 0 < len(self.cells.values) == self.rows

    @cached_property
    def numbers(self) -> Array | None:
        """Its distinct values, if they are numbers."""
        values = self.cells.values
        if not values or np.isnan(parse_numbers(values[:_SAMPLE], ".")).mean() > 0.05:
            return None
        return parse_numbers(values, ".")

    @cached_property
    def fractions(self) -> bool:
        return self.numbers is not None and bool((self.numbers % 1 > 0).any())

    def share_in(self, other: "Profile") -> float:
        """Return the share of its distinct values that `other` has too."""
        return len(self.values & other.values) / max(len(self.values), 1)

    # Its times

    @property
    def sample(self) -> Array:
        """The positions of some rows from all over the table, the same in each of its columns."""
        return np.arange(0, self.rows, self.rows // _SAMPLE + 1)

    @cached_property
    def holds_times(self) -> bool:
        """Whether it does. Numbers count only if it is named so, since many an id could be one."""
        if self.numbers is not None and not self.says(_TIME_WORDS):
            return False
        times = _parsed(self.cells.values[:_SAMPLE], self._day_first)
        return len(times) > 0 and np.isnan(times).sum() <= max(len(times) // 10, len(times) > 2)

    @cached_property
    def may_hold_times(self) -> bool:
        """Whether it looks like times that cannot be read, or like counts since 1970."""
        some = self.cells.values[:_SAMPLE]
        if not some or self.named_as_id:
            return False
        if self.says(_SURE_TIME_WORDS):
            fits = list(map(_has_digit, some))
        elif self.numbers is None:
            fits = [bool(_LIKE_A_TIME.fullmatch(value)) for value in some]
        else:
            fits = [_YEAR_2000 < time < now() for time in _parsed(some, day_first=False)]
        return sum(fits) >= 0.9 * len(fits)

    @cached_property
    def times(self) -> Array:
        """The times of the `sample` of rows."""
        return self.times_at(self.sample)

    def times_at(self, rows: Array) -> Array:
        """Return the times of some rows. NaN stands for no time, as at the position -1."""
        codes = np.where(rows < 0, -1, self.cells.codes[rows]).tolist()
        return _parsed([self.cells.values[c] if c >= 0 else "" for c in codes], self._day_first)

    @cached_property
    def _day_first(self) -> bool:
        some = self.cells.values[:_SAMPLE]
        return bool(np.isnan(_parsed(some, True)).sum() < np.isnan(_parsed(some, False)).sum())


def profiles_of(source: SourceTable) -> list[Profile]:
    """Profile each column that has a name. A text file that has no header is refused."""
    named = [each for each in source.unread if source.table.headings[each].written]
    columns = [_profile(source, position) for position in named]
    if source.table.separator is not None and _names_are_data(columns):
        names = listed((quoted(column.name) for column in columns), 4)
        raise FewhopError(
            f"{source.table.name} has no header: its first row, {names}, looks like the others. "
            "Export it with a header, or add a first row that names each column with a word."
        )
    return columns


def _profile(source: SourceTable, position: int) -> Profile:
    cells = with_plain_ids(without_gaps(source.table.cells(position), source.reading))
    column = Profile(source.name(position), cells)
    try:
        if not column.holds_times:
            ColumnReader(source.table, position, Reading(source.reading.options), None).read()
    except LeftOut as reason:
        column.useless = str(reason)
    except FewhopError as error:
        column.problem = str(error)
    return column


def _parsed(values: list[str], day_first: bool) -> Array:
    times = np.full(len(values), np.nan)
    for index, value in enumerate(values):
        with suppress(ValueError):
            times[index] = parse_time(value, day_first)
    return times


def _names_are_data(columns: list[Profile]) -> bool:
    """Say whether what was taken for the header is a row like the others.

    It is if a time stands above times. It is not if a word stands above numbers, times or numbered
    ids. Otherwise it is if some name is shaped like the values below it, or is one of them.
    """
    if any(column.holds_times and _is_time(column.name) for column in columns):
        return True
    if len(years := list(filter(_is_named_for_a_year, columns))) > 1:
        columns = [column for column in columns if column not in years]
    is_alike = False
    for column in columns:
        if not _ID_WORDS.isdisjoint(column.words[-1:]):
            return False
        some = column.cells.values[:_SAMPLE]
        name = without_gaps(Cells.of([column.name]), Reading()).values
        if (
            name
            and column.name.lower() not in _PLACEHOLDERS
            and some
            and all(map(_has_digit, some))
        ):
            if not _has_digit(column.name):
                return False
            is_alike |= _shape(column.name) in map(_shape, some)
            is_alike |= {len(column.name)} == set(map(len, some)) and column.numbers is None
    return is_alike or any(column.name in column.values for column in columns)


def _is_time(text: str) -> bool:
    return any(np.isfinite(_parsed([text], day_first)[0]) for day_first in (True, False))


def _is_named_for_a_year(column: Profile) -> bool:
    """Say whether a year stands above values of which most are no years."""
    some = column.cells.values[:_SAMPLE]
    years = list(filter(_YEAR.fullmatch, some))
    return _YEAR.fullmatch(column.name) is not None and 2 * len(years) < len(some)


def _has_digit(text: str) -> bool:
    return any(map(str.isdecimal, text))


def _shape(text: str) -> str:
    """Return a text with each number as 0 and each word as a, so that values of a kind agree."""
    return re.sub(r"[^\W\d]+", "a", re.sub(r"-?\d[\d.,]*", "0", text))

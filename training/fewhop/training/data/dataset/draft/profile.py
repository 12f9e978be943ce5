"""What a file's columns look like, for drafting a graph.toml."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from fewhop.core.errors import FewhopError
from fewhop.core.jit import Array
from fewhop.core.schema.numbers import parse_numbers
from fewhop.core.schema.times import parse_time
from fewhop.training.data.columns.missing import without_gaps
from fewhop.training.data.columns.reader import ColumnReader, LeftOut
from fewhop.training.data.columns.source_table import SourceTable, with_plain_ids
from fewhop.training.data.dataset.graph_toml.opening import open_source
from fewhop.training.data.dataset.graph_toml.spec import SourceSpec
from fewhop.training.data.sources.reading import Reading
from fewhop.training.data.sources.table import Cells

_SAMPLE = 500
_ID_WORDS = {"id", "ids", "uuid", "guid", "key", "fk", "pk"}
_NUMBER_WORDS = {"no", "nr", "number", "ref"}
"""After another word, as in account_no, they mean what id does."""
_TIME_WORDS = {"time", "timestamp", "ts", "at", "date", "datetime", "epoch", "day", "when", "on"}


def words_of(name: str) -> list[str]:
    """Split a name into its words, whether it is spelt OwnerUserId or owner_user_id."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z\d])(?=[A-Z])", " ", name).casefold())


def singular(word: str) -> str:
    """Return an English noun without its plural ending."""
    return re.sub(r"(?<=ss)es$|(?<=[cs]h)es$|(?<=x)es$|(?<![su])s$", "", re.sub("ies$", "y", word))


@dataclass(eq=False)
class Profile:
    """What one column looks like."""

    name: str
    cells: Cells
    times: Array | None
    """If it holds times, those of a sample of rows, the same in each column. NaN is no time."""
    useless: str | None
    """Why it would be left out of the features."""
    problem: str | None
    """Why it cannot be read as it is."""

    @cached_property
    def words(self) -> list[str]:
        words = words_of(self.name)
        return [*words[:-1], "id"] if words[1:] and words[-1] in _NUMBER_WORDS else words

    @cached_property
    def named_as_id(self) -> bool:
        last = self.words[-1] if self.words else ""
        return last in _ID_WORDS or bool(re.fullmatch(r"\w{3,}(?<![aeiou])id|userid", last))

    @cached_property
    def stem(self) -> str:
        """Its name without the word id, as one word."""
        joined = "".join(word for word in self.words if word not in _ID_WORDS)
        bare = self.named_as_id and self.words[-1] not in _ID_WORDS
        return joined.removesuffix("id") if bare else joined

    @cached_property
    def values(self) -> set[str]:
        return set(self.cells.values)

    @property
    def complete(self) -> bool:
        return bool((self.cells.codes >= 0).all())

    @property
    def unique(self) -> bool:
        return len(self.cells.values) == len(self.cells.codes)

    @cached_property
    def numbers(self) -> Array | None:
        """Its distinct values, if they are numbers."""
        if np.isnan(parse_numbers(self.cells.values[:_SAMPLE], ".")).mean() > 0.05:
            return None
        return parse_numbers(self.cells.values, ".")

    @property
    def fractions(self) -> bool:
        return self.numbers is not None and bool((self.numbers % 1 > 0).any())

    def share_in(self, other: "Profile") -> float:
        """Return the share of its distinct values that `other` has too."""
        return len(self.values & other.values) / len(self.values)


def profiles_of(path: Path, name: str, reading: Reading) -> list[Profile]:
    """Profile each column of a file that has a name and a value."""
    with open_source(f"tables.{name}", SourceSpec(file=path), reading) as source:
        named = [each for each in source.unread if source.table.headings[each].written]
        found = [_profile(source, position) for position in named]
    return [each for each in found if each.cells.values]


def _profile(source: SourceTable, position: int) -> Profile:
    name, useless, problem = source.name(position), None, None
    cells = with_plain_ids(without_gaps(source.table.cells(position), source.reading))
    step = len(cells.codes) // _SAMPLE + 1
    some = [None if code < 0 else cells.values[code] for code in cells.codes[::step].tolist()]
    times = _times(some, bool(_TIME_WORDS.intersection(words_of(name))))
    try:
        if times is None:
            ColumnReader(source.table, position, Reading(source.reading.options), None).read()
    except LeftOut as reason:
        useless = str(reason)
    except FewhopError as error:
        problem = str(error)
    return Profile(name, cells, times, useless, problem)


def _times(values: list[str | None], named: bool) -> Array | None:
    """Read the values as times, or return None if they are something else.

    A number is a time only if the column is `named` like one, since many an id could be one.
    """
    times = np.full(len(values), np.nan)
    for index, value in enumerate(values):
        if value and (named or not re.fullmatch(r"[\d.]+", value) or value.count(".") > 1):
            for day_first in (True, False):
                with suppress(ValueError):
                    times[index] = parse_time(value, day_first)
    given = sum(map(bool, values))
    return times if given and np.isfinite(times).sum() >= 0.9 * given else None

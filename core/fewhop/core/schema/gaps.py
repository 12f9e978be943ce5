"""The words that a user has named as missing, in the other spellings that tools give them."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

from fewhop.core.schema.dates import is_iso
from fewhop.core.schema.numbers import parse_number
from fewhop.core.schema.times import parse_time

# Three zeros may be a group of thousands. Only a column that is known to hold numbers can tell.
_WHOLE = re.compile(r"(-?\d+)[.,](?!000$)0+", re.ASCII)


@dataclass(frozen=True)
class StatedGaps:
    """A cell is `in` these if it is one of the words, or the same number or time as one.

    So -999 stands for -999.0 too, and 1900-01-01 for the midnight that begins that day.
    """

    words: frozenset[str]
    """Each as it was given, and a whole number also without its fraction."""
    numbers: frozenset[float]
    times: frozenset[int]

    def __contains__(self, cell: object) -> bool:
        if not isinstance(cell, str):
            return isinstance(cell, int | float) and type(cell) is not bool and cell in self.numbers
        text = cell.strip()
        if text in self.words or (self.numbers and _without_fraction(text) in self.words):
            return True
        return bool(self.times) and _time(text) in self.times


@lru_cache(maxsize=256)
def stated_gaps(words: tuple[str, ...]) -> StatedGaps:
    """Return what the words of the option `missing` stand for."""
    return StatedGaps(
        words=frozenset((*words, *map(_without_fraction, words))),
        numbers=frozenset(each for each in map(_number, words) if each is not None),
        times=frozenset(each for each in map(_time, words) if each is not None),
    )


def _without_fraction(text: str) -> str:
    return match[1] if (match := _WHOLE.fullmatch(text)) else text


def _number(word: str) -> float | None:
    """A code such as 00000 is no number, or else it would make a gap of every 0."""
    if re.match(r"0\d", word):
        return None
    readings = (parse_number(word, mark) for mark in ".,")
    return next(filter(math.isfinite, readings), None)


def _time(text: str) -> int | None:
    with suppress(ValueError):
        return parse_time(text) if is_iso(text) else None
    return None

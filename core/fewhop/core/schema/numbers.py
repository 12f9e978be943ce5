"""Numbers as spreadsheets write them: with either decimal mark, in groups, as money or per cent."""

import math
import re
import struct
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fewhop.core.schema.columns import Array

LARGEST = float(np.finfo(np.float32).max)
GAPS_IN_TEXT = {"NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", r"\N", "<NA>", "#N/A", "NaT", "?"}
GAPS = {word.lower() for word in GAPS_IN_TEXT} | {
    *("none", "nil", "n.a.", "missing", "-", "--", "–", "—", ".", "(null)", "[null]"),
    *("#div/0!", "#value!", "#ref!", "#num!", "#null!", "#name?"),
    *("0000-00-00", "0000-00-00 00:00:00"),
}
"""The usual tools spell a missing value in these ways. Only GAPS_IN_TEXT hold in a column of
words, where "none" may be a value."""
_NUMBER_TYPES = {float, int}
_LONG_LIST = 256
_PLAIN = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)
_CURRENCY = re.compile(r"[$€£¥₹₩₽]")
_SPACES = " \u00a0\u202f'’"


def _pattern(mark: str, other: str) -> re.Pattern[str]:
    lakhs = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if other == "," else ""
    whole = rf"[1-9]\d{{0,2}}(?:[{other}{_SPACES}]\d{{3}})+{lakhs}|\d*"
    return re.compile(rf"({whole})(?:[{mark}](\d*))?([eE][-+]?\d+)?", re.ASCII)


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def parse_number(text: str, mark: str) -> float:
    """Return the number that `text` is with that decimal mark, or NaN if it is none."""
    if mark == "." and _PLAIN.fullmatch(text):
        return float(text)
    text, money = _CURRENCY.subn("", text, count=1)
    text = text.replace("−", "-").strip()
    if money and text == "-":  # zero, in a spreadsheet's accounting format
        return 0.0
    bracketed, percent = text[:1] + text[-1:] == "()", text.endswith("%")
    negative = bracketed or text[:1] == "-" or text[-1:] == "-"
    text = text[1:-1] if bracketed else re.sub(r"^[-+]|[-%]$", "", text, count=1 + percent)
    match = _PATTERNS[mark].fullmatch(text.strip())
    if not match or not (match[1] or match[2]):
        return np.nan
    digits = re.sub(r"\D", "", match[1])
    value = float(f"{digits}.{match[2] or 0}{match[3] or ''}")
    return (-value if negative else value) / (100 if percent else 1)


def parse_numbers(values: list[str], mark: str) -> Array:
    """Return `parse_number` of each text, as float64."""
    return np.array([parse_number(value, mark) for value in values], np.float64)


def decimal_marks(values: Iterable[str]) -> set[str]:
    """Return the marks that these cells show beyond doubt, as 2,5 does and 2,500 does not."""
    marks = set()
    for value in values:
        fitting = [mark for mark in ".," if not np.isnan(parse_number(value, mark))]
        if len(fitting) == 1 and fitting[0] in value:
            marks.add(fitting[0])
    return marks


def currencies(values: Iterable[str]) -> set[str]:
    """Return the currency symbols that these cells have."""
    return set(_CURRENCY.findall("".join(values)))


def are_finite_numbers(values: Sequence[Any]) -> bool:
    """Say, quickly, whether a list surely has only finite numbers or booleans."""
    try:
        return math.isfinite(sum(values))
    except (TypeError, OverflowError):
        return False


def packed_numbers(values: Sequence[Any]) -> Array | None:
    """Return a list of numbers as float32, all at once, or None if any needs a closer look."""
    if len(values) < _LONG_LIST:
        are_numbers = _NUMBER_TYPES.issuperset(map(type, values))
    else:  # Mostly all have one type, and to compare types is quicker than to hash them.
        types = [*map(type, values)]
        is_uniform = types == types[:1] * len(types)
        are_numbers = _NUMBER_TYPES.issuperset(types[:1] if is_uniform else types)
    if not (are_numbers and values):
        return None
    try:
        numbers = np.frombuffer(struct.pack(f"{len(values)}f", *values), np.float32)
        if len(values) < _LONG_LIST:
            in_range = math.hypot(*values) <= LARGEST
        else:  # Both of these find any NaN, and take less time than `min` and `max`.
            in_range = numbers[numbers.argmin()] > -LARGEST and numbers[numbers.argmax()] < LARGEST
    except (OverflowError, struct.error):
        return None
    return numbers if in_range else None

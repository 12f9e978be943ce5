"""Numbers as spreadsheets write them: with either decimal mark, in groups, as money or per cent."""

import re
from collections.abc import Iterable

import numpy as np

from fewhop.core.jit import Array

GAPS_IN_TEXT = {"NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", r"\N", "<NA>", "#N/A", "NaT", "?"}
GAPS = {word.lower() for word in GAPS_IN_TEXT} | {
    *("none", "nil", "n.a.", "missing", "-", "--", "–", "—", ".", "(null)", "[null]"),
    *("#div/0!", "#value!", "#ref!", "#num!", "#null!", "#name?"),
    *("0000-00-00", "0000-00-00 00:00:00"),
}
"""How the usual tools spell a missing value: in any column, and where no word can be a value."""
_PLAIN = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)
_CURRENCY = re.compile(r"[$€£¥₹₩₽]")
_SPACES = " \u00a0\u202f'’"


def _pattern(mark: str, other: str) -> re.Pattern[str]:
    lakhs = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if other == "," else ""
    whole = rf"[1-9]\d{{0,2}}(?:[{other}{_SPACES}]\d{{3}})+{lakhs}|\d*"
    return re.compile(rf"({whole})(?:[{mark}](\d*))?([eE][-+]?\d+)?", re.ASCII)


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def parse_number(text: str, mark: str) -> float:
    """NaN if `text` is no number with that decimal mark."""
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
    return np.array([parse_number(value, mark) for value in values], np.float64)


def decimal_marks(values: Iterable[str]) -> set[str]:
    """The marks that these cells show beyond doubt, as 2,5 does and 2,500 does not."""
    marks = set()
    for value in values:
        fitting = [mark for mark in ".," if not np.isnan(parse_number(value, mark))]
        if len(fitting) == 1 and fitting[0] in value:
            marks.add(fitting[0])
    return marks


def currencies(values: Iterable[str]) -> set[str]:
    return set(_CURRENCY.findall("".join(values)))

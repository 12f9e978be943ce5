"""Turns the text in which PostgreSQL writes a value into a cell, as training reads that type.

`training.data.sources.databases.postgres` does the same in SQL, for whole columns.
"""

import re
import uuid
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

from fewhop.follow.postgres.session import Session

ReadValue: TypeAlias = Callable[[str], Any]

_TYPE = """
SELECT typname, nullif(typbasetype, 0), CASE WHEN typcategory = 'A' THEN nullif(typelem, 0) END
FROM pg_type WHERE oid = %s
"""
_ELEMENT = re.compile(r'"((?:[^"\\]|\\.)*)"|([^{},]+)', re.DOTALL)
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_AMOUNT = re.compile(r"(-?[\d.]+)([A-Z])")
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_DAY = 86_400
_SECONDS_IN_DATE = {"Y": 365.25 * _DAY, "M": 30 * _DAY, "D": _DAY}
_SECONDS_IN_TIME = {"H": 3_600, "M": 60, "S": 1}
_NOT_FINITE = "NaN", "Infinity", "-Infinity"
_MAX_WHOLE_DIGITS = 1_000


def _float(text: str) -> float | str | None:
    """An infinity stays text, for which JSON has room. The row is then refused by that name."""
    if text in _NOT_FINITE:
        return None if text == "NaN" else text
    return float(text)


def _numeric(text: str) -> int | float | None:
    """A whole number may be an id, and so keeps all its digits."""
    if text in _NOT_FINITE:
        return None
    whole, _, fraction = text.partition(".")
    return float(text) if fraction.strip("0") or len(whole) > _MAX_WHOLE_DIGITS else int(whole)


def _money(scale: int, text: str) -> float:
    units = int(re.sub(r"\D", "", text))
    return float((-units if "-" in text or "(" in text else units) / 10**scale)


def _time(text: str) -> str | None:
    """A time of `infinity` says that there is no such time."""
    if text.endswith("+00"):
        return f"{text}:00"
    return None if text.endswith("infinity") else text


def _interval(text: str) -> float | None:
    """Count the seconds in an interval such as P1Y2DT3M, as `extract(epoch FROM ...)` does."""
    if text.endswith("infinity"):
        return None
    date, _, time = text.partition("T")
    parts = (date, _SECONDS_IN_DATE), (time, _SECONDS_IN_TIME)
    seconds = (float(n) * units[unit] for part, units in parts for n, unit in _AMOUNT.findall(part))
    return round(sum(seconds), 6)


def _array(read: ReadValue, text: str) -> list[Any]:
    """Read an array of any number of dimensions as one flat list."""
    found = _ELEMENT.finditer(text, text.index("{"))  # Its bounds may come first.
    return [
        None if each[2] == "NULL" else read(each[2] or _ESCAPE.sub(r"\1", each[1]))
        for each in found
    ]


_READERS: dict[str, ReadValue] = {
    "bool": "t".__eq__,
    **dict.fromkeys(("int2", "int4", "int8"), int),
    **dict.fromkeys(("float4", "float8"), _float),
    **dict.fromkeys(("date", "timestamp", "timestamptz"), _time),
    "numeric": _numeric,
    "interval": _interval,
    "bpchar": lambda text: text.rstrip(" "),
    "vector": lambda text: list(map(float, text[1:-1].split(","))),  # pgvector
}


def reader_of(session: Session, type_oid: int, sample: Callable[[], Sequence[str]]) -> ReadValue:
    """Return what reads a column of this type. `sample` gives some of its values, if they count.

    A type that has no rule, such as an enum, stays the text that PostgreSQL writes for it.
    """
    ((name, base, element),) = session.rows(_TYPE, type_oid) or [("", None, None)]
    if base:  # It is a domain.
        return reader_of(session, base, sample)
    if element:
        return partial(_array, reader_of(session, element, tuple))
    if name == "money":
        return partial(_money, session.value("SELECT scale(0::money::numeric)"))
    if name == "bytea":
        spell = _spelling_of_bytes([bytes.fromhex(text[2:]) for text in sample()])
        return lambda text: spell(bytes.fromhex(text[2:])) if text[2:] else None
    return _READERS.get(name, str)


def _spelling_of_bytes(sample: Sequence[bytes]) -> Callable[[bytes], str]:
    """Choose how to spell a column of bytes, by the first rule that fits all of its values."""
    rules: list[tuple[Callable[[bytes], bool], Callable[[bytes], str]]] = [
        (_is_text, bytes.decode),
        (lambda value: len(value) == 16, lambda value: str(uuid.UUID(bytes=value))),
        (lambda value: value in (b"\0", b"\1"), lambda value: "true" if value[0] else "false"),
    ]
    fitting = [(fits, spell) for fits, spell in rules if all(map(fits, filter(None, sample)))]
    return lambda value: next((spell for fits, spell in fitting if fits(value)), bytes.hex)(value)


def _is_text(value: bytes) -> bool:
    return not _CONTROL.search(value) and value.decode(errors="ignore").encode() == value

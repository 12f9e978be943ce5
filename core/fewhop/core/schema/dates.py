"""Dates as people and programs write them, and the number of days that a graph stores for one."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import numpy as np

_ORIGIN = datetime(2020, 1, 1, tzinfo=UTC)  # near the present, where a float32 is finest
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    name[:length]: number
    for number, name in enumerate(_MONTHS.split(), 1)
    for length in (3, 4, len(name))
}
_ISO = re.compile(r"\d{4}-\d\d-\d\d")
_PLAIN_ISO = re.compile(
    r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?(?:Z|[-+]\d\d:\d\d)?)?", re.ASCII
)
_ZONE_NAME = re.compile(r"(?:(?<=[-+]\d\d:\d\d)|(?<=Z))\[[\w/+-]+\]$")  # after Neo4j's offsets
_MARKS = str.maketrans("\u00a0\u202f年月", "  //", "日")
_SPELT = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?([-/. ])\s?(\d\d?|[a-z]{3,9})(?:st|nd|rd|th)?[-/., ]\s?"
    r"(\d{1,4})\.?(?:(?:t|,? )(\d\d?):(\d\d)(?::(\d\d)(?:[.,]\d+)?)?\s?(am|pm)?"
    r"\s?(z|utc|gmt|[-+]\d\d(?::?\d\d)?)?)?",
    re.ASCII,
)
_COMPACT = re.compile(
    r"(19\d\d|20\d\d|2100|9999)(\d\d)(\d\d)(?:(\d\d)(\d\d)(\d\d)?)?(?:\.0+)?", re.ASCII
)
_MILLISECONDS = re.compile(r"(?<=\d:\d\d:\d\d):(?=\d{3})")
SHORT_DATE = re.compile(r"\d\d[-/.]\s?\d\d?[-/.]\s?\d\d?(?!\d)", re.ASCII)
"""In such a date the year may come first, though it has two digits."""


def is_iso(text: str) -> bool:
    """Say whether `text` has a usual form of ISO 8601, which can be read in only one way."""
    return _PLAIN_ISO.fullmatch(text) is not None


def tidied(text: str) -> str:
    """Rewrite what databases export into a form that `parse_date` reads.

    That is a date of digits alone, as YYYYMMDD with or without HHMM and SS, and SQL Server's
    padding and its colon before the milliseconds. `parse_date` itself cannot take these, since it
    decides the kind of a new column each time that a stored change is replayed.
    """
    if match := _COMPACT.fullmatch(text):
        return "{}-{}-{} {}:{}:{}".format(*match.groups("00"))
    return _MILLISECONDS.sub(".", " ".join(text.split()))


def is_compact(text: str) -> bool:
    """Say whether `text` is a date of digits alone, such as 20251231 or 202512311030."""
    return _COMPACT.fullmatch(text) is not None and parse_date(tidied(text), None) is not None


def parse_date(text: str, day_first: bool | None, year_first: bool = False) -> float | None:
    """Return the days since 2020 began, or None if `text` is no date. With no zone, it is in UTC.

    `day_first` says how to read 01/02/2024. If it is None, only a date that has one reading counts.
    `year_first` reads 24/01/31 as a day of 2024.
    """
    if _ISO.match(text):
        with suppress(ValueError):
            return _days(datetime.fromisoformat(_ZONE_NAME.sub("", text)))
    if not (match := _SPELT.fullmatch(text.lower().translate(_MARKS))):
        return None
    short = SHORT_DATE.match(text)
    if short and year_first:
        return _read(match, False, year_first)
    readings = {_read(match, order) for order in (True, False) if day_first in (None, order)}
    readings.discard(None)
    if short and readings and day_first is None and match[2] != ".":
        readings |= {_read(match, False, year_first=True)} - {None}
    return readings.pop() if len(readings) == 1 else None


def spell_date(days: float) -> str | None:
    """Return the ISO 8601 text that `parse_date` reads as exactly `days`.

    There is none for a time that its zone has pushed outside the years 1 to 9999.
    """
    try:
        moment = _ORIGIN + timedelta(seconds=round(days * 86_400))
    except OverflowError:
        return None
    return moment.isoformat().replace("+00:00", "Z").removesuffix("T00:00:00Z")


def format_date(stored: np.float32) -> str:
    """Return the shortest ISO 8601 text that is stored as this number."""
    for seconds, precision in ((86_400, "days"), (60, "minutes"), (1, "seconds")):
        ticks = round(float(stored) * 86_400 / seconds)
        with suppress(OverflowError):  # the last hours of 9999 are rounded past its end
            moment = _ORIGIN + timedelta(seconds=ticks * seconds)
            if np.float32(_days(moment)) == stored or precision == "seconds":
                if precision == "days":
                    return moment.date().isoformat()
                return moment.isoformat(timespec=precision).replace("+00:00", "Z")
    return "9999-12-31T23:59Z" if stored > 0 else "0001-01-01"


def _read(match: re.Match[str], day_first: bool, year_first: bool = False) -> float | None:
    """Return the days of a date that `_SPELT` matched, or None if it has no such reading."""
    first, mark, second, third, hour, minute, seconds, half, zone = match.groups()
    if year_first or (first.isdecimal() and len(first) == 4):
        year, month, day = first, second, third
    elif second.isalpha() or (first.isdecimal() and (day_first or mark == ".")):
        day, month, year = first, second, third
    else:
        month, day, year = first, second, third
    if len(year) not in (2, 4) or (mark == " " and not month.isalpha()):
        return None
    if mark == "." and len(year) == 2 and len(day + month) < 4:
        return None  # It is a version number.
    if half and int(hour) > 12:
        return None
    try:
        hours = int(hour or 0) % 12 + 12 * (half == "pm") if half else int(hour or 0)
        century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900
        local = datetime(
            year=century + int(year),
            month=_MONTH_NUMBERS.get(month) or int(month),
            day=int(day),
            hour=hours,
            minute=int(minute or 0),
            second=int(seconds or 0),
        )
        offset = zone if zone and zone[0] in "+-" else ""
        return _days(datetime.fromisoformat(local.isoformat() + offset))
    except ValueError:
        return None


def _days(moment: datetime) -> float:
    exact = moment.replace(microsecond=0, tzinfo=moment.tzinfo or UTC)
    return (exact - _ORIGIN).total_seconds() / 86_400

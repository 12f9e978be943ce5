"""The times of rows: whole microseconds since 1970 began, in UTC."""

import re
import time
from datetime import UTC, datetime, timedelta

from fewhop.core.errors import quoted
from fewhop.core.schema.dates import parse_date, tidied

ALWAYS, NEVER = -(1 << 62), 1 << 62
"""A row in a table without times has the first, and one that only a link has named the second."""
SECOND, DAY = 1_000_000, 86_400_000_000
CLOCK_SKEW = 300 * SECOND
"""Another machine's clock may be this far ahead. A time that is further ahead is a mistake."""
YEAR_2020 = 18_262 * DAY
"""A column of dates counts its days from this time."""

_NAIVE, _AWARE = datetime(1970, 1, 1), datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_NUMBER = re.compile(r"\d{1,19}(?:\.\d+)?(?:[eE]\+?\d\d?)?", re.ASCII)
_FRACTION = re.compile(r":\d\d[.,](\d{1,6})")
_DURATION = re.compile(r"(\d{1,9}(?:\.\d+)?) ?(s|m|h|d|w|sec|min|second|minute|hour|day|week)s?")
_UNITS = {"s": SECOND, "m": 60 * SECOND, "h": 3_600 * SECOND, "d": DAY, "w": 7 * DAY}
_EARLIEST, _LATEST = -719_162 * DAY, 2_932_897 * DAY  # the years 1 and 10000
FIRST_TIME = _EARLIEST
LAST_TIME = _LATEST - 1
"""No later time can be written. A label that becomes known after it is shown with it."""


def now() -> int:
    """Return the time on this machine's clock."""
    return time.time_ns() // 1_000


def parse_time(value: object, day_first: bool | None = None, *, clock_digits: bool = True) -> int:
    """Read a date, with or without a time and a zone, or a count since 1970. Raises ValueError.

    With `clock_digits`, 202507251000 is 10:00 on a day of 2025. Without, it counts milliseconds,
    and is in 1976.
    """
    moment = None
    if isinstance(value, str) and not _NUMBER.fullmatch(value):
        moment = _written(value, day_first)
    elif isinstance(value, str | int | float) and not isinstance(value, bool):
        moment = _counted(value, clock_digits)
    if moment is None or not _EARLIEST <= moment < _LATEST:
        raise ValueError(
            "must be a time such as 2025-09-01 10:00:00, or seconds or milliseconds since 1970, "
            f"not {quoted(value)}"
        )
    return moment


def is_date_alone(value: object) -> bool:
    """Say whether a value that `parse_time` reads is written with no time of day."""
    text = str(value)
    if _NUMBER.fullmatch(text):
        return float(text) < 1e8  # as YYYYMMDD is
    return ":" not in text


def format_time(moment: int) -> str:
    """Write a time in ISO 8601, which `parse_time` reads back exactly.

    One that was computed, and lies outside the years 1 to 9999, is written as the nearest inside.
    """
    moment = min(max(moment, _EARLIEST), LAST_TIME)
    return f"{(_NAIVE + moment * _MICROSECOND).isoformat()}Z"


def parse_duration(value: object) -> int:
    """Read a length of time such as 30d or 12h. A capital M is refused, as it may mean months."""
    if value in (0, "0"):
        return 0
    match = (
        _DURATION.fullmatch(value.strip().replace("M", "?").lower())
        if isinstance(value, str)
        else None
    )
    if not match or match[0].endswith("ms") or float(match[1]) * _UNITS[match[2][0]] > _LATEST:
        raise ValueError(
            f'must be a length of time such as "30d", "12h" or "15m", not {quoted(value)}'
        )
    return round(float(match[1]) * _UNITS[match[2][0]])


def format_duration(length: int) -> str:
    """Write a length of time roughly, in the largest unit of which it has two or more."""
    unit = next((unit for unit in "dhm" if length >= 2 * _UNITS[unit]), "s")
    return f"{length / _UNITS[unit]:,.0f}{unit}"


def _written(text: str, day_first: bool | None) -> int | None:
    if text[4:5] == "-":
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            pass
        else:
            return (moment - (_AWARE if moment.tzinfo else _NAIVE)) // _MICROSECOND
    text = tidied(text)
    if (days := parse_date(text, day_first)) is None:
        return None
    fraction = int(found[1].ljust(6, "0")) if (found := _FRACTION.search(text)) else 0
    return YEAR_2020 + round(days * 86_400) * SECOND + fraction


def counts_per_second(count: float) -> int | None:
    """Return the unit of a count since 1970: the only one that puts it between 1973 and 2100."""
    return next(
        (unit for unit in (1, 10**3, 10**6, 10**9) if 1e8 * unit <= count < 4.1e9 * unit), None
    )


def _counted(value: str | float, clock_digits: bool) -> int | None:
    if isinstance(value, str):
        number = int(value) if value.isdecimal() else float(value)
    else:
        number = value
    for scale in (1, 10**4, 10**6) if clock_digits else (1,):  # YYYYMMDD, and then HHMM and SS
        if 19_000_101 * scale <= number < 21_001_232 * scale and number == int(number):
            return _written(tidied(str(int(number))), None)
    if (per_second := counts_per_second(number)) is None:
        return None
    if isinstance(number, int):
        return number * SECOND // per_second
    return round(number * SECOND / per_second)

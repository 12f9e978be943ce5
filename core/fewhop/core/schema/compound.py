"""Ids and times that lie in several columns. Files and changes join them by these rules."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta

from fewhop.core.errors import quoted
from fewhop.core.schema.times import format_time, parse_time

SEPARATOR = "|"
"""This stands between the parts of an id. Within a part, it and a backslash get a backslash."""
_PART = re.compile(r"(?:[^|\\]|\\.)+", re.DOTALL)
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_CLOCK = re.compile(
    r"(\d\d?)(:\d\d(?::\d\d(?:[.,]\d+)?)?)\s?(am|pm)?\s?(z|utc|[-+]\d\d(?::?\d\d)?)?"
)
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d")
_ANY_DAY = date(2000, 1, 2)


def id_name(columns: Sequence[str]) -> str:
    """Return the name of the cell that holds the id which these columns make."""
    return "+".join(columns)


def parent_time_name(link: str) -> str:
    """Return the name of the cell that holds the time which a row takes through a link."""
    return f"time of {link}"


def usual_part(part: str) -> str:
    """Return a part of an id in its one spelling. Files and JSON write a timestamp differently."""
    if _TIMESTAMP.match(part):
        with suppress(ValueError):
            return format_time(parse_time(part))
    return part


def escaped(part: str) -> str:
    """Return one part of an id as it stands in the whole, so that no two keys give one id."""
    return part.replace("\\", "\\\\").replace(SEPARATOR, f"\\{SEPARATOR}")


def split_id(row_id: str) -> list[str]:
    """Return the parts that an id was joined from."""
    return [_ESCAPE.sub(r"\1", part) for part in _PART.findall(row_id)]


def parse_clock(value: object) -> time:
    """Read a time of day, such as 7:15, 22:15:00.250+02 or 10:15 PM. Raises ValueError."""
    if match := _CLOCK.fullmatch(str(value).strip().lower()):
        hours, rest, half, zone = int(match[1]), match[2], match[3], match[4] or ""
        if half and hours <= 12:
            hours, half = hours % 12 + 12 * (half == "pm"), None
        with suppress(ValueError):
            if not half:
                return time.fromisoformat(f"{hours:02}{rest}{'' if zone.isalpha() else zone}")
    raise ValueError(f"must be a time of day such as 22:15:00, not {quoted(value)}")


def since_midnight(clock: time) -> int:
    """Return how many microseconds after its date began in UTC a time of day is."""
    moment = datetime.combine(_ANY_DAY, clock, clock.tzinfo or UTC)
    return (moment - datetime.combine(_ANY_DAY, time(), UTC)) // timedelta(microseconds=1)

"""Finds times that are written as digits alone, and would pass for counts since 1970."""

import re

from fewhop.core.schema.dates import is_compact

_CALENDAR_PARTS = {
    "YYYY": r"(?:19|20)\d\d",
    "YY": r"\d\d",
    "MM": "(?:0[1-9]|1[0-2])",
    "DD": r"(?:0[1-9]|[12]\d|3[01])",
    "HH": r"(?:[01]\d|2[0-3])",
    "MI": r"[0-5]\d",
    "SS": r"[0-5]\d",
    "FF": r"\d\d",
}
_LOOKALIKES = (
    *("YYYY MM DD HH", "YYYY MM DD HH MI SS FF", "YY MM DD HH MI", "YY MM DD HH MI SS"),
    *("DD MM YYYY HH", "MM DD YYYY HH", "DD MM YYYY HH MI", "MM DD YYYY HH MI"),
)
_ENOUGH_TO_TELL = 3
_DIGITS_OF_SECONDS = 10


def lookalike(values: list[str]) -> str | None:
    """Return a layout such as YYMMDDHHMISS that all of some distinct `values` fit.

    Seconds since 1970 fit one by chance, so it takes a few of those. As counts, the longer layouts
    would lie before 2002 or after 2030, so that one value is enough.
    """
    for layout in _LOOKALIKES:
        parts, name = map(_CALENDAR_PARTS.__getitem__, layout.split()), layout.replace(" ", "")
        pattern = re.compile("".join(parts) + r"(?:\.0)?")
        is_enough = len(values) >= _ENOUGH_TO_TELL or len(name) > _DIGITS_OF_SECONDS
        if is_enough and all(map(pattern.fullmatch, values)) and not all(map(is_compact, values)):
            return name
    return None

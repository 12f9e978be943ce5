"""Cells that hold a list, as JSON, Python, NumPy, Postgres, R and Neo4j write one."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import orjson

from fewhop.core.schema.columns import MAX_TEXT_LENGTH, Array, Column

MAX_MEMBERS = 16_384
MAX_SET_VALUES = 1 << 28
SPARSE = re.compile(r"\((\d{0,18}), ?(\[[\d, ]*\]), ?(\[[^\]]*\])\)")
"""A vector as Spark writes it: its size, the positions that are not 0, and their values."""
_BRACKETS = re.compile(r"\[(.*)\]|\{([^:]*)\}|c\((.*)\)|\(([^,]*,.*)\)", re.DOTALL)
_ITEM = re.compile(r"""\s*(?:"([^"]*)"|'([^']*)'|([^,]+))""")
_GAPS = {"nan", "NaN", "NA", "None", "NULL", "null"}
_NUMBER = re.compile(r"[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?|[iI]nf(?:inity)?)")


def bracketed(text: str) -> list[Any] | None:
    """Return the items of a list in brackets, which are numbers, text, and None for a gap."""
    if text in ("set()", "character(0)"):
        return []
    if match := SPARSE.fullmatch(text):
        return _dense(int(match[1] or 0), bracketed(match[2]) or [], bracketed(match[3]) or [])
    if not (match := _BRACKETS.fullmatch(text)):
        return None
    with suppress(orjson.JSONDecodeError):
        if isinstance(items := orjson.loads(text), list):
            return items if not {list, dict} & set(map(type, items)) else None
    inside = re.sub(r"np\.\w+\(([^()]*)\)", r"\1", match[match.lastindex or 1]).strip()
    if (numbers := _numbers(re.split(r"[\s,;]+", inside))) is not None:
        return numbers
    found = _ITEM.findall(inside)
    if any("..." in bare or bare.startswith("[") for *_, bare in found):
        return None  # an array that NumPy cut short, or lists in a list
    items = ("".join(groups).strip() for groups in found if groups[2].strip() != "NULL")
    return list(filter(None, items))


def separated_numbers(text: str) -> list[Any] | None:
    """Return the items of a cell that has two or more numbers, and no brackets around them."""
    parts = re.split(r"\s*[;|,]\s*|\s+", text)
    return _numbers(parts) if len(parts) > 1 else None


def items_of(text: str) -> list[Any] | None:
    """Return the items of a cell that is known to hold a list, with or without brackets."""
    if (found := bracketed(text)) is not None:
        return found
    return separated_numbers(text) or bracketed(f"[{text.replace(';', ',')}]")


def items_in_any_notation(text: str) -> list[Any] | None:
    """Do as `items_of` does, where a bar may separate the items too."""
    found = bracketed(text)
    return items_of(text.replace("|", ";")) if found is None else found


def members_of(items: Sequence[Any]) -> list[str]:
    """Return the distinct items as text, in order. pandas writes 3.0 for 3 where it likes."""
    whole = (int(i) if isinstance(i, float) and i.is_integer() else i for i in items)
    return sorted({str(item) for item in whole if item not in (None, "")})


def all_numbers(lists: Sequence[list[Any]]) -> bool:
    """Say whether the lists hold only numbers and gaps."""
    return all(set(map(type, items)) <= {int, float, type(None)} for items in lists)


def all_distinct_integers(lists: Sequence[list[Any]]) -> bool:
    """Say whether the lists hold only integers, and none of them twice, as sets of codes do."""
    return all(set(map(type, items)) <= {int} and len({*items}) == len(items) for items in lists)


def encode_sets(
    name: str, lists: Sequence[list[Any]], counts: Array
) -> tuple[list[Column], Array, int]:
    """Store lists as sets, where `counts` says how many rows have each.

    Returns the columns, a row of 0 and 1 for each list, and how many rare members were left out.
    """
    sets = list(map(members_of, lists))
    totals: dict[str, int] = {}
    for members, count in zip(sets, counts.tolist(), strict=True):
        for member in members:
            totals[member] = totals.get(member, 0) + count
    room = min(MAX_MEMBERS, max(MAX_SET_VALUES // max(int(counts.sum()), 1), 64))
    fitting = (member for member in totals if len(member) <= MAX_TEXT_LENGTH)
    kept = sorted(sorted(fitting, key=lambda member: (-totals[member], member))[:room])
    positions = {member: position for position, member in enumerate(kept)}
    values = np.zeros((len(sets), len(kept)), np.float32)
    for row, members in zip(values, sets, strict=True):
        row[[positions[member] for member in members if member in positions]] = 1
    return [Column.part(name, "set", member) for member in kept], values, len(totals) - len(kept)


def _dense(size: int, positions: list[Any], values: list[Any]) -> list[Any] | None:
    given = dict(zip(positions, values, strict=False))
    if not (len(positions) == len(values) == len(given) and 0 < size <= MAX_MEMBERS):
        return None
    if not all(position in range(size) for position in given):
        return None
    return [given.get(position, 0.0) for position in range(size)]


def _numbers(parts: list[str]) -> list[Any] | None:
    if not all(part in _GAPS or _NUMBER.fullmatch(part) for part in parts):
        return None
    return [None if part in _GAPS else _number(part) for part in parts]


def _number(text: str) -> float:
    return int(text) if text.isdecimal() and len(text) < 19 else float(text)

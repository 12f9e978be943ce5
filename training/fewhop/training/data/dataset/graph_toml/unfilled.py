"""Refuses the keys of a graph.toml that were left for someone to fill in."""

from collections.abc import Iterator, Mapping
from typing import Any

from fewhop.core.errors import FewhopError, listed

UNDECIDED = "?"
"""What a draft holds where it cannot tell."""


def check_filled(given: Mapping[str, Any]) -> None:
    """Refuse each value that is "?", and then each that is empty, by the name of its key."""
    texts = list(_texts(given, ()))
    if places := _places(texts, UNDECIDED):
        these = "this key" if len(places) == 1 else "each of these keys"
        raise FewhopError(
            f'{listed(places, 40)}: "{UNDECIDED}" stands for a choice that is yours to make. Give '
            f"{these} a value, or remove it. A draft has the candidates in a comment."
        )
    if places := _places(texts, ""):
        these = "this key is" if len(places) == 1 else "each of these keys is"
        raise FewhopError(f"{listed(places, 40)}: {these} empty. Give it a value, or remove it.")


def _places(texts: list[tuple[tuple[str, ...], str]], value: str) -> list[str]:
    spelt = (
        ".".join(step or '""' for step in place) for place, text in texts if text.strip() == value
    )
    return list(dict.fromkeys(spelt))


def _texts(value: object, place: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
    """Yield each text under `place` with its keys. The names of sections and links count too."""
    key = place[2] if len(place) == 3 else None
    if key == "missing":  # Files do spell a missing value as "?", or as nothing.
        return
    if isinstance(value, Mapping) and key != "file" and len(place) <= 3:
        for name, inner in value.items():
            yield (*place, str(name)), str(name)
            yield from _texts(inner, (*place, str(name)))
    elif isinstance(value, list | tuple):
        yield from ((place, each) for each in value if isinstance(each, str))
        if key == "file" and not value:
            yield place, ""
    elif isinstance(value, str) and not (key == "label_separator" and value.isspace()):
        yield place, value

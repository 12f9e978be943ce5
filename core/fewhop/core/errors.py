"""The errors that a user can cause or must act on. Each message names the cause and the way out."""

import json
import shlex
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.util import find_spec
from typing import TypeAlias

from pydantic import ValidationError


class FewhopError(Exception):
    """The base of every such error. `code` is the same word that the service replies with."""

    def __init__(self, message: str, code: str = "invalid_input") -> None:
        super().__init__(message)
        self.code = code


class RepeatedChangeError(FewhopError):
    """Refuses a change that was stored a moment ago, and got the version `graph_version` then."""

    def __init__(self, message: str, graph_version: int) -> None:
        super().__init__(message, "repeated_change")
        self.graph_version = graph_version


def quoted(value: object) -> str:
    """A user's value as it stands in a message: on one line, and cut short."""
    if isinstance(value, list | tuple | dict):
        return "an object" if isinstance(value, dict) else "a list"
    text = json.dumps(value, ensure_ascii=False, default=repr).encode(errors="replace").decode()
    return text if len(text) <= 80 else f"{text[:77]}..."


def flag(name: str, value: str | None = None) -> str:
    """Spell an option as a command's flag, with a value that can be pasted into a shell."""
    spelt = f"--{name.replace('_', '-')}"
    if value is None:
        return spelt
    return f"{spelt}{'=' if value.startswith('-') else ' '}{shlex.quote(value)}"


def keyword(name: str, value: str | None = None) -> str:
    """Spell an option as a keyword argument in Python."""
    if name == "tune":  # A command has this short way to give the setting its usual value.
        name = "tune_seconds"
    return name if value is None else f"{name}={quoted(value)}"


Spelling: TypeAlias = Callable[[str, str | None], str]
"""A front end's way to write an option's name, and a value for it if there is one."""
_spelling: ContextVar[Spelling] = ContextVar("spelling", default=keyword)


def option(name: str, value: str | None = None) -> str:
    """Name an option in an error or a warning, as the user's front end spells it.

    So `option("ignore", "age")` is `--ignore age` in a command, and `ignore="age"` in Python.
    """
    return _spelling.get()(name, value)


@contextmanager
def spelling_options(spelling: Spelling) -> Iterator[None]:
    """Have the messages that are made meanwhile name options in the way of one front end."""
    token = _spelling.set(spelling)
    try:
        yield
    finally:
        _spelling.reset(token)


def listed(names: Iterable[str], most: int = 12) -> str:
    """Names joined by commas, up to `most` of them."""
    names = list(names)
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def explained(error: ValidationError) -> str:
    """The first complaint of a validation error, as `nodes[2].id: what is wrong`."""
    first = error.errors(include_url=False, include_input=False)[0]
    steps = (
        f"[{step}]" if isinstance(step, int) else f".{step[:80]}"
        for step in first["loc"]
        if not str(step).startswith("[")  # pydantic's markers and the tags of unions
    )
    place = "".join(steps).removeprefix(".")
    reason = {
        "extra_forbidden": "there is no such field",
        "missing": "this field is required",
        "model_type": "must be an object",
    }.get(first["type"], first["msg"].removeprefix("Value error, "))
    return f"{place}: {reason}" if place else reason


def need_extra(extra: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        remedy = f'In a checkout of fewhop, run: pip install ".[{extra}]"'
        raise FewhopError(f'This needs the "{extra}" extra. {remedy}', "missing_extra")

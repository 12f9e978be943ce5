"""The errors that a user can cause or must act on. Each message names the cause and the way out."""

import json
import shlex
from collections.abc import Iterable
from importlib.util import find_spec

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


def flag(name: str, value: str) -> str:
    """A flag and a user's value as advice, which can be pasted into a shell."""
    return f"--{name}{'=' if value.startswith('-') else ' '}{shlex.quote(value)}"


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

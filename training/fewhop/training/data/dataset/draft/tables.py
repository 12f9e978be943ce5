"""The tables of a draft, and the values that their keys are given."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from fewhop.core.errors import listed, quoted
from fewhop.training.data.dataset.draft.profile import Profile, singular, words_of
from fewhop.training.data.dataset.graph_toml.unfilled import UNDECIDED

_LAYERS = {"dim", "fact", "fct", "stg", "raw", "tbl", "snapshot"}
"""A warehouse adds these words to the name of a table."""


class Value(NamedTuple):
    """The value of a key, and the comment that stands beside it."""

    value: str | list[str]
    comment: str = ""


def guessed(value: str | list[str], reason: str) -> Value:
    """Return a value that is marked as a guess."""
    return Value(value, f"guess: {reason}")


def undecided(question: str, names: Iterable[str] = (), other: str = "") -> Value:
    """Return a value that the user has to choose: one of `names`, or what `other` describes."""
    candidates = ", or ".join(filter(None, [listed(map(quoted, names)), other]))
    return Value(UNDECIDED, f"{question} Write {candidates}")


class Link(NamedTuple):
    """The table that a column links to, which is None while that is undecided."""

    parent: "DraftTable | None"
    value: Value


@dataclass(eq=False)
class DraftTable:
    """One table, and what has been found out about it so far."""

    name: str
    columns: list[Profile] = field(default_factory=list)
    source: dict[str, Value] = field(default_factory=dict)
    """Its key `file` or `from`. It has neither if only links name its rows."""
    keys: dict[str, Value] = field(default_factory=dict)
    """Those of id, time, updated and until that it has."""
    id: Profile | None = None
    time: Profile | None = None
    links: dict[Profile, Link] = field(default_factory=dict)
    used: set[Profile] = field(default_factory=set)
    """The columns that `keys` name."""
    ignored: dict[Profile, str] = field(default_factory=dict)
    """The columns that must not become features, each with the reason."""

    @cached_property
    def words(self) -> list[str]:
        """What one row is. The last word is in the singular."""
        words = words_of(self.name.rpartition(".")[2])
        words = [word for word in words if word not in _LAYERS] or words
        return [*words[:-1], *map(singular, words[-1:])]

    @property
    def noun(self) -> str:
        """What one row is, as one word."""
        return "".join(self.words)

    @property
    def rest(self) -> list[Profile]:
        """The columns that have values, and no role yet."""
        taken = {*self.used, *self.links, *self.ignored}
        return [column for column in self.columns if column.values and column not in taken]

    @property
    def parents(self) -> dict[Profile, "DraftTable"]:
        """The other tables that it surely links to, by column."""
        found = {column: link.parent for column, link in self.links.items()}
        return {column: parent for column, parent in found.items() if parent and parent is not self}

    def column(self, name: str) -> Profile | None:
        """Find a column by its name, but for letter case."""
        return next((c for c in self.columns if c.name.casefold() == name.casefold()), None)

    def set_id(self, column: Profile, value: Value) -> None:
        self.id, self.keys["id"] = column, value
        self.used.add(column)

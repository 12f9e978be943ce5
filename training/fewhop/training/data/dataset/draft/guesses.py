"""Guesses each table's id, time and links, from its columns' names and from how values match."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fewhop.core.errors import quoted
from fewhop.training.data.dataset.draft.profile import Profile, singular, words_of
from fewhop.training.data.sources.headers import named_ends

_CODES = re.compile(r"(?:type|status|state|kind|category|class|code|level|reason|currency|zip)$")
_PARTIES = [("payer", "payee"), ("buyer", "seller"), ("caller", "callee"), ("follower", "followee")]
_BEGINNINGS = re.compile(r"creat|sign|regist|join|open|start|occur|event|decid|^(?:time|ts|at)")
_BIRTHS = {"dob", "birth", "birthday", "birthdate", "born", "founded", "expiry", "expires"}
_FEW = 20
"""Fewer distinct numbers than this match some table's ids by accident."""


class Guess(NamedTuple):
    """The column that seems to have some role, and the reason for thinking so."""

    column: Profile
    reason: str


@dataclass(eq=False)
class Guessed:
    """What has been guessed of one table. It has no file if only links name its rows."""

    name: str
    file: Path | None = None
    columns: list[Profile] = field(default_factory=list)
    id: Guess | None = None
    time: Guess | None = None
    links: dict[Profile, tuple["Guessed", str]] = field(default_factory=dict)
    """The table that each names, and the reason."""

    @property
    def noun(self) -> str:
        """What one row is, as one word."""
        return singular("".join(words_of(self.name)))

    @property
    def rest(self) -> list[Profile]:
        used = {*self.links, *(guess.column for guess in (self.id, self.time) if guess)}
        return [column for column in self.columns if column not in used]

    def later_times(self) -> list[Profile]:
        """Return the other columns of times that are mostly after the row's own."""
        if not self.time or (own := self.time.column.times) is None:
            return []
        return [
            column
            for column in self.rest
            if column.times is not None
            and not _BIRTHS.intersection(column.words)
            and (column.times > own).sum() > np.isfinite(column.times).sum() / 2
        ]


def connected(tables: list[Guessed], logs: list[Guessed]) -> list[Guessed]:
    """Fill in the guesses, and return the tables that have no file. `logs` get no id."""
    for table in tables:
        table.id = None if table in logs else _id(table, tables)
    for table in tables:
        table.time = _time(table)
        for column in table.columns:
            if column.times is None and (link := _link(table, column, tables)):
                table.links[column] = link
    return list(_unlisted(tables))


def is_code(column: Profile) -> bool:
    """Say whether a column holds numbers that its name shows to be codes."""
    return column.numbers is not None and (column.named_as_id or bool(_CODES.search(column.stem)))


def _names(column: Profile, table: Guessed) -> bool:
    """Say whether a column is named after a table, as OwnerUserId is after users."""
    last = singular(words_of(table.name)[-1]) if words_of(table.name) else table.noun
    return bool(last) and singular(column.stem).endswith((table.noun, last))


def _id(table: Guessed, tables: list[Guessed]) -> Guess | None:
    others = [each for each in tables if each is not table]
    unique = [c for c in table.columns if c.unique and c.times is None and not c.fractions]
    own = [c for c in unique if _names(c, table) or not any(_names(c, each) for each in others)]
    for column in sorted(own, key=lambda each: not _names(each, table) and each.stem != ""):
        if column.named_as_id and (column is table.columns[0] or not column.stem):
            return Guess(column, "it is named as an id, and no value repeats")
        if _names(column, table) and (column.named_as_id or column is table.columns[0]):
            return Guess(column, "it is named after the table, and no value repeats")
    for column in (each for each in own if each.numbers is None):
        for other in others:
            if any(each.share_in(column) > 0.9 and not each.unique for each in other.columns):
                return Guess(column, f"no value repeats, and {quoted(other.name)} names them")
    return None


def _time(table: Guessed) -> Guess | None:
    found = [
        column
        for column in table.rest
        if column.times is not None and column.complete and not _BIRTHS.intersection(column.words)
    ]
    if not found:
        return None
    if len(found) == 1:
        return Guess(found[0], "it is the only time that every row has")
    named = [column for column in found if _BEGINNINGS.search("".join(column.words))] or found
    first = min(named, key=lambda column: np.nanmean(np.asarray(column.times)))
    return Guess(first, f"of {len(found)} times, it seems to be when a row began")


def _link(table: Guessed, column: Profile, tables: list[Guessed]) -> tuple[Guessed, str] | None:
    """Guess the table that a column links to, and give the reason.

    Numbers match any ids that count from 1, so for those the name has to agree as well.
    """
    if column.fractions or (table.id and column is table.id.column):
        return None
    found = []
    for parent in tables:
        if not parent.id or not (share := column.share_in(ids := parent.id.column)):
            continue
        named = _names(column, parent) or (bool(ids.stem) and column.stem == ids.stem)
        named |= parent is table and column.stem.startswith(("parent", "reply", "inreply"))
        spread = len(column.values & ids.values) / len(ids.values)
        if column.numbers is None or ids.numbers is None:
            sure = share >= 0.5 and len(column.values) > 1
        else:
            reaches = np.nanmax(column.numbers) >= 0.8 * np.nanmax(ids.numbers)
            an_id = column.named_as_id or column in _ends(table)
            sure = an_id and not _CODES.search(column.stem) and share >= 0.98 and reaches
            sure &= len(column.values) >= min(_FEW, len(ids.values))
        if sure or (named and (column.named_as_id or share >= 0.9)):
            found.append((named, share, spread, parent))
    if not found:
        return None
    named, share, _, parent = max(found, key=lambda each: each[:3])
    reason = f"{np.floor(100 * share):.0f}% of its values are ids there"
    return parent, reason + (", and its name says so" if named else ", though no name says so")


def _ends(table: Guessed) -> list[Profile]:
    """Find two columns that are named as the ends of an edge."""
    stems = [column.stem for column in table.columns]
    pairs = ([stems.index(word) for word in pair] for pair in _PARTIES if set(pair) <= set(stems))
    pair = named_ends([column.name for column in table.columns]) or next(pairs, ())
    return [table.columns[position] for position in pair if table.columns[position].times is None]


def _unlisted(tables: list[Guessed]) -> Iterator[Guessed]:
    """Make tables for ids that no file lists. Columns alike in name or in values share one."""
    groups: list[list[tuple[Guessed, Profile]]] = []
    for table in tables:
        if len(ends := [column for column in _ends(table) if column in table.rest]) == 2:
            groups.append([(table, column) for column in ends])
    for table in tables:
        for column in table.rest:
            named = column.named_as_id and column.stem and not _CODES.search(column.stem)
            if not named or column.fractions or any((table, column) in each for each in groups):
                continue
            if group := next((each for each in groups if _belongs(column, each)), None):
                group.append((table, column))
            else:
                groups.append([(table, column)])
    taken = {table.name for table in tables}
    for group in groups:
        (table, first), *others = group
        if not others and (first.unique or len(first.values) < _FEW) and table.columns[1:]:
            continue  # no two rows share one, or they are categories
        stems = [c.stem for each, c in group if c not in _ends(each)] or ["node"]
        name = min(stems, key=len) + "s"
        while name in taken:
            name += "_"
        bare = Guessed(name)
        taken.add(bare.name)
        for table, column in group:
            table.links[column] = bare, "it holds ids, and no file lists them"
        yield bare


def _belongs(column: Profile, group: list[tuple[Guessed, Profile]]) -> bool:
    if any(column.stem.endswith(c.stem) or c.stem.endswith(column.stem) for _, c in group):
        return True
    held = len(column.values & set().union(*(each.values for _, each in group)))
    unnamed = all(each in _ends(table) for table, each in group)
    return held >= (0.5 if column.numbers is None else 0.98 if unnamed else 2) * len(column.values)

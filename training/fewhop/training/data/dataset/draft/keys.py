"""Guesses the ids and links that no database declares, from names and from how values match."""

import re
from collections.abc import Iterator

import numpy as np

from fewhop.core.errors import quoted
from fewhop.training.data.dataset.draft.profile import Profile, singular
from fewhop.training.data.dataset.draft.tables import DraftTable, Link, Value, guessed, undecided
from fewhop.training.data.sources.headers import named_ends

_CODES = re.compile(r"(?:type|status|state|kind|category|class|code|reason|currency|zip)$")
_PARTIES = [("payer", "payee"), ("buyer", "seller"), ("caller", "callee"), ("follower", "followee")]
_OWN_KIND = re.compile(r"^(?:parent|reply|in ?reply|manager|reports to)")
"""A link with such a name is to another row of its own table."""
_FEW = 20
"""A column of fewer distinct ids than this, which no name ties to a table, holds categories."""


def guess_keys(tables: list[DraftTable], label_files: list[DraftTable]) -> list[DraftTable]:
    """Fill in the ids and links, and return new tables for the ids that no table lists."""
    for table in tables:
        _take_dbt_versions(table)
        if table not in label_files and "id" not in table.keys:
            _guess_id(table, [each for each in tables if each is not table])
    for table in tables:
        for column in filter(_may_be_key, table.columns):
            if column in table.links or column in table.ignored:
                continue
            parents = tables
            if column is table.id:  # It may be a link too, where its name says so.
                parents = [t for t in tables if t is not table and _has_name_of(column, t)]
            if link := _link(table, column, parents):
                table.links[column] = link
    return list(_unlisted(tables))


def is_code(column: Profile) -> bool:
    """Say whether a column holds whole numbers that its name shows to be codes."""
    is_named = column.named_as_id or bool(_CODES.search(column.stem))
    return is_named and column.numbers is not None and _may_be_key(column)


def _may_be_key(column: Profile) -> bool:
    return bool(column.values) and not column.fractions and not column.holds_times


def _take_dbt_versions(table: DraftTable) -> None:
    """Give the columns that dbt adds to a snapshot their roles."""
    start, end = table.column("dbt_valid_from"), table.column("dbt_valid_to")
    if not start or not end:
        return
    for name, column in (("updated", start), ("until", end)):
        table.keys[name] = Value(column.name, "it is a dbt snapshot, with a row for each version")
        table.used.add(column)
    for column in table.rest:
        if column.words[:1] == ["dbt"]:
            table.ignored[column] = "dbt adds it"


def _ends_with_noun(column: Profile, table: DraftTable) -> bool:
    """Say whether a column's last words name a table, as those of OwnerUserId name users."""
    words = column.stem_words
    return any(singular("".join(words[start:])) == table.noun for start in range(len(words)))


# Ids


def _guess_id(table: DraftTable, others: list[DraftTable]) -> None:
    """Guess a table's id. Where names suggest none, it is a column that another table names."""
    columns = [column for column in table.rest if _may_be_key(column)]
    first = next(iter(columns), None)
    own = [
        column
        for column in columns
        if _ends_with_noun(column, table) or not any(_ends_with_noun(column, t) for t in others)
    ]
    for column in own:
        is_named = singular(column.stem) == table.noun or (column.named_as_id and not column.stem)
        # A row that is repeated or lacks its id is for reading to tell of.
        if is_named and (column.named_as_id or column is first) and _distinct(table, column) > 0.95:
            table.set_id(column, guessed(column.name, "it is named as the table's id"))
            return
    unique = [column for column in own if _distinct(table, column) == 1]
    for column in unique:
        if column.named_as_id and (column is table.columns[0] or _ends_with_noun(column, table)):
            table.set_id(column, guessed(column.name, "it is named as an id, and none repeats"))
            return
    for column in unique:
        for other in others:
            if any(_refers_to(each, column, column is first) for each in other.rest):
                reason = f"no value repeats, and {quoted(other.name)} names them"
                table.set_id(column, guessed(column.name, reason))
                return


def _distinct(table: DraftTable, column: Profile) -> float:
    """Return the share of the rows that a column tells apart. An id's versions may share it."""
    start = table.column("dbt_valid_from")
    if start is None or "updated" not in table.keys:
        return len(column.values) / column.rows
    return len(np.unique([column.cells.codes, start.cells.codes], axis=1).T) / column.rows


def _refers_to(column: Profile, ids: Profile, ids_are_first: bool) -> bool:
    if column.unique:
        return False
    if ids_are_first and column.stem == ids.stem:
        return column.share_in(ids) >= 0.5
    return ids.numbers is None and column.share_in(ids) >= (0.5 if ids_are_first else 0.9)


# Links


def _link(table: DraftTable, column: Profile, tables: list[DraftTable]) -> Link | None:
    """Guess the table that a column links to.

    It is the one that the name says, or else the only one that the values fit by more than chance.
    """
    shares = {
        parent: column.share_in(parent.id)
        for parent in tables
        if parent.id and not (parent is table and column.unique)
    }
    exact = [each for each in shares if _has_name_of(column, each)] or [
        each for each in shares if each.id and column.stem and column.stem == each.id.stem
    ]
    loose = [each for each in shares if shares[each] and _hints_at(table, column, each)]
    named = [each for each in exact or loose if column.named_as_id or shares[each] >= 0.5]
    fitting = [each for each in shares if _fits(table, column, each, shares[each])]

    if len(named) == 1 and (shares[named[0]] >= 0.5 or (exact and not fitting)):
        return _sure(named[0], shares[named[0]], "and its name says so")
    if not named and len(fitting) == 1 and not _fits_by_chance(table, column, fitting[0]):
        return _sure(fitting[0], shares[fitting[0]], "and no other table fits")
    if not named and not fitting:
        return None
    names = [each.name for each in dict.fromkeys([*named, *fitting])]
    other = "a new name, and add an empty section for that table"
    return Link(None, undecided("Whose ids does it hold?", names, other))


def _sure(parent: DraftTable, share: float, reason: str) -> Link:
    reason = f"{np.floor(100 * share):.0f}% of its values are ids there, {reason}"
    return Link(parent, guessed(parent.name, reason))


def _has_name_of(column: Profile, parent: DraftTable) -> bool:
    """Say whether a column is named for one row of a table. One such as orders is a count."""
    is_count = not column.named_as_id and column.stem.endswith("s") and parent.noun[-1:] != "s"
    return bool(column.stem) and singular(column.stem) == parent.noun and not is_count


def _hints_at(table: DraftTable, column: Profile, parent: DraftTable) -> bool:
    if parent is table and column.says(_OWN_KIND):
        return True
    # A number such as total_orders is a count.
    return _ends_with_noun(column, parent) and (column.named_as_id or column.numbers is None)


def _fits(table: DraftTable, column: Profile, parent: DraftTable, share: float) -> bool:
    """Say whether a column's values could be a table's ids."""
    assert parent.id
    if column.numbers is None or parent.id.numbers is None:
        return share >= 0.5 and len(column.values) > 1
    if not (column.named_as_id or column in _ends(table)) or _CODES.search(column.stem):
        return False
    if parent is table and np.nanmax(column.numbers) < 0.8 * np.nanmax(parent.id.numbers):
        return False  # The row numbers of a long table cover the ids of any shorter one.
    return share >= 0.8 and len(column.values) >= min(_FEW, len(parent.id.values) / 2)


def _fits_by_chance(table: DraftTable, column: Profile, parent: DraftTable) -> bool:
    """Say whether only a run of numbers speaks for a link, such as ids that count from 1."""
    assert parent.id
    numbers, ids = column.numbers, parent.id.numbers
    if numbers is None or ids is None:
        return False
    if parent is not table and (column in _ends(table) or column.stem in parent.words):
        return False
    low, high = np.nanmin(numbers), np.nanmax(numbers)
    return bool(((low <= ids) & (ids <= high)).sum() > (high - low) / 2)


def _ends(table: DraftTable) -> list[Profile]:
    """Find two columns that are named as the ends of an edge."""
    stems = [column.stem for column in table.columns]
    pairs = ([stems.index(word) for word in pair] for pair in _PARTIES if set(pair) <= set(stems))
    pair = named_ends([column.name for column in table.columns]) or next(pairs, ())
    return [table.columns[position] for position in pair if _may_be_key(table.columns[position])]


# Tables that only links name


def _unlisted(tables: list[DraftTable]) -> Iterator[DraftTable]:
    """Make tables for ids that no table lists. Columns alike in name or in values share one."""
    groups: list[list[tuple[DraftTable, Profile]]] = []
    for table in tables:
        if len(ends := [column for column in _ends(table) if column in table.rest]) == 2:
            groups.append([(table, column) for column in ends])
    for table in tables:
        for column in filter(_may_be_key, table.rest):
            named = column.named_as_id and column.stem and not _CODES.search(column.stem)
            if not named or any((table, column) in each for each in groups):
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
        bare = DraftTable(name)
        taken.add(name)
        for table, column in group:
            table.links[column] = Link(bare, guessed(name, "it holds ids, and no table lists them"))
        yield bare


def _belongs(column: Profile, group: list[tuple[DraftTable, Profile]]) -> bool:
    if any(column.stem.endswith(c.stem) or c.stem.endswith(column.stem) for _, c in group):
        return True
    held = len(column.values & set().union(*(each.values for _, each in group)))
    if column.numbers is None:
        return held >= 0.5 * len(column.values)
    return all(each in _ends(table) for table, each in group) and held >= 0.98 * len(column.values)

"""Finds the labels among some tables, and drafts a task for each."""

import re
from collections.abc import Iterator

from fewhop.core.errors import FewhopError, listed, option, quoted
from fewhop.training.data.dataset.draft.profile import Profile, words_of
from fewhop.training.data.dataset.draft.tables import DraftTable, Value, guessed, undecided
from fewhop.training.data.dataset.draft.times import dated, is_stamp, set_time
from fewhop.training.data.sources.headers import named_ends
from fewhop.training.data.sources.table import key
from fewhop.training.data.task import MANY_VALUES

_LABELS = "label", "labels", "target", "targets", "y", "outcome"
_DUE = re.compile(r"\b(?:decided|decision|asked|as ?of|cut ?off|prediction|scored)\b")
_KNOWN = re.compile(r"\b(?:known|reported|resolved|confirmed|labell?ed)\b")
_OUTCOMES = re.compile(r"\b(?:label|outcome|end|closed)\b")


def find_labels(tables: list[DraftTable], name: str | None) -> dict[DraftTable, Profile]:
    """Return the column to predict of each table that has one. The user may have given its name."""
    labels = {}
    for table in tables:
        by_name = {key(column.name): column for column in table.columns}
        column = by_name.get(key(name)) if name else None
        # Another file of labels must not pass for a table, whose columns would be features.
        if column is None and (not name or _says_labels(table)):
            column = _guess_label(table)
        if column:
            labels[table] = column
    if name and all(key(column.name) != key(name) for column in labels.values()):
        raise FewhopError(
            f"{option('label')}: no table has a column {quoted(name)}. Check its name."
        )
    return labels


def holds_only_labels(table: DraftTable, tables: list[DraftTable]) -> bool:
    """Say whether it is a file of labels for another table, and has no rows of its own."""
    others = [c for c in table.columns if c.values and not c.holds_times and key(c.name) != "split"]
    repeats = not any(column.unique for column in others)
    return (bool(tables[1:]) and (_says_labels(table) or (len(others) == 2 and repeats))) or (
        len(others) == 2 and _listed_elsewhere(others[0], table, tables)
    )


def guess_due_time(file: DraftTable, label: Profile) -> None:
    """Guess the column of a file of labels that says when each answer was needed."""
    times = dated(file)
    due = [column for column in times if not _is_afterwards(column, label)]
    if len(due) > 1:
        due = [column for column in due if column.says(_DUE)]
    if len(due) == 1:
        set_time(file, due[0], "when each answer was needed")
    elif times:
        other = "nothing and remove the key, if that was at the time of the labelled row"
        names = [column.name for column in times]
        file.keys["time"] = undecided("When was each answer needed?", names, other)


def task_name(table: DraftTable, label: Profile, in_file: bool, taken: list[str]) -> str:
    """Name a task after its label, or else after its file."""
    words = words_of(table.name) if in_file else []
    own = "_".join(word for word in words if word not in _LABELS)
    names = [own, label.name] if key(label.name) in _LABELS else [label.name, own]
    names += (f"{label.name}_{number}" for number in range(2, 99))
    return next(name for name in names if name and name not in taken)


def task_keys(
    table: DraftTable, label: Profile, in_file: bool, timed: bool
) -> Iterator[tuple[str, Value]]:
    """Yield the keys of a task. `table` holds its labels, and the graph may be `timed`."""
    if in_file:
        yield from _labelled_rows(table)
        parents = list(table.parents.values())
    else:
        yield "table", Value(table.name)
        parents = [table]
    if in_file and "time" in table.keys:
        yield "time", table.keys["time"]
    elif timed and not any("time" in parent.keys for parent in parents):
        names = [column.name for column in dated(table)]
        other = "the name of a column that you add, since other tables have times"
        yield "time", undecided("When was each answer needed?", names, other)
    some = listed(map(quoted, sorted(label.values)), 4) or "no values"
    yield "label", Value(label.name, f"guess. It has {some}")
    if label.numbers is not None and (label.fractions or len(label.values) > MANY_VALUES):
        yield "kind", guessed("regression", f"it holds {len(label.values):,} different numbers")
    if timed:
        yield _when_known(table, label, in_file)


def _labelled_rows(file: DraftTable) -> Iterator[tuple[str, Value]]:
    """Yield the keys that tie a file of labels to the rows that it labels."""
    (column, link), *others = file.links.items()
    if others:
        parents = dict.fromkeys(parent.name for parent in file.parents.values())
        table = undecided("Whose rows are labelled?", parents, "the name of another table")
        id_value = undecided("Which column holds their ids?", [each.name for each in file.links])
    else:
        table, id_value = link.value, guessed(column.name, "it links to that table")
    yield "table", table
    yield from file.source.items()
    yield "id", id_value


def _when_known(table: DraftTable, label: Profile, in_file: bool) -> tuple[str, Value]:
    """Take a column that is named for when each label became known. A delay is never guessed."""
    labelled = label.cells.codes >= 0
    later = [
        column
        for column in dated(table)
        if column is not table.time and (column.cells.codes[labelled] >= 0).all()
        if not (table.time and (column.times < table.time.times).any())
    ]
    if in_file and len(later) == 1 and later[0].says(_KNOWN):
        return "known", guessed(later[0].name, "it is named for when each label became known")
    other = 'the longest that it takes, such as "30d", or "0s" if it is known at once'
    if later:
        names = listed(quoted(column.name) for column in later)
        other += f". Or replace this key with known, if a column says when: {names}"
    return "known_after", undecided("How long after its time is a label known?", other=other)


def _is_afterwards(column: Profile, label: Profile) -> bool:
    """Say whether a time is named as that of the outcome, as churned_at is for churn."""
    is_of_label = len(label.stem) > 2 and label.stem.removeprefix("is") in column.stem
    is_named = column.says(_KNOWN) or column.says(_OUTCOMES) or is_stamp(column) or is_of_label
    return (is_named and not column.says(_DUE)) or column.blanks > max(1, column.rows // 10)


def _says_labels(table: DraftTable) -> bool:
    return not {*_LABELS}.isdisjoint(words_of(table.name))


def _guess_label(table: DraftTable) -> Profile | None:
    by_name = {key(column.name): column for column in table.columns if column.values}
    if not named_ends([column.name for column in table.columns]):
        for known in filter(by_name.__contains__, _LABELS):
            return by_name[known]
    if not (_says_labels(table) or "split" in by_name):
        return None
    left = [
        column
        for column in list(by_name.values())[1:]
        if not column.holds_times and not column.named_as_id and key(column.name) != "split"
    ]
    return min(left, key=lambda column: len(column.values), default=None)


def _listed_elsewhere(column: Profile, table: DraftTable, tables: list[DraftTable]) -> bool:
    return any(
        each.unique and each.stem in ("", column.stem) and column.share_in(each) > 0.9
        for other in tables
        if other is not table and not _says_labels(other)
        for each in other.columns[:1]
    )

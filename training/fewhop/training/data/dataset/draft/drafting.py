"""Drafts a graph.toml from some files. Each guess has a comment that gives its reason."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tomlkit

from fewhop.core.errors import FewhopError, listed, option, quoted
from fewhop.core.schema.times import DAY
from fewhop.training.data.dataset.draft.guesses import Guessed, connected, is_code
from fewhop.training.data.dataset.draft.profile import Profile, profiles_of, words_of
from fewhop.training.data.dataset.graph_toml.spec import MAX_TABLES
from fewhop.training.data.sources.files.workbooks import split_sheet
from fewhop.training.data.sources.headers import named_ends
from fewhop.training.data.sources.reading import Reading
from fewhop.training.data.sources.table import key
from fewhop.training.data.task import MANY_VALUES

_LABELS = "label", "labels", "target", "targets", "y", "outcome"
_SUFFIXES = re.compile(r"(?:\.(?:csv|tsv|txt|jsonl?|ndjson|parquet|pq|xlsx?|gz|zst|bz2|xz))+$")
_TOP = """\
# Drafted by fewhop init. Check each line that is marked as a guess.
# Then see how the tables are read, with fewhop inspect --graph and this file.
"""
_NO_TASK = """\
# No column looked like a label. Describe what to predict:
#
# [tasks.NAME]
# table = "TABLE"       # whose rows are labelled
# file = "labels.csv"   # leave it out if the label is a column of that table
# id = "COLUMN"         # of that file: the row's id
# time = "COLUMN"       # when the answer was needed
# label = "COLUMN"
# known_after = "30d"   # how long it takes until a label is known
"""


@dataclass(frozen=True)
class Draft:
    """The text of a graph.toml, and what `fewhop init` says about it."""

    text: str
    tables: int
    links: int
    tasks: list[str]
    warnings: list[str]


def draft_graph(files: Sequence[Path], folder: Path, label: str | None = None) -> Draft:
    """Draft a graph.toml that is to lie in `folder`. `label` names the column to predict."""
    reading = Reading()
    given = [Guessed(n, path, profiles_of(path, n, reading)) for n, path in _named(files).items()]
    labels = {table: column for table in given if (column := _label(table, label))}
    if label and not labels:
        raise FewhopError(
            f"{option('label')}: no file has a column {quoted(label)}. Check its name."
        )
    label_files = [table for table in labels if _holds_only_labels(table, given)]
    bare = connected(given, label_files)
    label_files = [table for table in label_files if table.links]
    tables = [*(table for table in given if table not in label_files), *bare]

    sections = [_TOP, *(_lines(_table(each, labels.get(each), folder)) for each in tables)]
    tasks, timed = list[str](), any(table.time for table in tables)
    for table, column in labels.items():
        if table in label_files or table.id:
            name = _task_name(
                table, column, table in label_files, [*tasks, *(t.name for t in tables)]
            )
            sections.append(_lines(_task(name, table, column, table in label_files, timed, folder)))
            tasks.append(name)
    warnings = [c.problem for table in tables for c in table.rest if c.problem]
    warnings += (
        f"{table.file}: no link to or from it was found. Add its links, or remove the table."
        for table in tables
        if tables[1:]
        and not table.links
        and all(table is not parent for each in given for parent, _ in each.links.values())
    )
    text = "\n".join(sections if tasks else [*sections, _NO_TASK])
    links = sum(len(table.links) for table in tables)
    return Draft(text, len(tables), links, tasks, [*reading.warnings, *warnings])


def _named(files: Sequence[Path]) -> dict[str, Path]:
    """Name each table after its file.

    One folder alone stands for its files. Among others, it is a table in parts.
    """
    if len(files) == 1 and files[0].is_dir():
        files = sorted(path for path in files[0].iterdir() if path.name[0] not in "._")
        files = [path for path in files if path.is_dir() or _SUFFIXES.search(path.name.lower())]
    named: dict[str, Path] = {}
    for path in dict.fromkeys(path for path in files if path.suffix.lower() != ".toml"):
        if not (path.exists() or glob.has_magic(str(path)) or split_sheet(path)[1]):
            raise FewhopError(f"There is no file {path}. Check the path.")
        found = _SUFFIXES.search(path.name.lower())
        name = (path.name[: found.start()] if found else path.absolute().name).strip("*") or "table"
        if named.setdefault(name, path) != path:
            raise FewhopError(
                f"{named[name]} and {path} would both be the table {quoted(name)}. Rename one. If "
                "they are parts of one table, put them in a folder and name that."
            )
    if not 0 < len(named) <= MAX_TABLES:
        raise FewhopError(f"Name 1 to {MAX_TABLES} tables. There are {len(named):,}.")
    return named


def _says_labels(table: Guessed) -> bool:
    return not {*_LABELS}.isdisjoint(words_of(table.name))


def _label(table: Guessed, name: str | None) -> Profile | None:
    by_name = {key(column.name): column for column in table.columns}
    if name:
        return by_name.get(key(name))
    if not named_ends([column.name for column in table.columns]):
        for known in filter(by_name.__contains__, _LABELS):
            return by_name[known]
    if not (_says_labels(table) or "split" in by_name):
        return None
    left = [
        column
        for column in table.columns[1:]
        if column.times is None and not column.named_as_id and key(column.name) != "split"
    ]
    return min(left, key=lambda column: len(column.values), default=None)


def _holds_only_labels(table: Guessed, tables: list[Guessed]) -> bool:
    """Say whether it is a file of labels for another table, and has no rows of its own."""
    others = [c for c in table.columns if c.times is None and key(c.name) != "split"]
    repeats = not any(column.unique for column in others)
    return (bool(tables[1:]) and (_says_labels(table) or (len(others) == 2 and repeats))) or (
        len(others) == 2 and _listed_elsewhere(others[0], table, tables)
    )


def _listed_elsewhere(column: Profile, table: Guessed, tables: list[Guessed]) -> bool:
    return any(
        each.unique and each.stem in ("", column.stem) and column.share_in(each) > 0.9
        for other in tables
        if other is not table
        for each in other.columns[:1]
    )


def _task_name(table: Guessed, label: Profile, in_file: bool, taken: list[str]) -> str:
    words = words_of(table.name) if in_file else []
    own = "_".join(word for word in words if word not in _LABELS)
    names = [own, label.name] if key(label.name) in _LABELS else [label.name, own]
    names += (f"{label.name}_{number}" for number in range(2, 99))
    return next(name for name in names if name and name not in taken)


def _table(table: Guessed, label: Profile | None, folder: Path) -> Iterator[tuple[str, str]]:
    """Yield each line of a table's section, with its comment."""
    if table.file is None:
        yield f"[tables.{_toml_key(table.name)}]", "guess: its rows are the ids that links name"
        return
    yield f"[tables.{_toml_key(table.name)}]", ""
    yield _file(table.file, folder), ""
    for setting, guess in (("id", table.id), ("time", table.time)):
        if guess:
            yield f"{setting} = {_toml_value(guess.column.name)}", f"guess: {guess.reason}"
    for column, (parent, reason) in table.links.items():
        yield f"links.{_toml_key(column.name)} = {_toml_value(parent.name)}", f"guess: {reason}"
    rest = [c for c in table.rest if c is not label and not (label and key(c.name) == "split")]
    ignored = {c: f"{c.useless}" for c in rest if c.useless}
    ignored |= {c: "it is an id that links nowhere" for c in rest if c.named_as_id and c.unique}
    ignored |= dict.fromkeys(table.later_times(), "it is later than the row, so was not known then")
    if codes := [column.name for column in rest if is_code(column) and column not in ignored]:
        yield f"categories = {_toml_value(codes)}", "guess: their numbers are codes"
    if ignored:
        yield "ignore = [", ""
        for column, reason in ignored.items():
            wordy = ". To read it, move it to text = [...]" if "free text" in reason else ""
            yield f"    {_toml_value(column.name)},", f"guess: {reason}{wordy}"
        yield "]", ""


def _task(
    name: str, table: Guessed, label: Profile, in_file: bool, timed: bool, folder: Path
) -> Iterator[tuple[str, str]]:
    yield f"[tasks.{_toml_key(name)}]", ""
    if in_file:
        assert table.file
        column, (parent, reason) = next(iter(table.links.items()))
        yield f"table = {_toml_value(parent.name)}", f"guess, from its id: {reason}"
        yield _file(table.file, folder), ""
        yield f"id = {_toml_value(column.name)}", "guess: it links to that table"
        if table.time:
            yield f"time = {_toml_value(table.time.column.name)}", "guess: when each answer was due"
    else:
        parent = table
        yield f"table = {_toml_value(table.name)}", ""
    yield f"label = {_toml_value(label.name)}", f"guess. It has {_some(label)}"
    if label.numbers is not None and (label.fractions or len(label.values) > MANY_VALUES):
        yield 'kind = "regression"', f"guess: it holds {len(label.values):,} different numbers"
    if known := [c for c in table.later_times() if c.complete and in_file]:
        yield f"known = {_toml_value(known[0].name)}", "guess: it is later than time"
    elif table.time or parent.time:
        days = _step(table.time.column) if table.time and in_file else None
        basis = "it is the step between the labels' times" if days else "nothing in the files shows"
        note = f"guess: {basis}. Set it to how long it takes until a label is known"
        yield f'known_after = "{days or 30}d"', note
    elif timed:
        yield '# time = "COLUMN"', "needed, as is known_after, since other tables have times"


def _step(column: Profile) -> int | None:
    """Return the days between the labels' times, where those are only a few dates."""
    times = np.asarray(column.times)
    steps = np.diff(np.unique(times[np.isfinite(times)]))
    few = len(steps) and 5 * len(column.values) < len(column.cells.codes)
    return round(usual / DAY) if few and (usual := np.quantile(steps, 0.25)) > DAY else None


def _toml_key(name: str) -> str:
    return tomlkit.key(name).as_string()


def _toml_value(value: str | list[str]) -> str:
    return tomlkit.item(value).as_string()


def _some(column: Profile) -> str:
    return listed(map(quoted, sorted(column.values)), 4)


def _file(path: Path, folder: Path) -> str:
    relative = Path(os.path.relpath(path.parent.resolve() / path.name, folder.resolve()))
    far = relative.parts[:3] == ("..",) * 3 and path.is_absolute()
    return f"file = {_toml_value((path if far else relative).as_posix())}"


def _lines(lines: Iterator[tuple[str, str]]) -> str:
    def commented(line: str, note: str) -> str:
        return f"{line}  # {''.join(filter(str.isprintable, note))}\n" if note else f"{line}\n"

    return "".join(commented(*each) for each in lines)

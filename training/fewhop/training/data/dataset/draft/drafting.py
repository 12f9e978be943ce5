"""Drafts a graph.toml. Each guess has its reason in a comment, and each "?" its candidates."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import tomlkit

from fewhop.core.errors import FewhopError, option, quoted
from fewhop.training.data.dataset.draft import sources, tasks
from fewhop.training.data.dataset.draft.keys import guess_keys, is_code
from fewhop.training.data.dataset.draft.profile import Profile
from fewhop.training.data.dataset.draft.tables import DraftTable, Value, guessed, undecided
from fewhop.training.data.dataset.draft.times import guess_times
from fewhop.training.data.dataset.graph_toml.unfilled import UNDECIDED
from fewhop.training.data.sources.databases.location import is_database, locate
from fewhop.training.data.sources.reading import Reading, counted
from fewhop.training.data.sources.table import key

_TOP = """\
# Drafted by fewhop init. Replace each question mark, and check each line that says guess.
# Then see how the tables are read, with fewhop inspect --graph and this file.
"""
_NO_TASK = """\
# No column looked like a label. Say what to predict, and the labels follow from the tables:
#
# [tasks.NAME]
# table = "TABLE"           # whose rows are asked about
# events = "TABLE"          # whose rows have a time, and link to those
# target = "count(*) = 0"   # an aggregate in SQL, of the events that follow
# horizon = "28d"           # within this time
#
# Or name labels that you have:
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
    questions: dict[str, str]
    """The keys that are left as "?", each with its comment."""
    warnings: list[str]


@dataclass(frozen=True)
class _Section:
    """One section of the draft. Its keys are spelt as TOML has them."""

    heading: str
    keys: dict[str, Value]
    ignored: dict[str, str]
    comment: str = ""

    def text(self) -> str:
        lines = [_line(f"[{self.heading}]", self.comment)]
        lines += (_assignment(name, value) for name, value in self.keys.items())
        if self.ignored:
            names = (_line(f"    {_toml(name)},", reason) for name, reason in self.ignored.items())
            lines += ["ignore = [\n", *names, "]\n"]
        return "".join(lines)


def draft_graph(
    given: Sequence[str | os.PathLike[str]],
    folder: Path,
    label: str | None = None,
    table_names: Sequence[str] = (),
) -> Draft:
    """Draft a graph.toml of some files, or of one database, that is to lie in `folder`.

    `label` names the column to predict, and `table_names` the tables to take from a database.
    """
    reading = Reading()
    top, found = _open(given, folder, table_names, reading)
    labels = tasks.find_labels(found, label)
    label_files = [table for table in labels if tasks.holds_only_labels(table, found)]
    bare = guess_keys(found, label_files)
    label_files = [table for table in label_files if table.links]
    tables = [*(table for table in found if table not in label_files), *bare]
    for table in list(labels):
        if table in label_files:
            tasks.guess_due_time(table, labels[table])
        elif table.id is None and (label or tasks.holds_only_labels(table, found)):
            table.keys["id"] = _needed_id(table, labels[table])
        elif table.id is None:
            del labels[table]  # In a log, a column such as outcome is a feature.
    guess_times(tables, label_files)

    sections = [_table_section(table, labels.get(table)) for table in tables]
    timed = any("time" in table.keys for table in (*tables, *label_files))
    names: list[str] = []
    for table, column in labels.items():
        in_file = table in label_files
        names.append(tasks.task_name(table, column, in_file, [*names, *(t.name for t in tables)]))
        keys = dict(tasks.task_keys(table, column, in_file, timed))
        sections.append(_Section(f"tasks.{_toml_key(names[-1])}", keys, {}))

    texts = [top, *(section.text() for section in sections)]
    return Draft(
        text="\n".join(texts if names else [*texts, _NO_TASK]),
        tables=len(tables),
        links=sum(len(table.links) for table in tables),
        tasks=names,
        questions={
            _printable(f"{section.heading}.{name}"): _printable(each.comment)
            for section in sections
            for name, each in section.keys.items()
            if each.value == UNDECIDED
        },
        warnings=[*reading.warnings, *_warnings(tables, label_files)],
    )


def _open(
    given: Sequence[str | os.PathLike[str]],
    folder: Path,
    table_names: Sequence[str],
    reading: Reading,
) -> tuple[str, list[DraftTable]]:
    """Return the text that stands above the draft's sections, and the tables."""
    if not any(map(is_database, given)):
        if table_names:
            raise FewhopError(f"{option('table')} is for a database. Name just the files you want.")
        return _TOP, sources.tables_of_files(list(map(Path, given)), folder, reading)
    if len(given) > 1:
        raise FewhopError(
            f"Name either files, or one database alone. To take only some of its tables, name each "
            f"with {option('table')}. You can add files to the draft afterwards."
        )
    location = locate(given[0])
    top = f"{_TOP}\n{_assignment('database', sources.database_value(location, folder))}"
    return top, sources.tables_of_database(location, table_names, reading)


def _needed_id(table: DraftTable, label: Profile) -> Value:
    """Ask for the id of a table that has labels, and no column that looks like one."""
    unique = [c.name for c in table.columns if c.unique and c is not label and not c.fractions]
    question = f"To predict {quoted(label.name)}, each row needs an id. Which column is it?"
    return undecided(question, unique, "the name of a column that you add")


def _table_section(table: DraftTable, label: Profile | None) -> _Section:
    heading = f"tables.{_toml_key(table.name)}"
    if not table.source:
        return _Section(heading, {}, {}, "guess: its rows are the ids that links name")
    keys = dict(table.source)
    keys |= {k: table.keys[k] for k in ("id", "time", "updated", "until") if k in table.keys}
    keys |= {f"links.{_toml_key(c.name)}": link.value for c, link in table.links.items()}

    rest = [c for c in table.rest if c is not label and not (label and key(c.name) == "split")]
    ignored = {c: c.useless for c in rest if c.useless}
    ignored |= {c: "it is an id that links nowhere" for c in rest if c.named_as_id and c.unique}
    for column, reason in ignored.items():
        if "free text" in reason:
            ignored[column] += ". To read it, move it to text = [...]"
    taken = {*table.used, *table.links, label}
    ignored |= {column: reason for column, reason in table.ignored.items() if column not in taken}
    if codes := [column.name for column in rest if is_code(column) and column not in ignored]:
        keys["categories"] = guessed(codes, "their numbers are codes")
    return _Section(heading, keys, {c.name: f"guess: {reason}" for c, reason in ignored.items()})


def _warnings(tables: list[DraftTable], label_files: list[DraftTable]) -> Iterator[str]:
    """Tell of what reading will refuse, and of a table that no model could reach."""
    links = [link for table in (*tables, *label_files) for link in table.links.values()]
    parents = {link.parent for link in links}
    for table in tables:
        yield from (column.problem for column in table.rest if column.problem)
        if table.time and table.time.blanks:
            yield (
                f"tables.{table.name}.time: column {quoted(table.time.name)} is empty in "
                f"{counted(table.time.blanks, 'row')}. Fill in each time, or remove the row."
            )
        # An undecided link may yet reach it.
        if tables[1:] and not table.links and parents.isdisjoint({table, None}):
            yield (
                f"tables.{table.name}: no link to or from it was found. Add its links, or remove "
                "the table."
            )


def _toml_key(name: str) -> str:
    return tomlkit.key(name).as_string()


def _toml(value: str | list[str]) -> str:
    return tomlkit.item(value).as_string()


def _assignment(name: str, value: Value) -> str:
    return _line(f"{name} = {_toml(value.value)}", value.comment)


def _line(text: str, comment: str) -> str:
    return f"{text}  # {_printable(comment)}\n" if comment else f"{text}\n"


def _printable(text: str) -> str:
    return "".join(filter(str.isprintable, text))

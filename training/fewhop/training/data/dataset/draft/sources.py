"""Opens the files or the database that a draft is made of, and takes the keys that it declares."""

import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fewhop.core.errors import FewhopError, listed, option, quoted
from fewhop.training.data.dataset.draft.profile import Profile, profiles_of
from fewhop.training.data.dataset.draft.tables import DraftTable, Link, Value
from fewhop.training.data.dataset.graph_toml.opening import open_source
from fewhop.training.data.dataset.graph_toml.spec import MAX_TABLES, SourceSpec, naming_key
from fewhop.training.data.sources.databases.base import Database, DeclaredTable, ForeignKey
from fewhop.training.data.sources.databases.location import Location
from fewhop.training.data.sources.databases.opening import open_database
from fewhop.training.data.sources.files import translated
from fewhop.training.data.sources.files.workbooks import split_sheet
from fewhop.training.data.sources.reading import Reading

_SUFFIXES = re.compile(r"(?:\.(?:csv|tsv|txt|jsonl?|ndjson|parquet|pq|xlsx?|gz|zst|bz2|xz))+$")
_DECLARED = "the database declares it"


def tables_of_files(files: Sequence[Path], folder: Path, reading: Reading) -> list[DraftTable]:
    """Return a table for each file, for a draft that is to lie in `folder`."""
    return [
        DraftTable(name, _columns(name, path, reading), {"file": Value(_seen_from(folder, path))})
        for name, path in _named(files).items()
    ]


def tables_of_database(
    location: Location, names: Sequence[str], reading: Reading
) -> list[DraftTable]:
    """Return the tables that `names` lists, or else all of them, with their declared keys."""
    with translated(str(location)), open_database(location) as database:
        declared = _chosen(database, names, reading)
        rows = {}
        for each in declared:
            with naming_key(f"tables.{each.name}"):
                rows[each.name] = database.read(each.sql)
        database.end_transaction()
        tables = {
            name: DraftTable(name, _columns(name, frame, reading), {"from": Value(name)})
            for name, frame in rows.items()
        }
    foreign_keys = [(tables[each.name], key) for each in declared for key in each.foreign_keys]
    for each in declared:
        named_by = [key.parent_columns for _, key in foreign_keys if key.parent == each.name]
        _declare_id(tables[each.name], each.primary_key, named_by)
    for table, key in foreign_keys:
        _declare_link(table, key, tables.get(key.parent), reading)
    return list(tables.values())


def database_value(location: Location, folder: Path) -> Value:
    """Return the key `database` of a draft that is to lie in `folder`. It holds no password."""
    if location.variable:
        return Value(f"${location.variable}")
    if location.engine != "PostgreSQL":
        return Value(_seen_from(folder, Path(location.public)))
    return Value(location.public, "Keep its password in PGPASSWORD or in ~/.pgpass")


def _columns(name: str, rows: Any, reading: Reading) -> list[Profile]:
    with open_source(f"tables.{name}", SourceSpec(file=rows), reading) as source:
        return profiles_of(source)


def _seen_from(folder: Path, path: Path) -> str:
    relative = Path(os.path.relpath(path.parent.resolve() / path.name, folder.resolve()))
    far = relative.parts[:3] == ("..",) * 3 and path.is_absolute()
    return (path if far else relative).as_posix()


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


def _chosen(database: Database, names: Sequence[str], reading: Reading) -> list[DeclaredTable]:
    """Return the tables to draft. A view is taken only by name, as it may sum up later rows."""
    found = [database.find(name) for name in names]
    if None in found:
        raise FewhopError(f"{option('table')} names a table or a view. A SELECT goes in from.")
    chosen = list(dict.fromkeys(filter(None, found)))
    if not names:
        chosen = [each for each in database.tables() if not each.is_view]
        if views := [each.name for each in database.tables() if each.is_view]:
            reading.warn(
                f"Left out the views {listed(views)}. To have one, name each table and view that "
                f"you want with {option('table')}."
            )
    if not 0 < len(chosen) <= MAX_TABLES:
        raise FewhopError(
            f"{database.location} has {len(chosen):,} tables to read, and a graph has 1 to "
            f"{MAX_TABLES}. Name each table or view that you want with {option('table')}."
        )
    return chosen


def _declare_id(
    table: DraftTable, primary_key: tuple[str, ...], named_by: list[tuple[str, ...]]
) -> None:
    """Take the primary key for the id, unless all foreign keys name another column."""
    single = [names for names in named_by if len(names) == 1]
    names = single[0] if single and primary_key not in single else primary_key
    columns = [column for name in names if (column := table.column(name))]
    if len(columns) == 1:
        table.set_id(columns[0], Value(columns[0].name, _DECLARED))
    elif columns:
        table.keys["id"] = Value([column.name for column in columns], _DECLARED)
        table.used.update(columns)


def _declare_link(
    table: DraftTable, key: ForeignKey, parent: DraftTable | None, reading: Reading
) -> None:
    """Make a link of a foreign key, or leave its columns out, so that no other link is guessed."""
    columns = [column for name in key.columns if (column := table.column(name))]
    if parent and parent.id and [parent.id] == list(map(parent.column, key.parent_columns)):
        link = Link(parent, Value(parent.name, _DECLARED))
        table.links |= dict.fromkeys(columns, link)
        return
    table.ignored |= dict.fromkeys(columns, f"it is a key of {quoted(key.parent)}, and is no link")
    if parent:
        reading.warn(
            f"tables.{table.name}: its foreign key ({listed(key.columns)}) is not drafted, since a "
            f"link is one column that holds the id of {parent.name}. To have it, select such a "
            'column in both tables, with from = "SELECT ...".'
        )

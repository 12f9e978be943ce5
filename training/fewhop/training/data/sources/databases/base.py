"""What every kind of database offers: its tables with their declared keys, and their rows."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import duckdb

from fewhop.core.errors import FewhopError, listed, quoted
from fewhop.training.data.sources.databases.location import Location, looks_like_url

_QUERY = re.compile(
    r"(?:\s|\(|--[^\n]*\n|/\*.*?\*/)*+(?:select|with|values|table|from)[\s(*\"]",
    re.IGNORECASE | re.DOTALL,
)


@dataclass(frozen=True)
class ForeignKey:
    """Columns that a database declares to hold the key of another table."""

    columns: tuple[str, ...]
    parent: str
    """The `name` of that table."""
    parent_columns: tuple[str, ...]

    @classmethod
    def spelt_like(
        cls, primary_key: Sequence[str], columns: Sequence[str], parent: str, named: Sequence[str]
    ) -> "ForeignKey":
        """Make one whose declaration `named` the parent's columns in any case, or not at all."""
        spelt = {column.lower(): column for column in primary_key}
        parent_columns = [spelt.get(each.lower(), each) for each in named if each]
        return cls(tuple(columns), parent, tuple(parent_columns or primary_key))


@dataclass(frozen=True)
class DeclaredTable:
    """A table or a view, in the database's own spelling."""

    schema: str
    table: str
    is_visible: bool = True
    """Whether the database finds it without its schema."""
    is_view: bool = False
    is_listed: bool = True
    """False for one that is read only by name, such as a partition of another table."""
    primary_key: tuple[str, ...] = ()
    foreign_keys: tuple[ForeignKey, ...] = ()

    @property
    def name(self) -> str:
        """The shortest name that finds it."""
        return self.table if self.is_visible else f"{self.schema}.{self.table}"

    @property
    def sql(self) -> str:
        """Its full name, quoted for SQL."""
        return f"{identifier(self.schema)}.{identifier(self.table)}"

    @property
    def spellings(self) -> set[str]:
        """The ways to name it: with or without its schema, and with or without quotes."""
        tables = {self.table, identifier(self.table)}
        schemas = self.schema, identifier(self.schema)
        full = {f"{schema}.{table}" for schema in schemas for table in tables}
        return full | tables if self.is_visible else full


@dataclass(frozen=True)
class Rows:
    """The rows of a table or a query, as a frame that streams until its database is closed."""

    db: duckdb.DuckDBPyConnection
    query: str
    untyped: frozenset[str] = frozenset()
    """The columns whose values have no one type. They come as text, like those of a CSV file."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.db.sql(self.query).__arrow_c_stream__()


class Database(ABC):
    """An open database, in one read-only transaction. All that is read is of the same moment."""

    def __init__(self, location: Location, scratch: Path) -> None:
        self.location, self._scratch = location, scratch

    def tables(self) -> list[DeclaredTable]:
        """List its tables and views, with their declared keys."""
        return [each for each in self._catalog if each.is_listed]

    def find(self, source: str) -> DeclaredTable | None:
        """Find a table or a view by its name, exactly or but for case. Returns None for a query.

        A name is only compared with those that the database lists, and never becomes SQL.
        """
        return find_table(self._catalog, source, self.location)

    def check(self, source: str) -> None:
        """Refuse a table, a view or a SELECT that cannot be read, without reading its rows."""
        self._check(self._query(source))

    def read(self, source: str) -> Rows:
        """Read a table, a view or a SELECT."""
        return self._read(self._query(source))

    def _query(self, source: str) -> str:
        table = self.find(source)
        # The line break ends a comment, so that the query can stand in brackets.
        return f"SELECT * FROM {table.sql}" if table else source.rstrip("; \t\r\n") + "\n"

    @cached_property
    def _catalog(self) -> Sequence[DeclaredTable]:
        return self._list_tables()

    @abstractmethod
    def _list_tables(self) -> Sequence[DeclaredTable]: ...

    @abstractmethod
    def _check(self, query: str) -> object: ...

    @abstractmethod
    def _read(self, query: str) -> Rows: ...

    @abstractmethod
    def end_transaction(self) -> None:
        """Let go of the database. The `Rows` that were read stay readable."""

    @abstractmethod
    def close(self) -> None:
        """Let go of the database, and of the `Rows` that were read."""


def find_table(
    catalog: Sequence[DeclaredTable], source: str, location: Location
) -> DeclaredTable | None:
    """Do as `Database.find` does, among the tables of the database at `location`."""
    for spelt in (str, str.casefold):
        found = [each for each in catalog if spelt(source) in map(spelt, each.spellings)]
        if len(found) > 1:
            choices = listed(each.sql for each in found)
            raise FewhopError(f"{quoted(source)} fits several tables. Write one of {choices}.")
        if found:
            return found[0]
    if _QUERY.match(source):
        return None
    if looks_like_url(source):
        raise FewhopError("This names a table or holds a SELECT. The URL goes in database.")
    names = listed((each.name for each in catalog if each.is_listed), 40) or "none that may be read"
    raise FewhopError(
        f"{location} has no table or view {quoted(source)}. It has {names}. Name one of "
        "its tables, or write a SELECT."
    )


def identifier(name: str) -> str:
    """Quote a name for SQL, as all three databases do."""
    return '"' + name.replace('"', '""') + '"'


def connect_duckdb(scratch: Path, path: str | None = None) -> duckdb.DuckDBPyConnection:
    """Open a DuckDB file to read, or a DuckDB in memory, so that `Rows` can stream from it."""
    db = duckdb.connect(
        path or ":memory:", read_only=bool(path), config={"autoinstall_known_extensions": False}
    )
    db.execute("SET temp_directory = ?", [str(scratch / "spill")])
    db.execute("SET TimeZone = 'UTC'")
    db.execute("SET enable_progress_bar = false")
    db.execute("SET arrow_lossless_conversion = true")
    return db

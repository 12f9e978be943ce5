"""Reads a DuckDB file. While it is open to read, DuckDB lets no process write to it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from fewhop.core.errors import FewhopError
from fewhop.training.data.sources.databases.base import (
    Database,
    DeclaredTable,
    ForeignKey,
    Rows,
    connect_duckdb,
)
from fewhop.training.data.sources.databases.copies import check_names
from fewhop.training.data.sources.databases.location import Location

_TABLES = """
SELECT table_schema, table_name, table_type = 'VIEW' FROM information_schema.tables
WHERE table_catalog = current_database() ORDER BY ALL
"""
_KEYS = """
SELECT schema_name, table_name, constraint_column_names, referenced_table, referenced_column_names
FROM duckdb_constraints()
WHERE database_name = current_database() AND constraint_type IN ('PRIMARY KEY', 'FOREIGN KEY')
ORDER BY constraint_index
"""


class DuckdbFile(Database):
    """A DuckDB file. Its rows stream from the file itself, so it is held until it is closed."""

    def __init__(self, location: Location, scratch: Path) -> None:
        super().__init__(location, scratch)
        try:
            self._db = connect_duckdb(scratch, str(Path(location.address).absolute()))
        except duckdb.Error as error:
            raise FewhopError(
                f"{location} cannot be opened: {_reason(error)}. DuckDB reads a file only while "
                "no other connection has it open to write."
            ) from error

    def end_transaction(self) -> None:
        pass

    def close(self) -> None:
        self._db.close()

    def _list_tables(self) -> list[DeclaredTable]:
        with self._translated():
            listing = self._db.execute(_TABLES).fetchall()
            keys = self._db.execute(_KEYS).fetchall()
        # A foreign key stays within its schema, and may name its parent in any case.
        names = {
            (schema, table.lower()): DeclaredTable(schema, table, schema == "main").name
            for schema, table, _ in listing
        }
        primary_keys: dict[tuple[str, str], tuple[str, ...]] = {}
        foreign_keys: dict[tuple[str, str], list[ForeignKey]] = {}
        for schema, table, columns, parent, parent_columns in keys:
            if parent is None:
                primary_keys[schema, table] = tuple(columns)
            else:
                key = ForeignKey(tuple(columns), names[schema, parent.lower()], (*parent_columns,))
                foreign_keys.setdefault((schema, table), []).append(key)
        return [
            DeclaredTable(
                schema=schema,
                table=table,
                is_visible=schema == "main",
                is_view=is_view,
                primary_key=primary_keys.get((schema, table), ()),
                foreign_keys=tuple(foreign_keys.get((schema, table), ())),
            )
            for schema, table, is_view in listing
        ]

    def _check(self, query: str) -> None:
        with self._translated():
            kinds = [statement.type for statement in self._db.extract_statements(query)]
            if kinds != [duckdb.StatementType.SELECT]:
                raise FewhopError("A query must be one SELECT.")
            check_names(self._db.sql(query).columns)

    def _read(self, query: str) -> Rows:
        self._check(query)
        return Rows(self._db, query)

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except duckdb.Error as error:
            raise FewhopError(f"{self.location} refused to read it: {_reason(error)}.") from error


def _reason(error: duckdb.Error) -> str:
    return re.sub(r"^[\w ]+ Error: ", "", str(error).splitlines()[0]).rstrip(".!")

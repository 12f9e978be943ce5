"""Reads a DuckDB file. While it is open to read, DuckDB lets no process write to it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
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
        primary_keys = {
            (schema, table): tuple(columns)
            for schema, table, columns, parent, _ in keys
            if not parent
        }
        # A foreign key stays within its schema, and may name its parent in any case.
        tables = {
            (schema, table.lower()): DeclaredTable(
                schema=schema,
                table=table,
                is_visible=schema == "main",
                is_view=is_view,
                primary_key=primary_keys.get((schema, table), ()),
            )
            for schema, table, is_view in listing
        }
        for schema, table, columns, written, parent_columns in keys:
            if written:
                child, parent = tables[schema, table.lower()], tables[schema, written.lower()]
                key = ForeignKey.spelt_like(
                    parent.primary_key, columns, parent.name, parent_columns
                )
                tables[schema, table.lower()] = replace(
                    child, foreign_keys=(*child.foreign_keys, key)
                )
        return list(tables.values())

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

"""Reads a SQLite file in one read-only transaction.

In SQLite a value has a type, but a column need not keep to one. So each column is typed from all of
its values, and from what it declares: SQLite stores times and booleans as text or as numbers.
"""

import csv
import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from types import NoneType
from typing import Any

from fewhop.core.errors import FewhopError
from fewhop.core.schema.times import DAY, format_time, parse_time
from fewhop.training.data.sources.databases.base import (
    Database,
    DeclaredTable,
    ForeignKey,
    Rows,
    connect_duckdb,
)
from fewhop.training.data.sources.databases.copies import Copy, check_names
from fewhop.training.data.sources.databases.location import Location
from fewhop.training.data.sources.lookalikes import lookalike

_BATCH_CELLS = 100_000
_JULIAN_1970, _JULIAN_DAYS = 2_440_587.5, (1_721_425.5, 5_373_484.5)  # the years 1 to 9999
_MOMENT = re.compile("DATE|TIMESTAMP")
_TEXT = re.compile("CHAR|CLOB|TEXT|BLOB|^$")
# Each entry has a declared type, what a value must be like, and the type that it then gets.
_DECLARED_TYPES = (
    (_MOMENT, r"\d{4}-\d\d-\d\d", "DATE"),
    (_MOMENT, r"\d{4}-\d\d-\d\d(?:[ T][\d:.]+)?", "TIMESTAMP"),
    (_MOMENT, r"\d{4}-\d\d-\d\d(?:[ T].+)?", "TIMESTAMPTZ"),
    (re.compile("^TIME$"), r"\d\d:[\d:.]+", "TIME"),
    (re.compile("BOOL"), "(?i)[01tf]|true|false", "BOOLEAN"),
)


class Sqlite(Database):
    """A SQLite file."""

    def __init__(self, location: Location, scratch: Path) -> None:
        super().__init__(location, scratch)
        uri = f"{Path(location.address).absolute().as_uri()}?mode=ro"
        with self._translated():
            self._connection = sqlite3.connect(uri, uri=True, isolation_level=None)
            self._connection.execute("BEGIN")
        self._copies = connect_duckdb(scratch)

    def end_transaction(self) -> None:
        self._connection.close()

    def close(self) -> None:
        self.end_transaction()
        self._copies.close()

    def _list_tables(self) -> list[DeclaredTable]:
        listing = self._fetch(
            "SELECT name, type = 'view', rootpage > 0 FROM sqlite_master "
            "WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*' ORDER BY name"
        )
        keys = "SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk"
        primary_keys = {
            name: tuple(column for (column,) in self._fetch(keys, name))
            for name, _, is_stored in listing
            if is_stored
        }
        return [
            DeclaredTable(
                schema="main",
                table=name,
                is_view=bool(is_view),
                is_listed=bool(is_view or is_stored),  # A virtual table is mostly an index.
                primary_key=primary_keys.get(name, ()),
                foreign_keys=tuple(self._foreign_keys(name, primary_keys)),
            )
            for name, is_view, is_stored in listing
        ]

    def _foreign_keys(
        self, table: str, primary_keys: dict[str, tuple[str, ...]]
    ) -> Iterator[ForeignKey]:
        """Yield those of a table. Each may name its parent in any case."""
        parents = {name.lower(): name for name in primary_keys}
        pairs = self._fetch(
            'SELECT id, "table", "from", "to" FROM pragma_foreign_key_list(?) '
            "ORDER BY id DESC, seq",
            table,
        )
        for _, of_key in groupby(pairs, itemgetter(0)):
            _, written, columns, parent_columns = zip(*of_key, strict=True)
            if parent := parents.get(written[0].lower()):
                yield ForeignKey.spelt_like(primary_keys[parent], columns, parent, parent_columns)

    def _check(self, query: str) -> tuple[list[str], list[str]]:
        """Return the names of a query's columns, and the types that they declare."""
        # Only a view tells the declared types, and only a SELECT can be one.
        self._fetch(f"CREATE TEMP VIEW fewhop_query AS {query}")
        try:
            columns = self._fetch("SELECT name, upper(type) FROM pragma_table_info('fewhop_query')")
        finally:
            self._fetch("DROP VIEW temp.fewhop_query")
        names = [name for name, _ in columns]
        # A view tells two columns of one name apart as "id" and "id:1".
        check_names([name.removesuffix(":1") if name[:-2] in names else name for name in names])
        return names, [declared for _, declared in columns]

    def _read(self, query: str) -> Rows:
        names, declared = self._check(query)
        stored: list[set[type]] = [set() for _ in names]
        are_counts: dict[int, bool] = {}
        with self._translated(), Copy(self._copies, self._scratch, names) as copy:
            writer = csv.writer(copy)
            writer.writerow(range(len(names)))
            cursor = self._connection.execute(query)
            while batch := cursor.fetchmany(_BATCH_CELLS // len(names)):
                columns = list(map(_as_cells, zip(*batch, strict=True), stored))
                for position, written in enumerate(declared):
                    if _MOMENT.search(written) and stored[position] & {int, float}:
                        values = columns[position]
                        if position not in are_counts:
                            are_counts[position] = not _are_digits_of_dates(values)
                        if are_counts[position]:
                            columns[position] = list(map(_as_time, values))
                writer.writerows(zip(*columns, strict=True))
        cells = list(map(_by_stored_types, range(len(names)), declared, stored))
        for position, cell in _by_declared_types(copy, declared).items():
            cells[position] = cell
        return copy.rows(cells)

    def _fetch(self, statement: str, *parameters: str) -> list[Any]:
        with self._translated():
            return self._connection.execute(statement, parameters).fetchall()

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            reason = str(error).partition(" with text ")[0].rstrip(".")
            raise FewhopError(f"{self.location} refused to read it: {reason}.") from error


def _as_cells(values: Sequence[Any], stored: set[type]) -> Sequence[Any]:
    """Return a batch of one column as it is copied, and add its values' types to `stored`."""
    types = set(map(type, values))
    if str in types and "" in values:  # SQLite's own import writes this for an empty cell.
        types = {type(value) for value in values if value != ""}
    stored |= types - {NoneType}
    if bytes in types:
        values = [value.hex() if isinstance(value, bytes) else value for value in values]
    return values


def _are_digits_of_dates(values: Sequence[Any]) -> bool:
    """Say whether a batch's numbers are like 250101100000. They are then read as in a CSV file."""
    return bool(lookalike(list({str(each) for each in values if isinstance(each, int | float)})))


def _as_time(number: Any) -> Any:
    """Write a Julian day or a count since 1970 as a time. Any other value stays as it is."""
    if not isinstance(number, int | float):
        return number
    if _JULIAN_DAYS[0] <= number < _JULIAN_DAYS[1]:
        # A Julian day is exact to the millisecond.
        return format_time(round((number - _JULIAN_1970) * DAY / 1000) * 1000)
    with suppress(ValueError):
        return format_time(parse_time(number))
    return number


def _by_stored_types(position: int, declared: str, stored: set[type]) -> str | None:
    """Return the SQL that types a column as its values are stored, or None if they differ."""
    if _MOMENT.search(declared):
        return None
    if stored == {int}:
        return f"c{position}::BIGINT"
    if stored and stored <= {int, float}:
        return f"c{position}::DOUBLE"
    return f"c{position}" if stored <= {str, bytes} and _TEXT.search(declared) else None


def _by_declared_types(copy: Copy, declared: Sequence[str]) -> dict[int, str]:
    """Return the SQL that types each column of times or booleans whose values all are such."""
    candidates = [
        (position, form, kind)
        for position, written in enumerate(declared)
        for pattern, form, kind in _DECLARED_TYPES
        if pattern.search(written)
    ]
    fits = copy.aggregate(
        [
            f"bool_and(c{position} IS NULL OR (regexp_full_match(c{position}, '{form}') "
            f"AND TRY_CAST(c{position} AS {kind}) IS NOT NULL))"
            for position, form, kind in candidates
        ]
    )
    cells: dict[int, str] = {}
    for (position, _, kind), fit in zip(candidates, fits, strict=True):
        if fit:
            cells.setdefault(position, f"c{position}::{kind}")
    return cells

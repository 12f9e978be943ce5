"""Reads a PostgreSQL database by COPY, in one read-only transaction at REPEATABLE READ."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psycopg2
from psycopg2.extensions import connection, parse_dsn

from fewhop.core.errors import FewhopError
from fewhop.training.data.sources.databases.base import (
    Database,
    DeclaredTable,
    ForeignKey,
    Rows,
    connect_duckdb,
)
from fewhop.training.data.sources.databases.copies import Copy, check_names
from fewhop.training.data.sources.databases.location import Location, malformed_url

CONNECT_SECONDS = 5
# These fix how values are written, whatever the role's defaults. They last for the transaction
# alone, so they do not stay on a pooled connection.
_SETTINGS = """
SET LOCAL TimeZone = 'UTC';
SET LOCAL DateStyle = 'ISO';
SET LOCAL extra_float_digits = 3;
SET LOCAL bytea_output = 'hex';
SET LOCAL lock_timeout = '60s'
"""
_TABLES = """
SELECT c.oid, n.nspname, c.relname, pg_table_is_visible(c.oid), c.relkind IN ('v', 'm'),
    NOT c.relispartition
    AND has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
    AND NOT EXISTS (  -- It belongs to no extension.
        SELECT FROM pg_depend
        WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e'
    )
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p', 'f', 'v', 'm') AND n.nspname !~ '^(pg_|information_schema$)'
ORDER BY n.nspname, c.relname
"""
_KEYS = """
SELECT conrelid, confrelid,
    array_agg(own.attname::text ORDER BY position),
    array_agg(parent.attname::text ORDER BY position)
FROM pg_constraint k
CROSS JOIN unnest(conkey, confkey) WITH ORDINALITY AS pair(own_number, parent_number, position)
JOIN pg_attribute own ON own.attrelid = conrelid AND own.attnum = own_number
LEFT JOIN pg_attribute parent ON parent.attrelid = confrelid AND parent.attnum = parent_number
WHERE contype IN ('p', 'f') AND conparentid = 0
GROUP BY k.oid, conrelid, confrelid ORDER BY k.oid
"""
_TYPES = """
SELECT t.oid, coalesce(element.typname, t.typname), element.oid IS NOT NULL
FROM pg_type t LEFT JOIN pg_type element ON element.typarray = t.oid
WHERE t.oid = ANY(%s::oid[])
"""


@dataclass(frozen=True)
class _Transfer:
    """How a type travels. In both expressions, `{0}` stands for the column."""

    sent: str = "{0}"
    """PostgreSQL's SQL for the value that is copied."""
    typed: str = "{0}"
    """DuckDB's SQL that gives the copied text its type."""


def _finite(kind: str) -> _Transfer:
    """A time of `infinity` says that there is no such time, and so is null."""
    return _Transfer("CASE WHEN isfinite({0}) THEN {0} END", "{0}::" + kind)


_SIMPLE_TYPES = {
    "bool": "BOOLEAN",
    "int2": "SMALLINT",
    "int4": "INTEGER",
    "int8": "BIGINT",
    "float4": "FLOAT",
    "float8": "DOUBLE",
}
_NUMERIC = _Transfer("CASE WHEN {0}::text !~ '^(NaN|-?Infinity)' THEN {0} END")
_MONEY = _Transfer("{0}::numeric")
# Any other type, such as an enum, comes as the text that PostgreSQL writes for it.
_TRANSFERS = {
    **{name: _Transfer(typed="{0}::" + kind) for name, kind in _SIMPLE_TYPES.items()},
    "numeric": _NUMERIC,
    "money": _MONEY,
    "date": _finite("DATE"),
    "timestamp": _finite("TIMESTAMP"),
    "timestamptz": _finite("TIMESTAMPTZ"),
    "time": _Transfer(typed="{0}::TIME"),
    "timetz": _Transfer(typed="{0}::TIMETZ"),
    "interval": _Transfer("extract(epoch FROM {0})", "{0}::DOUBLE"),
    "uuid": _Transfer(typed="{0}::UUID"),
    "bytea": _Transfer("encode({0}, 'hex')", "unhex({0})"),
    "json": _Transfer(typed="{0}::JSON"),
    "jsonb": _Transfer(typed="{0}::JSON"),
    "bpchar": _Transfer("{0}::text"),  # This drops the padding.
    "vector": _Transfer(typed="{0}::FLOAT[]"),  # pgvector
}


def connect(location: Location, **options: Any) -> connection:
    """Connect to a database, or raise an error that says why not, and shows no password.

    The URL's own parameters and libpq's environment variables hold as they do for psql, but for
    the `options` of psycopg2 that are given here.
    """
    try:
        given = parse_dsn(location.address)
    except (psycopg2.Error, ValueError):
        raise malformed_url() from None  # libpq's reason quotes the URL.
    defaults = {
        "connect_timeout": os.environ.get("PGCONNECT_TIMEOUT", CONNECT_SECONDS),
        "fallback_application_name": "fewhop",
    }
    settings: dict[str, Any] = defaults | given | options | {"client_encoding": "UTF8"}
    try:
        opened: connection = psycopg2.connect(**settings)
    except psycopg2.Error as error:
        reason = reason_of(error).rpartition("failed: ")[2].removeprefix("FATAL: ")
        if "password" in reason:
            remedy = "Check the user and the password, which may also be given in PGPASSWORD."
        elif "FATAL" in str(error):
            remedy = "Check the names of the user and of the database, and that it may connect."
        else:
            remedy = "Check the host and the port, and that the server is running."
        raise FewhopError(f"Cannot connect to {location}: {reason}. {remedy}") from None
    return opened


class Postgres(Database):
    """A PostgreSQL database."""

    def __init__(self, location: Location, scratch: Path) -> None:
        super().__init__(location, scratch)
        self._connection = connect(location)
        self._connection.set_session(isolation_level="REPEATABLE READ", readonly=True)
        with self._cursor() as cursor:
            cursor.execute(_SETTINGS)
        self._copies = connect_duckdb(scratch)

    def end_transaction(self) -> None:
        self._connection.close()

    def close(self) -> None:
        self.end_transaction()
        self._copies.close()

    def _list_tables(self) -> list[DeclaredTable]:
        with self._cursor() as cursor:
            return list_tables(cursor)

    def _check(self, query: str) -> tuple[list[str], list[_Transfer]]:
        """Return the names of a query's columns, and how each travels.

        This also locks its tables against TRUNCATE, which would empty them even for a snapshot.
        """
        with self._cursor() as cursor:
            cursor.execute(f"SELECT * FROM ({query}) AS query LIMIT 0")
            columns = [(each.name, each.type_code) for each in cursor.description]
            cursor.execute(_TYPES, [[oid for _, oid in columns]])
            transfers = {oid: _transfer(name, is_array) for oid, name, is_array in cursor}
        names = [name for name, _ in columns]
        check_names(names)
        return names, [transfers[oid] for _, oid in columns]

    def _read(self, query: str) -> Rows:
        names, transfers = self._check(query)
        columns = [f"c{position}" for position in range(len(names))]
        pairs = list(zip(columns, transfers, strict=True))
        sent = ", ".join(transfer.sent.format(column) for column, transfer in pairs)
        with self._cursor() as cursor, Copy(self._copies, self._scratch, names) as copy:
            cursor.copy_expert(
                f"COPY (SELECT {sent} FROM ({query}) AS query({', '.join(columns)})) "
                "TO STDOUT (FORMAT csv, HEADER)",
                copy,
            )
        numerics = [column for column, transfer in pairs if transfer in (_NUMERIC, _MONEY)]
        decimals = _decimals(copy, numerics)
        return copy.rows(
            [decimals.get(column, transfer.typed.format(column)) for column, transfer in pairs]
        )

    @contextmanager
    def _cursor(self) -> Iterator[Any]:
        try:
            with self._connection.cursor() as cursor:
                yield cursor
        except psycopg2.Error as error:
            if self._connection.closed:
                raise FewhopError(
                    f"The connection to {self.location} was lost: {reason_of(error)}. Try again."
                ) from error
            hint = f" {error.diag.message_hint}" if error.diag.message_hint else ""
            raise FewhopError(
                f"{self.location} refused to read it: {reason_of(error)}.{hint}"
            ) from error


def list_tables(cursor: Any) -> list[DeclaredTable]:
    """List a database's tables and views, with their declared keys."""
    cursor.execute(_TABLES)
    tables = {oid: fields for oid, *fields in cursor}
    cursor.execute(_KEYS)
    keys = cursor.fetchall()
    primary_keys: dict[int, tuple[str, ...]] = {}
    foreign_keys: dict[int, list[ForeignKey]] = {oid: [] for oid in tables}
    for oid, parent, columns, parent_columns in keys:
        if not parent:
            primary_keys[oid] = tuple(columns)
        elif oid in tables:
            name = DeclaredTable(*tables[parent]).name
            foreign_keys[oid].append(ForeignKey(tuple(columns), name, tuple(parent_columns)))
    return [
        DeclaredTable(
            schema=schema,
            table=table,
            is_visible=is_visible,
            is_view=is_view,
            is_listed=is_listed,
            primary_key=primary_keys.get(oid, ()),
            foreign_keys=tuple(foreign_keys[oid]),
        )
        for oid, (schema, table, is_visible, is_view, is_listed) in tables.items()
    ]


def _transfer(type_name: str, is_array: bool) -> _Transfer:
    if not is_array:
        return _TRANSFERS.get(type_name, _Transfer())
    element = "DOUBLE" if type_name == "numeric" else _SIMPLE_TYPES.get(type_name, "VARCHAR")
    # An array of any number of dimensions has the same type, and becomes one flat list.
    return _Transfer(
        "CASE WHEN array_ndims({0}) > 1 THEN to_json(ARRAY(SELECT unnest({0}))) "
        "ELSE to_json({0}) END",
        "{0}::JSON::" + element + "[]",
    )


def _decimals(copy: Copy, columns: Sequence[str]) -> dict[str, str | None]:
    """Return the SQL that types each column of NUMERIC, which need not declare its digits.

    So they are counted, over all rows. Whole numbers may be ids, and are never rounded.
    """
    digits = copy.aggregate(
        [
            f"[coalesce(max(length(split_part(ltrim({column}, '-'), '.', 1))), 1), "
            f"coalesce(max(length(rtrim(split_part({column}, '.', 2), '0'))), 0)]"
            for column in columns
        ]
    )
    cells: dict[str, str | None] = {}
    for column, (whole, scale) in zip(columns, digits, strict=True):
        if whole + scale <= (18 if scale else 38):
            cells[column] = f"{column}::DECIMAL({whole + scale}, {scale})"
        else:
            cells[column] = f"{column}::DOUBLE" if scale else None
    return cells


def reason_of(error: psycopg2.Error) -> str:
    """Return the first line of what the server or libpq said."""
    lines = (error.diag.message_primary or str(error)).splitlines() or ["no reason was given"]
    return " ".join(lines[0].split()).rstrip(".")

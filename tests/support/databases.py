"""The same SQL in each of the three kinds of database."""

import sqlite3
from contextlib import closing

import duckdb

from fewhop.training.data.sources.databases.location import locate
from fewhop.training.data.sources.databases.opening import open_database


class SqliteFile:
    def __init__(self, path):
        self.url = str(path)

    def execute(self, statements):
        with closing(sqlite3.connect(self.url)) as connection:
            connection.executescript(f"PRAGMA journal_mode = WAL; BEGIN; {statements}; COMMIT")


class DuckdbFile:
    def __init__(self, path):
        self.url = str(path)

    def execute(self, statements):
        with duckdb.connect(self.url) as connection:
            connection.execute(statements)


def insert(database, table, rows):
    def literal(value):
        return "NULL" if value is None else "'" + str(value).replace("'", "''") + "'"

    values = ", ".join(f"({', '.join(map(literal, row))})" for row in rows)
    database.execute(f'INSERT INTO "{table}" VALUES {values}')


def read_columns(database, source):
    """Return each column's type, or "untyped", and its values. Times with a zone come as text."""
    with open_database(locate(database.url)) as opened, duckdb.connect() as db:
        db.execute("SET TimeZone = 'UTC'")
        rows = opened.read(source)
        opened.end_transaction()
        db.from_arrow(rows.__arrow_c_stream__()).create("rows")
        columns = {}
        for position, (name, kind, *_) in enumerate(db.execute("DESCRIBE rows").fetchall(), 1):
            cell = f"#{position}::VARCHAR" if "ZONE" in kind else f"#{position}"
            values = [value for (value,) in db.execute(f"SELECT {cell} FROM rows").fetchall()]
            columns[name] = "untyped" if name in rows.untyped else kind, values
        return columns

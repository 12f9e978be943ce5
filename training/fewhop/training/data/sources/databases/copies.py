"""Holds the rows of a query in a scratch file, and gives each column its type again.

Rows are copied as fast as the database sends them, so its transaction is short and none of them
is held in memory. The file is CSV with a header, in which an empty cell is null.
"""

import glob
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import duckdb

from fewhop.core.errors import FewhopError, quoted
from fewhop.training.data.sources.databases.base import Rows, identifier

_BUFFER_BYTES = 1 << 21


class Copy:
    """A file of copied rows, which is written in a `with` block and read after it.

    In SQL its columns are c0, c1, ..., and all are text.
    """

    def __init__(self, db: duckdb.DuckDBPyConnection, scratch: Path, names: Sequence[str]) -> None:
        self.db, self.names = db, names
        self._path, self._longest_row = scratch / f"{uuid.uuid4().hex}.csv", 0

    def __enter__(self) -> "Copy":
        self._file = self._path.open("wb")
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def write(self, row: bytes | str) -> None:
        """Add one whole row, with its line ending."""
        size = self._file.write(row.encode() if isinstance(row, str) else row)
        if size > self._longest_row:
            self._longest_row = size

    def aggregate(self, expressions: Sequence[str]) -> tuple[Any, ...]:
        """Compute aggregates over all the rows, in one pass."""
        if not expressions:
            return ()
        (row,) = self.db.execute(f"SELECT {', '.join(expressions)} FROM {self._sql}").fetchall()
        return row

    def rows(self, cells: Sequence[str | None]) -> Rows:
        """Return the rows, given the SQL that types each column, or None where it has no type."""
        columns = (
            f"{cell or f'c{position}'} AS {identifier(name)}"
            for position, (name, cell) in enumerate(zip(self.names, cells, strict=True))
        )
        untyped = frozenset(name for name, cell in zip(self.names, cells, strict=True) if not cell)
        return Rows(self.db, f"SELECT {', '.join(columns)} FROM {self._sql}", untyped)

    @property
    def _sql(self) -> str:
        path = glob.escape(str(self._path)).replace("'", "''")
        columns = ", ".join(f"c{position}: 'VARCHAR'" for position in range(len(self.names)))
        buffer = _BUFFER_BYTES + 2 * self._longest_row
        # Threads would guess where a row starts, and guess wrong inside a text of several lines.
        return (
            f"read_csv('{path}', columns = {{{columns}}}, header = true, auto_detect = false, "
            f"""delim = ',', quote = '"', escape = '"', hive_partitioning = false, """
            f"parallel = false, max_line_size = {buffer}, buffer_size = {buffer})"
        )


def check_names(names: Sequence[str]) -> None:
    """Refuse a query that has no columns, or two of one name, as `SELECT *` of a join may."""
    if not names:
        raise FewhopError("It has no columns.")
    seen = set()
    for name in names:
        if name.casefold() in seen:
            raise FewhopError(
                f"It has two columns {quoted(name)}. Write a SELECT that leaves one out, or "
                "renames it with AS."
            )
        seen.add(name.casefold())

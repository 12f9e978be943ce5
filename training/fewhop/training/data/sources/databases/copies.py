"""Holds the rows of a query in a scratch file, and gives each column its type again.

Rows are copied as fast as the database sends them, so its transaction is short and none of them
is held in memory. The file is CSV with a header, in which an empty cell is null.
"""

import glob
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb

from fewhop.core.errors import FewhopError, quoted
from fewhop.training.data.sources.databases.base import Rows, identifier

MAX_ROW_BYTES = 16 << 20


@dataclass(frozen=True)
class Copy:
    """A file of copied rows. In SQL its columns are c0, c1, ..., and all are text."""

    db: duckdb.DuckDBPyConnection
    path: Path
    names: Sequence[str]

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
        path = glob.escape(str(self.path)).replace("'", "''")
        columns = ", ".join(f"c{position}: 'VARCHAR'" for position in range(len(self.names)))
        return (
            f"read_csv('{path}', columns = {{{columns}}}, header = true, auto_detect = false, "
            f"""delim = ',', quote = '"', escape = '"', hive_partitioning = false, """
            f"max_line_size = {MAX_ROW_BYTES}, buffer_size = {2 * MAX_ROW_BYTES})"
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

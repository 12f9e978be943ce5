"""Opens a database of any kind."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from fewhop.core.errors import need_extra
from fewhop.training.data.sources.databases.base import Database
from fewhop.training.data.sources.databases.duckdb_file import DuckdbFile
from fewhop.training.data.sources.databases.location import Location
from fewhop.training.data.sources.databases.sqlite import Sqlite


@contextmanager
def open_database(location: Location) -> Iterator[Database]:
    """Open a database to read. What is read of it lasts until the block ends."""
    with (
        tempfile.TemporaryDirectory(prefix="fewhop-") as scratch,
        closing(_connect(location, Path(scratch))) as database,
    ):
        yield database


def _connect(location: Location, scratch: Path) -> Database:
    if location.engine == "SQLite":
        return Sqlite(location, scratch)
    if location.engine == "DuckDB":
        return DuckdbFile(location, scratch)
    need_extra("postgres", "psycopg2")
    from fewhop.training.data.sources.databases.postgres import Postgres

    return Postgres(location, scratch)

"""Connections to an SQLite file that may be missing, read-only, or deleted while it is in use."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from fewhop.core.errors import FewhopError
from fewhop.core.files import close_to_others, damaged, staged_privately
from fewhop.core.formats import check_format

TIMEOUT_SECONDS = 10


class SqliteFile:
    """One database file, with a connection for each thread. It raises only FewhopError."""

    def __init__(self, path: Path, tables: str, format_number: int) -> None:
        self.path, self._tables, self._format = path, tables, format_number
        self._local, self._written = threading.local(), False

    @property
    def writable(self) -> bool:
        places = [self.path, self.path.parent] if self.path.exists() else [self.path.parent]
        return all(os.access(place, os.W_OK) for place in places)

    def create(self) -> None:
        """Make the file, whole, unless it is there. The caller keeps other creators out."""
        with self._translated():
            if self.path.exists():
                return
            for suffix in ("-wal", "-shm"):  # a deleted database's log would be replayed here
                Path(f"{self.path}{suffix}").unlink(missing_ok=True)
            with staged_privately(self.path) as draft, closing(sqlite3.connect(draft)) as database:
                database.executescript(
                    f"PRAGMA user_version = {self._format}; {self._tables}; "
                    "PRAGMA journal_mode = WAL"
                )

    def query(self, statement: str, *values: object) -> list[sqlite3.Row]:
        """Run one statement, and return its rows. A missing file has none."""
        with self._translated():
            database = self._connection()
            return database.execute(statement, values).fetchall() if database else []

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """Hold the write lock, and commit at the end. A nested use commits the outer one too."""
        with self._translated():
            if (database := self._connection()) is None:
                raise FewhopError(f"{self.path} has been deleted.", "store_empty")
            if not self._written:  # one that was copied here may be open to all
                for suffix in ("", "-wal", "-shm"):
                    close_to_others(Path(f"{self.path}{suffix}"))
            self._written = True
            if not database.in_transaction:
                database.execute("BEGIN IMMEDIATE")
            with database:
                yield database

    def vacuum(self) -> None:
        """Write every page afresh, and empty the log. `secure_delete` alone can leave a copy of a
        row where it was before its page was split."""
        self.query("VACUUM")
        deadline = time.monotonic() + TIMEOUT_SECONDS
        # It waits for readers and writers, but gives up at once beside another checkpoint.
        while any(busy for busy, *_ in self.query("PRAGMA wal_checkpoint(TRUNCATE)")):
            time.sleep(0.01)
            if time.monotonic() > deadline:
                raise FewhopError(
                    f"{self.path}-wal cannot be emptied while another program reads the store in "
                    "one long transaction. End that, and try again.",
                    "overloaded",
                )

    def close(self) -> None:
        if self._written:  # so that the file is whole without its log
            with suppress(FewhopError):
                self.query("PRAGMA wal_checkpoint(PASSIVE)")
        self._local = threading.local()  # each thread's connection closes with its last reference

    def _connection(self) -> sqlite3.Connection | None:
        # SQLite goes on writing to a file that was deleted or replaced, so look every time.
        try:
            inode = self.path.stat().st_ino
        except FileNotFoundError:
            return None
        kept: tuple[int, sqlite3.Connection] | None = getattr(self._local, "kept", None)
        if kept and kept[0] == inode:
            return kept[1]
        # A reader must make a log beside the file, unless it is told that nobody is writing.
        at_rest = not self.writable and not Path(f"{self.path}-wal").exists()
        database = sqlite3.connect(
            f"{self.path.absolute().as_uri()}?{'immutable=1' if at_rest else 'mode=rw'}",
            timeout=TIMEOUT_SECONDS,
            isolation_level=None,
            uri=True,
        )
        database.row_factory = sqlite3.Row
        if (number := database.execute("PRAGMA user_version").fetchone()[0]) == 0:
            raise damaged(self.path, "it is not a fewhop store")
        check_format(number, self._format, self.path)
        database.executescript(
            "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON"
        )
        self._local.kept = None if at_rest else (inode, database)
        return database

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, OSError) as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
                raise FewhopError(
                    f"{self.path} refuses writes: {error}.", "store_read_only"
                ) from error
            raise FewhopError(f"{self.path} cannot be used: {error}.", "store_away") from error
        except sqlite3.DatabaseError as error:
            raise damaged(self.path, str(error)) from error

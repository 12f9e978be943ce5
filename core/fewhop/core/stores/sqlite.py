"""The store in one SQLite file, which the processes of one machine share."""

import sqlite3
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from fewhop.core.files import locked
from fewhop.core.stores.base import (
    CLAIM_SECONDS,
    FORMAT,
    STAGED_SECONDS,
    Archive,
    Entry,
    Head,
    Position,
    Receipt,
    Remnant,
    Store,
    StoredSnapshot,
    read_only,
)
from fewhop.core.stores.sqlite_file import SqliteFile

POLL_SECONDS = 0.01

_TABLES = """
CREATE TABLE head (
    graph_id TEXT, epoch TEXT, version INTEGER, chain TEXT,
    snapshot TEXT, owner TEXT, chunks INTEGER, snapshot_version INTEGER, snapshot_chain TEXT
);
CREATE TABLE changes (version INTEGER PRIMARY KEY, chain TEXT, body BLOB);
CREATE TABLE chunks (owner TEXT, number INTEGER, content BLOB, UNIQUE (owner, number));
CREATE TABLE claim (owner TEXT, expires REAL);
CREATE TABLE receipts (key TEXT PRIMARY KEY, version INTEGER, digest TEXT, expires REAL);
CREATE INDEX receipts_by_age ON receipts (expires)
"""
# Made with the first lease, since most stores never have one.
_LEASES = "CREATE TABLE IF NOT EXISTS leases (name TEXT PRIMARY KEY, owner TEXT, expires REAL)"
# Made with the first release, since a store in a model folder never has one.
_RELEASE_TABLES = (
    "releases (content BLOB)",
    "archives (key TEXT PRIMARY KEY, expires REAL)",
    "parts (key TEXT, number INTEGER, content BLOB, UNIQUE (key, number))",
)


class SqliteStore(Store):
    """The default store. `Store` explains the methods, and each write is one transaction."""

    def __init__(self, path: Path) -> None:
        self.name, self.public_url = str(path), f"sqlite:///{path}"
        self._file = SqliteFile(path, _TABLES, FORMAT)

    @property
    def writable(self) -> bool:
        return self._file.writable

    def head(self) -> Head | None:
        # Counting the changes would read them all, and only a stray command could remove one.
        for row in self._file.query(
            "SELECT *, (SELECT count(*) FROM chunks WHERE owner = head.owner) AS present,"
            " coalesce((SELECT min(version) FROM changes), version + 1) AS first FROM head"
        ):
            base = Position(row["snapshot_version"], row["snapshot_chain"])
            return Head(
                row["graph_id"],
                row["epoch"],
                Position(row["version"], row["chain"]),
                StoredSnapshot(row["snapshot"], row["chunks"], base),
                whole=row["present"] == row["chunks"] and row["first"] == base.version + 1,
            )
        return None

    def changes(self, after: int, wait: float = 0) -> list[Entry]:
        deadline = time.monotonic() + wait
        statement = "SELECT * FROM changes WHERE version > ? ORDER BY version LIMIT 64"
        while not (rows := self._file.query(statement, after)) and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
        return [Entry(Position(version, chain), body) for version, chain, body in rows]

    def append(self, after: Position, entry: Entry, receipt: tuple[str, Receipt] | None) -> bool:
        position = entry.position.version, entry.position.chain
        with self._file.writing() as database:
            statement = "UPDATE head SET version = ?, chain = ? WHERE chain = ?"
            if not database.execute(statement, (*position, after.chain)).rowcount:
                return False
            database.execute("INSERT INTO changes VALUES (?, ?, ?)", (*position, entry.body))
            database.execute("DELETE FROM receipts WHERE expires < ?", (time.time(),))
            if receipt:
                key, answer = receipt
                values = key, answer.version, answer.digest, time.time() + answer.seconds
                database.execute("REPLACE INTO receipts VALUES (?, ?, ?, ?)", values)
        return True

    def receipt(self, key: str) -> Receipt | None:
        statement = "SELECT version, digest FROM receipts WHERE key = ? AND expires >= ?"
        return next((Receipt(*row) for row in self._file.query(statement, key, time.time())), None)

    @contextmanager
    def turn(self) -> Iterator[None]:
        with self._file.writing():
            yield

    def lease(self, name: str, owner: str, seconds: float) -> bool:
        with self._file.writing() as database:
            database.execute(_LEASES)
            statement = "SELECT 1 FROM leases WHERE name = ? AND owner != ? AND expires > ?"
            if database.execute(statement, (name, owner, time.time())).fetchall():
                return False
            values = name, owner, time.time() + seconds
            database.execute("REPLACE INTO leases VALUES (?, ?, ?)", values)
        return True

    def chunk(self, key: str, index: int) -> bytes | None:
        statement = (
            "SELECT content FROM chunks JOIN head USING (owner) WHERE snapshot = ? AND number = ?"
        )
        return next((row[0] for row in self._file.query(statement, key, index)), None)

    def claim(self, owner: str, *, force: bool) -> bool:
        self._create()
        with self._file.writing() as database:
            taken = database.execute("SELECT 1 FROM claim WHERE expires > ?", (time.time(),))
            if taken.fetchall() and not force:
                return False
            database.execute("DELETE FROM claim")
            database.execute(
                "INSERT INTO claim VALUES (?, ?)", (owner, time.time() + CLAIM_SECONDS)
            )
        self._sweep()
        return True

    def renew(self, owner: str) -> None:
        with self._file.writing() as database:
            _renewed(database, owner)

    def upload(self, owner: str, index: int, chunk: bytes) -> bool:
        with self._file.writing() as database:
            if not _renewed(database, owner):
                return False
            database.execute("INSERT INTO chunks VALUES (?, ?, ?)", (owner, index, chunk))
        return True

    def begin(self, owner: str, head: Head, *, replace: bool) -> bool:
        with self._file.writing() as database:
            filled = database.execute("SELECT 1 FROM head").fetchall()
            if (filled and not replace) or not _staged(database, owner, head.snapshot):
                return False
            for table in ("head", "changes", "receipts"):
                database.execute(f"DELETE FROM {table}")
            database.execute(
                "INSERT INTO head (graph_id, epoch, version, chain) VALUES (?, ?, ?, ?)",
                (head.graph_id, head.epoch, head.position.version, head.position.chain),
            )
            _publish(database, owner, head.snapshot)
        self._sweep()
        return True

    def fold(self, owner: str, snapshot: StoredSnapshot) -> bool:
        position = snapshot.position
        with self._file.writing() as database:
            logged = database.execute(
                "SELECT 1 FROM head WHERE chain = :chain"
                " UNION SELECT 1 FROM changes WHERE version = :version AND chain = :chain",
                {"version": position.version, "chain": position.chain},
            ).fetchall()
            if not logged or not _staged(database, owner, snapshot):
                return False
            database.execute("DELETE FROM changes WHERE version <= ?", (position.version,))
            _publish(database, owner, snapshot)
        self._sweep()
        self._file.query("PRAGMA wal_checkpoint(TRUNCATE)")  # the log holds old pages too
        return True

    def abandon(self, owner: str) -> None:
        with self._file.writing() as database:
            database.execute("DELETE FROM claim WHERE owner = ?", (owner,))
        self._sweep()

    def index(self) -> bytes | None:
        return self._about_releases("SELECT content FROM releases")

    def swap_index(
        self,
        old: bytes | None,
        new: bytes,
        *,
        added: Collection[Archive] = (),
        dropped: Collection[Archive] = (),
    ) -> bool:
        with self._writing_releases() as database:
            row = database.execute("SELECT content FROM releases").fetchone()
            count = "SELECT count(*) FROM parts WHERE key = ?"
            if (row and row[0]) != old or any(
                database.execute(count, (each.key,)).fetchone()[0] != each.parts for each in added
            ):
                return False
            database.execute("DELETE FROM releases")
            database.execute("INSERT INTO releases VALUES (?)", (new,))
            ends = [(None, each.key) for each in added] + [(0, each.key) for each in dropped]
            database.executemany("UPDATE archives SET expires = ? WHERE key = ?", ends)
            _drop_expired(database)
        return True

    def put_part(self, key: str, number: int, content: bytes) -> None:
        with self._writing_releases() as database:
            _drop_expired(database)
            expires = time.time() + STAGED_SECONDS
            database.execute("REPLACE INTO archives VALUES (?, ?)", (key, expires))
            database.execute("REPLACE INTO parts VALUES (?, ?, ?)", (key, number, content))

    def part(self, key: str, number: int) -> bytes | None:
        statement = "SELECT content FROM parts WHERE key = ? AND number = ?"
        return self._about_releases(statement, key, number)

    def check(self) -> None:
        if not self.writable:
            raise read_only(self)

    def check_durable(self) -> None:
        """Every connection waits for the disk at each commit."""

    def warnings(self) -> list[str]:
        return []

    def scrub(self) -> list[Remnant]:
        self._sweep()
        if self.index():
            with self._writing_releases() as database:
                _drop_expired(database)
        self._file.vacuum()
        return []

    def close(self) -> None:
        self._file.close()

    def _create(self) -> None:
        self.check()
        with locked(self._file.path.parent):
            self._file.create()

    def _about_releases(self, statement: str, *values: object) -> bytes | None:
        if not self._file.query("SELECT 1 FROM sqlite_master WHERE name = 'releases'"):
            return None
        return next((row[0] for row in self._file.query(statement, *values)), None)

    @contextmanager
    def _writing_releases(self) -> Iterator[sqlite3.Connection]:
        self._create()
        with self._file.writing() as database:
            for table in _RELEASE_TABLES:
                database.execute(f"CREATE TABLE IF NOT EXISTS {table}")
            yield database

    def _sweep(self) -> None:
        """Delete the chunks of past snapshots, a transaction each, so changes get in between."""
        unused = "owner NOT IN (SELECT owner FROM head UNION SELECT owner FROM claim)"
        for (row,) in self._file.query(f"SELECT rowid FROM chunks WHERE {unused}"):
            with self._file.writing() as database:
                database.execute(f"DELETE FROM chunks WHERE rowid = ? AND {unused}", (row,))


def _drop_expired(database: sqlite3.Connection) -> None:
    statement = "SELECT key FROM archives WHERE expires < ?"
    keys = [tuple(row) for row in database.execute(statement, (time.time(),))]
    for table in ("parts", "archives"):
        database.executemany(f"DELETE FROM {table} WHERE key = ?", keys)


def _renewed(database: sqlite3.Connection, owner: str) -> bool:
    statement = "UPDATE claim SET expires = ? WHERE owner = ?"
    return bool(database.execute(statement, (time.time() + CLAIM_SECONDS, owner)).rowcount)


def _staged(database: sqlite3.Connection, owner: str, snapshot: StoredSnapshot) -> bool:
    statement = "SELECT count(*) FROM chunks JOIN claim USING (owner) WHERE owner = ?"
    return bool(database.execute(statement, (owner,)).fetchone()[0] == snapshot.chunks)


def _publish(database: sqlite3.Connection, owner: str, snapshot: StoredSnapshot) -> None:
    position = snapshot.position
    database.execute(
        "UPDATE head SET snapshot = ?, owner = ?, chunks = ?,"
        " snapshot_version = ?, snapshot_chain = ?",
        (snapshot.key, owner, snapshot.chunks, position.version, position.chain),
    )
    database.execute("DELETE FROM claim")

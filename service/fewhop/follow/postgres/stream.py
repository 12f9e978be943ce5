"""The transactions that a slot gives, gathered into batches.

The server is told of a position only once the graph has stored it. So a slot that has got further
than the graph shows that changes are missing, as after a restore. psycopg2 would also confirm, by
itself, any log in which no followed table changed. To keep to the rule, it is made to report only
when it is told to, and such a stretch is first stored as a position with no events.
"""

import select
import time
from collections.abc import Sequence
from typing import NamedTuple

from psycopg2.extras import ReplicationMessage

from fewhop.core.errors import FewhopError
from fewhop.follow.postgres import pgoutput
from fewhop.follow.postgres.session import Session
from fewhop.follow.postgres.tables import FollowedTable
from fewhop.follow.source import BATCH_EVENTS, MAX_BYTES, Event

_NEVER_SECONDS = 1_000_000
_ROW_KINDS = pgoutput.INSERT, pgoutput.UPDATE, pgoutput.DELETE


class LogPosition(NamedTuple):
    """How far a database's log has been read."""

    lsn: int
    """All the transactions that commit before this place in the log have been read."""
    rows: int
    """So have this many rows of one that commits right there, and is too large for one change."""
    at: int
    """The time of the last event. No later one is given an earlier time, whatever the clock did."""


class _Target(NamedTuple):
    """A table of the graph that gets the rows of one of the database's."""

    name: str
    reader: pgoutput.RowReader
    finds_old_rows: bool


class Stream:
    """Reads a slot from a position on."""

    def __init__(
        self,
        session: Session,
        slot: str,
        tables: Sequence[FollowedTable],
        start: LogPosition,
        max_events: int,
    ) -> None:
        """`session` is one for replication, which this takes over."""
        self._session, self._cursor, self._max_events = session, session.cursor, max_events
        self.tables = tables
        self.position = start
        """Where the events that `read` has given end."""
        self.gap: str | None = None
        """Something that has happened next, and that the log does not spell out."""
        self.has_new_table = False
        """Whether a table was described that is none of `tables`. It may be a new partition."""
        self._targets: dict[int, list[_Target]] = {}
        self._pending: list[Event] | None = None
        """The events so far of the transaction that is coming in, or None between two."""
        self._at = self._rows = self._bytes = 0
        """That one's time, and how many rows and pending bytes it has had."""
        self._held: ReplicationMessage | None = None
        """A row that has been received, and for which the last batch had no room."""
        self._failure: FewhopError | None = None
        with session.translated():
            self._cursor.start_replication(
                slot_name=slot,
                start_lsn=start.lsn,
                options={"proto_version": "1", "publication_names": slot},
                status_interval=_NEVER_SECONDS,
            )

    @property
    def is_in_transaction(self) -> bool:
        """Whether a transaction has begun to come in, and has not ended."""
        return self._pending is not None

    @property
    def has_failed(self) -> bool:
        """Whether the connection is lost. The next `read` says why."""
        return self._failure is not None

    def read(self, wait: float) -> list[Event]:
        """Return the events of the transactions that have come, waiting a while for a first."""
        if self._failure:
            raise self._failure
        events: list[Event] = []
        try:
            with self._session.translated():
                self._gather(events, deadline=time.monotonic() + wait)
        except FewhopError as error:
            # A server that shuts down has its last position confirmed first, so that is stored.
            self._failure = FewhopError(str(error), "source_away")
        if self._pending is None and self._cursor.wal_end > self.position.lsn:
            self.position = LogPosition(self._cursor.wal_end, 0, self.position.at)
        return events

    def confirm(self) -> None:
        """Tell the server that `position` is stored, which also shows it that this is alive."""
        if not self._failure:
            lsn = self.position.lsn
            with self._session.translated():
                self._cursor.send_feedback(write_lsn=lsn, flush_lsn=lsn, apply_lsn=lsn, force=True)

    def close(self) -> None:
        """End the connection, and tell the server nothing more."""
        self._session.close()

    def _gather(self, events: list[Event], deadline: float) -> None:
        """Add whole transactions to `events`, or one part of a transaction that is too large."""
        size = 0
        while self.gap is None:
            received, self._held = self._held or self._cursor.read_message(), None
            if received is None:
                if events or (left := deadline - time.monotonic()) <= 0:
                    return
                select.select([self._cursor], [], [], left)
                continue
            message = received.payload
            if (kind := message[0]) in _ROW_KINDS:
                assert self._pending is not None
                targets = self._targets[pgoutput.table_oid(message)]
                count = len(events) + len(self._pending)
                if count + len(targets) > self._max_events or size + self._bytes > MAX_BYTES:
                    if not events:
                        self._hand_over(events, self.position.lsn, self._rows)
                    self._held = received
                    return
                self._read_row(message, targets, self._pending)
            elif kind == pgoutput.COMMIT:
                size += self._bytes
                self._hand_over(events, pgoutput.commit(message), 0)
                self._pending = None
                if len(events) >= BATCH_EVENTS or time.monotonic() > deadline:
                    return
            elif kind == pgoutput.BEGIN:
                self._begin(message)
            elif kind == pgoutput.RELATION:
                self._describe(message)
            elif kind == pgoutput.TRUNCATE:
                for oid in pgoutput.truncated(message):
                    for table in self._tables_with(oid):
                        self.gap = f"{table.sql} was truncated"

    def _begin(self, message: bytes) -> None:
        lsn, at = pgoutput.begin(message)
        if lsn != self.position.lsn:
            self.position = LogPosition(lsn, 0, self.position.at)
        self._pending, self._at, self._rows = [], max(at, self.position.at), 0

    def _hand_over(self, events: list[Event], lsn: int, rows: int) -> None:
        """Move the pending events to `events`, and the position past them."""
        self.position = LogPosition(lsn, rows, self._at if self._pending else self.position.at)
        events += self._pending or ()
        self._pending, self._bytes = [], 0

    def _read_row(self, message: bytes, targets: list[_Target], pending: list[Event]) -> None:
        self._rows += 1
        if self._rows <= self.position.rows:
            return
        for name, reader, finds_old_rows in targets:
            if not finds_old_rows and message[0] != pgoutput.INSERT:
                self.gap = f"The log does not say which row of {name} was updated or deleted"
                return
            pending.append(Event(name, *reader.read(message), self._at))
            self._bytes += len(message)

    def _describe(self, message: bytes) -> None:
        oid, columns = pgoutput.table_oid(message), pgoutput.columns(message)
        self._targets[oid] = []
        for table in self._tables_with(oid):
            readers = [table.reader(column.name, column.type_oid) for column in columns]
            reader = pgoutput.RowReader(columns, readers)
            self._targets[oid].append(_Target(table.name, reader, table.is_told_by(reader.key)))
        self.has_new_table |= not self._targets[oid]

    def _tables_with(self, oid: int) -> list[FollowedTable]:
        return [table for table in self.tables if any(part.oid == oid for part in table.parts)]

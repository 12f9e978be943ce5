"""Follows the tables that a graph.toml takes from PostgreSQL.

Wherever the log cannot say what has changed, the answer is the same. A new slot is made, and the
tables are copied as of the very moment at which its log begins. That happens at the first start, if
the slot is gone or is ahead of the graph, after a TRUNCATE, and if a table's definition changes.
"""

import logging
import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import closing, suppress

from xxhash import xxh3_64_hexdigest

from fewhop.core.errors import FewhopError, listed, option, quoted
from fewhop.core.schema.graph import GraphSchema
from fewhop.follow.postgres.session import Session
from fewhop.follow.postgres.slot import Slot
from fewhop.follow.postgres.stream import LogPosition, Stream
from fewhop.follow.postgres.tables import FollowedTable, find_tables
from fewhop.follow.source import Batch, Source, SourcePosition, Start, TableCopy
from fewhop.training.data.dataset.graph_toml.spec import GraphSpec, SourceSpec
from fewhop.training.data.sources.databases.location import EXAMPLE_URL, Location

log = logging.getLogger(__name__)
CHECK_SECONDS = 10
"""This often the tables' definitions are looked at, and the server hears from the follower."""
_CLOCK = "SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::int8"


class PostgresSource(Source):
    """`Source` explains the methods."""

    name = "postgres"

    def __init__(self, spec: GraphSpec, slot: str, skipped: Collection[str] = ()) -> None:
        """It follows each table and task of `spec` that has a `from`, but for those `skipped`."""
        self._location, self._slot_name = _location(spec), slot
        sections: dict[str, SourceSpec] = {**spec.tables, **spec.tasks}
        if unknown := [name for name in skipped if name not in sections]:
            raise FewhopError(
                f"{option('skip')}: there is no table or task {quoted(unknown[0])}. Choose from: "
                f"{listed(sections)}."
            )
        self._sections = {
            n: each for n, each in sections.items() if each.from_ and n not in skipped
        }
        self._said: set[str] = set()
        if in_files := [name for name, each in sections.items() if each.file is not None]:
            self._say(f"Rows that come from files are not followed: {listed(in_files)}.")
        self._session: Session | None = None
        self._stream: Stream | None = None
        self._copying: Session | None = None

    def open(self, start: Start) -> None:
        self._start, self._reader_name = start, f"fewhop {start.epoch}"
        session = self._session = Session(self._location, "fewhop")
        self._slot = Slot(session, self._slot_name)
        self._names = find_tables(session, self._sections_in(start.schema))
        self._tables = self._checked_tables(self._slot.problems())
        self._slot.take_over(self._reader_name)
        self._slot.publish(self._tables)
        with closing(self._replication()) as replication:
            ((system, timeline, *_),) = replication.rows("IDENTIFY_SYSTEM")
        self._server = f"{system}/{timeline}/{session.value('SELECT current_database()')}"
        self._layout = self._layout_of(self._tables)
        self._stored = start.position or {}
        self._gap = self._gap_at_start()
        self._checked_at = time.monotonic()

    def read(self, wait: float) -> Batch | TableCopy | None:
        if self._gap:
            return self._copy()
        stream = self._stream = self._stream or self._started_stream()
        events = stream.read(wait)
        self._gap = stream.gap
        is_due = time.monotonic() - self._checked_at > CHECK_SECONDS
        if (is_due or stream.has_new_table) and not (self._gap or stream.has_failed):
            self._check_definitions(stream)
        if events or is_due or stream.has_failed:
            if (position := self._position(stream.position)) != self._stored:
                return Batch(events, position)
            stream.confirm()
        is_behind = self._gap or stream.is_in_transaction or stream.has_failed
        return Batch([], self._stored) if is_behind else None

    def confirm(self, position: SourcePosition) -> None:
        self._stored = position
        if self._copying:
            self._copying.close()
            self._copying = self._gap = None
        elif self._stream:
            self._stream.confirm()

    def close(self) -> None:
        if self._copying:  # Nobody may ever read its slot, which would then fill the server's disk.
            with suppress(FewhopError):
                self._slot.drop()
        for each in (self._stream, self._copying, self._session):
            if each:
                each.close()
        self._stream = self._copying = self._session = None

    # What is followed

    def _sections_in(self, schema: GraphSchema) -> dict[str, SourceSpec]:
        if absent := [name for name in self._sections if name not in schema.writable]:
            self._say(
                f"The live graph has no {listed(absent)}, which is not followed. Add it with "
                "fewhop graph import, and then start the follower again."
            )
        if len(absent) == len(self._sections):
            raise FewhopError(
                "None of the live graph's tables comes from the database, so there is nothing to "
                'follow. Give each such table a from = "TABLE".'
            )
        return {name: each for name, each in self._sections.items() if name not in absent}

    def _checked_tables(self, of_server: Iterable[str] = ()) -> list[FollowedTable]:
        """Read the tables' definitions, and raise all that has to change for them at once."""
        assert self._session is not None
        problems, schema = list(of_server), self._start.schema
        tables = [FollowedTable(self._session, schema, *each) for each in self._names.items()]
        published = self._slot.publication().tables
        problems += [problem for table in tables for problem in table.problems(published)]
        if problems:
            lines = "".join(f"\n- {problem}" for problem in dict.fromkeys(problems))
            raise FewhopError(f"{self._location} cannot be followed as it is.{lines}")
        for table in tables:
            for warning in table.warnings():
                self._say(warning)
        return tables

    def _layout_of(self, tables: Sequence[FollowedTable], *, with_parts: bool = True) -> str:
        """Hash what must stay the same for the log to tell all that happens to the tables."""
        parts = {part.oid for table in tables for part in table.parts}
        publication, shapes = self._slot.publication(), sorted(table.shape for table in tables)
        is_published = parts <= publication.tables
        layout = publication.oid, is_published, shapes, sorted(parts) if with_parts else None
        return xxh3_64_hexdigest(repr(layout).encode())

    def _check_definitions(self, stream: Stream) -> None:
        """Notice a change to the tables that is in no log, as when a partition is dropped."""
        assert self._session is not None
        self._checked_at, stream.has_new_table = time.monotonic(), False
        tables = self._checked_tables()
        if (layout := self._layout_of(tables)) == self._layout:
            return
        old, new = (
            {part.oid: part.sql for table in each for part in table.parts}
            for each in (self._tables, tables)
        )
        only_gains_empty_parts = (
            old.keys() < new.keys()
            and self._layout_of(tables, with_parts=False)
            == self._layout_of(self._tables, with_parts=False)
            and not any(self._session.rows(f"TABLE {new[oid]} LIMIT 1") for oid in new.keys() - old)
        )
        if only_gains_empty_parts:
            self._tables = stream.tables = tables
            self._layout = layout
        else:
            self._gap = "A table's columns or partitions have changed"

    # Where reading begins

    def _gap_at_start(self) -> str | None:
        """Return why the log cannot take the graph on from its position, if it cannot."""
        if not self._stored:
            return "The graph has no position in this database's log"
        if self._start.was_replaced:
            return "An import has replaced the graph"
        if self._stored["server"] != self._server:
            return "This is another server or database than the graph last followed"
        if self._stored["layout"] != self._layout:
            return "The tables that are followed, or their columns or partitions, have changed"
        return self._gap_in_slot()

    def _gap_in_slot(self) -> str | None:
        state = self._slot.state()
        if state is None or state.confirmed is None or not state.has_its_log:
            return f"The slot {self._slot_name} is gone, or has lost its log"
        if state.confirmed > self._stored["lsn"]:
            return f"The slot {self._slot_name} is ahead of the graph, as after a restore"
        return None

    def _started_stream(self) -> Stream:
        start = LogPosition(*(self._stored[name] for name in LogPosition._fields))
        stream = self._stream = Stream(
            self._replication(), self._slot_name, self._tables, start, self._start.max_events
        )
        # The server skips ahead without a word, and only now can nobody else move the slot.
        if gap := self._gap_in_slot():
            raise FewhopError(f"{gap}.", "source_away")
        return stream

    def _copy(self) -> TableCopy:
        """Make a new slot, and read the tables as of the moment at which its log begins."""
        log.info("%s, so the tables are read whole.", self._gap)
        if self._stream:
            self._stream.close()
            self._stream = None
        self._tables = self._checked_tables()
        self._slot.publish(self._tables)
        self._layout = self._layout_of(self._tables)
        with closing(self._replication()) as replication:
            if self._slot.state():  # This waits for the server to let go of the last stream.
                replication.rows(f'DROP_REPLICATION_SLOT "{self._slot_name}" WAIT')
            copying = self._copying = Session(self._location, "fewhop")
            create = f'CREATE_REPLICATION_SLOT "{self._slot_name}" LOGICAL pgoutput EXPORT_SNAPSHOT'
            ((_, lsn, snapshot, _),) = replication.rows(create)
            copying.rows("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            copying.rows("SET TRANSACTION SNAPSHOT %s", snapshot)
        at = max(copying.value(_CLOCK), self._stored.get("at", 0))
        start = LogPosition(copying.value("SELECT (%s::pg_lsn - '0/0')::int8", lsn), 0, at)
        return TableCopy(
            tables={table.name: table.copy(copying) for table in self._tables},
            at=at,
            position=self._position(start),
            is_first=self._stored.get("server") != self._server,
        )

    def _position(self, place: LogPosition) -> SourcePosition:
        return {"server": self._server, "layout": self._layout, **place._asdict()}

    def _replication(self) -> Session:
        return Session(self._location, self._reader_name, replication=True)

    def _say(self, warning: str) -> None:
        """Log a warning, unless that has been done."""
        if warning not in self._said:
            self._said.add(warning)
            log.warning("%s", warning)


def drop_slot(spec: GraphSpec, name: str) -> bool:
    """Drop a slot and its publication. Returns False if there was no such slot."""
    with closing(Session(_location(spec), "fewhop")) as session:
        slot = Slot(session, name)
        if (state := slot.state()) and state.reader_pid:
            raise FewhopError(f"The slot {name} is in use. Stop its followers first.")
        was_there = slot.drop()
        try:
            slot.unpublish()
        except FewhopError as error:
            log.warning("The publication %s stays, which costs nothing. %s", name, error)
        return was_there


def _location(spec: GraphSpec) -> Location:
    location: Location | None = spec.database
    if location is None or location.engine != "PostgreSQL":
        raise FewhopError(
            f'Only PostgreSQL can be followed. Write database = "{EXAMPLE_URL}", or keep the graph '
            "current with: fewhop graph import"
        )
    return location

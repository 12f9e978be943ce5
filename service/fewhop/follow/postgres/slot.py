"""What a follower needs on the server: its settings, a publication, and a replication slot.

The publication says which tables' changes are sent. The slot has the server keep its log from the
follower's position on. The two have the same name.
"""

import logging
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fewhop.core.errors import FewhopError, option
from fewhop.follow.postgres.session import Session
from fewhop.follow.postgres.tables import FollowedTable
from fewhop.training.data.sources.databases.base import identifier

log = logging.getLogger(__name__)
_OLDEST_SERVER = 13
_NAME = re.compile(r"[a-z0-9_]{1,63}")
_SERVER = """
SELECT current_setting('server_version_num')::int / 10000, current_setting('wal_level'),
    pg_is_in_recovery(), current_setting('max_wal_senders')::int,
    current_setting('max_replication_slots')::int,
    (SELECT count(*) FROM pg_replication_slots WHERE slot_name <> %s), current_user,
    rolsuper OR rolreplication OR EXISTS (  -- Amazon's RDS grants a role in place of the attribute.
        SELECT FROM pg_roles r WHERE rolname = 'rds_replication' AND pg_has_role(r.oid, 'MEMBER')
    )
FROM pg_roles WHERE rolname = current_user
"""
# Filters of rows and lists of columns came with PostgreSQL 15, so they are looked up by name.
_PUBLICATION = """
SELECT p.oid, ARRAY(
    SELECT format('%%I.%%I', schemaname, tablename)::regclass::oid::int8
    FROM pg_publication_tables t WHERE t.pubname = p.pubname
)
FROM pg_publication p
WHERE pubname = %s AND pubinsert AND pubupdate AND pubdelete AND pubtruncate AND NOT EXISTS (
    SELECT FROM pg_publication_rel r
    WHERE prpubid = p.oid AND coalesce(to_jsonb(r)->>'prqual', to_jsonb(r)->>'prattrs') IS NOT NULL
)
"""
_SLOT = """
SELECT (confirmed_flush_lsn - '0/0')::int8, wal_status IS DISTINCT FROM 'lost', active_pid,
    application_name, plugin = 'pgoutput' AND database = current_database()
FROM pg_replication_slots LEFT JOIN pg_stat_activity ON pid = active_pid WHERE slot_name = %s
"""


class Publication(NamedTuple):
    """What the server says of a publication."""

    oid: int | None
    tables: frozenset[int]


class SlotState(NamedTuple):
    """What the server says of a slot."""

    confirmed: int | None
    """It can give the transactions that commit from here on."""
    has_its_log: bool
    reader_pid: int | None
    reader_name: str | None
    is_ours: bool | None


class Slot:
    """A replication slot and its publication, which may not exist yet."""

    def __init__(self, session: Session, name: str) -> None:
        if not _NAME.fullmatch(name):
            raise FewhopError(
                f"{option('slot')} takes up to 63 lower-case letters, digits and underscores."
            )
        self._session, self.name = session, name

    def problems(self) -> Iterator[str]:
        """Yield each setting that keeps the server from giving its log, and how to change it."""
        ((version, level, is_standby, senders, slots, taken, role, may_replicate),) = (
            self._session.rows(_SERVER, self.name)
        )
        if version < _OLDEST_SERVER:
            yield f"It is PostgreSQL {version}. Upgrade it to {_OLDEST_SERVER} or later."
        if is_standby:
            yield "It is a standby. Name the primary."
        needed = {
            "wal_level": (level, "logical") if level != "logical" else None,
            "max_wal_senders": (senders, 10) if not senders else None,
            "max_replication_slots": (slots, slots + 10) if taken >= slots else None,
        }
        for setting, values in needed.items():
            if values:
                yield (
                    f"Its {setting} is {values[0]}, which is not enough. Restart it after: "
                    f"ALTER SYSTEM SET {setting} = {values[1]};"
                )
        if not may_replicate:
            yield f"This role may not read its log. Run: ALTER ROLE {identifier(role)} REPLICATION;"

    def publication(self) -> Publication:
        """Return the publication. One that holds back any change counts as having no table."""
        ((oid, tables),) = self._session.rows(_PUBLICATION, self.name) or [(None, ())]
        return Publication(oid, frozenset(tables))

    def publish(self, tables: Sequence[FollowedTable]) -> None:
        """Make the publication afresh, unless it has every change to these tables."""
        if {part.oid for table in tables for part in table.parts} <= self.publication().tables:
            return
        name, names = identifier(self.name), ", ".join(dict.fromkeys(each.sql for each in tables))
        statements = (
            f"DROP PUBLICATION IF EXISTS {name}; CREATE PUBLICATION {name} FOR TABLE {names};"
        )
        try:
            self._session.rows(statements)
        except FewhopError as error:
            if error.code == "source_away":
                raise
            raise FewhopError(
                f"{error} The tables must be in a publication. As their owner, run: {statements}"
            ) from error
        log.info("Made the publication %s.", self.name)

    def state(self) -> SlotState | None:
        """Return the slot's state, or None if there is no such slot."""
        for row in self._session.rows(_SLOT, self.name):
            if not (state := SlotState(*row)).is_ours:
                raise FewhopError(
                    f"The server's slot {self.name} is of another database or plugin. Choose "
                    f"another name with {option('slot')}."
                )
            return state
        return None

    def take_over(self, reader_name: str) -> None:
        """Cut off a follower of the same store that has lost its turn, and still holds the slot."""
        state = self.state()
        if state and state.reader_pid:
            remedy = f"A follower for another store needs its own {option('slot')}."
            if state.reader_name == reader_name:
                self._session.rows("SELECT pg_terminate_backend(%s)", state.reader_pid)
                remedy = "That was an earlier follower's, and is being ended."
            raise FewhopError(
                f"The slot {self.name} is in use by the server's process {state.reader_pid}. "
                f"{remedy}",
                "source_away",
            )

    def drop(self) -> bool:
        """Drop the slot, so that the server keeps no log for it. Returns False if there is none."""
        if self.state() is None:
            return False
        self._session.rows("SELECT pg_drop_replication_slot(%s)", self.name)
        return True

    def unpublish(self) -> None:
        """Drop the publication, if there is one."""
        self._session.rows(f"DROP PUBLICATION IF EXISTS {identifier(self.name)}")

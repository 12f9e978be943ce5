"""A connection to PostgreSQL whose errors say whether it is worth waiting."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg2
from psycopg2.extras import LogicalReplicationConnection

from fewhop.core.errors import FewhopError
from fewhop.training.data.sources.databases.location import Location
from fewhop.training.data.sources.databases.postgres import connect, reason_of

# The first five fix how values are written, whatever the role's defaults.
_SETTINGS = """
SET TimeZone = 'UTC';
SET DateStyle = 'ISO';
SET IntervalStyle = 'iso_8601';
SET extra_float_digits = 3;
SET bytea_output = 'hex';
SET lock_timeout = '60s';
SET statement_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET wal_sender_timeout = '60s'
"""
_NOTICE_SILENCE = {"keepalives_idle": 10, "keepalives_interval": 5, "tcp_user_timeout": 30_000}
_REFUSED = re.compile(r"password|authentication|does not exist|pg_hba|permi|must be|cannot be read")
_PASSING = "08", "40", "53", "55", "57"
"""These classes of SQLSTATE are about connections, conflicts, resources, locks and shutdowns."""


class Session:
    """One connection, on which each statement commits by itself unless a BEGIN came first."""

    def __init__(self, location: Location, name: str, *, replication: bool = False) -> None:
        """`name` is what the server shows as its `application_name`."""
        self.location = location
        factory = LogicalReplicationConnection if replication else None
        try:
            self._connection = connect(
                location, connection_factory=factory, application_name=name, **_NOTICE_SILENCE
            )
        except FewhopError as error:
            is_refused = _REFUSED.search(str(error).replace(str(location), ""))
            raise FewhopError(str(error), error.code if is_refused else "source_away") from None
        if not replication:  # One for replication is so already.
            self._connection.autocommit = True
        self.cursor: Any = self._connection.cursor()
        self.rows(_SETTINGS)

    def rows(self, statement: str, *values: object) -> list[Any]:
        """Run SQL, and return its rows if it has any."""
        with self.translated():
            self.cursor.execute(statement, values or None)
            return list(self.cursor.fetchall()) if self.cursor.description else []

    def value(self, statement: str, *values: object) -> Any:
        """Return the first column of the first row, or None if there is none."""
        return next((row[0] for row in self.rows(statement, *values)), None)

    @contextmanager
    def translated(self) -> Iterator[None]:
        """Turn the driver's errors into FewhopError."""
        try:
            yield
        except psycopg2.Error as error:
            if self._connection.closed or (error.pgcode or "08").startswith(_PASSING):
                message = f"{self.location} cannot be used for now: {reason_of(error)}."
                raise FewhopError(message, "source_away") from error
            raise FewhopError(f"{self.location} refuses: {reason_of(error)}.") from error

    def close(self) -> None:
        """End the connection, and with it any transaction."""
        self._connection.close()

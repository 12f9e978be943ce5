"""Reads the messages of pgoutput, PostgreSQL's own plugin, in version 1 of its protocol.

They are described under "Logical Replication Message Formats" in PostgreSQL's manual.
"""

import struct
from collections.abc import Sequence
from typing import NamedTuple

from fewhop.core.schema.times import DAY
from fewhop.follow.postgres.values import ReadValue
from fewhop.follow.source import Cells

BEGIN, COMMIT, RELATION, INSERT, UPDATE, DELETE, TRUNCATE = b"BCRIUDT"
"""A message starts with one of these bytes."""
_OLD_KEY, _OLD_ROW = b"KO"
_TEXT, _NULL = b"tn"
_YEAR_2000 = 10_957 * DAY
_UINT32 = struct.Struct("!I").unpack_from
_BEGIN = struct.Struct("!xQq").unpack_from
_COMMIT = struct.Struct("!10xQ").unpack_from
_BEFORE_TUPLE = 5
"""A message about a row has its kind and its table's oid first."""


class Column(NamedTuple):
    """A column, as a message about its table describes it."""

    name: str
    type_oid: int
    is_key: bool
    """Whether it is part of the table's replica identity, and so of each delete."""


def begin(message: bytes) -> tuple[int, int]:
    """Return where in the log a transaction's commit starts, and the time of that commit."""
    lsn, time = _BEGIN(message)
    return lsn, _YEAR_2000 + time


def commit(message: bytes) -> int:
    """Return where in the log a transaction's commit ends."""
    lsn: int = _COMMIT(message)[0]
    return lsn


def table_oid(message: bytes) -> int:
    """Return the table that a message about a row or a table's columns is about."""
    oid: int = _UINT32(message, 1)[0]
    return oid


def truncated(message: bytes) -> Sequence[int]:
    """Return the oids of the tables that were truncated."""
    return struct.unpack_from(f"!{_UINT32(message, 1)[0]}I", message, 6)


def columns(message: bytes) -> list[Column]:
    """Return the columns that the table's rows have from here on."""
    end_of_schema = message.index(0, _BEFORE_TUPLE)
    offset = message.index(0, end_of_schema + 1) + 4  # The identity and the count come between.
    found = []
    while offset < len(message):
        end = message.index(0, offset + 1)
        name, is_key = message[offset + 1 : end].decode(), bool(message[offset] & 1)
        found.append(Column(name, _UINT32(message, end + 1)[0], is_key))
        offset = end + 9  # Its type and the type's modifier follow the name.
    return found


class RowReader:
    """Reads the rows in the inserts, updates and deletes of one table."""

    def __init__(self, described: Sequence[Column], readers: Sequence[ReadValue]) -> None:
        self._columns = [(each.name, read) for each, read in zip(described, readers, strict=True)]
        self.key = [each.name for each in described if each.is_key]

    def read(self, message: bytes) -> tuple[Cells | None, Cells | None]:
        """Return the row before and after. An update that keeps its key may have none before."""
        offset, before = _BEFORE_TUPLE, None
        if (kind := message[offset]) in (_OLD_KEY, _OLD_ROW):
            before, offset = self._tuple(message, offset)
            if kind == _OLD_KEY:  # Its other columns are nulls that mean nothing.
                before = {name: before[name] for name in self.key if name in before}
        if offset == len(message):
            return before, None
        after, _ = self._tuple(message, offset)
        # A large value that did not change is left out of the new row.
        return before, before | after if before else after

    def _tuple(self, message: bytes, offset: int) -> tuple[Cells, int]:
        """Return the row whose marker is at `offset`, and the offset at which it ends."""
        cells: Cells = {}
        offset += 3
        for name, read in self._columns:
            kind = message[offset]
            if kind == _TEXT:
                start = offset + 5
                offset = start + _UINT32(message, offset + 1)[0]
                cells[name] = read(message[start:offset].decode())
            else:
                offset += 1
                if kind == _NULL:
                    cells[name] = None
        return cells, offset

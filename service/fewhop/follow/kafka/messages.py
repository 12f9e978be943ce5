"""Turns a message into what happened to a row.

A message's value is a row, a Debezium envelope, or null: a *tombstone*, which says that its key is
gone. Kafka Connect may wrap a row, an envelope or a key as {"schema": ..., "payload": ...}.
"""

from base64 import b64encode
from hashlib import md5
from typing import Any, NamedTuple
from uuid import UUID

import jiter

from fewhop.core.errors import listed, quoted
from fewhop.core.schema.graph import GraphSchema
from fewhop.follow.kafka import typed_cells, untyped_cells
from fewhop.follow.kafka.typed_cells import Convert
from fewhop.follow.source import Cells

_MARK = "__debezium_unavailable_value"
_UNAVAILABLE = (
    _MARK,
    b64encode(_MARK.encode()).decode(),
    [_MARK],
    list(_MARK.encode()),
    [str(UUID(bytes=md5(_MARK.encode(), usedforsecurity=False).digest(), version=3))],
    {_MARK: _MARK},
    f'{{"{_MARK}":"{_MARK}"}}',
)
"""PostgreSQL leaves out a large value that an update did not change, and Debezium puts one of these
in its place, according to the column's type."""
_DELETED = "__deleted"
"""Debezium's ExtractNewRecordState, which unwraps envelopes, marks a delete with this column."""
_OPERATIONS = "c", "r", "u", "d", "t", "m"


class Decoded(NamedTuple):
    """What one message says. `Event` explains the fields that it shares."""

    operation: str
    """As Debezium has them: create, read in a snapshot, update, delete, truncate, or message."""
    before: Cells | None = None
    after: Cells | None = None
    at: int | None = None
    """The time of its commit, if it says."""
    problem: str | None = None


class Decoder:
    """Decodes the messages of a topic whose rows go to one table or task."""

    def __init__(self, schema: GraphSchema, name: str) -> None:
        self._name, table = name, schema.writable[name]
        self._is_log = table.id is None and name in schema.tables
        self._id_columns = table.id_parts or ((table.id,) if table.id else ())
        self._loose_ids = {column.casefold() for column in self._id_columns}
        self._untyped = untyped_cells.converters(schema, name)
        self._schema: object = None
        self._typed: dict[str, Convert] = {}
        """The converters for `_schema`. Nearly every message has the schema of the one before."""

    def decode(self, key: bytes | None, value: bytes | None) -> Decoded:
        """Read a message. One that cannot be read comes back with its `problem`."""
        try:
            payload, schema = (None, None) if value is None else _unwrapped(_parsed(value))
            if payload is None:
                return self._tombstone(key)
            if not isinstance(payload, dict):
                raise ValueError(f"the message must be a JSON object, not {quoted(payload)}")
            if _is_envelope(payload):
                return self._envelope(payload, schema)
            return self._row(payload, schema)
        except ValueError as error:
            text = (value or key or b"").decode(errors="replace")
            return Decoded("c", after={"message": text}, problem=f"{error}.")

    def _row(self, row: Cells, schema: object) -> Decoded:
        if schema is None and _DELETED not in row:
            return Decoded("c", after=row)
        typed = self._converters(schema, of_envelope=False)
        if row.pop(_DELETED, None) in ("true", True):
            return self._decoded("d", self._identifying(row), None, typed)
        return self._decoded("c", None, _with_available(row, {}), typed)

    def _envelope(self, envelope: Cells, schema: object) -> Decoded:
        operation, before, after = envelope["op"], envelope.get("before"), envelope.get("after")
        at = _commit_time(envelope)
        if operation not in _OPERATIONS:
            raise ValueError(f"op must be one of {listed(_OPERATIONS)}, not {quoted(operation)}")
        if operation in ("t", "m"):
            return Decoded(operation, at=at)
        typed = self._converters(schema, of_envelope=True)
        if operation == "d":
            if not isinstance(before, dict):
                raise ValueError(self._needs_before("a delete"))
            return self._decoded("d", self._identifying(before), None, typed, at)
        if not isinstance(after, dict):
            raise ValueError(f"after must be an object, not {quoted(after)}")
        if not isinstance(before, dict):
            if operation == "u" and self._is_log:
                return Decoded("u", None, after, at, f"{self._needs_before('an update')}.")
            before = {}
        after = _with_available(after, before if self._is_log else {})
        if not before:
            return self._decoded(operation, None, after, typed, at)
        before = self._identifying(before)
        has_before = any(cell is not None for cell in before.values())
        return self._decoded(operation, before if has_before else None, after, typed, at)

    def _needs_before(self, event: str) -> str:
        return (
            f"{event} of {self._name} needs the row as it was, and before is null. In PostgreSQL, "
            "give the table REPLICA IDENTITY FULL"
        )

    def _tombstone(self, key: bytes | None) -> Decoded:
        if not self._id_columns:
            raise ValueError(f"a tombstone removes a row by its id, and {self._name} has none")
        if not key:
            raise ValueError("the message has neither a value nor a key")
        try:
            payload, schema = _unwrapped(_parsed(key))
        except ValueError:
            payload, schema = None, None
        if isinstance(payload, dict):
            typed = self._converters(schema, of_envelope=False)
            return self._decoded("d", self._identifying(payload), None, typed)
        if len(self._id_columns) > 1:
            columns = listed(map(quoted, self._id_columns))
            raise ValueError(f"a tombstone's key must be a JSON object that has {columns}")
        if schema is None and not isinstance(payload, str):  # 1e5 and 007 are ids as they stand.
            payload = key.decode(errors="replace")
            if not payload.isprintable() or "\ufffd" in payload:
                raise ValueError("a tombstone's key must be text or JSON, and this one is binary")
        return Decoded("d", before={self._id_columns[0]: payload})

    def _identifying(self, row: Cells) -> Cells:
        """Keep only a row's id, if it has one. Debezium may fill the other cells with zeros."""
        if not self._id_columns:
            return row
        return {name: cell for name, cell in row.items() if name.casefold() in self._loose_ids}

    def _converters(self, schema: Any, *, of_envelope: bool) -> dict[str, Convert] | None:
        """Return the converters of a message's rows, or None if it has no schema."""
        if schema is None:
            return None
        if schema != self._schema:
            try:
                rows = schema
                if of_envelope:
                    rows = next(each for each in schema["fields"] if each["field"] == "after")
                self._schema, self._typed = schema, typed_cells.converters(rows)
            except (LookupError, TypeError, AttributeError, StopIteration, ValueError):
                raise ValueError("the message's schema is not one of Kafka Connect's") from None
        return self._typed

    def _decoded(
        self,
        operation: str,
        before: Cells | None,
        after: Cells | None,
        typed: dict[str, Convert] | None,
        at: int | None = None,
    ) -> Decoded:
        """Convert the cells of both rows in place. One that cannot be is the `problem`."""
        problem = None
        for row in filter(None, (before, after)):
            for name, cell in row.items():
                convert = self._untyped.get(name.casefold()) if typed is None else typed.get(name)
                if convert is None or cell is None:
                    continue
                try:
                    row[name] = convert(cell)
                except ValueError as error:
                    problem = problem or f"column {quoted(name)} {error}."
        return Decoded(operation, before, after, at, problem)


def _parsed(text: bytes) -> Any:
    try:
        return jiter.from_json(text, cache_mode="keys")  # It keeps every digit of a long id.
    except ValueError as error:
        hint = ". It looks like Avro or Protobuf, so use JsonConverter" if text[:1] == b"\0" else ""
        raise ValueError(f"the message is not JSON: {error}{hint}") from None


def _unwrapped(value: Any) -> tuple[Any, object]:
    """Return a message's payload, and its schema if it has one."""
    if isinstance(value, dict) and "payload" in value and value.keys() <= {"schema", "payload"}:
        return value["payload"], value.get("schema")
    return value, None


def _is_envelope(value: Cells) -> bool:
    """A table may have a column `op`, but hardly beside a record with one of these names."""
    parts = "before", "after", "source"
    return "op" in value and any(isinstance(value.get(part), dict) for part in parts)


def _commit_time(envelope: Cells) -> int | None:
    """The envelope's own time is when Debezium saw the change. Some snapshots have no other."""
    for part in (envelope.get("source"), envelope):
        for name, microseconds in (("ts_us", 1), ("ts_ms", 1_000)):
            count = part.get(name) if isinstance(part, dict) else None
            if type(count) is int and count > 0:
                return count * microseconds
    return None


def _with_available(after: Cells, before: Cells) -> Cells:
    """Leave out the cells that Debezium did not have, which a stored row then keeps.

    The rows of a log are written anew, so they take such a cell from `before`, which has them all.
    """
    for name in [name for name, cell in after.items() if cell in _UNAVAILABLE]:
        if before.get(name) is None or before[name] in _UNAVAILABLE:
            del after[name]
        else:
            after[name] = before[name]
    return after

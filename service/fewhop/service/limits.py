"""Parses a request's body, and refuses one past a limit before any work is done on it."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
from jiter import from_json

from fewhop.core.errors import FewhopError, quoted
from fewhop.core.graph.entry import node_features
from fewhop.core.inference.messages import PredictRequest, parsed
from fewhop.core.inference.plain import plain_request
from fewhop.core.schema.change import Change
from fewhop.core.schema.columns import FeatureSchema
from fewhop.core.schema.values import MAX_ADDED_COLUMNS, FeatureWriter

MAX_BODY_BYTES = 16 << 20
MAX_INFLATED_BYTES = 2 << 20
MAX_HELD_BYTES = 128 << 20
"""In the large bodies of all requests that a worker has not answered yet."""
MAX_HEADER_SIZE = 65_536
SMALL_BYTES = 64 << 10
"""A body of this size is held without being counted, and parsed on the event loop."""
ARRIVAL_SECONDS = 28
"""For a whole request, and for a new connection's first byte."""
MAX_NODES = 1_000
MAX_NEIGHBORS = 100_000
MAX_ASSUMED_ITEMS = 1_000
MAX_CHANGE_ITEMS = 100_000
MAX_CHANGE_VALUES = 25_000_000
MAX_FIELDS = 200_000
MAX_TABLES = 1_000
MAX_STRING_BYTES = 4 << 20
MAX_KEY_LENGTH = 255
MAX_PAGE = 10_000
_PARSED_BYTES = {b"{": 190, b"[": 64, b":": 40, b",": 16}
"""About what Python needs for an object, a list, a field and any item."""
_FRACTION_BYTES, _NEGATIVE_BYTES, _WIDE_TEXT_BYTES = 24, 32, 72
"""And for the values that take more than ten times their own length. Wide text is not ASCII."""
_ASCII = bytes(range(128))
_NO_STRUCTURE = bytes(set(range(256)) - set(b"{}:"))


def parse_request(body: bytes) -> PredictRequest:
    fields = json_object(body)
    plain = len(body) <= SMALL_BYTES and plain_request(fields)  # too few bytes for MAX_NEIGHBORS
    return plain if plain and len(plain.nodes) <= MAX_NODES else checked_request(fields)


def checked_request(fields: dict[str, Any]) -> PredictRequest:
    if isinstance(nodes := fields.get("nodes"), list):
        check(len(nodes), MAX_NODES, "nodes")
        neighbors = sum(_length(node.get("neighbors")) for node in nodes if isinstance(node, dict))
        check(neighbors, MAX_NEIGHBORS, "neighbours")
    if isinstance(assumed := fields.get("assume"), dict):
        _check_size(assumed, MAX_ASSUMED_ITEMS, "items under assume")
    return parsed(PredictRequest, fields)


def parse_change(body: bytes, schema: FeatureSchema) -> Change:
    fields = json_object(body)
    _check_size(fields, MAX_CHANGE_ITEMS, "nodes, edges and rows")
    records = _length(fields.get("upsert_nodes")) + _length(fields.get("remove_nodes"))
    on_edges = _length(fields.get("add_edges")) * len(schema.edge_columns)
    what = "values (nodes and edges times their columns)"
    check(records * len(schema.columns) + on_edges, MAX_CHANGE_VALUES, what)
    if records * (len(schema.columns) + MAX_ADDED_COLUMNS) + on_edges > MAX_CHANGE_VALUES:
        columns = _columns_after(fields.get("upsert_nodes"), schema)
        check(records * columns + on_edges, MAX_CHANGE_VALUES, what)
    return parsed(Change, fields)


def json_object(body: bytes) -> dict[str, Any]:
    if len(body) > SMALL_BYTES:
        _check_shape(body)
    if len(body) > MAX_STRING_BYTES:
        _check_strings(body)
    try:
        # NaN is let through, for a message that names its place.
        fields = from_json(body, catch_duplicate_keys=True)
    except ValueError as error:
        reason = str(error).replace("recursion limit exceeded", "it is nested too deeply")
        if repeated := re.fullmatch('Detected duplicate key "(.*)" (at line .*)', reason):
            reason = f"an object has the key {quoted(repeated[1])} twice, {repeated[2]}. Join them"
        raise FewhopError(f"The body is not valid JSON: {reason}.", "invalid_json") from error
    if not isinstance(fields, dict):
        raise FewhopError("The body must be a JSON object. See /docs for examples.")
    return fields


def _check_shape(body: bytes) -> None:
    """Parsed, a body of tiny lists or distinct fields would take up to 40 times its size."""
    if b":" * (MAX_FIELDS + 1) in body.translate(None, _NO_STRUCTURE):
        raise FewhopError(
            f"An object in the request has more than {MAX_FIELDS:,} fields. Send fewer.",
            "too_large",
        )
    needed = sum(size * body.count(mark) for mark, size in _PARSED_BYTES.items())
    needed += max(_FRACTION_BYTES * body.count(b"."), _NEGATIVE_BYTES * body.count(b"-"))
    if not body.isascii():
        wide = min(body.count(b'",'), len(body.translate(None, _ASCII)) // 2)
        needed += _WIDE_TEXT_BYTES * wide
    if needed > 10 * len(body) + (40 << 20):
        raise FewhopError(
            "The request has too many lists, objects and values for its size. Send it in parts.",
            "too_large",
        )


def _check_strings(body: bytes) -> None:
    """One emoji makes each copy of a string four times its size."""
    body = body.replace(b"\\\\", b"  ").replace(b'\\"', b"  ")  # so each quote opens or closes one
    for at in range(MAX_STRING_BYTES, len(body), MAX_STRING_BYTES):
        if body.count(b'"', 0, at) % 2:
            length = body.find(b'"', at) - body.rfind(b'"', 0, at) - 1
            check(length, MAX_STRING_BYTES, "bytes in one string")


def _check_size(change: dict[str, Any], limit: int, what: str) -> None:
    """pydantic stops at a list's first fault, but would complain of every table."""
    for part in ("upsert_rows", "remove_rows"):
        if isinstance(tables := change.get(part), dict):
            check(len(tables), MAX_TABLES, f"tables under {part}")
    check(sum(map(_length, change.values())), limit, what)


def _columns_after(upserts: object, schema: FeatureSchema) -> int:
    """With those that the change adds. A bad value ends the count, and is refused later."""
    writer, nothing = FeatureWriter(schema), np.empty(0, np.float32)
    with suppress(FewhopError):
        for node in upserts if isinstance(upserts, list) else ():
            if isinstance(node, dict) and isinstance(node.get("features"), dict | list):
                writer.write(nothing, node_features(schema, node["features"]) or {}, "")
    return len(writer.schema().columns)


def _length(value: object) -> int:
    """Rows come by table."""
    parts = value.values() if isinstance(value, dict) else [value]
    return sum(len(part) for part in parts if isinstance(part, list))


def check(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise FewhopError(
            f"The request has {count:,} {what}, and the limit is {limit:,}. Send it in parts.",
            "too_large",
        )

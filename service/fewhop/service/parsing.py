"""Parses a request's body, and refuses one past a limit before any work is done on it."""

import re
from contextlib import suppress
from typing import Any, Literal

import numpy as np
from jiter import from_json

from fewhop.core.errors import FewhopError, quoted
from fewhop.core.graph.entry import node_features
from fewhop.core.inference.from_json import request_from_json
from fewhop.core.inference.messages import PredictRequest, parsed
from fewhop.core.schema.additions import MAX_ADDED_COLUMNS
from fewhop.core.schema.change import Change
from fewhop.core.schema.columns import FeatureSchema
from fewhop.core.schema.graph import GraphSchema
from fewhop.core.schema.values import FeatureWriter
from fewhop.service.limits import (
    MAX_ASSUMED_ITEMS,
    MAX_CHANGE_ITEMS,
    MAX_CHANGE_VALUES,
    MAX_FIELDS,
    MAX_NEIGHBORS,
    MAX_NODES,
    MAX_STRING_BYTES,
    MAX_TABLES,
    SMALL_BYTES,
    check,
)

_TINY_BYTES = 2 * min(MAX_NODES, MAX_NEIGHBORS, MAX_ASSUMED_ITEMS, MAX_TABLES)
"""An item and its comma take two bytes at least, so a body this short is past no limit."""
_PARSED_BYTES = {b"{": 190, b"[": 64, b":": 40, b",": 16}
"""Python needs about this much for an object, a list, a field and any item."""
_FRACTION_BYTES, _NEGATIVE_BYTES, _WIDE_TEXT_BYTES = 24, 32, 72
"""These values take more than ten times their own length. Wide text is text beyond ASCII."""
_ASCII = bytes(range(128))
_NO_STRUCTURE = bytes(set(range(256)) - set(b"{}:"))


def parse_request(body: bytes) -> PredictRequest:
    """Return the request for predictions that a body holds. Raises FewhopError."""
    fields = json_object(body)
    return request_from_json(fields) if len(body) <= _TINY_BYTES else checked_request(fields)


def checked_request(fields: dict[str, Any]) -> PredictRequest:
    """Return the request that has these fields of JSON, if it is within the limits."""
    nodes, assumed = fields.get("nodes"), fields.get("assume")
    if isinstance(nodes, list):
        check(len(nodes), MAX_NODES, "nodes")
        neighbors = 0
        for node in nodes:
            if isinstance(node, dict):
                neighbors += _length(node.get("neighbors"))
        check(neighbors, MAX_NEIGHBORS, "neighbours")
    if isinstance(assumed, dict):
        _check_size(assumed, MAX_ASSUMED_ITEMS, "items under assume")
    return request_from_json(fields)


def parse_change(body: bytes, schema: GraphSchema) -> Change:
    """Return the change that a body holds, if it is within the limits for a graph of `schema`."""
    fields = json_object(body)
    _check_size(fields, MAX_CHANGE_ITEMS, "nodes, edges and rows")
    if schema.plain:
        _check_values(fields, schema.entity_table().features)
    return parsed(Change, fields)


def _check_values(fields: dict[str, Any], schema: FeatureSchema) -> None:
    """Refuse a change to a plain graph that would write too many values."""
    records = _length(fields.get("upsert_nodes")) + _length(fields.get("remove_nodes"))
    on_edges = _length(fields.get("add_edges")) * len(schema.edge_columns)
    what = "values (nodes and edges times their columns)"
    check(records * len(schema.columns) + on_edges, MAX_CHANGE_VALUES, what)
    if records * (len(schema.columns) + MAX_ADDED_COLUMNS) + on_edges > MAX_CHANGE_VALUES:
        columns = _columns_after(fields.get("upsert_nodes"), schema)
        check(records * columns + on_edges, MAX_CHANGE_VALUES, what)


def json_object(body: bytes) -> dict[str, Any]:
    """Parse a body that must be one JSON object."""
    if not isinstance(fields := json_value(body), dict):
        raise FewhopError("The body must be a JSON object. See /docs for examples.")
    return fields


def json_value(body: bytes) -> Any:
    """Parse JSON, which must not take too much memory."""
    if len(body) > SMALL_BYTES:
        _check_shape(body)
    if len(body) > MAX_STRING_BYTES:
        _check_strings(body)
    # To share equal strings saves memory in a long body, and only costs time in a short one.
    shared: Literal["keys", "all"] = "keys" if len(body) <= _TINY_BYTES else "all"
    try:
        # NaN is let through, for a message that names its place.
        return from_json(body, catch_duplicate_keys=True, cache_mode=shared)
    except ValueError as error:
        reason = str(error).replace("recursion limit exceeded", "it is nested too deeply")
        if repeated := re.fullmatch('Detected duplicate key "(.*)" (at line .*)', reason):
            reason = f"an object has the key {quoted(repeated[1])} twice, {repeated[2]}. Join them"
        raise FewhopError(f"The body is not valid JSON: {reason}.", "invalid_json") from error


def _check_shape(body: bytes) -> None:
    """Refuse a body of tiny lists or distinct fields, which parsed takes 40 times its size."""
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
    """Refuse a very long string. One emoji makes each copy of it four times its size."""
    body = body.replace(b"\\\\", b"  ").replace(b'\\"', b"  ")  # so each quote opens or closes one
    for offset in range(MAX_STRING_BYTES, len(body), MAX_STRING_BYTES):
        if body.count(b'"', 0, offset) % 2:
            length = body.find(b'"', offset) - body.rfind(b'"', 0, offset) - 1
            check(length, MAX_STRING_BYTES, "bytes in one string")


def _check_size(change: dict[str, Any], limit: int, what: str) -> None:
    """Refuse a change of too many items, or tables. pydantic would complain of every table."""
    for part in ("upsert_rows", "remove_rows"):
        if isinstance(tables := change.get(part), dict):
            check(len(tables), MAX_TABLES, f"tables under {part}")
    check(sum(map(_length, change.values())), limit, what)


def _columns_after(upserts: object, schema: FeatureSchema) -> int:
    """Count the columns, with those that are added. A bad value ends it, and is refused later."""
    writer, nothing = FeatureWriter(schema), np.empty(0, np.float32)
    with suppress(FewhopError):
        for node in upserts if isinstance(upserts, list) else ():
            if isinstance(node, dict) and isinstance(node.get("features"), dict | list):
                writer.write(nothing, node_features(schema, node["features"]) or {}, "")
    return len(writer.schema().columns)


def _length(value: object) -> int:
    """Count the items of a list, or of an object's lists, since rows come by table."""
    if isinstance(value, dict):
        return sum(len(part) for part in value.values() if isinstance(part, list))
    return len(value) if isinstance(value, list) else 0

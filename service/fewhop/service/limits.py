"""Parses a request's body, and refuses one past a limit before any work is done on it."""

from typing import Any

from pydantic_core import from_json

from fewhop.core.errors import FewhopError
from fewhop.core.graph.change import Change
from fewhop.core.graph.schema import Schema
from fewhop.core.inference.messages import PredictRequest, parsed

MAX_BODY_BYTES = 16 << 20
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
MAX_KEY_LENGTH = 255
MAX_PAGE = 10_000


def parse_request(body: bytes) -> PredictRequest:
    fields = json_object(body)
    if isinstance(nodes := fields.get("nodes"), list):
        check(len(nodes), MAX_NODES, "nodes")
        neighbors = sum(_length(node.get("neighbors")) for node in nodes if isinstance(node, dict))
        check(neighbors, MAX_NEIGHBORS, "neighbours")
    if isinstance(assumed := fields.get("assume"), dict):
        check(sum(map(_length, assumed.values())), MAX_ASSUMED_ITEMS, "items under assume")
    return parsed(PredictRequest, fields)


def parse_change(body: bytes, schema: Schema) -> Change:
    fields = json_object(body)
    check(sum(map(_length, fields.values())), MAX_CHANGE_ITEMS, "nodes and edges")
    records = _length(fields.get("upsert_nodes")) + _length(fields.get("remove_nodes"))
    values = records * len(schema.columns)
    values += _length(fields.get("add_edges")) * len(schema.edge_columns)
    check(values, MAX_CHANGE_VALUES, "values (nodes and edges times their columns)")
    return parsed(Change, fields)


def json_object(body: bytes) -> dict[str, Any]:
    try:
        fields = from_json(body)  # NaN is let through, for a message that names its place
    except ValueError as error:
        reason = str(error).replace("recursion limit exceeded", "it is nested too deeply")
        raise FewhopError(f"The body is not valid JSON: {reason}.", "invalid_json") from error
    if not isinstance(fields, dict):
        raise FewhopError("The body must be a JSON object. See /docs for examples.")
    return fields


def _length(value: object) -> int:
    return len(value) if isinstance(value, list) else 0


def check(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise FewhopError(
            f"The request has {count:,} {what}, and the limit is {limit:,}. Send it in parts.",
            "too_large",
        )

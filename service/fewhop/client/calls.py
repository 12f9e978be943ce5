"""What each call sends, when it is sent again, and what its answer means. There is no I/O here.

A call is a generator. It yields a request and is sent the response or the transport's error, or
yields the seconds to wait. Both clients run the same ones.
"""

import os
import random
import threading
import uuid
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Annotated, Any, TypeAlias, TypedDict, TypeVar
from urllib.parse import quote

import httpx
from pydantic import Field, TypeAdapter, ValidationError
from pydantic_core import to_json

from fewhop.core.errors import FewhopError
from fewhop.core.inference.messages import (
    Graph,
    LinkedGraph,
    Nodes,
    Reply,
    ServedTask,
    ServedTasks,
    TimedReply,
    When,
    Written,
    as_list,
    parsed,
)
from fewhop.core.schema.change import Change, plain, plain_features
from fewhop.core.schema.records import StoredNode, StoredRow
from fewhop.core.schema.times import format_time, parse_time

Result = TypeVar("Result")
Outcome: TypeAlias = httpx.Response | httpx.HTTPError | None
Call: TypeAlias = Generator[httpx.Request | float, Outcome, Result]

_REPLY = TypeAdapter[Reply](Annotated[TimedReply | Reply, Field(union_mode="left_to_right")])
_GRAPH = TypeAdapter[Graph](Annotated[LinkedGraph | Graph, Field(union_mode="left_to_right")])
_STORED = TypeAdapter[StoredNode | StoredRow](StoredNode | StoredRow)
_TASKS = TypeAdapter(ServedTasks)
_WRITTEN = TypeAdapter(Written)
_LISTS = "upsert_nodes", "add_edges", "remove_edges", "remove_nodes"
_PASSING = 429, 502, 503, 504
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0


class ChangeParts(TypedDict, total=False):
    """The parts of one change, each of which may be left out."""

    upsert_nodes: Iterable[Mapping[str, Any]]
    """The nodes to add or update, each with its `id`, and any `features` and `label`."""
    add_edges: Iterable[Sequence[Any]]
    """Each is two ids, and then the edge's features if it has any."""
    remove_edges: Iterable[Sequence[str | int]]
    """Each is the two ids of an edge to remove."""
    remove_nodes: Iterable[str | int]
    """The ids of the nodes to remove, with their edges."""
    upsert_rows: Mapping[str, Any]
    """For each table, the rows to add or update, as a list or a data frame."""
    remove_rows: Mapping[str, Any]
    """For each table, the ids of the rows to remove, or a log's rows as a list or a data frame."""
    at: When
    """For linked tables: when the change happened. By default, when it is stored."""
    correct: bool
    """For linked tables: whether it mends a mistake, and so holds for the past too."""
    extend: bool
    """Whether the change may add columns and classes."""


class Calls:
    def __init__(
        self,
        http: httpx.Client | httpx.AsyncClient,
        retries: int,
        read_own_writes: bool,
        task: str | None,
    ) -> None:
        self._task = task
        self._http, self._retries, self._follows = http, retries, read_own_writes
        self._where = http.base_url.copy_with(userinfo=b"")
        self._written: tuple[str, int] | None = None
        """The epoch and version of the last change."""
        self._lock = threading.Lock()

    def predict(self, nodes: Nodes, model: str | None, options: Mapping[str, Any]) -> Call[Reply]:
        path = "/v1/predict" if model is None else f"/v1/models/{_segment(model)}/predict"
        body = {"nodes": as_list(nodes, "nodes"), **options}
        for name in ("candidates", "exclude"):
            if body.get(name) is not None:
                body[name] = as_list(body[name], name)
        if self._task is not None and body.get("task") is None:
            body["task"] = self._task
        version = options.get("min_graph_version")
        return self._parsed(_REPLY, (yield from self._read("POST", path, body, version)))

    def graph(self) -> Call[Graph]:
        return self._parsed(_GRAPH, (yield from self._read("GET", "/v1/graph", {}, None)))

    def tasks(self) -> Call[list[ServedTask]]:
        return self._parsed(_TASKS, (yield from self._send("GET", "/v1/tasks", {}))).tasks

    def node(self, node_id: str | int, offset: int, limit: int) -> Call[StoredNode]:
        path, page = f"/v1/graph/nodes/{_segment(node_id)}", {"offset": offset, "limit": limit}
        found = self._parsed(_STORED, (yield from self._read("GET", path, page, None)))
        if not isinstance(found, StoredNode):
            raise FewhopError("This graph is linked tables. Call row in place of node.")
        return found

    def row(
        self,
        row_id: str | int,
        table: str | None,
        task: str | None,
        at: When,
        offset: int,
        limit: int,
    ) -> Call[StoredRow]:
        path, page = f"/v1/graph/nodes/{_segment(row_id)}", {"offset": offset, "limit": limit}
        given = {"table": table, "task": task or self._task, "at": _time(at)}
        query = page | {name: value for name, value in given.items() if value is not None}
        found = self._parsed(_STORED, (yield from self._read("GET", path, query, None)))
        if not isinstance(found, StoredRow):
            raise FewhopError("This graph has no tables. Call node in place of row.")
        return found

    def change(self, key: str | None, parts: ChangeParts) -> Call[int]:
        """Send a change. Every attempt carries the same key, so the change is applied once."""
        body = {
            name: as_list(part, name) if name in _LISTS else part for name, part in parts.items()
        }
        headers = {b"idempotency-key": (uuid.uuid4().hex if key is None else key).encode()}
        response = yield from self._send("POST", "/v1/graph/changes", body, headers)
        version = self._parsed(_WRITTEN, response).graph_version
        epoch = response.headers.get("graph-epoch", "")
        with self._lock:
            last = self._written[1] if self._written and self._written[0] == epoch else 0
            self._written = (epoch, max(version, last)) if self._follows else None
        return version

    def _read(
        self, method: str, path: str, fields: dict[str, Any], version: int | None
    ) -> Call[httpx.Response]:
        written = self._written
        wanted = max(version or 0, written[1]) if written else version
        waiting = {} if wanted is None else {"min_graph_version": wanted}
        try:
            return (yield from self._send(method, path, fields | waiting))
        except FewhopError as error:
            if error.code != "version_not_reached" or not written or wanted == version:
                raise
            now = self._parsed(_GRAPH, (yield from self._send("GET", "/v1/graph", {})))
            if now.graph_epoch == written[0]:
                raise
        with self._lock:  # the store was restored, so that version may never come
            self._written = None if self._written == written else self._written
        return (yield from self._read(method, path, fields, version))

    def _send(
        self, method: str, path: str, fields: Any, headers: Mapping[bytes, bytes] | None = None
    ) -> Call[httpx.Response]:
        request = self._http.build_request(
            method,
            path,
            params=fields if method == "GET" else None,
            content=None if method == "GET" else _json(fields),
            headers={b"content-type": b"application/json", **(headers or {})},
        )
        attempt = 0
        while True:
            outcome = yield request
            assert outcome is not None
            if isinstance(outcome, httpx.Response) and outcome.is_success:
                return outcome
            lasting = isinstance(outcome, httpx.LocalProtocolError) or (
                isinstance(outcome, httpx.Response) and outcome.status_code not in _PASSING
            )
            if lasting or attempt >= self._retries:
                raise self._failure(outcome)
            yield _pause(outcome, attempt)
            attempt += 1

    def _failure(self, outcome: httpx.Response | httpx.HTTPError) -> FewhopError:
        if not isinstance(outcome, httpx.Response):
            reason = str(outcome) or type(outcome).__name__
            return FewhopError(f"No answer from {self._where}: {reason}.", "unreachable")
        try:
            error = outcome.json()["error"]
            return FewhopError(error["message"], error["code"])
        except (ValueError, LookupError, TypeError):
            return self._foreign(outcome)

    def _parsed(self, kind: TypeAdapter[Result], response: httpx.Response) -> Result:
        try:
            return kind.validate_json(response.content)
        except ValidationError as error:
            raise self._foreign(response) from error

    def _foreign(self, response: httpx.Response) -> FewhopError:
        message = f"{self._where} answered {response.status_code}, and not as fewhop does."
        return FewhopError(message, "unreachable")


def base_url(url: str) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        if (parsed := httpx.URL(url)).scheme in ("http", "https") and parsed.host:
            return parsed
    raise FewhopError("The service's address must be a URL such as http://127.0.0.1:8000.")


def with_key(key: str | None) -> dict[str, str]:
    if key is None:  # a server's variable may hold several
        key = (os.getenv("FEWHOP_API_KEY") or os.getenv("FEWHOP_READ_KEY") or "").split(",")[0]
    if not (key.isascii() and (key := key.strip()).isprintable()):  # httpx's error would show it
        raise FewhopError("The API key must be printable ASCII. Check that it was copied whole.")
    return {"authorization": f"Bearer {key}"} if key else {}


def _segment(text: object) -> str:
    """Encode a part of a path. Its dots are encoded too, or the id .. would climb out of it."""
    return quote(str(text), safe="").replace(".", "%2E")


def _time(at: When) -> str | None:
    """Write an `at` as `Predictor` reads it. JSON would make a time of pandas's NaT."""
    try:
        return None if at is None else format_time(parse_time(plain(at)))
    except ValueError as error:
        raise FewhopError(f"at: {error}.") from error


def _json(body: object) -> bytes:
    try:
        return to_json(_sendable(body), fallback=_plain_or_refused)
    except (ValueError, RecursionError) as error:
        raise FewhopError(f"The request cannot be written as JSON: {error}.") from error


def _sendable(value: Any, field: str = "") -> Any:
    """Return `value` with its features as `Predictor` reads them. JSON would lose their names."""
    if field == "features":
        return plain_features(value)
    if field == "at":
        return _time(value)
    if field in ("upsert_rows", "remove_rows"):
        return getattr(parsed(Change, {field: value}), field)
    if isinstance(value, Mapping):
        return {name: _sendable(each, name) for name, each in value.items()}
    if field == "edge_features" and value is not None:
        return list(map(plain_features, as_list(value, field)))
    if field == "add_edges":
        return [
            [*edge[:2], *map(plain_features, edge[2:])] if isinstance(edge, list | tuple) else edge
            for edge in as_list(value, field)
        ]
    return list(map(_sendable, value)) if isinstance(value, list | tuple) else value


def _plain_or_refused(value: Any) -> Any:
    if (found := plain(value)) is value:
        raise ValueError(f"it holds a {type(value).__name__}")
    return found


def _pause(outcome: Outcome, attempt: int) -> float:
    asked = outcome.headers.get("retry-after", "") if isinstance(outcome, httpx.Response) else ""
    seconds = int(asked) if asked.isdecimal() else _FIRST_PAUSE * 3.0 ** min(attempt, 9)
    return min(seconds, _LONGEST_PAUSE) * random.uniform(1, 1.25)

"""The lines of a decision log. Each is one prediction, and those of one reply follow each other.

The first line of a reply also has the request. What may take any shape is kept as JSON text, so
that a reader which guesses each column's type from a sample never meets another.
"""

import dataclasses
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple, get_args

import orjson
from pydantic_core import to_json

from fewhop.core.files import damaged
from fewhop.core.inference.messages import (
    AnyPrediction,
    PredictRequest,
    RankedPrediction,
    Reply,
    TimedReply,
)
from fewhop.core.schema.graph import GraphSchema
from fewhop.core.schema.times import format_time

Line = dict[str, Any]
COMPARE, CONSOLE = "/v1/compare", "/v1/console/"
"""How the routes begin whose predictions are trials, and decide nothing."""
PREDICTION = frozenset(
    field.name for each in get_args(AnyPrediction) for field in dataclasses.fields(each)
) - {"explanation", "embedding"}
"""The columns that a reply's predictions have too, of whichever type they are."""
_START = b'{"request_id":'
_FIRST = b',"request":"'
"""Only a reply's first line has this, since any text has its quotes escaped, and scores are
numbers."""
_PLAIN_END = b',"explanation":null,"embedding":null}'


class Asked(NamedTuple):
    """A request, as the log records it."""

    id: bytes
    route: str
    body: bytes
    """The body, as `POST /v1/predict` takes it."""
    time: float
    """When it was answered, in seconds since 1970."""


def encoded(asked: Asked, reply: Reply, evidence: str) -> bytes:
    """Return the lines of a reply. `evidence` says where its release and its graph are kept."""
    shared = {
        "request_id": asked.id.decode(),
        "time": datetime.fromtimestamp(asked.time, UTC),
        "route": asked.route,
        "release": reply.release,
        "graph_version": reply.graph_version,
    }
    if isinstance(reply, TimedReply):
        shared |= {"at": reply.at, "task": reply.task}
    head = orjson.dumps(shared, option=orjson.OPT_UTC_Z)[:-1]
    once = {
        "request": asked.body.decode(),
        "asked_model": reply.model,
        "timing_ms": reply.timing_ms,
        "unknown": reply.unknown,
        "warnings": reply.warnings,
        "evidence": evidence,
    }
    lines, end = [], b",%b\n" % orjson.dumps(once)[1:]
    for prediction in reply.predictions:
        if (text := orjson.dumps(prediction)).endswith(_PLAIN_END):
            own = text[1 : -len(_PLAIN_END)]
        else:
            own = orjson.dumps(_columns(prediction))[1:-1]
        lines.append(b"%b,%b%b" % (head, own, end))
        end = b"}\n"
    return b"".join(lines)


def _columns(prediction: AnyPrediction) -> Line:
    """Return the columns of a prediction that has an explanation or an embedding.

    A ranking's explanation is a list, with one for each of its first items.
    """
    columns = {name: cell for name, cell in vars(prediction).items() if name in PREDICTION}
    explanation: object = prediction.explanation
    if isinstance(prediction, RankedPrediction):
        columns["items"] = [{"id": item.id, "score": item.score} for item in prediction.items]
        explanation = [item.explanation for item in prediction.items if item.explanation]
    if explanation:
        columns["explanation"] = orjson.dumps(explanation).decode()
    return columns


def task_of(line: Line, schema: GraphSchema) -> str:
    """Return the name of a line's task. A line that names none is of the graph's first."""
    return line.get("task") or next(iter(schema.whole.tasks))


def body_of(request: PredictRequest) -> bytes:
    """Write a request as `POST /v1/predict` takes it."""
    at = {} if request.at is None else {"at": format_time(request.at)}
    return to_json(request.model_dump(exclude_unset=True) | at)


def opening(request_id: str) -> bytes:
    """Return the bytes that each line of this request begins with."""
    return b"%b%b," % (_START, orjson.dumps(request_id))


def replies(content: bytes) -> Iterator[bytes]:
    """Yield the lines of one reply at a time, but for a last line that is still being written."""
    lines: list[bytes] = []
    for line in content[: content.rfind(b"\n") + 1].splitlines(keepends=True):
        if lines and _FIRST in line:
            yield b"".join(lines)
            lines = []
        lines.append(line)
    if lines:
        yield b"".join(lines)


def decoded(content: bytes, source: Path) -> list[Line]:
    """Parse some lines of the file `source`."""
    try:
        return list(map(orjson.loads, content.splitlines()))
    except orjson.JSONDecodeError as error:
        raise damaged(source, "one of its lines is not the JSON that was written") from error


def rewritten(first: Line, kept: list[Line]) -> bytes:
    """Encode the lines that are `kept` of a reply. `first` has the columns of the whole reply."""
    own = {*PREDICTION, "explanation"}
    whole = {name: cell for name, cell in first.items() if name not in own}
    lines = [kept[0] | whole, *kept[1:]] if kept else []
    return b"".join(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE) for line in lines)

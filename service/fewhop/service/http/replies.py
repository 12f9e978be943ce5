"""Replies as JSON, and the one shape of every error."""

import logging
from dataclasses import dataclass

import orjson
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from fewhop.core.errors import FewhopError, RepeatedChangeError, quoted
from fewhop.service.http.exchange import SCOPE_KEY, Exchange
from fewhop.service.telemetry import logs

log = logging.getLogger(__name__)
_STATUSES = {
    "disconnected": 400,
    "invalid_http": 400,
    "unauthorized": 401,
    "forbidden": 403,
    "cross_origin": 403,
    "unknown_host": 403,
    "not_found": 404,
    "unknown_node": 404,
    "unknown_model": 404,
    "unknown_task": 404,
    "method_not_allowed": 405,
    "slow_body": 408,
    "repeated_change": 409,
    "too_large": 413,
    "unsupported_encoding": 415,
    "invalid_input": 422,
    "invalid_json": 422,
    "task_needed": 422,
    "idempotency_key_reused": 422,
    "erased": 422,
    "headers_too_large": 431,
    "internal": 500,
}
"""Any other code is a state of the service or its store, and no fault of the request: 503."""
_INTERNAL = "The service failed. Its log has the cause, under this reply's X-Request-Id."


@dataclass(frozen=True)
class Problem:
    """An error's code, for programs, and its message, for people."""

    code: str
    message: str


@dataclass(frozen=True)
class Repeat(Problem):
    """The problem whose code is `repeated_change`."""

    graph_version: int
    """The version that the change got when it first came."""


@dataclass(frozen=True)
class Failure:
    """The body of a reply to a request that was refused, or that failed."""

    error: Repeat | Problem


@dataclass(frozen=True)
class InferenceFailure:
    """The Open Inference Protocol's own shape."""

    error: str


class Json(Response):
    """A response of dataclasses or plain values. It sets only what Starlette needs to send it."""

    def __init__(self, content: object, status: int = 200) -> None:
        self.body = orjson.dumps(content)
        self.status_code = status
        self.background = None
        self.raw_headers = [
            (b"content-type", b"application/json"),
            (b"content-length", b"%d" % len(self.body)),
        ]


def failure(exchange: Exchange, error: Exception) -> Response:
    """Return the response for an error. One that is not fewhop's own is a bug, and is logged."""
    if not isinstance(error, FewhopError):
        with logs.about(exchange.id):
            log.error("A request to %s failed.", exchange.path, exc_info=error)
        error = FewhopError(_INTERNAL, "internal")
    exchange.code, status = error.code, _STATUSES.get(error.code, 503)
    if exchange.path.startswith("/v2"):
        response = Json(InferenceFailure(str(error)), 400 if status == 422 else status)
    elif isinstance(error, RepeatedChangeError):
        response = Json(Failure(Repeat(error.code, str(error), error.graph_version)), status)
    else:
        response = Json(Failure(Problem(error.code, str(error))), status)
    if status == 503:
        response.raw_headers.append((b"retry-after", b"1"))
    elif status == 415:
        response.raw_headers.append((b"accept-encoding", b"gzip, deflate"))
    elif status == 401:  # a browser that opens a route asks its user only for a password
        page = b"text/html" in exchange.headers.get(b"accept", b"")
        challenge = b'Basic realm="fewhop: any name, and the key"' if page else b"Bearer"
        response.raw_headers.append((b"www-authenticate", challenge))
    return response


def handle_errors(app: FastAPI) -> None:
    """Give the same shape to the errors of the requests that pass through FastAPI's router."""

    @app.exception_handler(Exception)
    async def bug(request: Request, error: Exception) -> Response:
        """Starlette raises it again afterwards, and admission logs it."""
        return await ours(request, FewhopError(_INTERNAL, "internal"))

    @app.exception_handler(FewhopError)
    async def ours(request: Request, error: Exception) -> Response:
        return failure(request.scope[SCOPE_KEY], error)

    @app.exception_handler(HTTPException)
    async def routing(request: Request, error: HTTPException) -> Response:
        message = f"{request.method} {quoted(request.scope['path'])}: {error.detail}. See /docs."
        code = "method_not_allowed" if error.status_code == 405 else "not_found"
        response = await ours(request, FewhopError(message, code))
        response.headers.update(error.headers or {})
        return response

    @app.exception_handler(RequestValidationError)
    async def parameters(request: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        return await ours(request, FewhopError(f"{first['loc'][-1]}: {first['msg']}."))

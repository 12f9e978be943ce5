"""Replies as JSON, and the one shape of every error."""

from collections.abc import Mapping
from dataclasses import dataclass
from http import HTTPStatus

import orjson
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from fewhop.core.errors import FewhopError, quoted
from fewhop.service.metrics import Metrics

_STATUSES = {
    "invalid_input": 422,
    "invalid_json": 422,
    "idempotency_key_reused": 422,
    "cross_origin": 403,
    "unknown_node": 404,
    "unknown_model": 404,
    "too_large": 413,
}
"""Any other code is a state of the service or its store, and no fault of the request: 503."""


@dataclass(frozen=True)
class Problem:
    code: str
    message: str


@dataclass(frozen=True)
class Failure:
    error: Problem


def reply(content: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(orjson.dumps(content), status, headers, "application/json")


def handle_errors(app: FastAPI, metrics: Metrics) -> None:
    def failure(
        code: str, message: str, status: int, headers: Mapping[str, str] | None
    ) -> Response:
        metrics.errors.labels(code).inc()
        return reply(Failure(Problem(code, message)), status, headers)

    @app.exception_handler(FewhopError)
    async def ours(_: Request, error: FewhopError) -> Response:
        status = _STATUSES.get(error.code, 503)
        return failure(
            error.code, str(error), status, {"Retry-After": "1"} if status == 503 else None
        )

    @app.exception_handler(HTTPException)
    async def routing(request: Request, error: HTTPException) -> Response:
        status = HTTPStatus(error.status_code)
        message = f"{request.method} {quoted(request.scope['path'])}: {status.phrase}. See /docs."
        return failure(status.name.lower(), message, status, error.headers)

    @app.exception_handler(RequestValidationError)
    async def parameters(_: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        return failure("invalid_input", f"{first['loc'][-1]}: {first['msg']}.", 422, None)

    @app.exception_handler(ClientDisconnect)
    async def gone(_: Request, __: ClientDisconnect) -> Response:
        return failure("disconnected", "The body was cut short.", 400, None)

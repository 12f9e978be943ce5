"""Routes that read their own body."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.routing import APIRoute

from fewhop.service.replies import Failure

Endpoint = Callable[[Request], Coroutine[Any, Any, Response]]
ERRORS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Failure, "description": "The request is at fault."},
    503: {"model": Failure, "description": "Try again after `Retry-After` seconds."},
}


class _DirectRoute(APIRoute):
    """Skips FastAPI's dependencies and its check of the reply, which cost as much as a model."""

    def get_route_handler(self) -> Endpoint:
        return self.endpoint


def post(
    app: FastAPI, path: str, returns: type, documented: dict[str, Any]
) -> Callable[[Endpoint], Endpoint]:
    """A decorator like `app.post`. `documented` gives OpenAPI the body and the parameters."""

    def add(endpoint: Endpoint) -> Endpoint:
        app.router.add_api_route(
            path,
            endpoint,
            methods=["POST"],
            response_model=returns,
            responses=ERRORS,
            openapi_extra=documented,
            route_class_override=_DirectRoute,
        )
        return endpoint

    return add

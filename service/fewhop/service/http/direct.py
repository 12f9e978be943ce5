"""Routes that read their own body. Admission calls them without FastAPI's middleware or router."""

from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeAlias

from fastapi import FastAPI, Request, Response
from fastapi.routing import APIRoute

from fewhop.service.http.exchange import SCOPE_KEY, Exchange
from fewhop.service.http.query import check_query
from fewhop.service.http.replies import Failure

Endpoint: TypeAlias = Callable[[Exchange], Awaitable[Response]]
Quick: TypeAlias = Callable[[Exchange], bool]
"""Such a function may take over a request on the short way, to `finish` it with no asyncio task.
If it returns False, the route's endpoint gets the request after all."""
Documented: TypeAlias = Callable[[], dict[str, Any]]
"""Such a function gives OpenAPI a route's body and parameters, which follow what is served."""


def errors(shape: type = Failure) -> dict[int | str, dict[str, Any]]:
    """Describe for OpenAPI how a route fails, given the `shape` of its errors."""
    return {
        "4XX": {"model": shape, "description": "The request or its key is at fault."},
        503: {
            "model": shape,
            "description": "The service is overloaded, or its store is away.",
            "headers": {"Retry-After": {"required": True, "schema": {"type": "integer"}}},
        },
    }


class DirectRoute(APIRoute):
    """A route without FastAPI's dependencies and check of replies, which cost what a model does."""

    run: Endpoint
    quick: Quick
    documented: Documented

    def answer(self, exchange: Exchange) -> Awaitable[Response]:
        """Run the endpoint, for a request on the long way."""
        exchange.route = self.path
        return self.run(exchange)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        async def routed(request: Request) -> Response:
            await check_query(request)
            exchange: Exchange = request.scope[SCOPE_KEY]
            exchange.parameters = request.path_params
            return await self.answer(exchange)

        return routed


def post(
    app: FastAPI,
    path: str,
    returns: type,
    documented: Documented | None,
    failure: type = Failure,
    quick: Quick = lambda _: False,
) -> Callable[[Endpoint], Endpoint]:
    """Add a direct route, as `app.post` adds another. OpenAPI has it only if it is `documented`."""

    def add(endpoint: Endpoint) -> Endpoint:
        route = DirectRoute(
            path,
            lambda: None,
            methods=["POST"],
            name=endpoint.__name__,
            description=endpoint.__doc__,
            response_model=returns,
            responses=errors(failure),
            include_in_schema=documented is not None,
        )
        route.run = endpoint
        route.quick = quick
        route.documented = documented or dict
        app.router.routes.append(route)
        return endpoint

    return add

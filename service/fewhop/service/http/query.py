"""Refuses a query that a route would ignore, since the answer would be to another question."""

from typing import Annotated

from fastapi import Query, Request

from fewhop.core.errors import FewhopError, listed, quoted

_API = "/v1/", "/v2/"
TaskName = Annotated[str | None, Query(description="It may be left out where there is one task.")]


async def check_query(request: Request) -> None:
    """Raise if a route of the API gets a parameter that it does not take, or gets one twice."""
    route, given = request.scope["route"], request.query_params
    if not route.path.startswith(_API):
        return
    known = [parameter.alias for parameter in route.dependant.query_params]
    for name in given:
        if name not in known:
            remedy = f"Choose from: {listed(known)}." if known else "This route takes none."
            raise FewhopError(f"The query has an unknown parameter {quoted(name)}. {remedy}")
        if len(given.getlist(name)) > 1:
            raise FewhopError(f"The query has the parameter {quoted(name)} twice. Give it once.")

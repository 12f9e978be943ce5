"""Probes and metrics."""

import asyncio
import os
from dataclasses import dataclass
from typing import Annotated

from fastapi import FastAPI, Query, Response
from prometheus_client import CONTENT_TYPE_LATEST

from fewhop.core.errors import FewhopError
from fewhop.service.engine.dispatch import FLUSH_SECONDS, Dispatcher
from fewhop.service.http.direct import errors
from fewhop.service.telemetry.metrics import SHARED_DIRECTORY

_NeededTask = Annotated[str | None, Query(description="Fail unless this task is served.")]


@dataclass(frozen=True)
class Status:
    status: str
    store: str


def check_ready(dispatcher: Dispatcher) -> None:
    """Raise if a load balancer should send its requests to another server."""
    if dispatcher.draining:
        raise FewhopError("This server is stopping. Use another.", "draining")
    # Any other trouble with the store is that of all servers, so none would be left.
    problem = dispatcher.replica.health.problem
    if problem and problem.code == "newer_format":
        raise FewhopError(f"This server can no longer follow its store. {problem}", problem.code)


def add(app: FastAPI, dispatcher: Dispatcher) -> None:
    health = dispatcher.replica.health

    @app.get("/healthz")
    async def live() -> Status:
        """The process answers."""
        return Status("ok", health.state)

    @app.get("/readyz", responses=errors())
    async def ready(task: _NeededTask = None) -> Status:
        """The models are warm. It fails once the store has a newer format, not while it is away."""
        check_ready(dispatcher)
        # A probe needs no key, so the refusal names neither the other tasks nor the cause.
        if task is not None and task not in dispatcher.releases.loaded:
            raise FewhopError("That task is not served here. See /v1/tasks.", "task_unavailable")
        return Status("ready", health.state)

    @app.get("/metrics", responses={200: {"content": {"text/plain": {}}}, **errors()})
    async def metrics() -> Response:
        """For Prometheus."""
        if SHARED_DIRECTORY in os.environ:  # until the other workers have flushed their counts
            await asyncio.sleep(1.2 * FLUSH_SECONDS)
        dispatcher.flush_metrics()
        return Response(dispatcher.metrics.render(), media_type=CONTENT_TYPE_LATEST)

"""Probes and metrics."""

from dataclasses import dataclass

from fastapi import FastAPI, Response
from prometheus_client import CONTENT_TYPE_LATEST

from fewhop.service.dispatch import Dispatcher


@dataclass(frozen=True)
class Status:
    status: str
    store: str


def add(app: FastAPI, dispatcher: Dispatcher) -> None:
    health = dispatcher.replica.health

    @app.get("/healthz")
    async def live() -> Status:
        """The process answers."""
        return Status("ok", health.state)

    @app.get("/readyz")
    async def ready() -> Status:
        """The models are warm. It stays ready while the store is away, since predictions go on."""
        return Status("ready", health.state)

    @app.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """For Prometheus."""
        dispatcher.metrics.sample(dispatcher.replica)
        return Response(dispatcher.metrics.render(), media_type=CONTENT_TYPE_LATEST)

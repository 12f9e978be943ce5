"""Puts the service together."""

import os
from collections.abc import Sequence
from importlib.metadata import version

from fastapi import FastAPI

from fewhop.core.releases.folder import ModelFolder
from fewhop.core.replica.replica import Replica
from fewhop.core.replica.startup import prepare_for_serving
from fewhop.core.runtimes import Device, RuntimeName, Target
from fewhop.core.scorer import Scorer
from fewhop.core.stores import open_store
from fewhop.service.dispatch import Dispatcher
from fewhop.service.openapi import add_request_schemas
from fewhop.service.replies import handle_errors
from fewhop.service.routes import console, graph, predictions, probes


def create_app(
    folder: str | os.PathLike[str],
    *,
    store: str | None = None,
    models: Sequence[str] | None = None,
    seed: bool = True,
    compact_after: int | None = None,
    runtime: RuntimeName = "onnx",
    device: Device = "cpu",
) -> FastAPI:
    """The service for a model folder's current release, loaded and warm, for any ASGI server.

    The arguments are those of `fewhop serve`. The server must run the app's lifespan, in which it
    follows the store. Raises FewhopError.
    """
    place = ModelFolder.at(folder)
    scorer = Scorer(place.current(), models, Target(runtime, device))
    prepare_for_serving(place, store, seed=seed)
    return assemble(scorer, Replica(place, open_store(store, place)), compact_after)


def assemble(scorer: Scorer, replica: Replica, compact_after: int | None) -> FastAPI:
    dispatcher = Dispatcher(scorer, replica, compact_after)
    app = FastAPI(
        title="fewhop",
        summary="Classes for the nodes of a live graph.",
        version=version("fewhop"),
        lifespan=lambda _: dispatcher.running(),
        redoc_url=None,
    )
    handle_errors(app, dispatcher.metrics)
    documentation = app.router.routes[:]
    app.router.routes.clear()  # routes are tried in order, so predictions come first
    for routes in (predictions, graph, console, probes):
        routes.add(app, dispatcher)
    app.router.routes += documentation
    add_request_schemas(app)
    return app

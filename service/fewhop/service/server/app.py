"""Puts the service together."""

import os
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import Depends, FastAPI
from starlette.types import Receive, Scope, Send

from fewhop.core.decisions.folder import LogFolder
from fewhop.core.inference.scorer import Scorer
from fewhop.core.releases.by_task import ByTask
from fewhop.core.releases.catalog import Catalog
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.known_stores import remember_decision_log
from fewhop.core.releases.opening import open_store, store_url
from fewhop.core.replica.replica import Replica
from fewhop.core.replica.startup import prepare_for_serving
from fewhop.service.console import routes as console
from fewhop.service.engine.dispatch import Dispatcher
from fewhop.service.engine.loaded_release import LoadedRelease
from fewhop.service.engine.watcher import ReleaseWatcher
from fewhop.service.http.admission import PROBES, Admission
from fewhop.service.http.direct import DirectRoute
from fewhop.service.http.query import check_query
from fewhop.service.http.replies import handle_errors
from fewhop.service.protocols import graph, kserve, models, openapi, predictions, probes
from fewhop.service.settings import Settings
from fewhop.service.telemetry import tracing


def create_app(folder: str | os.PathLike[str], **options: Any) -> FastAPI:
    """Return the service for a model folder's current releases, warm, for any ASGI server.

    The `options` are those of `fewhop serve`, which `fewhop.service.settings.Settings` lists. The
    keys and hosts default to that command's variables. With no key, requests to an address beyond
    loopback are refused, unless `no_key` is true. The server must run the app's lifespan, in which
    it follows the store and promotions. Raises FewhopError.
    """
    settings, place = Settings(**options), ModelFolder.at(folder)
    settings = replace(settings, store=store_url(place, settings.store))
    prepare(place, settings)
    replica = Replica(place, open_store(settings.store, place), bool(settings.decision_log))
    return Service(replica, settings)


def prepare(folder: ModelFolder, settings: Settings) -> None:
    """Check the releases and fill the store. Call it once for each start, before any worker."""
    if settings.trace:
        tracing.check_set_up()
    # A damaged release or a missing device must not fill a store.
    with closing(Catalog.open(folder, settings.store)) as catalog:

        def check(task: str) -> str:
            release = catalog.for_task(task).current_release()
            return Scorer(release, settings.model_names, settings.target).manifest.graph_id

        checked = ByTask.load(catalog.all.served_tasks(), check, settings.default_task)
    if settings.decision_log:
        graph_id = next(iter(checked.loaded.values()))
        log = LogFolder.create(Path(settings.decision_log), graph_id)
        remember_decision_log(folder, log.path)
    prepare_for_serving(folder, settings.store, seed=settings.seed)


class Service(FastAPI):
    """The app of one process: its routes, and the dispatcher that does their work."""

    def __init__(self, replica: Replica, settings: Settings) -> None:
        catalog = Catalog(replica.folder, replica.store if settings.store else None)

        def load(task: str) -> LoadedRelease:
            release = catalog.for_task(task).current_release()
            return LoadedRelease.load(task, release, replica.view, settings).keep_indexed(replica)

        default = settings.default_task or catalog.all.default()
        releases = ByTask.load(catalog.all.served_tasks(), load, default)
        releases.log_problems()
        self.dispatcher = dispatcher = Dispatcher(releases, replica, settings)
        super().__init__(
            title="fewhop",
            summary="Classes for the nodes of a live graph.",
            version=version("fewhop"),
            lifespan=lambda _: dispatcher.running(ReleaseWatcher(catalog, dispatcher).run()),
            docs_url=None,  # the console serves it, with no file from elsewhere
            redoc_url=None,
            dependencies=[Depends(check_query)],
            telemetry={
                "auto_configure": settings.trace,
                "operation_spans": False,
                "metrics": False,
                "logs": False,
                "exclude": lambda scope: scope["path"] in PROBES,
            },
        )
        handle_errors(self)
        for routes in (predictions, models, kserve, graph, console, probes):
            routes.add(self, dispatcher)
        self._direct = [route for route in self.routes if isinstance(route, DirectRoute)]
        for route in self._direct:
            dispatcher.metrics.add_route(route.path)
        self.openapi()  # which takes long the first time

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await super().__call__(scope, receive, send)
        return await self.admission(scope, receive, send)

    def openapi(self) -> dict[str, Any]:
        keyed = self.dispatcher.settings.keys.required
        return openapi.completed(super().openapi(), self._direct, keyed)

    @cached_property
    def admission(self) -> Admission:
        """The outermost layer. It is made at the first request, since middleware may be added."""
        settings = self.dispatcher.settings
        shortcuts = [] if settings.trace or self.user_middleware else self._direct
        return Admission(super().__call__, shortcuts, settings, self.dispatcher.metrics)

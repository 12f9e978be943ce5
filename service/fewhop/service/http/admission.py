"""The one layer that each request passes: its id, its key, and whether there is room for it."""

import asyncio
import logging
from time import perf_counter

from starlette.types import ASGIApp, Receive, Scope, Send

from fewhop.core.errors import FewhopError
from fewhop.service.engine.executor import full, too_late, waited
from fewhop.service.http.direct import DirectRoute
from fewhop.service.http.exchange import SCOPE_KEY, Exchange
from fewhop.service.http.replies import failure
from fewhop.service.settings import Settings
from fewhop.service.telemetry import logs
from fewhop.service.telemetry.metrics import Metrics

log = logging.getLogger(__name__)
PROBES = frozenset({"/healthz", "/readyz", "/v2/health/live", "/v2/health/ready"})
_ALWAYS_ADMITTED = PROBES | {"/metrics"}


class AdmissionMiddleware:
    """Answers `shortcuts` itself, and hands any other request to `app`."""

    def __init__(
        self, app: ASGIApp, shortcuts: list[DirectRoute], settings: Settings, metrics: Metrics
    ) -> None:
        self._app, self._shortcuts = app, shortcuts
        self._settings, self._metrics = settings, metrics
        self._turn: dict[str, int] = {}
        """How many requests this turn of the event loop has brought, by path."""
        self._began = 0.0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange, settings = Exchange(scope, receive, send), self._settings
        token, path = logs.request_id.set(exchange.id), exchange.path
        arrived = self._arrival()
        try:
            if settings.keys.required and not _is_public(path):
                settings.keys.check_read(exchange.headers)
            route = self._shortcut(exchange)
            if path not in _ALWAYS_ADMITTED:
                self._admit(exchange, path if scope["method"] == "POST" else "")
            if route:
                await exchange.answer(await exchange.in_time(route.answer(exchange)))
            else:
                scope[SCOPE_KEY] = exchange
                await exchange.in_time(self._app(scope, receive, exchange.send))
        except Exception as error:
            if not isinstance(error, FewhopError):
                log.exception("A request to %s failed.", path)
            if not exchange.status:
                await exchange.answer(failure(exchange, error))
        finally:
            scope.pop(SCOPE_KEY, None)  # or the two would wait for the garbage collector
            exchange.close()
            seconds = perf_counter() - arrived
            if exchange.code:
                self._metrics.refusals[exchange.code] += 1
            elif exchange.route:
                self._metrics.requests[exchange.route].add(seconds)
            if settings.access_log and path not in _ALWAYS_ADMITTED:
                logs.access(scope["method"], path, exchange.status, exchange.code, seconds)
            logs.request_id.reset(token)

    def _shortcut(self, exchange: Exchange) -> DirectRoute | None:
        if exchange.scope["method"] == "POST":
            for route in self._shortcuts:
                if found := route.path_regex.fullmatch(exchange.path):
                    exchange.parameters = found.groupdict()
                    return route
        return None

    def _arrival(self) -> float:
        """In each turn the loop reads all sockets, and then runs the requests that they brought.

        So a turn's requests are the queue of a model that runs on the loop. They arrived by the
        time that the first of them ran, and what that one schedules runs after the last.
        """
        if not self._turn:
            self._began, self._turn[""] = perf_counter(), 0
            asyncio.get_running_loop().call_soon(self._turn.clear)
        return self._began

    def _admit(self, exchange: Exchange, queue: str) -> None:
        self._turn[queue] = place = self._turn.get(queue, 0) + 1
        if place > self._settings.max_queue:
            raise full("this route", self._settings.max_queue)
        if (now := perf_counter()) - self._began > self._settings.max_wait:
            raise waited("this route", self._settings.max_wait)
        if (allowed := exchange.headers.get(b"deadline-ms")) is not None:
            if not (allowed.isdigit() and len(allowed) < 10):
                raise FewhopError("Deadline-Ms must be a whole number of at most nine digits.")
            exchange.deadline = self._began + int(allowed) / 1000
            if exchange.deadline <= now:
                raise too_late()


def _is_public(path: str) -> bool:
    return path in PROBES or path == "/" or path.startswith("/console/")

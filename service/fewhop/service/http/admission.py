"""The one layer that each request passes: its id, its key, and whether there is room for it."""

import asyncio
import re
from functools import lru_cache
from time import perf_counter
from typing import NamedTuple

from starlette.types import ASGIApp, Receive, Scope, Send

from fewhop.core.errors import FewhopError
from fewhop.service.engine.executor import full, too_late, waited
from fewhop.service.http.direct import DirectRoute
from fewhop.service.http.exchange import SCOPE_KEY, AsgiExchange, Exchange
from fewhop.service.http.headers import check_head_size, header_fault
from fewhop.service.http.replies import failure
from fewhop.service.settings import Settings
from fewhop.service.telemetry import logs
from fewhop.service.telemetry.metrics import Metrics

PROBES = frozenset({"/healthz", "/readyz", "/v2/health/live", "/v2/health/ready"})
_ALWAYS_ADMITTED = PROBES | {"/metrics"}
_PLAIN_PATH = re.compile(r"[\w/.-]+", re.ASCII)
_MOST_HEADS, _LONGEST_HEAD = 1_024, 1_024
_NOT_POSTS = ""
"""Each path that takes a POST is counted as a queue. All other requests share this one."""


class Head(NamedTuple):
    """The first line and the headers of a request that takes the short way."""

    path: str
    headers: dict[bytes, bytes]
    length: int
    """The length of the body."""
    keep_alive: bool
    route: DirectRoute
    parameters: dict[str, str]
    """The parameters in the path."""


class Admission:
    """Lets requests in or refuses them, and counts how each ended.

    The short way calls `enter` and `leave` itself. The long way calls this as an ASGI app, which
    answers the routes among `shortcuts` and hands any other request to `app`.
    """

    def __init__(
        self, app: ASGIApp, shortcuts: list[DirectRoute], settings: Settings, metrics: Metrics
    ) -> None:
        self.shortcut = lru_cache(64)(self._shortcut)
        self.heads: dict[bytes, Head] = {}
        """The heads that have been parsed, by their bytes. Most clients repeat the same few."""
        self._app, self._shortcuts = app, shortcuts
        self._settings, self._metrics = settings, metrics
        self._turn: dict[str, int] = {}
        """How many requests this turn of the event loop has brought, by path."""
        self._turn_began = 0.0
        """When that turn began, by `perf_counter`."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange = AsgiExchange(scope, receive, send)
        exchange.loop = asyncio.get_running_loop()
        token = logs.request_id.set(exchange.id)
        try:
            self._check_scope(scope, exchange)
            self.enter(exchange)
            may_be_direct = exchange.method == "POST" and not scope["query_string"]
            found = self.shortcut(exchange.path) if may_be_direct else None
            if found:
                route, exchange.parameters = found
                await exchange.answer(await exchange.in_time(route.answer(exchange)))
            else:
                scope[SCOPE_KEY] = exchange
                await exchange.in_time(self._app(scope, receive, exchange.send))
        except Exception as error:
            response = failure(exchange, error)
            if not exchange.status:
                await exchange.answer(response)
        finally:
            scope.pop(SCOPE_KEY, None)  # or the two would wait for the garbage collector
            exchange.close()
            self.leave(exchange)
            logs.request_id.reset(token)

    def remember(self, sent: bytes, head: Head) -> None:
        """Keep a parsed head, so that the next request with the same bytes needs no parser."""
        if len(sent) <= _LONGEST_HEAD and b"x-request-id" not in head.headers:
            if len(self.heads) >= _MOST_HEADS:
                self.heads.clear()
            self.heads[sent] = head

    def enter(self, exchange: Exchange) -> None:
        """Raise if the request lacks a key, finds no room, or has already missed its deadline.

        The requests that the event loop reads in one turn share an arrival time, and are counted
        together against the queue. The first has `call_soon` reset the counts after the last.
        """
        path, settings, turn = exchange.path, self._settings, self._turn
        if not turn:
            self._turn_began = perf_counter()
            turn[_NOT_POSTS] = 0
            exchange.loop.call_soon(turn.clear)
        exchange.arrived = self._turn_began
        is_open = _is_public(path) if settings.keys.required else path in PROBES
        if not is_open:
            settings.keys.check_read(exchange.headers)
        if path in _ALWAYS_ADMITTED:
            return
        queue = path if exchange.method == "POST" else _NOT_POSTS
        turn[queue] = turn.get(queue, 0) + 1
        if turn[queue] > settings.max_queue:
            raise full("this route", settings.max_queue)
        now = perf_counter()
        if now - exchange.arrived > settings.max_wait:
            raise waited("this route", settings.max_wait)
        allowed = exchange.headers.get(b"deadline-ms")
        if allowed is not None:
            exchange.deadline = exchange.arrived + _deadline_seconds(allowed)
            if exchange.deadline <= now:
                raise too_late()

    def leave(self, exchange: Exchange) -> None:
        """Count and log a request that has been answered or refused."""
        seconds = perf_counter() - exchange.arrived
        if exchange.code:
            self._metrics.refusals[exchange.code] += 1
        elif exchange.route:
            self._metrics.requests[exchange.route].add(seconds)
        if self._settings.access_log and exchange.path not in _ALWAYS_ADMITTED:
            with logs.about(exchange.id):
                logs.access(exchange.method, exchange.path, exchange.status, exchange.code, seconds)

    def _check_scope(self, scope: Scope, exchange: Exchange) -> None:
        """Raise for the faults that no request on the short way can have."""
        lines = scope["headers"]
        path = scope.get("raw_path") or scope["path"].encode()
        check_head_size(path + scope["query_string"], lines)
        if fault := header_fault(lines, exchange.headers, scope["http_version"]):
            raise fault
        # Under another server, only a request shows which address the service is reached at.
        if (server := scope.get("server")) and exchange.path not in PROBES:
            self._settings.keys.check_address(server[0])

    def _shortcut(self, path: str) -> tuple[DirectRoute, dict[str, str]] | None:
        """Return the route and the parameters of a path that has no escape and no query."""
        for route in self._shortcuts if _PLAIN_PATH.fullmatch(path) else ():
            if found := route.path_regex.fullmatch(path):
                return route, found.groupdict()
        return None


def _deadline_seconds(header: bytes) -> float:
    """Read the header Deadline-Ms."""
    if not (header.isdigit() and len(header) < 10):
        raise FewhopError("Deadline-Ms must be a whole number of at most nine digits.")
    return int(header) / 1000


def _is_public(path: str) -> bool:
    """Say whether a path needs no key. The console's pages ask for one themselves."""
    return path in PROBES or path in ("/", "/docs", "/report") or path.startswith("/console/")

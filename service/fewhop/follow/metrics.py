"""A follower's Prometheus metrics and its probes. No label holds text from a row."""

import logging
import socket
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from itertools import product
from socketserver import ThreadingTCPServer
from typing import Any, get_args

import orjson
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from fewhop.core.errors import FewhopError, option
from fewhop.follow.status import Outcome, State, Status

log = logging.getLogger(__name__)


class FollowerMetrics(Collector):
    """Reads a follower's status at each scrape, and so costs the follower nothing in between."""

    def __init__(self, status: Status, source: str, tables: Collection[str]) -> None:
        """The counts of `tables` begin at 0, or `rate` would miss the first rows of each."""
        self.status, self._source, self._tables = status, source, tables

    def collect(self) -> Iterator[Metric]:
        status, source = self.status, self._source

        meaning = "Rows that came from the source, by what became of them."
        rows = CounterMetricFamily(
            "fewhop_follow_rows", meaning, labels=["source", "table", "outcome"]
        )
        counts = dict.fromkeys(product(self._tables, get_args(Outcome)), 0) | dict(status.rows)
        for (table, outcome), count in counts.items():
            rows.add_metric([source, table, outcome], count)
        yield rows

        meaning = "1 for what the follower is doing."
        states = GaugeMetricFamily("fewhop_follow_state", meaning, labels=["source", "state"])
        present = status.state
        for state in get_args(State):
            states.add_metric([source, state], state == present)
        yield states

        as_of = status.current_as_of
        lag = None if as_of is None else max(0.0, time.time() - as_of)
        for name, meaning, value in (
            ("lag_seconds", "How far the graph is behind the source.", lag),
            ("rows_aside", "Rows that the graph holds aside now.", status.set_aside),
            ("unknown_columns", "Columns that the graph lacks.", len(status.passed_over)),
        ):
            gauge = GaugeMetricFamily(f"fewhop_follow_{name}", meaning, labels=["source"])
            if value is not None:
                gauge.add_metric([source], value)
            yield gauge


@contextmanager
def serving(metrics: FollowerMetrics, host: str, port: int) -> Iterator[int]:
    """Answer /metrics, /healthz and /readyz from other threads meanwhile. Yields the port."""
    registry = CollectorRegistry()
    registry.register(metrics)
    ProcessCollector(registry=registry)
    try:
        server = _Server(host, port, partial(_Handler, registry, metrics.status))
    except (OSError, UnicodeError) as error:
        raise FewhopError(
            f"Cannot listen on {host}, port {port}: {getattr(error, 'strerror', error)}. Choose "
            f"another {option('host')} or {option('port')}."
        ) from None
    with server:
        threading.Thread(target=server.serve_forever, name="metrics", daemon=True).start()
        port, shown_host = server.server_address[1], f"[{host}]" if ":" in host else host
        log.info("The metrics are at http://%s:%d/metrics", shown_host, port)
        try:
            yield port
        finally:
            server.shutdown()


class _Server(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def __init__(self, host: str, port: int, handler: Any) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), handler)

    def handle_error(self, *_: Any) -> None:
        """A client that hangs up is no fault of the follower's."""
        log.debug("A scrape failed.", exc_info=True)


class _Handler(BaseHTTPRequestHandler):
    timeout = 10

    def __init__(self, registry: CollectorRegistry, status: Status, *connection: Any) -> None:
        self._registry, self._status = registry, status
        super().__init__(*connection)

    def do_GET(self) -> None:
        path, state = self.path.partition("?")[0], self._status.state
        if path == "/metrics":
            self._reply(HTTPStatus.OK, generate_latest(self._registry), CONTENT_TYPE_LATEST)
        elif path in ("/healthz", "/readyz"):
            fails = path == "/readyz" and state in ("source_away", "store_away")
            status = HTTPStatus.SERVICE_UNAVAILABLE if fails else HTTPStatus.OK
            self._reply(status, orjson.dumps({"state": state}), "application/json")
        else:
            self._reply(HTTPStatus.NOT_FOUND, b"Try /metrics, /healthz or /readyz.\n", "text/plain")

    def log_message(self, *_: Any) -> None:
        """Scrapes and probes would drown the follower's log."""

    def _reply(self, status: HTTPStatus, body: bytes, content_type: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

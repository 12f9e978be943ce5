"""OpenTelemetry. FastAPI makes each request's span and exports it; this adds the models' spans."""

import os
import time

from opentelemetry import trace

from fewhop.core.errors import FewhopError, option
from fewhop.core.inference.messages import Reply
from fewhop.service.telemetry import logs

_ENDPOINTS = "OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"
_tracer = trace.get_tracer("fewhop")


def check_set_up() -> None:
    """FastAPI would only warn, and serve without traces."""
    if not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        return  # the program that embeds the service has its own
    try:
        import opentelemetry.exporter.otlp.proto.http.trace_exporter  # noqa: F401
    except ImportError as error:
        raise FewhopError(
            f'{option("trace")} needs an extra. Run: pip install "fewhop[otel]"'
        ) from error
    if not any(map(os.environ.get, _ENDPOINTS)):
        raise FewhopError(f"{option('trace')} needs a collector. Put its URL in {_ENDPOINTS[0]}.")
    os.environ.setdefault("OTEL_SERVICE_NAME", "fewhop")


def record(task: str, reply: Reply) -> None:
    """A span for the work that has just ended. The gap before it is the wait in a queue."""
    attributes: dict[str, str | float] = {
        "fewhop.request_id": logs.request_id.get().decode(),
        "fewhop.task": task,
        "fewhop.model": reply.model,
        "fewhop.release": reply.release,
        "fewhop.graph_version": reply.graph_version,
        "fewhop.nodes": len(reply.predictions),
        "fewhop.encode_ms": reply.timing_ms.encode,
        "fewhop.network_ms": reply.timing_ms.network,
    }
    start = time.time_ns() - round(1e6 * reply.timing_ms.total)
    _tracer.start_span(f"predict {reply.model}", attributes=attributes, start_time=start).end()

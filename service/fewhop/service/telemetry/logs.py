"""One line for each record, as text or JSON, with the id of the request that caused it."""

import json
import logging
import re
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any, Literal, TypeAlias

LogFormat: TypeAlias = Literal["text", "json"]
request_id: ContextVar[bytes] = ContextVar("request_id", default=b"")
_requests = logging.getLogger("fewhop.access")
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


@contextmanager
def about(request: bytes) -> Iterator[None]:
    """Records carry this request id."""
    token = request_id.set(request)
    try:
        yield
    finally:
        request_id.reset(token)


def access(method: str, path: str, status: int, code: str | None, seconds: float) -> None:
    path, took = path[:600], round(1000 * seconds, 3)
    fields = {"method": method, "path": path, "status": status, "code": code, "duration_ms": took}
    _requests.info("%s %s %d in %s ms", method, path, status, took, extra={"fields": fields})


def configuration(kind: LogFormat) -> dict[str, Any]:
    """For `logging.config.dictConfig`."""
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"line": {"()": _Json if kind == "json" else _Text}},
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "line"}},
        "root": {"handlers": ["stderr"], "level": "WARNING"},
        "loggers": {"fewhop": {"handlers": [], "level": "INFO", "propagate": True}},
    }


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        message = _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], record.getMessage())
        asker = f" [{asked.decode()}]" if (asked := request_id.get()) else ""
        line = f"{self.formatTime(record)} {record.levelname}{asker} {message}"
        if record.exc_info:  # indented, so that no text in it can pass for a record
            line += "\n" + textwrap.indent(self.formatException(record.exc_info), "  ")
        return line


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "pid": record.process,
            "request_id": request_id.get().decode() or None,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
            "exception": self.formatException(record.exc_info) if record.exc_info else None,
        }
        return json.dumps({name: value for name, value in fields.items() if value is not None})

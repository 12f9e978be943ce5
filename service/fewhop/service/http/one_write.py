"""Sends a whole reply on uvicorn's connection in one write.

ASGI takes two messages, whose checks and system calls cost as much as a student's network does.
This reaches into uvicorn, so pyproject.toml bounds its version.
"""

from starlette.types import Send
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, RequestResponseCycle


def sent(send: Send, status: int, headers: list[tuple[bytes, bytes]], body: bytes) -> bool:
    """`headers` must be valid, and give the length. In any unusual case, nothing is sent."""
    cycle = getattr(send, "__self__", None)
    if type(cycle) is not RequestResponseCycle or not cycle.keep_alive or cycle.access_log:
        return False
    if cycle.disconnected or cycle.flow.write_paused or cycle.scope["method"] != "POST":
        return False
    lines = b"\r\n".join(map(b": ".join, cycle.default_headers + headers))
    cycle.transport.write(b"%b%b\r\n\r\n%b" % (STATUS_LINE[status], lines, body))
    cycle.response_started = cycle.response_complete = True
    cycle.waiting_for_100_continue = False
    cycle.message_event.set()
    cycle.on_response()
    return True

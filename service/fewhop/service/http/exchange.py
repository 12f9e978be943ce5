"""One request and its answer."""

import asyncio
import io
import itertools
import math
import os
import re
import secrets
from collections.abc import Awaitable, Iterator
from time import perf_counter, time

from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from fewhop.core.decisions.lines import Asked
from fewhop.core.errors import FewhopError
from fewhop.service.engine.executor import Result, too_late
from fewhop.service.http.headers import inflated, is_compressed
from fewhop.service.limits import (
    ARRIVAL_SECONDS,
    MAX_BODY_BYTES,
    MAX_HELD_BYTES,
    SMALL_BYTES,
    check,
)

SCOPE_KEY = "fewhop.exchange"
_SAFE_ID = re.compile(rb"[\w.:=+/@-]{1,128}")
_numbers: Iterator[int]


def _draw_numbers() -> None:
    """Have request ids count up from a random start, which is far cheaper than a UUID for each."""
    global _numbers
    _numbers = itertools.count(secrets.randbits(63) | 1 << 62)


_draw_numbers()
os.register_at_fork(after_in_child=_draw_numbers)


class Exchange:
    """One request, as admission and the endpoints see it on both the short way and the long."""

    loop: asyncio.AbstractEventLoop
    """The loop that runs it, set before it is admitted. To ask asyncio takes a system call."""

    def __init__(self, method: str, path: str, headers: dict[bytes, bytes]) -> None:
        self.method, self.path, self.headers = method, path, headers
        self.content = b""
        """The body, once it has been read and unpacked."""
        self.route: str | None = None
        """The template of its path, if it has a direct route."""
        self.parameters: dict[str, str] = {}
        """The parameters in the path."""
        given = headers.get(b"x-request-id")
        self.id = given if given and _SAFE_ID.fullmatch(given) else b"%x" % next(_numbers)
        """Its X-Request-Id, which is the caller's own if that is safe to log."""
        self.arrived = perf_counter()
        self.deadline = math.inf
        """When the caller stops waiting, by `perf_counter`."""
        self.status = 0
        self.code: str | None = None
        """The code of the error that it was answered with, if any."""

    async def body(self) -> bytes:
        """Return the body. On the long way, this is what reads it."""
        return self.content

    def asked(self, body: bytes | None = None) -> Asked:
        """Describe it for the decision log. Give `body` if its own is not one for /v1/predict."""
        return Asked(self.id, self.path, body or self.content, time())

    def in_time(self, work: Awaitable[Result]) -> Awaitable[Result]:
        """Give `work` up at the deadline. What a thread has begun runs on, unheard."""
        return work if self.deadline == math.inf else _by(self.deadline, work)

    def finish(self, outcome: Response | Exception) -> None:
        """Answer at once. Only a request on the short way can."""
        raise NotImplementedError


class AsgiExchange(Exchange):
    """A request on the long way, or under another server."""

    held_by_all = 0
    """The bytes in the large bodies of this process's unanswered requests."""

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"]
        root = scope.get("root_path")
        if root and path.startswith(f"{root}/"):
            path = path.removeprefix(root)
        super().__init__(scope["method"], path, dict(scope["headers"]))
        self._receive, self._send, self._held = receive, send, 0

    async def body(self) -> bytes:
        compressed = is_compressed(self.headers)
        declared = self.headers.get(b"content-length", b"")[:20]
        if declared.isdigit():
            check(int(declared), MAX_BODY_BYTES, "bytes")
        parts, more = io.BytesIO(), True
        try:
            async with asyncio.timeout(ARRIVAL_SECONDS):
                while more:
                    message = await self._receive()
                    parts.write(self._hold(_part(message)))
                    more = message.get("more_body", False)
        except TimeoutError:
            raise too_slow() from None
        self.content = parts.getvalue()
        if compressed:
            self.content = await asyncio.to_thread(inflated, self.content)
            self._hold(self.content)
        return self.content

    async def answer(self, response: Response) -> None:
        """Send a whole response."""
        status, headers = response.status_code, response.raw_headers
        await self.send({"type": "http.response.start", "status": status, "headers": headers})
        await self.send({"type": "http.response.body", "body": response.body})

    async def send(self, message: Message) -> None:
        """Send a part of a response, with the request's id. An ASGI app is given this to call."""
        if message["type"] == "http.response.start":
            self.status = message["status"]
            message["headers"] = [*message.get("headers", ()), (b"x-request-id", self.id)]
        await self._send(message)

    def close(self) -> None:
        """Stop counting its body among those that are held."""
        AsgiExchange.held_by_all -= self._held

    def _hold(self, part: bytes) -> bytes:
        """Count a part of the body, and return it. Raises if there is no room for it."""
        self._held += len(part)
        AsgiExchange.held_by_all += len(part)
        check(self._held, MAX_BODY_BYTES, "bytes or more")
        if AsgiExchange.held_by_all > MAX_HELD_BYTES and self._held > SMALL_BYTES:
            raise FewhopError("Too many large requests are in progress. Try again.", "overloaded")
        return part


def too_slow() -> FewhopError:
    """Return the error for a request that did not arrive in time."""
    return FewhopError(
        f"The request took more than {ARRIVAL_SECONDS} seconds to arrive. Send it in parts.",
        "slow_body",
    )


def cut_short() -> FewhopError:
    """Return the error for a request whose caller stopped sending it."""
    return FewhopError("The request was cut short. Send it again, whole.", "disconnected")


async def _by(deadline: float, work: Awaitable[Result]) -> Result:
    try:
        async with asyncio.timeout(deadline - perf_counter()):
            return await work
    except TimeoutError:
        raise too_late() from None


def _part(message: Message) -> bytes:
    if message["type"] != "http.request":
        raise cut_short()
    part: bytes = message.get("body", b"")
    return part

"""One request and its answer, on plain ASGI."""

import asyncio
import itertools
import math
import os
import re
import secrets
from collections.abc import Awaitable, Iterator
from time import perf_counter

from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from fewhop.core.errors import FewhopError
from fewhop.service.engine.executor import Result, too_late
from fewhop.service.http import one_write
from fewhop.service.limits import BODY_SECONDS, MAX_BODY_BYTES, MAX_HELD_BYTES, check

SCOPE_KEY = "fewhop.exchange"
_SAFE_ID = re.compile(rb"[\w.:=+/@-]{1,128}")
_SMALL_BYTES = 64 << 10
_numbers: Iterator[int]


def _draw_numbers() -> None:
    """Request ids count up from a random start, which is far cheaper than a UUID for each."""
    global _numbers
    _numbers = itertools.count(secrets.randbits(63) | 1 << 62)


_draw_numbers()
os.register_at_fork(after_in_child=_draw_numbers)


class Exchange:
    __slots__ = (
        *("_held", "_receive", "_send"),
        *("code", "deadline", "headers", "id", "parameters", "path", "route", "scope", "status"),
    )
    held_by_all = 0
    """The bytes in the large bodies of this process's unanswered requests."""

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.scope, self._receive, self._send, self._held = scope, receive, send, 0
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self.path: str = scope["path"]
        if (root := scope.get("root_path")) and self.path.startswith(f"{root}/"):
            self.path = self.path.removeprefix(root)
        self.route: str | None = None
        """The template of its path, if it has a direct route."""
        self.parameters: dict[str, str] = {}
        """Those in the path."""
        given = self.headers.get(b"x-request-id")
        self.id = given if given and _SAFE_ID.fullmatch(given) else b"%x" % next(_numbers)
        self.deadline = math.inf
        """When the caller stops waiting, by `perf_counter`."""
        self.status = 0
        self.code: str | None = None
        """Of the error that it was answered with."""

    async def body(self) -> bytes:
        if (declared := self.headers.get(b"content-length", b"")[:20]).isdigit():
            check(int(declared), MAX_BODY_BYTES, "bytes")
        message = await self._receive()
        body: bytes = _part(message)
        if len(body) <= _SMALL_BYTES and not message.get("more_body"):
            return body
        parts = [self._hold(body)]
        try:
            async with asyncio.timeout(BODY_SECONDS):
                while message.get("more_body"):
                    message = await self._receive()
                    parts.append(self._hold(_part(message)))
        except TimeoutError:
            raise FewhopError(
                f"The body took more than {BODY_SECONDS} seconds to arrive. Send it in parts.",
                "slow_body",
            ) from None
        return b"".join(parts)

    def in_time(self, work: Awaitable[Result]) -> Awaitable[Result]:
        """Gives `work` up at the deadline. What a thread has begun runs on, unheard."""
        return work if self.deadline == math.inf else _by(self.deadline, work)

    async def answer(self, response: Response) -> None:
        self.status = status = response.status_code
        headers = [*response.raw_headers, (b"x-request-id", self.id)]
        if not one_write.sent(self._send, status, headers, bytes(response.body)):
            await self._send({"type": "http.response.start", "status": status, "headers": headers})
            await self._send({"type": "http.response.body", "body": response.body})

    async def send(self, message: Message) -> None:
        """For an ASGI app that answers in its place."""
        if message["type"] == "http.response.start":
            self.status = message["status"]
            message["headers"] = [*message.get("headers", ()), (b"x-request-id", self.id)]
        await self._send(message)

    def close(self) -> None:
        if self._held:
            Exchange.held_by_all -= self._held

    def _hold(self, part: bytes) -> bytes:
        self._held += len(part)
        Exchange.held_by_all += len(part)
        check(self._held, MAX_BODY_BYTES, "bytes or more")
        if Exchange.held_by_all > MAX_HELD_BYTES and self._held > _SMALL_BYTES:
            raise FewhopError("Too many large requests are in progress. Try again.", "overloaded")
        return part


async def _by(deadline: float, work: Awaitable[Result]) -> Result:
    try:
        async with asyncio.timeout(deadline - perf_counter()):
            return await work
    except TimeoutError:
        raise too_late() from None


def _part(message: Message) -> bytes:
    if message["type"] != "http.request":
        raise FewhopError("The body was cut short.", "disconnected")
    part: bytes = message.get("body", b"")
    return part

"""An event loop that accepts all waiting connections in each turn.

libuv accepts one. When turns grow long under load, new callers would then wait in the kernel's
queue, for seconds, where nothing can count them or refuse them.
"""

import asyncio
import logging
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import uvloop

log = logging.getLogger(__name__)
_PAUSE_SECONDS = 1.0


class Loop(uvloop.Loop):
    async def create_server(  # type: ignore[override]
        self, protocol: Callable[[], asyncio.Protocol], *, sock: socket.socket, **options: Any
    ) -> "_Acceptor":
        return _Acceptor(self, protocol, sock, options["backlog"])


class _Acceptor:
    """As much of `asyncio.Server` as uvicorn uses."""

    def __init__(
        self,
        loop: Loop,
        protocol: Callable[[], asyncio.Protocol],
        listener: socket.socket,
        backlog: int,
    ) -> None:
        self._loop, self._protocol, self._backlog = loop, protocol, backlog
        self._listener: socket.socket | None = listener
        self._starting: set[asyncio.Task[None]] = set()
        listener.setblocking(False)
        listener.listen(backlog)
        self._resume()

    def close(self) -> None:
        if self._listener:
            self._loop.remove_reader(self._listener.fileno())
            self._listener = None

    async def wait_closed(self) -> None:
        pass

    def _resume(self) -> None:
        if self._listener:
            self._loop.add_reader(self._listener.fileno(), self._accept)

    def _accept(self) -> None:
        assert self._listener
        for _ in range(self._backlog):
            try:
                connection, _ = self._listener.accept()
            except BlockingIOError:
                return
            except ConnectionAbortedError:
                continue
            except OSError as error:
                log.error("No connection can be accepted: %s. Raise ulimit -n.", error.strerror)
                self._loop.remove_reader(self._listener.fileno())
                self._loop.call_later(_PAUSE_SECONDS, self._resume)
                return
            self._starting.add(task := self._loop.create_task(self._start(connection)))
            task.add_done_callback(self._starting.discard)

    async def _start(self, connection: socket.socket) -> None:
        with suppress(OSError):  # the caller has gone
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            await self._loop.connect_accepted_socket(self._protocol, connection)

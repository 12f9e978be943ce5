"""Threads for work that would hold up the event loop. Each kind of work has its own."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from fewhop.core.errors import FewhopError

Result = TypeVar("Result")
MAX_WAITING = 256


def check_room(name: str, waiting: int) -> None:
    if waiting >= MAX_WAITING:
        raise FewhopError(
            f"{MAX_WAITING} requests are waiting in the queue for {name}. Try again.", "overloaded"
        )


class Lane:
    """One thread and its queue. Use it from the event loop alone."""

    def __init__(self, name: str) -> None:
        self._name, self._waiting = name, 0
        self._pool = ThreadPoolExecutor(1, f"fewhop-{name}")

    async def run(self, work: Callable[..., Result], *arguments: Any) -> Result:
        check_room(self._name, self._waiting)
        self._waiting += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._pool, work, *arguments)
        finally:
            self._waiting -= 1

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

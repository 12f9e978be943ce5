"""Threads for work that would hold up the event loop. Each kind of work has its own."""

import asyncio
import math
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from time import perf_counter
from typing import Any, TypeVar

from fewhop.core.errors import FewhopError
from fewhop.service.settings import Settings

Result = TypeVar("Result")
_MARGIN = 0.75
"""A request is refused at once if it is expected to wait for more than this share of its time.
So few are refused after a wait."""
_SMOOTHING = 1 / 16
"""The weight of the latest job in the moving average of their durations."""
_NICENESS = 10
"""With any more, a thread that is put aside while it holds the GIL stalls the loop for long."""


def full(name: str, waiting: int) -> FewhopError:
    """Return the error for a request that finds no room in a queue."""
    return FewhopError(
        f"The queue for {name} is full, with {waiting} waiting. Try again.", "overloaded"
    )


def waited(name: str, seconds: float) -> FewhopError:
    """Return the error for a request that has stood in a queue for too long."""
    return FewhopError(
        f"The request waited {seconds:.3g} seconds in the queue for {name}. Try again.",
        "overloaded",
    )


def too_late() -> FewhopError:
    """Return the error for a request that cannot be answered by its deadline."""
    return FewhopError(
        "The answer would come after the request's deadline. Try again, or allow more time. "
        "A change may be stored all the same, so send it again with its idempotency key.",
        "deadline_exceeded",
    )


class BoundedExecutor:
    """One thread, and a queue that is bounded in length and time. Use it from the loop alone."""

    def __init__(self, name: str, settings: Settings, *, background: bool = False) -> None:
        """A `background` thread gives way to the event loop where they share a core."""
        self.name, self.waiting = name, 0
        self._room, self._max_wait = settings.max_queue, settings.max_wait
        self._usual_seconds = 0.0
        self._pool = ThreadPoolExecutor(1, f"fewhop-{name}", _give_way if background else None)

    def check_room(self) -> None:
        """Raise if the queue is full, or holds more work than a request may wait for."""
        ahead = self.waiting * self._usual_seconds
        if self.waiting >= self._room or ahead > _MARGIN * self._max_wait:
            raise full(self.name, self.waiting)

    async def run(
        self, work: Callable[..., Result], *arguments: Any, deadline: float = math.inf
    ) -> Result:
        """Run `work` on the thread, and return its result.

        Work that is unlikely to start in time is refused at once. Work that is still queued at its
        deadline is refused then.
        """
        self.check_room()
        left = deadline - perf_counter()
        if self.waiting and (self.waiting + 1) * self._usual_seconds > _MARGIN * left:
            raise too_late()
        job = [partial(copy_context().run, work, *arguments)]
        future = self._pool.submit(self._timed, job)
        timer = asyncio.get_running_loop().call_later(min(self._max_wait, left), future.cancel)
        self.waiting += 1
        try:
            return await asyncio.wrap_future(future)
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            if left < self._max_wait:
                raise too_late() from None
            raise waited(self.name, self._max_wait) from None
        finally:
            self.waiting -= 1
            timer.cancel()
            job.clear()  # the pool keeps a cancelled job until its turn

    def close(self, wait: bool = True) -> None:
        """Drop the work that has not begun, and end the thread."""
        self._pool.shutdown(wait, cancel_futures=True)

    def _timed(self, job: list[partial[Result]]) -> Result:
        start = perf_counter()
        try:
            return job.pop()()
        finally:
            seconds = min(perf_counter() - start, self._max_wait)  # one giant must not close it
            self._usual_seconds += _SMOOTHING * (seconds - self._usual_seconds)


def _give_way() -> None:
    if sys.platform == "linux":  # elsewhere it would apply to the whole process
        with suppress(OSError):
            os.nice(_NICENESS)

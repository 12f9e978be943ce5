"""Follows promotions and rollbacks: loads a task's current release beside the one being served."""

import asyncio
import logging
from dataclasses import dataclass
from time import monotonic

from fewhop.core.errors import FewhopError, quoted
from fewhop.core.releases.catalog import Catalog
from fewhop.core.releases.current import Current
from fewhop.service.engine.dispatch import Dispatcher
from fewhop.service.engine.executor import BoundedExecutor
from fewhop.service.engine.loaded_release import LoadedRelease

log = logging.getLogger(__name__)
POLL_SECONDS = 1.0
_LONGEST_PAUSE = 60.0
_UNREADABLE = -1
"""Stands for the number of a release where the record of which is current cannot be read."""
_STORES_OWN = "store_away", "store_empty"
"""The replica reports these."""


@dataclass
class _Refusal:
    """A release that did not load, and when it is tried again."""

    number: int
    pause: float
    again: float = 0.0


class ReleaseWatcher:
    """Keeps each task at its current release, and takes up the tasks that get their first."""

    def __init__(self, catalog: Catalog, dispatcher: Dispatcher) -> None:
        self._catalog, self._dispatcher = catalog, dispatcher
        self._executor = BoundedExecutor("releases", dispatcher.settings)
        self._refusals: dict[str, _Refusal] = {}

    async def run(self) -> None:
        """Poll until it is cancelled."""
        try:
            while True:
                await asyncio.sleep(POLL_SECONDS)
                await self._poll()
        finally:
            self._executor.close(wait=False)

    async def _poll(self) -> None:
        currents: dict[str, Current | Exception] = {}
        try:
            currents |= await self._executor.run(self._catalog.all.served)
        except Exception as error:
            currents = dict.fromkeys(self._dispatcher.releases.names, error)
        else:
            lost = FewhopError("The task has no current release any more.", "no_release")
            currents = dict.fromkeys(self._dispatcher.releases.names, lost) | currents
        for task, current in currents.items():
            if isinstance(current, Exception):
                self._refuse(task, _UNREADABLE, current)
            else:
                await self._follow(task, current)

    async def _follow(self, task: str, current: Current) -> None:
        """Serve a task's current release. Whatever is wrong with that, the old one serves on."""
        dispatcher, number = self._dispatcher, current.release
        refusal = self._refusals.get(task)
        if refusal and refusal.number == number and monotonic() < refusal.again:
            return
        old, metrics = dispatcher.releases.loaded.get(task), dispatcher.metrics.of(task)
        if not (old and old.matches(current)):
            try:
                dispatcher.switch(await self._executor.run(self._load, task, number))
            except Exception as error:
                self._refuse(task, number, error)
                return
            if old:
                metrics.swaps.inc()
                switch = f"from release {old.number} to release {number}{self._of(task)}"
                log.info("Switched %s.", switch)
            else:
                log.info("Serving release %d%s.", number, self._of(task))
        self._refusals.pop(task, None)
        metrics.refused.set(0)

    def _load(self, task: str, number: int) -> LoadedRelease:
        dispatcher = self._dispatcher
        release = self._catalog.for_task(task).fetch(number)
        served = LoadedRelease.load(task, release, dispatcher.replica.view, dispatcher.settings)
        if served.number != number:
            raise FewhopError(f"Its manifest is that of release {served.number}.", "damaged")
        return served.keep_indexed(dispatcher.replica)

    def _refuse(self, task: str, number: int, error: Exception) -> None:
        """It is tried again, ever more rarely, since its files may still be on their way."""
        dispatcher, code = self._dispatcher, getattr(error, "code", None)
        if code in _STORES_OWN:
            return
        dispatcher.releases.refuse(task, error)
        dispatcher.metrics.of(task).refused.set(1)
        refusal = self._refusals.get(task)
        if refusal is None or refusal.number != number:
            refusal = self._refusals[task] = _Refusal(number, POLL_SECONDS)
            old = dispatcher.releases.loaded.get(task)
            log.error(
                "%s%s is refused, and %s. %s",
                "The current release" if number == _UNREADABLE else f"Release {number}",
                self._of(task),
                f"release {old.number} keeps serving" if old else "that task is not served",
                error,
                exc_info=None if isinstance(error, FewhopError) else error,
            )
        if code != "task_not_in_graph":  # To look for that again costs little.
            refusal.again = monotonic() + refusal.pause
            refusal.pause = min(2 * refusal.pause, _LONGEST_PAUSE)

    def _of(self, task: str) -> str:
        """Return the words that follow a release's number. An only task needs none."""
        return f" of the task {quoted(task)}" if len(self._dispatcher.releases.names) > 1 else ""

"""Follows promotions and rollbacks: loads the current release beside the one being served."""

import asyncio
import logging
from time import monotonic

from fewhop.core.errors import FewhopError
from fewhop.core.releases.catalog import Catalog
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


class ReleaseWatcher:
    def __init__(self, catalog: Catalog, dispatcher: Dispatcher) -> None:
        self._catalog, self._dispatcher = catalog, dispatcher
        self._executor = BoundedExecutor("releases", dispatcher.settings)
        self._refused = 0
        self._pause, self._again = POLL_SECONDS, 0.0

    async def run(self) -> None:
        try:
            while True:
                await asyncio.sleep(POLL_SECONDS)
                await self._poll()
        finally:
            self._executor.close(wait=False)

    async def _poll(self) -> None:
        number, dispatcher = _UNREADABLE, self._dispatcher
        try:
            current = await self._executor.run(self._catalog.current)
            if (number := current.release) == self._refused and monotonic() < self._again:
                return
            if not dispatcher.served.matches(current):
                old = dispatcher.served.number
                dispatcher.switch(await self._executor.run(self._load, number))
                dispatcher.metrics.swaps.inc()
                log.info("Switched from release %d to release %d.", old, number)
        except Exception as error:  # whatever is wrong with a release, the old one serves on
            if getattr(error, "code", None) not in _STORES_OWN:
                self._refuse(number, error)
        else:
            self._refused = 0
        dispatcher.metrics.refused.set(bool(self._refused))

    def _load(self, number: int) -> LoadedRelease:
        dispatcher = self._dispatcher
        served = LoadedRelease.load(
            self._catalog.fetch(number), dispatcher.replica.view, dispatcher.settings
        )
        if served.number != number:
            raise FewhopError(f"Its manifest is that of release {served.number}.", "damaged")
        return served

    def _refuse(self, number: int, error: Exception) -> None:
        """It is tried again, ever more rarely, since its files may still be on their way."""
        if number != self._refused:
            self._refused, self._pause = number, POLL_SECONDS
            log.error(
                "%s is refused, and release %d keeps serving. %s",
                "The current release" if number == _UNREADABLE else f"Release {number}",
                self._dispatcher.served.number,
                error,
                exc_info=not isinstance(error, FewhopError),
            )
        self._again, self._pause = monotonic() + self._pause, min(2 * self._pause, _LONGEST_PAUSE)

"""The background threads of a replica: one follows the store, and one keeps the overlay small."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from fewhop.core.errors import FewhopError
from fewhop.core.replica.compaction import compact_now, is_due
from fewhop.core.replica.replica import Replica

log = logging.getLogger(__name__)
CHECK_SECONDS = 0.25
"""This often the store's head is read, and the need for a compaction is weighed."""
RETRY_SECONDS = 5.0


class Follower:
    """Keeps a replica in step with its store, from when it is made until `stop`."""

    def __init__(self, replica: Replica, compact_after: int | None = 0) -> None:
        """It compacts the store after `compact_after` changes.

        With 0 it never does, and with None it goes by the size of the changes.
        """
        self._replica = replica
        self._compact_after = compact_after
        self._last_sync = 0.0
        self._stopped = threading.Event()
        self._threads = [
            self._start("fewhop-follow", self._follow),
            self._start("fewhop-upkeep", self._upkeep),
        ]

    def stop(self) -> None:
        """End both threads, and make a last attempt at any rescue that is not saved yet."""
        self._stopped.set()
        for thread in self._threads:
            if thread is not threading.current_thread():
                thread.join()
        self._replica.rescue.retry(last=True)

    def _start(self, name: str, step: Callable[[], float]) -> threading.Thread:
        """Repeat `step` on a new thread. It returns the seconds to pause before its next call."""

        def repeat() -> None:
            pause = 0.0
            while not self._stopped.wait(pause):
                try:
                    pause = step()
                except Exception:  # A thread that died would leave the replica stale for good.
                    log.exception("Unexpected error in %s.", name)
                    pause = RETRY_SECONDS

        thread = threading.Thread(target=repeat, name=name, daemon=True)
        thread.start()
        return thread

    def _follow(self) -> float:
        """Wait a moment for new changes, and apply them."""
        replica = self._replica
        try:
            # The changes alone would not show a flush, a restore or a compaction. The head does.
            if replica.health.problem or time.monotonic() - self._last_sync >= CHECK_SECONDS:
                replica.sync()
                self._last_sync = time.monotonic()
            entries = replica.store.changes(after=replica.view.version, wait=CHECK_SECONDS)
            if entries and not replica.offer(entries):
                replica.sync()
        except FewhopError as error:
            if error.code != "overloaded":
                replica.report(error)
            return 1.0 if replica.health.state == "unusable" else 0.1
        return 0

    def _upkeep(self) -> float:
        """Take up a newer snapshot, or write one if that is due or the store's is incomplete."""
        replica = self._replica
        replica.rescue.retry()
        head = replica.head
        if head is None or replica.health.problem:
            return CHECK_SECONDS
        with suppress(FewhopError):  # The other thread reports a store that is away.
            replica.rescue.watch_releases(replica.now.epoch)
        due = is_due(replica.replay, self._compact_after)
        replica.health.note_compaction(due=due, snapshot_key=replica.replay.snapshot_key)
        try:
            if not head.whole:
                log.error("Changes or chunks are missing from %s.", replica.store.name)
                # A new snapshot makes the store whole again.
                if self._compact_after == 0 or not self._compact():
                    return RETRY_SECONDS
            elif head.snapshot.key != replica.replay.snapshot_key:
                replica.rebase()
            elif due:
                self._compact()
        except FewhopError as error:
            log.warning("The overlay cannot be folded away for now: %s", error)
            return RETRY_SECONDS
        return CHECK_SECONDS

    def _compact(self) -> bool:
        """Compact the store. Returns False if another process is at it, or got further."""
        replica = self._replica
        version = replica.view.version
        compacted = compact_now(replica, force=False)
        if compacted:
            log.info("Compacted %s at graph version %d.", replica.store.name, version)
        replica.sync()
        return compacted

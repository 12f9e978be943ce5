"""The background threads of a replica: one follows the store, and one keeps the overlay small."""

import logging
import threading
import time
from collections.abc import Callable

from fewhop.core.errors import FewhopError
from fewhop.core.replica.compaction import compact_now, is_due
from fewhop.core.replica.replica import Replica

log = logging.getLogger(__name__)
CHECK_SECONDS = 0.25
RETRY_SECONDS = 5.0


class Follower:
    def __init__(self, replica: Replica, compact_after: int | None = 0) -> None:
        """Compacts after that many changes: never if 0, and by the size of the log if None."""
        self._replica, self._compact_after = replica, compact_after
        self._checked = 0.0
        self._stopped = threading.Event()
        self._threads = [
            threading.Thread(target=self._repeat, args=(step,), name=name, daemon=True)
            for name, step in (("fewhop-follow", self._follow), ("fewhop-upkeep", self._upkeep))
        ]
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        self._stopped.set()
        for thread in self._threads:
            if thread is not threading.current_thread():
                thread.join()
        self._replica.rescue.retry(last=True)

    def _repeat(self, step: Callable[[], float]) -> None:
        pause = 0.0
        while not self._stopped.wait(pause):
            try:
                pause = step()
            except Exception:  # a thread that died would leave the replica stale for good
                log.exception("Unexpected error in %s.", threading.current_thread().name)
                pause = RETRY_SECONDS

    def _follow(self) -> float:
        replica = self._replica
        try:
            # The stream alone would not show a flush, a restore or a compaction.
            if replica.health.problem or time.monotonic() - self._checked >= CHECK_SECONDS:
                replica.sync()
                self._checked = time.monotonic()
            entries = replica.store.changes(replica.view.version, CHECK_SECONDS)
            if entries and not replica.offer(entries):
                replica.sync()
        except FewhopError as error:
            if error.code != "overloaded":
                replica.report(error)
            return 1.0 if replica.health.state == "unusable" else 0.1
        return 0

    def _upkeep(self) -> float:
        replica = self._replica
        replica.rescue.retry()
        head = replica.head
        if head is None or replica.health.problem:
            return CHECK_SECONDS
        due = is_due(replica.replay, self._compact_after)
        replica.health.note_compaction(due=due, snapshot_key=replica.replay.snapshot_key)
        try:
            if head.whole and head.snapshot.key != replica.replay.snapshot_key:
                replica.rebase()
            elif not head.whole:
                log.error("Changes or chunks are missing from %s.", replica.store.name)
                if self._compact_after == 0 or not self._compact():  # which makes it whole again
                    return RETRY_SECONDS
            elif due:
                self._compact()
        except FewhopError as error:
            log.warning("The overlay cannot be folded away for now: %s", error)
            return RETRY_SECONDS
        return CHECK_SECONDS

    def _compact(self) -> bool:
        replica, version = self._replica, self._replica.view.version
        if done := compact_now(replica, force=False):
            log.info("Compacted %s at graph version %d.", replica.store.name, version)
        replica.sync()
        return done

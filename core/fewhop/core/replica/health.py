"""How a replica stands with its store, for logs, metrics and writers."""

import logging
import time
from dataclasses import dataclass, field
from typing import NamedTuple

from fewhop.core.errors import FewhopError
from fewhop.core.replica.replay import Moment

log = logging.getLogger(__name__)
STATES = ("ok", "away", "empty", "read_only", "unusable")
_USUAL_SECONDS = 1.0
"""A replica that was at the head less than this long ago does not count as lagging."""


class _Due(NamedTuple):
    """A snapshot that is due to be replaced, and since when."""

    snapshot_key: str
    since: float


@dataclass
class Health:
    """A replica's standing with its store. It logs each problem once, when that begins and ends."""

    store_name: str
    writable: bool
    """Whether the store is meant to take writes at all."""
    problem: FewhopError | None = None
    """Why the replica cannot follow the store just now."""
    refusing: bool = False
    """Whether the last write failed, though the store can be read."""
    reloads: int = 0
    """How often the replica had to start again from the store's snapshot."""
    resets: int = 0
    """How often the store came back with another history than the replica had."""
    _refused_key: str | None = None
    _due: _Due | None = None
    _last_at_head: float = field(default_factory=time.monotonic)

    @property
    def state(self) -> str:
        """One of STATES, as /readyz and the metrics show it."""
        if not self.writable and (self.problem is None or self.problem.code == "store_empty"):
            return "read_only"
        if self.problem is None:
            return "read_only" if self.refusing else "ok"
        return {"store_away": "away", "store_empty": "empty"}.get(self.problem.code, "unusable")

    @property
    def up(self) -> bool:
        """Whether the store does all that it is meant to."""
        return self.state == ("ok" if self.writable else "read_only")

    @property
    def lag_seconds(self) -> float:
        """How long ago the replica was last known to be at the head, or 0 if all is as usual."""
        if self.up and not self.writable:
            return 0.0
        seconds = time.monotonic() - self._last_at_head
        return seconds if self.problem or seconds > _USUAL_SECONDS else 0.0

    @property
    def compaction_overdue_seconds(self) -> float:
        """How long a compaction has been due without a new snapshot coming of it, or 0."""
        due = self._due
        return time.monotonic() - due.since if due else 0.0

    def note_compaction(self, *, due: bool, snapshot_key: str) -> None:
        """Record whether a compaction is due, for the snapshot that the replica is on."""
        if not due:
            self._due = None
        elif not self._due or self._due.snapshot_key != snapshot_key:
            self._due = _Due(snapshot_key, since=time.monotonic())

    def fail(self, problem: FewhopError) -> bool:
        """Note a problem, and return whether it is a new one."""
        new = self.problem is None or self.problem.code != problem.code
        # A copy has no traceback, whose frames would keep old views in memory.
        self.problem = FewhopError(str(problem), problem.code)
        if new:
            log.error("Predictions go on from the replica, and writes are refused. %s", problem)
        return new

    def recover(self) -> None:
        """Note that the replica has just caught up with the store."""
        if self.problem:
            self.refusing = False  # What failed while it was away says nothing of it now.
            log.info("Following %s.", self.store_name)
        self.problem = None
        self._last_at_head = time.monotonic()

    def refused(self, error: FewhopError, key: str | None) -> None:
        """Note that the store failed to take the change with this idempotency key."""
        if not (self.refusing or self.problem):
            log.error("%s", error)
        self.refusing, self._refused_key = True, key

    def written(self, repeated_key: str | None = None) -> None:
        """Note that the store took a change, or had the one with `repeated_key` already.

        A repeat writes nothing, so it only counts if it shows that what failed is stored.
        """
        if self.refusing and repeated_key in (None, self._refused_key):
            self.refusing = False
            log.info("%s takes writes again.", self.store_name)

    def reset(self, old: Moment, new: Moment) -> None:
        """Note that the store no longer has the history that led to `old`."""
        self.resets += 1
        log.error(
            "%s no longer has the history that this replica followed to graph version %d of epoch "
            "%s. It was restored, filled again, or lost changes. "
            "Reloaded at version %d of epoch %s.",
            self.store_name,
            old.position.version,
            old.epoch,
            new.position.version,
            new.epoch,
        )

"""How a replica stands with its store, for logs, metrics and writers."""

import logging
import time
from dataclasses import dataclass, field

from fewhop.core.errors import FewhopError
from fewhop.core.replica.replay import Moment

log = logging.getLogger(__name__)
STATES = ("ok", "away", "empty", "read_only", "unusable")
_USUAL_SECONDS = 1.0


@dataclass
class Health:
    store_name: str
    writable: bool
    problem: FewhopError | None = None
    refusing: bool = False
    """Whether the last write failed, though the store can be read."""
    reloads: int = 0
    resets: int = 0
    """How often the store came back with another history than the replica had."""
    _refused_key: str | None = None
    _due: tuple[str, float] | None = None
    """The key of a snapshot that is due to be replaced, and since when."""
    _confirmed: float = field(default_factory=time.monotonic)

    @property
    def state(self) -> str:
        if not self.writable and (self.problem is None or self.problem.code == "store_empty"):
            return "read_only"
        if self.problem is None:
            return "read_only" if self.refusing else "ok"
        return {"store_away": "away", "store_empty": "empty"}.get(self.problem.code, "unusable")

    @property
    def up(self) -> bool:
        return self.state == ("ok" if self.writable else "read_only")

    @property
    def lag_seconds(self) -> float:
        """Since the replica was last known to be at the head. 0 while that is checked as usual."""
        seconds = time.monotonic() - self._confirmed
        behind = self.problem or seconds > _USUAL_SECONDS
        return seconds if behind and (self.writable or not self.up) else 0.0

    @property
    def compaction_overdue_seconds(self) -> float:
        """How long a compaction has been due without a new snapshot coming of it, or 0."""
        due = self._due
        return time.monotonic() - due[1] if due else 0.0

    def note_compaction(self, *, due: bool, snapshot_key: str) -> None:
        """Record whether a compaction is due, for the snapshot that the replica is on."""
        if not due:
            self._due = None
        elif not self._due or self._due[0] != snapshot_key:
            self._due = snapshot_key, time.monotonic()

    def fail(self, problem: FewhopError) -> bool:
        """Note a problem, and return whether it is a new one."""
        new = self.problem is None or self.problem.code != problem.code
        self.problem = FewhopError(str(problem), problem.code)  # not its frames, which hold views
        if new:
            log.error("Predictions go on from the replica, and writes are refused. %s", problem)
        return new

    def recover(self) -> None:
        if self.problem:
            self.refusing = False  # what failed while it was away says nothing of it now
            log.info("Following %s.", self.store_name)
        self.problem, self._confirmed = None, time.monotonic()

    def refused(self, error: FewhopError, key: str | None) -> None:
        if not (self.refusing or self.problem):
            log.error("%s", error)
        self.refusing, self._refused_key = True, key

    def written(self, repeated_key: str | None = None) -> None:
        """A repeat writes nothing, so it only counts if it shows that what failed is stored."""
        if self.refusing and repeated_key in (None, self._refused_key):
            self.refusing = False
            log.info("%s takes writes again.", self.store_name)

    def reset(self, old: Moment, new: Moment) -> None:
        self.resets += 1
        log.error(
            "%s no longer has the history that this replica followed to graph version %d of epoch "
            "%s. It was restored, filled again, or lost changes. "
            "Reloaded at version %d of epoch %s.",
            *(self.store_name, old.position.version, old.epoch, new.position.version, new.epoch),
        )

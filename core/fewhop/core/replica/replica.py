"""A replica: the graph as this process knows it, kept in step with the store."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from fewhop.core.errors import FewhopError
from fewhop.core.files import damaged
from fewhop.core.graph.snapshot_file import read_snapshot
from fewhop.core.graph.view import GraphView
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.opening import graph_id_of
from fewhop.core.replica.health import Health
from fewhop.core.replica.replay import Moment, Replay
from fewhop.core.replica.rescue import Rescue
from fewhop.core.replica.snapshots import fetch
from fewhop.core.stores.base import Entry, Head, Position, Store, head_of

log = logging.getLogger(__name__)
LOCK_SECONDS = 10
WAIT_SECONDS = 2
"""How long a request waits for its `min_graph_version`."""


class Replica:
    """Reading `now` takes no lock and never touches the store."""

    def __init__(self, folder: ModelFolder, store: Store, keep_changes: bool = False) -> None:
        """Load what the store holds, or the folder's first graph, with no epoch, if it is empty."""
        self.folder, self.store, self.graph_id = folder, store, graph_id_of(folder, store)
        self._keep_changes = keep_changes
        self.health = Health(store.name, store.writable)
        self.listeners: list[Callable[[], None]] = []
        """Called, on any thread, after `now` may have moved."""
        self.writing = threading.Lock()
        """Held by a writer, so that none waits for the store's turn while it blocks another."""
        self._lock = threading.Lock()
        self.rescue = Rescue(folder, self.graph_id)
        self.head = head_of(store, self.graph_id)
        """As last seen."""
        if self.head:
            self.replay = self._load(self.head)
        elif not folder.exists:
            raise self._empty()
        else:
            first = read_snapshot(folder.snapshot_path)
            self.replay = Replay(first, "", "", Position(0, ""), keep_changes)
            self.health.problem = self._empty()

    @property
    def now(self) -> Moment:
        return self.replay.now

    @property
    def view(self) -> GraphView:
        return self.replay.now.view

    def view_from(self, version: int) -> GraphView:
        """The present view, for a request that has waited for `version` as long as it may."""
        if (view := self.view).version < version:
            raise FewhopError(
                f"min_graph_version is {version}, but after {WAIT_SECONDS} seconds this replica is "
                f"at {view.version}. Try again, or check that the version came from this store.",
                "version_not_reached",
            )
        return view

    @contextmanager
    def at_head(self) -> Iterator[Replay]:
        """Catch up with the store, and keep the other threads from advancing meanwhile."""
        with self.as_it_stands():
            try:
                self._catch_up()
            except FewhopError as error:
                self.report(error)
                raise
            yield self.replay

    def sync(self) -> None:
        with self.at_head():
            pass

    def offer(self, entries: list[Entry]) -> bool:
        """Apply entries that were read without the lock. False if they do not follow on."""
        with self.as_it_stands():
            try:
                return self.replay.follow(entries)
            except FewhopError:  # catching up meets it again, and may get past it
                return False

    def rebase(self) -> None:
        """Move to the store's newest snapshot, and so shed the overlay. Writes go on meanwhile."""
        if not (head := head_of(self.store, self.graph_id)):
            return
        fresh = self._load(head)
        with self.at_head():
            if self.head and fresh.reach(self.store, self.head):
                self.replay = fresh

    def report(self, problem: FewhopError) -> None:
        if self.health.fail(problem) and problem.code != "store_away":
            self.rescue.keep(self.now)

    @contextmanager
    def as_it_stands(self) -> Iterator[Replay]:
        """`at_head`, without catching up."""
        if not self._lock.acquire(timeout=LOCK_SECONDS):
            raise FewhopError("The replica is busy with other changes.", "overloaded")
        try:
            yield self.replay
        finally:
            self._lock.release()
            for listener in self.listeners:
                listener()

    def _catch_up(self) -> None:
        head = self.head = head_of(self.store, self.graph_id)
        if head is None:
            raise self._empty()
        if not self._reach(head):
            fresh, old = self._load(head), self.now
            compacted = fresh.now.view.snapshot.version > old.position.version
            if old.epoch and not (compacted and fresh.now.epoch == old.epoch):
                self.health.reset(old, fresh.now)
                self.rescue.keep(old)
            elif old.epoch:
                log.warning(
                    "%s was compacted past this replica's version %d, so it was loaded afresh. "
                    "Whether it still had the changes up to there could not be checked.",
                    *(self.store.name, old.position.version),
                )
            self.replay = fresh
            self.health.reloads += 1
        self.health.recover()

    def _reach(self, head: Head) -> bool:
        try:
            return self.replay.reach(self.store, head)
        except FewhopError as error:
            if error.code != "damaged" or head.snapshot.key == self.replay.snapshot_key:
                raise
        # The newer snapshot may have dropped categories, and so have room for one that this lacks.
        self.replay = self._load(head)
        return True

    def _load(self, head: Head) -> Replay:
        while True:
            if head.whole and (snapshot := fetch(self.store, head, self.folder)):
                key, start = head.snapshot.key, head.snapshot.position
                replay = Replay(snapshot, key, head.epoch, start, self._keep_changes)
                if replay.reach(self.store, head):
                    return replay
            latest = head_of(self.store, self.graph_id)
            if latest is None:
                raise self._empty()
            if (latest.epoch, latest.snapshot) == (head.epoch, head.snapshot) and (
                head.whole or not latest.whole
            ):
                raise damaged(self.store.name, "changes or chunks are missing from it")
            head = latest  # it was compacted or replaced meanwhile

    def _empty(self) -> FewhopError:
        return FewhopError(
            f"{self.store.name} is empty. Fill it from a backup with: fewhop graph restore",
            "store_empty",
        )

"""A replica: the graph as this process knows it, kept in step with the store.

It loads the store's snapshot, and replays the changes that came after it. Requests read the result
from memory, so the store is never on their path. `Follower` keeps a replica up to date, and
`writes.write` sends a change through one.
"""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from fewhop.core.errors import FewhopError
from fewhop.core.graph.snapshot_file import read_snapshot
from fewhop.core.graph.view import GraphView
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.opening import graph_id_of
from fewhop.core.replica.health import Health
from fewhop.core.replica.preparation import Preparations, Prepare, attempt
from fewhop.core.replica.replay import Moment, Replay
from fewhop.core.replica.rescue import Rescue
from fewhop.core.replica.snapshots import fetch
from fewhop.core.stores.base import Entry, Head, Position, Store, head_of, incomplete

log = logging.getLogger(__name__)
LOCK_SECONDS = 10
"""A thread waits this long for its turn to advance the replica."""
WAIT_SECONDS = 2
"""A request waits this long for its `min_graph_version`."""


class Replica:
    """One process's copy of the live graph.

    Any thread may read `view` or `now`, which takes no lock and never touches the store. One
    thread at a time may advance it, inside `at_head` or `as_it_stands`.
    """

    head: Head | None
    """The store's state when it was last read, or None if it was empty."""
    listeners: list[Callable[[], None]]
    """These are called, on any thread, whenever the replica may have advanced."""
    write_listeners: list[Callable[[GraphView, GraphView], None]]
    """These get the view before and the view after each change that this replica itself stores."""
    writing: threading.Lock
    """A writer takes this first, so that none waits for the store's turn while blocking another."""

    def __init__(self, folder: ModelFolder, store: Store, keep_changes: bool = False) -> None:
        """Load what the store holds, or the folder's first graph if the store is empty.

        With `keep_changes`, the changes since the snapshot stay in memory for a decision log.
        """
        self.folder = folder
        self.store = store
        self.graph_id = graph_id_of(folder, store)
        self.health = Health(store.name, store.writable)
        self.rescue = Rescue(folder, store, self.graph_id)
        self.listeners = []
        self.write_listeners = []
        self.writing = threading.Lock()
        self._advancing = threading.Lock()
        self._keep_changes = keep_changes
        self._preparations = Preparations()
        self.head = head_of(store, self.graph_id)
        if self.head:
            self.replay = self._load(self.head)
        elif folder.exists:
            self.replay = self._load_first_graph().prepared(self._preparations)
            self.health.problem = self._store_is_empty()
        else:
            raise self._store_is_empty()

    @property
    def now(self) -> Moment:
        """The present view, with its place in the store's history."""
        return self.replay.now

    @property
    def view(self) -> GraphView:
        """The graph as it stands. A request takes this once, and keeps it to its end."""
        return self.replay.now.view

    def view_from(self, version: int) -> GraphView:
        """Return the present view, or raise if it is still older than graph version `version`.

        The caller has waited for that version already, for up to WAIT_SECONDS.
        """
        view = self.view
        if view.version < version:
            raise FewhopError(
                f"min_graph_version is {version}, but after {WAIT_SECONDS} seconds this replica is "
                f"at {view.version}. Try again, or check that the version came from this store.",
                "version_not_reached",
            )
        return view

    def keep_prepared(self, task: str, prepare: Prepare) -> None:
        """Call `prepare` on the present view, and on each later one before it is published.

        It takes the place of any that the task had. Writes go on during the first, long call.
        """
        while True:
            attempt(prepare, view := self.view)
            with self._advancing:
                if self.view.snapshot is view.snapshot:
                    attempt(prepare, self.view)
                    self._preparations.set(task, prepare)
                    return

    @contextmanager
    def as_it_stands(self) -> Iterator[Replay]:
        """Keep the other threads from advancing the replica, and yield what advances it."""
        if not self._advancing.acquire(timeout=LOCK_SECONDS):
            raise FewhopError("The replica is busy with other changes.", "overloaded")
        try:
            yield self.replay
        finally:
            self._advancing.release()
            for listener in self.listeners:
                listener()

    @contextmanager
    def at_head(self) -> Iterator[Replay]:
        """Do as `as_it_stands` does, but first catch up with the store."""
        with self.as_it_stands():
            try:
                self._catch_up()
            except FewhopError as error:
                self.report(error)
                raise
            yield self.replay

    def sync(self) -> None:
        """Catch up with the store."""
        with self.at_head():
            pass

    def offer(self, entries: list[Entry]) -> bool:
        """Apply entries that were read without the lock. Returns False if they do not follow on."""
        with self.as_it_stands():
            try:
                return self.replay.follow(entries)
            except FewhopError:  # Catching up meets the same entry again, and may get past it.
                return False

    def rebase(self) -> None:
        """Move to the store's newest snapshot, and so shed the overlay. Writes go on meanwhile."""
        head = head_of(self.store, self.graph_id)
        if head is None:
            return
        fresh = self._load(head)
        with self.at_head():
            if self.head and fresh.reach(self.store, self.head):
                # It has been prepared, but another release may have been loaded since.
                self.replay = fresh.prepared(self._preparations)

    def report(self, problem: FewhopError) -> None:
        """Note a problem with the store, and rescue the graph if the store may have lost it."""
        is_new = self.health.fail(problem)
        if is_new and problem.code != "store_away":
            self.rescue.keep(self.now)

    def _catch_up(self) -> None:
        head = self.head = head_of(self.store, self.graph_id)
        if head is None:
            raise self._store_is_empty()
        if not self._advance_to(head):
            self._reload(head)
        self.health.recover()

    def _advance_to(self, head: Head) -> bool:
        """Apply the changes up to `head`. Returns False if none lead there from here."""
        try:
            return self.replay.reach(self.store, head)
        except FewhopError as error:
            if error.code != "damaged" or head.snapshot.key == self.replay.snapshot_key:
                raise
        # The newer snapshot may have dropped categories, and so have room for one that this lacks.
        self.replay = self._load(head)
        return True

    def _reload(self, head: Head) -> None:
        """Start again from the store's snapshot, and rescue any history that the store has lost."""
        fresh, old = self._load(head), self.now
        followed_a_store = bool(old.epoch)
        was_left_behind = (
            fresh.now.epoch == old.epoch and fresh.now.view.snapshot.version > old.position.version
        )
        if was_left_behind:
            log.warning(
                "%s was compacted past this replica's version %d, so it was loaded afresh. "
                "Whether it still had the changes up to there could not be checked.",
                self.store.name,
                old.position.version,
            )
        elif followed_a_store:
            self.health.reset(old, fresh.now)
            self.rescue.keep(old)
        self.replay = fresh
        self.health.reloads += 1

    def _load(self, head: Head) -> Replay:
        """Fetch the snapshot of `head`, and replay the changes after it.

        If the store is compacted or replaced meanwhile, this starts again from its new head.
        """
        while True:
            snapshot = fetch(self.store, head, self.folder) if head.whole else None
            if snapshot is not None:
                stored = head.snapshot
                replay = Replay(
                    snapshot, stored.key, head.epoch, stored.position, keep=self._keep_changes
                )
                if replay.reach(self.store, head):
                    return replay.prepared(self._preparations)
            latest = head_of(self.store, self.graph_id)
            if latest is None:
                raise self._store_is_empty()
            was_replaced = latest.epoch != head.epoch or latest.snapshot != head.snapshot
            was_mended = latest.whole and not head.whole
            if not (was_replaced or was_mended):
                raise incomplete(self.store)
            head = latest

    def _load_first_graph(self) -> Replay:
        """Load the folder's own snapshot. It is in no store, so it has no key, epoch or chain."""
        snapshot = read_snapshot(self.folder.snapshot_path)
        return Replay(snapshot, key="", epoch="", position=Position(0, ""), keep=self._keep_changes)

    def _store_is_empty(self) -> FewhopError:
        return FewhopError(
            f"{self.store.name} is empty. Fill it from a backup with: fewhop graph restore",
            "store_empty",
        )

"""Saves what a store has lost, of which this process may hold the last copy.

A rescue has the form of a backup: a snapshot of the graph, with the store's releases beside it.
"""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from fewhop.core.errors import FewhopError
from fewhop.core.files import create_private_folder
from fewhop.core.graph.snapshot_file import write_snapshot
from fewhop.core.releases.backup import SavedRelease, releases_beside, write_releases
from fewhop.core.releases.bundle import files_of, packed
from fewhop.core.releases.cache import ReleaseCache
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.registry import Index, ReleaseRegistry
from fewhop.core.releases.release import Release
from fewhop.core.releases.tasks import of_task
from fewhop.core.replica.replay import Moment
from fewhop.core.stores.base import Position, Store

log = logging.getLogger(__name__)
RESCUED = "rescued"
"""The folder in the cache. The name of each file there begins with the id of its graph."""
_RELEASES_LOST = "The releases could not be saved beside the graph. %s"


@dataclass(frozen=True)
class _Lost:
    """What a store held when this process last saw it whole."""

    moment: Moment
    index: Index | None
    """The store's index of releases. A model folder's own store has none."""


class Rescue:
    """Writes one replica's rescues. What cannot be saved stays in memory until it can."""

    def __init__(self, folder: ModelFolder, store: Store, graph_id: str) -> None:
        self._folder, self._store, self._graph_id = folder, store, graph_id
        self._index: Index | None = None
        self._index_as_stored: bytes | None = None
        self._last_kept: Position | None = None
        self._unsaved: list[_Lost] = []
        self._next_retry = 0.0
        self._lock = threading.Lock()

    def watch_releases(self, epoch: str) -> None:
        """Note the store's releases, and see that this machine has a copy of the current ones.

        Call it often, with the replica's epoch. Once the store has lost them, it is too late.
        """
        stored = self._store.index()
        if stored is None or stored == self._index_as_stored:
            return
        # A store that was emptied and filled again has releases that are not this replica's.
        head = self._store.head()
        if head is None or head.epoch != epoch:
            return
        with _unless_unreadable():
            self._index = self._with_copies(Index.parse(stored, self._store.name))
        self._index_as_stored = stored

    def keep(self, moment: Moment) -> None:
        """Save the graph at `moment`, unless it is saved already or a new fill gives the same."""
        index = self._index
        tasks = index.tasks.values() if index else ()
        has_later_releases = any(len(task.releases) > 1 for task in tasks)
        if moment.position.version == 0 and not has_later_releases:
            return
        with self._lock:
            if moment.position != self._last_kept:
                self._last_kept = moment.position
                lost = _Lost(moment, index)
                if not self._try_to_save(lost, "It is tried again while this process runs."):
                    self._unsaved.append(lost)

    def retry(self, *, last: bool = False) -> None:
        """Try again to save what could not be saved, if that is due or is the `last` chance."""
        if self._unsaved and (last or time.monotonic() >= self._next_retry):
            outlook = "This process ends, so its copy is lost." if last else None
            with self._lock:
                self._unsaved = [
                    lost for lost in self._unsaved if not self._try_to_save(lost, outlook)
                ]

    def _with_copies(self, index: Index) -> Index:
        """Fetch each task's current release, and return the index of what can then be rescued."""
        # A release that cannot be had is not served either, so the one before it is rescued.
        before = self._index.tasks if self._index else {}
        tasks = {key: task for key, task in before.items() if key in index.tasks}
        for key, task in index.tasks.items():
            number, cache = task.current.release, self._cache(key)
            entry = task.get(number)
            with _unless_unreadable():
                if entry and not cache.find(number, entry.digest):
                    cache.download(ReleaseRegistry(self._store), number, entry)
                tasks[key] = task
        return index.model_copy(update={"tasks": tasks})

    def _cache(self, key: str) -> ReleaseCache:
        return ReleaseCache(self._folder.under(key), self._graph_id)

    def _try_to_save(self, lost: _Lost, outlook: str | None) -> bool:
        """Return whether it was saved. A failure is logged if `outlook` says what comes next."""
        start, position = time.monotonic(), lost.moment.position
        # Two histories of one epoch can end at the same version, and only the chain differs.
        name = f"{self._graph_id}-{lost.moment.epoch[:8]}-{position.chain[:16]}-{position.version}"
        path = self._folder.cache / RESCUED / f"{name}.snapshot"
        try:
            create_private_folder(path.parent)
            if lost.index:  # They go first, so that whoever finds the snapshot finds them too.
                self._save_releases(lost.index, releases_beside(path))
            write_snapshot(lost.moment.view.compacted(), self._graph_id, path)
        except (OSError, MemoryError) as error:
            if outlook:
                message = "Graph version %d could not be saved in %s: %s. %s"
                log.error(message, position.version, path.parent, error, outlook)
            # A large graph takes long to fail, and requests need the processor.
            self._next_retry = start + max(1, 10 * (time.monotonic() - start))
            return False
        log.warning("Graph version %d is saved as %s.", position.version, path)
        return True

    def _save_releases(self, index: Index, path: Path) -> None:
        """Save the releases of which this machine has a copy, of each task whose current it has."""
        copies: list[tuple[str, int, str, Release]] = []
        for key, task in index.tasks.items():
            found = {
                number: (key, number, entry.digest, release)
                for number, entry in task.entries()
                if (release := self._cache(key).find(number, entry.digest))
            }
            if task.current.release in found:
                copies += found.values()
            else:
                lost = f"Release {task.current.release}{of_task(key)} is no longer on this machine."
                log.error(_RELEASES_LOST, lost)
        saved = (
            SavedRelease(key, number, digest, packed(files_of(release)))
            for key, number, digest, release in copies
        )
        try:
            if copies:
                write_releases(path, index, saved)
        except FewhopError as error:  # The graph is worth saving without them.
            log.error(_RELEASES_LOST, error)


@contextmanager
def _unless_unreadable() -> Iterator[None]:
    """Pass over what is damaged in the store, but not over a store that is away."""
    try:
        yield
    except FewhopError as error:
        if error.code == "store_away":
            raise

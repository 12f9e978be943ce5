"""The releases of a task, in the model folder and the store, and which of them is current."""

import logging
import shutil
import tempfile
from collections.abc import Callable
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path
from typing import Self, TypeAlias

from fewhop.core.errors import FewhopError, listed
from fewhop.core.releases.bundle import digest_of, verified
from fewhop.core.releases.cache import ReleaseCache
from fewhop.core.releases.current import Current
from fewhop.core.releases.folder import ModelFolder, Writer
from fewhop.core.releases.graph_releases import GraphReleases, no_release
from fewhop.core.releases.known_stores import known_stores
from fewhop.core.releases.opening import (
    check_filled,
    no_store_reached,
    open_store,
    store_url,
)
from fewhop.core.releases.registry import ReleaseRegistry, StoredRelease, TaskIndex
from fewhop.core.releases.release import Release
from fewhop.core.releases.tasks import FIRST, task_needed, unknown_task
from fewhop.core.stores.base import Store

log = logging.getLogger(__name__)
Loader: TypeAlias = Callable[[Release], object]
"""Such a function tries a release out, and raises if a server could not serve it."""


class Catalog:
    """Finds, adds, promotes and rolls back the releases of one task, wherever they are kept.

    Any thread may call it. Every method can raise FewhopError.
    """

    def __init__(
        self,
        folder: ModelFolder,
        store: Store | None,
        load: Loader | None = None,
        task: str | None = None,
    ) -> None:
        """With `load`, a release becomes current only once that has accepted it.

        `task` may be left out where only one has releases. Otherwise whatever needs a task raises.
        """
        self.store = store
        self.all = GraphReleases(folder, store)
        """The releases of every task."""
        self._load, self._task = load, task
        self._registry = self.all.registry
        self._has_warned = False

    @classmethod
    def open(
        cls,
        folder: ModelFolder,
        url: str | None,
        load: Loader | None = None,
        task: str | None = None,
    ) -> Self:
        """Open the releases that servers use. With no `url`, the folder says where they are."""
        url = store_url(folder, url)
        return cls(folder, open_store(url, folder) if url else None, load, task)

    def for_task(self, task: str) -> Self:
        """Return the catalog of another task, on the same connection."""
        other = type(self)(self.all.folder, self.store, self._load, task)
        other.all = self.all
        return other

    def or_default(self) -> Self:
        """Return this catalog, or the default task's where it was given none of several tasks."""
        if self._task is None and len(self.all.task_keys()) > 1 and (task := self.all.default()):
            return self.for_task(task)
        return self

    def close(self) -> None:
        """Close the connection to the store."""
        if self.store:
            self.store.close()

    # Its task

    @cached_property
    def folder(self) -> ModelFolder:
        """The model folder, as it holds this task's releases."""
        if self._task is not None:
            return self.all.folder.under(self.all.key(self._task))
        keys = self.all.task_keys()
        if len(keys) > 1:
            raise task_needed(self.all.tasks())
        return self.all.folder.under(keys[0] if keys else FIRST)

    @property
    def task(self) -> str:
        """The name of its task."""
        return self.all.name(self.folder.key)

    @property
    def has_releases(self) -> bool:
        """Whether its task has a release, in the store or the folder."""
        return self.folder.key in self.all.task_keys()

    # Reading

    def current(self) -> Current:
        """Return which release is current, with its digest. It costs one small read."""
        if index := self._index():
            return index.with_digest()
        if self._task is not None and not self.has_releases:
            raise unknown_task(self._task, self.all.tasks())
        return self.folder.state_with_digest()

    def current_release(self) -> Release:
        """Return the release that servers use.

        Promotions in a store do not reach the folder. So the folder's current release cannot stand
        in for those that a store has lost.
        """
        store = self.store
        is_known = store is not None and store.name in known_stores(self.all.folder).names
        if store and is_known and self.all.index() is None and store.head():
            raise no_release(store)
        return self.fetch(self.current().release)

    def numbers(self) -> list[int]:
        """Return the numbers of the releases in the store or the folder, in order."""
        return sorted({*self.stored_numbers(), *self.folder.numbers()})

    def stored_numbers(self) -> list[int]:
        """Return the numbers of the releases in the store, in order."""
        index = self._index()
        return index.numbers if index else []

    def fetch(self, number: int) -> Release:
        """Return the store's release of this number if it has one, and otherwise the folder's."""
        index = self._index()
        if self._registry is None or index is None:
            return self.folder.release(number)
        entry = index.get(number)
        if entry is None:
            if number in self.folder.numbers():
                return self.folder.release(number)
            raise FewhopError(
                f"Neither {self._registry.store.name} nor {self.folder.path} has a release "
                f"{number}. They have: {listed(map(str, self.numbers()))}."
            )
        # The folder's copy saves a download, unless it is missing, damaged or another release.
        with suppress(FewhopError):
            own = self.folder.release(number)
            if digest_of(own) == entry.digest:
                return verified(own)
            log.warning(
                "%s is not release %d of %s, which is used in its place.",
                own.path,
                number,
                self._registry.store.name,
            )
        return self._cache().download(self._registry, number, entry)

    def differs(self, number: int) -> bool:
        """Say whether the folder and the store each have a release of their own by this number."""
        index = self._index()
        entry = index.get(number) if index else None
        if entry:
            with suppress(FewhopError):
                return digest_of(self.folder.release(number)) != entry.digest
        return False

    # Adding releases

    def seed(self) -> bool:
        """Give the folder's current release to a store that has none. Returns whether it did."""
        return self.all.seed(self.folder.key)

    def add(self, write: Writer) -> int:
        """Add the next release, whole or not at all, and return its number.

        It is not promoted, but a task's first release becomes current.
        """
        registry = self._registry
        if registry is None:
            return self.folder.add(write)
        self._check_store_is_filled()
        self.seed()

        def reserve_number(last_in_folder: int) -> int:
            def reserved(index: TaskIndex) -> TaskIndex:
                return index.but(last=max(index.last, last_in_folder) + 1)

            return self._update(reserved).last if self._index() else last_in_folder + 1

        if self.folder.writable:
            number = self.folder.add(write, reserve_number)
            release = self.folder.release(number)
        else:
            number = reserve_number(max(self.folder.numbers(), default=0))
            release = self._write_to_cache(write, number)
        entry = registry.upload_release(release)
        current = Current(release=number, needs_name=self.folder.key != FIRST)
        first = TaskIndex(current=current, last=number, releases={})
        self.all.update(
            self.folder.key, lambda index: self._with_release(index or first, number, entry)
        )
        return number

    def reject(self, number: int) -> None:
        """Mark a release as one that a refresh did not promote. The folder keeps only a few."""

        def in_use() -> tuple[int, ...]:
            current = self.current()
            return (current.release, *current.previous)

        if self.folder.writable and (deleted := self.folder.reject(number, in_use)):
            numbers = listed(map(str, deleted))
            log.info("Deleted from %s, as rejected earlier: release %s.", self.folder.path, numbers)

    # Changing the current release

    def promote(
        self, number: int, *, by_hand: bool, expected: int | None = None, stored: bool = False
    ) -> None:
        """Make a release current, if it loads.

        Args:
            number: The release.
            by_hand: Whether a person asked. Only that ends a rollback's hold (code "held").
            expected: The release that must still be current (code "conflict").
            stored: Whether the store's release is meant, where the folder has another by this
                number (code "ambiguous_release").
        """
        self.warn_if_unserved()
        self._check_store_is_filled()
        if not stored and self.differs(number):
            raise self._ambiguous(number)
        self._switch(
            number, lambda current: current.promoted(number, by_hand=by_hand, expected=expected)
        )

    def rollback(self) -> int:
        """Go back to the release that was current before, and hold it. Returns its number."""
        self.warn_if_unserved()
        self._check_store_is_filled()
        seen = self.current()
        number = seen.rolled_back().release
        # Two people who react to one alarm must not go back twice.
        self._switch(number, lambda current: current.rolled_back(expected=seen.release))
        return number

    def warn_if_unserved(self) -> None:
        """Say, once, if a change of the current release would reach no store and so no server.

        Promoting and rolling back do so by themselves. Call it sooner to say this first.
        """
        if self.store or self._has_warned or not self.all.folder.exists:
            return
        with closing(open_store(None, self.folder)) as own:
            if own.head() is None:
                self._has_warned = True
                log.warning("%s", no_store_reached(self.folder))

    def _switch(self, number: int, move: Callable[[Current], Current]) -> None:
        """Make release `number` current. `move` makes the new record of the old one, or refuses."""
        move(self.current())  # A refusal need not wait for the release to load.
        self.folder.keep(number)
        release = verified(self.fetch(number))
        if self._load:
            self._load(release)
        if self._registry is None:
            self.folder.switch(move)
            return
        self.seed()
        entry = self._ensure_stored(self._registry, number, release)

        def switched(index: TaskIndex) -> TaskIndex:
            return self._with_release(index.but(current=move(index.current)), number, entry)

        self._update(switched)

    def _ensure_stored(
        self, registry: ReleaseRegistry, number: int, release: Release
    ) -> StoredRelease:
        """Upload a release, unless the store has a sound copy that other servers can fetch."""
        index = self._index()
        entry = index.get(number) if index else None
        if entry and entry.digest == digest_of(release) and registry.has(entry):
            return entry
        return registry.upload_release(release)

    # The store's index

    def _index(self) -> TaskIndex | None:
        """Return the task's part of the store's index, or None if only the folder has the task."""
        index = self.all.index()
        return index.tasks.get(self.folder.key) if index else None

    def _update(self, change: Callable[[TaskIndex], TaskIndex]) -> TaskIndex:
        """Change the task's part of the index, which must be there already."""

        def checked_change(index: TaskIndex | None) -> TaskIndex:
            if index is None:
                raise unknown_task(self.task, self.all.tasks())
            return change(index)

        return self.all.update(self.folder.key, checked_change)

    def _with_release(self, index: TaskIndex, number: int, entry: StoredRelease) -> TaskIndex:
        """Return `index` with the release in it, unless another release has that number."""
        existing = index.get(number)
        if existing and existing.digest != entry.digest:
            raise self._ambiguous(number)
        return index.adding(number, entry)

    def _check_store_is_filled(self) -> None:
        """Raise if the store has no graph, since a release there would reach no server."""
        if self.store:
            check_filled(self.all.folder, self.store, own=False)

    def _cache(self) -> ReleaseCache:
        return ReleaseCache(self.folder, self.all.graph_id)

    def _write_to_cache(self, write: Writer, number: int) -> Release:
        """Write a new release where the model folder is missing or read-only."""
        with tempfile.TemporaryDirectory(prefix="fewhop-") as scratch:
            path = Path(scratch) / "release"
            write(path, number, self.all.graph_id)
            digest = digest_of(Release.open(path))
            return self._cache().add(digest, lambda target: shutil.copytree(path, target))

    def _ambiguous(self, number: int) -> FewhopError:
        return FewhopError(
            f"Release {number} is one thing in {self.folder.path} and another in the store. Say "
            "which is meant: fewhop promote --from folder gives the folder's a new number, and "
            "--from store takes the store's.",
            "ambiguous_release",
        )

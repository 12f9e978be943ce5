"""The releases of a graph, in its model folder and its store, and which of them is current."""

import logging
import shutil
import tempfile
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Self, TypeAlias

from fewhop.core.errors import FewhopError, listed
from fewhop.core.releases.bundle import digest_of, files_of, packed, verified
from fewhop.core.releases.cache import ReleaseCache
from fewhop.core.releases.current import Current
from fewhop.core.releases.folder import ModelFolder, Writer
from fewhop.core.releases.known_stores import known_stores, remember_store
from fewhop.core.releases.opening import (
    check_filled,
    graph_id_of,
    known_as,
    no_store_reached,
    open_store,
    store_url,
)
from fewhop.core.releases.registry import Index, ReleaseRegistry, StoredRelease
from fewhop.core.releases.release import Release
from fewhop.core.stores.base import ReleaseStore, Store, head_of, wrong_graph

log = logging.getLogger(__name__)
Loader: TypeAlias = Callable[[Release], object]
"""Such a function tries a release out, and raises if a server could not serve it."""


class Catalog:
    """Finds, adds, promotes and rolls back releases, wherever they are kept.

    A store that a URL names holds the releases and says which is current, and the model folder may
    then be missing. With no `store`, and until the store has a release, the folder does both.

    Any thread may call it. Every method can raise FewhopError.
    """

    def __init__(
        self, folder: ModelFolder, store: Store | None, load: Loader | None = None
    ) -> None:
        """With `load`, a release becomes current only once that has accepted it."""
        self.folder = folder
        self.store = store
        self._load = load
        self._registry = ReleaseRegistry(store) if store else None
        self._graph_id = ""  # It is read with the first index.
        self._had_index = False
        self._has_warned = False

    @classmethod
    def open(cls, folder: ModelFolder, url: str | None, load: Loader | None = None) -> Self:
        """Open the releases that servers use. With no `url`, the folder says where they are."""
        url = store_url(folder, url)
        return cls(folder, open_store(url, folder) if url else None, load)

    def close(self) -> None:
        """Close the connection to the store."""
        if self.store:
            self.store.close()

    # Reading

    def current(self) -> Current:
        """Return which release is current, with its digest. It costs one small read."""
        index = self._index()
        if index is None:
            state = self.folder.state()
            return state.model_copy(update={"digest": self.folder.digest(state.release)})
        entry = index.get(index.current.release)
        return index.current.model_copy(update={"digest": entry.digest if entry else ""})

    def current_release(self) -> Release:
        """Return the release that servers use.

        Promotions in a store do not reach the folder. So the folder's current release cannot stand
        in for those that a store has lost.
        """
        store = self.store
        is_known = store is not None and store.name in known_stores(self.folder).names
        if store and is_known and self._index() is None and store.head():
            raise _no_release(store)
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
        if self._registry is None or self._index():
            return False
        current = self.folder.state()
        entry = _upload(self._registry, self.folder.release(current.release))
        first = Index(
            graph_id=self._graph_id,
            current=current,
            last=max(self.folder.numbers()),
            releases={str(current.release): entry},
        )
        # Another process may have seeded the store meanwhile, and its index then stays.
        stored = self._registry.update(lambda index: index or first)
        return self._checked(stored) is first

    def add(self, write: Writer) -> int:
        """Add the next release, whole or not at all, and return its number. It is not promoted."""
        registry = self._registry
        if registry is None:
            return self.folder.add(write)
        self._check_store_is_filled()
        self.seed()

        def reserve_number(last_in_folder: int) -> int:
            def reserved(index: Index) -> Index:
                return index.but(last=max(index.last, last_in_folder) + 1)

            return self._update(registry, reserved).last

        if self.folder.writable:
            number = self.folder.add(write, reserve_number)
            release = self.folder.release(number)
        else:
            number = reserve_number(max(self.folder.numbers(), default=0))
            release = self._write_to_cache(write, number)
        entry = _upload(registry, release)
        self._update(registry, lambda index: self._with_release(index, number, entry))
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
        if self.store or self._has_warned or not self.folder.exists:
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

        def switched(index: Index) -> Index:
            return self._with_release(index.but(current=move(index.current)), number, entry)

        self._update(self._registry, switched)

    def _ensure_stored(
        self, registry: ReleaseRegistry, number: int, release: Release
    ) -> StoredRelease:
        """Upload a release, unless the store has a sound copy that other servers can fetch."""
        index = self._index()
        entry = index.get(number) if index else None
        if entry and entry.digest == digest_of(release) and registry.has(entry):
            return entry
        return _upload(registry, release)

    # The store's index

    def _index(self) -> Index | None:
        """Return the store's index, or None where the folder says which release is current."""
        if self.store is None or self._registry is None:
            return None
        if not self._graph_id:
            graph_id = graph_id_of(self.folder, self.store)
            if head_of(self.store, graph_id) and self.store.index():
                remember_store(self.folder, known_as(self.store, own=False))
            self._graph_id = graph_id
        if index := self._registry.index():
            return self._checked(index)
        # A server must not take a flush for a return to the release in its folder.
        if self._had_index or not self.folder.exists:
            raise _no_release(self.store)
        return None

    def _checked(self, index: Index) -> Index:
        """Return `index`, if it is that of this graph."""
        if self.store and index.graph_id != self._graph_id:
            raise wrong_graph(self.store, index.graph_id, self._graph_id)
        self._had_index = True
        return index

    def _update(self, registry: ReleaseRegistry, change: Callable[[Index], Index]) -> Index:
        """Change an index that must be there already."""

        def checked_change(index: Index | None) -> Index:
            if index is None:
                raise _no_release(registry.store)
            return change(self._checked(index))

        return registry.update(checked_change)

    def _with_release(self, index: Index, number: int, entry: StoredRelease) -> Index:
        """Return `index` with the release in it, unless another release has that number."""
        existing = index.get(number)
        if existing and existing.digest != entry.digest:
            raise self._ambiguous(number)
        return index.adding(number, entry)

    def _check_store_is_filled(self) -> None:
        """Raise if the store has no graph, since a release there would reach no server."""
        if self.store:
            check_filled(self.folder, self.store, own=False)

    def _cache(self) -> ReleaseCache:
        return ReleaseCache(self.folder, self._graph_id)

    def _write_to_cache(self, write: Writer, number: int) -> Release:
        """Write a new release where the model folder is missing or read-only."""
        with tempfile.TemporaryDirectory(prefix="fewhop-") as scratch:
            path = Path(scratch) / "release"
            write(path, number, self._graph_id)
            digest = digest_of(Release.open(path))
            return self._cache().add(digest, lambda target: shutil.copytree(path, target))

    def _ambiguous(self, number: int) -> FewhopError:
        return FewhopError(
            f"Release {number} is one thing in {self.folder.path} and another in the store. Say "
            "which is meant: fewhop promote --from folder gives the folder's a new number, and "
            "--from store takes the store's.",
            "ambiguous_release",
        )


def _upload(registry: ReleaseRegistry, release: Release) -> StoredRelease:
    return registry.upload(packed(files_of(release)), digest_of(release))


def _no_release(store: ReleaseStore) -> FewhopError:
    return FewhopError(
        f"{store.name} holds no release, so no server can start on it. Give it one from a model "
        "folder with fewhop promote, or from a backup with fewhop graph restore --replace.",
        "no_release",
    )

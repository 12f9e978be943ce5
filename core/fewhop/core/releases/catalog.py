"""The releases of a graph, in its model folder and its store, and which of them is current."""

import logging
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from fewhop.core.errors import FewhopError, listed
from fewhop.core.files import damaged
from fewhop.core.releases.bundle import digest_of, files_of, packed, unpack, verified
from fewhop.core.releases.cache import copy_of
from fewhop.core.releases.current import Current
from fewhop.core.releases.folder import ModelFolder, Writer
from fewhop.core.releases.known_stores import known_stores, remember_store
from fewhop.core.releases.opening import check_filled, graph_id_of, known_as, open_store, store_url
from fewhop.core.releases.registry import Index, ReleaseRegistry, StoredRelease
from fewhop.core.releases.release import Release
from fewhop.core.stores.base import ReleaseStore, Store, head_of, wrong_graph

log = logging.getLogger(__name__)
Loader = Callable[[Release], object]
"""Raises for a release that cannot be served. Whoever promotes or rolls back gives one."""


class Catalog:
    """With a store, that says which release is current and what each number means, and the folder
    may be missing. Until the store has a release, and with no store, the folder says.

    Any thread may call it. Every method raises FewhopError.
    """

    def __init__(self, folder: ModelFolder, store: Store | None, load: Loader = id) -> None:
        self.folder, self.store, self._load = folder, store, load
        self._registry = store and ReleaseRegistry(store)
        self._graph_id = ""
        self._had_index = False

    @classmethod
    def open(cls, folder: ModelFolder, url: str | None, load: Loader = id) -> "Catalog":
        """Open the releases that servers use. `url` is the value of --store."""
        url = store_url(folder, url)
        return cls(folder, open_store(url, folder) if url else None, load)

    def close(self) -> None:
        if self.store:
            self.store.close()

    def current(self) -> Current:
        """One small read."""
        if not (index := self._index()):
            state = self.folder.state()
            return state.model_copy(update={"digest": self.folder.digest(state.release)})
        entry = index.get(index.current.release)
        return index.current.model_copy(update={"digest": entry.digest if entry else ""})

    def current_release(self) -> Release:
        """Return the release that servers use.

        Promotions in a store do not reach the folder. So the folder's current release cannot stand
        in for those that a store has lost.
        """
        store, known = self.store, known_stores(self.folder).names
        if store and store.name in known and not self._index() and store.head():
            raise _lost(store)
        return self.fetch(self.current().release)

    def numbers(self) -> list[int]:
        return sorted({*self.stored_numbers(), *self.folder.numbers()})

    def stored_numbers(self) -> list[int]:
        return index.numbers if (index := self._index()) else []

    def fetch(self, number: int) -> Release:
        """The store's release of that number if it has one, and otherwise the folder's."""
        index = self._index()
        if not (self._registry and index):
            return self.folder.release(number)
        if not (entry := index.get(number)):
            if number in self.folder.numbers():
                return self.folder.release(number)
            raise FewhopError(
                f"Neither {self._registry.store.name} nor {self.folder.path} has a release "
                f"{number}. They have: {listed(map(str, self.numbers()))}."
            )
        with suppress(FewhopError):  # the store's copy stands in for a damaged one too
            if digest_of(own := self.folder.release(number)) == entry.digest:
                return verified(own)
            log.warning(
                "%s is not release %d of %s, which is used in its place.",
                *(own.path, number, self._registry.store.name),
            )
        return self._downloaded(self._registry, number, entry)

    def differs(self, number: int) -> bool:
        """Whether the folder and the store each have a release of their own by this number."""
        if (index := self._index()) and (entry := index.get(number)):
            with suppress(FewhopError):
                return digest_of(self.folder.release(number)) != entry.digest
        return False

    def seed(self) -> bool:
        """Give a store that has no release the folder's current one. False if it has some."""
        if not self._registry or self._index():
            return False
        current = self.folder.state()
        entry = _uploaded(self._registry, self.folder.release(current.release))
        first = Index(
            graph_id=self._graph_id,
            current=current,
            last=max(self.folder.numbers()),
            releases={str(current.release): entry},
        )
        return self._checked(self._registry.update(lambda index: index or first)) is first

    def add(self, write: Writer) -> int:
        """Add the next release, whole or not at all. It does not become current."""
        if not (registry := self._registry):
            return self.folder.add(write)
        self._check_served()
        self.seed()

        def reserve(taken: int) -> int:
            return self._update(registry, lambda i: i.but(last=max(i.last, taken) + 1)).last

        if self.folder.writable:
            release = self.folder.release(number := self.folder.add(write, reserve))
        else:
            number = reserve(max(self.folder.numbers(), default=0))
            with tempfile.TemporaryDirectory(prefix="fewhop-") as scratch:
                write(path := Path(scratch) / "release", number, self._graph_id)
                digest = digest_of(Release.open(path))
                release = copy_of(self._copies, digest, lambda to: shutil.copytree(path, to))
        entry = _uploaded(registry, release)
        self._update(registry, lambda index: self._with(index, number, entry))
        return number

    def promote(
        self, number: int, *, by_hand: bool, expected: int | None = None, stored: bool = False
    ) -> None:
        """Make a release current, if it loads.

        After a rollback only `by_hand` does (code "held"). With `expected`, that release must still
        be current (code "conflict"). Where `differs`, `stored` must say that the store's is meant.
        """
        self._check_served()
        if not stored and self.differs(number):
            raise self._ambiguous(number)
        self._switch(number, lambda now: now.promoted(number, by_hand=by_hand, expected=expected))

    def reject(self, number: int) -> None:
        """Of the releases that were rejected and never promoted, the folder keeps only a few."""

        def in_use() -> tuple[int, ...]:
            return (now := self.current()).release, *now.previous

        if self.folder.writable and (deleted := self.folder.reject(number, in_use)):
            numbers = listed(map(str, deleted))
            log.info("Deleted from %s, as rejected earlier: release %s.", self.folder.path, numbers)

    def rollback(self) -> int:
        """Go back to the release that was current before, and hold it. Returns its number."""
        self._check_served()
        seen = self.current()
        number = seen.rolled_back().release
        # Two people who react to one alarm must not go back twice.
        self._switch(number, lambda now: now.rolled_back(expected=seen.release))
        return number

    def _switch(self, number: int, move: Callable[[Current], Current]) -> None:
        move(self.current())  # a refusal need not wait for the loading
        self.folder.keep(number)
        self._load(release := verified(self.fetch(number)))
        if not (registry := self._registry):
            self.folder.switch(move)
            return
        self.seed()
        entry = self._update(registry, lambda index: index).get(number)
        # A copy in the folder or the cache does not show that other servers can get it.
        if not (entry and entry.digest == digest_of(release) and registry.has(entry)):
            entry = _uploaded(registry, release)
        self._update(registry, lambda i: self._with(i.but(current=move(i.current)), number, entry))

    def _check_served(self) -> None:
        """A release in a store that has no graph would reach no server."""
        if self.store:
            check_filled(self.folder, self.store, own=False)

    def _with(self, index: Index, number: int, entry: StoredRelease) -> Index:
        if (there := index.get(number)) and there.digest != entry.digest:
            raise self._ambiguous(number)
        return index.adding(number, entry)

    def _update(self, registry: ReleaseRegistry, change: Callable[[Index], Index]) -> Index:
        def checked(index: Index | None) -> Index:
            if not index:
                raise _lost(registry.store)
            return change(self._checked(index))

        return registry.update(checked)

    def _index(self) -> Index | None:
        if not (self._registry and (store := self.store)):
            return None
        if not self._graph_id:
            if head_of(store, graph_id := graph_id_of(self.folder, store)) and store.index():
                remember_store(self.folder, known_as(store, own=False))
            self._graph_id = graph_id
        if index := self._registry.index():
            return self._checked(index)
        # A server must not take a flush for a return to the release in its folder.
        if self._had_index or not self.folder.exists:
            raise _lost(store)
        return None

    def _checked(self, index: Index) -> Index:
        if self.store and index.graph_id != self._graph_id:
            raise wrong_graph(self.store, index.graph_id, self._graph_id)
        self._had_index = True
        return index

    @property
    def _copies(self) -> Path:
        return self.folder.cache / "releases" / self._graph_id

    def _downloaded(self, registry: ReleaseRegistry, number: int, entry: StoredRelease) -> Release:
        source = f"Release {number} in {registry.store.name}"

        def download(path: Path) -> None:
            unpack(registry.download(number, entry), entry.digest, path, source)

        release = copy_of(self._copies, entry.digest, download)
        if (release.manifest.release, release.manifest.graph_id) != (number, self._graph_id):
            raise damaged(source, "its manifest names another release or graph")
        return release

    def _ambiguous(self, number: int) -> FewhopError:
        return FewhopError(
            f"Release {number} is one thing in {self.folder.path} and another in the store. Say "
            "which is meant: fewhop promote --from folder gives the folder's a new number, and "
            "--from store takes the store's.",
            "ambiguous_release",
        )


def _uploaded(registry: ReleaseRegistry, release: Release) -> StoredRelease:
    return registry.upload(packed(files_of(release)), digest_of(release))


def _lost(store: ReleaseStore) -> FewhopError:
    return FewhopError(
        f"{store.name} holds no release. Give it one from a model folder with fewhop promote, or "
        "from a backup with fewhop graph restore.",
        "no_release",
    )

"""The releases of a graph, in its model folder and its store, and which of them is current."""

import logging
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from fewhop.core.errors import FewhopError, listed
from fewhop.core.files import damaged
from fewhop.core.releases.bundle import digest_of, packed, unpack, verified
from fewhop.core.releases.copies import copy_of
from fewhop.core.releases.current import Current
from fewhop.core.releases.folder import ModelFolder, Writer
from fewhop.core.releases.release import Release
from fewhop.core.releases.shelf import Index, Shelf, Shelved
from fewhop.core.scorer import Scorer
from fewhop.core.stores import graph_id_of, head_of, open_store, wrong_graph
from fewhop.core.stores.base import Store

log = logging.getLogger(__name__)


class Catalog:
    """With a store, that says which release is current and what each number means, and the folder
    may be missing. Until the store has a release, and with no store, the folder says.

    Any thread may call it. Every method raises FewhopError.
    """

    def __init__(self, folder: ModelFolder, store: Store | None) -> None:
        self.folder, self.store = folder, store
        self._shelf = store and Shelf(store)
        self._graph_id = ""
        self._had_index = False

    @classmethod
    def open(cls, folder: ModelFolder, url: str | None) -> "Catalog":
        """`url` is the value of --store."""
        return cls(folder, open_store(url, folder) if url else None)

    def close(self) -> None:
        if self.store:
            self.store.close()

    def current(self) -> Current:
        """One small read."""
        if not (index := self._index()):
            return self.folder.state()
        shelved = index.get(index.current.release)
        return index.current.model_copy(update={"digest": shelved.digest if shelved else ""})

    def current_release(self) -> Release:
        return self.fetch(self.current().release)

    def numbers(self) -> list[int]:
        return sorted({*self.stored_numbers(), *self.folder.numbers()})

    def stored_numbers(self) -> list[int]:
        return index.numbers if (index := self._index()) else []

    def fetch(self, number: int) -> Release:
        """The store's release of that number if it has one, and otherwise the folder's."""
        index = self._index()
        if not (self._shelf and index):
            return self.folder.release(number)
        if not (shelved := index.get(number)):
            if number in self.folder.numbers():
                return self.folder.release(number)
            raise FewhopError(
                f"Neither {self._shelf.store.name} nor {self.folder.path} has a release {number}. "
                f"They have: {listed(map(str, self.numbers()))}."
            )
        with suppress(FewhopError):  # the store's copy stands in for a damaged one too
            if digest_of(own := self.folder.release(number)) == shelved.digest:
                return verified(own)
            log.warning(
                "%s is not release %d of %s, which is used in its place.",
                *(own.path, number, self._shelf.store.name),
            )
        return self._downloaded(self._shelf, number, shelved)

    def differs(self, number: int) -> bool:
        """Whether the folder and the store each have a release of their own by this number."""
        if (index := self._index()) and (shelved := index.get(number)):
            with suppress(FewhopError):
                return digest_of(self.folder.release(number)) != shelved.digest
        return False

    def seed(self) -> bool:
        """Give a store that has no release the folder's current one. False if it has some."""
        if not self._shelf or self._index():
            return False
        current = self.folder.state()
        shelved = _uploaded(self._shelf, self.folder.release(current.release))
        first = Index(
            graph_id=self._graph_id,
            current=current,
            last=max(self.folder.numbers()),
            releases={str(current.release): shelved},
        )
        return self._checked(self._shelf.update(lambda index: index or first)) is first

    def add(self, write: Writer) -> int:
        """Add the next release, whole or not at all. It does not become current."""
        if not (shelf := self._shelf):
            return self.folder.add(write)
        self.seed()

        def reserve(taken: int) -> int:
            return self._update(shelf, lambda i: i.but(last=max(i.last, taken) + 1)).last

        if self.folder.writable:
            release = self.folder.release(number := self.folder.add(write, reserve))
        else:
            number = reserve(max(self.folder.numbers(), default=0))
            with tempfile.TemporaryDirectory(prefix="fewhop-") as scratch:
                write(path := Path(scratch) / "release", number, self._graph_id)
                digest = digest_of(Release.open(path))
                release = copy_of(self._copies, digest, lambda to: shutil.copytree(path, to))
        shelved = _uploaded(shelf, release)
        self._update(shelf, lambda index: self._with(index, number, shelved))
        return number

    def promote(
        self, number: int, *, by_hand: bool, expected: int | None = None, stored: bool = False
    ) -> None:
        """Make a release current, if it loads.

        After a rollback only `by_hand` does (code "held"). With `expected`, that release must still
        be current (code "conflict"). Where `differs`, `stored` must say that the store's is meant.
        """
        if not stored and self.differs(number):
            raise self._ambiguous(number)
        self._switch(number, lambda now: now.promoted(number, by_hand=by_hand, expected=expected))

    def rollback(self) -> int:
        """Go back to the release that was current before, and hold it. Returns its number."""
        seen = self.current()
        number = seen.rolled_back().release
        # Two people who react to one alarm must not go back twice.
        self._switch(number, lambda now: now.rolled_back(expected=seen.release))
        return number

    def _switch(self, number: int, move: Callable[[Current], Current]) -> None:
        move(self.current())  # a refusal need not wait for the loading
        Scorer(release := verified(self.fetch(number)))
        if not (shelf := self._shelf):
            self.folder.switch(move)
            return
        self.seed()
        shelved = self._update(shelf, lambda index: index).get(number)
        # A copy in the folder or the cache does not show that other servers can get it.
        if not (shelved and shelved.digest == digest_of(release) and shelf.has(shelved)):
            shelved = _uploaded(shelf, release)
        self._update(shelf, lambda i: self._with(i.but(current=move(i.current)), number, shelved))

    def _with(self, index: Index, number: int, shelved: Shelved) -> Index:
        if (there := index.get(number)) and there.digest != shelved.digest:
            raise self._ambiguous(number)
        return index.adding(number, shelved)

    def _update(self, shelf: Shelf, change: Callable[[Index], Index]) -> Index:
        def checked(index: Index | None) -> Index:
            if not index:
                raise _lost(shelf.store)
            return change(self._checked(index))

        return shelf.update(checked)

    def _index(self) -> Index | None:
        if not self._shelf:
            return None
        store = self._shelf.store
        if not self._graph_id:
            head_of(store, graph_id := graph_id_of(self.folder, store))
            self._graph_id = graph_id
        if index := self._shelf.index():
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

    def _downloaded(self, shelf: Shelf, number: int, shelved: Shelved) -> Release:
        source = f"Release {number} in {shelf.store.name}"

        def download(path: Path) -> None:
            unpack(shelf.download(number, shelved), shelved.digest, path, source)

        release = copy_of(self._copies, shelved.digest, download)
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


def _uploaded(shelf: Shelf, release: Release) -> Shelved:
    return shelf.upload(packed(release), digest_of(release))


def _lost(store: Store) -> FewhopError:
    return FewhopError(
        f"{store.name} holds no release. Give it one from a model folder with fewhop promote, or "
        "from a backup with fewhop graph restore.",
        "no_release",
    )

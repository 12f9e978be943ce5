"""What a model folder remembers of where its graph lives: its stores and its decision logs.

A command that is given no store would otherwise work on a graph that no server reads, and a store
that has lost its graph would look like a new one. No password is ever written here.

A copy of the folder has this record too, and must not reach the original's live data by accident.
So each entry lists the paths at which the folder was when it was set to use that store or log.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict

from fewhop.core.errors import FewhopError, listed, quoted
from fewhop.core.files import locked, staged
from fewhop.core.formats import Record
from fewhop.core.releases.folder import ModelFolder


class KnownPlace(BaseModel):
    """A store or a decision log that has held the folder's graph."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    """A store's name, or a decision log's path."""
    folder_paths: tuple[str, ...] = ()
    """Where the model folder was. There are several if containers mount it at other paths."""

    def is_inherited(self, folder: ModelFolder) -> bool:
        """Say whether the folder knows this place only from before it was copied or moved."""
        return bool(self.folder_paths) and str(folder.path) not in self.folder_paths

    def used_by(self, folder: ModelFolder) -> Self:
        """Return the same entry, with the folder's present path among its paths."""
        paths = dict.fromkeys((*self.folder_paths, str(folder.path)))
        return self.model_copy(update={"folder_paths": tuple(paths)})


class KnownStore(KnownPlace):
    """A store that has held the folder's graph."""

    url: str | None = None
    """This is left out where it has a password, and for the folder's own store."""


OWN_STORE = KnownStore(name="store.sqlite")
"""The store inside the folder. It has no path, since a copy of the folder has its own copy."""


class KnownStores(Record):
    """The content of a folder's `stores.json`."""

    stores: tuple[KnownStore, ...] = ()
    decision_logs: tuple[KnownPlace, ...] = ()

    @property
    def names(self) -> list[str]:
        """The names of the stores."""
        return [store.name for store in self.stores]

    def store(self, name: str) -> KnownStore | None:
        """Return the store of this name, if it is known."""
        return next((store for store in self.stores if store.name == name), None)


def known_stores(folder: ModelFolder) -> KnownStores:
    """Return what the folder remembers. With no record, that is its own store if it has one."""
    if folder.known_stores_path.exists():
        return KnownStores.read(folder.known_stores_path)
    return KnownStores(stores=(OWN_STORE,) if folder.store_path.exists() else ())


def remember_store(folder: ModelFolder, store: KnownStore, *, replace: bool = False) -> None:
    """Note a store that holds the folder's graph.

    One that is known already stays as it is, unless `replace` is set. Only serving, filling and
    restoring set that, so that a passing command cannot change the URL's safety options for the
    next server, or tie a copy of the folder to the live store.
    """

    def with_store(known: KnownStores) -> KnownStores:
        earlier = known.store(store.name)
        if earlier and not replace:
            return known
        entry = store
        if store != OWN_STORE:
            entry = (earlier or store).model_copy(update={"url": store.url}).used_by(folder)
        by_name = {each.name: each for each in (*known.stores, entry)}
        return KnownStores(stores=tuple(by_name.values()), decision_logs=known.decision_logs)

    _update(folder, with_store)


def remember_decision_log(folder: ModelFolder, path: Path) -> None:
    """Note a decision log of the folder's graph, so that an erasure finds it."""

    def with_log(known: KnownStores) -> KnownStores:
        by_name = {each.name: each for each in known.decision_logs}
        name = str(path)
        by_name[name] = by_name.get(name, KnownPlace(name=name)).used_by(folder)
        return KnownStores(stores=known.stores, decision_logs=tuple(by_name.values()))

    _update(folder, with_log)


def keep(folder: ModelFolder, name: str) -> None:
    """Have a folder that was copied or moved go on using a store or a decision log."""
    _check_editable(folder, name)
    if store := known_stores(folder).store(name):
        remember_store(folder, store, replace=True)
    else:
        remember_decision_log(folder, Path(name))


def forget(folder: ModelFolder, name: str) -> None:
    """Drop a store or a decision log from the folder's record. Its data stays as it is."""

    def without_it(known: KnownStores) -> KnownStores:
        return KnownStores(
            stores=tuple(store for store in known.stores if store.name != name),
            decision_logs=tuple(log for log in known.decision_logs if log.name != name),
        )

    _check_editable(folder, name)
    _update(folder, without_it)


def _check_editable(folder: ModelFolder, name: str) -> None:
    """Raise unless the record can be written, and has a store or a decision log of this name."""
    folder.check_writable()
    known = known_stores(folder)
    names = [place.name for place in (*known.stores, *known.decision_logs)]
    if name not in names:
        raise FewhopError(
            f"{folder.path} remembers no {quoted(name)}. It has: {listed(names) or 'none'}."
        )


def _update(folder: ModelFolder, change: Callable[[KnownStores], KnownStores]) -> None:
    """Rewrite the record. A folder that is missing or read-only remembers nothing."""
    if not folder.writable:
        return
    path = folder.known_stores_path
    known = known_stores(folder)
    # The usual case needs no lock, which a training run holds for as long as it exports.
    if path.exists() and change(known) == known:
        return
    with locked(folder.path), staged(path) as draft:
        draft.write_bytes(change(known_stores(folder)).dump())

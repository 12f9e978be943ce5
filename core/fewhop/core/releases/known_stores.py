"""What a model folder remembers of where its graph lives: its stores and its decision logs.

A command that is given no store would otherwise work on a graph that no server reads, and a store
that has lost its graph would look like a new one. No password is ever written here.
"""

from collections.abc import Callable
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from fewhop.core.errors import FewhopError, listed, quoted
from fewhop.core.files import locked, staged
from fewhop.core.formats import Record
from fewhop.core.releases.folder import ModelFolder


class KnownStore(BaseModel):
    """A store that has held the folder's graph."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    url: str | None = None
    """It is left out where it has a password, and for the folder's own store."""


OWN_STORE = KnownStore(name="store.sqlite")
"""It has no path, so that a copy of the folder means its own copy of the store."""


class KnownStores(Record):
    """The content of a folder's `stores.json`."""

    stores: tuple[KnownStore, ...] = ()
    decision_logs: tuple[str, ...] = ()

    @property
    def names(self) -> list[str]:
        return [store.name for store in self.stores]


def known_stores(folder: ModelFolder) -> KnownStores:
    """Return what the folder remembers. Until it has a record, only its own store can show."""
    if folder.known_stores_path.exists():
        return KnownStores.read(folder.known_stores_path)
    return KnownStores(stores=(OWN_STORE,) if folder.store_path.exists() else ())


def remember_store(folder: ModelFolder, store: KnownStore) -> None:
    """Note a store that holds the folder's graph. Its latest URL replaces an earlier one."""

    def with_store(known: KnownStores) -> KnownStores:
        by_name = {each.name: each for each in (*known.stores, store)}
        return known.model_copy(update={"stores": tuple(by_name.values())})

    _update(folder, with_store)


def remember_decision_log(folder: ModelFolder, path: Path) -> None:
    """Note a decision log of the folder's graph, so that an erasure finds it."""

    def with_log(known: KnownStores) -> KnownStores:
        paths = dict.fromkeys((*known.decision_logs, str(path)))
        return known.model_copy(update={"decision_logs": tuple(paths)})

    _update(folder, with_log)


def forget(folder: ModelFolder, name: str) -> None:
    """Drop a store or a decision log from the folder's record. Its data stays as it is."""
    folder.check_writable()

    def without(known: KnownStores) -> KnownStores:
        if name not in (names := [*known.names, *known.decision_logs]):
            raise FewhopError(
                f"{folder.path} remembers no {quoted(name)}. It has: {listed(names) or 'none'}."
            )
        return KnownStores(
            stores=tuple(store for store in known.stores if store.name != name),
            decision_logs=tuple(path for path in known.decision_logs if path != name),
        )

    _update(folder, without)


def _update(folder: ModelFolder, change: Callable[[KnownStores], KnownStores]) -> None:
    """A folder that is missing or read-only remembers nothing."""
    if not folder.writable:
        return
    path = folder.known_stores_path
    if path.exists() and change(known := known_stores(folder)) == known:
        return  # without the lock, which a training run holds while it exports
    with locked(folder.path), staged(path) as draft:
        draft.write_bytes(change(known_stores(folder)).dump())

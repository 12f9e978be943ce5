"""How a process comes by its replica."""

import logging

from fewhop.core.errors import FewhopError
from fewhop.core.releases.catalog import Catalog
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.opening import graph_id_of, open_store
from fewhop.core.replica.replica import Replica
from fewhop.core.replica.snapshots import fill
from fewhop.core.stores.base import Store, head_of

log = logging.getLogger(__name__)


def open_for_reading(folder: ModelFolder, url: str | None) -> Replica:
    """A replica that leaves an empty store empty, and reads the folder's first graph meanwhile."""
    replica = Replica(folder, open_store(url, folder))
    if url and replica.head is None:
        log.warning(
            "%s is empty. Using the graph that the model folder began with.", replica.store.name
        )
    return replica


def prepare_for_serving(folder: ModelFolder, url: str | None, *, seed: bool) -> None:
    """Check the store, and fill it from the folder if it is empty and `seed` allows. Once for each
    start of a service, never for each worker: a worker that restarts must not undo a flush."""
    store = open_store(url, folder)
    try:
        if head_of(store, graph_id_of(folder, store)) is None:
            _seed(store, folder, url, seed)
        elif _takes_writes(store) and url:
            _give_first_release(store, folder)
        for warning in store.warnings():
            log.warning(warning)
    finally:
        store.close()


def _takes_writes(store: Store) -> bool:
    try:
        store.check()
    except FewhopError as error:
        if error.code != "store_read_only":
            raise
        log.warning("%s Meanwhile predictions are served, and changes are refused.", error)
        return False
    return True


def _give_first_release(store: Store, folder: ModelFolder) -> None:
    try:
        if Catalog(folder, store).seed():
            log.warning("%s had no release, and now holds the folder's current one.", store.name)
    except FewhopError as error:
        if error.code != "store_read_only":
            raise
        log.warning("%s Until it takes a release, the model folder says which is current.", error)


def _seed(store: Store, folder: ModelFolder, url: str | None, allowed: bool) -> None:
    if not allowed:
        raise FewhopError(
            f"{store.name} is empty, and --no-seed forbids filling it with the graph that the "
            "model folder began with. Fill it from a backup with: fewhop graph restore",
            "store_empty",
        )
    if url:  # first, so that a server with no folder never finds the graph without a release
        store.check()
        Catalog(folder, store).seed()
    try:
        filled = fill(store, folder.snapshot_path)
    except FewhopError as error:
        if url or error.code != "store_read_only":
            raise
        log.warning("%s Until then, changes are refused.", error)
        return
    if filled and url:
        log.warning(
            "%s was empty, and now holds the graph that the model folder began with.", store.name
        )
        if (own := open_store(None, folder).head()) and own.position.version:
            log.warning(
                "The changes in %s are not in it. To move them, use fewhop graph backup, and then "
                "fewhop graph restore --replace.",
                folder.store_path,
            )

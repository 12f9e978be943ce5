"""How a process comes by its replica, and how a store first gets its graph."""

import logging
from contextlib import closing

from fewhop.core.errors import FewhopError, listed
from fewhop.core.releases.catalog import Catalog
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.known_stores import OWN_STORE, KnownStores, known_stores, remember_store
from fewhop.core.releases.opening import (
    check_filled,
    graph_id_of,
    known_as,
    lost_graph,
    open_store,
    store_url,
)
from fewhop.core.replica.replica import Replica
from fewhop.core.replica.snapshots import fill
from fewhop.core.stores.base import Store, head_of

log = logging.getLogger(__name__)


def open_replica(folder: ModelFolder, url: str | None) -> Replica:
    """Return a replica of the live graph, for a command or a `Predictor`. No store is filled."""
    store = open_store(url := store_url(folder, url), folder)
    check_filled(folder, store, own=not url)
    return Replica(folder, store)


def prepare_for_serving(folder: ModelFolder, url: str | None, *, seed: bool) -> None:
    """Check the store, and fill it from the folder if it is new and `seed` allows.

    Call it once for each start of a service, and not for each worker.
    """
    with closing(open_store(url := store_url(folder, url), folder)) as store:
        if not seed and store.head() is None:
            raise FewhopError(
                f"{store.name} is empty, and --no-seed forbids filling it. Fill it with fewhop "
                "graph fill, or from a backup with fewhop graph restore.",
                "store_empty",
            )
        try:
            fill_once(folder, store, url)
        except FewhopError as error:
            if url or error.code != "store_read_only":
                raise
            log.warning("%s Until then, changes are refused.", error)
            return
        if _takes_writes(store) and url:
            store.check_durable()
            _give_first_release(store, folder)
        for warning in store.warnings():
            log.warning(warning)


def fill_once(folder: ModelFolder, store: Store, url: str | None, *, again: bool = False) -> bool:
    """Put the folder's first graph in an empty store. Returns False if the store has the graph.

    Unless `again` is set, this is refused wherever the graph may have moved on since.
    """
    known = known_stores(folder)  # before the head, since another server may be filling the store
    filled = False
    if head_of(store, graph_id_of(folder, store)) is None:
        if not again:
            _check_first_fill(folder, store, url, known)
        if url:  # first, so that a server with no folder never finds the graph without a release
            store.check()
            store.check_durable()
            Catalog(folder, store).seed()
        filled = fill(store, folder.snapshot_path)
    remember_store(folder, known_as(store, own=not url))
    if filled and url:
        log.info("%s was empty, and now holds the graph that the folder began with.", store.name)
    return filled


def _check_first_fill(
    folder: ModelFolder, store: Store, url: str | None, known: KnownStores
) -> None:
    if known_as(store, own=not url).name in known.names:
        raise lost_graph(folder, store)
    if not url:
        return
    elsewhere = [each.name for each in known.stores if each != OWN_STORE]
    with closing(open_store(None, folder)) as own:
        if (head := own.head()) and head.position.version:
            elsewhere.append(own.name)
    if elsewhere:
        raise FewhopError(
            f"{store.name} is empty, and the live graph of {folder.path} is in {listed(elsewhere)}"
            ". To bring its changes along, use fewhop graph backup and fewhop graph restore. To "
            "start from the graph that the folder began with, use fewhop graph fill --again.",
            "store_empty",
        )
    if not folder.writable:
        raise FewhopError(
            f"{store.name} is empty, and {folder.path} is read-only, so it cannot tell a new store "
            "from one that has lost its graph. Fill a new one with fewhop graph fill --again, or "
            "restore a backup with fewhop graph restore.",
            "store_empty",
        )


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

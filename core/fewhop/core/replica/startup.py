"""How a process comes by its replica, and how a store first gets its graph.

A store is filled once. One that is empty later has lost its graph, and filling it again would put
the first day's graph in place of every change since. So it waits for a restore.
"""

import logging
from contextlib import closing

from fewhop.core.errors import FewhopError, listed, option
from fewhop.core.releases.bundle import verified
from fewhop.core.releases.catalog import Catalog
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.graph_releases import GraphReleases
from fewhop.core.releases.known_stores import OWN_STORE, KnownStores, known_stores, remember_store
from fewhop.core.releases.opening import (
    check_filled,
    graph_id_of,
    known_as,
    lost_graph,
    open_store,
    store_url,
)
from fewhop.core.releases.tasks import of_task
from fewhop.core.replica import snapshots
from fewhop.core.replica.replica import Replica
from fewhop.core.stores.base import Store, head_of, incomplete

log = logging.getLogger(__name__)


def open_replica(folder: ModelFolder, url: str | None) -> Replica:
    """Return a replica of the live graph, through which a command or a `Predictor` reads or writes.

    With no `url`, the store is the one that the folder remembers. No store is filled here.
    """
    url = store_url(folder, url)
    store = open_store(url, folder)
    check_filled(folder, store, own=not url)
    return Replica(folder, store)


def prepare_for_serving(folder: ModelFolder, url: str | None, *, seed: bool) -> None:
    """Check the store, and fill it from the folder if it is new and `seed` allows.

    Call it once for each start of a service, and not for each worker.
    """
    url = store_url(folder, url)
    with closing(open_store(url, folder)) as store:
        if not seed and store.head() is None:
            raise FewhopError(
                f"{store.name} is empty, and {_no_seed()} forbids filling it. Fill it with "
                "fewhop graph fill, or from a backup with fewhop graph restore.",
                "store_empty",
            )
        try:
            _fill_if_empty(folder, store, url, again=False)
        except FewhopError as error:
            if url or error.code != "store_read_only":
                raise
            # A read-only folder is served as it is, from its first graph.
            log.warning("%s Until then, changes are refused.", error)
            return
        if _takes_writes(store) and url:
            store.check_durable()
            _give_first_release(store, folder)
        remember_store(folder, known_as(store, own=not url), replace=True)
        for warning in store.warnings():
            log.warning(warning)


def fill_once(folder: ModelFolder, store: Store, url: str | None, *, again: bool = False) -> bool:
    """Put the folder's first graph in an empty store. Returns False if the store has the graph.

    Unless `again` is set, this is refused wherever the graph may have moved on since. It also
    raises for a store that has the graph, if no server could start on it.
    """
    filled = _fill_if_empty(folder, store, url, again=again)
    head = store.head()
    if head and not head.whole:
        raise incomplete(store)
    store.check_durable()
    catalog = Catalog(folder, store if url else None)
    for task in catalog.all.tasks():
        verified(catalog.for_task(task).current_release())
    catalog.all.seed()
    remember_store(folder, known_as(store, own=not url), replace=True)
    return filled


def _no_seed() -> str:
    """Spell the option that keeps a server from filling a store. Only its flag is a negation."""
    flag = option("no_seed")
    return flag if flag.startswith("-") else "seed=False"


def _fill_if_empty(folder: ModelFolder, store: Store, url: str | None, *, again: bool) -> bool:
    """Fill the store, and have the folder remember that. Returns False if it has the graph."""
    # The record is read before the head, since another server may be filling the store just now.
    known = known_stores(folder)
    if head_of(store, graph_id_of(folder, store)):
        return False
    if not again:
        _check_first_fill(folder, store, url, known)
    if url:
        # The release goes first, so that a server with no folder never finds the graph alone.
        store.check()
        store.check_durable()
        GraphReleases(folder, store).seed()
    filled = snapshots.fill(store, folder.snapshot_path)
    remember_store(folder, known_as(store, own=not url))
    if filled and url:
        log.info("%s was empty, and now holds the graph that the folder began with.", store.name)
    return filled


def _check_first_fill(
    folder: ModelFolder, store: Store, url: str | None, known: KnownStores
) -> None:
    """Raise unless the folder can tell that its first graph is still the live one."""
    if known_as(store, own=not url).name in known.names:
        raise lost_graph(folder, store)
    if not url:
        return
    elsewhere = [each.name for each in known.stores if each != OWN_STORE]
    with closing(open_store(None, folder)) as own:
        head = own.head()
        if head and head.position.version:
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
    """Check the store. One that only refuses writes is no reason not to serve predictions."""
    try:
        store.check()
    except FewhopError as error:
        if error.code != "store_read_only":
            raise
        log.warning("%s Meanwhile predictions are served, and changes are refused.", error)
        return False
    return True


def _give_first_release(store: Store, folder: ModelFolder) -> None:
    """Give the folder's current release of a task to a store that never had one of that task."""
    releases = GraphReleases(folder, store)
    for key in folder.task_keys():
        try:
            if releases.seed(key):
                lacked = f"{store.name} had no release{of_task(key)}"
                log.warning("%s, and now holds the folder's current one.", lacked)
        except FewhopError as error:
            if releases.index():  # The other tasks can be served from the store.
                log.error("%s did not get a release%s. %s", store.name, of_task(key), error)
            elif error.code == "store_read_only":
                log.warning(
                    "%s Until it takes a release, the model folder says which is current.", error
                )
                return
            else:
                raise

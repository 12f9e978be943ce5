"""A store's releases as one file: a ZIP archive of the index, and of each release's own archive."""

import logging
import zipfile
from pathlib import Path

from fewhop.core.errors import FewhopError
from fewhop.core.files import damaged, staged_privately
from fewhop.core.releases.bundle import check
from fewhop.core.releases.catalog import Catalog
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.known_stores import OWN_STORE, known_stores
from fewhop.core.releases.registry import Index, ReleaseRegistry
from fewhop.core.stores.base import Store, head_of, wrong_graph

log = logging.getLogger(__name__)
_INDEX = "index.json"


def save_releases(store: Store, path: Path) -> list[int]:
    """Returns the numbers of those that were written. With none, there is no file."""
    registry = ReleaseRegistry(store)
    if not (index := registry.index()):
        return []
    kept = {}
    with staged_privately(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        for number, entry in index.releases.items():
            try:
                bundle = registry.download(number, entry)
            except FewhopError as error:
                if error.code != "damaged" or number == str(index.current.release):
                    raise
                log.warning("The backup leaves a release out. %s", error)
                continue
            archive.writestr(f"{entry.digest}.zip", bundle)
            kept[number] = entry
        archive.writestr(_INDEX, (index := index.but(releases=kept)).dump())
    return index.numbers


def restore_releases(store: Store, graph_id: str, path: Path) -> int | None:
    """Give the releases at `path`, if any, to a store whose own are lost or damaged.

    Returns the current one. Sound releases stay: an older graph is no reason for an older model.
    """
    registry, stored = ReleaseRegistry(store), store.index()
    index = _what_is_there(store, graph_id)
    if not path.exists() or (index and _serves(registry, index)):
        return index.current.release if index else None
    try:
        with zipfile.ZipFile(path) as archive:
            saved, releases = Index.parse(archive.read(_INDEX), path), {}
            if saved.graph_id != graph_id:
                raise FewhopError(f"{path} holds the releases of another graph.", "wrong_graph")
            for number, entry in saved.releases.items():
                check(bundle := archive.read(f"{entry.digest}.zip"), entry.digest, str(path))
                releases[number] = registry.upload(bundle, entry.digest)
    except (zipfile.BadZipFile, KeyError, ValueError, RuntimeError, EOFError) as error:
        raise damaged(path, "it is not the archive that was written") from error
    new = saved.but(releases=releases, last=max(saved.last, index.last if index else 0))
    if not registry.swap(stored, index, new):
        raise FewhopError(f"The releases of {store.name} changed meanwhile. Try again.", "conflict")
    return new.current.release


def bring_release(folder: ModelFolder, store: Store) -> int | None:
    """Give the folder's current release to the first store that its graph moves to.

    Returns its number. Once a folder knows another store, it cannot tell what is current.
    """
    if not folder.exists or known_stores(folder).stores not in ((), (OWN_STORE,)):
        return None
    catalog = Catalog(folder, store)
    catalog.seed()
    return catalog.current().release


def _what_is_there(store: Store, graph_id: str) -> Index | None:
    index = None
    try:
        index = ReleaseRegistry(store).index()
        head_of(store, graph_id)
    except FewhopError as error:
        if error.code != "damaged":
            raise
    if index and index.graph_id != graph_id:
        raise wrong_graph(store, index.graph_id, graph_id)
    return index


def _serves(registry: ReleaseRegistry, index: Index) -> bool:
    entry = index.get(index.current.release)
    return bool(entry and registry.has(entry))

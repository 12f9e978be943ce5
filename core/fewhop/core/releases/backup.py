"""A store's releases as one file: a ZIP archive of the index, and of each release's own archive."""

import logging
import zipfile
from pathlib import Path

from fewhop.core.errors import FewhopError
from fewhop.core.files import damaged, staged
from fewhop.core.releases.bundle import check
from fewhop.core.releases.shelf import Index, Shelf
from fewhop.core.stores import head_of, wrong_graph
from fewhop.core.stores.base import Store

log = logging.getLogger(__name__)
_INDEX = "index.json"


def save_releases(store: Store, path: Path) -> list[int]:
    """Returns the numbers of those that were written. With none, there is no file."""
    shelf = Shelf(store)
    if not (index := shelf.index()):
        return []
    kept = {}
    with staged(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        for number, shelved in index.releases.items():
            try:
                bundle = shelf.download(number, shelved)
            except FewhopError as error:
                if error.code != "damaged" or number == str(index.current.release):
                    raise
                log.warning("The backup leaves a release out. %s", error)
                continue
            archive.writestr(f"{shelved.digest}.zip", bundle)
            kept[number] = shelved
        archive.writestr(_INDEX, (index := index.but(releases=kept)).dump())
    return index.numbers


def restore_releases(store: Store, graph_id: str, path: Path) -> int | None:
    """Give the releases at `path`, if any, to a store whose own are lost or damaged.

    Returns the current one. Sound releases stay: an older graph is no reason for an older model.
    """
    shelf, stored = Shelf(store), store.index()
    index = _what_is_there(shelf, graph_id)
    if not path.exists() or (index and _serves(shelf, index)):
        return index.current.release if index else None
    try:
        with zipfile.ZipFile(path) as archive:
            saved, releases = Index.parse(archive.read(_INDEX), path), {}
            if saved.graph_id != graph_id:
                raise FewhopError(f"{path} holds the releases of another graph.", "wrong_graph")
            for number, shelved in saved.releases.items():
                check(bundle := archive.read(f"{shelved.digest}.zip"), shelved.digest, str(path))
                releases[number] = shelf.upload(bundle, shelved.digest)
    except (zipfile.BadZipFile, KeyError, ValueError, RuntimeError, EOFError) as error:
        raise damaged(path, "it is not the archive that was written") from error
    new = saved.but(releases=releases, last=max(saved.last, index.last if index else 0))
    if not shelf.swap(stored, index, new):
        raise FewhopError(f"The releases of {store.name} changed meanwhile. Try again.", "conflict")
    return new.current.release


def _what_is_there(shelf: Shelf, graph_id: str) -> Index | None:
    index = None
    try:
        index = shelf.index()
        head_of(shelf.store, graph_id)
    except FewhopError as error:
        if error.code != "damaged":
            raise
    if index and index.graph_id != graph_id:
        raise wrong_graph(shelf.store, index.graph_id, graph_id)
    return index


def _serves(shelf: Shelf, index: Index) -> bool:
    shelved = index.get(index.current.release)
    return bool(shelved and shelf.has(shelved))

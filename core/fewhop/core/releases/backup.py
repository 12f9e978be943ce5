"""The releases that go with a backup or a rescued graph, as one file beside its snapshot.

The file is a ZIP archive of the store's index, and of each release's own archive.
"""

import logging
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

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


class SavedRelease(NamedTuple):
    """One release in such a file."""

    number: int
    digest: str
    bundle: bytes
    """Its files, as `bundle.packed` gives them."""


def releases_beside(snapshot: Path) -> Path:
    """Return the path of the releases that go with a snapshot file."""
    return Path(f"{snapshot}.releases")


def write_releases(path: Path, index: Index, releases: Iterable[SavedRelease]) -> list[int]:
    """Write `releases`, with an `index` that is cut down to them. Returns their numbers."""
    entries = {}
    with staged_privately(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        for release in releases:
            archive.writestr(f"{release.digest}.zip", release.bundle)
            key = str(release.number)
            entries[key] = index.releases[key].model_copy(update={"digest": release.digest})
        index = index.but(releases=entries)
        archive.writestr(_INDEX, index.dump())
    return index.numbers


def read_index(path: Path) -> Index:
    """Return the index in a file of releases."""
    with _opened(path) as archive:
        return Index.parse(archive.read(_INDEX), path)


def read_releases(path: Path) -> Iterator[SavedRelease]:
    """Yield the releases in a file, one at a time, each checked against its checksums."""
    index = read_index(path)
    with _opened(path) as archive:
        for number, entry in index.entries():
            bundle = archive.read(f"{entry.digest}.zip")
            check(bundle, entry.digest, str(path))
            yield SavedRelease(number, entry.digest, bundle)


def save_releases(store: Store, path: Path) -> list[int]:
    """Write a store's releases to `path`, and return their numbers. With none, there is no file."""
    registry = ReleaseRegistry(store)
    index = registry.index()
    return write_releases(path, index, _sound_releases(registry, index)) if index else []


def restore_releases(store: Store, graph_id: str, path: Path) -> int | None:
    """Give the releases at `path`, if it exists, to a store whose own are lost or damaged.

    Returns the number of the current one. Sound releases stay, since an older graph is no reason
    for an older model.
    """
    registry = ReleaseRegistry(store)
    stored_index = store.index()
    index = _index_unless_damaged(store, graph_id)
    if not path.exists() or (index and _has_current_release(registry, index)):
        return index.current.release if index else None
    saved = read_index(path)
    if saved.graph_id != graph_id:
        raise FewhopError(f"{path} holds the releases of another graph.", "wrong_graph")
    uploaded = {
        str(release.number): registry.upload(release.bundle, release.digest)
        for release in read_releases(path)
    }
    restored = saved.but(releases=uploaded, last=max(saved.last, index.last if index else 0))
    if not registry.swap(stored_index, index, restored):
        raise FewhopError(f"The releases of {store.name} changed meanwhile. Try again.", "conflict")
    return restored.current.release


def bring_release(folder: ModelFolder, store: Store) -> int | None:
    """Give the folder's current release to the first store that its graph moves to.

    Returns its number. Once a folder knows another store, it cannot tell what is current.
    """
    if not folder.exists or known_stores(folder).stores not in ((), (OWN_STORE,)):
        return None
    catalog = Catalog(folder, store)
    catalog.seed()
    return catalog.current().release


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (zipfile.BadZipFile, KeyError, ValueError, RuntimeError, EOFError) as error:
        raise damaged(path, "it is not the archive that was written") from error


def _sound_releases(registry: ReleaseRegistry, index: Index) -> Iterator[SavedRelease]:
    """Yield the stored releases. One that is damaged is left out, unless it is the current one."""
    for number, entry in index.entries():
        try:
            yield SavedRelease(number, entry.digest, registry.download(number, entry))
        except FewhopError as error:
            if error.code != "damaged" or number == index.current.release:
                raise
            log.warning("The backup leaves a release out. %s", error)


def _index_unless_damaged(store: Store, graph_id: str) -> Index | None:
    """Return the store's index, if it can be read. Raises if the store holds another graph."""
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


def _has_current_release(registry: ReleaseRegistry, index: Index) -> bool:
    entry = index.get(index.current.release)
    return entry is not None and registry.has(entry)

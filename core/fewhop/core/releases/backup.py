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
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.graph_releases import GraphReleases
from fewhop.core.releases.known_stores import OWN_STORE, known_stores
from fewhop.core.releases.registry import Index, ReleaseRegistry, StoredRelease, TaskIndex
from fewhop.core.stores.base import Store, head_of, wrong_graph

log = logging.getLogger(__name__)
_INDEX = "index.json"


class SavedRelease(NamedTuple):
    """One release in such a file."""

    key: str
    """The key of its task."""
    number: int
    digest: str
    bundle: bytes
    """Its files, as `bundle.packed` gives them."""


def releases_beside(snapshot: Path) -> Path:
    """Return the path of the releases that go with a snapshot file."""
    return Path(f"{snapshot}.releases")


def write_releases(path: Path, index: Index, releases: Iterable[SavedRelease]) -> Index:
    """Write `releases`, with an `index` that is cut down to them. Returns that index."""
    entries: dict[str, dict[str, StoredRelease]] = {}
    with staged_privately(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        for key, number, digest, bundle in releases:
            archive.writestr(f"{digest}.zip", bundle)
            entry = index.tasks[key].releases[str(number)].model_copy(update={"digest": digest})
            entries.setdefault(key, {})[str(number)] = entry
        tasks = {key: index.tasks[key].but(releases=each) for key, each in entries.items()}
        index = Index(graph_id=index.graph_id, tasks=tasks)
        archive.writestr(_INDEX, index.dump())
    return index


def read_index(path: Path) -> Index:
    """Return the index in a file of releases."""
    with _opened(path) as archive:
        return Index.parse(archive.read(_INDEX), path)


def read_releases(path: Path) -> Iterator[SavedRelease]:
    """Yield the releases in a file, one at a time, each checked against its checksums."""
    index = read_index(path)
    with _opened(path) as archive:
        for key, task in index.tasks.items():
            for number, entry in task.entries():
                bundle = archive.read(f"{entry.digest}.zip")
                check(bundle, entry.digest, str(path))
                yield SavedRelease(key, number, entry.digest, bundle)


def save_releases(store: Store, path: Path) -> Index | None:
    """Write a store's releases to `path`, and return their index. With none, there is no file."""
    registry = ReleaseRegistry(store)
    index = registry.index()
    return write_releases(path, index, _sound_releases(registry, index)) if index else None


def restore_releases(store: Store, graph_id: str, path: Path) -> Index | None:
    """Give the releases at `path`, if it exists, to each task whose own are lost or damaged.

    Returns the store's index. Sound releases stay, since an older graph is no reason for an older
    model.
    """
    registry = ReleaseRegistry(store)
    stored_index = store.index()
    index = _index_unless_damaged(store, graph_id)
    if not path.exists():
        return index
    tasks = dict(index.tasks) if index else {}
    sound = {key for key, task in tasks.items() if _has_current_release(registry, task)}
    saved = read_index(path)
    if saved.tasks.keys() <= sound:
        return index
    if saved.graph_id != graph_id:
        raise FewhopError(f"{path} holds the releases of another graph.", "wrong_graph")
    uploaded: dict[str, dict[str, StoredRelease]] = {}
    for key, number, digest, bundle in read_releases(path):
        if key not in sound:
            uploaded.setdefault(key, {})[str(number)] = registry.upload(bundle, digest)
    for key, releases in uploaded.items():
        last = max(saved.tasks[key].last, tasks[key].last if key in tasks else 0)
        tasks[key] = saved.tasks[key].but(releases=releases, last=last)
    restored = Index(graph_id=graph_id, tasks=tasks)
    if not registry.swap(stored_index, index, restored):
        raise FewhopError(f"The releases of {store.name} changed meanwhile. Try again.", "conflict")
    return restored


def bring_releases(folder: ModelFolder, store: Store) -> Index | None:
    """Give the folder's current releases to the first store that its graph moves to.

    Returns the store's index. Once a folder knows another store, it cannot tell what is current.
    """
    if not folder.exists or known_stores(folder).stores not in ((), (OWN_STORE,)):
        return None
    releases = GraphReleases(folder, store)
    releases.seed()
    return releases.index()


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (zipfile.BadZipFile, KeyError, ValueError, RuntimeError, EOFError) as error:
        raise damaged(path, "it is not the archive that was written") from error


def _sound_releases(registry: ReleaseRegistry, index: Index) -> Iterator[SavedRelease]:
    """Yield the stored releases. One that is damaged is left out, unless it is a current one."""
    for key, task in index.tasks.items():
        for number, entry in task.entries():
            try:
                bundle = registry.download(entry, registry.source(key, number))
            except FewhopError as error:
                if error.code != "damaged" or number == task.current.release:
                    raise
                log.warning("The backup leaves a release out. %s", error)
            else:
                yield SavedRelease(key, number, entry.digest, bundle)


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


def _has_current_release(registry: ReleaseRegistry, index: TaskIndex) -> bool:
    entry = index.get(index.current.release)
    return entry is not None and registry.has(entry)

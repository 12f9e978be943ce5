"""Moves snapshots between a store and the files that the processes of one machine map."""

import logging
import threading
import time
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fewhop.core.errors import FewhopError
from fewhop.core.files import (
    cache_directory,
    create_private_folder,
    damaged,
    locked,
    staged_privately,
)
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.graph.snapshot_file import read_header, read_snapshot, snapshot_key, write_snapshot
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.replica.replay import Moment
from fewhop.core.stores.base import (
    CHUNK_BYTES,
    CLAIM_SECONDS,
    GraphLog,
    Head,
    Position,
    StoredSnapshot,
    head_of,
)

log = logging.getLogger(__name__)
RENEW_SECONDS = CLAIM_SECONDS / 5


def fetch(store: GraphLog, head: Head, folder: ModelFolder) -> Snapshot | None:
    """Return the snapshot of `head`, or None if the store has moved on to another.

    It is mapped from the model folder if that has the same file, and otherwise from the cache.
    """
    key = head.snapshot.key
    if not key.isalnum():
        raise damaged(store.name, "its snapshot has a name that fewhop never gives")
    if folder.exists and key == snapshot_key(folder.snapshot_path):
        return read_snapshot(folder.snapshot_path)
    with _cache(folder.cache, head.graph_id) as cache:
        path = cache / f"{key}.snapshot"
        with suppress(FewhopError):  # A copy that is missing or damaged is downloaded.
            return read_snapshot(path)
        if not _download(store, head.snapshot, path):
            path.unlink()
            return None
        try:
            snapshot = read_snapshot(path)
        except FewhopError as error:
            path.unlink()
            if error.code == "damaged":
                raise damaged(store.name, "its snapshot does not match its checksum") from error
            raise
        _keep_only(path)
        return snapshot


def fill(store: GraphLog, path: Path, *, replace: bool = False) -> bool:
    """Start a new epoch from the snapshot file at `path`.

    Without `replace`, it returns False if the store holds the graph already. Of several processes
    that fill one store together, one does and the others wait for it.
    """
    header = read_header(path)
    store.check_durable()
    while True:
        if replace:
            _check_replaceable(store, header.graph_id)
        elif head_of(store, header.graph_id):
            return False
        with _claimed(store, force=replace) as owner:
            if owner and (replace or store.head() is None):
                read_snapshot(path)  # This raises, so that nothing damaged goes in.
                epoch = uuid.uuid4().hex
                start = Position(header.graph_version, chain=epoch)
                if stored := _upload(store, owner, path, start):
                    head = Head(header.graph_id, epoch, position=start, snapshot=stored)
                    if store.begin(owner, head, replace=replace):
                        return True
        time.sleep(0.1)


def compact(
    store: GraphLog, graph_id: str, moment: Moment, *, force: bool, under: Path | None = None
) -> bool:
    """Fold the changes up to `moment` into the store's snapshot, while later ones go on arriving.

    Returns False if another process is at it, or has got further. `force` takes over from one that
    is at it. `under` is the cache, where that is not the usual one.
    """
    with _claimed(store, force=force) as owner:
        if not owner or _overtaken(store, moment):
            return False
        snapshot = moment.view.compacted(forget=True)
        with _cache(under or cache_directory(), graph_id) as cache:
            # One that was overtaken may hold a node that has been erased since, so it goes nowhere.
            if _overtaken(store, moment):
                return False
            path = cache / "next.snapshot"
            write_snapshot(snapshot, graph_id, path)
            stored = None
            if not _overtaken(store, moment):
                stored = _upload(store, owner, path, moment.position)
            if stored is None or not store.fold(owner, stored):
                path.unlink()
                log.warning("Another process took over the compaction of %s.", store.name)
                return False
            _keep_only(path.replace(cache / f"{stored.key}.snapshot"))
    return True


def sweep(under: Path, graph_id: str, keys: Collection[str]) -> None:
    """Delete the graph's snapshots from the cache `under`, but for those with these keys."""
    if (under / "snapshots" / graph_id).is_dir():
        with _cache(under, graph_id) as cache:
            for path in cache.iterdir():
                if path.stem not in keys:
                    path.unlink()


def _overtaken(store: GraphLog, moment: Moment) -> bool:
    """Tell whether the store has another history, or a snapshot that is no older."""
    head = store.head()
    if not head or head.epoch != moment.epoch:
        return True
    folded, wanted = head.snapshot.position.version, moment.position.version
    return folded > wanted or (folded == wanted and head.whole)


def _check_replaceable(store: GraphLog, graph_id: str) -> None:
    """Raise if the store holds another graph. One that is damaged may be replaced."""
    try:
        head_of(store, graph_id)
    except FewhopError as error:
        if error.code != "damaged":
            raise


@contextmanager
def _claimed(store: GraphLog, *, force: bool) -> Iterator[str | None]:
    """Hold the store's claim for as long as the work takes. Yields None if another has it."""
    owner, done = uuid.uuid4().hex, threading.Event()
    if not store.claim(owner, force=force):
        yield None
        return

    def keep_renewing() -> None:
        while not done.wait(RENEW_SECONDS):
            with suppress(FewhopError):  # The store may be back before the claim lapses.
                store.renew(owner)

    threading.Thread(target=keep_renewing, name="fewhop-claim", daemon=True).start()
    try:
        yield owner
    finally:
        done.set()
        with suppress(FewhopError):  # It lapses by itself.
            store.abandon(owner)


def _download(store: GraphLog, stored: StoredSnapshot, path: Path) -> bool:
    """Write a stored snapshot to `path`. Returns False if the store dropped it meanwhile."""
    with staged_privately(path) as draft, draft.open("wb") as file:
        for index in range(stored.chunks):
            chunk = store.chunk(stored.key, index)
            if chunk is None:
                return False
            file.write(chunk)
    return True


def _upload(store: GraphLog, owner: str, path: Path, position: Position) -> StoredSnapshot | None:
    """Stage a snapshot file in the store. Returns None if the claim is lost meanwhile."""
    count = 0
    with path.open("rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            if not store.upload(owner, count, chunk):
                return None
            count += 1
    return StoredSnapshot(snapshot_key(path), count, position)


@contextmanager
def _cache(under: Path, graph_id: str) -> Iterator[Path]:
    """Yield the folder of a graph's cached snapshots, and keep other processes out of it."""
    directory = under / "snapshots" / graph_id
    try:
        create_private_folder(directory)
        with locked(directory):
            yield directory
    except OSError as error:
        raise FewhopError(
            f"A snapshot cannot be written to {directory}: {error.strerror}. "
            "Point FEWHOP_CACHE_DIR at a folder with room for two.",
            "no_cache",
        ) from error


def _keep_only(path: Path) -> None:
    """Delete the other snapshots beside `path`, since they hold nodes that have been removed.

    A process that has one mapped is not disturbed.
    """
    for other in path.parent.iterdir():
        if other != path:
            other.unlink()

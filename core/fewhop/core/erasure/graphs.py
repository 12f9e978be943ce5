"""Erases from the copies of a graph: in a store, the model folder and this machine's cache."""

import re
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from fewhop.core.errors import FewhopError
from fewhop.core.files import cache_directory, locked
from fewhop.core.graph.erasure import Erasure, without
from fewhop.core.graph.layouts import view_of
from fewhop.core.graph.snapshot_file import read_header, read_snapshot, write_snapshot
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.replica import snapshots
from fewhop.core.replica.compaction import compact_up_to
from fewhop.core.replica.replica import Replica
from fewhop.core.replica.rescue import RESCUED
from fewhop.core.replica.writes import write_erasure
from fewhop.core.stores.base import Remnant, Store

_UNOWNED = re.compile(r"[0-9a-f]{24}")
"""Checkpoints with such a name do not say which model folder they are for."""


def erase_from_store(replica: Replica, erasure: Erasure) -> None:
    """Apply an erasure to a store. Afterwards only the store's files may still hold the nodes."""
    moment = write_erasure(replica, erasure)
    if erasure.erased:
        compact_up_to(replica, moment)


def erase_from_first_graph(folder: ModelFolder, erasure: Erasure) -> None:
    """Apply an erasure to the snapshot in a model folder."""
    with locked(folder.path):
        snapshot = read_snapshot(folder.snapshot_path)
        view = view_of(snapshot)
        erased = snapshot.erased.union(erasure.erased).difference(erasure.lifted)
        if view.ids_with_keys(erasure.erased):
            snapshot = erasure.applied(view).compacted()
        elif erased != snapshot.erased:
            # This keeps its fingerprint, by which training knows the folder's dataset.
            snapshot = snapshot.stamped(version=snapshot.version, erased=erased)
        else:
            return
        write_snapshot(snapshot, folder.graph_id(), folder.snapshot_path)


def caches_of(folder: ModelFolder) -> set[Path]:
    """Return the usual cache, and the one in the folder of a server that cannot write to that."""
    return {cache_directory(), folder.path / ".cache" if folder.writable else folder.cache}


def erase_from_caches(
    folder: ModelFolder, graph_id: str, keys: Collection[int], in_use: Collection[str]
) -> Iterator[Remnant]:
    """Take the nodes with `keys` out of this machine's caches, and yield what could not be done.

    Cached snapshots are deleted, but for those whose keys are `in_use` in a store by now.
    """
    for cache in caches_of(folder):
        snapshots.sweep(cache, graph_id, in_use)
        for draft in (cache / RESCUED).glob(f".{graph_id}-*.tmp"):
            draft.unlink(missing_ok=True)
        for path in sorted((cache / RESCUED).glob(f"{graph_id}-*.snapshot")):
            try:  # It is rewritten, since it may be the last copy of the other nodes.
                write_snapshot(without(read_snapshot(path), keys), graph_id, path)
            except FewhopError as error:
                yield Remnant(f"A rescued graph that cannot be read. {error}", "Or delete it.")
    own = folder.checkpoints("")
    for run in own.parent.glob("*"):
        if run.name.startswith(own.name) or _UNOWNED.fullmatch(run.name):
            shutil.rmtree(run)


def restore_graph(folder: ModelFolder, store: Store, backup: Path, *, replace: bool) -> bool:
    """Fill a store from a backup, without the nodes that have been erased since it was made.

    Without `replace`, it returns False if the store holds the graph already.
    """
    erased = _erased(folder, store)
    if not erased:
        return snapshots.fill(store, backup, replace=replace)
    with tempfile.TemporaryDirectory(prefix="fewhop-") as scratch:
        path = Path(scratch) / "graph.snapshot"
        write_snapshot(without(read_snapshot(backup), erased), read_header(backup).graph_id, path)
        return snapshots.fill(store, path, replace=replace)


def _erased(folder: ModelFolder, store: Store) -> frozenset[int]:
    """Return the erased keys. The store knows best, since another machine may have changed them."""
    with suppress(FewhopError):
        return Replica(folder, store).view.erased
    return folder.erased()

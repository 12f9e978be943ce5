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
"""An earlier fewhop did not say which model folder its checkpoints were for."""


def erase_from_store(replica: Replica, erasure: Erasure) -> None:
    """Afterwards no key or row of the store holds the nodes, though its files may."""
    moment = write_erasure(replica, erasure)
    if erasure.erased:
        compact_up_to(replica, moment)


def erase_from_first_graph(folder: ModelFolder, erasure: Erasure) -> None:
    with locked(folder.path):
        snapshot = read_snapshot(path := folder.snapshot_path)
        erased = snapshot.erased.union(erasure.erased) - {*erasure.lifted}
        if view_of(snapshot).ids_with_keys(erasure.erased):
            snapshot = without(snapshot, erasure.erased)
        elif erased == snapshot.erased:
            return
        # Unless it had one of them it keeps its fingerprint, by which training knows its dataset.
        write_snapshot(
            snapshot.stamped(version=snapshot.version, erased=erased), folder.graph_id(), path
        )


def caches_of(folder: ModelFolder) -> set[Path]:
    """A server that cannot write to the usual one has its own in the folder."""
    return {cache_directory(), folder.path / ".cache" if folder.writable else folder.cache}


def erase_from_caches(
    folder: ModelFolder, graph_id: str, erasure: Erasure, in_use: Collection[str]
) -> Iterator[Remnant]:
    """`in_use` has the keys of the snapshots that the stores hold by now."""
    for cache in caches_of(folder):
        snapshots.sweep(cache, graph_id, in_use)
        for draft in (cache / RESCUED).glob(f".{graph_id}-*.tmp"):
            draft.unlink(missing_ok=True)
        for path in sorted((cache / RESCUED).glob(f"{graph_id}-*.snapshot")):
            try:  # it may be the last copy of the other nodes
                write_snapshot(without(read_snapshot(path), erasure.erased), graph_id, path)
            except FewhopError as error:
                yield Remnant(f"A rescued graph that cannot be read. {error}", "Or delete it.")
    own = folder.checkpoints("")
    for run in own.parent.glob("*"):
        if run.name.startswith(own.name) or _UNOWNED.fullmatch(run.name):
            shutil.rmtree(run)


def restore_graph(folder: ModelFolder, store: Store, backup: Path, *, replace: bool) -> bool:
    """`snapshots.fill` from a backup, which may be older than an erasure."""
    if not (erased := _erased(folder, store)):
        return snapshots.fill(store, backup, replace=replace)
    with tempfile.TemporaryDirectory(prefix="fewhop-") as scratch:
        kept, path = without(read_snapshot(backup), erased), Path(scratch) / "graph.snapshot"
        write_snapshot(kept, read_header(backup).graph_id, path)
        return snapshots.fill(store, path, replace=replace)


def _erased(folder: ModelFolder, store: Store) -> frozenset[int]:
    """The store knows best, since an erasure may have been made or lifted on another machine."""
    with suppress(FewhopError):
        return Replica(folder, store).view.erased
    return folder.erased()

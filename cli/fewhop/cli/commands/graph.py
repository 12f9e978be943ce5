"""fewhop graph fill, stores, compact, backup and restore"""

import logging
from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from fewhop.cli.live import live_replica
from fewhop.cli.options import Folder, Store
from fewhop.core.erasure.graphs import restore_graph
from fewhop.core.errors import FewhopError, listed
from fewhop.core.graph.snapshot_file import read_header, write_snapshot
from fewhop.core.releases.backup import (
    bring_releases,
    releases_beside,
    restore_releases,
    save_releases,
)
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.known_stores import KnownPlace, forget, keep, known_stores, remember_store
from fewhop.core.releases.opening import known_as, no_store_reached, open_store, store_url
from fewhop.core.releases.tasks import of_task
from fewhop.core.replica import snapshots
from fewhop.core.replica.compaction import compact_up_to
from fewhop.core.replica.replica import Replica
from fewhop.core.replica.startup import fill_once, open_replica
from fewhop.core.replica.writes import write
from fewhop.core.schema.change import Change

log = logging.getLogger(__name__)
app = Typer(no_args_is_help=True, help="Look after the live graph. Servers may be running.")
File = Annotated[Path, Argument(metavar="FILE", help="A snapshot file.")]


@app.command()
def fill(
    folder: Folder,
    store: Store = None,
    again: Annotated[
        bool,
        Option("--again", help="Even if the graph has been live before. Its changes are lost."),
    ] = False,
) -> None:
    """Put the graph that the folder began with, and its current release, in a new store.

    A store that has the graph is left as it is. One that has lost it waits for a restore. The
    command fails unless a server can start on the store.
    """
    place = ModelFolder.at(folder)
    url = store_url(place, store)
    with closing(open_store(url, place)) as target:
        filled = fill_once(place, target, url, again=again)
    print(f"{target.name} {'now' if filled else 'already'} holds the graph.")


@app.command()
def stores(
    folder: Folder,
    unused: Annotated[
        str | None,
        Option("--forget", metavar="NAME", help="Drop one from the list. Its data stays."),
    ] = None,
    used: Annotated[
        str | None,
        Option("--keep", metavar="NAME", help="Go on using one after the folder was moved."),
    ] = None,
) -> None:
    """List the stores and decision logs that the model folder remembers."""
    place = ModelFolder.at(folder)
    place.check_exists()
    if unused is not None:
        forget(place, unused)
    if used is not None:
        keep(place, used)
    known = known_stores(place)
    lines = [f"Store: {_described(each, place)}" for each in known.stores]
    lines += [f"Decision log: {_described(each, place)}" for each in known.decision_logs]
    print("\n".join(lines) or f"{folder} remembers no store, so it uses its own.")


@app.command()
def compact(folder: Folder, store: Store = None) -> None:
    """Fold the changes into a snapshot.

    Removed nodes are then gone from the store, and so are rows older than their table's keep.
    """
    replica = live_replica(folder, store)
    if _needs_new_snapshot(replica):
        if replica.head is None:
            snapshots.fill(replica.store, replica.folder.snapshot_path)
            replica.sync()
        write(replica, Change())  # Servers take up a snapshot only if it has a later version.
    wanted = replica.now
    if replica.head:
        compact_up_to(replica, wanted)
    version = wanted.view.version
    print(f"Every change up to graph version {version} is in the snapshot of {replica.store.name}.")


@app.command()
def backup(folder: Folder, file: File, store: Store = None) -> None:
    """Write the live graph, at one graph version, to a new file.

    Releases that are in the store go beside it, to FILE.releases.
    """
    releases_file = releases_beside(file)
    for path in (file, releases_file):
        if path.exists() or not path.parent.is_dir():
            raise FewhopError(f"{path} exists, or its folder does not. Name a new file.")
    replica = open_replica(ModelFolder.at(folder), store)
    if replica.head is None:
        raise FewhopError(
            f"{no_store_reached(replica.folder)} Nothing was written. To back up a folder that has "
            "never been served, copy it.",
            "store_needed",
        )
    view = replica.view
    write_snapshot(view.compacted(), replica.graph_id, file)
    size = view.schema.size_in_words(*view.size)
    print(f"Wrote graph version {view.version} ({size}) to {file}.")
    if index := save_releases(replica.store, releases_file):
        for key, task in sorted(index.tasks.items()):
            numbers = listed(map(str, task.numbers))
            print(f"Wrote releases {numbers}{of_task(key)} to {releases_file}.")


@app.command()
def restore(
    folder: Folder,
    file: File,
    store: Store = None,
    replace: Annotated[
        bool, Option("--replace", help="Discard what the store holds of this graph.")
    ] = False,
) -> None:
    """Fill the store from a backup or a rescued graph, in a new epoch. Running servers follow.

    A store that has lost its releases gets those in FILE.releases.
    """
    place, header = ModelFolder.at(folder), read_header(file)
    store = store_url(place, store)
    if (place.exists or not store) and header.graph_id != place.graph_id():
        raise FewhopError(f"{file} holds another graph than {folder}. Check both paths.")
    target = open_store(store, place)
    target.check_durable()
    if store and (replace or target.head() is None):
        # Before the graph, so that a server which starts meanwhile never finds that alone.
        releases_file = releases_beside(file)
        index = restore_releases(target, header.graph_id, releases_file)
        index = index or bring_releases(place, target)
        if index:
            for key, task in sorted(index.tasks.items()):
                print(f"Release {task.current.release}{of_task(key)} is current.")
        else:
            log.warning(
                "%s holds no release, and there is no %s. No server can start on it until you "
                "give it one with: fewhop promote",
                target.name,
                releases_file,
            )
    if not restore_graph(place, target, file, replace=replace):
        raise FewhopError(f"{target.name} is not empty. To discard what it holds, add --replace.")
    remember_store(place, known_as(target, own=not store), replace=True)
    print(f"{target.name} now holds graph version {header.graph_version}.")


def _needs_new_snapshot(replica: Replica) -> bool:
    """Say whether there is no change to fold, and yet a compaction would drop something.

    That is rows which are past their `keep`, or categories which no row has, as after an import.
    """
    view, head = replica.view, replica.head
    if head and head.snapshot.position.version < view.version:
        return False
    if view.holds_expired_rows:
        return True
    return head is not None and view.compacted(forget=True).schema.writable != view.schema.writable


def _described(known: KnownPlace, folder: ModelFolder) -> str:
    if known.is_inherited(folder):
        return f"{known.name} (of the folder at {known.folder_paths[0]})"
    return known.name

"""fewhop graph fill, stores, compact, backup, restore, export and import"""

import json
import logging
import shlex
from contextlib import closing, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from fewhop.cli.data import Data, takes_data
from fewhop.cli.options import Folder, Json, Store
from fewhop.core.erasure.graphs import restore_graph
from fewhop.core.errors import FewhopError, listed, quoted
from fewhop.core.graph.changes.change import Change
from fewhop.core.graph.flatten import flattened
from fewhop.core.graph.snapshot_file import read_header, write_snapshot
from fewhop.core.graph.view import View
from fewhop.core.releases.backup import bring_release, restore_releases, save_releases
from fewhop.core.releases.catalog import Catalog
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.known_stores import forget, known_stores, remember_store
from fewhop.core.releases.opening import known_as, open_store, store_url
from fewhop.core.replica import snapshots
from fewhop.core.replica.compaction import compact_up_to
from fewhop.core.replica.replica import Replica
from fewhop.core.replica.startup import fill_once, open_for_reading
from fewhop.core.replica.writes import write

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

    A store that has the graph is left as it is. One that has lost it waits for a restore.
    """
    place = ModelFolder.at(folder)
    with closing(open_store(url := store_url(place, store), place)) as target:
        filled = fill_once(place, target, url, again=again)
    print(f"{target.name} {'now' if filled else 'already'} holds the graph.")


@app.command()
def stores(
    folder: Folder,
    unused: Annotated[
        str | None,
        Option("--forget", metavar="NAME", help="Drop one from the list. Its data stays."),
    ] = None,
) -> None:
    """List the stores and decision logs that the model folder remembers."""
    place = ModelFolder.at(folder)
    place.check_exists()
    if unused is not None:
        forget(place, unused)
    known = known_stores(place)
    lines = [f"Store: {name}" for name in known.names]
    lines += [f"Decision log: {path}" for path in known.decision_logs]
    print("\n".join(lines) or f"{folder} remembers no store, so it uses its own.")


@app.command()
def compact(folder: Folder, store: Store = None) -> None:
    """Fold the changes into a snapshot.

    Removed nodes are then gone from the store, and so are rows older than their table's keep.
    """
    replica = _replica(folder, store)
    if _holds_old_rows(replica):
        if replica.head is None:
            snapshots.fill(replica.store, replica.folder.snapshot_path)
            replica.sync()
        write(replica, Change())  # servers take up a snapshot only if it has a later version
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
    for path in (file, _releases_of(file)):
        if path.exists() or not path.parent.is_dir():
            raise FewhopError(f"{path} exists, or its folder does not. Name a new file.")
    replica = _replica(folder, store)
    write_snapshot(flattened(view := replica.view), replica.graph_id, file)
    print(f"Wrote graph version {view.version} ({_size(view)}) to {file}.")
    if numbers := save_releases(replica.store, _releases_of(file)):
        print(f"Wrote releases {listed(map(str, numbers))} to {_releases_of(file)}.")


@app.command()
def restore(
    folder: Folder,
    file: File,
    store: Store = None,
    replace: Annotated[
        bool, Option("--replace", help="Discard what the store holds of this graph.")
    ] = False,
) -> None:
    """Fill the store from a backup, in a new epoch. Running servers follow.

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
        current = restore_releases(target, header.graph_id, _releases_of(file))
        if current := current or bring_release(place, target):
            print(f"Release {current} is current.")
        else:
            log.warning(
                "%s holds no release, and there is no %s. Give it one with: fewhop promote",
                *(target.name, _releases_of(file)),
            )
    if not restore_graph(place, target, file, replace=replace):
        raise FewhopError(f"{target.name} is not empty. To discard what it holds, add --replace.")
    remember_store(place, known_as(target, own=not store))
    print(f"{target.name} now holds graph version {header.graph_version}.")


@app.command()
def export(
    folder: Folder,
    out: Annotated[Path, Option(metavar="FOLDER", help="A new folder for the tables.")],
    store: Store = None,
) -> None:
    """Write the live graph as Parquet tables, which train and import read back whole."""
    from fewhop.training.data.linked.export import GRAPH, export_linked
    from fewhop.training.data.tables.export import EDGES, NODES, export_tables

    snapshot = flattened(view := _replica(folder, store).view)
    if snapshot.tables:
        export_linked(snapshot.tables, out.absolute(), _aims(folder, store))
        flags = ["--graph", str(out / GRAPH)]
    else:
        export_tables(snapshot, out.absolute())
        flags = ["--edges", str(out / EDGES), "--nodes", str(out / NODES)]
    print(f"Wrote graph version {view.version} ({_size(view)}). Read it with:")
    print(shlex.join(flags))


@app.command("import")
@takes_data
def import_(
    data: Data,
    folder: Folder,
    store: Store = None,
    replace: Annotated[
        bool, Option("--replace", help="Put DATA in the graph's place, in a new epoch.")
    ] = False,
    extend: Annotated[
        bool, Option("--extend", help="Add the columns and classes that the graph lacks.")
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would change.")] = False,
    as_json: Json = False,
) -> None:
    """Merge tables into the live graph. An empty cell changes nothing, and nothing is removed."""
    from fewhop.training.data.importing import Import

    replica = _replica(folder, store)
    job = Import(replica, data.read(live=replica.view, merging=not replace), replace, extend=extend)
    for warning in job.warnings:
        log.warning(warning)
    version = replica.view.version if dry_run else job.run()
    difference = asdict(job.difference)
    if as_json:
        rest = {"dry_run": dry_run, "graph_version": version, "warnings": job.warnings}
        print(json.dumps(difference | rest, indent=1))
        return
    for name, value in difference.items():
        shown = listed(map(quoted, value)) or 0 if isinstance(value, list) else f"{value:,}"
        print(f"{name.replace('_', ' ').capitalize():<15}{shown}")
    print("Nothing was written." if dry_run else f"The graph is at version {version}.")


def _holds_old_rows(replica: Replica) -> bool:
    """Whether it has no change to fold, and yet rows that are past their `keep`."""
    tables, head = replica.view.tables, replica.head
    if not tables or (head and head.snapshot.position.version < replica.view.version):
        return False
    return tables.flattened(forget=True).schema.forgotten != tables.schema.forgotten


def _size(view: View) -> str:
    return ("{:,} rows, {:,} links" if view.tables else "{:,} nodes, {:,} edges").format(*view.size)


def _aims(folder: Path, url: str | None) -> dict[str, str | None]:
    """What the current release is judged by. The rows are worth having without it."""
    with suppress(FewhopError), closing(Catalog.open(ModelFolder.at(folder), url)) as catalog:
        report = catalog.current_release().report()
        return {"metric": report.metric, "positive_class": report.positive_class}
    return {}


def _releases_of(backup: Path) -> Path:
    return Path(f"{backup}.releases")


def _replica(folder: Path, url: str | None) -> Replica:
    replica = open_for_reading(ModelFolder.at(folder), url)
    if replica.head is None:
        log.warning(
            "%s remembers no store, so this is the graph that it was first trained on. If servers "
            "use a copy of the folder with a store, name it with --store.",
            folder,
        )
    return replica

"""fewhop graph export and import"""

import json
import logging
import shlex
from contextlib import closing, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option

from fewhop.cli.data import Data, takes_data
from fewhop.cli.live import live_replica
from fewhop.cli.options import Folder, Json, Store
from fewhop.core.errors import FewhopError, listed, quoted
from fewhop.core.releases.catalog import Catalog
from fewhop.core.releases.folder import ModelFolder

log = logging.getLogger(__name__)


def export(
    folder: Folder,
    out: Annotated[Path, Option(metavar="FOLDER", help="A new folder for the tables.")],
    store: Store = None,
) -> None:
    """Write the live graph as Parquet tables, which train and import read back whole."""
    from fewhop.training.data.linked.export import GRAPH, export_linked
    from fewhop.training.data.tables.export import EDGES, NODES, export_tables

    snapshot = (view := live_replica(folder, store).view).compacted()
    if snapshot.tables:
        export_linked(snapshot.tables, out.absolute(), _aims(folder, store))
        flags = ["--graph", str(out / GRAPH)]
    else:
        export_tables(snapshot, out.absolute())
        flags = ["--edges", str(out / EDGES), "--nodes", str(out / NODES)]
    print(
        f"Wrote graph version {view.version} ({view.schema.size_in_words(*view.size)}). Read it with:"
    )
    print(shlex.join(flags))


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

    replica = live_replica(folder, store)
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


def _aims(folder: Path, url: str | None) -> dict[str, str | None]:
    """What the current release is judged by. The rows are worth having without it."""
    with suppress(FewhopError), closing(Catalog.open(ModelFolder.at(folder), url)) as catalog:
        report = catalog.current_release().report()
        return {"metric": report.metric, "positive_class": report.positive_class}
    return {}

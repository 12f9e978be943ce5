"""fewhop graph export and import"""

import json
import logging
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated

from typer import Option

from fewhop.cli.data import Data, takes_data
from fewhop.cli.live import live_replica
from fewhop.cli.options import Folder, Json, Store
from fewhop.core.errors import FewhopError, flag, listed, quoted
from fewhop.core.releases.catalog import Catalog
from fewhop.core.releases.folder import ModelFolder

log = logging.getLogger(__name__)


def export(
    folder: Folder,
    out: Annotated[Path, Option(metavar="FOLDER", help="A new folder for the tables.")],
    store: Store = None,
) -> None:
    """Write the live graph as Parquet tables, which train and import read back whole."""
    from fewhop.training.data.dataset.export.folder import export_graph

    view = live_replica(folder, store).view
    task_keys = {task: _judged_by(folder, store, task) for task in view.schema.tasks}
    files = export_graph(view.compacted(), out.absolute(), task_keys)
    size = view.schema.size_in_words(*view.size)
    print(f"Wrote graph version {view.version} ({size}). Read it with:")
    print(" ".join(flag(name, str(out / file)) for name, file in files.items()))


@takes_data
def import_(
    data: Data,
    folder: Folder,
    store: Store = None,
    replace: Annotated[
        bool, Option("--replace", help="Put DATA in the graph's place, in a new epoch.")
    ] = False,
    extend: Annotated[
        bool, Option("--extend", help="Add the columns, classes and tasks that the graph lacks.")
    ] = False,
    correct: Annotated[
        bool, Option("--correct", help="Have a row that differs do so for its whole past too.")
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would change.")] = False,
    as_json: Json = False,
) -> None:
    """Merge tables into the live graph. An empty cell changes nothing, and other rows stay.

    A table or a link that the graph lacks is added, while servers and their writes go on.
    """
    from fewhop.training.data.dataset.merge.importing import Import

    replica = live_replica(folder, store)
    dataset = data.read(live=replica.view, merging=not replace, extending=extend)
    job = Import(replica, dataset, replacing=replace, extend=extend, correct=correct)
    for warning in job.warnings:
        log.warning(warning)
    version = replica.view.version if dry_run else job.run()
    counts = job.difference.counts
    added = {f"{what}_added": names for what, names in job.difference.added.items()}
    if as_json:
        outcome = {"dry_run": dry_run, "graph_version": version, "warnings": job.warnings}
        print(json.dumps(counts | added | outcome, indent=1))
        return
    for name, count in counts.items():
        print(f"{name.replace('_', ' ').capitalize():<15}{count:,}")
    for name, names in added.items():
        if names or name == "columns_added":
            print(f"{name.replace('_', ' ').capitalize():<15}{listed(map(quoted, names)) or 0}")
    print("Nothing was written." if dry_run else f"The graph is at version {version}.")


def _judged_by(folder: Path, url: str | None, task: str) -> dict[str, str | None]:
    """Return the task's keys that say how the current release is judged, if it can be read."""
    place = ModelFolder.at(folder)
    with suppress(FewhopError), closing(Catalog.open(place, url, task=task)) as catalog:
        report = catalog.current_release().report()
        return {"metric": report.metric, "positive_class": report.positive_class}
    return {}

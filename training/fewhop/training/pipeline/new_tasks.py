"""Gives a model folder's live graph the tasks that a training run brings to the folder."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from fewhop.core.errors import FewhopError, flag
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.graph.snapshot_file import read_header
from fewhop.core.releases.catalog import Catalog
from fewhop.core.releases.folder import ModelFolder, Writer
from fewhop.core.replica.replica import Replica
from fewhop.core.replica.startup import open_replica
from fewhop.core.schema.graph import GraphSchema
from fewhop.core.schema.task import Task
from fewhop.training.data.dataset.merge.importing import add_tasks
from fewhop.training.data.dataset.merge.shapes import check_fits


def check_accepts(folder: ModelFolder, snapshot: Snapshot) -> None:
    """Raise unless the folder, and for a new task its live graph, can take a release."""
    folder.check_accepts(snapshot)
    if _is_new_task(folder, snapshot) or _lacks_task(folder, snapshot):
        with _live_graph(folder) as replica:
            tasks = GraphSchema(tables={}, tasks=snapshot.schema.tasks)
            check_fits(replica.view.schema, tasks, replacing=False)
            _check_same_times(replica.view.schema, snapshot.schema.task())


def add_release(folder: ModelFolder, snapshot: Snapshot, write: Writer) -> int:
    """Add a release of the snapshot's task, and return its number.

    Servers load a task's first release at once, so the live graph gets the task before that.
    """
    if not _is_new_task(folder, snapshot):
        return folder.add_release(snapshot, write)
    with _live_graph(folder) as replica:
        if replica.head:
            add_tasks(replica, snapshot)
    number = folder.add_release(snapshot, write)
    if replica.head:
        with closing(Catalog.open(folder, None, task=snapshot.schema.task().name)) as catalog:
            catalog.seed()
    return number


def _is_new_task(folder: ModelFolder, snapshot: Snapshot) -> bool:
    """Say whether the folder exists, and has no release of the snapshot's task."""
    return folder.exists and not folder.for_task(snapshot.schema.task().name).has_releases


def _lacks_task(folder: ModelFolder, snapshot: Snapshot) -> bool:
    """Say whether the folder's first graph lacks the task, which an import may have added since."""
    linked = read_header(folder.snapshot_path).linked if folder.exists else None
    return linked is not None and snapshot.schema.task().name not in linked.tasks


def _check_same_times(live: GraphSchema, task: Task) -> None:
    """Refuse examples that are not the live graph's, which could not tell what a release learnt."""
    stored = live.tasks.get(task.name, task).query
    if stored and task.query and (stored.origin - task.query.origin) % stored.every:
        raise FewhopError(
            f"tasks.{task.name}: an import has added it to the live graph, whose examples lie at "
            "other times than those of these files. Train it on that graph, with fewhop refresh "
            f"FOLDER {flag('task', task.name)}.",
            "wrong_graph",
        )


@contextmanager
def _live_graph(folder: ModelFolder) -> Iterator[Replica]:
    replica = open_replica(folder, None)
    with closing(replica.store):
        yield replica

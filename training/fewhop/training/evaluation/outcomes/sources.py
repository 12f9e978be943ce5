"""Gathers what `fewhop evaluate` and `fewhop threshold` both start from."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from fewhop.core.decisions.folder import LogFolder
from fewhop.core.errors import FewhopError, option
from fewhop.core.graph.layouts import view_of
from fewhop.core.graph.snapshot_file import read_snapshot
from fewhop.core.inference.scorer import Scorer
from fewhop.core.releases.catalog import Catalog
from fewhop.core.releases.release import Release
from fewhop.core.replica.startup import open_replica
from fewhop.core.schema.times import DAY
from fewhop.training.evaluation.outcomes.cases import (
    Cases,
    decided,
    fresh_cases,
    logged_cases,
    without_learnt,
)
from fewhop.training.evaluation.outcomes.derived import labels_of_decisions, newest_labels
from fewhop.training.evaluation.outcomes.labels import LabelFile, LateLabels, read_late_labels


@dataclass(frozen=True)
class Sources:
    """Where the user has said that the labels, the answers and the graph are."""

    labels: LabelFile | None
    """With none, they are derived from the live graph."""
    decisions: Path | None = None
    """The folder of a decision log."""
    store: str | None = None
    within: int = DAY
    """How many microseconds a decision may be from its label's time."""

    def cases(
        self,
        catalog: Catalog,
        current: Release,
        models: list[str],
        warnings: list[str],
    ) -> tuple[LateLabels, list[Cases]]:
        """Read the labels, and pair them with the answers of each release and model.

        Those are the logged decisions, or with no log what `models` of the current release say now.
        What the user should know is added to `warnings`.
        """
        folder = catalog.folder
        log = self.decisions and LogFolder.open(self.decisions, current.manifest.graph_id)
        view = None
        if log and self.labels and folder.exists:  # Then any graph will do that has the task.
            view = view_of(read_snapshot(folder.snapshot_path))
        if view is None or catalog.task not in view.schema.tasks:
            replica = open_replica(folder, self.store)
            with closing(replica.store):
                view = replica.view
        view = view.for_task(catalog.task)
        if self.labels:
            labels = read_late_labels(self.labels, view, current.manifest)
        elif view.schema.task().query is None:
            raise FewhopError(
                f"This needs {option('labels')}, since the task has no query to derive them."
            )
        else:
            view = view_of(view.compacted())
            if log:
                labels = labels_of_decisions(view.snapshot, decided(log, catalog))
            else:
                labels = newest_labels(view.snapshot, current)
        warnings += labels.warnings
        if log:
            within = self.within if self.labels else 0
            groups = logged_cases(log, labels, catalog, within, warnings.append)
        else:
            groups = fresh_cases(Scorer(current, models), view, labels, warnings.append)
        return labels, without_learnt(groups, labels, view, warnings.append)

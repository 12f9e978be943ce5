"""Gathers what `fewhop evaluate` and `fewhop threshold` both start from."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from fewhop.core.decisions.folder import LogFolder
from fewhop.core.graph.layouts import view_of
from fewhop.core.graph.snapshot_file import read_snapshot
from fewhop.core.inference.scorer import Scorer
from fewhop.core.releases.catalog import Catalog
from fewhop.core.releases.release import Release
from fewhop.core.replica.startup import open_replica
from fewhop.core.schema.times import DAY
from fewhop.training.evaluation.outcomes.cases import (
    Cases,
    fresh_cases,
    logged_cases,
    without_learnt,
)
from fewhop.training.evaluation.outcomes.labels import LabelFile, LateLabels, read_late_labels


@dataclass(frozen=True)
class Sources:
    """Where the user has said that the labels, the answers and the graph are."""

    labels: LabelFile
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
        if log and folder.exists:  # The log has the answers, so any version of the graph will do.
            view = view_of(read_snapshot(folder.snapshot_path))
        else:
            replica = open_replica(folder, self.store)
            with closing(replica.store):
                view = replica.view
        labels = read_late_labels(self.labels, view, current.manifest)
        warnings += labels.warnings
        if log:
            groups = logged_cases(log, labels, catalog, self.within, warnings.append)
        else:
            groups = fresh_cases(Scorer(current, models), view, labels, warnings.append)
        return labels, without_learnt(groups, labels, view, warnings.append)

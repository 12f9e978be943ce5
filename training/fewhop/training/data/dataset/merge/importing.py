"""Brings a dataset into a live graph, beside what is there or in its place."""

import tempfile
import uuid
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from pathlib import Path

from fewhop.core.errors import FewhopError, listed, option, quoted
from fewhop.core.graph.erasure import check_lacks
from fewhop.core.graph.growth import Growth
from fewhop.core.graph.layouts import CsrSnapshot, TableSnapshot, TableView
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.graph.snapshot_file import write_snapshot
from fewhop.core.replica.replica import Replica
from fewhop.core.replica.snapshots import fill
from fewhop.core.replica.writes import write, write_growth
from fewhop.core.schema.change import Change
from fewhop.core.schema.feeds import replaced
from fewhop.core.schema.graph import GraphSchema
from fewhop.training.data.dataset.dataset import Dataset
from fewhop.training.data.dataset.merge.comparison import Comparison, as_change
from fewhop.training.data.dataset.merge.growing import GrowingComparison
from fewhop.training.data.dataset.merge.labels import LabelComparison
from fewhop.training.data.dataset.merge.nodes import NodeComparison
from fewhop.training.data.dataset.merge.shapes import check_fits, refuse_misspelt_tables


class Import:
    """One import into a replica's graph. Making it checks everything, and only `run` writes."""

    def __init__(
        self,
        replica: Replica,
        dataset: Dataset,
        replacing: bool,
        *,
        extend: bool = False,
        correct: bool = False,
    ) -> None:
        """Without `extend`, data that has a column or a class which the graph lacks is refused.

        So is a new table that may be a misspelt one. If it is to `correct`, a row that differs does
        so for its whole past.
        """
        self._replica, self._replacing = replica, replacing
        check_lacks(dataset.snapshot, replica.view.erased)
        if not extend:
            refuse_misspelt_tables(replica.view.schema, dataset.snapshot.schema)
        self._comparison = compare(
            replica.view.compacted(), dataset.snapshot, replacing, correct=correct
        )
        self.difference = self._comparison.difference
        self.warnings = list(dataset.warnings)

        new_classes = self._comparison.new_classes()
        if not extend:
            _refuse_new("column", self.difference.added["columns"])
            _refuse_new("class", new_classes)
        if new_classes:
            self.warnings.append(f"The graph gains the class {listed(map(quoted, new_classes))}.")
        self.warnings += self._comparison.warnings()
        if not replacing:
            self._comparison.rehearse()

    def run(self) -> int:
        """Write the data, and return the graph version that has all of it."""
        if self._replacing:
            return self._replace()
        return _write_all(self._replica, self._comparison.steps())

    def _replace(self) -> int:
        replica = self._replica
        if replica.head:
            replica.sync()
        # Versions go on rising, since clients wait for that of their last write.
        data = self._comparison.replacement().stamped(
            version=replica.view.version + 1, erased=replica.view.erased
        )
        if isinstance(data, TableSnapshot) and isinstance(replica.view, TableView):
            data = replace(data, feeds=replaced(replica.view.feeds))
        check_lacks(data, data.erased)
        with tempfile.TemporaryDirectory(prefix="fewhop-") as scratch:
            path = Path(scratch) / "graph.snapshot"
            write_snapshot(data, replica.graph_id, path)
            fill(replica.store, path, replace=True)
        return data.version


def add_tasks(replica: Replica, data: Snapshot) -> None:
    """Give a live graph the tasks that only `data` has, with their labels, and nothing else.

    `data` must have the tables that the graph began with. If it is interrupted, call it again.
    """
    live = replica.view.schema
    names = [
        name for name in data.schema.whole.tasks if name not in live.tasks or name in live.unfilled
    ]
    if not names:
        return
    tasks = GraphSchema(tables={}, tasks={name: data.schema.whole.tasks[name] for name in names})
    check_fits(live, tasks, replacing=False)
    if (growth := Growth.between(live, tasks)).names:
        _write_all(replica, [growth])
    grown = replica.view.compacted()
    labelled = [name for name, task in tasks.tasks.items() if not task.query]
    labels = (
        LabelComparison(grown, data.for_task(name), name, only_adding=True) for name in labelled
    )
    changes = (as_change(fields) for each in labels for fields in each.batches())
    _write_all(replica, chain(changes, [Growth(filled=tuple(names))]))


def _write_all(replica: Replica, steps: Iterable[Change | Growth]) -> int:
    """Store each step in turn, and return the graph version that has them all."""
    if replica.head is None:  # This is the folder's own store, which was never served.
        fill(replica.store, replica.folder.snapshot_path)
        replica.sync()
    written = 0
    try:
        for step in steps:
            if isinstance(step, Growth):
                write_growth(replica, step)
            else:
                # Each has a key, since two batches of a log's rows may be equal and both be meant.
                write(replica, step, key=uuid.uuid4().hex)
            written += 1
    except FewhopError as error:
        raise FewhopError(
            f"The import stopped after {written:,} changes: {error} Run it again to finish.",
            error.code,
        ) from error
    return replica.view.version


def compare(
    live: Snapshot, data: Snapshot, replacing: bool, *, correct: bool = False
) -> Comparison:
    """Work out what has to change in `live` for it to hold `data` too, or in its place."""
    check_same_kind(live.schema, data_is_plain=data.schema.plain)
    if isinstance(live, CsrSnapshot) and isinstance(data, CsrSnapshot):
        return NodeComparison(live, data, replacing)
    return GrowingComparison(live, data, replacing, correct)


def check_same_kind(live: GraphSchema, data_is_plain: bool) -> None:
    """Refuse to import a plain graph into linked tables, or the other way round."""
    if data_is_plain and not live.plain:
        raise FewhopError(
            f"The live graph is linked tables. Describe the data with {option('graph')}."
        )
    if live.plain and not data_is_plain:
        raise FewhopError(
            f"The live graph has no linked tables. Give {option('edges')} and {option('nodes')}, "
            "or train the tables into a new folder."
        )


def _refuse_new(what: str, names: list[str]) -> None:
    if names:
        raise FewhopError(
            f"The graph has no {what} {listed(map(quoted, names), 30)}. Check the spelling. If it "
            f"is meant to be a new {what}, add {option('extend')}."
        )

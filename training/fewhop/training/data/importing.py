"""Brings a dataset into a live graph, beside what is there or in its place."""

import tempfile
import uuid
from dataclasses import replace
from pathlib import Path

import numpy as np

from fewhop.core.errors import FewhopError, listed, quoted
from fewhop.core.graph.csr.layers import STATE
from fewhop.core.graph.erasure import check_lacks
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.graph.snapshot_file import write_snapshot
from fewhop.core.replica.replica import Replica
from fewhop.core.replica.snapshots import fill
from fewhop.core.replica.writes import write
from fewhop.training.data.datasets.dataset import Dataset
from fewhop.training.data.linked.merge import TablesComparison
from fewhop.training.data.merge import Comparison


class Import:
    """Making one checks everything, and writes nothing."""

    def __init__(
        self, replica: Replica, dataset: Dataset, replacing: bool, *, extend: bool = False
    ) -> None:
        """Without `extend`, data that has a column or a class which the graph lacks is refused."""
        self._replica, self._replacing = replica, replacing
        check_lacks(dataset._snapshot, replica.view.erased)
        live = replica.view.compacted()
        check_same_kind(bool(live.tables), bool(dataset._snapshot.tables))
        kind = TablesComparison if live.tables else Comparison
        self._comparison = comparison = kind(live, dataset._snapshot, replacing)
        self.difference, self.warnings = comparison.difference, list(dataset.warnings)
        if not extend:
            _refuse_new("column", comparison.difference.columns_added)
            _refuse_new("class", comparison.new_classes())
        elif classes := comparison.new_classes():
            self.warnings.append(f"The graph gains the class {listed(map(quoted, classes))}.")
        if isinstance(comparison, TablesComparison):
            self.warnings += comparison.doubts()
        else:
            self._doubt(live, comparison)
        if not replacing:
            comparison.rehearse()

    def _doubt(self, live: Snapshot, comparison: Comparison) -> None:
        data = comparison.data
        if comparison.difference.nodes_added == data.nodes and live.nodes:
            self.warnings.append(
                f"The data shares no id with the graph. One has {quoted(data.ids.id(0))}, and the "
                f"other {quoted(live.ids.id(0))}."
            )
        if not self._replacing:
            return
        empty = np.asarray(np.isnan(data.arrays.features).all(0))
        fields = live.feature_schema.fields.values()
        if lacking := [quoted(field.name) for field in fields if empty[field.positions].all()]:
            self.warnings.append(f"No node will have a value for {listed(lacking)}.")
        gaps = np.asarray(np.isnan(data.edge_features).all(0))
        if lacking := [
            quoted(n) for at, n in enumerate(live.feature_schema.edge_columns) if gaps[at]
        ]:
            self.warnings.append(f"No edge will have a value for {listed(lacking)}.")
        if live.arrays.labels[:, STATE].any() and not data.arrays.labels[:, STATE].any():
            self.warnings.append("No node will have a label. Name their column with --label.")

    def run(self) -> int:
        """Returns the graph version that has it all."""
        return self._replace() if self._replacing else self._merge()

    def _replace(self) -> int:
        replica, data = self._replica, self._comparison.data
        if replica.head:
            replica.sync()
        # Versions go on rising, since clients wait for that of their last write.
        if not data.tables:
            data = replace(data, classes=data.classes or tuple(replica.view.classes))
        data = replace(data, version=replica.view.version + 1)
        check_lacks(data := replace(data, erased=replica.view.erased), data.erased)
        with tempfile.TemporaryDirectory(prefix="fewhop-") as scratch:
            write_snapshot(data, replica.graph_id, path := Path(scratch) / "graph.snapshot")
            fill(replica.store, path, replace=True)
        return data.version

    def _merge(self) -> int:
        replica, written = self._replica, 0
        if replica.head is None:  # the folder's own store, before it is first served
            fill(replica.store, replica.folder.snapshot_path)
            replica.sync()
        try:
            for change in self._comparison.changes():
                # With a key, since two batches of a log's rows may be equal, and both are meant.
                write(replica, change, key=uuid.uuid4().hex)
                written += 1
        except FewhopError as error:
            raise FewhopError(
                f"The import stopped after {written:,} changes: {error} Run it again to finish.",
                error.code,
            ) from error
        return replica.view.version


def check_same_kind(live_is_linked: bool, data_is_linked: bool) -> None:
    if live_is_linked and not data_is_linked:
        raise FewhopError("The live graph is linked tables. Describe the data with --graph.")
    if data_is_linked and not live_is_linked:
        raise FewhopError(
            "The live graph has no linked tables. Give --edges and --nodes, or train the tables "
            "into a new folder."
        )


def _refuse_new(what: str, names: list[str]) -> None:
    if names:
        raise FewhopError(
            f"The graph has no {what} {listed(map(quoted, names), 30)}. Check the spelling. If it "
            f"is meant to be a new {what}, add --extend."
        )

"""Compares linked tables, and spells the difference as changes to rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fewhop.core.errors import FewhopError, listed, option, quoted
from fewhop.core.graph.data import NO_ROW, TableData, find_keys
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.jit import Array
from fewhop.core.schema.change import Change
from fewhop.core.schema.times import ALWAYS, NEVER, format_time
from fewhop.training.data.dataset.merge.comparison import (
    Comparison,
    Counts,
    Difference,
    TableComparison,
    as_change,
    batches,
    only_in,
    widest_row,
)
from fewhop.training.data.dataset.merge.labels import LabelComparison
from fewhop.training.data.dataset.merge.logs import live_keys, parent_keys
from fewhop.training.data.dataset.merge.row_cells import RowCells
from fewhop.training.data.dataset.merge.versions import VersionMatch, match_versions
from fewhop.training.data.sources.reading import counted


class RowComparison(Comparison):
    """A row is known by its id. That of a log is known by its content, so none is added twice.

    The live graph must have all of the data's tables, links, columns and tasks by now.
    """

    def __init__(
        self,
        live: Snapshot,
        data: Snapshot,
        replacing: bool,
        *,
        correct: bool = False,
        only_adding: bool = False,
    ) -> None:
        """If it is to `correct`, what differs holds for the past too.

        If it is `only_adding`, a stored row or label that differs is left as it is.
        """
        super().__init__(live, data, replacing)
        self._correct, self._only_adding, self._timed = correct, only_adding, live.schema.timed
        self._live_tables = {name: live.table(name) for name in data.schema.tables}
        self._data_tables = {name: data.table(name) for name in data.schema.tables}
        self._versions: dict[str, VersionMatch] = {}
        self._tables = {name: self._compare_table(name) for name in data.schema.tables}
        self._labels = [
            LabelComparison(
                live, data, name, replacing=replacing, correct=correct, only_adding=only_adding
            )
            for name, task in data.schema.tasks.items()
            if not task.query
        ]
        counts = {
            "rows": list(map(self._count_rows, self._tables)),
            "labels": [each.counts for each in self._labels],
        }
        self.difference = Difference(
            counts={
                f"{noun}_{what}": sum(getattr(each, what) for each in counts[noun])
                for noun in counts
                for what in Counts._fields
            },
            added={},
        )

    def warnings(self) -> Iterator[str]:
        for name, table in self._tables.items():
            lost = only_in(table.live.schema.features, table.data.schema.features)
            if lost and self._replacing:
                yield f"No row of {name} will have a value for {listed(map(quoted, lost))}."
        for name, versions in self._versions.items():
            if removed := int(versions.stays_removed.sum()):
                way_back = f" To bring them back, add {option('correct')}."
                yield (
                    f"Left out {counted(removed, 'row')} that {name} had, and that a change has "
                    f"removed.{way_back if self._data.schema.tables[name].id else ''}"
                )
        left = {name: len(self._left_as_stored(name)) for name in self._versions}
        stored = [f"{counted(rows, 'row')} of {name}" for name, rows in left.items() if rows]
        if labels := sum(each.left_as_stored for each in self._labels):
            stored.append(counted(labels, "label"))
        if stored:
            yield (
                f"Kept the stored values of {listed(stored)}, where the files have others. An "
                "import that adds to the schema changes nothing that is stored, since that may be "
                "newer. If the files are newer, import them again."
            )

    def changes(self) -> Iterator[Change]:
        extend = bool(self.new_classes())
        for fields in self._batches():
            yield as_change({"extend": extend, "correct": self._correct} | fields)

    def _compare_table(self, name: str) -> TableComparison:
        """Compare every version in a merge, and otherwise only the rows as they stand."""
        if self._replacing:
            live, data = self._live_tables[name], self._data_tables[name]
            matches, whole = find_keys(live.keys, data.keys), np.ones(len(data), bool)
            matches[~np.append(live.present, False)[matches]] = NO_ROW
        else:
            live, data = self._live.history(name), self._data.history(name)
            if not self._timed:
                _check_no_history(data)
            keys = live_keys(self._live, self._data, name)
            self._versions[name] = match_versions(live, data, keys, correct=self._correct)
            matches, whole = self._versions[name].matches, data.since != ALWAYS
        table = TableComparison(live, data, matches, self._replacing, whole)
        if not data.schema.id:  # The rows of a log that match are the same, and never change.
            table.differs[:] = False
            return table
        matched = np.flatnonzero(matches != NO_ROW)
        table.differs[matched] |= data.times[matched] != live.times[matches[matched]]
        for column, parent in data.schema.links.items():
            before = parent_keys(live, column, self._live_tables[parent])[matches[matched]]
            after = parent_keys(data, column, self._data_tables[parent])[matched]
            table.differs[matched] |= (before != after) & ((after != 0) | whole[matched])
        for field in data.schema.features.number_fields:
            if (position := live.schema.features.positions.get(field.name)) is not None:
                before = live.exact(position)[matches[matched]]
                after = data.exact(data.schema.features.positions[field.name])[matched]
                table.differs[matched] |= (before < after) | (before > after)
        return table

    def _to_write(self, name: str) -> Array:
        """Return the positions of the versions that a merge writes."""
        return np.setdiff1d(self._differing(name), self._left_as_stored(name), assume_unique=True)

    def _differing(self, name: str) -> Array:
        wanted = self._tables[name].to_write()
        return wanted[~self._versions[name].is_passed_over[wanted]]

    def _left_as_stored(self, name: str) -> Array:
        """Return the positions of the versions that differ from stored ones, if only adding."""
        differing = self._differing(name)
        is_stored: Array = self._versions[name].matches[differing] != NO_ROW
        return differing[is_stored] if self._only_adding else differing[:0]

    def _count_rows(self, name: str) -> Counts:
        if self._replacing:
            return self._tables[name].counts()
        keys, versions = self._tables[name].data.keys, self._versions[name]
        written = self._to_write(name)
        is_known = versions.is_known[written]
        return Counts(
            added=len(np.unique(keys[written[~is_known]])),
            updated=len(np.unique(keys[written[is_known]])),
            removed=len(np.unique(keys[versions.is_removal])),
        )

    def _batches(self) -> Iterator[dict[str, Any]]:
        """Yield the fields of each change."""
        for name in self._tables:
            yield from self._batches_of_table(name)
        for labels in self._labels:
            yield from labels.batches()

    def _batches_of_table(self, name: str) -> Iterator[dict[str, Any]]:
        table, versions = self._tables[name], self._versions[name]
        cells, is_new = RowCells(table.data, self._data_tables), ~versions.is_known & self._timed
        width = widest_row(table.live.schema.features)
        for batch in batches(self._to_write(name), width):
            rows = cells.with_history(batch, is_dated=versions.is_dated, is_new=is_new)
            yield {"upsert_rows": {name: rows}}
        if table.data.schema.id:
            for batch in batches(np.flatnonzero(versions.is_removal), width):
                yield {"upsert_rows": {name: cells.removals(batch)}}
            return
        # A log's new rows have brought their ends along. A stored one needs a change of that time.
        ended = np.flatnonzero(versions.is_removal & versions.is_known)
        ends = table.data.until[ended]
        for end in np.unique(ends).tolist():
            for batch in batches(ended[ends == end], width):
                rows = cells.rows(batch)
                yield {"remove_rows": {name: rows}, "at": format_time(end), "correct": False}


def _check_no_history(data: TableData) -> None:
    if (
        (data.since != ALWAYS).any()
        or (data.until != NEVER).any()
        or (data.arrived != ALWAYS).any()
    ):
        raise FewhopError(
            f"tables.{data.schema.name}: the live graph has no times, so it keeps no versions or "
            "arrivals. Give each row once, as it stands, without updated, until and arrived."
        )

"""Compares the labels of one task of linked tables, and spells the difference as changes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fewhop.core.graph.data import NO_ROW, find_keys
from fewhop.core.graph.snapshot import Snapshot
from fewhop.training.data.dataset.merge.comparison import (
    batches,
    changed_labels,
    count,
    widest_row,
)
from fewhop.training.data.dataset.merge.row_cells import label_rows


class LabelComparison:
    """A label is known by its row and its time."""

    def __init__(
        self,
        live: Snapshot,
        data: Snapshot,
        task: str,
        *,
        replacing: bool = False,
        correct: bool = False,
        only_adding: bool = False,
    ) -> None:
        """`RowComparison` explains the options."""
        self._task, self._data = live.schema.task(task), data
        ours, theirs = live.examples(task), data.examples(task)
        self._examples = theirs
        matches = find_keys(ours.keys, theirs.keys)
        differs = changed_labels(ours, theirs, matches, replacing)
        if theirs.task.known and theirs.known_at is not None and ours.known_at is not None:
            differs |= theirs.known_at != np.append(ours.known_at, 0)[matches]
        if theirs.exact is not None and ours.exact is not None:
            differs |= theirs.exact != np.append(ours.exact, 0)[matches]

        is_left = differs & (matches != NO_ROW) & only_adding
        self.left_as_stored = int(is_left.sum())
        """How many labels differ, and are not written since it is only adding."""
        is_counted = ~is_left
        if self._task.timed and not (replacing or correct):
            # A label that a change has taken away stays so.
            is_counted &= (matches != NO_ROW) | ~np.isin(theirs.keys, live.history(task).keys)
        self.counts = count(matches[is_counted], differs[is_counted], len(ours), replacing)
        self._to_write = np.flatnonzero(differs & is_counted)

    def batches(self) -> Iterator[dict[str, Any]]:
        """Yield the fields of each change that writes the labels which are new or differ."""
        task = self._task
        table = self._data.table(task.table)
        for batch in batches(self._to_write, widest_row(task.label_rows.features)):
            yield {"upsert_rows": {task.name: label_rows(self._examples, table, batch)}}

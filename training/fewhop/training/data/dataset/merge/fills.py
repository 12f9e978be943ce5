"""Gives the stored rows of linked tables their cells in the columns and links that were added.

Such a cell holds for its row's past, as it would have if the first files had had the column. No
release reads it yet, so no answer moves, and the next refresh finds it in all of its examples.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fewhop.core.graph.data import NO_ROW, TableData
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.jit import Array
from fewhop.training.data.dataset.merge.comparison import batches, widest_row
from fewhop.training.data.dataset.merge.logs import live_keys
from fewhop.training.data.dataset.merge.row_cells import RowCells


class Fill:
    """The cells that `data` has for one table's unfilled columns, and that stored rows lack."""

    def __init__(self, live: Snapshot, data: Snapshot, name: str, columns: list[str]) -> None:
        self._data, self._columns = data, columns
        stored, self._table = live.history(name), data.history(name)
        self._keys, self._width = live_keys(live, data, name), widest_row(stored.schema.features)
        is_wanted = np.zeros(len(self._table), bool)
        for column in columns:
            lacking = stored.keys[~_has_cell(stored, column)]
            is_wanted |= _has_cell(self._table, column) & np.isin(self._keys, lacking)
        self._to_write = np.flatnonzero(is_wanted)
        self.rows = len(np.unique(self._keys[is_wanted]))
        """How many stored rows gain a cell."""

    @classmethod
    def of_each_table(cls, live: Snapshot, data: Snapshot) -> Iterator["Fill"]:
        """Yield the fill of each table of which the data has an unfilled link or column."""
        for name, table in data.schema.tables.items():
            own = *table.links, *table.features.fields
            if columns := [each for each in own if f"{name}.{each}" in live.schema.unfilled]:
                yield cls(live, data, name, columns)

    def batches(self) -> Iterator[dict[str, Any]]:
        """Yield the fields of each change."""
        schema = self._table.schema
        parents = {parent: self._data.table(parent) for parent in schema.links.values()}
        cells = RowCells(self._table, parents)
        for batch in batches(self._to_write, self._width):
            rows = cells.fills(batch, self._keys[batch], self._columns)
            yield {"upsert_rows": {schema.name: rows}}


def _has_cell(table: TableData, column: str) -> Array:
    """Return a mask of the rows that have something in a link or a feature column."""
    if column in table.schema.links:
        return np.asarray(table.links(column) != NO_ROW)
    positions = table.schema.features.fields[column].positions
    return np.asarray(~np.isnan(table.values[:, positions]).all(1))

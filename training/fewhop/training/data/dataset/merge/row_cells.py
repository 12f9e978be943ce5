"""Spells the rows and the labels of a dataset as those of a change, with their history."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from fewhop.core.graph.data import NO_ROW, Examples, TableData
from fewhop.core.jit import Array
from fewhop.core.schema.change import ARRIVED_CELL, FILL_CELL, SINCE_CELL, UNTIL_CELL
from fewhop.core.schema.times import ALWAYS, NEVER, format_time
from fewhop.training.data.dataset.merge.comparison import as_sent, label_as_sent

Row: TypeAlias = dict[str, Any]


class RowCells:
    """Gives the cells of some versions in a table's history. It reads each column only once."""

    def __init__(self, table: TableData, parents: Mapping[str, TableData]) -> None:
        self._table, self._parents, schema = table, parents, table.schema
        self._links = {column: table.links(column) for column in schema.links}
        self._exact = {
            field.name: table.exact(schema.features.positions[field.name])
            for field in schema.features.number_fields
        }
        self._since, self._until, self._arrived = table.since, table.until, table.arrived
        self._removal_arrived = table.removal_arrived

    def rows(self, batch: Array) -> list[Row]:
        """Return the rows at these positions. An empty cell is left out, and so changes nothing."""
        return [_without_nulls(row) for row in self._whole_rows(batch)]

    def with_history(self, batch: Array, *, is_dated: Array, is_new: Array) -> list[Row]:
        """Do as `rows` does, with the time from which each holds and its arrival where they count.

        The masks are over the whole table. A row that has neither holds from when it is written.
        """
        rows = []
        for position, row in zip(batch.tolist(), self._whole_rows(batch), strict=True):
            if self._since[position] == ALWAYS:
                row = _without_nulls(row)
            if is_dated[position]:
                row[SINCE_CELL] = _time_cell(self._since[position])
            if is_dated[position] or is_new[position]:
                row[ARRIVED_CELL] = _time_cell(self._arrived[position])
            if not self._table.schema.id and self._until[position] != NEVER:
                row[UNTIL_CELL] = _time_cell(self._until[position])
            rows.append(row)
        return rows

    def removals(self, batch: Array) -> list[Row]:
        """Return the rows that only remove the rows of these versions, each at its `until`."""
        id_column = self._table.schema.id
        assert id_column is not None
        return [
            {
                id_column: row_id,
                SINCE_CELL: _time_cell(self._until[position]),
                UNTIL_CELL: _time_cell(self._until[position]),
                ARRIVED_CELL: _time_cell(self._removal_arrived[position]),
            }
            for position, row_id in zip(batch.tolist(), self._table.ids(batch), strict=True)
        ]

    def fills(self, batch: Array, keys: Array, columns: Sequence[str]) -> list[Row]:
        """Return the rows that give some `columns` to the stored rows with `keys`.

        That of a log has all its cells, so that an erasure finds it in a decision log by its links.
        """
        id_column, rows = self._table.schema.id, []
        for position, key, row in zip(batch.tolist(), keys.tolist(), self.rows(batch), strict=True):
            if id_column:
                row = {name: row[name] for name in (id_column, *columns) if name in row}
                if self._since[position] != ALWAYS:
                    row[SINCE_CELL] = _time_cell(self._since[position])
                if self._until[position] != NEVER:
                    row[UNTIL_CELL] = _time_cell(self._until[position])
            rows.append(row | {FILL_CELL: key})
        return rows

    def _whole_rows(self, batch: Array) -> list[Row]:
        table, schema = self._table, self._table.schema
        columns: dict[str, list[Any]] = {}
        if schema.time:
            columns[schema.time] = list(map(format_time, table.times[batch].tolist()))
        if schema.id:
            columns[schema.id] = table.ids(batch)
        for column, parent in schema.links.items():
            columns[column] = _linked_ids(self._parents[parent], self._links[column][batch])
        for name, field in schema.features.fields.items():
            if name in self._exact:
                numbers = self._exact[name][batch].tolist()
                columns[name] = [None if np.isnan(each) else as_sent(each) for each in numbers]
            else:
                values = table.values[batch]
                columns[name] = [as_sent(field.decode(row, table.texts)) for row in values]
        return _as_rows(columns)


def label_rows(examples: Examples, table: TableData, batch: Array) -> list[Row]:
    """Return some labels as a change has them. `table` is the one whose rows they label."""
    task = examples.task
    (id_column,) = task.label_rows.links
    columns: dict[str, list[Any]] = {id_column: table.ids(examples.rows[batch])}
    for name, times in ((task.known, examples.known_at), (task.time, examples.seeds.times)):
        if name and times is not None:
            columns[name] = list(map(format_time, times[batch].tolist()))
    if examples.arrived is not None:
        columns[ARRIVED_CELL] = list(map(_time_cell, examples.arrived[batch]))
    if examples.exact is None:
        columns[task.label] = [label_as_sent(examples, index) for index in batch.tolist()]
    else:
        columns[task.label] = as_sent(examples.exact[batch].tolist())
    return _as_rows(columns)


def _time_cell(time: int) -> str | None:
    return None if time == ALWAYS else format_time(int(time))


def _linked_ids(parent: TableData, links: Array) -> list[str | None]:
    ids = iter(parent.ids(links[links != NO_ROW]))
    return [None if link == NO_ROW else next(ids) for link in links.tolist()]


def _as_rows(columns: Mapping[str, list[Any]]) -> list[Row]:
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


def _without_nulls(row: Row) -> Row:
    return {name: cell for name, cell in row.items() if cell is not None}

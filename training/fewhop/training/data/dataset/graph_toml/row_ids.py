"""Reads the id of each row of a table: from one column or several, and once or for each version."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fewhop.core.errors import FewhopError
from fewhop.core.graph.data import NO_ROW
from fewhop.core.jit import Array
from fewhop.core.schema.columns import MAX_TEXT_LENGTH
from fewhop.core.schema.compound import SEPARATOR, escaped, id_name, usual_part
from fewhop.core.schema.ids import PackedIds
from fewhop.core.schema.times import format_time
from fewhop.training.data.columns.ids import IdColumn
from fewhop.training.data.columns.source_table import SourceTable
from fewhop.training.data.dataset.graph_toml.history_columns import SINCE
from fewhop.training.data.dataset.graph_toml.spec import TableSpec
from fewhop.training.data.sources.table import Cells


@dataclass(frozen=True)
class RowIds:
    """The ids of a table. Unless they may repeat or are joined, they stay in the workspace."""

    name: str
    given: IdColumn | Cells
    parts: tuple[str, ...] = ()
    """The columns that they are joined from, if those are several."""

    @property
    def positions(self) -> Array | None:
        """The position of each row's id among `distinct`, where that may not be the row's own."""
        return self.given.codes if isinstance(self.given, Cells) else None

    @cached_property
    def distinct(self) -> PackedIds:
        """Each id, in the order in which they first occur."""
        given = self.given
        return PackedIds.of(given.values) if isinstance(given, Cells) else given.packed()

    def find(self, ids: IdColumn) -> tuple[Array, Cells]:
        """Return the position of each of `ids` in `distinct` or NO_ROW, and those that lack one."""
        own = self.given
        if isinstance(own, Cells):
            cells, known = ids.cells(), {each: index for index, each in enumerate(own.values)}
            found = np.array([known.get(each, NO_ROW) for each in cells.values], np.int32)
            absent = cells.mapped(None if each in known else each for each in cells.values)
            return cells.spread(found, NO_ROW), absent
        rows = np.arange(own.table.count(), dtype=np.int32) if ids == own else ids.rows_in(own)
        if (rows != NO_ROW).sum() < ids.present().sum():
            return rows, ids.not_in(own).cells()
        return rows, Cells([], np.full(len(rows), -1, np.int32))


def read_ids(source: SourceTable, given: TableSpec) -> RowIds | None:
    """Return the ids of a table that has any, once the rows that repeat another are gone."""
    if not given.id_columns:
        return None
    positions = [source.column(column, "id") for column in given.id_columns]
    names = tuple(map(source.name, positions))
    name, parts = id_name(names), names if len(names) > 1 else ()
    for position in positions:
        source.assign(position, "id")
    # As in a change, a row may bring its whole id along.
    headings = [heading.name for heading in source.table.headings]
    if parts and name in headings:
        positions = [headings.index(name)]
        source.assign(positions[0], "id")
    columns = list(map(source.ids, positions))
    for position, column in zip(positions, columns, strict=True):
        source.require_cells(position, column.present(), "id")
    compared = ", ".join(column.comparable for column in columns)
    repeats = source.drop_repeated_rows(compared, compared=source.unread)

    if len(columns) > 1:
        ids = RowIds(name, _joined(source, given, positions), parts)
    else:
        ids = RowIds(name, columns[0].cells() if repeats else columns[0], parts)
    has_versions = given.updated is not None or SINCE in headings
    if isinstance(ids.given, Cells) and not has_versions:
        source.require_distinct(
            ids.given,
            f"Keep one row for each id. If these are events, remove id from [{source.place}]. If "
            "they are versions of one row, name the column that says from when each holds with "
            "updated.",
        )
    return ids


def _joined(source: SourceTable, given: TableSpec, positions: list[int]) -> Cells:
    """Return the id that the columns at `positions` make together in each row."""
    joined = None
    for column, position in zip(given.id_columns, positions, strict=True):
        if column == given.clock:
            cells, clocks = source.clocks(position)
            values, codes = [each.isoformat() for each in clocks], cells.codes
        elif column == given.time and column not in given.links:
            times, codes = np.unique(source.times(position), return_inverse=True)
            values = list(map(format_time, times.tolist()))
        else:
            cells = source.ids(position).cells()
            values, codes = list(map(usual_part, cells.values)), cells.codes
        part = np.array(list(map(escaped, values)), object)[codes]
        joined = part if joined is None else joined + SEPARATOR + part
    assert joined is not None
    ids = Cells.of(joined.tolist())
    if max(map(len, ids.values), default=0) > MAX_TEXT_LENGTH:
        raise FewhopError(
            f"{source.place}.id: its columns together have over {MAX_TEXT_LENGTH} characters. "
            "Name shorter ones."
        )
    return ids

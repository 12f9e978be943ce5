"""Gives a stored column the cells and the type that it has in SQL."""

import numpy as np

from fewhop.core.graph.data import TableData
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.jit import Array
from fewhop.core.schema.tables import TableSchema
from fewhop.core.schema.times import ALWAYS, DAY, SECOND, YEAR_2020
from fewhop.training.data.queries.expressions import SqlColumn

_TIME = np.dtype("M8[us]")
_ARRAY_TYPES = {"DOUBLE": np.dtype(float), "BOOLEAN": np.dtype(float), "TIMESTAMP": _TIME}


def no_cells(table: TableSchema, column: str) -> SqlColumn:
    """Return a column with no rows. Ids, links and categories are text, whatever they look like."""
    sql_type = "VARCHAR"
    if column == table.time and column not in table.links:
        sql_type = "TIMESTAMP"
    elif field := table.features.fields.get(column):
        sql_type = "DOUBLE" if field.first.kind == "number" else field.kind.sql_type
    return SqlColumn(np.empty(0, _ARRAY_TYPES.get(sql_type, object)), sql_type)


def read_cells(snapshot: Snapshot, history: TableData, column: str) -> SqlColumn:
    """Return the cell of each of a table's versions, and then a null, which NO_ROW picks."""
    empty, sql_type = no_cells(history.schema, column)
    null = np.array([None], empty.dtype)
    return SqlColumn(np.concatenate([_cells(snapshot, history, column), null]), sql_type)


def _cells(snapshot: Snapshot, history: TableData, column: str) -> Array:
    table = history.schema
    if column in table.links:
        ids = np.array([*snapshot.table(table.links[column]).ids(), None], object)
        return np.asarray(ids[history.links(column)])
    if column == table.time:
        return np.where(history.times == ALWAYS, np.datetime64("NaT"), history.times.view(_TIME))
    if column == table.id:
        return np.array(history.ids(), object)
    field = table.features.fields[column]
    if field.first.kind == "number":
        return history.exact(field.position)
    if field.first.kind == "date":
        seconds = np.round(history.column(field.position).astype(float) * (DAY / SECOND))
        return np.asarray(np.datetime64(YEAR_2020, "us") + seconds.astype("m8[s]"))
    stored = np.stack([history.column(position) for position in field.positions.tolist()], axis=1)
    return field.kind.exported(stored, field, history.texts if field.kind.has_terms else {})

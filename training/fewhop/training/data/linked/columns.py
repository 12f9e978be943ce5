"""Flattened tables as columns of cells again, to export and to compare."""

import numpy as np

from fewhop.core.graph.temporal.segments import EXAMPLE, KEY, LINKS, TIME, Rows
from fewhop.core.graph.temporal.table_data import RowData
from fewhop.core.graph.temporal.tables import Tables
from fewhop.core.jit import Array
from fewhop.core.schema.times import LAST_TIME, NEVER
from fewhop.training.data.tables.export import Columns, feature_columns


def table_columns(tables: Tables, number: int) -> tuple[Array, Columns]:
    """The positions of a table's rows, without those that only links name, and their cells."""
    schema, content = tables.schema, tables.segments[0].content
    data = RowData(tables, number)
    table, positions, values = data.schema, data.positions, data.values
    real = (content.rows[positions, TIME] != NEVER) | (number == schema.label_table)
    rows = content.rows[positions := positions[real]]
    columns = {table.id: _ids(content, rows[:, KEY])} if table.id else {}
    columns |= {name: _ids(content, rows[:, at]) for at, name in enumerate(table.links, LINKS)}
    times = {table.time: TIME}
    if number == schema.label_table:
        times = {schema.task.known: TIME, table.time: EXAMPLE}
    for name, at in times.items():
        if name:
            written = np.datetime_as_string(np.minimum(rows[:, at], LAST_TIME).astype("M8[us]"))
            columns[name] = written.astype(object), "TIMESTAMP"
    having = positions.tolist() if table.features.text_fields else ()
    texts = {key: text for at in having for key, text in content.texts(at).items()}
    return positions, columns | feature_columns(table.features, values[real], texts)


def _ids(content: Rows, keys: Array) -> tuple[Array, str]:
    distinct, places = np.unique(keys, return_inverse=True)
    positions = np.where(distinct == 0, -1, content.rows[:, KEY].searchsorted(distinct))
    ids = [None if at < 0 else content.id(at) for at in positions.tolist()]
    return np.array(ids, object)[places], "VARCHAR"

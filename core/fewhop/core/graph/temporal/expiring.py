"""Makes a change whole where it leans on a row that is past its `keep`.

A compaction may have dropped that row while this replica still has it. The change will be replayed
on that snapshot too, and must leave the same row there.
"""

from functools import partial

from fewhop.core.graph.temporal.tables import Tables
from fewhop.core.schema.change import FILL_CELL, Change, with_fields
from fewhop.core.schema.parsing import NamedCells
from fewhop.core.schema.tables import TableSchema
from fewhop.core.schema.times import ALWAYS


def with_expiring_cells(tables: Tables, change: Change) -> Change:
    """Return a parsed change in which such a row has all its cells, and its label has its time."""
    schema, upserted = tables.schema.graph.whole, dict(change.upsert_rows)
    for name, rows in change.upsert_rows.items():
        table = schema.id_table(name) if name in schema.writable else None
        if table is None or table.id is None or table.keep is None:
            continue
        if rows and FILL_CELL in rows[0]:
            continue
        kept_from = max(tables.newest, tables.schema.forgotten or ALWAYS) - table.keep
        expiring = partial(_expiring, tables, table, kept_from)
        if (task := schema.tasks.get(name)) is None:
            upserted[name] = [expiring(row.get(table.id)) | row for row in rows]
        elif task.time and task.time == table.time:
            (link,) = task.label_rows.links
            stored = (expiring(row.get(link)) for row in rows)
            upserted[name] = [
                {task.time: cells[task.time]} | row if cells else row
                for row, cells in zip(rows, stored, strict=True)
            ]
    return with_fields(change, upsert_rows=upserted)


def _expiring(tables: Tables, table: TableSchema, kept_from: int, row_id: object) -> NamedCells:
    """Return the cells of a stored row that is older than `kept_from`, or else none."""
    if not isinstance(row_id, str):
        return {}
    key = table.key(row_id)
    if tables.time_of(key) >= kept_from:
        return {}
    cells = tables.decode(int(tables.find([key])[0]))
    return {
        name: cells[name] for name in cells if cells[name] is not None and name != table.updated
    }

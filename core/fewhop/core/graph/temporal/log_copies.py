"""The copies of one row in a log that has gained columns or links, in which they may differ.

What was added does not count in a row's key, so such rows are copies, and their keys follow each
other. They can be removed one by one, and `keys.count_copies` needs the rest to have no gap.
"""

from collections.abc import Sequence

import numpy as np

from fewhop.core.graph.temporal.packed import KEY, LINKS, NO_KEY, TABLE, Rows
from fewhop.core.graph.temporal.stack import NO_HANDLE
from fewhop.core.graph.temporal.tables import Tables
from fewhop.core.graph.temporal.versions import Version
from fewhop.core.jit import Array
from fewhop.core.schema.columns import FeatureSchema, widened
from fewhop.core.schema.tables import TableSchema
from fewhop.core.schema.times import ALWAYS


def copies_meant(
    tables: Tables, features: FeatureSchema, rows: Sequence[Version], copies: Array
) -> list[int]:
    """Return the keys among `copies` that `rows` stand for, which all have the key of the first.

    A row takes a copy that has the same added cells. Failing that, it takes one that has no other
    value in any of them, since either may be from before the cell was added.
    """
    table = tables.schema.tables[rows[0].head[TABLE]]
    stored = {}
    for key, handle in zip(copies.tolist(), tables.find(copies, ALWAYS).tolist(), strict=True):
        content, position = tables.place(handle)
        head = content.rows[position].tolist()
        stored[key] = _added_cells(table, features, head, content.stored(position))
    wanted = [_added_cells(table, features, row.head, np.asarray(row.values)) for row in rows]

    def are_compatible(first: dict[str, object], second: dict[str, object]) -> bool:
        return all(first[name] == second[name] for name in first.keys() & second.keys())

    found = []
    for fits in (dict.__eq__, are_compatible):
        for cells in list(wanted):
            if key := next((key for key, each in stored.items() if fits(cells, each)), None):
                found.append(key)
                wanted.remove(cells)
                del stored[key]
    return found


def closing_gaps(tables: Tables, dropped: Rows) -> list[Rows]:
    """Return the parts that move copies down to the keys of those that are to be `dropped`."""
    has_grown = np.array([bool(table.added) and not table.id for table in tables.schema.tables])
    keys = dropped.rows[:-1, KEY][has_grown[dropped.rows[:-1, TABLE]]]
    gone, moves = set(keys.tolist()), dict[int, int]()
    for free in keys[tables.find(keys + 1, ALWAYS) != NO_HANDLE].tolist():
        key = free
        if key - 1 in gone or key - 1 in moves:  # It lies in a run that has been walked.
            continue
        while tables.find([key := key + 1], ALWAYS)[0] != NO_HANDLE:
            if key not in gone:
                moves[key], free = free, free + 1
    moved = tables.versions(list(moves)) if moves else None
    if moved is None:
        return []
    rows = moved.rows.copy()
    rows[:-1, KEY] = [moves[key] for key in rows[:-1, KEY].tolist()]
    return [moved.retracted(), moved._replace(rows=rows)]


def _added_cells(
    table: TableSchema, features: FeatureSchema, head: Sequence[int], values: Array
) -> dict[str, object]:
    """Return those of a row's added links and columns that are not empty, for comparison."""
    cells: dict[str, object] = {
        column: head[slot]
        for slot, column in enumerate(table.links, LINKS)
        if column in table.added and head[slot] != NO_KEY
    }
    stored = widened(values, len(features.columns))
    for name, field in features.fields.items():
        if name in table.added and not np.isnan(own := stored[field.positions]).all():
            cells[name] = np.nan_to_num(own).tolist()  # A set lacks the members that came later.
    return cells

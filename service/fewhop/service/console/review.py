"""What a person should know about the rows that they are trying, before those are stored."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fewhop.core.errors import FewhopError, quoted
from fewhop.core.graph.temporal.segments import KEY, TABLE, TIME
from fewhop.core.graph.temporal.tables import Tables
from fewhop.core.schema.change import Change
from fewhop.core.schema.columns import Value
from fewhop.core.schema.parsing import parse_id
from fewhop.core.schema.times import NEVER


@dataclass(frozen=True)
class UnknownLink:
    """A cell with an id that no row has and that no stored row links to. It may be mistyped."""

    table: str
    index: int
    """The position of its row among those of `table` that are tried."""
    column: str
    id: str


@dataclass(frozen=True)
class ReplacedLabel:
    """A stored label, and the tried one with the same id and time, each as a change has it."""

    stored: dict[str, Value]
    tried: dict[str, Value]


def added_rows(stored: Tables, supposed: Tables) -> list[int]:
    """Return the handles of the rows that an assumed change put into `supposed`."""
    if supposed is stored:
        return []
    rows = supposed.segments[0].content.rows[:-1]
    is_added = (rows[:, TABLE] >= 0) & (rows[:, TIME] != NEVER)
    handles: list[int] = supposed.find(np.unique(rows[is_added, KEY])).tolist()
    return handles


def check_ids_are_new(stored: Tables, assume: Change) -> None:
    """Refuse an id that is taken. An upsert would merge the rows, and keep values out of sight."""
    for table in stored.schema.tables:
        if table.id is None:
            continue
        seen = set()
        for index, row_id in _ids_in(stored, assume, table.name, table.id):
            if row_id in seen or stored.time_of(table.key(row_id)) != NEVER:
                raise FewhopError(
                    f"assume.upsert_rows.{table.name}[{index}]: column {quoted(table.id)} holds "
                    f"{quoted(row_id)}, which another row has. Choose a new id."
                )
            seen.add(row_id)


def check_labels_are_kept(stored: Tables, supposed: Tables, assume: Change) -> None:
    """Refuse a label that a later one overwrites, or whose value, such as "n/a", reads as none.

    The second would take the stored label away.
    """
    schema = stored.schema
    given = assume.upsert_rows.get(name := schema.tables[schema.label_table].name, ())
    tables = [supposed.cell(handle, TABLE) for handle in added_rows(stored, supposed)]
    if tables.count(schema.label_table) < len(given):
        raise FewhopError(
            f"assume.upsert_rows.{name}[{len(given) - 1}]: a label has no value, or two have the "
            "same id and time. Give each a value, and keep one of the two."
        )


def unknown_links(stored: Tables, supposed: Tables, assume: Change) -> list[UnknownLink]:
    """Return the links of `assume` that lead to no stored id, and to none of its own rows."""
    schema, found = stored.schema, []
    for relation in schema.relations:
        table, parent = schema.tables[relation.child], schema.tables[relation.parent]
        column = list(table.links)[relation.slot]
        for index, row_id in _ids_in(stored, assume, table.name, column):
            has_row = supposed.time_of(parent.key(row_id)) != NEVER
            if not has_row and stored.key_of(relation.parent, row_id) is None:
                found.append(UnknownLink(table.name, index, column, row_id))
    return found


def replaced_labels(stored: Tables, supposed: Tables) -> list[ReplacedLabel]:
    """Return the stored labels that tried ones would take the place of."""
    found = []
    for handle in added_rows(stored, supposed):
        (earlier,) = stored.find([supposed.cell(handle, KEY)]).tolist()
        if supposed.cell(handle, TABLE) == stored.schema.label_table and earlier >= 0:
            found.append(ReplacedLabel(stored.decode(earlier), supposed.decode(handle)))
    return found


def _ids_in(tables: Tables, change: Change, table: str, column: str) -> Iterator[tuple[int, str]]:
    """Yield the position and the id of each row with one in `column`, read as a write reads it."""
    if not (rows := change.upsert_rows.get(table)):
        return
    for index, row in enumerate(rows):
        if (row_id := parse_id(tables.schema.graph.writable[table], row.get(column))) is not None:
            yield index, row_id

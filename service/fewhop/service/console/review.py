"""What a person should know about the rows that they are trying, before those are stored."""

from collections.abc import Iterator
from dataclasses import dataclass

from fewhop.core.errors import FewhopError, quoted
from fewhop.core.graph.layouts import LabelRow, Row, TableView
from fewhop.core.schema.change import Change
from fewhop.core.schema.columns import Value
from fewhop.core.schema.graph import GraphSchema
from fewhop.core.schema.parsing import parse_id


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


def check_ids_are_new(stored: TableView, assume: Change) -> None:
    """Refuse an id that is taken. An upsert would merge the rows, and keep values out of sight."""
    for table in stored.schema.tables.values():
        if table.id is None:
            continue
        seen = set()
        for index, row_id in _ids_in(stored.schema, assume, table.name, table.id):
            if row_id in seen or stored.has_row(row_id, table.name):
                raise FewhopError(
                    f"assume.upsert_rows.{table.name}[{index}]: column {quoted(table.id)} holds "
                    f"{quoted(row_id)}, which another row has. Choose a new id."
                )
            seen.add(row_id)


def check_labels_are_kept(schema: GraphSchema, assume: Change, tried: list[Row]) -> None:
    """Refuse a label that a later one overwrites, or whose value, such as "n/a", reads as none.

    The second would take the stored label away. `tried` has the rows that `assume` wrote.
    """
    name = schema.task().name
    given = len(assume.upsert_rows.get(name, ()))
    if sum(isinstance(row, LabelRow) for row in tried) < given:
        raise FewhopError(
            f"assume.upsert_rows.{name}[{given - 1}]: a label has no value, or two have the "
            "same id and time. Give each a value, and keep one of the two."
        )


def unknown_links(stored: TableView, supposed: TableView, assume: Change) -> list[UnknownLink]:
    """Return the links of `assume` that lead to no stored id, and to none of its own rows."""
    schema, found = stored.schema, []
    for link in (*schema.links, schema.label_link()):
        for index, row_id in _ids_in(schema, assume, link.child, link.column):
            has_row = supposed.has_row(row_id, link.parent)
            if not has_row and stored.node(row_id, link.parent) is None:
                found.append(UnknownLink(link.child, index, link.column, row_id))
    return found


def replaced_labels(stored: TableView, tried: list[Row]) -> list[ReplacedLabel]:
    """Return the stored labels that tried ones would take the place of."""
    found = []
    for row in tried:
        if isinstance(row, LabelRow) and (earlier := stored.row_of(row.node)):
            found.append(ReplacedLabel(stored=earlier.cells(), tried=row.cells()))
    return found


def _ids_in(
    schema: GraphSchema, change: Change, table: str, column: str
) -> Iterator[tuple[int, str]]:
    """Yield the position and the id of each row with one in `column`, read as a write reads it."""
    if not (rows := change.upsert_rows.get(table)):
        return
    for index, row in enumerate(rows):
        if (row_id := parse_id(schema.writable[table], row.get(column))) is not None:
            yield index, row_id

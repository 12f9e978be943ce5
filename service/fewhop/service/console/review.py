"""What a person should know about the rows that they are trying, before those are stored."""

from collections.abc import Iterator
from dataclasses import dataclass

from fewhop.core.errors import FewhopError, quoted
from fewhop.core.graph.layouts import LabelRow, Row, TableView
from fewhop.core.schema.change import Change
from fewhop.core.schema.columns import Value
from fewhop.core.schema.graph import GraphSchema
from fewhop.core.schema.parsing import parse_id
from fewhop.core.schema.times import ALWAYS, LAST_TIME, NEVER


@dataclass(frozen=True)
class UnknownLink:
    """A cell with an id that no row has and that no stored row links to. It may be mistyped."""

    table: str
    index: int
    """The position of its row among those of `table` that are tried."""
    column: str
    id: str


@dataclass(frozen=True)
class TakenId:
    """A tried row whose id is not new. Only the page knows whether it is meant to change a row."""

    table: str
    index: int
    """Its position among the rows of `table` that are tried."""
    removed: bool
    """Whether the row that had the id has been removed."""


@dataclass(frozen=True)
class ReplacedLabel:
    """A stored label, and the tried one with the same id and time, each as a change has it."""

    stored: dict[str, Value]
    tried: dict[str, Value]


def check_ids_are_distinct(schema: GraphSchema, assume: Change) -> None:
    """Refuse an id that two rows have. An upsert would merge them, and keep values out of sight."""
    seen = set()
    for table, column, index, row_id in _own_ids(schema, assume):
        if (table, row_id) in seen:
            raise FewhopError(
                f"assume.upsert_rows.{table}[{index}]: column {quoted(column)} holds "
                f"{quoted(row_id)}, which another row has. Choose a new id."
            )
        seen.add((table, row_id))


def check_removed_rows_are_stored(stored: TableView, assume: Change) -> None:
    """Refuse the removal of a row that is not there, which the API takes for done."""
    for table, items in assume.remove_rows.items():
        for index, item in enumerate(items):
            if isinstance(item, str):
                is_stored = stored.has_row(item, stored.schema.id_table(table).name)
            else:
                alone = Change.model_construct(remove_rows={table: [item]})
                is_stored = stored.assuming(alone, LAST_TIME).size < stored.size
            if not is_stored:
                raise FewhopError(
                    f"assume.remove_rows.{table}[{index}]: this row is no longer stored."
                )


def taken_ids(stored: TableView, assume: Change) -> list[TakenId]:
    """Return the ids of `assume` that a stored row has, or that a removed one had."""
    found = []
    for table, _, index, row_id in _own_ids(stored.schema, assume):
        removed = was_removed(stored, stored.schema.tables[table].key(row_id))
        if removed or stored.has_row(row_id, table):
            found.append(TakenId(table=table, index=index, removed=removed))
    return found


def was_removed(view: TableView, node: int) -> bool:
    """Say whether a node had a row, which was removed from some time on."""
    last = view.row_of(node)
    return last is not None and last.time == NEVER and last.span[0] != ALWAYS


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
        earlier = stored.row_of(row.node) if isinstance(row, LabelRow) else None
        # A label that was taken away has left a version with no link.
        if earlier and earlier.linked(stored.schema.label_link().column):
            found.append(ReplacedLabel(stored=earlier.cells(), tried=row.cells()))
    return found


def _own_ids(schema: GraphSchema, change: Change) -> Iterator[tuple[str, str, int, str]]:
    """Yield the table, the column of ids, the position and the id of each row that has an id."""
    for table in schema.tables.values():
        if table.id:
            for index, row_id in _ids_in(schema, change, table.name, table.id):
                yield table.name, table.id, index, row_id


def _ids_in(
    schema: GraphSchema, change: Change, table: str, column: str
) -> Iterator[tuple[int, str]]:
    """Yield the position and the id of each row with one in `column`, read as a write reads it."""
    if not (rows := change.upsert_rows.get(table)):
        return
    for index, row in enumerate(rows):
        if (row_id := parse_id(schema.writable[table], row.get(column))) is not None:
            yield index, row_id

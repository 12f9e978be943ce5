"""The one rule for ids, wherever one is written, asked for, logged or erased.

Spaces around an id are no part of it, and `7` and `7.0` are one id. A graph may still hold another
spelling, as when its file had `7.0`. That spelling then stands for the id.
"""

from itertools import chain
from typing import Any

from fewhop.core.graph.arrays.ids import hash_id
from fewhop.core.graph.changes.change import Change, with_fields
from fewhop.core.graph.changes.row_cells import CellReader, Cells
from fewhop.core.graph.linked.relations import LinkedSchema, plain_id
from fewhop.core.graph.view import View

_INVISIBLE = "\u200b\ufeff"
"""Files are read without these too, though Python does not count them as spaces."""


def usual_id(text: str) -> str:
    """Return the spelling under which a new node with this id is stored."""
    return plain_id(_trimmed(text) or text)


def spellings(text: str) -> tuple[str, ...]:
    """Return the spellings under which a graph may hold this id, the closest first."""
    usual = usual_id(text)
    found = (usual,) if usual == text else (text, usual)
    return (*found, f"{usual}.0") if usual.removeprefix("-").isdecimal() else found


def stored_id(view: View, text: str, table: int | None = None) -> str:
    """Return the id as `view` spells it, or would spell it if it were written.

    Among linked tables it is an id of `table`, which is by default the task's.
    """
    if len(candidates := spellings(text)) == 1:
        return text
    for candidate in candidates:
        if _has(view, candidate, table):
            return plain_id(candidate) if view.tables else candidate
    return usual_id(text)


def with_stored_ids(view: View, change: Change) -> Change:
    """Return `change` with each id as `view` spells it. It is the same object if they all are."""
    if view.tables:
        return _with_stored_row_ids(view, view.tables.schema, change)

    def edges(given: list[Any]) -> list[Any]:
        return [
            (stored_id(view, first), stored_id(view, second), *features)
            for first, second, *features in given
        ]

    upserts = [with_fields(node, id=stored_id(view, node.id)) for node in change.upsert_nodes]
    return with_fields(
        change,
        upsert_nodes=upserts,
        add_edges=edges(change.add_edges),
        remove_edges=edges(change.remove_edges),
        remove_nodes=[stored_id(view, node) for node in change.remove_nodes],
    )


def _with_stored_row_ids(view: View, schema: LinkedSchema, change: Change) -> Change:
    """A table that does not exist is left as it is, and refused when the change is applied."""
    upserted, removed = dict(change.upsert_rows), dict(change.remove_rows)
    for name in upserted.keys() & schema.numbers.keys():
        if not any(map(_is_untrimmed, chain.from_iterable(map(dict.values, upserted[name])))):
            continue
        number = schema.numbers[name]
        table, reader = schema.tables[number], CellReader(schema, number)
        parents = {column: schema.numbers[parent] for column, parent in table.links.items()}
        if table.id:
            parents[table.id] = number
        upserted[name] = [_trimmed_row(view, reader, parents, row) for row in upserted[name]]
    for name in removed.keys() & schema.numbers.keys():
        number = schema.numbers[name]
        number = schema.subject if number == schema.labels else number
        removed[name] = [stored_id(view, row_id, number) for row_id in removed[name]]
    return with_fields(change, upsert_rows=upserted, remove_rows=removed)


def _trimmed_row(view: View, reader: CellReader, parents: dict[str, int], row: Cells) -> Cells:
    """`parents` has the table for each column of ids. A row's key is the same for 7 and 7.0."""
    trimmed = {}
    for written, cell in row.items():
        if _is_untrimmed(cell):
            parent = parents.get(reader.column(written) or "")
            if parent is not None and not reader.is_absent(cell):
                trimmed[written] = stored_id(view, cell, parent)
    return {**row, **trimmed} if trimmed else row


def _has(view: View, text: str, table: int | None) -> bool:
    """An erased id counts, so that no other spelling brings it back."""
    if tables := view.tables:
        number = tables.schema.subject if table is None else table
        key = tables.schema.tables[number].key(text)
        return key in view.erased or tables.key_of(number, text) is not None
    return view.row(text) is not None or hash_id(text) in view.erased


def _is_untrimmed(cell: object) -> bool:
    return isinstance(cell, str) and cell != cell.strip().strip(_INVISIBLE)


def _trimmed(text: str) -> str:
    while (shorter := text.strip().strip(_INVISIBLE)) != text:
        text = shorter
    return text

"""What is done to a change as it comes in, before anything can keep a copy of it.

None of this is done again when a stored change is replayed. Each function returns the same object
if it has nothing to alter, and leaves what it cannot understand for the layout to refuse.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from itertools import chain
from typing import Any, TypeAlias

from fewhop.core.errors import FewhopError, quoted
from fewhop.core.schema.change import Change, with_fields
from fewhop.core.schema.columns import Features, FeatureSchema
from fewhop.core.schema.graph import GraphSchema
from fewhop.core.schema.ids import is_untrimmed
from fewhop.core.schema.names import is_among
from fewhop.core.schema.row_cells import CellReader, Cells

StoredId: TypeAlias = Callable[[str, str | None], str]
"""Such a function takes an id and its table, and returns the id as the graph spells it."""
HOW_TO_LIFT = "If that was a mistake, run: fewhop erase FOLDER ID --lift"


def without_ignored(schema: GraphSchema, change: Change) -> Change:
    """Return `change` without the columns that training left out."""
    if change.upsert_rows:
        has_split_column = any(task.split for task in schema.tasks.values())
        upserted = dict(change.upsert_rows)
        for name in upserted.keys() & schema.writable.keys():
            if schema.writable[name].ignored or has_split_column:
                reader = CellReader(schema, name)
                upserted[name] = [reader.without_ignored(row) for row in upserted[name]]
        return with_fields(change, upsert_rows=upserted)
    if not (features := schema.entity_table().features).ignored:
        return change
    upserts = [
        with_fields(node, features=node_features(features, node.features))
        for node in change.upsert_nodes
    ]
    edges = [
        (first, second, *(edge_features(features, each) for each in values))
        for first, second, *values in change.add_edges
    ]
    return with_fields(change, upsert_nodes=upserts, add_edges=edges)


def node_features(schema: FeatureSchema, features: Features | None) -> Features | None:
    """Return a node's features without the ignored columns."""
    return _without(features, schema.ignores) if schema.ignored else features


def edge_features(schema: FeatureSchema, features: Features | None) -> Features | None:
    """Return an edge's features without the ignored columns."""
    return _without(
        features, lambda name: name not in schema.edge_columns and is_among(name, schema.ignored)
    )


def with_stored_ids(schema: GraphSchema, change: Change, stored_id: StoredId) -> Change:
    """Return `change` with each id as the graph spells it."""
    if change.upsert_rows or change.remove_rows:
        return _with_stored_row_ids(schema, change, stored_id)

    def node(node_id: str) -> str:
        return stored_id(node_id, None)

    def edges(given: list[Any]) -> list[Any]:
        return [(node(first), node(second), *values) for first, second, *values in given]

    return with_fields(
        change,
        upsert_nodes=[with_fields(each, id=node(each.id)) for each in change.upsert_nodes],
        add_edges=edges(change.add_edges),
        remove_edges=edges(change.remove_edges),
        remove_nodes=list(map(node, change.remove_nodes)),
    )


def screened(schema: GraphSchema, erased: Set[int], change: Change) -> Change:
    """Raise if `change`, which has been cleaned, writes to an id whose key is `erased`.

    To remove such an id is no error, but that is left out, since the store would keep the id.
    """
    if not erased:
        return change

    def is_erased(node_id: str, table: str | None = None) -> bool:
        return schema.id_table(table).key(node_id) in erased

    for place, node_id, table in _written_ids(schema, change):
        if is_erased(node_id, table):
            raise FewhopError(
                f"{place}: the id {quoted(node_id)} was erased, so nothing was written. Send the "
                f"change without it. {HOW_TO_LIFT}",
                "erased",
            )
    removed = dict(change.remove_rows)
    for name in removed.keys() & schema.writable.keys():
        removed[name] = [each for each in removed[name] if not is_erased(each.strip(), name)]
    return with_fields(
        change,
        remove_edges=[edge for edge in change.remove_edges if not any(map(is_erased, edge))],
        remove_nodes=[node for node in change.remove_nodes if not is_erased(node)],
        remove_rows=removed,
    )


def adds_log_rows(schema: GraphSchema, change: Change) -> bool:
    """Say whether `change` has rows with no id. Only those are stored twice if it comes twice."""
    logs = (table.name for table in schema.tables.values() if not table.id)
    return any(change.upsert_rows.get(name) for name in logs)


def id_columns(schema: GraphSchema, name: str) -> dict[str, str]:
    """Return each column of ids in the rows that are sent under `name`, with those ids' table."""
    table = schema.writable[name]
    return {**table.links, table.id: name} if table.id else table.links


def _without(features: Features | None, is_ignored: Callable[[str], bool]) -> Features | None:
    if not isinstance(features, dict):
        return features
    kept: dict[str, Any] = {name: value for name, value in features.items() if not is_ignored(name)}
    return features if len(kept) == len(features) else kept


def _with_stored_row_ids(schema: GraphSchema, change: Change, stored_id: StoredId) -> Change:
    """Only spaces need mending in a row's cells, since its key is the same for 7 and 7.0."""
    upserted, removed = dict(change.upsert_rows), dict(change.remove_rows)
    for name in upserted.keys() & schema.writable.keys():
        if any(map(is_untrimmed, chain.from_iterable(map(dict.values, upserted[name])))):
            reader, tables = CellReader(schema, name), id_columns(schema, name)
            upserted[name] = [_trimmed(row, reader, tables, stored_id) for row in upserted[name]]
    for name in removed.keys() & schema.writable.keys():
        removed[name] = [stored_id(each, schema.id_table(name).name) for each in removed[name]]
    return with_fields(change, upsert_rows=upserted, remove_rows=removed)


def _trimmed(
    row: Cells, reader: CellReader, tables: Mapping[str, str], stored_id: StoredId
) -> Cells:
    trimmed = {}
    for written, cell in row.items():
        if is_untrimmed(cell):
            table = tables.get(reader.column(written) or "")
            if table is not None and not reader.is_absent(cell):
                trimmed[written] = stored_id(cell, table)
    return {**row, **trimmed} if trimmed else row


def _written_ids(schema: GraphSchema, change: Change) -> Iterator[tuple[str, str, str | None]]:
    """Yield each id that `change` writes or links to, after its place and before its table."""
    for index, upsert in enumerate(change.upsert_nodes):
        yield f"upsert_nodes[{index}]", upsert.id, None
    for index, edge in enumerate(change.add_edges):
        for end in edge[:2]:
            yield f"add_edges[{index}]", end, None
    for name, rows in change.upsert_rows.items():
        if name in schema.writable:
            yield from _ids_in_rows(schema, name, rows)


def _ids_in_rows(
    schema: GraphSchema, name: str, rows: Sequence[Cells]
) -> Iterator[tuple[str, str, str]]:
    reader, tables = CellReader(schema, name), id_columns(schema, name)
    for index, row in enumerate(rows):
        for column, table in tables.items():
            with suppress(FewhopError):
                row_id = reader.id(reader.cells(row, "", index), column, "", index)
                yield f"upsert_rows.{name}[{index}]", row_id, table

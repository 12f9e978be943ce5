"""What is done to a change as it comes in, before anything can keep a copy of it.

None of this is done again when a stored change is replayed. Each function returns the same object
if it has nothing to alter, and leaves what it cannot understand for the layout to refuse.
"""

from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import suppress
from typing import Any, TypeAlias

from fewhop.core.errors import FewhopError, quoted
from fewhop.core.schema.change import Change, ParsedChange, Upsert, with_fields
from fewhop.core.schema.columns import Features, FeatureSchema, as_text
from fewhop.core.schema.graph import GraphSchema
from fewhop.core.schema.ids import is_unusual
from fewhop.core.schema.kinds.category import parse_category
from fewhop.core.schema.kinds.number import parse_quantity
from fewhop.core.schema.kinds.set import parse_members
from fewhop.core.schema.labels import Label
from fewhop.core.schema.parsing import CellParser, NamedCells, needs_no_parsing
from fewhop.core.schema.vocabulary import Vocabulary

StoredId: TypeAlias = Callable[[str, str | None], str]
"""Such a function takes an id and its table, and returns the id as the graph spells it."""
HOW_TO_LIFT = "If that was a mistake, run: fewhop erase FOLDER ID --lift"
_ROW_PARTS = "upsert_rows", "remove_rows"


def parsed_change(
    schema: GraphSchema, change: Change, *, classes: Vocabulary[Label], prefix: str = ""
) -> Change:
    """Return `change` with its cells parsed, and without the columns that training left out.

    `classes` are the labels that nodes may have, and `prefix` is the change's place in a request.
    """
    if isinstance(change, ParsedChange):
        return without_ignored(schema, change)
    if not schema.plain:
        return with_parsed_rows(schema, change, prefix)
    features = schema.entity_table().features
    if change.upsert_nodes:
        parser, upserts = CellParser.of_nodes(features), []
        for index, node in enumerate(change.upsert_nodes):
            place = f"{prefix}upsert_nodes[{index}].features"
            values = node.features and parser.parse_features(node.features, place)
            label = None if node.label is None else _parsed_label(schema, classes, node.label)
            upserts.append(with_fields(node, features=values, label=label))
        change = with_fields(change, upsert_nodes=upserts)
    if change.add_edges and any(len(edge) > 2 for edge in change.add_edges):
        parser, edges = CellParser.of_edges(features), list(change.add_edges)
        for index, edge in enumerate(edges):
            if len(edge) > 2:
                values = parser.parse_features(edge[2], f"{prefix}add_edges[{index}]")
                edges[index] = edge[0], edge[1], values
        change = with_fields(change, add_edges=edges)
    return with_parsed_rows(schema, change, prefix)


def with_parsed_rows(
    schema: GraphSchema, change: Change, prefix: str = "", *, accepted: bool = False
) -> Change:
    """Do as `parsed_change` does, to the rows alone. `CellParser.of_rows` explains `accepted`."""
    parsed = {}
    for part in _ROW_PARTS:
        by_table = parsed[part] = dict(getattr(change, part))
        for name in filter(schema.writable.__contains__, by_table):
            parser = CellParser.of_rows(schema, name, accepted=accepted)
            place = f"{prefix}{part}.{name}"
            by_table[name] = [
                parser.parse(row, f"{place}[{index}]") if type(row) is dict else row
                for index, row in enumerate(by_table[name])
            ]
    return with_fields(change, **parsed)


def node_features(
    schema: FeatureSchema, features: Features | None, place: str = "features"
) -> Features | None:
    """Return an inline node's features parsed, and without the ignored columns."""
    if features is None or needs_no_parsing(schema, features):
        return features
    return CellParser.of_nodes(schema).parse_features(features, place)


def edge_features(
    schema: FeatureSchema, features: Features | None, place: str = "edge_features"
) -> Features | None:
    """Return the features of an inline node's edge parsed, and without the ignored columns."""
    return features and CellParser.of_edges(schema).parse_features(features, place)


def without_ignored(schema: GraphSchema, change: Change) -> Change:
    """Return `change` just as it was sent, but for the columns that training left out."""
    schema = schema.whole
    rows = {part: dict(getattr(change, part)) for part in _ROW_PARTS}
    for by_table in rows.values():
        for name in by_table.keys() & schema.writable.keys():
            kept = CellParser.of_rows(schema, name).without_ignored
            by_table[name] = [kept(row) if type(row) is dict else row for row in by_table[name]]
    if not schema.plain:
        return with_fields(change, **rows)
    features = schema.entity_table().features
    of_nodes, of_edges = CellParser.of_nodes(features), CellParser.of_edges(features)

    def node(upsert: Upsert) -> Upsert:
        if not isinstance(upsert.features, dict):
            return upsert
        return with_fields(upsert, features=of_nodes.without_ignored(upsert.features))

    def edge(given: tuple[Any, ...]) -> tuple[Any, ...]:
        if len(given) < 3 or not isinstance(given[2], dict):
            return given
        return given[0], given[1], of_edges.without_ignored(given[2])

    return with_fields(
        change,
        **rows,
        upsert_nodes=list(map(node, change.upsert_nodes)),
        add_edges=list(map(edge, change.add_edges)),
    )


def with_stored_ids(schema: GraphSchema, change: Change, stored_id: StoredId) -> Change:
    """Return `change`, which has been parsed, with each id as the graph spells it."""
    if change.upsert_rows or change.remove_rows or not schema.plain:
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
    schema = schema.whole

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
        removed[name] = [
            item
            for item in removed[name]
            if not any(is_erased(*named) for named in removed_ids(schema, name, item))
        ]
    return with_fields(
        change,
        remove_edges=[edge for edge in change.remove_edges if not any(map(is_erased, edge))],
        remove_nodes=[node for node in change.remove_nodes if not is_erased(node)],
        remove_rows=removed,
    )


def has_log_rows(schema: GraphSchema, change: Change) -> bool:
    """Say whether `change` has rows with no id. Only those count twice if it comes twice."""
    logs = (table.name for table in schema.tables.values() if not table.id)
    return any(change.upsert_rows.get(name) or change.remove_rows.get(name) for name in logs)


def removed_ids(schema: GraphSchema, name: str, item: str | NamedCells) -> list[tuple[str, str]]:
    """Return the ids that an item of `remove_rows` holds once it is parsed, each with its table."""
    if isinstance(item, str):
        return [(item.strip(), name)]
    cells = ((item.get(column), table) for column, table in id_columns(schema, name).items())
    return [(cell, table) for cell, table in cells if isinstance(cell, str)]


def id_columns(schema: GraphSchema, name: str) -> dict[str, str]:
    """Return each column of ids in the rows that are sent under `name`, with those ids' table."""
    table = schema.writable[name]
    return {**table.links, table.id: name} if table.id else table.links


def _parsed_label(schema: GraphSchema, classes: Vocabulary[Label], label: Any) -> Any:
    """Parse a node's label as a row's is parsed: as a number, as a set or as a category."""
    kind, notation = schema.task().kind, schema.entity_table().features
    if kind == "regression":
        return parse_quantity(label, notation)
    if kind == "classification":
        return parse_category(label, classes, notation)
    members = parse_members(label, notation)
    if not isinstance(members, list):
        return members
    try:
        return tuple(sorted(set(map(as_text, members))))
    except ValueError:
        return label


def _with_stored_row_ids(schema: GraphSchema, change: Change, stored_id: StoredId) -> Change:
    """Parsing has mended a row's ids, but for invisible characters and the zeros of 7.000."""
    if not change.remove_rows and _is_plain(change.upsert_rows):
        return change
    upserted, removed = dict(change.upsert_rows), dict(change.remove_rows)
    for name in upserted.keys() & schema.writable.keys():
        tables = id_columns(schema, name)
        upserted[name] = [_with_trimmed_ids(row, tables, stored_id) for row in upserted[name]]
    for name in removed.keys() & schema.writable.keys():
        tables, own = id_columns(schema, name), schema.id_table(name).name
        removed[name] = [
            stored_id(item, own)
            if type(item) is str
            else _with_trimmed_ids(item, tables, stored_id)
            for item in removed[name]
        ]
    return with_fields(change, upsert_rows=upserted, remove_rows=removed)


def _is_plain(rows_by_table: Mapping[str, list[NamedCells]]) -> bool:
    """Say whether all the text in these rows is ASCII with no ".00", and so no unusual id."""
    for rows in rows_by_table.values():
        for row in rows:
            for cell in row.values():
                if type(cell) is str and (not cell.isascii() or ".00" in cell):
                    return False
    return True


def _with_trimmed_ids(
    row: NamedCells, tables: Mapping[str, str], stored_id: StoredId
) -> NamedCells:
    for column, table in tables.items():
        if is_unusual(row.get(column)):
            row = row | {column: stored_id(row[column], table)}
    return row


def _written_ids(schema: GraphSchema, change: Change) -> Iterator[tuple[str, str, str | None]]:
    """Yield each id that `change` writes or links to, after its place and before its table."""
    for index, upsert in enumerate(change.upsert_nodes):
        yield f"upsert_nodes[{index}]", upsert.id, None
    for index, edge in enumerate(change.add_edges):
        for end in edge[:2]:
            yield f"add_edges[{index}]", end, None
    for name, rows in change.upsert_rows.items():
        tables = id_columns(schema, name) if name in schema.writable else {}
        for index, row in enumerate(rows):
            for column, table in tables.items():
                with suppress(ValueError):  # The row has no id there, or one that is refused later.
                    yield f"upsert_rows.{name}[{index}]", as_text(row.get(column)), table

"""Drops the columns that training left out from a change, before anything can keep a copy."""

from collections.abc import Callable
from typing import Any

from fewhop.core.graph.changes.change import Change, with_fields
from fewhop.core.graph.changes.row_cells import CellReader
from fewhop.core.graph.columns.names import is_among
from fewhop.core.graph.columns.schema import Features, Schema
from fewhop.core.graph.view import View


def without_ignored(view: View, change: Change) -> Change:
    """Return `change` without those columns. It is the same object if it has none."""
    if tables := view.tables:
        upserted = dict(change.upsert_rows)
        for name in upserted.keys() & tables.schema.numbers.keys():
            number = tables.schema.numbers[name]
            if tables.schema.tables[number].ignored or tables.schema.task.split:
                reader = CellReader(tables.schema, number)
                upserted[name] = [reader.without_ignored(row) for row in upserted[name]]
        return with_fields(change, upsert_rows=upserted)
    if not (schema := view.schema).ignored:
        return change
    upserts = [
        with_fields(node, features=node_features(schema, node.features))
        for node in change.upsert_nodes
    ]
    edges = [
        (first, second, *(edge_features(schema, each) for each in features))
        for first, second, *features in change.add_edges
    ]
    return with_fields(change, upsert_nodes=upserts, add_edges=edges)


def node_features(schema: Schema, features: Features | None) -> Features | None:
    """Return a node's features without the ignored columns."""
    return _without(features, schema.ignores) if schema.ignored else features


def edge_features(schema: Schema, features: Features | None) -> Features | None:
    """Return an edge's features without the ignored columns."""
    return _without(
        features, lambda name: name not in schema.edge_columns and is_among(name, schema.ignored)
    )


def _without(features: Features | None, is_ignored: Callable[[str], bool]) -> Features | None:
    if not isinstance(features, dict):
        return features
    kept: dict[str, Any] = {name: value for name, value in features.items() if not is_ignored(name)}
    return features if len(kept) == len(features) else kept

"""Puts a snapshot's features into the columns of a graph that exists, whose schema only grows."""

from dataclasses import replace

import numpy as np

from fewhop.core.errors import FewhopError, quoted
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.jit import Array, frozen
from fewhop.core.schema.columns import Column, FeatureSchema


def aligned(snapshot: Snapshot, schema: FeatureSchema) -> Snapshot:
    """The same graph, whose schema is `schema` followed by any new columns and categories."""
    own, columns = snapshot.feature_schema, list(schema.columns)
    for name, field in own.fields.items():
        known = schema.fields.get(name)
        sized = known and field.first.kind == "vector" and known.members != field.members
        if known and (known.first.kind != field.first.kind or sized):
            size = f" of {len(known.members):,} numbers" * (known.first.kind == "vector")
            raise FewhopError(
                f"The graph has the column {quoted(name)} as a {known.first.kind}{size}, and the "
                "data does not. Rename the column, or train into a new folder."
            )
    columns += [column for column in own.columns if column.name not in schema.positions]
    positions = {column.name: at for at, column in enumerate(columns)}
    features = np.full((snapshot.nodes, len(columns)), np.nan, np.float32)
    features[:, [positions[column.name] for column in own.columns]] = snapshot.arrays.features
    for name, field in own.fields.items():
        if not (known := schema.fields.get(name)):
            continue
        if field.first.kind == "set":  # which lacks the members that it does not name
            rows = np.flatnonzero(~np.isnan(snapshot.arrays.features[:, field.positions]).all(1))
            block = np.ix_(rows, known.positions)
            features[block] = np.nan_to_num(features[block])
        elif field.first.kind == "category":
            at = positions[name]
            categories = tuple(dict.fromkeys([*known.first.categories, *field.first.categories]))
            columns[at] = Column(name=name, kind="category", categories=categories)
            codes = [*map(columns[at].codes.__getitem__, field.first.categories), np.nan]
            features[:, at] = np.array(codes)[np.nan_to_num(features[:, at], nan=-1).astype(int)]
    grown = FeatureSchema(
        columns=tuple(columns),
        added=schema.added + len(columns) - len(schema.columns),
        edge_columns=tuple(dict.fromkeys(schema.edge_columns + own.edge_columns)),
        ignored=tuple(
            name for name in dict.fromkeys(schema.ignored + own.ignored) if name not in own.fields
        ),
    )
    return replace(
        snapshot,
        arrays=snapshot.arrays._replace(features=frozen(features)),
        feature_schema=grown,
        edge_features=_edge_features(snapshot, grown.edge_columns),
    )


def _edge_features(snapshot: Snapshot, names: tuple[str, ...]) -> Array:
    own = snapshot.feature_schema.edge_columns
    if own == names:
        return snapshot.edge_features
    values = np.full((len(snapshot.arrays.indices), len(names)), np.nan, np.float32)
    if own:
        values[:, list(map(names.index, own))] = snapshot.edge_features
    return frozen(values)

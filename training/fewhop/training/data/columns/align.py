"""Puts a table's features into the columns of a table that exists, whose schema only grows."""

import numpy as np

from fewhop.core.errors import FewhopError, quoted
from fewhop.core.jit import Array
from fewhop.core.schema.columns import Column, FeatureSchema, Field


def aligned(own: FeatureSchema, values: Array, onto: FeatureSchema) -> tuple[FeatureSchema, Array]:
    """Move `values` from the columns of `own` into those of `onto`.

    Returns `onto` followed by the columns and categories that only `own` has, and the values as
    that schema stores them.
    """
    shared = [(each, onto.fields[name]) for name, each in own.fields.items() if name in onto.fields]
    for field, known in shared:
        _check_same_kind(field, known)
    columns = [*onto.columns, *(each for each in own.columns if each.name not in onto.positions)]
    positions = {column.name: position for position, column in enumerate(columns)}
    moved = np.full((len(values), len(columns)), np.nan, np.float32)
    moved[:, [positions[column.name] for column in own.columns]] = values

    for field, known in shared:
        if field.kind.has_members:  # A set that is given lacks the members it does not name.
            given = np.flatnonzero(~np.isnan(values[:, field.positions]).all(1))
            block = np.ix_(given, known.positions)
            moved[block] = np.nan_to_num(moved[block])
        elif field.kind.has_categories:
            position = positions[field.name]
            categories = tuple(dict.fromkeys([*known.first.categories, *field.first.categories]))
            column = Column(name=field.name, kind="category", categories=categories)
            new_codes = np.array([*(column.codes[name] for name in field.first.categories), np.nan])
            moved[:, position] = new_codes[np.nan_to_num(moved[:, position], nan=-1).astype(int)]
            columns[position] = column

    ignored = dict.fromkeys(onto.ignored + own.ignored)
    schema = FeatureSchema(
        columns=tuple(columns),
        added=onto.added + len(columns) - len(onto.columns),
        edge_columns=tuple(dict.fromkeys(onto.edge_columns + own.edge_columns)),
        ignored=tuple(name for name in ignored if name not in own.fields),
        allowed=tuple(dict.fromkeys(onto.allowed + own.allowed)),
        # The graph's callers go on spelling values as they did, whatever these files are like.
        decimal="," if own.decimal == "," else onto.decimal,
        missing=tuple(dict.fromkeys(onto.missing + own.missing)),
        flags=tuple(dict.fromkeys(onto.flags + own.flags)),
        edge_flags=tuple(dict.fromkeys(onto.edge_flags + own.edge_flags)),
    )
    return schema, moved


def _check_same_kind(field: Field, known: Field) -> None:
    is_vector = known.first.kind == "vector"
    if known.first.kind != field.first.kind or (is_vector and known.members != field.members):
        size = f" of {len(known.members):,} numbers" if is_vector else ""
        raise FewhopError(
            f"The graph has the column {quoted(field.name)} as a {known.first.kind}{size}, and the "
            "data does not. Rename the column, or train into a new folder."
        )

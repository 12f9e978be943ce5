"""Drops from a table's schema the categories and the members of sets that no row has any more."""

from collections.abc import Callable
from itertools import compress

import numpy as np

from fewhop.core.jit import Array
from fewhop.core.schema.columns import BOOLEANS, Column, FeatureSchema
from fewhop.core.schema.vocabulary import Vocabulary, alias


def pruned_features(
    schema: FeatureSchema,
    read: Callable[[int], Array],
    write: Callable[[int, Array], None],
    *,
    members: bool,
) -> FeatureSchema:
    """Return `schema` without the categories that no row has. It is the same object if all are had.

    `read` gives the stored column at a position, and `write` is given each column whose codes have
    moved. With `members`, those of sets that no row has lose their names. Their columns stay, since
    a list of values goes by position.
    """
    changed: dict[int, Column] = {}
    for position, column in enumerate(schema.columns):
        if column.kind == "set" and members and not (read(position) == 1).any():
            changed[position] = Column.part(column.group or "", "set", alias(f"column {position}"))
        elif column.kind == "category" and (pruned := _pruned_categories(column, read(position))):
            changed[position], codes = pruned
            write(position, codes)
    if not changed:
        return schema
    return FeatureSchema(
        columns=tuple(changed.get(index, column) for index, column in enumerate(schema.columns)),
        added=schema.added,
        edge_columns=schema.edge_columns,
        ignored=schema.ignored,
    )


def _pruned_categories(column: Column, stored: Array) -> tuple[Column, Array] | None:
    """Return the column with the categories that are in use, and the rows' new codes."""
    known = ~np.isnan(stored)
    old_codes = stored[known].astype(np.int64)
    kept = np.bincount(old_codes, minlength=len(column.categories)) > 0
    for code in np.flatnonzero(~kept).tolist():  # A JSON boolean is stored in this spelling.
        kept[code] = column.categories[code].lower() in BOOLEANS
    if kept.all():
        return None
    codes = stored.copy()
    codes[known] = (np.cumsum(kept) - 1)[old_codes]
    categories = Vocabulary(compress(column.categories, kept))
    return column.model_copy(update={"categories": categories}), codes

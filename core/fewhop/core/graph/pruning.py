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
    for field in schema.fields.values():
        if field.kind.has_members and members:
            for position in field.positions.tolist():
                if not (read(position) == 1).any():
                    nameless = alias(f"column {position}")
                    changed[position] = Column.part(field.name, field.first.kind, nameless)
        elif field.kind.has_categories:
            pruned = _pruned_categories(field.first, read(field.position))
            if pruned is not None:
                changed[field.position], codes = pruned
                write(field.position, codes)
    if not changed:
        return schema
    columns = (changed.get(position, column) for position, column in enumerate(schema.columns))
    return schema.replaced(columns=tuple(columns))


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

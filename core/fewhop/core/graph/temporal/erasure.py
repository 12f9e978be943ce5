"""Takes rows out of linked tables by their keys, with all that names them."""

from collections.abc import Iterable

import numpy as np

from fewhop.core.graph.sorting import distinct
from fewhop.core.graph.temporal.segments import LINKS, MAX_KEY, NO_HANDLE, NO_KEY, TABLE
from fewhop.core.graph.temporal.tables import Tables, retractions
from fewhop.core.graph.temporal.writes import without_rows
from fewhop.core.jit import Array


def find_keys(tables: Tables, keys: Iterable[int]) -> dict[int, int]:
    """Return the handle for each key that has a row, even one that only a link has named."""
    wanted = [key for key in keys if 0 < key <= MAX_KEY]
    handles = tables.find(wanted).tolist()
    pairs = zip(wanted, handles, strict=True)
    return {key: handle for key, handle in pairs if handle != NO_HANDLE}


def without_keys(tables: Tables, keys: Iterable[int]) -> Tables:
    """Remove these rows. Rows that have ids of their own and link to them lose that link."""
    found = find_keys(tables, keys)
    removed = [(tables.cell(handle, TABLE), key) for key, handle in found.items()]
    tables = without_rows(tables, removed)
    handles = _linking_rows(tables, found)
    if not len(handles):
        return tables
    unlinked = tables.taken(handles)
    for part in unlinked:
        links = part.rows[:, LINKS:]
        links[np.isin(links, list(found))] = NO_KEY
    return tables.patched([*retractions(tables.taken(handles)), *unlinked])


def _linking_rows(tables: Tables, keys: Iterable[int]) -> Array:
    """Return the handles of the rows that have ids, and link to any of `keys`."""
    schema, handles = tables.schema, [np.empty(0, np.int64)]
    for key, handle in find_keys(tables, keys).items():
        for relation in schema.into(tables.cell(handle, TABLE)):
            if schema.tables[schema.relations[relation].child].id:
                handles.append(tables.children(key, relation))
    return distinct(np.concatenate(handles))

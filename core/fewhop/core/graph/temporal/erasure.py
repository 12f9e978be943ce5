"""Takes rows out of linked tables by their keys, with every version and all that names them."""

from collections.abc import Iterable, Iterator

import numpy as np

from fewhop.core.graph.sorting import distinct
from fewhop.core.graph.temporal.packed import LINKS, MAX_KEY, NO_KEY, TABLE
from fewhop.core.graph.temporal.removals import Removal, without_rows
from fewhop.core.graph.temporal.stack import NO_HANDLE
from fewhop.core.graph.temporal.tables import Tables


def find_keys(tables: Tables, keys: Iterable[int]) -> dict[int, int]:
    """Return the handle for each key that has a row, even one that only a link has named."""
    wanted = [key for key in keys if 0 < key <= MAX_KEY]
    handles = tables.find(wanted).tolist()
    pairs = zip(wanted, handles, strict=True)
    return {key: handle for key, handle in pairs if handle != NO_HANDLE}


def without_keys(tables: Tables, keys: Iterable[int]) -> Tables:
    """Remove these rows. Rows that have ids of their own lose each link that they had to them."""
    found = find_keys(tables, keys)
    removals = [Removal(tables.cell(handle, TABLE), key) for key, handle in found.items()]
    tables, schema = without_rows(tables, [*removals, *_keyed_by(tables, removals)]), tables.schema
    linking = [
        tables.ever_linked(key, relation)
        for table, key, _ in removals
        for relation in schema.into(table)
        if schema.tables[schema.relations[relation].child].id
    ]
    versions = tables.versions(distinct(np.concatenate(linking))) if linking else None
    if versions is None:
        return tables
    rows = versions.rows.copy()
    links = rows[:, LINKS:]
    links[np.isin(links, list(found))] = NO_KEY
    return tables.patched([versions.retracted(), versions._replace(rows=rows)])


def _keyed_by(tables: Tables, removals: Iterable[Removal]) -> Iterator[Removal]:
    """Yield the rows whose key has a link to one of these, and whose id so spells out its id."""
    for table, key, _ in removals:
        for number in tables.schema.into(table):
            relation = tables.schema.relations[number]
            child = tables.schema.tables[relation.child]
            if list(child.links)[relation.slot] in child.id_parts:
                linking = tables.ever_linked(key, number).tolist()
                yield from (Removal(relation.child, each) for each in linking)

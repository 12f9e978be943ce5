"""Lays stored rows out for another schema: one that has grown, or one that has other tasks."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fewhop.core.graph.temporal.packed import LINKS, OMITTED, TABLE, Rows
from fewhop.core.graph.temporal.stored_schema import StoredSchema
from fewhop.core.graph.temporal.tables import Tables
from fewhop.core.graph.temporal.versions import with_link_bit


def under_grown_schema(tables: Tables, schema: StoredSchema) -> Tables:
    """Return the same rows under a schema that has all that theirs has, in the same places.

    A new table, column or task costs nothing. A new link of a stored table moves the numbers of the
    later relations, so all rows are then indexed again. So they are if they need room for more
    links.
    """
    old = tables.schema
    pairs = zip(old.tables, schema.tables, strict=False)
    if schema.most_links == old.most_links and all(a.links == b.links for a, b in pairs):
        return replace(tables, schema=schema, first_schema=schema)
    parts = [_with_room(segment.content, old, schema) for segment in reversed(tables.segments)]
    return Tables.of(schema, parts)


def rows_of_tables(tables: Tables, names: Sequence[str], schema: StoredSchema) -> Rows:
    """Return the rows that some tables have in one segment, under their numbers in `schema`."""
    (segment,) = tables.segments
    numbers = np.array(
        [schema.numbers[each.name] if each.name in names else -1 for each in tables.schema.tables]
    )
    rows = segment.content.taken(np.flatnonzero(numbers[segment.content.rows[:-1, TABLE]] >= 0))
    rows.rows[:-1, TABLE] = numbers[rows.rows[:-1, TABLE]]
    return rows


def _with_room(content: Rows, old: StoredSchema, schema: StoredSchema) -> Rows:
    """Return rows that have a place for each link of the grown `schema`, and a bit for it."""
    rows = np.zeros((len(content.rows), LINKS + schema.most_links), np.int64)
    rows[:, : content.rows.shape[1]] = content.rows
    spans = content.spans.copy()
    for number, table in enumerate(old.tables if len(spans) else ()):
        for slot in range(len(table.links), len(schema.tables[number].links)):
            own = np.isin(rows[:-1, TABLE], (number, ~number))
            spans[own, OMITTED] = with_link_bit(spans[own, OMITTED], slot)
    return content._replace(rows=rows, spans=spans)

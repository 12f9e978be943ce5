"""Lays out the versions that a table's file has, just as changes would have left them."""

import numpy as np

from fewhop.core.errors import FewhopError
from fewhop.core.graph.data import TableContent
from fewhop.core.graph.temporal.packed import (
    ARRIVED,
    END,
    KEY,
    NO_SPANS,
    OMITTED,
    SINCE,
    TIME,
    UNTIL,
    Rows,
    whole_spans,
)
from fewhop.core.graph.temporal.versions import ALL_COLUMNS, column_bits
from fewhop.core.jit import Array
from fewhop.core.schema.tables import TableSchema
from fewhop.core.schema.times import ALWAYS, NEVER


def spans_of(table: TableSchema, content: TableContent, rows: Array) -> Array:
    """Return the spans of a table's `rows` as its file gives them, before any ends another."""
    if content.since is None and content.until is None and content.arrived is None:
        return NO_SPANS
    spans = whole_spans(len(rows) - 1)
    if content.since is not None:
        bits = column_bits([table.time or "", *table.links, *table.features.fields])
        spans[:, SINCE], spans[:, OMITTED] = content.since, ALL_COLUMNS & ~sum(set(bits.values()))
    if content.until is not None:
        spans[:, UNTIL] = np.where(content.until == NEVER, END, content.until)
    if content.arrived is not None:
        spans[:, ARRIVED] = content.arrived
    return spans


def with_placeholders(table: TableSchema, written: Rows) -> list[Rows]:
    """End each version where the next starts, and fill the times at which a row has none.

    After a version that ends sooner, the row is removed. Before its first, it has only its id and
    its time.
    """
    if not table.id or not written.has_versions:
        return [written]
    spans, keys = written.spans, written.rows[:-1, KEY]
    order = np.lexsort((spans[:, ARRIVED], spans[:, SINCE], keys))
    earlier, later = order[:-1], order[1:]
    follows = keys[earlier] == keys[later]
    is_same = spans[earlier][:, [SINCE, ARRIVED]] == spans[later][:, [SINCE, ARRIVED]]
    if (follows & is_same.all(axis=1)).any():
        raise FewhopError(f"tables.{table.name}: two versions of a row start at the same time.")
    next_start = np.full(len(keys), END)
    next_start[earlier[follows]] = spans[later[follows], SINCE]
    spans[:, UNTIL] = np.clip(spans[:, UNTIL], spans[:, SINCE], next_start)

    removed = np.flatnonzero(spans[:, UNTIL] < next_start)
    endings = whole_spans(len(removed))
    endings[:, SINCE], endings[:, UNTIL] = spans[removed, UNTIL], next_start[removed]
    endings[:, ARRIVED] = np.maximum(endings[:, SINCE], spans[removed, ARRIVED] + 1)

    first = order[np.append(True, ~follows)]
    first = first[spans[first, SINCE] > written.rows[first, TIME]]
    blanks = written.taken(first).placeholders()
    blanks.rows[:-1, TIME] = written.rows[first, TIME]
    beginnings = whole_spans(len(first))
    beginnings[:, UNTIL] = spans[first, SINCE]
    beginnings[:, ARRIVED] = _arrival_of_blanks(table, blanks.rows[:-1, TIME], spans[first])
    return [
        written,
        written.taken(removed).placeholders()._replace(spans=endings),
        blanks._replace(spans=beginnings),
    ]


def _arrival_of_blanks(table: TableSchema, times: Array, first_spans: Array) -> Array:
    """Return when rows were first known to exist, given their times and first versions' spans."""
    arrived = first_spans[:, ARRIVED]
    if table.arrived:
        return arrived
    is_late = (arrived != ALWAYS) & (times != ALWAYS)
    return np.where(is_late, times + np.where(is_late, arrived - first_spans[:, SINCE], 0), ALWAYS)

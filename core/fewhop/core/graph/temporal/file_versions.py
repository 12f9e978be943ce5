"""Lays out the versions that a table's file has, just as changes would have left them."""

import numpy as np

from fewhop.core.errors import FewhopError
from fewhop.core.graph.data import LabelContent, TableContent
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


def spans_of(table: TableSchema, content: TableContent | LabelContent, rows: Array) -> Array:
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


def with_placeholders(table: TableSchema, written: Rows, content: TableContent) -> list[Rows]:
    """Do as `with_endings` does. Before its first version, a row has only its id and its time."""
    if not table.id:
        return [written]
    parts = with_endings(written, content)
    if content.since is None:
        return parts
    order, follows = _in_order(written)
    spans, first = written.spans, order[np.append(True, ~follows)[: len(order)]]
    first = first[spans[first, SINCE] > written.rows[first, TIME]]
    blanks = written.taken(first).placeholders()
    blanks.rows[:-1, TIME] = written.rows[first, TIME]
    beginnings = whole_spans(len(first))
    beginnings[:, UNTIL] = spans[first, SINCE]
    beginnings[:, ARRIVED] = _arrival_of_blanks(table, blanks.rows[:-1, TIME], spans[first])
    return [*parts, blanks._replace(spans=beginnings)]


def with_endings(written: Rows, content: TableContent | LabelContent) -> list[Rows]:
    """End each version where the next starts. After one that ends sooner, the row is removed."""
    if (content.since is None and content.until is None) or not written.num_rows:
        return [written]
    spans, (order, follows) = written.spans, _in_order(written)
    earlier, later = order[:-1][follows], order[1:][follows]
    if (spans[earlier][:, [SINCE, ARRIVED]] == spans[later][:, [SINCE, ARRIVED]]).all(1).any():
        raise FewhopError("Two versions of a row start at the same time.")
    next_start = np.full(written.num_rows, END)
    next_start[earlier] = spans[later, SINCE]
    spans[:, UNTIL] = np.clip(spans[:, UNTIL], spans[:, SINCE], next_start)

    if content.removal_arrived is None:
        removed = np.flatnonzero(spans[:, UNTIL] < next_start)
        arrived = np.maximum(spans[removed, UNTIL], spans[removed, ARRIVED] + 1)
    else:
        removed = np.flatnonzero(content.removal_arrived != NEVER)
        arrived = content.removal_arrived[removed]
    endings = whole_spans(len(removed))
    endings[:, SINCE], endings[:, UNTIL] = spans[removed, UNTIL], next_start[removed]
    endings[:, ARRIVED] = arrived
    return [written, written.taken(removed).placeholders()._replace(spans=endings)]


def _in_order(written: Rows) -> tuple[Array, Array]:
    """Sort versions by row and time. Returns the order, and where the next is of the same row."""
    spans, keys = written.spans, written.rows[:-1, KEY]
    order = np.lexsort((spans[:, ARRIVED], spans[:, SINCE], keys))
    return order, keys[order[:-1]] == keys[order[1:]]


def _arrival_of_blanks(table: TableSchema, times: Array, first_spans: Array) -> Array:
    """Return when rows were first known to exist, given their times and first versions' spans."""
    arrived = first_spans[:, ARRIVED]
    if table.arrived:
        return arrived
    is_late = (arrived != ALWAYS) & (times != ALWAYS)
    return np.where(is_late, times + np.where(is_late, arrived - first_spans[:, SINCE], 0), ALWAYS)

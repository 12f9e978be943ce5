"""Lays the upserts and the removals of a change over linked tables, each as a new segment."""

from collections.abc import Mapping, Sequence

import numpy as np

from fewhop.core.errors import FewhopError, listed, quoted
from fewhop.core.graph.entry import with_parsed_rows
from fewhop.core.graph.sorting import distinct
from fewhop.core.graph.temporal.draft import Draft
from fewhop.core.graph.temporal.label_writes import LabelWriter
from fewhop.core.graph.temporal.stored_schema import StoredSchema
from fewhop.core.graph.temporal.tables import Tables, placeholders, retractions
from fewhop.core.jit import Array
from fewhop.core.schema.change import Change, ParsedChange


def with_rows(
    tables: Tables, change: Change, prefix: str = "", *, accepted: bool = False
) -> Tables:
    """Return `tables` as `change` would leave them. Raises if any of its rows is not valid.

    `GraphView.overlaid` has the arguments.
    """
    if accepted and not isinstance(change, ParsedChange):
        # An earlier fewhop stored and logged rows as they were sent. To parse again does no harm.
        change = with_parsed_rows(tables.schema.graph, change, prefix)
    if any(change.upsert_rows.values()):
        tables = _with_upserts(tables, change, f"{prefix}upsert_rows", accepted=accepted)
    if not change.remove_rows:
        return tables
    removed = _removed_keys(tables.schema, change.remove_rows, f"{prefix}remove_rows")
    return without_rows(tables, removed) if removed else tables


def without_rows(tables: Tables, removed: Sequence[tuple[int, int]]) -> Tables:
    """Return `tables` without some rows, each given as its table's number and its key.

    A row takes along its labels, and the rows of logs that link to it. With the labels' table, the
    key is that of the labelled row, and only its labels go.
    """
    schema = tables.schema
    dependents: list[Array] = []
    for table, key in removed:
        is_labels = table == schema.label_table
        for relation in schema.out_of(table) if is_labels else schema.into(table):
            if not schema.tables[schema.relations[relation].child].id:
                dependents.append(tables.children(key, relation))
    own = distinct(tables.find([key for table, key in removed if table != schema.label_table]))
    own = own[own >= 0]
    handles = distinct(np.concatenate([own, *dependents]))
    if not len(handles):
        return tables
    # Other rows may still link to a removed row, so a placeholder stays. If none does, it counts
    # as gone, and a compaction drops it.
    parts = retractions(tables.taken(handles))
    return tables.patched([*parts, *map(placeholders, tables.taken(own))])


def _with_upserts(tables: Tables, change: Change, place: str, *, accepted: bool) -> Tables:
    schema = tables.schema
    draft = Draft(tables, extend=change.extend or accepted)
    labels = LabelWriter(draft, accepted=accepted)
    numbers = {name: _table_number(schema, name, place) for name in change.upsert_rows}
    # Labels come last, since one may take its time from a row of the same change.
    for name in sorted(numbers, key=lambda name: numbers[name] == schema.label_table):
        rows, number = change.upsert_rows[name], numbers[name]
        if not rows:
            continue
        if number == schema.label_table:
            labels.write(rows, f"{place}.{name}")
        else:
            written = draft.write_rows(number, rows, f"{place}.{name}")
            if number == schema.entity_table:
                labels.follow_entity_rows(written)
    return draft.finished()


def _removed_keys(
    schema: StoredSchema, ids_by_table: Mapping[str, list[str]], place: str
) -> list[tuple[int, int]]:
    """Return the table's number and the key for each id, as `without_rows` takes them."""
    removed: list[tuple[int, int]] = []
    for name, ids in ids_by_table.items():
        number = _table_number(schema, name, place)
        table = schema.graph.id_table(name)
        if table.id is None:
            raise FewhopError(
                f"{place}.{name}: this table has no id, so it is a log. Its rows go when a row "
                "that they link to is removed."
            )
        removed += [(number, table.key(each.strip())) for each in ids]
    return removed


def _table_number(schema: StoredSchema, name: str, place: str) -> int:
    if name not in schema.numbers:
        raise FewhopError(
            f"{place}: there is no table {quoted(name)}. Choose from: {listed(schema.numbers)}."
        )
    return schema.numbers[name]

"""Lays the upserts and the removals of a change over linked tables, each as a new segment."""

from fewhop.core.errors import FewhopError, listed, quoted
from fewhop.core.graph.entry import with_parsed_rows
from fewhop.core.graph.temporal.draft import Draft
from fewhop.core.graph.temporal.label_writes import LabelWriter
from fewhop.core.graph.temporal.removals import with_removals
from fewhop.core.graph.temporal.row_writes import RowWriter
from fewhop.core.graph.temporal.stored_schema import StoredSchema
from fewhop.core.graph.temporal.tables import Tables
from fewhop.core.graph.temporal.timing import Timing
from fewhop.core.schema.change import Change, ParsedChange


def with_rows(
    tables: Tables, change: Change, timing: Timing, prefix: str = "", *, accepted: bool = False
) -> Tables:
    """Return `tables` as `change` would leave them. Raises if any of its rows is not valid.

    `GraphView.overlaid` has the arguments.
    """
    if accepted and not isinstance(change, ParsedChange):
        # An earlier fewhop stored and logged rows as they were sent. Its rule reads them again.
        change = with_parsed_rows(tables.schema.graph, change, prefix, accepted=True)
    if any(change.upsert_rows.values()):
        tables = _with_upserts(tables, change, timing, f"{prefix}upsert_rows", accepted=accepted)
    if not change.remove_rows:
        return tables
    place, removed = f"{prefix}remove_rows", change.remove_rows.items()
    by_number = {_table_number(tables.schema, name, place): items for name, items in removed}
    return with_removals(tables, timing, by_number, place)


def _with_upserts(
    tables: Tables, change: Change, timing: Timing, place: str, *, accepted: bool
) -> Tables:
    schema = tables.schema
    draft = Draft(tables, timing, extend=change.extend or accepted)
    labels = LabelWriter(draft, accepted=accepted)
    numbers = {name: _table_number(schema, name, place) for name in change.upsert_rows}
    # Labels come last, since one may take its time from a row of the same change.
    for name in sorted(numbers, key=lambda name: numbers[name] == schema.label_table):
        rows, number = change.upsert_rows[name], numbers[name]
        if not rows:
            continue
        if number == schema.label_table:
            labels.write(rows, f"{place}.{name}")
        elif not schema.tables[number].id:
            RowWriter(draft, number).append(rows, f"{place}.{name}")
        else:
            written = RowWriter(draft, number).upsert(rows, f"{place}.{name}")
            if number == schema.entity_table:
                labels.follow_entity_rows(written)
    return draft.finished()


def _table_number(schema: StoredSchema, name: str, place: str) -> int:
    if name not in schema.numbers:
        raise FewhopError(
            f"{place}: there is no table {quoted(name)}. Choose from: {listed(schema.numbers)}."
        )
    return schema.numbers[name]

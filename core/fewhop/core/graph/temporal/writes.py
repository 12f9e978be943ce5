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
from fewhop.core.schema.change import FILL_CELL, Change, ParsedChange


def with_rows(
    tables: Tables, change: Change, timing: Timing, prefix: str = "", *, accepted: bool = False
) -> Tables:
    """Return `tables` as `change` would leave them. Raises if any of its rows is not valid.

    `GraphView.overlaid` has the arguments.
    """
    if accepted and not isinstance(change, ParsedChange):
        # An earlier fewhop stored and logged rows as they were sent. Its rule reads them again.
        change = with_parsed_rows(tables.schema.graph.whole, change, prefix, accepted=True)
    if any(change.upsert_rows.values()):
        tables = _with_upserts(tables, change, timing, f"{prefix}upsert_rows", accepted=accepted)
    if not change.remove_rows:
        return tables
    place, removed = f"{prefix}remove_rows", change.remove_rows.items()
    by_number = {_table_number(tables.schema, name, place): items for name, items in removed}
    is_followed = isinstance(change, ParsedChange) and change.progress is not None
    return with_removals(tables, timing, by_number, place, alone=is_followed)


def _with_upserts(
    tables: Tables, change: Change, timing: Timing, place: str, *, accepted: bool
) -> Tables:
    schema = tables.schema
    draft = Draft(tables, timing, extend=change.extend or accepted)
    tasks = schema.graph.whole.tasks
    # Only a task that has labels among these rows, or may have, needs a writer.
    labels = {
        name: LabelWriter(draft, name, accepted=accepted)
        for name, task in tasks.items()
        if name in change.upsert_rows or (task.in_table and task.table in change.upsert_rows)
    }
    numbers = {name: _table_number(schema, name, place) for name in change.upsert_rows}
    # Labels come last, since one may take its time from a row of the same change.
    for name in sorted(numbers, key=lambda name: name in tasks):
        rows, number = change.upsert_rows[name], numbers[name]
        if not rows:
            continue
        if name in tasks:
            labels[name].write(rows, f"{place}.{name}")
        elif FILL_CELL in rows[0]:
            RowWriter(draft, number).fill(rows, f"{place}.{name}")
        elif not schema.tables[number].id:
            RowWriter(draft, number).append(rows, f"{place}.{name}")
        else:
            written = RowWriter(draft, number).upsert(rows, f"{place}.{name}")
            for task, writer in labels.items():
                if tasks[task].table == name:
                    writer.follow_entity_rows(written)
    return draft.finished()


def _table_number(schema: StoredSchema, name: str, place: str) -> int:
    writable = schema.graph.whole.writable
    if name not in schema.numbers:
        raise FewhopError(
            f"{place}: there is no table {quoted(name)}. Choose from: {listed(writable)}."
        )
    if name not in writable:
        query = schema.tasks[name].query
        assert query is not None
        events = listed(list(dict.fromkeys(path[0] for path in query.events)))
        raise FewhopError(
            f"{place}: the labels of {quoted(name)} follow from the rows of {events}, so it takes "
            "none. Send those rows."
        )
    return schema.numbers[name]

"""Turns a source's events into writes, each of which adds, changes or removes one row."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from fewhop.core.errors import FewhopError, quoted
from fewhop.core.graph.layouts import TableView
from fewhop.core.schema.parsing import NamedCells
from fewhop.follow.columns import AllColumns, Columns
from fewhop.follow.source import Event


@dataclass(slots=True)
class Write:
    """A row to upsert or to remove."""

    table: str
    cells: NamedCells
    """Those of the graph's columns, as the source spelt them."""
    at: int
    is_removal: bool = False
    problem: str | None = None
    """Why the source's row could not even be read. Its `cells` may then be anything."""
    may_be_held: bool = False
    """`Event` explains this."""
    number: int | None = None
    """Its number, if it has been set aside before."""


class _Earlier:
    """What a growing list of writes has given each row. Few batches ever ask, so it is lazy."""

    def __init__(self, writes: list[Write], columns: AllColumns) -> None:
        self._writes, self._columns, self._indexed = writes, columns, 0
        self._cells: dict[int, NamedCells] = {}

    def cells(self, row_hash: int) -> NamedCells:
        """Return the latest cells of the row that has this `Columns.row_hash`."""
        for write in self._writes[self._indexed :]:
            if (columns := self._columns[write.table]).table.id and not write.problem:
                self._cells.setdefault(columns.row_hash(write.cells), {}).update(write.cells)
        self._indexed = len(self._writes)
        return self._cells.get(row_hash, {})


def writes_of(events: Iterable[Event], view: TableView, columns: AllColumns) -> list[Write]:
    """Return the writes that some events come to, in their order."""
    writes: list[Write] = []
    earlier = _Earlier(writes, columns)
    for event in events:
        try:
            if event.problem:
                raise FewhopError(event.problem)
            writes += _writes(event, view, columns[event.table], earlier)
        except FewhopError as error:
            cells = columns[event.table].without_ignored(event.after or event.before or {})
            texts = {name: str(cell) for name, cell in cells.items()}
            writes.append(Write(event.table, texts, event.at, problem=str(error)))
    return writes


def _writes(
    event: Event, view: TableView, columns: Columns, earlier: _Earlier
) -> tuple[Write, ...]:
    """An update that gives a row another key, or any in a log, is a removal and an insert."""
    name, at = event.table, event.at
    if event.after is None:
        return (Write(name, columns.known(event.before or {}), at, is_removal=True),)
    after = columns.known(event.after)
    if event.before is not None:
        before = columns.known(event.before)
        if columns.is_log and before == after:
            return ()
        if columns.is_log or any(before.get(key) != after.get(key) for key in columns.key):
            if columns.table.id:
                after = dict(_kept_cells(before, after, view, columns, earlier)) | after
            removal = Write(name, before, at, is_removal=True)
            return removal, Write(name, after, at, may_be_held=event.may_be_held)
    return (Write(name, after, at, may_be_held=event.may_be_held),)


def _kept_cells(
    before: NamedCells,
    after: NamedCells,
    view: TableView,
    columns: Columns,
    earlier: _Earlier,
) -> Iterator[tuple[str, object]]:
    """Yield the cells that a row had under its old id, and that its update has left out."""
    table = columns.table
    own_time = [table.time] if table.time and not table.time_from else []
    lacking = {*own_time, *table.links, *table.features.fields} - after.keys()
    if not lacking:
        return
    assert table.id is not None
    old_id = columns.parsed(before).get(table.id)
    if not isinstance(old_id, str):
        raise FewhopError(f"The row's old id is {quoted(old_id)}.")
    stored = view.row_of(table.key(view.stored_id(old_id, table.name)))
    cells = (stored.cells() if stored else {}) | earlier.cells(columns.row_hash(before))
    yield from ((name, cells[name]) for name in lacking if name in cells)

"""Finds the writes that make the live graph equal to a whole copy of a source's tables."""

import pickle
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import IO

from fewhop.core.errors import FewhopError, option
from fewhop.core.graph.layouts import RowMatcher, TableView
from fewhop.core.schema.graph import GraphSchema
from fewhop.follow.changes import cleaned_rows
from fewhop.follow.columns import AllColumns
from fewhop.follow.source import Event, TableCopy
from fewhop.follow.writes import Write, writes_of

_FEW_ROWS = 100
"""So many rows may be gone from any table, however small."""


@contextmanager
def differences(
    copy: TableCopy, view: TableView, columns: AllColumns, *, size: int, go_on: Callable[[], None]
) -> Iterator[Iterator[list[Write]]]:
    """Compare all the tables, and then yield what differs, in parts of up to `size` writes.

    The parts wait in a temporary file, so that nothing is written if the copy is refused. `go_on`
    is called now and then, and may raise.
    """
    snapshot = view.snapshot if view.storage is view.snapshot.storage else view.compacted()
    names = _parents_first(view.schema, list(copy.tables))
    with tempfile.TemporaryFile(prefix="fewhop-") as file:
        matchers = {name: RowMatcher(snapshot, name) for name in names}
        for name, matcher in matchers.items():
            for rows in copy.tables[name]:
                go_on()
                writes = writes_of((Event(name, None, row, copy.at) for row in rows), view, columns)
                _save(file, iter(_differing(writes, view, columns, matcher)), size)
            if copy.is_first:
                _check_is_same_table(name, matcher)
        for name, matcher in reversed(matchers.items()):
            removals = (Write(name, cells, copy.at, is_removal=True) for cells in matcher.lacking())
            _save(file, removals, size)
        file.seek(0)
        yield _saved(file)


def _differing(
    writes: list[Write], view: TableView, columns: AllColumns, matcher: RowMatcher
) -> list[Write]:
    """Return the writes of one table that would change something, or be refused."""
    parsed = {}
    for index, write in enumerate(writes):
        with suppress(FewhopError):
            parsed[index] = columns[write.table].parsed(write.cells)
    if not parsed:
        return writes
    rows = cleaned_rows(view, writes[0].table, list(parsed.values()))
    is_stored = dict(zip(parsed, matcher.are_stored(rows), strict=True))
    return [write for index, write in enumerate(writes) if not is_stored.get(index)]


def _check_is_same_table(name: str, matcher: RowMatcher) -> None:
    """Refuse to remove most of a table on the word of a database that was never followed."""
    if matcher.num_lacking > max(_FEW_ROWS, matcher.num_stored // 2):
        raise FewhopError(
            f"{name}: the database lacks {matcher.num_lacking:,} of the {matcher.num_stored:,} "
            "rows that the live graph has, so it may be the wrong one. Nothing was written. To "
            f"remove those rows from the graph, add {option('resync')}."
        )


def _parents_first(schema: GraphSchema, names: list[str]) -> list[str]:
    """Put each table after the one that gives its rows their time, and labels last."""

    def depth(name: str) -> int:
        table = schema.tables[name]
        return 1 + depth(table.links[table.time_from]) if table.time_from else 0

    return sorted(names, key=lambda name: depth(name) if name in schema.tables else len(names))


def _save(file: IO[bytes], writes: Iterator[Write], size: int) -> None:
    while part := list(islice(writes, size)):
        pickle.dump(part, file)


def _saved(file: IO[bytes]) -> Iterator[list[Write]]:
    with suppress(EOFError):
        while True:
            yield pickle.load(file)

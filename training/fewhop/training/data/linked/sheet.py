"""One open table or file of labels, and its columns of ids and times."""

import errno
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import numpy as np

from fewhop.core.errors import FewhopError, quoted
from fewhop.core.jit import Array
from fewhop.core.schema.ids import plain_id
from fewhop.core.schema.tables import TableSchema
from fewhop.training.data.linked.spec import Source
from fewhop.training.data.tables import headers
from fewhop.training.data.tables.files import Workspace
from fewhop.training.data.tables.join import Listing, check_ids
from fewhop.training.data.tables.missing import without_gaps
from fewhop.training.data.tables.reading import Reading, Role, counted
from fewhop.training.data.tables.table import Cells, key, no_column
from fewhop.training.data.tables.times import read_times

_KEYS = "ignore|categories|text|missing|decimal|dates|encoding|kind|label-separator"
_FLAG = re.compile(rf"--({_KEYS})(?:[ =](?!or\b)((?:'[^']*'|\"'\")+|[.,](?= |$)|\S*[^\s.,]))?")


class Sheet:
    def __init__(self, workspace: Workspace, place: str, source: Source, whole: Reading) -> None:
        """`place` is where graph.toml describes it. Its warnings and roles go to `whole`."""
        self.place, self.day_first = place, {"dmy": True, "mdy": False}.get(source.dates or "")
        self.reading = Reading(source.options, roles=whole.roles)
        self._whole = whole
        names = {
            key(name) for name in (source.id, source.time, *getattr(source, "links", ())) if name
        }

        def is_header(row: list[str]) -> bool:
            return not names.isdisjoint(map(key, row))

        try:
            with self.advising():
                self.table = workspace.open(source.file, place, is_header, self.reading)
                headers.settle(self.table, True, 1, [], self.reading)
        except FewhopError as error:
            lost = os.strerror(errno.ENOENT) in str(error)
            remedy = " A path is relative to the folder of graph.toml." * lost
            raise FewhopError(f"{place}.file: {error}{remedy}", error.code) from error
        self.columns = {
            at: heading.name
            for at, heading in enumerate(self.table.headings)
            if heading.declared != "index"
        }
        """By position. A data frame's index with no name is no column that a row could have."""
        self.unread = list(self.columns)

    def __len__(self) -> int:
        return int(self.table.rows("count(*)")[0][0])

    @contextmanager
    def advising(self) -> Iterator[None]:
        """The readers of plain tables advise flags, which here are keys."""
        try:
            yield
        except FewhopError as error:
            raise FewhopError(self._reworded(str(error)), error.code) from error
        finally:
            self._whole.warnings += map(self._reworded, self.reading.warnings)
            self.reading.warnings.clear()

    def column(self, name: str, setting: str) -> int:
        if (position := self.table.find(name)) is None:
            raise no_column(name, f"{self.place}.{setting}", [self.table])
        return position

    @property
    def decimal(self) -> Literal[".", ","]:
        return self.reading.options.decimal or ("," if self.table.decimal_marks == {","} else ".")

    def name(self, position: int) -> str:
        return self.table.headings[position].name

    def take(
        self, position: int, role: str, reading: Reading | None = None, detail: str = ""
    ) -> None:
        """A column may have several roles, as an id that is also a link does."""
        if position in self.unread:
            self.unread.remove(position)
            self.reading.roles.append(Role(self.table.name, self.name(position), role, detail))

    def ids(self, position: int) -> Cells:
        cells, stated = self.table.cells(position), self.reading.options.missing or ()
        if self.table.exported:
            return cells
        if not set(stated).isdisjoint(cells.values):
            cells = cells.mapped(None if value in stated else value for value in cells.values)
        check_ids(Listing(self.table.name, cells.values))
        return with_plain_ids(cells)

    def require(self, position: int, present: Array, what: str) -> None:
        if len(lacking := np.flatnonzero(~present)):
            raise FewhopError(
                f"{self.row(lacking[0])}: column {quoted(self.name(position))} has no {what} "
                f"({counted(len(lacking), 'such row')}). Add one, or remove the row."
            )

    def row(self, at: int) -> str:
        return self.table.place(self.table.rows("n", f"LIMIT 1 OFFSET {at:d}")[0][0])

    def times(self, position: int, needed: Array | bool = True) -> Array:
        """NEVER where a row that is not `needed` has none."""
        cells = without_gaps(self.table.cells(position), self.reading)
        self.require(position, (cells.codes >= 0) | ~np.asarray(needed), "time")
        remedy = f'Say which comes first, with dates = "dmy" or "mdy" under [{self.place}].'
        times, self.day_first = read_times(self.table, position, cells, self.day_first, remedy)
        return times

    def _reworded(self, message: str) -> str:
        def as_key(flag: re.Match[str]) -> str:
            name, value = flag[1].replace("-", "_"), quoted("".join(shlex.split(flag[2] or "")))
            several = name in ("ignore", "categories", "text", "missing")
            return (
                f"{name} = {f'[{value}]' if several else value}" if flag[2] else f"the key {name}"
            )

        changed = _FLAG.sub(as_key, message)
        return message if changed == message else f"{changed} That goes under [{self.place}]."


def with_plain_ids(cells: Cells) -> Cells:
    plain = list(map(plain_id, cells.values))
    return cells if plain == cells.values else cells.mapped(plain)


def keys_of(table: TableSchema, ids: list[str]) -> Array:
    return np.fromiter(map(table.key, ids), np.int64, len(ids))

"""An open table whose columns are given their roles one by one: id, time, link, label or feature.

The nodes of a plain graph, a table of graph.toml and a file of labels are all read through this.
"""

from collections.abc import Collection, Iterable, Sequence
from datetime import time
from typing import Literal

import numpy as np

from fewhop.core.errors import FewhopError, option, quoted
from fewhop.core.jit import Array
from fewhop.core.schema.compound import parse_clock, since_midnight
from fewhop.core.schema.ids import plain_id
from fewhop.core.schema.names import is_among
from fewhop.core.schema.tables import TableSchema
from fewhop.core.schema.times import DAY, NEVER, is_date_alone
from fewhop.training.data.columns.ids import IdColumn
from fewhop.training.data.columns.missing import without_gaps
from fewhop.training.data.columns.times import read_times, typed_times
from fewhop.training.data.sources.reading import Reading, Role, counted
from fewhop.training.data.sources.table import Cells, Table, no_column

_FIRST_ROWS = 100


class SourceTable:
    """A `Table` whose header is settled, with the options that it is read by."""

    def __init__(self, table: Table, reading: Reading, place: str | None = None) -> None:
        """`place` is the section of graph.toml that describes it, such as `tables.accounts`."""
        self.table, self.reading, self.place = table, reading, place
        self.unread = list(range(len(table.headings)))
        """The positions of the columns that have no role yet."""
        self.day_first = {"dmy": True, "mdy": False}.get(reading.options.dates or "")
        """How a time such as 01/02/2024 is read. The first column that shows it settles it."""

    def __len__(self) -> int:
        return self.table.count()

    @property
    def decimal(self) -> Literal[".", ","]:
        """The decimal mark, as the options state it or else as the first rows show it."""
        return self.reading.options.decimal or ("," if self.table.decimal_marks == {","} else ".")

    # Columns and their roles

    def name(self, position: int) -> str:
        """Return a column's name, as the header spells it."""
        return self.table.headings[position].name

    def column(self, name: str, setting: str) -> int:
        """Return the position of the column that the option `setting` names. It has to exist."""
        return require_column(name, setting, [self])[1]

    def assign(self, position: int, role: str, detail: str = "") -> None:
        """Give a column a role, beside any that it has. An id may also be a link, for example."""
        if position in self.unread:
            self.unread.remove(position)
            self.reading.roles.append(Role(self.table.name, self.name(position), role, detail))

    def claim(self, position: int, role: str, detail: str = "") -> None:
        """Give a column a role that it can share with no other."""
        if position not in self.unread:
            raise FewhopError(
                f"{self.table.name}: column {quoted(self.name(position))} has another role, and "
                f"cannot be {role}."
            )
        self.assign(position, role, detail)

    def leave_out_ignored(self, names: Iterable[str]) -> None:
        """Leave out those of its columns that the option `ignore` names."""
        setting = "ignore" if self.place else option("ignore")
        for name in names:
            position = self.table.find(name)
            if position is not None and position in self.unread:
                self.assign(position, "left out", f"{setting} names it")
                self.reading.ignored.append(self.name(position))

    def leave_out_as(self, live: TableSchema, wanted: Collection[int | None] = ()) -> None:
        """Leave out the columns that a change to the `live` table would lose, but for `wanted`."""
        for position in list(self.unread):
            name = self.name(position)
            is_stored = name in live.features.fields or name in live.features.positions
            ignored = name in live.ignored if is_stored else is_among(name, live.ignored)
            if ignored and position not in wanted:
                self.assign(position, "left out", "the live graph leaves it out")

    # Rows

    def row_place(self, row: int) -> str:
        """Say where in the files the row at this position stands."""
        return self.table.place(self.table.rows("n", f"LIMIT 1 OFFSET {row:d}")[0][0])

    def require_cells(self, position: int, present: Array, what: str) -> None:
        """Refuse the table unless the mask `present` is true for every row."""
        lacking = np.flatnonzero(~present)
        if len(lacking):
            raise FewhopError(
                f"{self.row_place(lacking[0])}: column {quoted(self.name(position))} has no {what} "
                f"({counted(len(lacking), 'such row')}). Add one, or remove the row."
            )

    def drop_repeated_rows(self, id_sql: str, compared: Iterable[int]) -> bool:
        """Keep one of the rows that agree in the `compared` columns, and say if an id repeated."""
        table = self.table
        if not table.rows("1", f"GROUP BY {id_sql} HAVING count(*) > 1 LIMIT 1"):
            return False
        cells = ", ".join([id_sql, *(f"coalesce({table.text(each)}, '')" for each in compared)])
        if count := table.delete(f"n NOT IN (SELECT min(n) FROM {table.sql} GROUP BY {cells})"):
            self.reading.warn(f"{table.name}: left out {counted(count, 'repeated row')}.")
        return True

    def require_distinct(self, ids: Cells, remedy: str) -> None:
        """Refuse the table if two rows have the same id. Every row has to have one."""
        if len(ids.values) == len(ids.codes):
            return
        # Up to the first repeat, each row's code is its own position.
        second = int(np.flatnonzero(ids.codes != np.arange(len(ids.codes)))[0])
        first = ids.codes[second]
        raise FewhopError(
            f"{self.row_place(second)}: the id {quoted(ids.values[first])} has other values in "
            f"{self.row_place(first).removeprefix(f'{self.table.name}, ')}. {remedy}"
        )

    # Cells

    def ids(self, position: int) -> IdColumn:
        """Read a column of ids or of links, in which 7.0 is the id 7."""
        return IdColumn.of(self.table, position, self.reading.options.missing or ())

    def times(self, position: int, needed: Array | bool = True) -> Array:
        """Read a column of times. A row that is not `needed` may have none, and gets NEVER."""
        times = typed_times(self.table, position, self.reading.options.missing or ())
        if times is not None:
            self.require_cells(position, (times != NEVER) | ~np.asarray(needed), "time")
            return times
        cells = without_gaps(self.table.cells(position), self.reading)
        self.require_cells(position, (cells.codes >= 0) | ~np.asarray(needed), "time")
        remedy = f'Say which comes first, with dates = "dmy" or "mdy" under [{self.place}].'
        times, self.day_first = read_times(self.table, position, cells, self.day_first, remedy)
        return times

    def dates_alone(self, position: int, times: Array) -> Array | None:
        """Return a mask of a column's `times` that have no time of day, or None if all have one.

        That includes a column that is wholly at midnight, which is how pandas saves dates.
        """

        def has_time_of_day(some: Array) -> Array:
            return np.asarray((some % DAY != 0) & (some != NEVER))

        is_typed = self.table.headings[position].type.family == "time"
        if is_typed and has_time_of_day(times[:_FIRST_ROWS]).any():
            return None
        is_midnight = (times % DAY == 0) & (times != NEVER)
        if not is_midnight.any():
            return None
        if not has_time_of_day(times).any():
            return np.asarray(is_midnight)
        if is_typed:
            return None
        cells = self.table.cells(position)
        codes = np.unique(cells.codes[is_midnight]).tolist()
        dates = [code for code in codes if is_date_alone(cells.values[code])]
        return np.isin(cells.codes, dates) if dates else None

    def clocks(self, position: int, needed: Array | bool = True) -> tuple[Cells, list[time]]:
        """Read a column of times of day. Returns its cells, and what each of their values means."""
        cells = without_gaps(self.table.cells(position), self.reading)
        self.require_cells(position, (cells.codes >= 0) | ~np.asarray(needed), "time of day")
        clocks = []
        for value in cells.values:
            try:
                clocks.append(parse_clock(value))
            except ValueError as error:
                problem = f"but it {str(error).partition(', not')[0]}."
                raise self.table.refusal(position, value, problem) from error
        return cells, clocks

    def with_clocks(self, position: int, days: Array, clock: int, needed: Array | bool) -> Array:
        """Return the `days` of the column at `position`, with the times of day in `clock`."""
        cells, clocks = self.clocks(clock, needed)
        is_given = (days != NEVER) & (cells.codes >= 0)
        if len(timed := np.flatnonzero(is_given & (days % DAY != 0))):
            raise FewhopError(
                f"{self.row_place(timed[0])}: column {quoted(self.name(position))} has a time of "
                f"day or a zone of its own, beside {quoted(self.name(clock))}. Name that column "
                "alone as the time, or export it as a date."
            )
        offsets = cells.spread(np.array(list(map(since_midnight, clocks)), np.int64), 0)
        return np.where(is_given, days + offsets, NEVER)


def require_column(name: str, setting: str, sources: Sequence[SourceTable]) -> tuple[int, int]:
    """Find the column that the option `setting` names, in the first of `sources` that has it.

    Returns that table's index, and the column's position in it.
    """
    for index, source in enumerate(sources):
        if (position := source.table.find(name)) is not None:
            return index, position
    place = sources[0].place if sources else None
    named_by = f"{place}.{setting}" if place else option(setting)
    raise no_column(name, named_by, [source.table for source in sources])


def check_column_options(sources: Sequence[SourceTable], reading: Reading) -> None:
    """Refuse a name under `categories` or `text` that none of the tables has."""
    for name in reading.options.categories:
        require_column(name, "categories", sources)
    for name in reading.options.text:
        require_column(name, "text", sources)


def with_plain_ids(cells: Cells) -> Cells:
    """Return the same cells, with an id such as 7.0 spelt 7."""
    plain = list(map(plain_id, cells.values))
    return cells if plain == cells.values else cells.mapped(plain)

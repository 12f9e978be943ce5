"""Writes a change's rows for one table: new ones, new versions, corrections and fills."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from fewhop.core.errors import FewhopError, quoted
from fewhop.core.graph.temporal.draft import Draft
from fewhop.core.graph.temporal.keys import key_log_rows
from fewhop.core.graph.temporal.packed import LINKS, NO_KEY, TIME
from fewhop.core.graph.temporal.versions import (
    ALL_COLUMNS,
    STATED,
    Version,
    column_bits,
    count_started,
    forget_removals,
    holding,
    insert,
)
from fewhop.core.schema.change import ARRIVED_CELL, AT_CELL, FILL_CELL, SINCE_CELL, UNTIL_CELL
from fewhop.core.schema.parsing import NamedCells
from fewhop.core.schema.row_cells import NO_VALUES
from fewhop.core.schema.times import ALWAYS, NEVER


class WrittenRow(NamedTuple):
    """A row of a change that has an id, and what has been made of it."""

    cells: NamedCells
    place: str
    id: str
    key: int
    history: list[Version]


class RowWriter:
    """Adds the parsed rows of one table to a draft. `place` says where they lie in a request."""

    def __init__(self, draft: Draft, number: int) -> None:
        self._draft, self._number, self._timing = draft, number, draft.timing
        self._reader, self._table = draft.reader(number), draft.schema.tables[number]
        self._no_time = NEVER if self._table.time else ALWAYS
        """The TIME of a row that has not been given one."""
        self._notes_omitted = draft.schema.timed and not draft.timing.is_assumed
        self._omitted: dict[tuple[str, ...], int] = {}
        """OMITTED for each list of columns that a row has had. Most changes have only one."""
        self._links = [
            (slot, column, draft.schema.numbers[parent], dict[str, int]())
            for slot, (column, parent) in enumerate(self._table.links.items(), LINKS)
        ]
        """Each link's place in a head, its column, its parent, and the keys of its ids so far."""

    def append(self, given: Sequence[NamedCells], place: str) -> None:
        """Write rows of a log."""
        draft, reader, table = self._draft, self._reader, self._table
        rows = []
        places = draft.checked_places(self._number, given, place)
        for cells, own_place in zip(given, places, strict=True):
            row = self.log_row(cells, own_place)
            row.arrived = self._timing.of_row(cells).arrival(
                reader, cells, own_place, own=row.head[TIME], column=table.time
            )
            if UNTIL_CELL in cells:
                row.until = reader.time(cells, UNTIL_CELL, own_place)
            rows.append(row)
        heads, values = draft.as_arrays(self._number, rows)
        key_log_rows(table, reader.writer.schema(), heads, values, draft.tables.stack)
        draft.parts.append(draft.packed(self._number, rows, heads, values))

    def log_row(self, cells: NamedCells, place: str) -> Version:
        """Return the row of a log that has these cells. It has no key yet."""
        row = Version("", self._draft.blank_head(self._number, self._no_time), NO_VALUES)
        self._write_cells(row, cells, place)
        return row

    def written_over(self, stored: Version, cells: NamedCells) -> Version:
        """Return a copy of a version that has these cells, and write nothing."""
        version = replace(stored, head=stored.head.copy())
        self._write_cells(version, cells, "")
        return version

    def upsert(self, given: Sequence[NamedCells], place: str) -> list[WrittenRow]:
        """Write rows that have ids. Each keeps the cells that it omits."""
        draft, reader, table, timing = self._draft, self._reader, self._table, self._timing
        assert table.id is not None
        places = draft.checked_places(self._number, given, place)
        ids = [reader.id(cells, table.id, places[index]) for index, cells in enumerate(given)]
        starts = [timing.own_start(reader, cells, places[i]) for i, cells in enumerate(given)]
        keys, needed = list(map(table.key, ids)), dict[int, int]()
        for key, start, cells in zip(keys, starts, given, strict=True):
            if start is None:
                start = ALWAYS if timing.rewrites else cells.get(AT_CELL, timing.at)
            needed[key] = min(start, needed.get(key, start))
        histories = draft.histories(self._number, needed)

        written = []
        for index, cells in enumerate(given):
            row = WrittenRow(cells, places[index], ids[index], keys[index], histories[keys[index]])
            self._timing = draft.turn_to(cells)
            self._write(row, starts[index])
            written.append(row)
        self._timing = draft.turn_to({})
        return written

    def fill(self, given: Sequence[NamedCells], place: str) -> None:
        """Give stored rows the cells that they lack, in each version that starts in a row's span.

        A row that is not stored any more is passed over, and one that was removed stays so.
        """
        reader, places = self._reader, self._draft.checked_places(self._number, given, place)
        keys = dict.fromkeys((cells[FILL_CELL] for cells in given), ALWAYS)
        histories = self._draft.histories(self._number, keys)
        for cells, own_place in zip(given, places, strict=True):
            since, until = (
                reader.time(cells, name, own_place) if name in cells else default
                for name, default in ((SINCE_CELL, ALWAYS), (UNTIL_CELL, NEVER))
            )
            for version in histories[cells[FILL_CELL]]:
                if version.exists and since <= version.since < until:
                    lacking = {name: cells[name] for name in self._empty(version) if name in cells}
                    self._write_cells(version, lacking, own_place)

    def _empty(self, version: Version) -> Iterator[str]:
        """Yield the links and the columns in which a version has nothing."""
        yield from (column for slot, column, _, _ in self._links if version.head[slot] == NO_KEY)
        values = version.values
        for name, field in self._table.features.fields.items():
            positions = (each for each in field.positions.tolist() if each < len(values))
            if all(math.isnan(values[each]) for each in positions):
                yield name

    def _write(self, row: WrittenRow, start: int | None) -> None:
        """Write one row. `start` is the time from which it says that its values hold."""
        history = row.history
        if history and history[0].id != row.id:
            raise FewhopError(
                f"{row.place}: the id has the same hash as {quoted(history[0].id)}. Choose another."
            )
        was_only_named = len(history) == 1 and not history[0].exists and history[0].since == ALWAYS
        # Unless something says since when the row was there, its first values are news like any
        # others, such as that a device is blocked.
        is_dated = self._table.time or start is not None or ARRIVED_CELL in row.cells
        if start is None and self._timing.rewrites:
            forget_removals(history)
        elif was_only_named and is_dated:
            history.clear()

        if not history:
            self._write_first(row, start)
        elif start is None and self._timing.rewrites:
            for version in history:
                self._write_cells(version, row.cells, row.place)
        else:
            self._write_next(row, start)
        if UNTIL_CELL in row.cells:
            until = self._reader.time(row.cells, UNTIL_CELL, row.place)
            arrived = until
            if start == until:  # The row stands for the removal alone, and so does its arrival.
                arrived = max(until, self._arrival(row.cells, row.place, until, None))
            insert(history, self._draft.ending(history[-1], since=until, arrived=arrived))

    def _write_first(self, row: WrittenRow, start: int | None) -> None:
        """Write a new row. Unless it has a `start`, servers read it from its own time on."""
        first = self._version_on(None, row, self._no_time)
        if start is None:
            first.arrived = self._arrival(row.cells, row.place, first.head[TIME], self._table.time)
            if self._timing.is_stated and not (self._timing.rewrites or self._timing.is_assumed):
                first.omitted |= STATED
            row.history.append(first)
        else:
            first.since = start
            first.arrived = self._arrival(row.cells, row.place, start, self._table.updated)
            row.history.append(first)
            self._begin_with_blank(row)

    def _write_next(self, row: WrittenRow, own_start: int | None) -> None:
        """Add a version to a row that has some."""
        history, timing = row.history, self._timing
        start = self._draft.start(history) if own_start is None else own_start
        first = history[0]
        goes_first = first.was_made_after(start) and not timing.is_assumed
        if goes_first:  # It happened before the change that made the row.
            first.since, first.omitted = first.arrived, first.omitted & ~STATED
        base = holding(history, start)
        if base is None:
            new = self._version_on(None, row, first.head[TIME] if first.exists else self._no_time)
        else:
            new = self._version_on(base if base.exists else None, row, self._no_time)

        new.since, new.arrived = start, ALWAYS if timing.is_assumed else timing.at
        if own_start is not None:
            new.arrived = self._arrival(row.cells, row.place, start, self._table.updated)
            if base is not None and base.since == start:
                # It mends that version. Unless it rewrites the past, nobody knew of it before now.
                first_sent = history[count_started(history, start - 1)].arrived
                new.arrived = first_sent if timing.rewrites else max(new.arrived, timing.at)
        elif goes_first:
            new.since, new.omitted = ALWAYS, new.omitted | STATED
        if base is not None and base.exists and base.since == start:
            new.omitted &= base.omitted
        index = insert(history, new)
        if index + 1 < len(history):
            self._carry_over(row, index + 1, new.arrived)
        if base is None and own_start is not None:
            self._begin_with_blank(row)

    def _begin_with_blank(self, row: WrittenRow) -> None:
        """Give a row only its id and its time, from that time until its first version."""
        first = row.history[0]
        time = first.head[TIME]
        if first.since > time:
            head = self._draft.blank_head(self._number, time, row.key)
            arrived = self._arrival(row.cells, row.place, time, self._table.time)
            blank = Version(row.id, head, NO_VALUES, until=first.since, arrived=arrived)
            row.history.insert(0, blank)

    def _carry_over(self, row: WrittenRow, index: int, arrived: int) -> None:
        """Write a row's cells into the versions from `index` on, while their changes omitted them.

        A version that servers had before the row `arrived` stays beside its copy, for the examples.
        """
        cells, bits, history = row.cells, self._column_bits(), row.history
        while index < len(history) and (version := history[index]).exists:
            cells = {name: cells[name] for name in cells if bits.get(name, 0) & version.omitted}
            if not cells:
                return
            if arrived <= max(version.since, version.arrived):
                self._write_cells(version, cells, row.place)
            elif version.since < version.until:
                version = replace(version, head=version.head.copy(), arrived=arrived)
                self._write_cells(version, cells, row.place)
                index = insert(history, version)
            index += 1

    def _version_on(self, base: Version | None, row: WrittenRow, time: int) -> Version:
        """Return a version with a row's cells over `base`, or else over nothing but `time`."""
        if base is None:
            version = Version(
                row.id, self._draft.blank_head(self._number, time, row.key), NO_VALUES
            )
        else:
            version = Version(row.id, base.head.copy(), base.values)
        self._write_cells(version, row.cells, row.place)
        if self._notes_omitted:
            columns = tuple(row.cells)
            if columns not in self._omitted:
                bits = self._column_bits()
                named = {bits[name] for name in columns if name in bits}
                self._omitted[columns] = ALL_COLUMNS - sum(named)
            version.omitted = self._omitted[columns]
        return version

    def _write_cells(self, version: Version, cells: NamedCells, place: str) -> None:
        """Give a version the time, the links and the values that `cells` has."""
        reader, time, head = self._reader, self._table.time, version.head
        version.values = reader.values(version.values, cells, place)
        if time and (time in cells or head[TIME] == NEVER):
            head[TIME] = self._timing.checked_time(reader, cells, time, place)
        for slot, column, parent, keys in self._links:
            if column not in cells:
                continue
            if (row_id := reader.link(cells, column, place)) is None:
                head[slot] = NO_KEY
                continue
            if row_id not in keys:
                keys[row_id] = self._draft.link(parent, row_id)
            head[slot] = keys[row_id]

    def _arrival(self, cells: NamedCells, place: str, own: int, column: str | None) -> int:
        return self._timing.arrival(self._reader, cells, place, own=own, column=column)

    def _column_bits(self) -> dict[str, int]:
        """Return the bit of each column, those that the change has added so far included."""
        table, added = self._table, self._reader.writer.additions.fields
        return column_bits([table.time or "", *table.links, *table.features.fields, *added])

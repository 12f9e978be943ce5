"""Collects the rows that one change writes to linked tables, and makes a segment of them."""

from array import array
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fewhop.core.errors import FewhopError, quoted
from fewhop.core.graph.temporal.keys import key_log_rows
from fewhop.core.graph.temporal.segments import KEY, LINKS, TABLE, TIME, Rows
from fewhop.core.graph.temporal.tables import Tables, retractions
from fewhop.core.graph.texts import texts_by_row
from fewhop.core.jit import Array
from fewhop.core.schema.additions import MAX_ADDED_COLUMNS
from fewhop.core.schema.kinds.base import RowValues
from fewhop.core.schema.parsing import NamedCells
from fewhop.core.schema.row_cells import NO_VALUES, CellReader
from fewhop.core.schema.times import ALWAYS, NEVER
from fewhop.core.schema.values import padded

MAX_ROW_VALUES = 4_000_000
"""One change may hold this many stored numbers for one table."""


class WrittenRow(NamedTuple):
    """A row of a change, and what has been made of it."""

    cells: NamedCells
    place: str
    id: str
    """It is empty in a log."""
    head: list[int]
    """Its KEY, TIME, TABLE and LINKS, as a segment's `rows` have them."""
    values: RowValues


class Draft:
    """Writes on top of `tables`, which stay as they are. A table goes by its number here."""

    def __init__(self, tables: Tables, *, extend: bool) -> None:
        """Without `extend`, it refuses a column or a class that the tables lack."""
        self.tables, self.schema, self.extend = tables, tables.schema, extend
        self.parts: list[Rows] = []
        """The new rows, in the order in which they were written."""
        self.retracted: set[int] = set()
        """The handles of the stored rows that those replace."""
        self._readers: dict[int, CellReader] = {}
        self._linked: dict[int, tuple[int, str]] = {}
        """The table and the id behind each key that a new row links to."""

    def write_rows(self, number: int, given: Sequence[NamedCells], place: str) -> list[WrittenRow]:
        """Write the parsed rows of one table. One with an id keeps the cells that it omits."""
        reader, table = self.reader(number), self.schema.tables[number]
        places = self.checked_places(number, given, place)
        ids = [""] * len(given)
        if table.id:
            ids = [reader.id(cells, table.id, places[index]) for index, cells in enumerate(given)]
        keys = list(map(table.key, ids)) if table.id else []
        latest = self._retract_stored(keys, ids, places) if keys else {}
        blank = self.blank_head(number, NEVER if table.time else ALWAYS), NO_VALUES

        written = []
        for index, cells in enumerate(given):
            head, values = latest.get(keys[index], blank) if keys else blank
            values = reader.values(values, cells, places[index])
            head = self._updated_head(head, cells, places[index])
            if keys:
                head[KEY] = keys[index]
                latest[keys[index]] = head, values
            written.append(WrittenRow(cells, places[index], ids[index], head, values))

        heads, stored = self.as_arrays(number, written)
        features, texts = reader.writer.schema(), []
        if not table.id:
            key_log_rows(table, features, heads, stored, self.tables.stack)
        if features.text_fields:
            by_key = self._stored_texts(keys) | reader.writer.additions.texts
            texts = texts_by_row(features, stored, by_key)
        self.parts.append(Rows.of(heads, stored, ids if keys else (), texts))
        return written

    def finished(self) -> Tables:
        """Return the tables with all that was written, as one more segment."""
        parts = self._placeholders() + self.parts
        if self.retracted:
            replaced = self.tables.taken(np.array(list(self.retracted)))
            parts = [*retractions(replaced), *parts]
        if not parts:
            return self.tables
        features = {number: reader.writer.schema() for number, reader in self._readers.items()}
        return self.tables.patched(parts, self.schema.with_features(features))

    # What rows and labels both need

    def reader(self, number: int) -> CellReader:
        """Return the reader of one table's cells, which collects what they add to its schema."""
        if number not in self._readers:
            name = self.schema.tables[number].name
            self._readers[number] = CellReader(self.schema.graph, name, extend=self.extend)
        return self._readers[number]

    def checked_places(self, number: int, given: Sequence[NamedCells], place: str) -> list[str]:
        """Return each row's place in the request. Raises for unknown columns or too many values."""
        reader, features = self.reader(number), self.schema.tables[number].features
        places = [f"{place}[{index}]" for index in range(len(given))]
        may_grow = bool(features.set_fields)
        for cells, own_place in zip(given, places, strict=True):
            if reader.new_columns(cells, own_place):
                may_grow = True
        width = len(features.columns) + (MAX_ADDED_COLUMNS if may_grow else 0)
        if len(given) * width > MAX_ROW_VALUES:
            raise FewhopError(
                f"{place}: a change holds up to {MAX_ROW_VALUES // width:,} rows as wide as these. "
                "Send it in parts.",
                "too_large",
            )
        return places

    def blank_head(self, number: int, time: int) -> list[int]:
        """Return the head of a row of one table that has no key and no links yet."""
        head = [0] * (LINKS + self.schema.most_links)
        head[TIME], head[TABLE] = time, number
        return head

    def link(self, number: int, row_id: str) -> int:
        """Return the key of a row that is linked to. If there is none, it gets a placeholder."""
        key = self.schema.tables[number].key(row_id)
        self._linked[key] = number, row_id
        return key

    def as_arrays(self, number: int, rows: Sequence[WrittenRow]) -> tuple[Array, Array]:
        """Return the heads of one table's rows and their stored numbers, as `Rows.of` takes them.

        The heads have a spare last one.
        """
        heads = [row.head for row in rows]
        heads.append(self.blank_head(number, ALWAYS))
        width = self.reader(number).writer.additions.width
        values = [row.values for row in rows]
        joined = b"".join([each if len(each) == width else padded(each, width) for each in values])
        return np.array(heads, np.int64), np.frombuffer(joined, np.float32).reshape(
            len(rows), width
        )

    def _updated_head(self, before: list[int], cells: NamedCells, place: str) -> list[int]:
        """Return a copy of a row's head, with the time and the links that `cells` has."""
        head = before.copy()
        reader, table = self._readers[head[TABLE]], self.schema.tables[head[TABLE]]
        if table.time and (table.time in cells or head[TIME] == NEVER):
            head[TIME] = reader.time(cells, table.time, place)
        for slot, (column, parent) in enumerate(table.links.items(), LINKS):
            if column in cells:
                row_id = reader.link(cells, column, place)
                head[slot] = 0 if row_id is None else self.link(self.schema.numbers[parent], row_id)
        return head

    def _retract_stored(
        self, keys: list[int], ids: list[str], places: list[str]
    ) -> dict[int, tuple[list[int], RowValues]]:
        """Retract the stored rows that have `keys`. Returns their heads and numbers, by key."""
        found = {}
        for index, handle in enumerate(self.tables.find(keys).tolist()):
            if handle < 0:
                continue
            content, position = self.tables.place(handle)
            if (other := content.id(position)) != ids[index]:
                raise FewhopError(
                    f"{places[index]}: the id has the same hash as {quoted(other)}. Choose another."
                )
            self.retracted.add(handle)
            head = content.rows[position].tolist()
            if head[TIME] != NEVER:
                found[keys[index]] = head, array("f", content.stored(position).tobytes())
        return found

    def _stored_texts(self, keys: list[int]) -> dict[int, str]:
        """Return the texts that the stored rows with `keys` have, by the texts' own keys."""
        texts: dict[int, str] = {}
        for handle in self.tables.find(keys).tolist():
            if handle >= 0:
                content, position = self.tables.place(handle)
                texts |= content.texts(position)
        return texts

    def _placeholders(self) -> list[Rows]:
        """Return a row that holds only its id, for each that is linked to and is not stored."""
        keys = list(self._linked)
        handles = self.tables.find(keys).tolist() if keys else []
        heads, ids = [], []
        for key, handle in zip(keys, handles, strict=True):
            if handle < 0:
                number, row_id = self._linked[key]
                heads.append(self.blank_head(number, NEVER))
                heads[-1][KEY] = key
                ids.append(row_id)
        if not ids:
            return []
        heads.append(self.blank_head(0, ALWAYS))
        return [Rows.of(np.array(heads, np.int64), np.empty((len(ids), 0)), ids)]

"""Collects what one change writes to linked tables, and makes a segment of it."""

from array import array
from collections.abc import Mapping, Sequence

import numpy as np

from fewhop.core.errors import FewhopError
from fewhop.core.graph.temporal.amounts import NO_REMAINDERS, rounded
from fewhop.core.graph.temporal.packed import (
    KEY,
    LINKS,
    NO_KEY,
    NO_SPANS,
    SPAN_WIDTH,
    TABLE,
    TIME,
    VALUES,
    WHOLE_SPAN,
    Rows,
)
from fewhop.core.graph.temporal.tables import Tables
from fewhop.core.graph.temporal.timing import Timing
from fewhop.core.graph.temporal.versions import Version, count_started
from fewhop.core.graph.texts import texts_by_row
from fewhop.core.jit import Array
from fewhop.core.schema.additions import MAX_ADDED_COLUMNS
from fewhop.core.schema.columns import FeatureSchema
from fewhop.core.schema.parsing import NamedCells
from fewhop.core.schema.row_cells import NO_VALUES, CellReader
from fewhop.core.schema.times import ALWAYS, CLOCK_SKEW, NEVER
from fewhop.core.schema.values import padded

MAX_ROW_VALUES = 4_000_000
"""One change may hold this many stored numbers for one table."""


def most_rows(features: FeatureSchema, *, may_grow: bool = False) -> int:
    """Return how many rows of a table one change may hold. New columns and members take room."""
    width = len(features.columns) + (MAX_ADDED_COLUMNS if may_grow or features.set_fields else 0)
    return MAX_ROW_VALUES // max(width, 1)


class Draft:
    """Writes on top of `tables`, which stay as they are. A table goes by its number here."""

    def __init__(self, tables: Tables, timing: Timing, *, extend: bool) -> None:
        """Without `extend`, it refuses a column or a class that the tables lack."""
        self.tables, self.schema, self.timing, self.extend = tables, tables.schema, timing, extend
        self._timing_of_change = timing
        self.parts: list[Rows] = []
        """The rows and the retractions that are packed already, in the order of their writing."""
        self._histories: dict[int, dict[int, list[Version]]] = {}
        self._head_width = LINKS + self.schema.most_links
        self._stored_texts: dict[int, str] = {}
        self._readers: dict[int, CellReader] = {}
        self._linked: dict[int, tuple[int, str]] = {}
        """The table and the id behind each key that a new row links to."""

    def histories(self, number: int, since: Mapping[int, int]) -> dict[int, list[Version]]:
        """Return the versions of rows of one table, by key. They are written as they are left.

        `since` has the keys, each with the time from which its versions are needed.
        """
        opened = self._histories.setdefault(number, {})
        keys = [key for key in since if key not in opened]
        for key in keys:
            opened[key] = []
        stored = self.tables.versions(keys, [since[key] for key in keys], self.timing.read_at)
        if stored is None:
            return opened
        self.parts.append(stored.retracted())
        features = self.schema.tables[number].features
        numbers = stored.exact(slice(None)) if features.number_fields else stored.values
        values, heads = array("d", numbers.astype(np.float64).tobytes()), stored.rows.tolist()
        for position, head in enumerate(heads[:-1]):
            own = values[head[VALUES] : heads[position + 1][VALUES]]
            opened[head[KEY]].append(
                Version(stored.id(position), head, own, *stored.span(position))
            )
            if features.text_fields:
                self._stored_texts |= stored.texts(position)
        return opened

    def turn_to(self, cells: NamedCells) -> Timing:
        """Make `timing` that of the row which is written next, and return it."""
        self.timing = self._timing_of_change.of_row(cells)
        return self.timing

    def start(self, history: list[Version]) -> int:
        """Return the time from which the change holds for a row that does not say so itself.

        Another server's clock may be ahead of this one's, and yet the later change must win.
        """
        at = self.timing.at
        started = 0 if self.timing.is_stated else count_started(history, at + CLOCK_SKEW)
        return max(at, history[started - 1].since) if started else at

    def finished(self) -> Tables:
        """Return the tables with all that was written, as one more segment."""
        parts = self.parts + self._placeholders()
        for number, histories in self._histories.items():
            if versions := [each for history in histories.values() for each in history]:
                parts.append(self.packed(number, versions, *self.as_arrays(number, versions)))
        if not parts:
            return self.tables
        features = {number: reader.writer.schema() for number, reader in self._readers.items()}
        return self.tables.patched(parts, self.schema.with_features(features))

    # What rows and labels both need

    def reader(self, number: int) -> CellReader:
        """Return the reader of one table's cells, which collects what they add to its schema."""
        if number not in self._readers:
            name = self.schema.tables[number].name
            self._readers[number] = CellReader(self.schema.graph.whole, name, extend=self.extend)
        return self._readers[number]

    def checked_places(self, number: int, given: Sequence[NamedCells], place: str) -> list[str]:
        """Return each row's place in the request. Raises for unknown columns or too many values."""
        reader, features = self.reader(number), self.schema.tables[number].features
        places = [f"{place}[{index}]" for index in range(len(given))]
        may_grow = False
        for cells, own_place in zip(given, places, strict=True):
            if reader.new_columns(cells, own_place):
                may_grow = True
        if len(given) > (most := most_rows(features, may_grow=may_grow)):
            raise FewhopError(
                f"{place}: a change holds up to {most:,} rows as wide as these. Send it in parts.",
                "too_large",
            )
        return places

    def blank_head(self, number: int, time: int, key: int = NO_KEY) -> list[int]:
        """Return the head of a row of one table that has no links yet."""
        head = [0] * self._head_width
        head[KEY], head[TIME], head[TABLE] = key, time, number
        return head

    def ending(self, version: Version, *, since: int, arrived: int) -> Version:
        """Return the placeholder that removes the row of `version`."""
        head = self.blank_head(version.head[TABLE], NEVER, version.head[KEY])
        return Version(version.id, head, NO_VALUES, since=since, arrived=arrived)

    def link(self, number: int, row_id: str) -> int:
        """Return the key of a row that is linked to. If there is none, it gets a placeholder."""
        key = self.schema.tables[number].key(row_id)
        self._linked[key] = number, row_id
        return key

    def as_arrays(self, number: int, versions: Sequence[Version]) -> tuple[Array, Array]:
        """Return the heads of one table's rows, with a spare last one, and their float64 values."""
        heads = array("q")  # NumPy takes several times as long over a list of lists.
        for each in versions:
            heads.fromlist(each.head)
        heads.fromlist(self.blank_head(number, ALWAYS))
        width = self.reader(number).writer.additions.width
        values = [each.values for each in versions]
        joined = b"".join([each if len(each) == width else padded(each, width) for each in values])
        return (
            np.frombuffer(heads, np.int64).reshape(len(versions) + 1, -1),
            np.frombuffer(joined).reshape(len(versions), width),
        )

    def packed(self, number: int, versions: Sequence[Version], heads: Array, exact: Array) -> Rows:
        """Return versions of one table's rows, given what `as_arrays` made of them."""
        writer, texts = self.reader(number).writer, []
        features, (values, remainders) = writer.schema(), rounded(exact)
        if features.text_fields:
            texts = texts_by_row(features, values, self._stored_texts | writer.additions.texts)
        spans = array("q")
        for each in versions:
            spans.fromlist([each.since, each.until, each.arrived, each.omitted])
        are_whole = spans == array("q", WHOLE_SPAN) * len(versions)
        return Rows.of(
            heads,
            values,
            [each.id for each in versions] if self.schema.tables[number].id else (),
            texts,
            spans=NO_SPANS if are_whole else np.frombuffer(spans, np.int64).reshape(-1, SPAN_WIDTH),
            remainders=remainders if features.number_fields else NO_REMAINDERS,
        )

    def _placeholders(self) -> list[Rows]:
        """Return a row that holds only its id, for each that is linked to and is not stored."""
        linked, opened = self._linked, self._histories
        keys = [key for key, (number, _) in linked.items() if key not in opened.get(number, ())]
        handles = self.tables.find(keys).tolist() if keys else []
        absent = [key for key, handle in zip(keys, handles, strict=True) if handle < 0]
        if not absent:
            return []
        heads = [self.blank_head(linked[key][0], NEVER, key) for key in absent]
        heads.append(self.blank_head(0, ALWAYS))
        ids = [linked[key][1] for key in absent]
        return [Rows.of(np.array(heads, np.int64), np.empty((len(ids), 0)), ids)]

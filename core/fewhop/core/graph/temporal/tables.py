"""Linked tables at one graph version. Like the view that holds them, they never change."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from xxhash import xxh3_128

from fewhop.core.graph.temporal.as_of import new_cursor, open_list, take_latest
from fewhop.core.graph.temporal.newest import Lifetimes, newest_time, retention_time
from fewhop.core.graph.temporal.segments import (
    DEPTH_BITS,
    DEPTH_MASK,
    END,
    ENTRY_POSITION,
    EXAMPLE_TIME,
    ID,
    KEY,
    LINKS,
    LIST_KEY,
    LIST_START,
    NO_HANDLE,
    NO_KEY,
    NO_STACK,
    TABLE,
    TEXT_MARK,
    TIME,
    VALUES,
    Rows,
    Segment,
    find,
    seek,
)
from fewhop.core.graph.temporal.stored_schema import StoredSchema
from fewhop.core.jit import Array, frozen, kernel
from fewhop.core.schema.times import ALWAYS, NEVER, format_time, now

SEED_KEY, SEED_TIME = range(2)
"""Kernels take their seeds as an int64 matrix with these columns."""
_SMALL, _RATIO = 128, 4
"""A segment is merged into the next while that is small, or not several times as large."""


@dataclass(frozen=True, eq=False)
class Tables:
    """A stack of segments and their schema. Tables and relations go by their numbers in it."""

    schema: StoredSchema
    first_schema: StoredSchema
    """The snapshot's schema, from which `schema` has grown."""
    segments: tuple[Segment, ...]
    """The newest comes first, and the snapshot's last."""
    stack: Array
    """The segments as kernels read them."""
    first_relations: Array
    """The number of each table's first relation, and then of all, as int64 [tables + 1]."""
    rows: int
    """How many rows there are, without labels and without ids that only a link has named."""
    links: int
    """How many links those rows have."""
    hidden: frozenset[str] = field(default_factory=frozenset)
    """Relations and tables that encoders pass over, to measure what a model owes to them."""

    @classmethod
    def of(cls, schema: StoredSchema, parts: Sequence[Rows]) -> "Tables":
        """Return tables whose one segment holds `parts`, in the order in which they happened."""
        return cls.on(schema, Segment.of(parts, _first_relations(schema), schema.label_table))

    @classmethod
    def on(cls, schema: StoredSchema, base: Segment) -> "Tables":
        """Return tables whose one segment is `base`."""
        empty = cls(
            schema=schema,
            first_schema=schema,
            segments=(),
            stack=NO_STACK,
            first_relations=_first_relations(schema),
            rows=0,
            links=0,
        )
        return empty._under(base, schema)

    @classmethod
    def of_parts(cls, schema: StoredSchema, parts: Mapping[str, Array]) -> "Tables | None":
        """Rebuild tables from what `parts` gave. Returns None if the arrays are damaged."""
        content = Rows(*(parts[f"tables.{name}"] for name in Rows._fields))
        lists, entries = parts["tables.lists"], parts["tables.entries"]
        if not _is_sound(schema, content, lists, entries):
            return None
        return cls.on(schema, Segment.with_times(content, lists, entries, schema.label_table))

    @property
    def newest(self) -> int:
        """The latest time of a row that stands now, or ALWAYS if there is none.

        Labels do not count. Nor does a row that is ahead of the clock: one dated 9999 would make a
        feed that has stopped look alive for good.
        """
        return self.newest_by(now())

    def newest_by(self, moment: int) -> int:
        """Return the latest time of a row, other than a label, that is no later than `moment`."""
        return self._latest if self._latest <= moment else newest_time(self.stack, moment)

    @cached_property
    def _latest(self) -> int:
        return newest_time(self.stack, NEVER - 1)

    def parts(self) -> dict[str, Array]:
        """Return the arrays of the one segment, by the names that a file stores them under."""
        (base,) = self.segments
        named = base.content._asdict() | {"lists": base.lists, "entries": base.entries}
        return {f"tables.{name}": array for name, array in named.items()}

    def fingerprint(self) -> str:
        """Return a digest of the schema, and of the rows of the snapshot's segment."""
        digest = xxh3_128(self.schema.fingerprinted())
        for array in self.segments[-1].content:
            digest.update(array.data)
        return digest.hexdigest()

    # Adding and merging segments

    def patched(self, parts: Sequence[Rows], schema: StoredSchema | None = None) -> "Tables":
        """Return these tables under a new segment that holds `parts`, perhaps with more columns."""
        return self._under(self._segment(parts), schema or self.schema)

    def merged(self) -> "Tables":
        """Return the same rows in few segments. The snapshot's is left as it is.

        Sizes grow geometrically down the stack, so a row is copied a logarithmic number of times.
        """
        segments = self.segments
        count, size = 1, len(segments[0])
        while count < len(segments) - 1 and len(segments[count]) < max(_SMALL, _RATIO * size):
            count, size = count + 1, size + len(segments[count])
        if count == 1:
            return self
        top = self._segment([segment.content for segment in reversed(segments[:count])])
        return replace(self, segments=(top, *segments[count:]), stack=top.onto(self.stack[count:]))

    def flattened(self, forget: bool = False) -> "Tables":
        """Return the same rows in one segment.

        With `forget`, those that are older than their table's `keep` are dropped.
        """
        schema = self.schema
        parts = [segment.content for segment in reversed(self.segments)]
        content = Rows.settled(parts) if len(parts) > 1 else parts[0]
        rows = content.rows[:-1]
        is_dropped = (rows[:, TIME] == NEVER) & (rows[:, TABLE] != schema.label_table)
        if forget and any(table.keep is not None for table in schema.tables):
            is_expired, moment = _expired(rows, schema)
            if is_expired.any():
                is_dropped |= is_expired
                forgotten = moment if schema.forgotten is None else max(moment, schema.forgotten)
                schema = schema.model_copy(update={"forgotten": forgotten})
        kept, dropped = content.taken(np.flatnonzero(~is_dropped)), np.flatnonzero(is_dropped)
        # Of a dropped row, the id stays for as long as a row that is kept links to it.
        dropped_keys = frozen(np.append(rows[dropped, KEY], END)[:, None])
        is_linked = np.zeros(len(dropped), bool)
        _mark_linked(kept.rows, self.first_relations, dropped_keys, is_linked)
        return Tables.of(schema, [kept, placeholders(content.taken(dropped[is_linked]))])

    def _segment(self, parts: Sequence[Rows]) -> Segment:
        return Segment.of(parts, self.first_relations, self.schema.label_table)

    def _under(self, top: Segment, schema: StoredSchema) -> "Tables":
        rows, links = _count_added(top.content.rows, self.first_relations, schema.label_table)
        return Tables(
            schema=schema,
            first_schema=self.first_schema,
            segments=(top, *self.segments),
            stack=top.onto(self.stack),
            first_relations=self.first_relations,
            rows=self.rows + rows,
            links=self.links + links,
        )

    # Reading by key

    def find(self, keys: Sequence[int] | Array) -> Array:
        """Return the handle of each key's row, or NO_HANDLE."""
        handles = np.array(keys, np.int64)
        _find_all(self.stack, handles)
        return handles

    def key_of(self, table: int, row_id: str) -> int | None:
        """Return the key of an id, or None if no row has that id or links to it."""
        key = self.schema.tables[table].key(row_id)
        return key if self.time_of(key) != NEVER or self.is_linked(table, key) else None

    def is_linked(self, table: int, key: int) -> bool:
        """Say whether any row links to the row of `table` that has this key."""
        relations = self.schema.into(table)
        return any(len(self.children(key, relation, most=1)) for relation in relations)

    def time_of(self, key: int) -> int:
        """Return the time of the row that has this key, or NEVER if none was written."""
        handle = find(self.stack, key)
        return NEVER if handle == NO_HANDLE else self.cell(handle, TIME)

    def children(self, key: int, relation: int, until: int = NEVER, most: int = END) -> Array:
        """Return the handles of the rows that link to `key` in `relation`, the latest first."""
        cursor = new_cursor(self.stack)
        count = open_list(self.stack, key, relation, ALWAYS, until, cursor)
        handles = np.empty(min(count, most), np.int64)
        take_latest(self.stack, cursor, handles)
        return handles

    def count_children(self, seeds: Array) -> Array:
        """Count the rows, other than labels, that link to each seed by its time.

        `seeds` are rows of the entity table, as int64 [seeds, 2] with SEED_KEY and SEED_TIME.
        """
        relations = self.schema.into(self.schema.entity_table)
        relations.remove(self.schema.label_relation)
        counts = np.zeros(len(seeds), np.int64)
        _count_all(self.stack, seeds, np.array(relations, np.int64), new_cursor(self.stack), counts)
        return counts

    # Reading by handle

    def place(self, handle: int) -> tuple[Rows, int]:
        """Return the content of a row's segment, and its position there."""
        return self.segments[handle & DEPTH_MASK].content, handle >> DEPTH_BITS

    def cell(self, handle: int, column: int) -> int:
        """Return one of a row's fixed columns, such as its KEY or its TIME."""
        content, position = self.place(handle)
        return int(content.rows[position, column])

    def taken(self, handles: Array) -> list[Rows]:
        """Return copies of these rows, in one part for each segment that they lie in."""
        depths = handles & DEPTH_MASK
        return [
            self.segments[depth].content.taken(handles[depths == depth] >> DEPTH_BITS)
            for depth in np.flatnonzero(np.bincount(depths)).tolist()
        ]

    def decode(self, handle: int) -> dict[str, Any]:
        """Return a row's cells by their columns, as a change would send them."""
        content, position = self.place(handle)
        row = content.rows[position].tolist()
        table = self.schema.tables[row[TABLE]]
        cells: dict[str, Any] = {table.id: content.id(position)} if table.id else {}
        for column, parent in zip(table.links, self.find(row[LINKS:]).tolist(), strict=False):
            cells[column] = None if parent == NO_HANDLE else Rows.id(*self.place(parent))
        if row[TABLE] == self.schema.label_table:
            times = {table.time: row[EXAMPLE_TIME], self.schema.task.known: row[TIME]}
        else:
            times = {table.time: row[TIME]}
        for name, time in times.items():
            if name:
                cells[name] = None if time == NEVER else format_time(time)
        cells.update(table.features.decode(content.stored(position), content.texts(position)))
        return cells

    def sample(self, table: int, count: int, random: np.random.Generator) -> list[str]:
        """Return up to `count` distinct ids of a table, drawn at random and then sorted."""
        found: set[str] = set()
        for segment in reversed(self.segments):
            positions = np.flatnonzero(segment.content.rows[:-1, TABLE] == table)
            drawn = random.choice(positions, min(count - len(found), len(positions)), replace=False)
            found.update(map(segment.content.id, drawn.tolist()))
        return sorted(row_id for row_id in found if self.key_of(table, row_id))


def retractions(parts: Sequence[Rows]) -> Sequence[Rows]:
    """Turn copies that `Tables.taken` gave into retractions of their rows, in place."""
    for part in parts:
        part.rows[:-1, TABLE] = ~part.rows[:-1, TABLE]
    return parts


def placeholders(part: Rows) -> Rows:
    """Strip a copy that `taken` gave down to its ids, as if only links had named them.

    The copy is used up.
    """
    part.rows[:, VALUES] = 0
    part.rows[:, LINKS:] = NO_KEY
    part.rows[:-1, TIME] = NEVER
    if TEXT_MARK in part.text.tobytes():
        ids = list(map(part.id, range(len(part.rows) - 1)))
        return Rows.of(part.rows, np.empty((len(ids), 0)), ids)
    return part._replace(values=part.values[:0])


def _first_relations(schema: StoredSchema) -> Array:
    return np.cumsum([0, *(len(table.links) for table in schema.tables)])


def _is_sound(schema: StoredSchema, content: Rows, lists: Array, entries: Array) -> bool:
    """Say whether every index in a stored segment lies inside the array that it points into."""

    def divides(offsets: Array, array: Array) -> bool:
        spans_it = offsets[0] == 0 and offsets[-1] == len(array)
        return bool(spans_it and (offsets[1:] >= offsets[:-1]).all())

    def below(indices: Array, end: int) -> bool:
        return bool(((indices >= 0) & (indices < end)).all())

    rows = content.rows
    return (
        rows.shape[1] == LINKS + schema.most_links
        and rows[-1, KEY] == lists[-1, LIST_KEY] == END
        and divides(rows[:, VALUES], content.values)
        and divides(rows[:, ID], content.text)
        and divides(lists[:, LIST_START], entries)
        and below(rows[:, TABLE], len(schema.tables))
        and below(entries[:, ENTRY_POSITION], len(rows) - 1)
    )


def _expired(rows: Array, schema: StoredSchema) -> tuple[Array, int]:
    """Find the rows that are past their table's `keep`.

    Returns a mask of them, and the time from which `keep` was counted back.
    """
    times, tables = rows[:, TIME], rows[:, TABLE]
    is_dated = (times != ALWAYS) & (times != NEVER) & (tables != schema.label_table)
    keeps = np.array([NEVER if table.keep is None else table.keep for table in schema.tables])
    has_keep = (keeps != NEVER)[tables]
    lifetimes = Lifetimes(starts=times[has_keep], ends=times[has_keep] + keeps[tables[has_keep]])
    moment = retention_time(times[is_dated], lifetimes, clock=now(), keep=int(keeps.min()))
    is_expired = np.zeros(len(rows), bool)
    is_expired[has_keep] = lifetimes.ends < moment
    return is_expired, moment


@kernel
def _mark_linked(rows: Array, first_relations: Array, keys: Array, is_linked: Array) -> None:
    """Mark each of `keys` [keys + 1, 1] that one of `rows` links to. They ascend up to END."""
    for row in rows[:-1]:
        for slot in range(first_relations[row[TABLE] + 1] - first_relations[row[TABLE]]):
            index = seek(keys, row[LINKS + slot])
            if keys[index, KEY] == row[LINKS + slot]:
                is_linked[index] = True


@kernel
def _find_all(stack: Array, keys: Array) -> None:
    """Replace each of `keys` with the handle of its row."""
    for index in range(len(keys)):
        keys[index] = find(stack, keys[index])


@kernel
def _count_all(stack: Array, seeds: Array, relations: Array, cursor: Array, out: Array) -> None:
    for index in range(len(seeds)):
        key, time = seeds[index, SEED_KEY], seeds[index, SEED_TIME]
        for relation in relations:
            out[index] += open_list(stack, key, relation, ALWAYS, time, cursor)


@kernel
def _count_added(rows: Array, first_relations: Array, label_table: int) -> tuple[int, int]:
    """Count the rows and the links that a segment adds, less those that it retracts."""
    num_rows, num_links = 0, 0
    for row in rows[:-1]:
        sign = 1 if row[TABLE] >= 0 else -1
        table = row[TABLE] if sign > 0 else ~row[TABLE]
        if table != label_table and row[TIME] != NEVER:
            num_rows += sign
            for slot in range(first_relations[table + 1] - first_relations[table]):
                if row[LINKS + slot] != NO_KEY:
                    num_links += sign
    return num_rows, num_links

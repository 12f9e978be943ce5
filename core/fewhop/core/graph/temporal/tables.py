"""Linked tables at one graph version. Like the view that holds them, they never change."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from xxhash import xxh3_128

from fewhop.core.graph.data import Seeds
from fewhop.core.graph.sorting import distinct
from fewhop.core.graph.temporal.arrivals import held_spans
from fewhop.core.graph.temporal.as_of import find_ever_linked, new_cursor, open_list, take_latest
from fewhop.core.graph.temporal.compaction import kept_rows
from fewhop.core.graph.temporal.newest import newest_time
from fewhop.core.graph.temporal.packed import (
    END,
    EXAMPLE_TIME,
    ID,
    KEY,
    LATEST,
    LINKS,
    NO_KEY,
    SINCE,
    SPAN_WIDTH,
    TABLE,
    TIME,
    UNTIL,
    VALUES,
    Rows,
)
from fewhop.core.graph.temporal.segments import (
    ENTRY_POSITION,
    LIST_KEY,
    LIST_START,
    Segment,
    has_ended,
)
from fewhop.core.graph.temporal.stack import (
    DEPTH_BITS,
    DEPTH_MASK,
    NO_HANDLE,
    NO_STACK,
    find_copies,
    find_stored,
)
from fewhop.core.graph.temporal.stack import field as field_of
from fewhop.core.graph.temporal.stored_schema import StoredSchema
from fewhop.core.jit import Array, kernel
from fewhop.core.schema.times import ALWAYS, CLOCK_SKEW, NEVER, format_time, now

SEED_KEY, SEED_TIME = range(2)
"""Kernels take their seeds as an int64 matrix with these columns."""
_SMALL, _RATIO = 128, 4
"""A segment is merged into the next while that is small, or not several times as large."""
_ONLY_COUNT = np.empty(0, np.int64)
"""A kernel that is given this for its output says how much room that needs."""


@dataclass(frozen=True, eq=False)
class Tables:
    """A stack of segments and their schema. Tables and relations go by their numbers in it."""

    schema: StoredSchema
    first_schema: StoredSchema
    """The schema from which changes have grown `schema`, by columns and categories alone."""
    segments: tuple[Segment, ...]
    """The newest comes first, and the snapshot's last."""
    stack: Array
    """The segments as kernels read them."""
    rows: int
    """How many rows stand now, without labels and without ids that only a link has named."""
    links: int
    """How many links those rows have."""
    hidden: frozenset[str] = field(default_factory=frozenset)
    """Relations and tables that encoders pass over, to measure what a model owes to them."""
    exempt_links: int = 0
    """What `new_cursor` takes. It is 0 unless rows are read `as_arrived`."""

    @classmethod
    def of(cls, schema: StoredSchema, parts: Sequence[Rows]) -> "Tables":
        """Return tables whose one segment holds `parts`, in the order in which they happened."""
        return cls.on(schema, Segment.of(parts, schema.first_relations, schema.holds_labels))

    @classmethod
    def on(cls, schema: StoredSchema, base: Segment) -> "Tables":
        """Return tables whose one segment is `base`."""
        empty = cls(
            schema=schema,
            first_schema=schema,
            segments=(),
            stack=NO_STACK,
            rows=0,
            links=0,
        )
        return empty._under(base, schema)

    @classmethod
    def of_parts(cls, schema: StoredSchema, parts: Mapping[str, Array]) -> "Tables | None":
        """Rebuild tables from what `parts` gave. Returns None if the arrays are damaged."""
        named = {name.removeprefix("tables."): array for name, array in parts.items()}
        content = Rows(**{name: named[name] for name in Rows._fields if name in named})
        lists, entries = named["lists"], named["entries"]
        if not _is_sound(schema, content, lists, entries):
            return None
        return cls.on(schema, Segment.completed(content, lists, entries, schema.holds_labels))

    def parts(self) -> dict[str, Array]:
        """Return the arrays of the one segment, by the names that a file stores them under."""
        (base,) = self.segments
        named = base.content._asdict() | {"lists": base.lists, "entries": base.entries}
        return {f"tables.{name}": array for name, array in named.items()}

    def for_task(self, name: str | None) -> "Tables":
        """Return the same segments, under the schema that speaks for one task."""
        schema = self.schema.for_task(name)
        if schema is self.schema:
            return self
        if schema.chosen not in self._of_each_task:
            first = self.first_schema.for_task(name)
            self._of_each_task[schema.chosen] = replace(self, schema=schema, first_schema=first)
        return self._of_each_task[schema.chosen]

    @cached_property
    def _of_each_task(self) -> dict[str | None, "Tables"]:
        return {}

    def fingerprint(self) -> str:
        """Return a digest of the schema, and of the rows and versions of the snapshot's segment.

        It leaves out the arrivals and the remainders, which formats 2 and 3 lack. So a model folder
        of those formats still knows the files that it was trained on.
        """
        digest, content = xxh3_128(self.schema.fingerprinted()), self.segments[-1].content
        for array in (content.rows, content.values, content.text):
            digest.update(array.data)
        if content.has_versions:
            digest.update(content.spans[:, : UNTIL + 1].tobytes())
        return digest.hexdigest()

    # How far in time the rows have come

    @property
    def newest(self) -> int:
        """The latest time of a row that stands now, or ALWAYS if there is none.

        Labels do not count. Nor does a row that is far ahead of the clock: one dated 9999 would
        make a feed that has stopped look alive for good.
        """
        return self.newest_by(now() + CLOCK_SKEW)

    def newest_by(self, moment: int) -> int:
        """Return the latest time of a row, other than a label, that is no later than `moment`."""
        return self._latest if self._latest <= moment else newest_time(self.stack, moment)

    def present(self, clock: int) -> int:
        """Return the time on the `clock`, or that of a row or a change from a slightly fast one."""
        if self._last_moment <= clock:
            return clock
        limit = clock + CLOCK_SKEW
        ahead = (segment.index.ahead for segment in self.segments if segment.index)
        changes = (int(each[each <= limit].max(initial=ALWAYS)) for each in ahead)
        return max(clock, self.newest_by(limit), *changes)

    @cached_property
    def _latest(self) -> int:
        return newest_time(self.stack, NEVER - 1)

    @cached_property
    def _last_moment(self) -> int:
        changes = [segment.index.last_change for segment in self.segments if segment.index]
        return max([self._latest, *changes])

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
        parts = [segment.content for segment in reversed(self.segments)]
        content = Rows.settled(parts) if len(parts) > 1 else parts[0]
        kept, schema = kept_rows(content, self.schema, forget=forget)
        return Tables.of(schema, kept)

    def as_arrived(self, seeds: Seeds) -> "Tables":
        """Return tables of one segment as the examples `seeds` read them. Nothing may be added."""
        (base,) = self.segments
        spans = held_spans(base.content, seeds, self.schema.holds_labels)
        if spans is None:
            return self
        base = base.read_by(spans)
        stack, links = base.onto(NO_STACK), self.schema.most_links
        return replace(self, segments=(base,), stack=stack, exempt_links=links)

    def _segment(self, parts: Sequence[Rows]) -> Segment:
        return Segment.of(parts, self.schema.first_relations, self.schema.holds_labels)

    def _under(self, top: Segment, schema: StoredSchema) -> "Tables":
        assert not self.exempt_links
        rows, links = _count_added(
            top.content.rows, top.content.spans, schema.first_relations, schema.holds_labels
        )
        return Tables(
            schema=schema,
            first_schema=self.first_schema,
            segments=(top, *self.segments),
            stack=top.onto(self.stack),
            rows=self.rows + rows,
            links=self.links + links,
        )

    # Reading by key. Where a method takes a time `at`, that chooses among a row's versions.

    def find(self, keys: Sequence[int] | Array, at: int = LATEST) -> Array:
        """Return the handle of each key's row, or NO_HANDLE."""
        handles = np.array(keys, np.int64)
        _find_all(self.stack, handles, at)
        return handles

    def key_of(self, table: int, row_id: str, at: int = LATEST) -> int | None:
        """Return the key of an id, or None if no row has that id or links to it."""
        key = self.schema.tables[table].key(row_id)
        if self.time_of(key, at) != NEVER:
            return key
        relations = self.schema.into(table)
        is_linked = any(len(self.children(key, each, at=at, most=1)) for each in relations)
        return key if is_linked else None

    def time_of(self, key: int, at: int = LATEST) -> int:
        """Return the time of the row that has this key, or NEVER if there is none."""
        return _time_of(self.stack, key, at)

    def times_of(self, keys: Array, at: int) -> Array:
        """Do as `time_of` does for many keys."""
        times = np.array(keys, np.int64)
        _times_of(self.stack, times, at)
        return times

    def children(self, key: int, relation: int, *, at: int = LATEST, most: int = END) -> Array:
        """Return the handles of the rows that link to `key` in `relation`, the latest first."""
        cursor = new_cursor(self.stack)
        count = open_list(self.stack, key, relation, ALWAYS, NEVER, at, cursor)
        handles = np.empty(min(count, most), np.int64)
        return handles[: take_latest(self.stack, cursor, handles)]

    def ever_linked(self, key: int, relation: int) -> Array:
        """Return the keys of the rows of which any version links to `key`, and perhaps of more."""
        keys = np.empty(find_ever_linked(self.stack, key, relation, _ONLY_COUNT), np.int64)
        find_ever_linked(self.stack, key, relation, keys)
        return distinct(keys)

    def versions(
        self, keys: Sequence[int] | Array, since: Sequence[int] | None = None, until: int = LATEST
    ) -> Rows | None:
        """Return a copy of the versions of distinct `keys`, by key and time, if there are any.

        They are only those that hold at some time up to `until`, and from each key's own `since`.
        """
        wanted = np.array(keys, np.int64)
        starts = np.full(len(wanted), ALWAYS) if since is None else np.array(since, np.int64)
        count = find_copies(self.stack, wanted, starts, until, _ONLY_COUNT)
        if not count:
            return None
        handles = np.empty(count, np.int64)
        find_copies(self.stack, wanted, starts, until, handles)
        found = Rows.settled(self.taken(handles)[::-1])
        return found if found.num_rows else None

    def count_children(self, seeds: Array) -> Array:
        """Count the rows, other than labels, that link to each seed by its time.

        `seeds` are rows of the entity table, as int64 [seeds, 2] with SEED_KEY and SEED_TIME.
        """
        schema = self.schema
        relations = [
            number
            for number in schema.into(schema.entity_table)
            if schema.relations[number].child not in schema.label_tables
        ]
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
        """Return copies of these rows, in a part for each of their segments, the newest first."""
        depths = handles & DEPTH_MASK
        return [
            self.segments[depth].content.taken(handles[depths == depth] >> DEPTH_BITS)
            for depth in np.flatnonzero(np.bincount(depths)).tolist()
        ]

    def decode(self, handle: int) -> dict[str, Any]:
        """Return a row's cells by their columns, as a change would send them."""
        content, position = self.place(handle)
        row, since = content.rows[position].tolist(), content.span(position)[SINCE]
        table = self.schema.tables[row[TABLE]]
        cells: dict[str, Any] = {table.id: content.id(position)} if table.id else {}
        for column, parent in zip(table.links, self.find(row[LINKS:]).tolist(), strict=False):
            cells[column] = None if parent == NO_HANDLE else Rows.id(*self.place(parent))
        if task := self.schema.tasks.get(table.name):
            times = {table.time: row[EXAMPLE_TIME], task.known: row[TIME]}
        else:
            times = {table.updated: since, table.time: row[TIME]}
        for name, time in times.items():
            if name:
                cells[name] = None if time in (ALWAYS, NEVER) else format_time(time)
        cells.update(table.features.decode(content.stored(position), content.texts(position)))
        numbers = [each for each in table.features.number_fields if cells[each.name] is not None]
        places = np.array([row[VALUES] + each.position for each in numbers], np.int64)
        for number, exact in zip(numbers, content.exact(places).tolist(), strict=True):
            cells[number.name] = exact
        return cells

    def sample(self, table: int, count: int, random: np.random.Generator) -> list[str]:
        """Return up to `count` distinct ids of a table, drawn at random and then sorted."""
        found: set[str] = set()
        for segment in reversed(self.segments):
            rows = segment.content.rows
            is_last = rows[:-1, KEY] != rows[1:, KEY]
            positions = np.flatnonzero((rows[:-1, TABLE] == table) & is_last)
            drawn = random.choice(positions, min(count - len(found), len(positions)), replace=False)
            found.update(map(segment.content.id, drawn.tolist()))
        return sorted(row_id for row_id in found if self.key_of(table, row_id))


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
        and content.spans.shape in ((0, SPAN_WIDTH), (content.num_rows, SPAN_WIDTH))
        and len(content.remainders) in (0, len(content.values))
        and rows[-1, KEY] == lists[-1, LIST_KEY] == END
        and divides(rows[:, VALUES], content.values)
        and divides(rows[:, ID], content.text)
        and divides(lists[:, LIST_START], entries)
        and below(rows[:, TABLE], len(schema.tables))
        and below(entries[:, ENTRY_POSITION], len(rows) - 1)
    )


@kernel
def _find_all(stack: Array, keys: Array, at: int) -> None:
    """Replace each of `keys` with the handle of its row."""
    for index in range(len(keys)):
        keys[index] = find_stored(stack, keys[index], at)


@kernel
def _time_of(stack: Array, key: int, at: int) -> int:
    handle = find_stored(stack, key, at)
    return NEVER if handle == NO_HANDLE else field_of(stack, handle, TIME)


@kernel
def _times_of(stack: Array, keys: Array, at: int) -> None:
    """Replace each of `keys` with the time of its row."""
    for index in range(len(keys)):
        keys[index] = _time_of(stack, keys[index], at)


@kernel
def _count_all(stack: Array, seeds: Array, relations: Array, cursor: Array, out: Array) -> None:
    for index in range(len(seeds)):
        key, time = seeds[index, SEED_KEY], seeds[index, SEED_TIME]
        for relation in relations:
            out[index] += open_list(stack, key, relation, ALWAYS, time, time, cursor)


@kernel
def _count_added(
    rows: Array, spans: Array, first_relations: Array, holds_labels: Array
) -> tuple[int, int]:
    """Count the rows and the links that a segment adds, less those that it retracts."""
    num_rows, num_links = 0, 0
    for position, row in enumerate(rows[:-1]):
        sign = 1 if row[TABLE] >= 0 else -1
        table = row[TABLE] if sign > 0 else ~row[TABLE]
        if not holds_labels[table] and row[TIME] != NEVER and not has_ended(spans, position):
            num_rows += sign
            for slot in range(first_relations[table + 1] - first_relations[table]):
                if row[LINKS + slot] != NO_KEY:
                    num_links += sign
    return num_rows, num_links

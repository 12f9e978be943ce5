"""Linked tables at one graph version. Like the view that holds them, they never change."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from xxhash import xxh3_128

from fewhop.core.graph.temporal.as_of import open_list, take_latest
from fewhop.core.graph.temporal.newest import newest_time, retention_time
from fewhop.core.graph.temporal.segments import (
    DEPTH_BITS,
    END,
    EXAMPLE,
    ID,
    KEY,
    LINKS,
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

_SMALL, _RATIO = 128, 4
"""A segment is merged into the next while that is small, or not several times as large."""
_DEPTHS = (1 << DEPTH_BITS) - 1


@dataclass(frozen=True, eq=False)
class Tables:
    schema: StoredSchema
    first_schema: StoredSchema
    """The snapshot's, from which `schema` has grown."""
    segments: tuple[Segment, ...]
    """The newest first."""
    stack: Array
    """The same, as kernels read them."""
    first_relations: Array
    """int64 [tables + 1]: where each table's relations start."""
    rows: int
    """Without labels, and without those that only a link has named."""
    links: int
    hidden: frozenset[str] = field(default_factory=frozenset)
    """Relations and tables that encoders pass over, to measure what a model owes to them."""

    @classmethod
    def of(cls, schema: StoredSchema, parts: Sequence[Rows]) -> "Tables":
        firsts = np.cumsum([0, *(len(table.links) for table in schema.tables)])
        return cls.on(schema, Segment.of(parts, firsts))

    @classmethod
    def on(cls, schema: StoredSchema, base: Segment) -> "Tables":
        firsts = np.cumsum([0, *(len(table.links) for table in schema.tables)])
        return cls(schema, schema, (), NO_STACK, firsts, 0, 0)._under(base, schema)

    @classmethod
    def of_parts(cls, schema: StoredSchema, parts: Mapping[str, Array]) -> "Tables | None":
        """From what `parts` gave, unless an index in it points outside its arrays."""
        content = Rows(*(parts[f"tables.{name}"] for name in Rows._fields))
        rows, lists, entries = content.rows, parts["tables.lists"], parts["tables.entries"]
        ends = (
            (rows[:, VALUES], content.values),
            (rows[:, ID], content.text),
            (lists[:, 1], entries),
        )
        ranges = (rows[:, TABLE], len(schema.tables)), (entries[:, 1], len(rows) - 1)
        sound = (
            (rows.shape[1], rows[-1, KEY], lists[-1, 0]) == (LINKS + schema.most_links, END, END)
            and all(a[0] == 0 and a[-1] == len(of) and (a[1:] >= a[:-1]).all() for a, of in ends)
            and all(((a >= 0) & (a < end)).all() for a, end in ranges)
        )
        if not sound:
            return None
        return cls.on(
            schema, Segment.with_times(content, lists, entries, labels=schema.label_table)
        )

    @property
    def newest(self) -> int:
        """The latest time of a row that stands now, or ALWAYS if there is none.

        Labels do not count. Nor does a row that is ahead of the clock: one dated 9999 would make a
        feed that has stopped look alive for good.
        """
        return self.newest_by(now())

    def newest_by(self, moment: int) -> int:
        """The latest time of a row, other than a label, that is no later than `moment`."""
        return self._latest if self._latest <= moment else newest_time(self.stack, moment)

    @cached_property
    def _latest(self) -> int:
        return newest_time(self.stack, NEVER - 1)

    def parts(self) -> dict[str, Array]:
        (base,) = self.segments
        named = base.content._asdict() | {"lists": base.lists, "entries": base.entries}
        return {f"tables.{name}": array for name, array in named.items()}

    def fingerprint(self) -> str:
        digest = xxh3_128(self.schema.fingerprinted())
        for array in self.segments[-1].content:
            digest.update(array.data)
        return digest.hexdigest()

    def patched(self, parts: Sequence[Rows], schema: StoredSchema | None = None) -> "Tables":
        return self._under(Segment.of(parts, self.first_relations), schema or self.schema)

    def merged(self) -> "Tables":
        """The same rows in few segments. Over time a row is copied a logarithmic number of
        times."""
        segments, count, size = self.segments, 1, len(self.segments[0])
        while count < len(segments) - 1 and len(segments[count]) < max(_SMALL, _RATIO * size):
            count, size = count + 1, size + len(segments[count])
        if count == 1:
            return self
        top = Segment.of([each.content for each in segments[count - 1 :: -1]], self.first_relations)
        return replace(self, segments=(top, *segments[count:]), stack=top.onto(self.stack[count:]))

    def flattened(self, forget: bool = False) -> "Tables":
        """In one segment. With `forget`, without the rows that are older than their table's
        `keep`."""
        parts, schema = [each.content for each in reversed(self.segments)], self.schema
        content = Rows.settled(parts) if parts[1:] else parts[0]
        rows = content.rows[:-1]
        dropped = (rows[:, TIME] == NEVER) & (rows[:, TABLE] != schema.label_table)
        if forget and any(table.keep is not None for table in schema.tables):
            expired, moment = _expired(rows, schema)
            if expired.any():
                forgotten = moment if schema.forgotten is None else max(moment, schema.forgotten)
                dropped, schema = (
                    dropped | expired,
                    schema.model_copy(update={"forgotten": forgotten}),
                )
        # Of a dropped row, the id stays for as long as a row that is kept links to it.
        kept, dropped = content.taken(np.flatnonzero(~dropped)), np.flatnonzero(dropped)
        keys, linked = np.append(rows[dropped, KEY], END)[:, None], np.zeros(len(dropped), bool)
        _mark_linked(kept.rows, self.first_relations, frozen(keys), linked)
        return Tables.of(schema, [kept, placeholders(content.taken(dropped[linked]))])

    def find(self, keys: Sequence[int] | Array) -> Array:
        """The handle of each key's row, or -1."""
        handles = np.array(keys, np.int64)
        _find_all(self.stack, handles)
        return handles

    def key_of(self, table: int, row_id: str) -> int | None:
        """None unless the table has such a row, or another row links to one."""
        key = self.schema.tables[table].key(row_id)
        return key if self.time_of(key) != NEVER or self.is_linked(table, key) else None

    def is_linked(self, table: int, key: int) -> bool:
        return any(len(self.children(key, each, most=1)) for each in self.schema.into(table))

    def time_of(self, key: int) -> int:
        return NEVER if (handle := find(self.stack, key)) < 0 else self.cell(handle, TIME)

    def cell(self, handle: int, column: int) -> int:
        content, at = self.place(handle)
        return int(content.rows[at, column])

    def sample(self, table: int, count: int, random: np.random.Generator) -> list[str]:
        """Distinct ids of a table's rows. There may be fewer."""
        found: set[str] = set()
        for content in (segment.content for segment in reversed(self.segments)):
            positions = np.flatnonzero(content.rows[:-1, TABLE] == table)
            drawn = random.choice(positions, min(count - len(found), len(positions)), replace=False)
            found.update(map(content.id, drawn.tolist()))
        return sorted(each for each in found if self.key_of(table, each))

    def place(self, handle: int) -> tuple[Rows, int]:
        return self.segments[handle & _DEPTHS].content, handle >> DEPTH_BITS

    def taken(self, handles: Array) -> list[Rows]:
        """Copies of these rows, in no particular order."""
        depths = handles & _DEPTHS
        return [
            self.segments[depth].content.taken(handles[depths == depth] >> DEPTH_BITS)
            for depth in np.flatnonzero(np.bincount(depths)).tolist()
        ]

    def children(self, key: int, relation: int, until: int = NEVER, most: int = END) -> Array:
        """The handles of the rows that link to `key`, the latest first."""
        cursor = np.empty((len(self.stack), 4), np.int64)
        count = open_list(self.stack, key, relation, ALWAYS, until, cursor)
        take_latest(self.stack, cursor, handles := np.empty(min(count, most), np.int64))
        return handles

    def count_children(self, seeds: Array) -> Array:
        """For each key and time of the subject's, how many rows other than labels link to it."""
        relations = np.array(self.schema.into(self.schema.entity_table)[:-1], np.int64)
        counts, cursor = np.zeros(len(seeds), np.int64), np.empty((len(self.stack), 4), np.int64)
        _count_all(self.stack, seeds, relations, cursor, counts)
        return counts

    def ids(self, table: int) -> Iterator[str]:
        content = (self.flattened() if self.segments[1:] else self).segments[0].content
        return map(content.id, np.flatnonzero(content.rows[:-1, TABLE] == table).tolist())

    def blank_rows(self) -> dict[str, list[dict[str, Any]]]:
        """A row for each table that any graph of this shape takes, to run every kernel once."""
        return {
            table.name: [
                {name: "2020-01-01" for name in (table.id, table.time, *table.links) if name}
            ]
            for table in self.schema.tables[:-1]
        }

    def decode(self, handle: int) -> dict[str, Any]:
        """A row as a change would have it."""
        content, at = self.place(handle)
        row, schema = content.rows[at].tolist(), self.schema
        table, is_label = schema.tables[row[TABLE]], row[TABLE] == schema.label_table
        found: dict[str, Any] = {table.id: content.id(at)} if table.id else {}
        for column, parent in zip(table.links, self.find(row[LINKS:]).tolist(), strict=False):
            found[column] = None if parent < 0 else Rows.id(*self.place(parent))
        times = {table.time: row[TIME]}
        if is_label:
            times = {table.time: row[EXAMPLE], schema.task.known: row[TIME]}
        found |= {name: None if t == NEVER else format_time(t) for name, t in times.items() if name}
        found |= table.features.decode(content.stored(at), content.texts(at))
        return found

    def _under(self, top: Segment, schema: StoredSchema) -> "Tables":
        rows, links = _measure(top.content.rows, self.first_relations)
        return Tables(
            schema=schema,
            first_schema=self.first_schema,
            segments=(top, *self.segments),
            stack=top.onto(self.stack),
            first_relations=self.first_relations,
            rows=self.rows + rows,
            links=self.links + links,
        )


def _expired(rows: Array, schema: StoredSchema) -> tuple[Array, int]:
    """Find the rows that are past their table's `keep`. Returns a mask of them, and the time from
    which that was counted back."""
    times, keeps = rows[:, TIME], [table.keep for table in schema.tables]
    dated = (times != ALWAYS) & (times != NEVER) & (rows[:, TABLE] != schema.label_table)
    shortest = min(keep for keep in keeps if keep is not None)
    moment = retention_time(np.sort(times[dated]), clock=now(), keep=shortest)
    ends = np.array([ALWAYS if keep is None else moment - keep for keep in keeps])
    return times < ends[rows[:, TABLE]], moment


def retractions(parts: Sequence[Rows]) -> Sequence[Rows]:
    """Turns copies that `taken` gave."""
    for part in parts:
        part.rows[:-1, TABLE] = ~part.rows[:-1, TABLE]
    return parts


def placeholders(part: Rows) -> Rows:
    """Of a copy that `taken` gave, only the ids, as if links had named them."""
    part.rows[:, VALUES], part.rows[:, LINKS:], part.rows[:-1, TIME] = 0, 0, NEVER
    if TEXT_MARK in part.text.tobytes():
        ids = list(map(part.id, range(len(part.rows) - 1)))
        return Rows.of(part.rows, np.empty((len(ids), 0)), ids)
    return part._replace(values=part.values[:0])


@kernel
def _mark_linked(rows: Array, first_relations: Array, keys: Array, linked: Array) -> None:
    """`keys` is one column in ascending order, and ends with END."""
    for row in rows[:-1]:
        for slot in range(first_relations[row[TABLE] + 1] - first_relations[row[TABLE]]):
            at = seek(keys, row[LINKS + slot])
            if keys[at, 0] == row[LINKS + slot]:
                linked[at] = True


@kernel
def _find_all(stack: Array, keys: Array) -> None:
    for at in range(len(keys)):
        keys[at] = find(stack, keys[at])


@kernel
def _count_all(stack: Array, seeds: Array, relations: Array, cursor: Array, out: Array) -> None:
    for at in range(len(seeds)):
        for relation in relations:
            out[at] += open_list(stack, seeds[at, 0], relation, ALWAYS, seeds[at, 1], cursor)


@kernel
def _measure(rows: Array, first_relations: Array) -> tuple[int, int]:
    """How many rows and links a segment adds. Those that it retracts count against them."""
    count, links = 0, 0
    for at in range(len(rows) - 1):
        sign = 1 if rows[at, TABLE] >= 0 else -1
        table = rows[at, TABLE] if sign > 0 else ~rows[at, TABLE]
        if table < len(first_relations) - 2 and rows[at, TIME] != NEVER:
            count += sign
            for slot in range(first_relations[table + 1] - first_relations[table]):
                links += sign * (rows[at, LINKS + slot] != 0)
    return count, links

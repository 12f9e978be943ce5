"""The view of linked tables."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from fewhop.core.errors import FewhopError
from fewhop.core.graph.data import Seeds
from fewhop.core.graph.temporal.erasure import find_keys, without_keys
from fewhop.core.graph.temporal.expiring import with_expiring_cells
from fewhop.core.graph.temporal.matching import are_in_log
from fewhop.core.graph.temporal.packed import LATEST, Rows
from fewhop.core.graph.temporal.parent_times import with_parent_times
from fewhop.core.graph.temporal.rows import (
    Row,
    RowsAsOf,
    find_row,
    find_versions,
    new_row_times,
    rows_written_over,
    without,
)
from fewhop.core.graph.temporal.snapshot import TableSnapshot
from fewhop.core.graph.temporal.tables import Tables
from fewhop.core.graph.temporal.timeline import stored_row, unknown_row
from fewhop.core.graph.temporal.timing import Timing
from fewhop.core.graph.temporal.writes import with_rows
from fewhop.core.graph.view import GraphView
from fewhop.core.jit import Array
from fewhop.core.schema.change import Change, ParsedChange
from fewhop.core.schema.feeds import Feeds, advanced, without_erased
from fewhop.core.schema.graph import GraphSchema
from fewhop.core.schema.ids import plain_id
from fewhop.core.schema.parsing import NamedCells
from fewhop.core.schema.records import StoredRow, ValueRecord
from fewhop.core.schema.times import NEVER, now


@dataclass(frozen=True, eq=False)
class TableView(GraphView):
    """Linked tables, which can be read as of any time. A node's number is the key of its row.

    `GraphView` explains the methods.
    """

    snapshot: TableSnapshot
    storage: Tables
    """The snapshot's segment, under those that changes have added."""
    version: int
    erased: frozenset[int]
    feeds: Feeds
    """Where it stands with each source that it follows."""

    @classmethod
    def of(cls, snapshot: TableSnapshot) -> Self:
        return cls(snapshot, snapshot.storage, snapshot.version, snapshot.erased, snapshot.feeds)

    @property
    def schema(self) -> GraphSchema:
        return self.storage.schema.graph

    def for_task(self, name: str | None) -> Self:
        storage = self.storage.for_task(name)
        if storage is self.storage:
            return self
        task = storage.schema.chosen
        if task not in self._of_each_task:
            # A task that was added since the snapshot is not in that.
            is_in_snapshot = task in self.snapshot.storage.schema.tasks
            snapshot = self.snapshot.for_task(task) if is_in_snapshot else self.snapshot
            self._of_each_task[task] = replace(self, snapshot=snapshot, storage=storage)
        return self._of_each_task[task]

    @cached_property
    def _of_each_task(self) -> dict[str | None, Self]:
        return {}

    @property
    def size(self) -> tuple[int, int]:
        return self.storage.rows, self.storage.links

    @property
    def newest(self) -> int:
        return self.storage.newest

    @property
    def overlay_bytes(self) -> int:
        (mapped,) = self.snapshot.storage.segments  # After a new link, no segment is that.
        return sum(segment.nbytes for segment in self.storage.segments if segment is not mapped)

    def node(self, node_id: str, table: str | None = None, at: int | None = None) -> int | None:
        key = self.storage.key_of(self._number(table), node_id)
        return key if key or at is None else self.storage.key_of(self._number(table), node_id, at)

    def _spelling(self, node_id: str) -> str:
        return plain_id(node_id)

    def unknown_id(
        self, node_id: str, place: str, remedy: str, table: str | None = None
    ) -> FewhopError:
        return unknown_row(self.schema.id_table(table), node_id, place, remedy)

    def seeds(self, nodes: Sequence[int] | Array, at: int | Sequence[int] | Array) -> Seeds:
        times = (
            np.full(len(nodes), at, np.int64)
            if isinstance(at, int | np.integer)
            else np.array(at, np.int64)
        )
        return Seeds(np.array(nodes, np.int64), times)

    def all_seeds(self, at: int) -> Seeds:
        """They come in the order of their ids. An id counts once a row that is known names it."""
        table = self._flattened().table(self.schema.entity_table().name)
        ids = table.ids()
        order = np.array(sorted(range(len(ids)), key=ids.__getitem__), np.int64)
        seeds = Seeds(table.keys[order].view(np.int64), np.full(len(order), at, np.int64))
        return seeds[(self.storage.times_of(seeds.nodes, at) <= at) | (self.degrees(seeds) > 0)]

    def ids_of(self, seeds: Seeds) -> list[str]:
        return list(map(self._id, self.storage.find(seeds.nodes).tolist()))

    def ids_with_keys(self, keys: Collection[int]) -> list[str]:
        return list(map(self._id, find_keys(self.storage, keys).values()))

    def sample(
        self, count: int, random: np.random.Generator, table: str | None = None
    ) -> list[str]:
        return self.storage.sample(self._number(table), count, random)

    def degrees(self, seeds: Seeds) -> Array:
        assert seeds.times is not None
        return self.storage.count_children(np.stack([seeds.nodes, seeds.times], axis=1))

    def nearest_records(self, seeds: Seeds) -> Iterator[ValueRecord]:
        assert seeds.times is not None
        links = self.schema.links_into(self.schema.entity_table().name)
        for node, at in zip(seeds.nodes.tolist(), seeds.times.tolist(), strict=True):
            past = self.as_of(at, with_expired=True)
            rows = [
                self.row_of(node, at),
                *(row for link in links for row in past.latest(node, link, 1)),
            ]
            parents = [
                self.row_of(parent, at)
                for row in rows
                if row and row.time <= at
                for parent in map(row.linked, row.table.links)
                if parent is not None
            ]
            yield from (row.record(at) for row in dict.fromkeys(rows + parents) if row)

    def describe(
        self, node_id: str, page: slice, *, table: str | None = None, at: int | None = None
    ) -> StoredRow:
        found = self.schema.table_with_ids(table)
        row_id = self.stored_id(node_id, found.name)
        at = self.present() if at is None else at
        node = self.node(row_id, found.name, at)
        return stored_row(
            self.storage, found, row_id, node=node, at=at, page=page, version=self.version
        )

    def cleaned(self, change: Change, prefix: str = "") -> Change:
        return with_parent_times(self.storage, super().cleaned(change, prefix), prefix)

    def received(self, change: Change) -> Change:
        if not self.storage.schema.timed:
            return change
        return ParsedChange.received_at(with_expiring_cells(self.storage, change), now())

    def overlaid(self, change: Change, prefix: str = "", *, accepted: bool = False) -> Self:
        timing = Timing.of(change, timed=self.storage.schema.timed, accepted=accepted)
        return self._with_rows(change, timing, prefix, accepted=accepted)

    def assuming(
        self, change: Change, at: int, *, is_now: bool = False, accepted: bool = False
    ) -> Self:
        timing = Timing.of_assumed(change, at, timed=self.storage.schema.timed, is_now=is_now)
        return self._with_rows(change, timing, "assume.", accepted=accepted)

    def _with_rows(self, change: Change, timing: Timing, prefix: str, *, accepted: bool) -> Self:
        for part in ("add_edges", "remove_edges", "remove_nodes", "upsert_nodes"):
            if getattr(change, part):
                raise FewhopError(
                    f"{prefix}{part}: this graph is linked tables. "
                    "Send upsert_rows and remove_rows."
                )
        storage = with_rows(self.storage, change, timing, prefix, accepted=accepted)
        feeds = self.feeds
        if isinstance(change, ParsedChange) and change.progress:
            feeds = advanced(feeds, change.progress)
        return type(self)(self.snapshot, storage, self.version, self.erased, feeds)

    def erase(self, keys: Collection[int], lifted: Collection[int] = ()) -> Self:
        erased = frozenset({*self.erased, *keys} - {*lifted})
        storage, feeds = without_keys(self.storage, keys), without_erased(self.feeds, keys)
        return replace(self, storage=storage, erased=erased, feeds=feeds)

    def committed(self) -> Self:
        return replace(self, storage=self.storage.merged(), version=self.version + 1)

    def compacted(self, forget: bool = False) -> TableSnapshot:
        storage = self.storage.flattened(forget)
        snapshot = TableSnapshot(storage, self.version, self.erased, self.feeds)
        if forget or self._was_erased_from:
            return snapshot.pruned(members=self._was_erased_from)
        return snapshot

    @property
    def holds_expired_rows(self) -> bool:
        return self.storage.flattened(forget=True).schema.forgotten != self.storage.schema.forgotten

    # What only linked tables have

    @property
    def new_segment_rows(self) -> int:
        """How many rows the latest change made a segment of, with those that were merged in."""
        return len(self.storage.segments[0])

    def present(self) -> int:
        """Return the time that stands for now. It covers the rows from slightly fast clocks."""
        return self.storage.present(now())

    def row_of(self, node: int, at: int = LATEST) -> Row | None:
        """Return the version of a node's row that holds at a time, by default the last.

        For an id that only a link has named, or whose row has been removed, it has just that id.
        """
        return find_row(self.storage, node, at)

    def versions_of(self, node: int, most: int, at: int = LATEST) -> list[Row]:
        """Return what `row_of` does, and then the versions before that one, up to `most` in all."""
        return find_versions(self.storage, node, at, most)

    def time_of(self, node: int, at: int = LATEST) -> int:
        """Return the time of the row that `row_of` gives, or NEVER if it has none."""
        return self.storage.time_of(node, at)

    def has_row(self, row_id: str, table: str) -> bool:
        """Say whether a row with this id is stored. It is not enough that a link names the id."""
        return self.time_of(self.schema.tables[table].key(row_id)) != NEVER

    def has_log_rows(self, rows: Sequence[NamedCells], table: str) -> list[bool]:
        """Say of each row of a log, which has been cleaned, whether one like it stands."""
        return are_in_log(self.storage, table, rows)

    def as_of(self, at: int, *, with_expired: bool = False, until: int | None = None) -> RowsAsOf:
        """Return a reader of the rows and the labels that link to a node by that time."""
        return RowsAsOf(self.storage, at, with_expired=with_expired, until=until)

    def newest_by(self, at: int) -> int:
        """Return the time of the latest row that is no later than `at`, or ALWAYS if none is."""
        return self.storage.newest_by(at)

    @property
    def forgotten(self) -> int | None:
        """The latest time from which a compaction has counted back `keep`, and dropped a row."""
        return self.storage.schema.forgotten

    def rows_written_over(self, earlier: "TableView", *, after: int | None = None) -> list[Row]:
        """Return the rows that a change wrote, where this is what `earlier.apply` gave for it.

        With `after`, they are only those that become known later than that.
        """
        return rows_written_over(self.storage, earlier.storage, after)

    def new_row_times(self, earlier: "TableView") -> dict[str, Array]:
        """Return the times of the rows that a change added, by table. `earlier` is as above."""
        return new_row_times(self.storage, earlier.storage)

    def without(self, rows: list[Row]) -> Self:
        """Return this view without some of its rows. The rows that link to them stay."""
        return replace(self, storage=without(self.storage, rows))

    def _flattened(self) -> TableSnapshot:
        return self.snapshot if self.storage is self.snapshot.storage else self.compacted()

    def _number(self, table: str | None) -> int:
        schema = self.storage.schema
        return schema.entity_table if table is None else schema.numbers[table]

    def _id(self, handle: int) -> str:
        return Rows.id(*self.storage.place(handle))

"""Follows the links between tables that have been read, from the ids that they hold to rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from fewhop.core.errors import FewhopError, listed, quoted
from fewhop.core.graph.data import NO_ROW, TableContent, find_keys
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.graph.view import GraphView
from fewhop.core.jit import Array
from fewhop.core.schema.ids import PackedIds
from fewhop.core.schema.names import code_key
from fewhop.core.schema.numbers import GAPS
from fewhop.core.schema.tables import TableSchema
from fewhop.core.schema.times import ALWAYS, NEVER
from fewhop.training.data.columns.ids import IdColumn
from fewhop.training.data.columns.source_table import SourceTable
from fewhop.training.data.dataset.graph_toml.row_ids import RowIds
from fewhop.training.data.dataset.graph_toml.row_times import RowTimes
from fewhop.training.data.sources.reading import Reading, counted
from fewhop.training.data.sources.table import Cells

_HINTED_IDS = 200_000
"""A message looks among so many ids for one that is only spelt otherwise."""


@dataclass
class LinkedTable:
    """A table that has been read. One that has no file has only the ids that links name."""

    schema: TableSchema
    source: SourceTable | None = None
    """Its rows in the workspace."""
    ids: RowIds | None = None
    timing: RowTimes = field(default_factory=RowTimes)
    values: Array = field(default_factory=lambda: np.empty((0, 0), np.float32))
    exact: Mapping[int, Array] = field(default_factory=dict)
    """Each column of numbers as float64, by its position in `values`."""
    texts: Mapping[int, str] = field(default_factory=dict)
    link_ids: list[IdColumn] = field(default_factory=list)
    """The ids in each column of links, of which `resolve_links` makes `links`."""
    links: Array = field(default_factory=lambda: np.empty((0, 0), np.int32))
    named: dict[str, int] = field(default_factory=dict)
    """The ids that links name and that have no row, with their positions after the others."""

    def __len__(self) -> int:
        return len(self.values)

    def find(self, ids: IdColumn) -> tuple[Array, Cells]:
        """Return the position of each id among `own_ids` or NO_ROW, and the ids that have none."""
        if self.ids is None:
            absent = ids.cells()
            return np.full(len(absent.codes), NO_ROW, np.int32), absent
        return self.ids.find(ids)

    def add_named(self, ids: Sequence[str]) -> Array:
        """Note that these ids are named though they have no row, and return their positions."""
        first = len(self.own_ids)
        positions = (self.named.setdefault(each, first + len(self.named)) for each in ids)
        return np.fromiter(positions, np.int32, len(ids))

    @property
    def own_ids(self) -> PackedIds:
        """The ids that its rows have, each once. A log has none."""
        return self.ids.distinct if self.ids else PackedIds.of(())

    def times_by_id(self) -> Array:
        """Return the time that each of `own_ids` has in its last version."""
        times, since = self.timing.times, self.timing.since
        if times is None:
            return np.full(len(self.own_ids), ALWAYS)
        if self._id_positions is None or since is None:
            return times
        order = np.lexsort((since, self._id_positions))
        return np.asarray(times[order[np.cumsum(np.bincount(self._id_positions)) - 1]])

    def arrival_by_id(self) -> Array:
        """Return when each of `own_ids` first arrived, or ALWAYS if that was in time."""
        if (arrived := self.timing.first_arrived) is None:
            return np.full(len(self.own_ids), ALWAYS)
        if self._id_positions is None:
            return arrived
        first = np.full(len(self.own_ids), NEVER)
        np.minimum.at(first, self._id_positions, arrived)
        return first

    @property
    def _id_positions(self) -> Array | None:
        return self.ids.positions if self.ids else None

    def all_ids(self) -> PackedIds:
        """Return the ids of the rows, and after them those that are only named."""
        return self.own_ids.extended(list(self.named))

    def content(self) -> TableContent:
        return TableContent(
            ids=self.all_ids(),
            times=self.timing.times,
            links=self.links,
            values=self.values,
            texts=self.texts,
            exact=self.exact,
            id_positions=self._id_positions,
            since=self.timing.since,
            until=self.timing.until,
            arrived=self.timing.arrived,
            removal_arrived=self.timing.removal_arrived,
        )


@dataclass(frozen=True)
class LiveRows:
    """The rows of the graph that tables are merged into, which links and labels may name too."""

    view: GraphView

    def has(self, table: str, ids: Sequence[str]) -> Array:
        """Return a mask of the `ids` that the table has, or that a link names."""
        if table not in self.view.schema.tables:
            return np.zeros(len(ids), bool)
        return np.array([self.view.node(each, table) is not None for each in ids], bool)

    def times(self, table: str, ids: Sequence[str]) -> Array:
        """Return the time of the row that has or had each id, or NEVER."""
        if table not in self.view.schema.tables:
            return np.full(len(ids), NEVER)
        rows = self._snapshot.history(table)
        keys = np.fromiter(map(rows.schema.key, ids), np.uint64, len(ids))
        # Backwards, a row's last version is the first that is found.
        return np.asarray(np.append(rows.times[::-1], NEVER)[find_keys(rows.keys[::-1], keys)])

    def arrivals(self, table: str, ids: Sequence[str]) -> Array:
        """Return when the row that has each id first arrived, or ALWAYS."""
        if table not in self.view.schema.tables:
            return np.full(len(ids), ALWAYS)
        rows = self._snapshot.history(table)
        keys = np.fromiter(map(rows.schema.key, ids), np.uint64, len(ids))
        return np.asarray(np.append(rows.arrived, ALWAYS)[find_keys(rows.keys, keys)])

    @cached_property
    def _snapshot(self) -> Snapshot:
        return self.view.compacted()


def resolve_links(
    table: LinkedTable, tables: Mapping[str, LinkedTable], live: LiveRows | None, reading: Reading
) -> None:
    """Turn the ids in a table's links into positions, and tell of those that name no row."""
    table.links = np.empty((len(table.link_ids), len(table)), np.int32)
    for slot, (column, parent_name) in enumerate(table.schema.links.items()):
        ids, parent = table.link_ids[slot], tables[parent_name]
        is_exported = ids.table.exported is not None  # In such a file no id is a word for null.
        rows, absent = parent.find(ids)

        # A word for null is no id, unless a row has it.
        nulls = set() if is_exported else {each for each in absent.values if each.lower() in GAPS}
        if nulls:
            missing = (*table.schema.missing, *sorted(nulls))
            table.schema = table.schema.model_copy(update={"missing": missing})
            absent = absent.mapped(None if each in nulls else each for each in absent.values)

        table.links[slot] = rows
        if not absent.values:
            continue
        is_absent = absent.codes >= 0
        table.links[slot, is_absent] = parent.add_named(absent.values)[absent.codes[is_absent]]
        if live and len(parent):
            stored = zip(absent.values, live.has(parent_name, absent.values), strict=True)
            absent = absent.mapped(None if is_stored else each for each, is_stored in stored)
        if len(parent) and absent.values:
            place = f"tables.{table.schema.name}.links.{column}"
            is_stored = live is not None and parent_name in live.view.schema.tables
            is_usable = is_stored or is_exported or bool((rows != NO_ROW).any())
            _report_absent(place, absent, parent, is_usable, reading)


def _report_absent(
    place: str, absent: Cells, parent: LinkedTable, is_usable: bool, reading: Reading
) -> None:
    """Warn of links to ids that have no row, or refuse the column unless it `is_usable` anyway."""
    name, hint = parent.schema.name, ""
    alike = {code_key(each): each for each in parent.own_ids[:_HINTED_IDS]}
    if near := next(
        (each for each in absent.values[:_HINTED_IDS] if code_key(each) in alike), None
    ):
        meant = quoted(alike[code_key(near)])
        hint = f" Is {quoted(near)} meant to be {meant}? Ids must match as text."
    if not is_usable:
        hint = hint or " Check the column and the table."
        raise FewhopError(
            f"{place}: none of its values is an id of {name}. It has "
            f"{listed(map(quoted, absent.values[:3]))}, and {name} has "
            f"{listed(map(quoted, parent.own_ids[:3]))}.{hint}"
        )
    reading.warn(
        f"{place}: {name} has no row for {counted(int(absent.counts.sum()), 'link')}, such as "
        f"{quoted(absent.values[0])}. Each such id stands for a row with no values.{hint}"
    )

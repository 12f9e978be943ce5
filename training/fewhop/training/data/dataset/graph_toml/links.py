"""Follows the links between tables that have been read, from the ids that they hold to rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress

import numpy as np
import pandas as pd

from fewhop.core.errors import FewhopError, listed, quoted
from fewhop.core.graph.data import NO_ROW, TableContent, find_keys
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.graph.view import GraphView
from fewhop.core.jit import Array
from fewhop.core.schema.names import code_key
from fewhop.core.schema.numbers import GAPS
from fewhop.core.schema.tables import TableSchema
from fewhop.core.schema.times import NEVER
from fewhop.training.data.sources.reading import Reading, counted
from fewhop.training.data.sources.table import Cells


@dataclass
class LinkedTable:
    """A table that has been read. One that has no file has only the ids that links name."""

    schema: TableSchema
    ids: list[str] = field(default_factory=list)
    times: Array | None = None
    values: Array = field(default_factory=lambda: np.empty((0, 0), np.float32))
    texts: Mapping[int, str] = field(default_factory=dict)
    exported: bool = False
    """Whether fewhop wrote its file, in which no id is a word for null."""
    link_cells: list[Cells] = field(default_factory=list)
    """The ids in each column of links, until `resolve_links` makes `links` of them."""
    links: Array = field(default_factory=lambda: np.empty((0, 0), np.int32))
    named: dict[str, int] = field(default_factory=dict)
    """The ids that links name and that have no row, with their positions after those of `ids`."""

    def find(self, ids: Sequence[str]) -> Array:
        """Return the position of the row that has each id, or NO_ROW."""
        own, wanted = pd.Index(self.ids, dtype=object), pd.Index(ids, dtype=object)
        return np.asarray(own.get_indexer(wanted), np.int32)

    def add_named(self, ids: Sequence[str]) -> list[int]:
        """Note that these ids are named though they have no row, and return their positions."""
        return [self.named.setdefault(each, len(self.ids) + len(self.named)) for each in ids]

    def all_ids(self) -> list[str]:
        """Return the ids of the rows, and after them those that are only named."""
        return [*self.ids, *self.named] if self.named else self.ids

    def content(self) -> TableContent:
        return TableContent(
            ids=self.all_ids(),
            times=self.times,
            links=self.links,
            values=self.values,
            texts=self.texts,
        )


@dataclass(frozen=True)
class LiveRows:
    """The rows of the graph that tables are merged into, which links and labels may name too."""

    view: GraphView

    def has(self, table: str, ids: Sequence[str]) -> Array:
        """Return a mask of the `ids` that the table has, or that a link names."""
        return np.array([self.view.node(each, table) is not None for each in ids], bool)

    def times(self, table: str, ids: Sequence[str]) -> Array:
        """Return the time of the row that has each id, or NEVER."""
        rows = self._snapshot.table(table)
        keys = np.fromiter(map(rows.schema.key, ids), np.uint64, len(ids))
        return np.asarray(np.append(rows.times, NEVER)[find_keys(rows.keys, keys)])

    @cached_property
    def _snapshot(self) -> Snapshot:
        return self.view.compacted()


def resolve_links(
    table: LinkedTable, tables: Mapping[str, LinkedTable], live: LiveRows | None, reading: Reading
) -> None:
    """Turn the ids in a table's links into positions, and tell of those that name no row."""
    table.links = np.empty((len(table.link_cells), len(table.values)), np.int32)
    for slot, (column, parent_name) in enumerate(table.schema.links.items()):
        cells, parent = table.link_cells[slot], tables[parent_name]
        positions = parent.find(cells.values)

        # A word for null is no id, unless a row has it.
        unmatched = compress(cells.values, (positions == NO_ROW).tolist())
        nulls = set() if table.exported else {each for each in unmatched if each.lower() in GAPS}
        if nulls:
            missing = (*table.schema.missing, *sorted(nulls))
            table.schema = table.schema.model_copy(update={"missing": missing})
            cells = cells.mapped(None if each in nulls else each for each in cells.values)
            positions = parent.find(cells.values)

        is_absent = positions == NO_ROW
        absent = list(compress(cells.values, is_absent.tolist()))
        positions[is_absent] = parent.add_named(absent)
        table.links[slot] = cells.spread(positions, NO_ROW)

        if live and parent.ids:
            is_absent[is_absent.copy()] = ~live.has(parent_name, absent)
        if parent.ids and is_absent.any():
            place = f"tables.{table.schema.name}.links.{column}"
            may_all_be_absent = live is not None or table.exported
            _report_absent(place, cells, is_absent, parent, may_all_be_absent, reading)
    table.link_cells = []


def _report_absent(
    place: str,
    cells: Cells,
    is_absent: Array,
    parent: LinkedTable,
    may_all_be_absent: bool,
    reading: Reading,
) -> None:
    """Warn of links to ids that have no row. `is_absent` is a mask of the distinct ids."""
    absent, name = list(compress(cells.values, is_absent.tolist())), parent.schema.name
    alike = {code_key(each): each for each in parent.ids}
    hint = ""
    if near := next((each for each in absent if code_key(each) in alike), None):
        meant = quoted(alike[code_key(near)])
        hint = f" Is {quoted(near)} meant to be {meant}? Ids must match as text."
    if is_absent.all() and not may_all_be_absent:
        raise FewhopError(
            f"{place}: none of its values is an id of {name}. It has "
            f"{listed(map(quoted, absent[:3]))}, and {name} has "
            f"{listed(map(quoted, parent.ids[:3]))}.{hint or ' Check the column and the table.'}"
        )
    count = int(cells.counts[is_absent].sum())
    reading.warn(
        f"{place}: {name} has no row for {counted(count, 'link')}, such as {quoted(absent[0])}. "
        f"Each such id stands for a row with no values.{hint}"
    )

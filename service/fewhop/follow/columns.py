"""Fits the cells of a source's rows to the columns of the graph's tables."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from xxhash import xxh3_64_intdigest

from fewhop.core.errors import FewhopError
from fewhop.core.graph.entry import id_columns
from fewhop.core.schema.change import plain_row
from fewhop.core.schema.graph import GraphSchema
from fewhop.core.schema.ids import spellings
from fewhop.core.schema.parsing import CellParser, NamedCells, parse_id
from fewhop.follow.source import Cells

_WORDS = re.compile(r'"([^"]*)"'), re.compile(r"[\w.@+-]+")
_NESTED = frozenset((dict, list))


class Columns:
    """The columns of the rows that come under one name, which is a table's or a task's."""

    def __init__(
        self, schema: GraphSchema, name: str, pass_over: Callable[[str, str], None]
    ) -> None:
        """`pass_over` is told the name, and any column that comes and that the graph lacks."""
        self.name, self.table, self.task = name, schema.writable[name], schema.tasks.get(name)
        self._schema, self._pass_over = schema, pass_over
        self._parser = CellParser.of_rows(schema, name)
        self._id_tables = id_columns(schema, name)
        self._renamed: dict[tuple[str, ...], list[tuple[str, str]] | None] = {}
        table = self.table
        self.is_log = not (self.task or table.id)
        self.key: tuple[str, ...] = table.id_parts or ((table.id,) if table.id else ())
        """The columns that tell a row or a label from the others. A log has none."""
        if self.task:
            self.key = tuple(filter(None, (*table.links, table.time, table.clock)))
        self.labelled_by = [
            task
            for task in schema.tasks.values()
            if task is self.task or (task.in_table and task.table == name)
        ]
        """The tasks whose labels these rows hold."""

    def known(self, cells: Cells) -> NamedCells:
        """Return the cells of the graph's columns, under their exact names."""
        names = tuple(cells)
        if names not in self._renamed:
            self._renamed[names] = self._renaming(names)
        renaming = self._renamed[names]
        if renaming is not None and _NESTED.isdisjoint(map(type, cells.values())):
            return {name: cells[written] for written, name in renaming}
        try:
            named = self._parser.named(plain_row(cells), self.name)
        except ValueError as error:
            raise FewhopError(f"The row {error}.") from error
        return {name: cell for name, cell in named.items() if self._has(name)}

    def without_ignored(self, cells: Cells) -> Cells:
        """Return a row as it is, but for the columns that training left out."""
        return self._parser.without_ignored(cells)

    def parsed(self, cells: NamedCells) -> NamedCells:
        """Return a copy of `known` cells, parsed by the rule for every change."""
        parsed = dict(self._parser.parse(cells, self.name))
        for task in self.labelled_by:
            # A table may say when a label is due before it has one, which a change may not.
            is_own_column = task.known not in (task.time, self.table.time)
            if task.known and is_own_column and parsed.get(task.label) is None:
                parsed.pop(task.known, None)
        return parsed

    def with_id(self, cells: NamedCells) -> NamedCells:
        """Return `known` cells with the id that a key of several columns makes, if it makes one."""
        if not self.table.id_parts:
            return cells
        try:
            return cells | self.parsed({name: cells.get(name) for name in self.table.id_parts})
        except FewhopError:
            return cells

    def row_hash(self, cells: NamedCells) -> int:
        """Hash the `known` cells that tell a row from the others."""
        told = [str(cells.get(name)) for name in self.key] if self.key else sorted(cells.items())
        return xxh3_64_intdigest(repr((self.name, told)).encode())

    def id_keys(self, cells: NamedCells) -> Iterator[tuple[str, int]]:
        """Yield each column that holds an id, with the key of each spelling of that id."""
        for column, table in self._id_tables.items():
            if isinstance(row_id := parse_id(self.table, cells.get(column)), str):
                yield from ((column, key) for key in self._keys(table, row_id))

    def word_keys(self, cells: dict[str, Any]) -> set[int]:
        """Return the keys that the words of an unreadable row would have, if they were its ids."""
        texts = map(str, cells.values())
        words = {word for text in texts for each in _WORDS for word in each.findall(text)}
        tables = set(self._id_tables.values())
        return {key for table in tables for word in words for key in self._keys(table, word)}

    def _keys(self, table: str, row_id: str) -> Iterator[int]:
        return map(self._schema.id_table(table).key, spellings(row_id))

    def _renaming(self, names: tuple[str, ...]) -> list[tuple[str, str]] | None:
        """Pair written names with the graph's. Returns None where each row needs a closer look."""
        pairs = []
        for written in names:
            exact = self._parser.named({written: None}, self.name)
            if exact.keys() != self._parser.named({written: ""}, self.name).keys():
                return None  # It is a record, whose fields are columns.
            pairs += [(written, name) for name in exact if self._has(name)]
        return pairs if len(pairs) == len({name for _, name in pairs}) else None

    def _has(self, name: str) -> bool:
        if not (has_it := self._parser.has(name)):
            self._pass_over(self.name, name)
        return has_it


class AllColumns(dict[str, Columns]):
    """The `Columns` of each name in one schema, which are made when they are first needed."""

    def __init__(self, schema: GraphSchema, pass_over: Callable[[str, str], None]) -> None:
        self.schema, self._pass_over = schema, pass_over

    def __missing__(self, name: str) -> Columns:
        self[name] = Columns(self.schema, name, self._pass_over)
        return self[name]

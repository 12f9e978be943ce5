"""Reads the parsed rows of a change: their ids, their times, and the numbers that they store."""

from array import array
from collections.abc import Mapping
from typing import Any

from fewhop.core.errors import FewhopError, listed, quoted
from fewhop.core.schema.change import OWN_CELLS
from fewhop.core.schema.columns import as_text
from fewhop.core.schema.graph import GraphSchema
from fewhop.core.schema.kinds.base import RowValues
from fewhop.core.schema.times import parse_time
from fewhop.core.schema.values import FeatureWriter, unknown_name

NO_VALUES: RowValues = array("d")


class CellReader:
    """Reads the rows that one change sends under one name, and refuses a cell that is not valid.

    The `place` that its methods take says where the row lies in a request, for a message.
    """

    def __init__(self, schema: GraphSchema, name: str, *, extend: bool = True) -> None:
        """`name` is a table's or a task's. Without `extend`, a column that it lacks is refused."""
        self._extend, self._holds_labels = extend, name in schema.tasks
        self.table = table = schema.writable[name]
        self._fields = table.features.fields
        self._names = {table.id, table.time, table.updated, table.arrived, *OWN_CELLS}
        self._names.update(table.links, self._fields)
        for task in schema.tasks.values():
            if name == task.name or (name == task.table and task.in_table):
                self._names |= {task.label, task.known, task.time}
        self.writer = FeatureWriter(table.features)

    def new_columns(self, row: Mapping[str, Any], place: str) -> list[str]:
        """Return the columns of a row that its table lacks. Raises if it may not gain them."""
        if row.keys() <= self._names:
            return []
        new = [name for name in row if name not in self._names]
        choices = sorted(filter(None, self._names.difference(OWN_CELLS)))
        if self._holds_labels:
            raise FewhopError(
                f"{place}: column {quoted(new[0])} does not exist. Choose from: "
                f"{listed(choices)}. Labels take no other column."
            )
        for name in new:
            if not self._extend and name not in self.table.features.positions:
                raise unknown_name("column", name, choices, place)
        return new

    def id(self, row: Mapping[str, Any], column: str, place: str) -> str:
        """Return an id that the row must have."""
        if (found := self.link(row, column, place)) is None:
            raise _refusal(place, column, "is missing")
        return found

    def link(self, row: Mapping[str, Any], column: str, place: str) -> str | None:
        """Return an id that the row may lack."""
        if (value := row.get(column)) is None:
            return None
        try:
            return as_text(value)
        except ValueError as error:
            raise _refusal(place, column, error) from error

    def time(self, row: Mapping[str, Any], column: str, place: str) -> int:
        """Return a time that the row must have."""
        if (value := row.get(column)) is None:
            raise _refusal(place, column, "is missing")
        try:
            return parse_time(value, self.table.day_first)
        except ValueError as error:
            raise _refusal(place, column, error) from error

    def values(self, stored: RowValues, row: Mapping[str, Any], place: str) -> RowValues:
        """Return a copy of `stored`, with the row's features written over it."""
        # They go in the table's order, which decides where the new members of two sets are stored.
        values = {name: row[name] for name in self._fields if name in row}
        if not row.keys() <= self._names:
            values |= {name: row[name] for name in self.new_columns(row, place)}
        return self.writer.write_row(stored, values, place)


def _refusal(place: str, column: str, problem: object) -> FewhopError:
    return FewhopError(f"{place}: column {quoted(column)} {problem}.")

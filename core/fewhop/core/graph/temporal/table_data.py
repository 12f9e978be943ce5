"""Reads one table, or a task's examples, out of a segment that holds all the rows."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from fewhop.core.graph.data import NO_ROW, Examples, Seeds, TableData
from fewhop.core.graph.temporal.segments import EXAMPLE_TIME, KEY, LINKS, SPLIT, TABLE, TIME, VALUES
from fewhop.core.graph.temporal.tables import Tables
from fewhop.core.jit import Array
from fewhop.core.schema.ids import hash_ids
from fewhop.core.schema.labels import Label, combinations, number_codes
from fewhop.core.schema.task import Task


class RowData(TableData):
    """The rows of one table of flattened `Tables`, in the order of their keys."""

    def __init__(self, tables: Tables, number: int) -> None:
        (segment,) = tables.segments
        self.schema = tables.schema.tables[number]
        self._tables, self._number, self._content = tables, number, segment.content

    @cached_property
    def positions(self) -> Array:
        """Where each row lies in the segment, among those of all tables."""
        return np.flatnonzero(self._content.rows[:-1, TABLE] == self._number)

    def field(self, column: int) -> Array:
        """Return one of the segment's own columns, such as KEY, for each row."""
        return np.asarray(self._content.rows[self.positions, column])

    def __len__(self) -> int:
        return len(self.positions)

    @cached_property
    def keys(self) -> Array:
        return self.field(KEY).view(np.uint64)

    @cached_property
    def times(self) -> Array:
        return self.field(TIME)

    def ids(self, positions: Array | None = None) -> list[str]:
        wanted = self.positions if positions is None else self.positions[positions]
        return list(map(self._content.id, wanted.tolist()))

    def links(self, column: str) -> Array:
        linked = self.field(LINKS + list(self.schema.links).index(column))
        parent = RowData(self._tables, self._tables.schema.numbers[self.schema.links[column]])
        return np.where(linked == 0, NO_ROW, parent.field(KEY).searchsorted(linked))

    def places(self, position: int) -> tuple[Array, Array]:
        """Find a column in the segment's values.

        Returns a mask of the rows that have it, and where those have it. A row lacks the columns
        that were added after it was written.
        """
        starts, ends = self._value_ranges
        wide = starts + position < ends
        return wide, starts[wide] + position

    def column(self, position: int) -> Array:
        wide, places = self.places(position)
        stored = np.full(len(self), np.nan, np.float32)
        stored[wide] = self._content.values[places]
        return stored

    @cached_property
    def values(self) -> Array:
        values = np.empty((len(self), len(self.schema.features.columns)), np.float32)
        for position in range(values.shape[1]):
            values[:, position] = self.column(position)
        return values

    @cached_property
    def texts(self) -> Mapping[int, str]:
        found: dict[int, str] = {}
        for position in self.positions.tolist() if self.schema.features.text_fields else ():
            found |= self._content.texts(position)
        return found

    @cached_property
    def _value_ranges(self) -> tuple[Array, Array]:
        return self.field(VALUES), self._content.rows[self.positions + 1, VALUES]


def read_examples(tables: Tables, task: Task) -> Examples:
    """Return an example for each of the task's labels, in the order of their times."""
    labels, order = label_rows(tables, task)
    classes, codes = _label_codes(labels, task)
    (link,) = task.label_rows.links
    return Examples(
        task=task,
        seeds=Seeds(labels.field(LINKS), labels.field(EXAMPLE_TIME))[order],
        rows=labels.links(link)[order],
        keys=labels.keys[order],
        classes=tuple(classes),
        codes=codes[order],
        split=labels.field(SPLIT)[order].astype(np.int32),
        known_at=labels.times[order] if task.timed else None,
        hash_keys=_hash_keys,
    )


def label_rows(tables: Tables, task: Task) -> tuple[RowData, Array]:
    """Return the table that holds a task's labels, and its positions in the order of `Examples`."""
    labels = RowData(tables, tables.schema.numbers[task.name])
    return labels, np.argsort(labels.field(EXAMPLE_TIME), kind="stable")


def _label_codes(labels: RowData, task: Task) -> tuple[list[Label], Array]:
    field = labels.schema.features.fields.get(task.label)
    if field is None:  # Tables that are read to be merged into a graph may bring no labels.
        return [], np.empty(0, np.int32)
    if field.first.kind == "set":
        return combinations(labels.values, field.members, several=True)
    if field.first.kind == "number":
        return [], number_codes(labels.column(0))
    return list(field.first.categories), labels.column(0).astype(np.int32)


def _hash_keys(keys: Array) -> Array:
    """Releases list an example by the hash of its key's decimal text."""
    return hash_ids(list(map(str, keys.tolist())))

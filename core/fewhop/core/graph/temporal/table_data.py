"""Reads one table, or a task's examples, out of a segment that holds all the rows."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from fewhop.core.graph.data import NO_ROW, Examples, Seeds, TableData
from fewhop.core.graph.temporal.packed import (
    ARRIVED,
    END,
    EXAMPLE_TIME,
    KEY,
    LINKS,
    SINCE,
    SPLIT,
    TABLE,
    TIME,
    UNTIL,
    VALUES,
    WHOLE_SPAN,
)
from fewhop.core.graph.temporal.tables import Tables
from fewhop.core.jit import Array
from fewhop.core.schema.ids import hash_ids
from fewhop.core.schema.labels import Label, combinations, number_codes
from fewhop.core.schema.task import Task
from fewhop.core.schema.times import NEVER


class RowData(TableData):
    """Some versions of the rows of one table of flattened `Tables`, in the order of their keys."""

    def __init__(self, tables: Tables, number: int, positions: Array) -> None:
        """`positions` says where each lies in the segment, among those of all tables."""
        (segment,) = tables.segments
        self.schema, self.positions = tables.schema.tables[number], positions
        self._tables, self._number, self._content = tables, number, segment.content

    @classmethod
    def of_all(cls, tables: Tables, number: int) -> "RowData":
        """Return every version that a table has, and its placeholders."""
        (segment,) = tables.segments
        return cls(tables, number, np.flatnonzero(segment.content.rows[:-1, TABLE] == number))

    @classmethod
    def of_last(cls, tables: Tables, number: int) -> "RowData":
        """Return the last version of each row, and no row of a log that has been removed."""
        everything = cls.of_all(tables, number)
        return everything.where(everything.span(UNTIL) == END)

    def where(self, chosen: Array) -> "RowData":
        """Return those of its rows that a mask or an index chooses."""
        return RowData(self._tables, self._number, self.positions[chosen])

    def span(self, column: int) -> Array:
        """Return one column of each row's span, such as SINCE."""
        spans = self._content.spans
        return (
            spans[self.positions, column] if len(spans) else np.full(len(self), WHOLE_SPAN[column])
        )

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

    @property
    def since(self) -> Array:
        return self.span(SINCE)

    @property
    def until(self) -> Array:
        return np.minimum(self.span(UNTIL), NEVER)

    @property
    def arrived(self) -> Array:
        return self.span(ARRIVED)

    @property
    def removal_arrived(self) -> Array:
        is_ended = self.span(UNTIL) != END
        ended = RowData(self._tables, self._number, self.positions[is_ended])
        following = RowData(self._tables, self._number, ended.positions + 1)
        arrived = np.full(len(self), NEVER)
        is_replaced = (following.keys == ended.keys) & following.present
        has_ending = (following.keys == ended.keys) & ~following.present
        arrived[is_ended] = np.where(is_replaced, NEVER, ended.until)  # A log's row just ends.
        arrived[np.flatnonzero(is_ended)[has_ending]] = following.where(has_ending).arrived
        return arrived

    def ids(self, positions: Array | None = None) -> list[str]:
        wanted = self.positions if positions is None else self.positions[positions]
        return list(map(self._content.id, wanted.tolist()))

    def links(self, column: str) -> Array:
        linked = self.field(LINKS + list(self.schema.links).index(column))
        number = self._tables.schema.numbers[self.schema.links[column]]
        parent = RowData.of_last(self._tables, number)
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

    def exact(self, position: int) -> Array:
        wide, places = self.places(position)
        numbers = np.full(len(self), np.nan)
        numbers[wide] = self._content.exact(places)
        return numbers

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
    return as_examples(*label_rows(tables, task), task)


def as_examples(labels: RowData, order: Array, task: Task) -> Examples:
    """Return an example for each of some stored labels, in the given order."""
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
        arrived=labels.arrived[order] if task.timed else None,
        exact=labels.exact(0)[order] if task.kind == "regression" else None,
        hash_keys=_hash_keys,
    )


def label_rows(tables: Tables, task: Task) -> tuple[RowData, Array]:
    """Return the labels that make a task's examples, and their positions in `Examples`' order.

    Each is the last version that ever held, even if its row has been removed since the example.
    """
    labels = RowData.of_all(tables, tables.schema.numbers[task.name])
    if task.timed and tables.segments[0].index:
        labels = labels.where(labels.present & (labels.since < labels.until))
        is_last = np.append(labels.keys[1:] != labels.keys[:-1], True)[: len(labels)]
        labels = labels.where(is_last & (labels.field(EXAMPLE_TIME) < labels.until))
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

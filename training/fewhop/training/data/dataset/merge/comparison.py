"""Compares a dataset with a live graph, table by table and label by label.

In a merge a missing value changes nothing, and nothing goes that the data merely lacks. Where the
dataset is to replace the graph, both count as differences.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fewhop.core.graph.data import NO_ROW, Examples, TableData
from fewhop.core.graph.growth import Growth
from fewhop.core.graph.layouts import view_of
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.graph.view import GraphView
from fewhop.core.inference.messages import parsed
from fewhop.core.jit import Array
from fewhop.core.schema.additions import MAX_ADDED_COLUMNS
from fewhop.core.schema.change import Change, ParsedChange
from fewhop.core.schema.columns import FeatureSchema, Value, decimal, widened
from fewhop.core.schema.labels import NO_LABEL, code_numbers, members
from fewhop.core.schema.numbers import LARGEST
from fewhop.training.data.columns.align import aligned

BATCH_ITEMS, BATCH_VALUES = 5_000, 500_000
"""No change has more rows or values than these, so that none holds up other writers."""
_COMPARED_AT_ONCE = 1 << 22
_NEW_CLASS = -2
"""This stands for the code of a class that the live graph lacks."""


class Counts(NamedTuple):
    """How many rows or labels an import adds, updates and removes."""

    added: int
    updated: int
    removed: int


@dataclass(frozen=True)
class Difference:
    """What an import changes, in the words of the graph's users."""

    counts: dict[str, int]
    """The counts by names such as `nodes_added` and `rows_removed`."""
    added: dict[str, list[str]]
    """The names of what the schema gains, under `columns`, `tables`, `links` or `tasks`."""


class Comparison(ABC):
    """What has to change in the graph `live` for it to hold `data`.

    A subclass refuses data that cannot fit, says which live row each of the data's is, and spells
    the changes that its kind of graph takes.
    """

    difference: Difference

    def __init__(self, live: Snapshot, data: Snapshot, replacing: bool) -> None:
        self._live, self._data, self._replacing = live, data, replacing

    @abstractmethod
    def warnings(self) -> Iterator[str]:
        """Yield a warning for each sign that the import is not what was meant."""

    @abstractmethod
    def changes(self) -> Iterator[Change]:
        """Yield the changes that merge the data into the graph."""

    def steps(self) -> Iterator[Change | Growth]:
        """Yield all that a merge stores: its `changes`, and any growth of the schema."""
        return self.changes()

    def replacement(self) -> Snapshot:
        """Return the snapshot that takes the live graph's place, if the data replaces it."""
        return self._data

    def new_classes(self) -> list[str]:
        """Return the classes that a task has in the data, and lacks in the live graph."""
        live, data, new = self._live, self._data, set[str]()
        for task in data.schema.tasks:
            new |= _class_names(data, task) - _class_names(live, task)
        return sorted(new)

    def rehearse(self) -> None:
        """Raise now what the merge would raise halfway."""
        applying(view_of(self._live), self._changes_that_may_fail())

    def _changes_that_may_fail(self) -> Iterator[Change]:
        return self.changes()


class TableComparison:
    """How the features of one table's rows differ from those that the live graph has for them."""

    def __init__(
        self,
        live: TableData,
        data: TableData,
        matches: Array,
        replacing: bool,
        whole: Array | None = None,
    ) -> None:
        """`matches` has the position in `live` of each of the data's rows, or NO_ROW.

        In the rows of the mask `whole`, an empty cell takes a value away even in a merge.
        """
        self.live, self.data, self.matches, self._replacing = live, data, matches, replacing
        self.features, self.values = aligned(
            data.schema.features, data.values, onto=live.schema.features
        )
        """The live table's columns and any new ones, and the data's values in those."""
        clears = np.full((len(matches), len(self.features.fields)), replacing)
        if whole is not None:
            clears |= whole[:, None] & np.isin(
                [*self.features.fields], [*data.schema.features.fields]
            )
        self.changed_fields = _changed_fields(
            self.features, live.values, self.values, matches, clears
        )
        """A mask [rows, fields] of the values that are new or differ."""
        self.differs: Array = np.asarray(self.changed_fields.any(1))
        """A mask of the rows that differ in anything. The caller adds what else it compares."""

    def new_columns(self) -> list[str]:
        """Return the columns that only the data has."""
        return only_in(self.data.schema.features, self.live.schema.features)

    def to_write(self) -> Array:
        """Return the positions of the data's rows that are new or differ."""
        return np.flatnonzero(self.data.present & ((self.matches == NO_ROW) | self.differs))

    def counts(self) -> Counts:
        written = self.data.present
        live_rows = int(self.live.present.sum())
        return count(self.matches[written], self.differs[written], live_rows, self._replacing)


def count(matches: Array, differs: Array, live: int, replacing: bool) -> Counts:
    """Count the data's rows or labels, given their `matches` among the `live` ones."""
    matched = matches != NO_ROW
    kept = int(matched.sum())
    return Counts(
        added=len(matches) - kept,
        updated=int((matched & differs).sum()),
        removed=live - kept if replacing else 0,
    )


def changed_labels(live: Examples, data: Examples, matches: Array, replacing: bool) -> Array:
    """Return a mask of the data's labels that are new or differ from their `matches` in `live`."""
    codes = data.codes
    if data.task.kind != "regression":
        live_codes = {label: code for code, label in enumerate(live.classes)}
        recoded = [live_codes.get(label, _NEW_CLASS) for label in data.classes]
        codes = np.array([*recoded, NO_LABEL])[codes]
    before = np.append(live.codes, NO_LABEL)[matches]
    return np.asarray((codes != before) & ((codes != NO_LABEL) | replacing))


def only_in(features: FeatureSchema, other: FeatureSchema) -> list[str]:
    """Return the names of the fields that `features` has and `other` lacks."""
    return [name for name in features.fields if name not in other.fields]


def batches(positions: Array, columns: int) -> Iterator[Array]:
    """Cut the positions of rows that are `columns` wide into as many as one change may have."""
    size = min(max(BATCH_VALUES // max(columns, 1), 1), BATCH_ITEMS)
    for start in range(0, len(positions), size):
        yield positions[start : start + size]


def widest_row(live: FeatureSchema) -> int:
    """Return how many values a row may come to have. A set gains a column for each new member."""
    return len(live.columns) + (MAX_ADDED_COLUMNS if live.set_fields else 0)


def as_change(fields: dict[str, Any]) -> Change:
    """Return the change whose cells are taken as they stand in `fields`."""
    return parsed(ParsedChange, fields)


def applying(view: GraphView, changes: Iterable[Change]) -> GraphView:
    """Return the view that `changes` would leave, one after the other."""
    for change in changes:
        view = view.apply(change).committed()
    return view


def label_as_sent(examples: Examples, index: int) -> Any:
    """Return an example's label as a change has it."""
    code = examples.codes[index]
    if examples.task.kind == "regression":
        return as_sent(decimal(np.float32(code_numbers(code))))
    label = examples.classes[code]
    return label if isinstance(label, str) else list(label)


def as_sent(value: Value) -> Any:
    """Return a decoded value as a change may hold it.

    The largest float32 decodes to a decimal just above it, which a change would refuse.
    """
    if isinstance(value, list):
        return list(map(as_sent, value))
    return min(max(value, -LARGEST), LARGEST) if isinstance(value, float) else value


def _class_names(snapshot: Snapshot, task: str) -> set[str]:
    """Return the classes that some label of a task has, and those that the schema still names."""
    names: set[str] = set()
    for label in snapshot.examples(task).classes:
        names.update(members(label))
    for field in snapshot.schema.task(task).label_rows.features.fields.values():
        names.update(field.choices)
    return names


def _changed_fields(
    schema: FeatureSchema, live: Array, data: Array, matches: Array, clears: Array
) -> Array:
    """`clears` is a mask [rows, fields] of the cells that count even if they are empty."""
    changed = np.zeros((len(data), len(schema.fields)), bool)
    width = len(schema.columns)
    step = _COMPARED_AT_ONCE // max(width, 1) + 1
    for start in range(0, len(data), step):
        part = slice(start, start + step)
        after, matched = data[part], matches[part] != NO_ROW
        before = np.full_like(after, np.nan)
        before[matched] = widened(live[matches[part][matched]], width)
        for index, field in enumerate(schema.fields.values()):
            old, new = before[:, field.positions], after[:, field.positions]
            had, given = ~np.isnan(old).all(1), ~np.isnan(new).all(1)
            if field.kind.has_members:  # A member that is missing is one that the set lacks.
                old, new = old == 1, new == 1
            unequal = (old != new) & ~(np.isnan(old) & np.isnan(new))
            changed[part, index] = (unequal.any(1) | (had != given)) & (given | clears[part, index])
    return changed

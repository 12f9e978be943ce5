"""A graph as code outside the storage knows it.

That code reads seeds, whole tables and a task's examples. To have a graph built, it gives the
content of tables and of labels.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from fewhop.core.jit import Array
from fewhop.core.schema.labels import Label
from fewhop.core.schema.tables import TableSchema
from fewhop.core.schema.task import Task
from fewhop.core.schema.times import ALWAYS, NEVER

NO_ROW = -1
"""This stands in a column of links where a row links to nothing."""


@dataclass(slots=True, eq=False)  # Each request makes one, and a frozen one takes twice as long.
class Seeds:
    """The nodes that an encoder starts from, each as of a time, like PyG's `NodeSamplerInput`."""

    nodes: Array
    """The number by which a view knows each node, as `GraphView.node` gives it."""
    times: Array | None = None
    """int64 microseconds. A layout that cannot go back in time has None."""

    def __len__(self) -> int:
        return len(self.nodes)

    def __getitem__(self, index: Array | slice) -> "Seeds":
        return Seeds(self.nodes[index], None if self.times is None else self.times[index])


class TableData(ABC):
    """All the rows of one table. Each part is read only when it is asked for.

    A row is known here by its position, which is the same in every part. An id that so far only a
    link has named counts as a row too, so that the link has something to point to.
    """

    schema: TableSchema

    def __len__(self) -> int:
        return len(self.times)

    @property
    @abstractmethod
    def keys(self) -> Array:
        """The uint64 hash of each row. Where it has an id, that is `schema.key` of the id."""

    @property
    @abstractmethod
    def times(self) -> Array:
        """Each row's time, as int64.

        It is ALWAYS in a table without times, and NEVER for an id that only a link has named or
        whose row has been removed.
        """

    @property
    def since(self) -> Array:
        """The time from which each row's values hold, or ALWAYS if it had none before them."""
        return np.full(len(self), ALWAYS)

    @property
    def until(self) -> Array:
        """The time at which each was replaced or removed, or NEVER. Only a history has others."""
        return np.full(len(self), NEVER)

    @property
    def arrived(self) -> Array:
        """When servers got each, or ALWAYS if they had it in time."""
        return np.full(len(self), ALWAYS)

    @property
    def removal_arrived(self) -> Array:
        """When servers learnt that each was removed at its `until`, or NEVER if it was not."""
        return np.full(len(self), NEVER)

    @property
    def present(self) -> Array:
        """A mask of the rows that were written, and not only named by a link."""
        return np.asarray(self.times != NEVER)

    @abstractmethod
    def ids(self, positions: Array | None = None) -> list[str]:
        """Return the ids of the rows at `positions`, or of all. A log's rows have empty ones."""

    @abstractmethod
    def links(self, column: str) -> Array:
        """Return where in its parent's `Snapshot.table` each row links to, or NO_ROW."""

    @abstractmethod
    def column(self, position: int) -> Array:
        """Return the float32 that each row stores in one of `schema.features.columns`."""

    def exact(self, position: int) -> Array:
        """Return a column of numbers as they were written, if the layout keeps all their digits."""
        return self.column(position)

    @property
    @abstractmethod
    def values(self) -> Array:
        """All stored columns, as float32 [rows, columns]. NaN is a missing value."""

    @property
    @abstractmethod
    def texts(self) -> Mapping[int, str]:
        """The rows' free texts, by the keys that `values` has for them."""


@dataclass(frozen=True, eq=False)
class Examples:
    """A task's examples: what a model is asked about, and what it should answer.

    Every node of a plain graph is an example, with a label or without, and its index here is its
    position among the nodes. Linked tables have one for each label, in the order of their times.
    """

    task: Task
    seeds: Seeds
    rows: Array
    """The position of each example's row in the `TableData` of the task's table."""
    keys: Array
    """The uint64 by which the graph knows each example. It outlives changes and compactions."""
    classes: tuple[Label, ...]
    """The labels that `codes` refer to. A regression has none."""
    codes: Array
    """Each label as int32, in the way of `schema.labels`, or NO_LABEL."""
    split: Array
    """The `Split` of each example."""
    known_at: Array | None = None
    """From when models may read each label, where examples have times."""
    arrived: Array | None = None
    """When servers got each of those labels, or ALWAYS if they had it by then."""
    exact: Array | None = None
    """A regression's labels as the float64 that was written, where the layout keeps that."""
    hash_keys: Callable[[Array], Array] = np.asarray
    """This makes `hashes` of `keys`."""

    def __len__(self) -> int:
        return len(self.codes)

    @cached_property
    def hashes(self) -> Array:
        """The uint64 by which a release lists the examples that it learnt. Draws go by it too."""
        return self.hash_keys(self.keys)


def find_keys(keys: Array, wanted: Array) -> Array:
    """Return the position of each of `wanted` among the distinct `keys`, or NO_ROW."""
    if not len(keys):
        return np.full(len(wanted), NO_ROW)
    order = np.argsort(keys, kind="stable")
    nearest = order.take(keys[order].searchsorted(wanted), mode="clip")
    return np.where(keys[nearest] == wanted, nearest, NO_ROW)


@dataclass(frozen=True, eq=False, kw_only=True)
class TableContent:
    """The rows of one table, as a reader hands them to `building.build_snapshot`.

    Only linked tables have `exact` and the fields after it. A row that has several versions is
    there once for each.
    """

    values: Array
    """float32 [rows, columns], for the columns of the table's schema. NaN is a missing value."""
    ids: Sequence[str] = ()
    """The id of each row, and after those the ids that only links name. A log has none."""
    times: Array | None = None
    """Each row's time as int64, in a table that has times."""
    links: Array = field(default_factory=lambda: np.empty((0, 0), np.int32))
    """[links, rows]: the position among its parent's `ids` that a link names, or NO_ROW."""
    texts: Mapping[int, str] = field(default_factory=dict)
    """The free texts, by the keys that `values` has for them."""
    exact: Mapping[int, Array] = field(default_factory=dict)
    """The columns of numbers as float64, by their positions. `values` has them rounded."""
    id_positions: Array | None = None
    """Where ids repeat, the position of each row's among `ids`, which has each just once."""
    since: Array | None = None
    """From when each row's values hold, or ALWAYS. Two of one id differ in this or in `arrived`."""
    until: Array | None = None
    """When each row stopped holding, or NEVER. It does so anyway when its id's next one starts."""
    arrived: Array | None = None
    """When each row arrived, or ALWAYS if that was at its own time, or at its `since`."""
    removal_arrived: Array | None = None
    """As in `TableData`. Without it, servers learnt of each removal when it happened."""

    def __len__(self) -> int:
        return len(self.values)


@dataclass(frozen=True, eq=False, kw_only=True)
class LabelContent:
    """A task's labels, as a reader hands them to `building.build_snapshot`."""

    rows: Array
    """The position of each label's row among the `ids` of the task's table."""
    classes: tuple[Label, ...]
    """The labels that `codes` refer to, in sorted order. A regression has none."""
    codes: Array
    """Each label as int32, in the way of `schema.labels`."""
    split: Array
    """The `Split` of each label."""
    times: Array | None = None
    """When each answer was due, in a task that has times."""
    known_at: Array | None = None
    """When each became known, in a task that has a column for that."""
    arrived: Array | None = None
    """When servers got each, or ALWAYS if they had it as soon as it was known."""
    exact: Array | None = None
    """A regression's labels as float64. `codes` has them rounded."""
    since: Array | None = None
    """Where examples have had several labels, this and the next two are as in `TableContent`."""
    until: Array | None = None
    removal_arrived: Array | None = None

    def __getitem__(self, index: Array) -> "LabelContent":
        return LabelContent(
            rows=self.rows[index],
            classes=self.classes,
            codes=self.codes[index],
            split=self.split[index],
            times=None if self.times is None else self.times[index],
            known_at=None if self.known_at is None else self.known_at[index],
            arrived=None if self.arrived is None else self.arrived[index],
            exact=None if self.exact is None else self.exact[index],
            since=None if self.since is None else self.since[index],
            until=None if self.until is None else self.until[index],
            removal_arrived=None if self.removal_arrived is None else self.removal_arrived[index],
        )

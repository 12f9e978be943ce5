"""A stored node or row, as a read of the graph gives it."""

from collections.abc import Mapping
from dataclasses import dataclass

from fewhop.core.schema.columns import Array, Value
from fewhop.core.schema.tables import TableSchema
from fewhop.core.schema.times import ALWAYS, NEVER, format_time


def written_time(time: int) -> str | None:
    """Return a row's time as a reply has it, which is None for a row that has no time."""
    return None if time in (ALWAYS, NEVER) else format_time(time)


@dataclass(frozen=True, eq=False)
class ValueRecord:
    """The values of one node or row, as its table stores them."""

    table: TableSchema
    values: Array
    """A float32 for each of `table.features.columns`. NaN is a missing value."""
    links: Mapping[str, bool]
    """For each of the table's links, whether this row has it."""


@dataclass(frozen=True)
class StoredNode:
    """A node of a plain graph, with a page of its neighbours."""

    id: str
    """The id, as the graph spells it."""
    features: dict[str, Value]
    """Its values by column. None is a missing value."""
    label: str | list[str] | float | None
    """Its class, its classes or its number, if it has a label."""
    degree: int
    """How many neighbours it has in all."""
    neighbors: list[str]
    """The ids of the neighbours on this page."""
    edge_features: list[dict[str, float | None]] | None
    """The values of the edge to each of `neighbors`, or None if the graph's edges have none."""
    next_offset: int | None
    """Where the next page of neighbours starts, if there is one."""
    graph_version: int
    """The version of the graph that was read."""


@dataclass(frozen=True)
class LinkedRows:
    """The rows of `table` whose `column` names one row."""

    table: str
    """The table that the rows are in."""
    column: str
    """The column of links that names the row."""
    count: int
    """How many such rows there are in all."""
    rows: list[dict[str, Value]]
    """A page of them, the latest first, as a change would have them."""


@dataclass(frozen=True)
class RowVersion:
    """What a row of linked tables became at one time."""

    since: str | None
    """The time from which it holds. A row's first version has none, and holds from its own time."""
    removed: bool
    """Whether the row was removed at that time."""
    changed: dict[str, Value]
    """The cells in which it differs from the version before."""


@dataclass(frozen=True)
class KnownLabel:
    """One of the labels that a row of linked tables has had."""

    label: str | list[str] | float
    """The class, the classes or the number."""
    time: str | None
    """The time of the example that it labels."""
    known: str | None
    """The time from which models read it."""


@dataclass(frozen=True)
class StoredRow:
    """A row of linked tables, with what was known of it at the time `at`."""

    id: str
    """The id, as the graph spells it."""
    table: str
    """The table that the row is in."""
    time: str | None
    """None in a table without times, and for an id that so far only links have named."""
    features: dict[str, Value]
    """All are None before the row's own time, and so are its `links`."""
    links: dict[str, str | None]
    """For each column of links, the id that it holds."""
    label: str | list[str] | float | None
    """The label that became known last."""
    degree: int
    """How many rows link to it."""
    timeline: list[LinkedRows]
    """The rows that link to it, for each column of links that can."""
    versions: list[RowVersion]
    """A page of the versions that it has had, the latest first. Tables without times have none."""
    labels: list[KnownLabel]
    """A page of the labels that it has had."""
    next_offset: int | None
    """Where the next page starts, if `versions`, `labels` or a part of `timeline` has one."""
    at: str
    """The time as of which it was read, in ISO 8601."""
    graph_version: int
    """The version of the graph that was read."""

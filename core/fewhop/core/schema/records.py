"""A stored node or row, as a read of the graph gives it."""

from dataclasses import dataclass

from fewhop.core.schema.columns import Value


@dataclass(frozen=True)
class StoredNode:
    id: str
    features: dict[str, Value]
    label: str | list[str] | float | None
    degree: int
    neighbors: list[str]
    edge_features: list[dict[str, float | None]] | None
    """Of the edge to each of `neighbors`. None in a graph that has no edge features."""
    next_offset: int | None
    """Where the next page of neighbours starts, if there is one."""
    graph_version: int


@dataclass(frozen=True)
class LinkedRows:
    """The rows of `table` whose `column` names one row."""

    table: str
    column: str
    count: int
    rows: list[dict[str, Value]]
    """A page of them, the latest first, as a change would have them."""


@dataclass(frozen=True)
class KnownLabel:
    label: str | list[str] | float
    time: str | None
    """Of the example that it labels."""
    known: str | None
    """From when models read it."""


@dataclass(frozen=True)
class StoredRow:
    """A row of linked tables, with what was known of it at the time `at`."""

    id: str
    table: str
    time: str | None
    """None in a table without times, and for an id that so far only links have named."""
    features: dict[str, Value]
    """All are None before the row's own time, and so are its `links`."""
    links: dict[str, str | None]
    label: str | list[str] | float | None
    """The one that became known last."""
    degree: int
    """How many rows link to it."""
    timeline: list[LinkedRows]
    labels: list[KnownLabel]
    next_offset: int | None
    """Where the next page starts, if `labels` or a part of `timeline` has one."""
    at: str
    graph_version: int

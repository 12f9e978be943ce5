"""The seam between the follower and the places that changes come from.

A source says what happened to rows, in order, and where in its own history that leaves it. The
follower stores that position with the rows, in one append, and opens the source there again after
any failure. So a source keeps nothing durable of its own, and needs to know nothing about stores.

Every method raises FewhopError, never an exception of its driver. With the code "source_away" the
follower closes the source, waits, and opens it again. Any other code ends the follower.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from fewhop.core.schema.graph import GraphSchema

BATCH_EVENTS = 5_000
"""A source adds no further transaction to a batch that has this many events."""
MAX_EVENTS = 100_000
"""This is the limit on a change. Only a larger transaction is cut into several batches."""
MAX_BYTES = 64 << 20
"""So is one whose rows take more than this."""

Cells: TypeAlias = dict[str, Any]
"""A row by the names of its columns, with values as the JSON of a change would have them."""
SourcePosition: TypeAlias = Mapping[str, Any]
"""A small JSON object that only its source understands."""


class Event(NamedTuple):
    """What happened to one row. An insert has only `after`, and a delete only `before`."""

    table: str
    """The name of a table or of a task in the graph."""
    before: Cells | None
    """The row as it was. It needs only the id, or all the cells if the table is a log. An update
    of a row that keeps its id may leave this out."""
    after: Cells | None
    """The row as it is now. A stored row keeps the cells that this leaves out."""
    at: int
    """When it happened, in microseconds since 1970. The events of one row must not go back in
    time, since the graph orders a row's versions by this."""
    problem: str | None = None
    """Why the source could not read it. It is then set aside, with whatever `after` has of it."""
    may_be_held: bool = False
    """Whether the graph may have `after` already, as when training has read it from a file. A row
    of a log is then added only if the graph has none with the same cells."""


@dataclass(frozen=True)
class Batch:
    """Events that are to be seen together. One with no events only moves the position."""

    events: Sequence[Event]
    position: SourcePosition
    """Opened here, the source gives just the events that follow these."""


@dataclass(frozen=True)
class TableCopy:
    """All the rows of some tables at one moment, for where a source cannot say what has changed.

    The follower writes whatever differs from the live graph, and then stores the position.
    """

    tables: Mapping[str, Iterator[list[Cells]]]
    """The rows of each table or task, in parts. They are read one table after the other."""
    at: int
    position: SourcePosition
    is_first: bool = False
    """Whether nothing shows yet that the graph came from these tables. A copy that would remove
    most of a table is then refused."""


@dataclass(frozen=True)
class Start:
    """Where a source is to begin."""

    position: SourcePosition | None
    """The last one that was stored, or None if this source has never been followed."""
    was_replaced: bool
    """Whether an import has put other rows in the graph's place since then."""
    schema: GraphSchema
    max_events: int
    """No batch may have more events. It is MAX_EVENTS, unless the graph's rows are very wide."""
    epoch: str
    """The name of the store's history, which all followers of one store share."""
    newest: int
    """The time of the graph's latest row."""


class Source(ABC):
    """A place that changes come from. One thread calls it, and may open it again once closed."""

    name: str
    """The graph keeps its position under this name, and metrics have it as a label."""

    @abstractmethod
    def open(self, start: Start) -> None:
        """Connect, check what has to be so, and get ready to read from a position."""

    @abstractmethod
    def read(self, wait: float) -> Batch | TableCopy | None:
        """Return what has come, without waiting for more. Wait `wait` seconds for a first event."""

    @abstractmethod
    def confirm(self, position: SourcePosition) -> None:
        """Learn that what `read` last gave is durable, so that the source need not keep it."""

    @abstractmethod
    def close(self) -> None:
        """Drop the connection and whatever was read ahead. It never raises, even if not open."""

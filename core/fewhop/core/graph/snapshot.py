"""A snapshot is a whole graph at one graph version, as arrays that never change."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Self

from fewhop.core.graph.data import Examples, LabelContent, Seeds, TableData
from fewhop.core.jit import Array
from fewhop.core.schema.graph import GraphSchema


class Snapshot(ABC):
    """It is what a file stores, what training reads, and what a view lays its changes over.

    Each layout has its own. `layouts.view_of` gives the view that encoders and requests read.
    """

    version: int
    erased: frozenset[int]
    """The keys of the ids that no change may write."""

    @property
    @abstractmethod
    def schema(self) -> GraphSchema:
        """Its tables, links and tasks."""

    def for_task(self, name: str | None) -> Self:
        """Return the same graph, whose schema has only this task. It copies no row."""
        self.schema.task(name)
        return self

    @property
    @abstractmethod
    def size(self) -> tuple[int, int]:
        """How many nodes and edges it has, or how many rows and links."""

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """A digest of its content, which does not depend on the order in which rows came."""

    @abstractmethod
    def table(self, name: str) -> TableData:
        """Return the rows of one of the schema's tables, each in its last version."""

    def history(self, name: str) -> TableData:
        """Return every version of a table's rows, those of one row together and in order of time.

        That includes the rows that have been removed, but no id that only a link has named.
        """
        return self.table(name)

    @abstractmethod
    def examples(self, task: str | None = None) -> Examples:
        """Return the examples of a task, which need not be named if it is the only one."""

    def with_labels(self, labels: LabelContent) -> Self:
        """Return the same graph, whose task has these labels that were derived from its query.

        They come in the order of their times, and their `rows` are positions in the task's `table`.
        They are only held in memory: no encoder reads them, and no file or compaction keeps them.
        """
        raise NotImplementedError("Only linked tables have queries.")

    def label_history(self, task: str | None = None) -> Examples:
        """Return each label that an example has ever had, as `history` of the task orders them."""
        return self.examples(task)

    @abstractmethod
    def example_hashes(
        self, ids: Sequence[str], times: Array | None, task: str | None = None
    ) -> Array:
        """Return the `Examples.hashes` of examples about these ids, whether it has them or not.

        A task whose examples have times needs one for each id.
        """

    @property
    def forgotten(self) -> int | None:
        """The latest time from which a compaction has counted back `keep`, and dropped a row."""
        return None

    @abstractmethod
    def parts(self) -> dict[str, Array]:
        """Return all of its arrays, by the names that a file stores them under."""

    @abstractmethod
    def with_splits(self, split: Array, task: str | None = None) -> Self:
        """Return the same graph with another `Split` for each of the task's examples."""

    def as_arrived(self, seeds: Seeds) -> Self:
        """Return the graph in which each of the examples `seeds` finds what had arrived by then.

        Servers read all that they hold, so this is for whatever must match what they answered. Take
        it last, since only `without_links` and `ablations` keep it so.
        """
        return self

    @abstractmethod
    def without_nodes(self, seeds: Seeds) -> Self:
        """Return a graph in which no encoder finds the values, labels or links of these nodes.

        The seeds of the other nodes stay valid.
        """

    @abstractmethod
    def without_links(self) -> Self:
        """Return a graph in which encoders find each node alone, to measure what links add."""

    def ablations(self) -> Mapping[str, Self]:
        """Return copies of the graph in each of which encoders pass over one part, by its name.

        A part is a table, a column of links or a task's labels. They show what a model relies on.
        """
        return {}

    @abstractmethod
    def stamped(self, *, version: int, erased: frozenset[int]) -> Self:
        """Return the same content under another graph version and other erased keys."""

"""The seam between the two layouts of a graph and all the code that reads or changes one."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from typing import Self, TypeVar

import numpy as np

from fewhop.core.errors import FewhopError
from fewhop.core.graph import entry
from fewhop.core.graph.data import Seeds
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.jit import Array
from fewhop.core.schema.change import Change
from fewhop.core.schema.graph import GraphSchema
from fewhop.core.schema.ids import spellings, usual_id
from fewhop.core.schema.labels import Label
from fewhop.core.schema.records import StoredNode, StoredRow, ValueRecord
from fewhop.core.schema.vocabulary import Vocabulary

Layout = TypeVar("Layout", bound="GraphView")


class GraphView(ABC):
    """The graph at one graph version: a snapshot, and the changes that have come since.

    A view never changes, so a request holds one from start to end, and any thread may read it.
    `CsrView` is that of a plain graph, and `TableView` that of linked tables. Where a method takes
    a `table`, that is by default the entity table, whose rows are asked about.
    """

    snapshot: Snapshot
    version: int
    erased: frozenset[int]
    """The keys of the ids that no change may write."""

    @property
    @abstractmethod
    def schema(self) -> GraphSchema:
        """Its tables, links and tasks, with the columns and categories that changes have added."""

    def for_task(self, name: str | None) -> Self:
        """Return the same graph, whose schema has only this task. It copies no row.

        Changes may still have the labels of any task, and the views that they leave keep this one.
        """
        self.schema.task(name)
        return self

    @property
    @abstractmethod
    def size(self) -> tuple[int, int]:
        """How many nodes and edges it has, or how many rows and links."""

    @property
    @abstractmethod
    def newest(self) -> int:
        """The time of its latest row, or ALWAYS if no row has a time."""

    @property
    @abstractmethod
    def overlay_bytes(self) -> int:
        """The memory of the arrays that changes have laid over the snapshot.

        A compaction frees it. It can be far more than the changes themselves took: removing a row
        takes a few bytes to ask for, and a copy of each row that goes with it.
        """

    def as_layout(self, layout: type[Layout]) -> Layout:
        """Return this view as one of `layout`, for code that can read no other."""
        if not isinstance(self, layout):
            kind = "a plain graph" if self.schema.plain else "linked tables"
            raise FewhopError(f"This cannot be done with {kind}.", "wrong_graph")
        return self

    # Finding nodes

    @abstractmethod
    def node(self, node_id: str, table: str | None = None, at: int | None = None) -> int | None:
        """Return the number by which this view knows a stored id, or None if it has no such id.

        With `at`, an id also counts that it had at that time, and that has been removed since.
        """

    def stored_id(self, text: str, table: str | None = None) -> str:
        """Return an id as this graph spells it, or would spell it if it were written."""
        if len(candidates := spellings(text)) == 1:
            return text
        key = (self.schema.whole if table else self.schema).id_table(table).key
        for candidate in candidates:
            # An erased id counts, so that no other spelling brings it back.
            if self.node(candidate, table) is not None or key(candidate) in self.erased:
                return self._spelling(candidate)
        return usual_id(text)

    def _spelling(self, node_id: str) -> str:
        """Return the spelling that is stored for an id which the graph has."""
        return node_id

    @abstractmethod
    def unknown_id(
        self, node_id: str, place: str, remedy: str, table: str | None = None
    ) -> FewhopError:
        """Return the error for an id that this view lacks, in the words that its users have."""

    @abstractmethod
    def seeds(self, nodes: Sequence[int] | Array, at: int | Sequence[int] | Array) -> Seeds:
        """Return the seeds for numbers that `node` gave, as of one time or of a time for each."""

    @abstractmethod
    def all_seeds(self, at: int) -> Seeds:
        """Return a seed for each row of the entity table that a model could know of by `at`."""

    @abstractmethod
    def ids_of(self, seeds: Seeds) -> list[str]:
        """Return the id of each seed's node."""

    @abstractmethod
    def ids_with_keys(self, keys: Collection[int]) -> list[str]:
        """Return the ids, of whichever table, that have any of `keys`."""

    @abstractmethod
    def sample(
        self, count: int, random: np.random.Generator, table: str | None = None
    ) -> list[str]:
        """Return up to `count` distinct ids, drawn at random."""

    # Reading them

    @abstractmethod
    def degrees(self, seeds: Seeds) -> Array:
        """Return how many neighbours each seed has, or how many rows link to it by its time."""

    @abstractmethod
    def nearest_records(self, seeds: Seeds) -> Iterator[ValueRecord]:
        """Yield the records that say most about each seed in turn, as a sample of a model's inputs.

        In a plain graph that is the node's own. Among linked tables they are the row, the latest
        row of each link into it, and the rows that those link to.
        """

    @abstractmethod
    def describe(
        self, node_id: str, page: slice, *, table: str | None = None, at: int | None = None
    ) -> StoredNode | StoredRow:
        """Return a stored node with a `page` of what surrounds it, by default as of now."""

    # Changing the graph

    def apply(self, change: Change, prefix: str = "") -> Self:
        """Return the view that a user's change would leave, at the same graph version.

        It raises if the change is not valid. `prefix` says where the change lies in a request.
        """
        return self.overlaid(self.received(self.cleaned(change, prefix)), prefix)

    def cleaned(self, change: Change, prefix: str = "") -> Change:
        """Return a user's change with its cells parsed, and with each id as it is stored."""
        schema = self.schema.whole
        parsed = entry.parsed_change(schema, change, classes=self._node_classes, prefix=prefix)
        return entry.with_stored_ids(schema, parsed, self.stored_id)

    def received(self, change: Change) -> Change:
        """Give a change that has been `cleaned` what its replay needs, such as the present time."""
        return change

    @property
    def _node_classes(self) -> Vocabulary[Label]:
        """The labels that `upsert_nodes` may give. Those of rows are in the schema."""
        return Vocabulary()

    @abstractmethod
    def overlaid(self, change: Change, prefix: str = "", *, accepted: bool = False) -> Self:
        """Do as `apply` does, with a change that has been `cleaned`.

        One that was `accepted` once, as a stored one was, is not asked again whether it meant what
        it says. So it applies the same way for good, whichever checks there are for new ones.
        """

    def assuming(
        self, change: Change, at: int, *, is_now: bool = False, accepted: bool = False
    ) -> Self:
        """Do as `overlaid` does, with a change that one request assumes as of `at`.

        `is_now` says that the request gave no time, so that no row may be from the future.
        """
        return self.overlaid(change, "assume.", accepted=accepted)

    @abstractmethod
    def erase(self, keys: Collection[int], lifted: Collection[int] = ()) -> Self:
        """Return the view without the nodes that have `keys`, which no change may write again.

        Those that have the `lifted` keys may be written again.
        """

    @abstractmethod
    def committed(self) -> Self:
        """Return the next graph version, in which what was applied or erased has settled."""

    @abstractmethod
    def compacted(self, forget: bool = False) -> Snapshot:
        """Return a snapshot of this view, which holds nothing that no time can read.

        With `forget`, it also lacks the rows that are older than their table's `keep`. With that,
        or after an erasure, its schema names only the categories and classes that some row has.
        """

    @property
    def holds_expired_rows(self) -> bool:
        """Whether a compaction would drop rows because they are older than their table's `keep`."""
        return False

    @property
    def _was_erased_from(self) -> bool:
        """Whether an erasure has come since the snapshot. Each makes a new set of keys."""
        return self.erased is not self.snapshot.erased

"""Takes nodes out of a graph for good, and keeps them out. It knows them by their keys alone.

A key is the hash that `TableSchema.key` makes of an id. A node takes its labels, its edges and the
rows of logs that link to it along. A row that has an id is another party's record too, so it stays,
and loses only the link.
"""

from collections.abc import Collection, Sequence, Set
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from fewhop.core.errors import FewhopError, listed, quoted
from fewhop.core.graph.entry import HOW_TO_LIFT
from fewhop.core.graph.layouts import view_of
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.graph.view import GraphView

_Keys = tuple[Annotated[int, Field(ge=0, lt=2**64)], ...]


class Erasure(BaseModel):
    """The entry that a store's log has for an erasure, in place of a change."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    erased: _Keys = ()
    lifted: _Keys = ()

    def applied(self, view: GraphView) -> GraphView:
        """Return `view` as this erasure leaves it, at the same graph version."""
        return view.erase(self.erased, self.lifted)


def stored_ids(view: GraphView, ids: Sequence[str], table: str | None = None) -> list[str]:
    """Return the ids that a user wants erased as the graph spells them, each once."""
    name = view.schema.table_with_ids(table).name
    return list(dict.fromkeys(view.stored_id(each, name) for each in ids))


def keys_of(view: GraphView, ids: Sequence[str], table: str | None = None) -> list[int]:
    """Return the key of each id, however it is spelt."""
    schema = view.schema.table_with_ids(table)
    return [schema.key(view.stored_id(each, schema.name)) for each in ids]


def erased_ids(data: Snapshot, erased: Set[int]) -> list[str]:
    """Return the ids of `data`, which was read from files, that are erased in any spelling."""
    return view_of(data).ids_in_any_spelling(erased) if erased else []


def without(snapshot: Snapshot, keys: Collection[int]) -> Snapshot:
    """Return a snapshot with no trace of those nodes but their keys."""
    return view_of(snapshot).erase(keys).compacted()


def check_lacks(data: Snapshot, erased: Set[int]) -> None:
    """Raise if `data`, which is to be imported, has an erased id."""
    if ids := erased_ids(data, erased):
        raise FewhopError(
            f"The data has ids that were erased from this graph: {listed(map(quoted, ids), 5)}. "
            f"Take them out of it. {HOW_TO_LIFT}",
            "erased",
        )

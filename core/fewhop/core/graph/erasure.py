"""Takes nodes out of a graph for good, and keeps them out. It knows them by their keys alone.

A key is the hash that `TableSchema.key` makes of an id. An erasure keeps the key of the id's usual
spelling, which stands for all the others. A node takes its labels, its edges and the rows of logs
that link to it along. A row that has an id is another party's record too, so it stays, and loses
only the link.
"""

from collections.abc import Collection, Sequence, Set
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field

from fewhop.core.errors import FewhopError, listed, quoted
from fewhop.core.graph.entry import HOW_TO_LIFT
from fewhop.core.graph.layouts import view_of
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.graph.view import GraphView
from fewhop.core.schema.ids import spellings, usual_id

_Keys = tuple[Annotated[int, Field(ge=0, lt=2**64)], ...]


class Erasure(BaseModel):
    """The entry that a store's log has for an erasure, in place of a change."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    erased: _Keys = ()
    """The nodes with these keys are removed, and their ids are kept out."""
    lifted: _Keys = ()
    """These keys are then dropped from those that are kept out."""

    @classmethod
    def of(cls, keys: Collection[int], stored_keys: Collection[int]) -> Self:
        """Return the erasure of the ids with `keys`, whose nodes the graph has under `stored_keys`.

        The keys of other spellings remove their nodes, but are not kept. Nobody could lift them
        later without knowing each spelling, and the usual one keeps them all out.
        """
        others = tuple(sorted(set(stored_keys) - set(keys)))
        return cls(erased=(*keys, *others), lifted=others)

    def applied(self, view: GraphView) -> GraphView:
        """Return `view` as this erasure leaves it, at the same graph version."""
        return view.erase(self.erased, self.lifted)


def keys_of(view: GraphView, ids: Sequence[str], table: str | None = None) -> list[int]:
    """Return the key of each id's usual spelling. By default they are ids of the entity table."""
    schema = view.schema.table_with_ids(table)
    return [schema.key(usual_id(each)) for each in ids]


def find_ids(snapshot: Snapshot, keys: Collection[int]) -> dict[int, str]:
    """Return the stored ids of which any spelling has one of `keys`, each under its own key.

    It reads every id, since there is no end to the spellings that a graph may have kept.
    """
    wanted, found = set(keys), {}
    for name, table in snapshot.schema.tables.items():
        if table.id and wanted:
            for stored in snapshot.table(name).ids():
                if not wanted.isdisjoint(map(table.key, spellings(stored))):
                    found[table.key(stored)] = stored
    return found


def erased_ids(data: Snapshot, erased: Set[int]) -> list[str]:
    """Return the ids of `data`, which was read from files, that are erased in any spelling."""
    return list(find_ids(data, erased).values())


def without(snapshot: Snapshot, keys: Collection[int]) -> Snapshot:
    """Return a snapshot with no trace of these nodes, however it spelt them, but their keys."""
    erasure = Erasure.of(keys, stored_keys=find_ids(snapshot, keys))
    return erasure.applied(view_of(snapshot)).compacted()


def check_lacks(data: Snapshot, erased: Set[int]) -> None:
    """Raise if `data`, which is to be imported, has an erased id."""
    if ids := erased_ids(data, erased):
        raise FewhopError(
            f"The data has ids that were erased from this graph: {listed(map(quoted, ids), 5)}. "
            f"Take them out of it. {HOW_TO_LIFT}",
            "erased",
        )

"""Takes nodes out of a graph for good, and keeps them out. It knows them by their keys alone.

A node's key is the hash of its id, and among linked tables the key of its row. There, a row takes
its labels and the rows of logs that link to it along. A row that has an id is another party's
record too, so it stays, and loses only the link.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from fewhop.core.errors import FewhopError, listed, quoted
from fewhop.core.graph.arrays.ids import hash_id
from fewhop.core.graph.arrays.sorting import distinct
from fewhop.core.graph.changes.change import Change, with_fields
from fewhop.core.graph.changes.draft import overlaid
from fewhop.core.graph.changes.ids import spellings, stored_id
from fewhop.core.graph.changes.row_cells import CellReader
from fewhop.core.graph.changes.rows import without_rows
from fewhop.core.graph.flatten import flattened
from fewhop.core.graph.linked.relations import LinkedSchema
from fewhop.core.graph.linked.segments import LINKS, TABLE, Rows
from fewhop.core.graph.linked.tables import Tables, retractions
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.graph.view import View
from fewhop.core.jit import Array

_Keys = tuple[Annotated[int, Field(ge=0, lt=2**64)], ...]
_LIFT = "If that was a mistake, run: fewhop erase FOLDER ID --lift"


class Erasure(BaseModel):
    """What a store's log has in place of a change."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    erased: _Keys = ()
    lifted: _Keys = ()

    def applied(self, view: View) -> View:
        """As `patched` gives it."""
        if tables := view.tables:
            changed = replace(view, tables=_without_rows(tables, self.erased))
        else:
            changed = overlaid(view, Change(remove_nodes=ids_among(view, self.erased)))
        # A new object even if nothing is new, by which the next snapshot knows to drop all traces.
        return replace(changed, erased=frozenset({*view.erased, *self.erased} - {*self.lifted}))


def stored_ids(view: View, ids: Sequence[str], table: str | None = None) -> list[str]:
    """Return the ids that a user wants erased as the graph spells them, each once.

    Among linked tables they are ids of `table`, which is by default the task's.
    """
    number = _table_number(view, table)
    return list(dict.fromkeys(stored_id(view, each, number) for each in ids))


def keys_of(view: View, ids: Sequence[str], table: str | None = None) -> list[int]:
    """Return the key of each id, however it is spelt. `table` is as in `stored_ids`."""
    number = _table_number(view, table)
    spelt = (stored_id(view, each, number) for each in ids)
    if view.tables and number is not None:
        return list(map(view.tables.schema.tables[number].key, spelt))
    return list(map(hash_id, spelt))


def _table_number(view: View, table: str | None) -> int | None:
    if not view.tables:
        if table is not None:
            raise FewhopError("This graph has no tables. Leave --table out.")
        return None
    schema = view.tables.schema
    having = {each.name: number for number, each in enumerate(schema.tables) if each.id}
    if (chosen := having.get(table or schema.tables[schema.subject].name)) is None:
        raise FewhopError(
            f"There is no table {quoted(table)} whose rows have ids. Choose from: {listed(having)}."
        )
    return chosen


def ids_among(view: View, keys: Iterable[int]) -> list[str]:
    """The ids that `view`, which has no patch, holds for any of `keys`."""
    if tables := view.tables:
        return [Rows.id(*tables.place(each)) for each in _found(tables, keys).values()]
    wanted, stored = np.fromiter(keys, np.uint64), view.snapshot
    rows = np.flatnonzero(np.isin(stored.arrays.hashes, wanted)).tolist()
    rows += (stored.nodes + np.flatnonzero(np.isin(view.overlay.hashes, wanted))).tolist()
    return [each for each in map(view.id, rows) if view.row(each) is not None]


def erased_ids(data: Snapshot, erased: Set[int]) -> list[str]:
    """Return the ids of `data`, which was read from files, that are erased in any spelling."""
    view = View.of(data)
    if data.tables or not erased:
        return ids_among(view, erased)
    return [each for each in view.ids() if not erased.isdisjoint(map(hash_id, spellings(each)))]


def without(snapshot: Snapshot, keys: Iterable[int]) -> Snapshot:
    """With no trace of those nodes but their keys, and no value that no node has."""
    return flattened(Erasure(erased=tuple(keys)).applied(View.of(snapshot)))


def linking_rows(tables: Tables, keys: Iterable[int]) -> Array:
    """The handles of the rows that have ids, and link to any of `keys`."""
    schema, handles = tables.schema, [np.empty(0, np.int64)]
    for key, handle in _found(tables, keys).items():
        handles += (
            tables.children(key, each)
            for each in schema.into(tables.cell(handle, TABLE))
            if schema.tables[schema.relations[each].child].id
        )
    return distinct(np.concatenate(handles))


def screened(view: View, change: Change) -> Change:
    """Raise if `change`, which is cleaned, writes to an erased id. Removing one is no error, but
    is left out, since the store would keep the id."""
    if not view.erased:
        return change
    if view.tables:
        return _screened_rows(view.tables.schema, view.erased, change)

    def is_erased(node_id: str) -> bool:
        return hash_id(node_id) in view.erased

    for at, upsert in enumerate(change.upsert_nodes):
        if is_erased(upsert.id):
            raise _refusal(f"upsert_nodes[{at}]", upsert.id)
    for at, edge in enumerate(change.add_edges):
        for end in filter(is_erased, edge[:2]):
            raise _refusal(f"add_edges[{at}]", end)
    edges = [edge for edge in change.remove_edges if not any(map(is_erased, edge))]
    nodes = [node for node in change.remove_nodes if not is_erased(node)]
    return with_fields(change, remove_edges=edges, remove_nodes=nodes)


def check_lacks(data: Snapshot, erased: Set[int]) -> None:
    """Raise if `data`, which is to be imported, has an erased id."""
    if ids := erased_ids(data, erased):
        raise FewhopError(
            f"The data has ids that were erased from this graph: {listed(map(quoted, ids), 5)}. "
            f"Take them out of it. {_LIFT}",
            "erased",
        )


def _found(tables: Tables, keys: Iterable[int]) -> dict[int, int]:
    """The handle for each key that has a row, if only one that a link has named."""
    wanted = [key for key in keys if 0 < key <= 1 << 62]
    handles = tables.find(wanted).tolist()
    return {key: handle for key, handle in zip(wanted, handles, strict=True) if handle >= 0}


def _without_rows(tables: Tables, keys: Sequence[int]) -> Tables:
    found = _found(tables, keys)
    tables = without_rows(tables, [(tables.cell(at, TABLE), key) for key, at in found.items()])
    if not len(handles := linking_rows(tables, found)):
        return tables
    for part in (unlinked := tables.taken(handles)):
        links = part.rows[:, LINKS:]
        links[np.isin(links, [*found])] = 0
    return tables.patched([*retractions(tables.taken(handles)), *unlinked])


def _screened_rows(schema: LinkedSchema, erased: Set[int], change: Change) -> Change:
    """What is wrong in any other way is left for `patched` to say."""
    for name, rows in change.upsert_rows.items():
        if (number := schema.numbers.get(name)) is not None:
            for at, row_id, key in _named(schema, number, rows):
                if key in erased:
                    raise _refusal(f"upsert_rows.{name}[{at}]", row_id)
    removed = dict(change.remove_rows)
    for name in removed.keys() & schema.numbers.keys():
        number = schema.numbers[name]
        table = schema.tables[schema.subject if number == schema.labels else number]
        removed[name] = [each for each in removed[name] if table.key(each.strip()) not in erased]
    return with_fields(change, remove_rows=removed)


def _named(
    schema: LinkedSchema, number: int, rows: Sequence[Mapping[str, Any]]
) -> Iterator[tuple[int, str, int]]:
    """The position of each row, with each id that it has or links to, and that id's key."""
    table, reader = schema.tables[number], CellReader(schema, number)
    parents = {column: schema.tables[schema.numbers[to]] for column, to in table.links.items()}
    columns = [*parents.items(), *([(table.id, table)] if table.id else [])]
    for at, row in enumerate(rows):
        for column, parent in columns:
            with suppress(FewhopError):
                row_id = reader.id(reader.cells(row, "", at), column, "", at)
                yield at, row_id, parent.key(row_id)


def _refusal(place: str, node_id: str) -> FewhopError:
    return FewhopError(
        f"{place}: the id {quoted(node_id)} was erased, so nothing was written. Send the change "
        f"without it. {_LIFT}",
        "erased",
    )

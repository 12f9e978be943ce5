"""The peers of a row of linked tables: who they are, how each is linked, and when they acted.

The search follows the same links in the same order as an explanation does, and goes on for longer.
So it finds every peer that an explanation names.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from fewhop.core.graph.temporal.segments import KEY, LINKS, TIME, Rows
from fewhop.core.graph.temporal.tables import Tables
from fewhop.core.graph.temporal.timeline import is_known, latest_rows, written_time
from fewhop.core.inference import explain_rows
from fewhop.core.schema.columns import Value

MOST_PEERS = 2 * explain_rows.PEERS
_SHARED_ROWS = explain_rows.ROWS
"""How many of the ids in one column of links are searched for peers."""
_LINKING_ROWS = 16
"""How many of the latest rows that link to an id are read."""
_LABELS = 4


@dataclass(frozen=True)
class Tie:
    """One way in which a peer is linked."""

    table: str
    column: str
    """The column of `table` that holds the shared id, or else the peer's own."""
    shared_table: str | None
    shared_id: str | None
    """The row that both link to, such as a device. None if one row holds both their ids."""
    role: str | None
    """The column that holds the peer's id, where a shared row leaves that in doubt."""
    time: str | None
    """The time of the latest row that links the peer in this way."""


@dataclass(frozen=True)
class Peer:
    id: str
    label: Value
    """Its latest known label."""
    ties: list[Tie]


class _Path(NamedTuple):
    """A row that leads to a peer."""

    handle: int
    to_peer: int | None
    """The relation that leads from this row to the peer, or None if this row is the peer."""
    to_shared: int | None
    """The relation that leads to a row that the two share, if they share one."""


class Peers:
    """The peers of the row with `key`, as of one time.

    A row outside the task's table, such as a device, has no peers. The rows of the task's table
    that it is linked with take their place.
    """

    def __init__(self, tables: Tables, table: int, key: int, at: int) -> None:
        self._tables, self._schema, self._key, self._at = tables, tables.schema, key, at
        self._label_relation = len(self._schema.relations) - 1
        self._paths: dict[int, list[_Path]] = defaultdict(list)
        """By the key of each peer."""
        is_scored = table == self._schema.entity_table
        for path in self._paths_to_peers() if is_scored else self._paths_from_other(table):
            peer = self._link(path.handle, path.to_peer)
            has_room = peer in self._paths or len(self._paths) < MOST_PEERS
            if peer not in (0, key) and has_room:
                self._paths[peer].append(path)

    def described(self) -> list[Peer]:
        """Return the peers, beginning with those that have a label."""
        peers = [
            Peer(id=self._id(peer), label=self._label(peer), ties=self._ties(paths))
            for peer, paths in self._paths.items()
        ]
        return sorted(peers, key=lambda peer: peer.label is None)

    def events(self) -> Iterator[tuple[int | None, int]]:
        """Yield the peers' labels, and their rows on what is shared.

        Each is a handle, after the relation that leads from it to its peer.
        """
        for peer, paths in self._paths.items():
            for path in paths:
                if path.to_shared is not None:
                    yield path.to_peer, path.handle
            for handle in self._latest(peer, self._label_relation, _LABELS):
                yield self._label_relation, handle

    def _paths_to_peers(self) -> Iterator[_Path]:
        schema = self._schema
        yield from self._paths_through(self._own_row(), table=schema.entity_table, back=None)
        for back in schema.into(schema.entity_table):
            rows = self._latest(self._key, back)
            yield from self._paths_through(rows, table=schema.relations[back].child, back=back)

    def _paths_through(self, rows: list[int], table: int, back: int | None) -> Iterator[_Path]:
        """`rows` are of `table`, and `back` leads from each of them to the row asked about."""
        for link in self._schema.out_of(table):
            if link == back:
                continue
            latest_by_parent: dict[int, int] = {}
            for row in rows:
                if parent := self._link(row, link):
                    latest_by_parent.setdefault(parent, row)
            for parent, row in list(latest_by_parent.items())[:_SHARED_ROWS]:
                if self._schema.relations[link].parent == self._schema.entity_table:
                    yield _Path(row, to_peer=link, to_shared=None)
                for sibling in self._latest(parent, link):
                    yield _Path(sibling, to_peer=back, to_shared=link)

    def _paths_from_other(self, table: int) -> Iterator[_Path]:
        schema = self._schema
        rows_by_table = [(table, self._own_row())]
        for relation in schema.into(table):
            child = schema.relations[relation].child
            rows_by_table.append((child, self._latest(self._key, relation, 4 * MOST_PEERS)))
        for child, rows in rows_by_table:
            if child == schema.entity_table:
                yield from (_Path(row, to_peer=None, to_shared=None) for row in rows)
            for link in schema.out_of(child):
                if schema.relations[link].parent == schema.entity_table:
                    yield from (_Path(row, to_peer=link, to_shared=None) for row in rows)

    def _ties(self, paths: list[_Path]) -> list[Tie]:
        """Return one for each column and shared row. The latest row of each comes first."""
        ties: dict[Tie, Tie] = {}
        for tie in map(self._tie, paths):
            ties.setdefault(replace(tie, time=None), tie)
        return list(ties.values())

    def _tie(self, path: _Path) -> Tie:
        schema, is_shared = self._schema, path.to_shared is not None
        number = path.to_shared if is_shared else path.to_peer
        time = written_time(self._tables.cell(path.handle, TIME))
        if number is None:
            table = schema.tables[schema.entity_table]
            return Tie(
                table.name, table.id or "", shared_table=None, shared_id=None, role=None, time=time
            )
        relation = schema.relations[number]
        table = schema.tables[relation.child]
        role = None
        is_in_doubt = len(table.links) > 2 or relation.child == schema.entity_table
        if is_shared and is_in_doubt and path.to_peer is not None:
            role = list(table.links)[schema.relations[path.to_peer].slot]
        return Tie(
            table=table.name,
            column=list(table.links)[relation.slot],
            shared_table=schema.tables[relation.parent].name if is_shared else None,
            shared_id=self._id(self._link(path.handle, number)) if is_shared else None,
            role=role,
            time=time,
        )

    def _label(self, peer: int) -> Value:
        for handle in self._latest(peer, self._label_relation, 1):
            label: Value = self._tables.decode(handle)[self._schema.task.label]
            return label
        return None

    def _own_row(self) -> list[int]:
        handles = self._tables.find([self._key]).tolist()
        return [handle for handle in handles if is_known(self._tables, handle, self._at)]

    def _latest(self, parent: int, relation: int, most: int = _LINKING_ROWS) -> list[int]:
        return latest_rows(self._tables, parent, relation, self._at, most)[1]

    def _link(self, handle: int, relation: int | None) -> int:
        """Return the key that a row links to, or with no relation its own."""
        column = KEY if relation is None else LINKS + self._schema.relations[relation].slot
        return self._tables.cell(handle, column)

    def _id(self, key: int) -> str:
        (handle,) = self._tables.find([key]).tolist()
        return Rows.id(*self._tables.place(handle))

"""The peers of a row of linked tables: who they are, how each is linked, and when they acted.

It takes the same walk as an explanation does, and goes on for longer. So it finds every peer that
an explanation names.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from fewhop.core.graph.layouts import Row, TableView
from fewhop.core.inference.explain_rows import TRIED_PEERS
from fewhop.core.inference.peers import PeerPath, paths_to_peers
from fewhop.core.schema.columns import Value
from fewhop.core.schema.records import written_time
from fewhop.core.schema.tables import Link

MOST_PEERS = 2 * TRIED_PEERS
_LABELS = 4
"""This many of each peer's latest labels are drawn."""


@dataclass(frozen=True)
class Tie:
    """One way in which a peer is linked."""

    table: str
    column: str
    """The column of `table` that holds the shared id, or else the peer's own."""
    time: str | None
    """The time of the latest row that links the peer in this way."""
    shared_table: str | None = None
    shared_id: str | None = None
    """The row that both link to, such as a device. None if one row holds both their ids."""
    role: str | None = None
    """The column that holds the peer's id, where a shared row leaves that in doubt."""


@dataclass(frozen=True)
class Peer:
    """A peer, as the console lists it."""

    id: str
    label: Value
    """Its latest known label."""
    ties: list[Tie]


class Peers:
    """The peers of a node of `table`, as of one time.

    A row outside the entity table, such as a device, has no peers. The rows of the entity table
    that it is linked with take their place.
    """

    def __init__(self, view: TableView, table: str, node: int, at: int) -> None:
        self._view, self._past = view, view.as_of(at)
        self._entity_table = view.schema.entity_table()
        self._paths: dict[int, list[PeerPath]] = {}
        """They go by each peer's node."""
        if table == self._entity_table.name:
            paths = paths_to_peers(view, node, at)
        else:
            paths = self._paths_from_other_table(table, node)
        for path in paths:
            has_room = path.peer in self._paths or len(self._paths) < MOST_PEERS
            if path.peer is not None and path.peer != node and has_room:
                self._paths.setdefault(path.peer, []).append(path)

    def described(self) -> list[Peer]:
        """Return the peers, beginning with those that have a label."""
        peers = []
        for peer, paths in self._paths.items():
            labels = self._past.labels(peer, 1)
            label = labels[0].label if labels else None
            peers.append(Peer(id=self._id(peer), label=label, ties=self._ties(paths)))
        return sorted(peers, key=lambda peer: peer.label is None)

    def events(self) -> Iterator[tuple[Link | None, Row]]:
        """Yield the peers' labels and their rows on what is shared, each after its peer's link."""
        label_link = self._view.schema.label_link()
        for peer, paths in self._paths.items():
            for path in paths:
                if path.to_shared is not None:
                    yield path.to_peer, path.row
            for label in self._past.labels(peer, _LABELS):
                yield label_link, label

    def _paths_from_other_table(self, table: str, node: int) -> Iterator[PeerPath]:
        """Yield the paths to the entity table from the node's row, and from those that name it."""
        schema, own = self._view.schema, self._view.row_of(node, self._past.at)
        rows_by_table = [(table, [own] if own and own.is_known(self._past.at) else [])]
        for link in schema.links_into(table):
            rows_by_table.append((link.child, self._past.latest(node, link, 4 * MOST_PEERS)))
        for child, rows in rows_by_table:
            if child == self._entity_table.name:
                yield from (PeerPath(row, to_peer=None) for row in rows)
            for link in schema.links_out_of(child):
                if link.parent == self._entity_table.name:
                    yield from (PeerPath(row, to_peer=link) for row in rows)

    def _ties(self, paths: list[PeerPath]) -> list[Tie]:
        """Return one tie for each column and shared row, with the time of its latest row."""
        ties: dict[Tie, Tie] = {}
        for tie in map(self._tie, paths):
            ties.setdefault(replace(tie, time=None), tie)
        return list(ties.values())

    def _tie(self, path: PeerPath) -> Tie:
        table, time = path.row.table, written_time(path.row.time)
        to_peer, to_shared = path.to_peer, path.to_shared
        if to_shared is None:
            column = to_peer.column if to_peer else table.id or ""
            return Tie(table=table.name, column=column, time=time)
        is_in_doubt = len(table.links) > 2 or table.name == self._entity_table.name
        return Tie(
            table=table.name,
            column=to_shared.column,
            time=time,
            shared_table=to_shared.parent,
            shared_id=self._id(path.row.linked(to_shared.column)),
            role=to_peer.column if to_peer and is_in_doubt else None,
        )

    def _id(self, node: int | None) -> str:
        row = None if node is None else self._view.row_of(node)
        assert row is not None, "An id that a link has named always has a row."
        return row.id

"""The walk from a row of linked tables to its peers, which explanations and the console share.

A peer is another row of the entity table. It stands in one row with this one, as a payee does in a
payment, or the two share a row, as two accounts that log in on one device do.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from fewhop.core.graph.layouts import Row, TableView
from fewhop.core.schema.tables import Link

LATEST_ROWS = 16
"""The walk reads this many of the latest rows that link to a node."""
SHARED_ROWS = 4
"""It follows this many of the distinct ids that it finds in one column of links."""


@dataclass(frozen=True)
class PeerPath:
    """A row that leads to a peer."""

    row: Row
    to_peer: Link | None
    """The link from `row` to the peer, or None if `row` is the peer."""
    to_shared: Link | None = None
    """The link from `row` to a row that the two share, if they share one."""

    @property
    def peer(self) -> int | None:
        """The peer's node, or None if `row` lacks the link."""
        return self.row.node if self.to_peer is None else self.row.linked(self.to_peer.column)


def paths_to_peers(view: TableView, node: int, at: int) -> Iterator[PeerPath]:
    """Yield the paths that were known by `at`, from a row of the entity table to its peers.

    A peer may have several paths, and some lead back to `node` itself or to nothing.
    """
    past, entity_table = view.as_of(at), view.schema.task().table

    def through(rows: list[Row], table: str, back: Link | None) -> Iterator[PeerPath]:
        """Follow the other links of some rows of `table`, from which `back` leads to `node`."""
        for link in view.schema.links_out_of(table):
            if link == back:
                continue
            latest_by_parent: dict[int, Row] = {}
            for row in rows:
                if (parent := row.linked(link.column)) is not None:
                    latest_by_parent.setdefault(parent, row)
            for parent, row in islice(latest_by_parent.items(), SHARED_ROWS):
                if link.parent == entity_table:
                    yield PeerPath(row, to_peer=link)
                for sibling in past.latest(parent, link, LATEST_ROWS):
                    yield PeerPath(sibling, to_peer=back, to_shared=link)

    own = view.row_of(node, at)
    if own is not None and own.is_known(at):
        yield from through([own], entity_table, back=None)
    for back in view.schema.links_into(entity_table):
        yield from through(past.latest(node, back, LATEST_ROWS), back.child, back)

"""Lists the walks by which a ranking could find its candidates."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from fewhop.core.encoders.temporal.candidates.definitions import Hop, ItemWalk, Start
from fewhop.core.schema.graph import GraphSchema
from fewhop.core.schema.tables import Link

PAST, POPULAR = "own past", "popular"
_MOST_OF_A_START = 16
_OWN_EVENTS, _OWN_GROUPS, _EVENTS_OF_A_GROUP = 256, 48, 128
"""A row's past is its latest events or, where those come in groups such as orders, its latest
groups and so many events of each."""
_FIRST_LATEST, _ORIGINS, _LATEST, _FOLLOWED = 64, 16, 16, 64
"""Any other walk takes so many rows in a first step back. A later one leaves from so many origins,
and takes so many rows of each. A step along a link that must look rows up leaves from so many."""
_SHARED_ITEMS, _ROWS_OF_AN_ITEM, _ITEMS_OF_A_ROW = 10, 3, 10
"""The walk through rows like it leaves from so many of a row's items, to so many other rows that
had each, and then to so many items of each of those."""


class _Move(NamedTuple):
    link: Link
    is_back: bool

    @property
    def goal(self) -> str:
        return self.link.child if self.is_back else self.link.parent


class Routes:
    """Makes the walks of one ranking."""

    def __init__(self, schema: GraphSchema) -> None:
        query = schema.task().query
        assert query is not None
        assert query.rank is not None
        self._schema, self._items = schema, schema.item_table()
        self.path = schema.links_along(query.events[0])
        """The links that lead from an event to the task's row."""
        self.link = Link(self.path[0].child, query.rank, self._items.name)
        """The link by which an event names its item."""

    def usual(self) -> list[ItemWalk]:
        """Return the walks of every ranking: the row's past, the popular, and similar rows."""
        first, to_item = self.path[0], Hop(link=self.link.name)
        back = [Hop(link=first.name, latest=_OWN_EVENTS)]
        if len(self.path) == 2:
            back = [
                Hop(link=self.path[1].name, latest=_OWN_GROUPS),
                Hop(link=first.name, latest=_EVENTS_OF_A_GROUP),
            ]
        through_others = (
            Hop(link=self.link.name, origins=_SHARED_ITEMS, latest=_ROWS_OF_AN_ITEM),
            Hop(link=first.name),
            Hop(link=first.name, latest=_ITEMS_OF_A_ROW),
            to_item,
        )
        return [
            ItemWalk(name=PAST, start="row", hops=(*back, to_item)),
            ItemWalk(name=POPULAR, start="popular"),
            ItemWalk(name=f"similar {first.parent}", start="past", hops=through_others),
        ]

    def others(self) -> Iterator[ItemWalk]:
        """Yield the walks that are kept only if they find what those do not."""
        events = self.link.child
        yield ItemWalk(name=f"latest {events}", start="events", hops=(Hop(link=self.link.name),))
        if self._items.time:
            yield ItemWalk(name=f"newest {self._items.name}", start="items")
        own = (*(_Move(link, True) for link in self.path[::-1]), _Move(self.link, False))
        from_row = (each for each in self._routes(self._schema.task().table, 3) if each != own)
        for moves in islice(from_row, _MOST_OF_A_START):
            yield self._walk("row", moves)
        for moves in islice(self._routes(self._items.name, 2), _MOST_OF_A_START):
            yield self._walk("past", moves)

    def _routes(self, table: str, longest: int) -> Iterator[tuple[_Move, ...]]:
        """Yield the ways from a table to the items, the shortest first."""
        routes: list[tuple[_Move, ...]] = [()]
        for _ in range(longest):
            routes = [
                (*route, move)
                for route in routes
                for move in self._moves(route[-1].goal if route else table)
                # To follow the link that a row was found by would only lead back.
                if move.is_back or _Move(move.link, True) not in route[-1:]
            ]
            yield from (route for route in routes if route[-1].goal == self._items.name)

    def _moves(self, table: str) -> list[_Move]:
        forth = (_Move(link, False) for link in self._schema.links_out_of(table))
        return [*forth, *(_Move(link, True) for link in self._schema.links_into(table))]

    def _walk(self, start: Start, moves: Sequence[_Move]) -> ItemWalk:
        hops, names = [], [PAST] if start == "past" else []
        for number, (link, is_back) in enumerate(moves):
            if not is_back:
                is_at_hand = number > 0 and moves[number - 1].is_back
                hop = Hop(link=link.name) if is_at_hand else Hop(link=link.name, origins=_FOLLOWED)
            elif number == 0 and start == "row":
                hop = Hop(link=link.name, latest=_FIRST_LATEST)
            else:
                hop = Hop(link=link.name, origins=_ORIGINS, latest=_LATEST)
            hops.append(hop)
            names.append(link.name if is_back else link.column)
        return ItemWalk(name=" > ".join(names), start=start, hops=tuple(hops))

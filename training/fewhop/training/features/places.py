"""Where features can be measured: the routes from a task's rows, and the sources at their ends."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, permutations
from math import prod

from fewhop.core.encoders.temporal.features.definitions import Side, Source, Step
from fewhop.core.schema.graph import GraphSchema
from fewhop.core.schema.tables import Link

FEW, SEVERAL = 8, 16
"""The other ends of a FEW rows are followed, and the least and the most are among SEVERAL."""
_SHARED = 3
"""Peers are sought on what so many of the latest rows link to."""
_Path = tuple[Link, ...]


@dataclass(frozen=True)
class Place:
    """The anchors of a route, or the rows of a source that lead to them."""

    name: str
    """The part of a feature's name before its colon."""
    table: str
    """The table whose rows are measured."""
    distance: int
    """The further away a place is, the less likely is it to matter."""
    route: tuple[Step, ...] = ()
    source: Source | None = None
    pair: tuple[str, ...] = ()
    side: Side = "row"

    @property
    def most_anchors(self) -> int:
        """At most so many rows lie at the end of its route."""
        return prod(step.latest or 1 for step in self.route)


class Places:
    """Lists the places of one task."""

    def __init__(self, schema: GraphSchema) -> None:
        self._schema, self._task = schema, schema.task()
        self._links = [*schema.links, *([] if self._task.query else [schema.label_link()])]

    @cached_property
    def all(self) -> list[Place]:
        """Every place, the nearest first."""
        found = list(self._of_items()) if self._task.kind == "ranking" else []
        for anchors in self._routes(Place("", self._task.table, 0)):
            found += [anchors, *self._sources(anchors), *self._pairs(anchors)]
        for name in [*self._schema.tables, *([] if self._task.query else [self._task.name])]:
            if self._task.timed and self.has_times(name):
                found.append(Place(f"all {name}", name, 2, source=Source(name)))
        return sorted(found, key=lambda place: place.distance)

    def has_times(self, table: str) -> bool:
        """Say whether windows mean anything for the rows of a table."""
        is_labels = table == self._task.name
        return self._task.timed and (is_labels or self._schema.tables[table].has_times)

    def links_out_of(self, table: str) -> list[Link]:
        """Return the links that the rows of a table have."""
        return [link for link in self._links if link.child == table]

    def _into(self, table: str) -> list[Link]:
        return [link for link in self._links if link.parent == table]

    def _of_items(self) -> Iterator[Place]:
        """Yield the places of a ranking's item, and those of the row and the item together.

        Each is measured for every candidate, so only those that lead to a single row are tried.
        """
        for anchors in self._routes(Place("item", self._schema.item_table().name, 0)):
            if anchors.most_anchors == 1 and len(anchors.route) <= 1:
                yield from (replace(at, side="item") for at in (anchors, *self._sources(anchors)))
                if not any(step.latest for step in anchors.route):
                    yield from self._with_row(anchors)

    def _with_row(self, anchors: Place) -> Iterator[Place]:
        """Yield the sources whose rows lead both to the task's row and to these anchors."""
        for one in self._paths_into(self._task.table):
            others = [path for path in self._paths_into(anchors.table) if _fit(one, path)]
            for other in others:
                source = Source(one[0].child, (_link_names(one), _link_names(other)))
                rows = source.table
                if len(others) > 1 or len(self._paths_between(rows, self._task.table)) > 1:
                    rows += f" by ({_columns(one)}, {_columns(other)})"
                name, route = f"(row, {anchors.name}) > {rows}", anchors.route
                yield Place(name, source.table, anchors.distance, route, source, side="both")

    def _routes(self, own: Place) -> Iterator[Place]:
        yield own
        for link in self._into(own.table):
            yield from self._events(own, link)
        for link in self.links_out_of(own.table):
            yield (linked := self._followed(own, link))
            yield from (self._followed(linked, each) for each in self.links_out_of(linked.table))
            for back in self._into(linked.table):
                latest = self._latest(linked, back, 1)
                yield from (latest, self._latest(linked, back, SEVERAL))
                if (
                    back.child != own.table
                ):  # The task's row has the same links, and they tell more.
                    yield from (self._followed(latest, each) for each in self._others(back))

    def _events(self, own: Place, link: Link) -> Iterator[Place]:
        """Yield the latest rows that link to the task's row, their other ends, and its peers."""
        latest = self._latest(own, link, 1)
        yield from (latest, self._latest(own, link, SEVERAL))
        for other in self._others(link):
            yield self._followed(latest, other)
            yield self._followed(self._latest(own, link, FEW), other)
            shared = self._followed(self._latest(own, link, _SHARED), other)
            yield self._followed(self._latest(shared, other, FEW), link)

    def _others(self, link: Link) -> list[Link]:
        return [each for each in self.links_out_of(link.child) if each != link]

    def _followed(self, place: Place, link: Link) -> Place:
        name, route = _joined(place.name, link.column), (*place.route, Step(link=link.name))
        return Place(name, link.parent, place.distance + 1, route)

    def _latest(self, place: Place, link: Link, count: int) -> Place:
        rows = self._rows_name(place, (link,))
        name = _joined(place.name, f"latest {count} {rows}" if count > 1 else f"latest {rows}")
        route = *place.route, Step(link=link.name, latest=count)
        return Place(name, link.child, place.distance + 1 + _is_crossed(place, link), route)

    def _paths_into(self, table: str) -> list[_Path]:
        """Return the paths of one link or two that lead to a table."""
        direct = self._into(table)
        longer = [(first, last) for last in direct for first in self._into(last.child)]
        # A label with no time would be counted in the features of its own row.
        allowed = [path for path in longer if self._task.timed or path[0].child != self._task.name]
        return [*((link,) for link in direct), *allowed]

    def _sources(self, anchors: Place) -> Iterator[Place]:
        is_own_rows = len(anchors.route) == 1 and anchors.route[0].latest > 1
        for path in () if is_own_rows else self._paths_into(anchors.table):
            if len(path) == 2 and anchors.most_anchors > 1:
                continue
            name = _joined(anchors.name, self._rows_name(anchors, path))
            distance = anchors.distance + 1 + _is_crossed(anchors, path[-1])
            source = Source(path[0].child, (_link_names(path),))
            yield Place(name, source.table, distance, anchors.route, source)

    def _pairs(self, anchors: Place) -> Iterator[Place]:
        if len(anchors.route) > 1 or anchors.most_anchors > 1:
            return
        for first, second in combinations(self.links_out_of(anchors.table), 2):
            paths = dict.fromkeys(self._paths_into(first.parent) + self._paths_into(second.parent))
            for one, other in permutations(paths, 2):
                fits = one[-1].parent == first.parent and other[-1].parent == second.parent
                if not (fits and _fit(one, other)):
                    continue
                source = Source(one[0].child, (_link_names(one), _link_names(other)))
                rows, is_same = source.table, (one[-1], other[-1]) == (first, second)
                if not is_same or len(self._paths_from(source.table, first)) > 1:
                    rows += f" by ({_columns(one)}, {_columns(other)})"
                name = _joined(anchors.name, f"({first.column}, {second.column}) > {rows}")
                distance = anchors.distance + (2 if is_same else 3)
                pair = first.name, second.name
                yield Place(name, source.table, distance, anchors.route, source, pair)

    def _paths_from(self, table: str, last: Link) -> list[_Path]:
        return [path for path in self._paths_between(table, last.parent) if path[-1] == last]

    def _paths_between(self, table: str, goal: str) -> list[_Path]:
        return [path for path in self._paths_into(goal) if path[0].child == table]

    def _rows_name(self, anchors: Place, path: _Path) -> str:
        """Name rows by their table alone where the way that they lead back goes without saying."""
        table = path[0].child
        rivals = self._paths_between(table, anchors.table)
        shortest = [each for each in rivals if len(each) == min(map(len, rivals))]
        way_back = [each for each in shortest if not _is_crossed(anchors, each[-1])]
        is_plain = [path] in (shortest, way_back if len(anchors.route) == 1 else None)
        return table if is_plain else f"{table}.{_columns(path)}"


def _fit(one: _Path, other: _Path) -> bool:
    """Say whether two paths can be those of one source."""
    vias = {path[0] for path in (one, other) if len(path) == 2}
    return one != other and one[0].child == other[0].child and len(vias) <= 1


def _is_crossed(anchors: Place, link: Link) -> bool:
    """Say whether a route came by another link of the same table, as to an origin by `dest`."""
    came_by = anchors.route[-1].link if anchors.route and not anchors.route[-1].latest else ""
    return came_by != link.name and came_by.startswith(f"{link.child}.")


def _link_names(path: _Path) -> tuple[str, ...]:
    return tuple(link.name for link in path)


def _columns(path: _Path) -> str:
    return ".".join(link.column for link in path)


def _joined(before: str, step: str) -> str:
    return f"{before} > {step}" if before else step

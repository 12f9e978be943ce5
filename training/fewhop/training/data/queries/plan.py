"""Fits a query to a graph's tables: the paths of its events, their columns, and its kind."""

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fewhop.core.errors import FewhopError, listed, quoted
from fewhop.core.schema.label_query import LabelQuery
from fewhop.core.schema.names import is_among
from fewhop.core.schema.tables import TableSchema
from fewhop.core.schema.task import TaskKindName
from fewhop.training.data.queries.cells import no_cells
from fewhop.training.data.queries.expressions import ColumnName, Expression, Rows, Sandbox

Tables = Mapping[str, TableSchema]
_NUMBER_TYPES = "INT", "INTEGER", "FLOAT", "DOUBLE", "DECIMAL"


class Source(NamedTuple):
    """A table whose columns an event has: its own, or one that it reaches by links."""

    table: TableSchema
    child: int | None = None
    """The position, among the sources, of the one that links to it."""
    link: str = ""


@dataclass(frozen=True)
class EventPath:
    """One table of events, with the tables that it is joined to."""

    sources: tuple[Source, ...]
    """The events, the tables on the way to the task's table and that table, and then the others."""
    entity: int
    """The position of the task's table among them."""
    columns: Mapping[ColumnName, tuple[int, str]]
    """For each name in an expression, the position of its source and its column there."""

    @property
    def events(self) -> TableSchema:
        return self.sources[0].table

    def no_rows(self) -> Rows:
        """Return no events, with the columns' types."""
        columns = {
            name: no_cells(self.sources[source].table, column)
            for name, (source, column) in self.columns.items()
        }
        return Rows(np.empty(0, np.int64), columns)


@dataclass(frozen=True)
class QueryPlan:
    """A query whose expressions have been checked against the tables."""

    paths: tuple[EventPath, ...]
    where: Expression | None
    target: Expression | None
    """A ranking has none."""
    target_type: str
    """The target's type in DuckDB."""

    @property
    def gives_text(self) -> bool:
        return self.target_type == "VARCHAR"

    @property
    def gives_booleans(self) -> bool:
        return self.target_type == "BOOLEAN"

    @property
    def kind(self) -> TaskKindName:
        """The kind of task that the target's type gives."""
        if self.target is None:
            return "ranking"
        return "classification" if self.gives_text or self.gives_booleans else "regression"


def find_path(tables: Tables, given: str, goal: str) -> tuple[str, ...]:
    """Return a table of events and the links that lead from it to the table `goal`.

    `given` is all of that, joined by dots. Or it is a table, and its shortest path is meant.
    """
    name = max((each for each in tables if f"{given}.".startswith(f"{each}.")), key=len, default="")
    if not name:
        raise FewhopError(
            f"events: there is no table {quoted(given.split('.')[0])}. Choose from: "
            f"{listed(tables)}."
        )
    if tables[name].time is None:
        raise FewhopError(
            f"events: the rows of {name} have no time. Name its column with time, under "
            f"[tables.{name}]."
        )
    if given == name:
        return _shortest_path(tables, name, goal)
    path, table = [name], tables[name]
    for step in given.removeprefix(f"{name}.").split("."):
        if (link := _spelt(step, list(table.links))) is None:
            raise FewhopError(
                f"events: {table.name} has no link {quoted(step)}. Its links are: "
                f"{listed(table.links) or 'none'}."
            )
        path.append(link)
        table = tables[table.links[link]]
    if table.name != goal:
        raise FewhopError(
            f"events: {quoted(given)} leads to {table.name}, but the task's table is {goal}. Name "
            "each link on the way."
        )
    return tuple(path)


def find_item_link(tables: Tables, given: str, paths: Sequence[tuple[str, ...]]) -> str:
    """Return the link by which a ranking's events name their items. `paths` are the events'."""
    if len(paths) > 1:
        raise FewhopError(
            "events: a ranking takes one path. Join the events into one table, such as with a "
            "query, or make a task of each."
        )
    name, first_link, *others = paths[0]
    if len(others) > 1:
        raise FewhopError(
            f"events: a ranking's events reach its table by one link or two, and these take "
            f"{len(others) + 1}. Give {name} a link that leads further, such as with a query."
        )
    links = [each for each in tables[name].links if each != first_link]
    if (link := _spelt(given.removeprefix(f"{name}."), links)) is None:
        remedy = f"Choose from: {listed(links)}."
        if not links:
            remedy = f"Name the column of items in links, under [tables.{name}]."
        raise FewhopError(
            f"rank: {quoted(given)} is no link by which {name} could name an item. {remedy}"
        )
    return link


def plan_query(sandbox: Sandbox, tables: Tables, query: LabelQuery) -> QueryPlan:
    """Check a query's expressions, and find their columns. An error begins with the key."""
    where = None if query.where is None else sandbox.parse("where", query.where)
    target = None if query.target is None else sandbox.parse("target", query.target)
    expressions = [each for each in (where, target) if each]
    paths = tuple(_plan_path(tables, path, expressions) for path in query.events)
    for expression in expressions:
        for name in expression.columns:
            lacking = [path for path in paths if name not in path.columns]
            # A name after its table may be that of one of several tables of events.
            if lacking and (len(name) == 1 or len(lacking) == len(paths)):
                raise _no_column(expression.key, name, lacking[0], len(lacking) < len(paths))
    for path in paths if where else ():
        assert where
        sandbox.matching(where, path.no_rows())
    if target is None:
        return QueryPlan(paths, where, target, target_type="")
    target_type = sandbox.type_of(target, [path.no_rows() for path in paths])
    plan = QueryPlan(paths, where, target, target_type)
    if plan.kind == "regression" and not target_type.split("(")[0].endswith(_NUMBER_TYPES):
        raise FewhopError(
            f"target: its type is {target_type}, but a label is a boolean, a number or a text. "
            "Convert it, as epoch() does a time or an interval."
        )
    return plan


def _shortest_path(tables: Tables, start: str, goal: str) -> tuple[str, ...]:
    reached: dict[str, list[tuple[str, ...]]] = {start: [(start,)]}
    for _ in tables:
        further: dict[str, list[tuple[str, ...]]] = {}
        for name, paths in reached.items():
            for link, parent in tables[name].links.items():
                # A few paths are enough to show that there is a choice.
                further.setdefault(parent, []).extend((*path, link) for path in paths[:4])
        reached = further
        if len(reached.get(goal, ())) == 1:
            return reached[goal][0]
        if goal in reached:
            choices = listed(quoted(".".join(path)) for path in reached[goal])
            raise FewhopError(
                f"events: {start} reaches {goal} in several ways. Name one, or a list: {choices}."
            )
    raise FewhopError(
        f"events: no links lead from {start} to {goal}. Name a table whose rows link to {goal}, "
        "or to rows that do."
    )


def _sources(tables: Tables, path: tuple[str, ...]) -> list[Source]:
    """Return the tables of a path, and then the others that its events link to."""
    sources = [Source(tables[path[0]])]
    for child, link in enumerate(path[1:]):
        sources.append(Source(tables[sources[child].table.links[link]], child, link))
    others = (item for item in sources[0].table.links.items() if item[0] != path[1])
    return sources + [Source(tables[parent], 0, link) for link, parent in others]


def _plan_path(tables: Tables, path: tuple[str, ...], expressions: list[Expression]) -> EventPath:
    sources, columns = _sources(tables, path), {}
    for expression in expressions:
        for name in expression.columns:
            if found := _find_column(sources, expression.key, name):
                columns[name] = found
    return EventPath(tuple(sources), entity=len(path) - 1, columns=columns)


def _find_column(sources: Sequence[Source], key: str, name: ColumnName) -> tuple[int, str] | None:
    """Return the position of a column's source and its own name. The events' columns come first."""
    *prefix, wanted = name
    found = [
        (position, column)
        for position, source in enumerate(sources)
        if not prefix or is_among(".".join(prefix), (source.table.name, source.link))
        if (column := _spelt(wanted, _columns(source.table)))
    ]
    if len(found) > 1 and found[0][0] != 0:
        choices = (f"{sources[position].link}.{column}" for position, column in found)
        raise FewhopError(
            f"{key}: the column {quoted('.'.join(name))} is in several linked rows. Name it after "
            f"its link: {listed(choices)}."
        )
    return found[0] if found else None


def _columns(table: TableSchema) -> list[str]:
    named = (table.id, table.time, *table.links, *table.features.fields)
    return list(dict.fromkeys(filter(None, named)))


def _spelt(wanted: str, names: list[str]) -> str | None:
    """Return the name that is meant: as it is written, or else but for case and punctuation."""
    if wanted in names:
        return wanted
    return next((name for name in names if is_among(wanted, (name,))), None)


def _no_column(key: str, name: ColumnName, path: EventPath, others_have_it: bool) -> FewhopError:
    problem = f"{key}: {path.events.name} has no column {quoted('.'.join(name))}."
    if others_have_it:
        return FewhopError(
            f"{problem} To read it as null there, name it after its table, as TABLE.{name[-1]}."
        )
    for source in path.sources:
        if is_among(name[-1], source.table.ignored):
            table = source.table.name
            return FewhopError(
                f"{key}: the column {quoted(name[-1])} of {table} is left out of the graph. Take "
                f"it out of ignore, or name it in categories or text, under [tables.{table}]."
            )
    own = _columns(path.events)
    linked = [
        f"{each.link}.{column}" for each in path.sources[1:] for column in _columns(each.table)
    ]
    if near := difflib.get_close_matches(".".join(name), own + linked, 1):
        return FewhopError(f"{problem} Is it meant to be {near[0]}?")
    return FewhopError(f"{problem} It has: {listed(own, 30)}. A text goes in 'single quotes'.")

"""The shape of a whole graph, whichever layout stores it: tables, links and tasks."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from fewhop.core.errors import FewhopError, listed, option, quoted
from fewhop.core.schema.columns import Column, FeatureSchema
from fewhop.core.schema.tables import Link, PlainTable, TableSchema
from fewhop.core.schema.task import Task, TaskKindName

NODES, EDGES = "nodes", "edges"
"""A plain graph has these two tables."""
SOURCE, TARGET = "source", "target"
"""An edge has these two links."""


@dataclass(frozen=True, eq=False)
class GraphSchema:
    """A graph's tables and tasks, each by its name. It is never stored as it is."""

    tables: Mapping[str, TableSchema]
    tasks: Mapping[str, Task]
    plain: bool = False
    """Whether its users speak of nodes and edges. Otherwise they speak of tables and rows."""
    unfilled: tuple[str, ...] = ()
    """The tables, tasks and `table.column`s that an import has added, and not yet filled."""
    chosen_from: "GraphSchema | None" = None
    """The schema with all tasks, where this is one that `for_task` gave."""

    @classmethod
    def of_plain_graph(cls, features: FeatureSchema, kind: TaskKindName) -> "GraphSchema":
        """Describe a plain graph as a table of nodes, a table of edges and one task."""
        nodes = PlainTable(
            name=NODES,
            id="id",
            features=features,
            ignored=features.ignored,
            allowed=features.allowed,
        )
        on_edges = FeatureSchema(columns=tuple(Column(name=name) for name in features.edge_columns))
        edges = PlainTable(name=EDGES, links={SOURCE: NODES, TARGET: NODES}, features=on_edges)
        task = Task(
            name="label",
            kind=kind,
            table=NODES,
            label_rows=PlainTable(name="label", links={"id": NODES}),
            label="label",
            in_table=True,
        )
        return cls(tables={NODES: nodes, EDGES: edges}, tasks={task.name: task}, plain=True)

    def task(self, name: str | None = None) -> Task:
        """Return the task of this name, which may be left out where there is only one."""
        if name is None and len(self.tasks) == 1:
            return next(iter(self.tasks.values()))
        if name is None or name not in self.tasks:
            raise FewhopError(f"{option('task')} must be one of: {listed(self.tasks)}.")
        return self.tasks[name]

    def for_task(self, name: str | None) -> "GraphSchema":
        """Return the schema that has the same tables, and only this one of the graph's tasks."""
        chosen = self.task() if name is None else self.whole.task(name)
        return self.whole._of_each_task[chosen.name]

    @cached_property
    def _of_each_task(self) -> Mapping[str, "GraphSchema"]:
        if len(self.tasks) == 1:
            return dict.fromkeys(self.tasks, self)
        return {
            name: replace(self, tasks={name: task}, chosen_from=self)
            for name, task in self.tasks.items()
        }

    @property
    def whole(self) -> "GraphSchema":
        """The schema with all of the graph's tasks, whichever has been chosen."""
        return self.chosen_from or self

    @property
    def timed(self) -> bool:
        """Whether examples have times, and so rows have versions. A graph's tasks agree on it."""
        return any(task.timed for task in self.tasks.values())

    def entity_table(self, task: str | None = None) -> TableSchema:
        """Return the table whose rows a task predicts for. It needs no name if all have one."""
        return self._only_entity_table if task is None else self.tables[self.task(task).table]

    @cached_property
    def _only_entity_table(self) -> TableSchema:
        """Each request asks for this, so it is looked up once."""
        names = {task.table for task in self.tasks.values()}
        return self.tables[names.pop() if len(names) == 1 else self.task().table]

    def table_with_ids(self, name: str | None) -> TableSchema:
        """Return the table in which a user looks an id up.

        By default it is the entity table of the first task, so that a new task changes no lookup.
        """
        if name is None:
            return self.entity_table(next(iter(self.tasks), None))
        if self.plain:
            raise FewhopError(f"{option('table')}: this graph has no tables. Leave it out.")
        choices = [table.name for table in self.tables.values() if table.id]
        if name not in choices:
            problem = "{} has no ids" if name in self.writable else "there is no table {}"
            raise FewhopError(
                f"{option('table')}: {problem.format(quoted(name))}. "
                f"Choose from: {listed(choices)}."
            )
        return self.tables[name]

    def id_table(self, name: str | None) -> TableSchema:
        """Return the table whose ids stand under `name` in a change.

        Under a task's name, and under none, they are those of the entity table.
        """
        return self.tables[name] if name and name in self.tables else self.entity_table(name)

    def item_table(self) -> TableSchema:
        """Return the table whose rows its task ranks. Raises KeyError if that is no ranking."""
        query = self.task().query
        if query is None or query.rank is None:
            raise KeyError("the task is no ranking")
        return self.tables[self.tables[query.events[0][0]].links[query.rank]]

    def size_in_words(self, nodes: int, edges: int) -> str:
        """Spell a graph's size in the words that its users have."""
        if self.plain:
            return f"{nodes:,} nodes, {edges:,} edges"
        return f"{nodes:,} rows, {edges:,} links"

    @cached_property
    def writable(self) -> Mapping[str, TableSchema]:
        """The columns of the rows that a change may send under each name: a table's or a task's.

        A task whose labels follow from a query takes none.
        """
        labels = {name: task.label_rows for name, task in self.tasks.items() if not task.query}
        return {**self.tables, **labels}

    @cached_property
    def links(self) -> tuple[Link, ...]:
        """The links between the tables, in the order of the tables and of their columns."""
        return tuple(
            Link(table.name, column, parent)
            for table in self.tables.values()
            for column, parent in table.links.items()
        )

    def label_link(self, task: str | None = None) -> Link:
        """Return the link from a task's labels to the rows that they label. `links` lacks it."""
        found = self.task(task)
        (column,) = found.label_rows.links
        return Link(found.name, column, found.table)

    def links_along(self, path: tuple[str, ...]) -> list[Link]:
        """Return the links of a query's path, which is a table and then each link's column."""
        (table, *columns), links = path, []
        for column in columns:
            links.append(Link(table, column, self.tables[table].links[column]))
            table = links[-1].parent
        return links

    def links_into(self, table: str) -> list[Link]:
        """Return the links that name rows of `table`."""
        return [link for link in self.links if link.parent == table]

    def links_out_of(self, table: str) -> list[Link]:
        """Return the links that the rows of `table` have."""
        return [link for link in self.links if link.child == table]

"""Adds tables, links, columns and tasks to linked tables, whose rows stay as they are.

A growth is one entry of a store's log, so every replica grows at the same graph version, and the
changes around it apply as they always did. It has no rows. An import sends those as changes after
it, and until a last entry says that they are all there, the schema lists the additions as unfilled.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Self

from pydantic import BaseModel, ConfigDict

from fewhop.core.errors import FewhopError, quoted
from fewhop.core.graph.layouts import TableSnapshot, TableView
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.graph.temporal.reshaping import rows_of_tables, under_grown_schema
from fewhop.core.graph.temporal.stored_schema import StoredSchema, StoredTask
from fewhop.core.graph.temporal.tables import Tables
from fewhop.core.graph.view import GraphView
from fewhop.core.schema.columns import Column, FeatureSchema
from fewhop.core.schema.graph import GraphSchema
from fewhop.core.schema.tables import TableSchema
from fewhop.core.schema.task import check_times_agree
from fewhop.core.schema.vocabulary import Vocabulary, alias


class Growth(BaseModel):
    """What a schema gains. It names no value of any row, so an erasure finds nothing in it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    tables: tuple[TableSchema, ...] = ()
    """The new tables, and after them the table of each new task's labels."""
    tasks: dict[str, StoredTask] = {}
    extensions: tuple[TableSchema, ...] = ()
    """For each stored table that gains any: its name, and just what is new."""
    filled: tuple[str, ...] = ()
    """These earlier additions now have their rows."""

    @classmethod
    def between(cls, live: GraphSchema, data: GraphSchema) -> Self:
        """Return all that `data` has and `live` lacks."""
        tables = [
            table.model_copy(update={"is_added": True, "features": _no_words(table.features)})
            for name, table in data.tables.items()
            if name not in live.tables
        ]
        tasks = [task for name, task in data.tasks.items() if name not in live.tasks]
        shared = [name for name in data.tables if name in live.tables]
        extensions = [_extension(live.tables[name], data.tables[name]) for name in shared]
        labelled = {task.table for task in tasks if task.in_table}  # Those ignore their columns.
        return cls(
            tables=(*tables, *(task.label_rows for task in tasks)),
            tasks={task.name: StoredTask.of(task) for task in tasks},
            extensions=tuple(
                each
                for each in extensions
                if each.links or each.features.columns or (each.ignored and each.name in labelled)
            ),
        )

    @property
    def new_tables(self) -> list[str]:
        """The names of the tables that it adds."""
        return [table.name for table in self.tables if table.name not in self.tasks]

    @property
    def new_links(self) -> list[str]:
        """The links that it adds to stored tables, each as `table.column`."""
        return [f"{table.name}.{column}" for table in self.extensions for column in table.links]

    @property
    def new_columns(self) -> list[str]:
        """The feature columns that it adds to stored tables, each as `table.column`."""
        return [f"{each.name}.{name}" for each in self.extensions for name in each.features.fields]

    @property
    def names(self) -> list[str]:
        """The names of all that it adds, as `GraphSchema.unfilled` has them."""
        return [*self.new_tables, *self.new_links, *self.new_columns, *self.tasks]

    def check(self, view: GraphView) -> None:
        """Raise what `applied` would, without touching a row."""
        self._grown(view.as_layout(TableView).storage.schema)

    def applied(self, view: GraphView) -> GraphView:
        """Return `view` as this growth leaves it, at the same graph version."""
        linked = view.as_layout(TableView)
        schema = self._grown(linked.storage.schema)
        return replace(linked, storage=under_grown_schema(linked.storage, schema))

    def _grown(self, schema: StoredSchema) -> StoredSchema:
        """Return the schema with the additions after its own. Raises if any name is taken."""
        tables = {table.name: table for table in schema.tables}
        _check_free((table.name for table in self.tables), tables, "The graph", "a table or task")
        tables |= {table.name: table for table in self.tables}
        for extension in self.extensions:
            tables[extension.name] = _extended(tables[extension.name], extension)
        unfilled = [name for name in (*schema.unfilled, *self.names) if name not in self.filled]
        grown = schema.replaced(
            tables=tuple(tables.values()), tasks=schema.tasks | self.tasks, unfilled=tuple(unfilled)
        )
        check_times_agree(grown.graph.whole.tasks.values())
        return grown


def are_one_graph(first: Snapshot, second: Snapshot) -> bool:
    """Say whether two snapshots have the same rows, and the same labels for the tasks of both."""
    ours, theirs = first.schema.whole.tasks, second.schema.whole.tasks
    if list(ours) == list(theirs) or not (
        isinstance(first, TableSnapshot) and isinstance(second, TableSnapshot)
    ):
        return first.fingerprint == second.fingerprint
    shared = [name for name in ours if name in theirs]
    return _with_only(first, shared).fingerprint() == _with_only(second, shared).fingerprint()


def with_tasks_of(snapshot: Snapshot, other: Snapshot) -> Snapshot:
    """Return `snapshot` with the tasks that only `other` has, and their labels and splits.

    The two must be `are_one_graph`. It is the same object if `other` has no such task.
    """
    names = [name for name in other.schema.whole.tasks if name not in snapshot.schema.whole.tasks]
    if not names:
        return snapshot
    assert isinstance(snapshot, TableSnapshot)
    assert isinstance(other, TableSnapshot)
    growth = Growth.between(snapshot.schema.whole, other.schema.whole)
    schema = growth.model_copy(update={"filled": tuple(names)})._grown(snapshot.storage.schema)
    parts = snapshot.storage.segments[0].content, rows_of_tables(other.storage, names, schema)
    return TableSnapshot(Tables.of(schema, parts), snapshot.version, snapshot.erased)


def _with_only(snapshot: TableSnapshot, tasks: list[str]) -> Tables:
    """Return the tables as a reader would have laid them out with just these tasks."""
    old = snapshot.storage.schema
    names = [*old.graph.tables, *tasks]
    schema = StoredSchema(
        tables=tuple(old.tables[old.numbers[name]] for name in names),
        tasks={name: old.tasks[name] for name in tasks},
        forgotten=old.forgotten,
    )
    return Tables.of(schema, [rows_of_tables(snapshot.storage, names, schema)])


def _extension(live: TableSchema, data: TableSchema) -> TableSchema:
    """Return a table of the links and the columns that only `data` has."""
    links = {column: parent for column, parent in data.links.items() if column not in live.links}
    names = [name for name in data.features.fields if name not in live.features.fields]
    features = FeatureSchema(
        columns=tuple(each for each in data.features.columns if (each.group or each.name) in names),
        flags=tuple(name for name in data.features.flags if name in names),
    )
    return TableSchema(
        name=live.name,
        links=links,
        features=_no_words(features),
        ignored=tuple(name for name in data.ignored if name not in live.given_names()),
        allowed=tuple(name for name in data.allowed if name not in live.allowed),
    )


def _extended(table: TableSchema, extension: TableSchema) -> TableSchema:
    """Return a stored table with the links and the columns of `extension` after its own."""
    own, new = table.features, extension.features
    names = [*extension.links, *new.fields]
    taken = {table.id, table.time, table.clock, table.updated, table.arrived, *table.id_parts}
    taken.update(table.links, own.fields, own.positions)
    _check_free([*names, *new.positions], taken, f"tables.{table.name}: the table", "a column")
    update = {
        "links": table.links | extension.links,
        "features": own.replaced(columns=own.columns + new.columns, flags=own.flags + new.flags),
        "added": added_names(table, names, extension.links),
        "ignored": tuple(name for name in table.ignored if name not in names) + extension.ignored,
        "allowed": table.allowed + extension.allowed,
    }
    return table.model_copy(update=update)


def added_names(table: TableSchema, names: Iterable[str], links: Iterable[str]) -> tuple[str, ...]:
    """Return a table's `added` once it has gained `names`, of which some are `links`.

    A column of a table that has ids need not be noted, since it is in no key.
    """
    return (*table.added, *(links if table.id else names))


def _no_words(features: FeatureSchema) -> FeatureSchema:
    """Return the same columns without categories and members of sets, which the rows will bring."""

    def columns() -> Iterator[Column]:
        for field in features.fields.values():
            if field.kind.has_members:  # A set needs one column, to tell whether it is missing.
                yield Column.part(field.name, field.first.kind, alias("no member"))
            elif field.kind.has_categories:
                yield field.first.model_copy(update={"categories": Vocabulary()})
            else:
                yield from (features.columns[position] for position in field.positions.tolist())

    return features.replaced(columns=tuple(columns()))


def _check_free(names: Iterable[str], taken: Iterable[str | None], owner: str, what: str) -> None:
    if clashes := sorted(set(names).intersection(taken)):
        raise FewhopError(
            f"{owner} already has {what} named {quoted(clashes[0])}, which cannot become another. "
            "Give the new one another name, or train into a new folder.",
            "conflict",
        )

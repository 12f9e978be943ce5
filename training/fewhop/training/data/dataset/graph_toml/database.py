"""Reads what the `from` keys of a graph.toml name, all as of one moment."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

from fewhop.training.data.dataset.graph_toml.spec import GraphSpec, SourceSpec, naming_key
from fewhop.training.data.sources.databases.base import Database
from fewhop.training.data.sources.databases.opening import open_database
from fewhop.training.data.sources.files import Named, translated


@contextmanager
def with_database_rows(spec: GraphSpec, tasks: Sequence[str]) -> Iterator[GraphSpec]:
    """Yield `spec` with a frame as the `file` of each table, and of each of `tasks`, with a `from`.

    The database's transaction is over by then, so it does not last while the graph is built.
    """
    sections: dict[str, SourceSpec] = {f"tables.{name}": each for name, each in spec.tables.items()}
    sections |= {f"tasks.{name}": spec.tasks[name] for name in tasks}
    sources = {place: each.from_ for place, each in sections.items() if each.from_}
    if not sources:
        yield spec
        return
    with ExitStack() as stack:
        with naming_key("database"), translated("The database"):
            database = stack.enter_context(open_database(spec.database))
            database.tables()
        for place, source in sources.items():  # A mistake in the last should not cost a wait.
            with naming_key(f"{place}.from"):
                database.check(source)
        rows = {}
        for place, source in sources.items():
            with naming_key(f"{place}.from"), translated("It"):
                rows[place] = Named(_name(database, place, source), database.read(source))
        database.end_transaction()

        def filled(group: str, of_group: Mapping[str, SourceSpec]) -> dict[str, SourceSpec]:
            return {
                name: each.model_copy(update={"file": rows.get(f"{group}.{name}", each.file)})
                for name, each in of_group.items()
            }

        tables, all_tasks = filled("tables", spec.tables), filled("tasks", spec.tasks)
        yield spec.model_copy(update={"tables": tables, "tasks": all_tasks})


def _name(database: Database, place: str, source: str) -> str:
    """Return what messages call a source, where they would name a file."""
    table = database.find(source)
    return table.name if table else f"the query of {place}"

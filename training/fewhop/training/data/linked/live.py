"""Fits a graph.toml to the live graph that its tables are to be imported into."""

from fewhop.core.errors import FewhopError, listed, quoted
from fewhop.core.graph.temporal.stored_schema import StoredSchema
from fewhop.training.data.linked.spec import GraphSpec
from fewhop.training.data.tables.table import key


def fitted(
    spec: GraphSpec, task: str | None, live: StoredSchema, merging: bool
) -> tuple[GraphSpec, list[str]]:
    """With its tables and links in the live graph's order, and the task to read. A merge may have
    none."""
    name = live.tables[-1].name
    if task not in (None, name):
        raise FewhopError(f"--task: the live graph's task is {quoted(name)}. Leave it out.")
    if name not in spec.tasks and not merging:
        raise FewhopError(f"tasks: the live graph's task is {quoted(name)}. Add [tasks.{name}].")
    for unknown in (each for each in spec.tables if each not in live.numbers):
        raise FewhopError(
            f"tables.{unknown}: the live graph has no such table. Choose from "
            f"{listed(table.name for table in live.tables[:-1])}, or train into a new folder."
        )
    tables = {}
    for table in (each for each in live.tables[:-1] if each.name in spec.tables):
        given, order = spec.tables[table.name], {key(c): at for at, c in enumerate(table.links)}
        links = sorted(given.links.items(), key=lambda link: order.get(key(link[0]), -1))
        row_id = (given.id or table.id) if given.file is None else given.id
        tables[table.name] = given.model_copy(update={"links": dict(links), "id": row_id})
    return spec.model_copy(update={"tables": tables}), [name] if name in spec.tasks else []

"""Fits a graph.toml to the live graph that its tables are to be imported into."""

from fewhop.core.errors import FewhopError, listed, option, quoted
from fewhop.core.schema.graph import GraphSchema
from fewhop.core.schema.tables import TableSchema
from fewhop.training.data.dataset.graph_toml.spec import GraphSpec
from fewhop.training.data.sources.table import key


def live_tasks(spec: GraphSpec, task: str | None, live: GraphSchema, merging: bool) -> list[str]:
    """Return the tasks to read: the live graph's, or in a merge perhaps none."""
    name = live.task().name
    if task not in (None, name):
        raise FewhopError(
            f"{option('task')}: the live graph's task is {quoted(name)}. Leave it out."
        )
    if name in spec.tasks:
        return [name]
    if not merging:
        raise FewhopError(f"tasks: the live graph's task is {quoted(name)}. Add [tasks.{name}].")
    return []


def in_live_order(spec: GraphSpec, live: GraphSchema) -> GraphSpec:
    """Return `spec` with its tables and links in the order that the live graph has them in."""
    for name in spec.tables:
        if name not in live.tables:
            raise FewhopError(
                f"tables.{name}: the live graph has no such table. Choose from "
                f"{listed(live.tables)}, or train into a new folder."
            )
    tables = {}
    for name, table in live.tables.items():
        if (given := spec.tables.get(name)) is None:
            continue
        order = {key(column): index for index, column in enumerate(table.links)}
        links = sorted(given.links.items(), key=lambda link: order.get(key(link[0]), -1))
        id_column = given.id if given.has_source else (given.id or table.id)
        update = {"links": dict(links), "id": id_column}
        if not given.has_source and any(name == _gives_time(each) for each in live.tables.values()):
            update["time"] = table.time  # Its stored rows give their times to those of the files.
        tables[name] = given.model_copy(update=update)
    return spec.model_copy(update={"tables": tables})


def _gives_time(table: TableSchema) -> str | None:
    """Return the name of the table from which the rows of `table` take their time."""
    return table.links[table.time_from] if table.time_from else None

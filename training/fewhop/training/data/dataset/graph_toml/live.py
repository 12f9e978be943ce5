"""Fits a graph.toml to the live graph that its tables are to be imported into."""

from fewhop.core.errors import FewhopError, listed, option, quoted
from fewhop.core.graph.growth import added_names
from fewhop.core.schema.graph import GraphSchema
from fewhop.core.schema.tables import TableSchema
from fewhop.training.data.dataset.graph_toml.spec import GraphSpec
from fewhop.training.data.dataset.leaks.checks import refuse_timeless_links
from fewhop.training.data.sources.reading import Reading
from fewhop.training.data.sources.table import key


def live_tasks(spec: GraphSpec, task: str | None, live: GraphSchema, reading: Reading) -> list[str]:
    """Return the tasks to read: first those of the live graph, in its order, and then new ones.

    One graph.toml may have the labels for several model folders, so a new task that has labels is
    read only if it is named, or if the import extends the graph.
    """
    stored = [name for name in live.tasks if name in spec.tasks]
    if not reading.merging and (absent := [name for name in live.tasks if name not in stored]):
        raise FewhopError(
            f"tasks: the live graph has the task {quoted(absent[0])}. Add [tasks.{absent[0]}]."
        )
    if task is not None:
        if task not in live.tasks:
            spec.chosen_tasks(task)
        wanted = [task] if reading.merging else [*stored, task]
        return [name for name in dict.fromkeys(wanted) if name in spec.tasks]
    new = [name for name in spec.tasks if name not in live.tasks]
    if not reading.extending and (left := [name for name in new if not spec.tasks[name].is_query]):
        reading.warn(
            f"tasks: left out {listed(map(quoted, left))}, which the live graph lacks. To add a "
            f"task that has labels, name it with {option('task')}, or add {option('extend')}."
        )
        new = [name for name in new if name not in left]
    return stored + new


def in_live_order(spec: GraphSpec, live: GraphSchema) -> GraphSpec:
    """Return `spec` with its tables and links in the live graph's order, and any new ones last."""
    tables = {}
    for name, table in live.tables.items():
        if (given := spec.tables.get(name)) is None:
            continue
        order = {key(column): index for index, column in enumerate(table.links)}
        links = sorted(given.links.items(), key=lambda link: order.get(key(link[0]), len(order)))
        id_column = given.id if given.has_source else (given.id or table.id)
        update = {"links": dict(links), "id": id_column}
        if not given.has_source and _gives_time(spec, live, name):
            update["time"] = table.time  # Its stored rows give their times to those of the files.
        tables[name] = given.model_copy(update=update)
    new = {name: table for name, table in spec.tables.items() if name not in tables}
    return spec.model_copy(update={"tables": tables | new})


def with_additions_noted(table: TableSchema, live: GraphSchema) -> TableSchema:
    """Return a table that was read, which says as the live one would what has been added to it.

    Its rows then get the keys that they have there, and releases tell what they did not train on.
    """
    stored = live.tables.get(table.name)
    if stored is None:
        return table.model_copy(update={"is_added": True})
    own = [*table.links, *table.features.fields]
    new = [name for name in own if name not in stored.links and name not in stored.features.fields]
    added = added_names(stored, new, links=[name for name in new if name in table.links])
    update = {"is_added": stored.is_added, "added": tuple(name for name in added if name in own)}
    return table.model_copy(update=update)


def refuse_timeless_additions(data: GraphSchema, spec: GraphSpec, live: GraphSchema) -> None:
    """Raise if a table gets its first links, and has no time though the graph has times."""
    checked = {
        name: table
        for name, table in data.tables.items()
        if name not in live.tables or not live.tables[name].links
    }
    never_changing = [name for name, table in spec.tables.items() if table.never_changes]
    refuse_timeless_links(GraphSchema(checked, live.tasks), never_changing)


def _gives_time(spec: GraphSpec, live: GraphSchema, name: str) -> bool:
    """Say whether the rows of some table, stored or new, take their time from those of this one."""
    stored = (table.links[table.time_from] for table in live.tables.values() if table.time_from)
    new = (
        table.links.get(table.time or "")
        for own, table in spec.tables.items()
        if own not in live.tables and not table.clock
    )
    return name in (*stored, *new)

"""Reads the tables and the labels that a graph.toml describes, and has a snapshot built of them."""

from collections.abc import Sequence

from fewhop.core.errors import FewhopError, quoted
from fewhop.core.graph.building import build_snapshot
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.schema.compound import parent_time_name
from fewhop.core.schema.graph import GraphSchema
from fewhop.core.schema.tables import TableSchema
from fewhop.training.data.columns.features import exact_numbers, gather_features, read_features
from fewhop.training.data.columns.source_table import SourceTable, check_column_options
from fewhop.training.data.dataset.graph_toml.history_columns import EMPTY_CELLS
from fewhop.training.data.dataset.graph_toml.labels import (
    TaskLabels,
    has_labels,
    read_task,
    resolve_labels,
)
from fewhop.training.data.dataset.graph_toml.links import LinkedTable, LiveRows, resolve_links
from fewhop.training.data.dataset.graph_toml.live import with_additions_noted
from fewhop.training.data.dataset.graph_toml.opening import named_columns, open_source
from fewhop.training.data.dataset.graph_toml.parent_times import take_parent_times
from fewhop.training.data.dataset.graph_toml.queries import task_of_query
from fewhop.training.data.dataset.graph_toml.row_ids import read_ids
from fewhop.training.data.dataset.graph_toml.row_times import (
    Moments,
    read_moments,
    read_own_times,
    read_row_times,
)
from fewhop.training.data.dataset.graph_toml.spec import GraphSpec, TableSpec
from fewhop.training.data.sources.files import Workspace, translated
from fewhop.training.data.sources.reading import Reading


def read_graph(spec: GraphSpec, tasks: Sequence[str], reading: Reading) -> Snapshot:
    """Return a snapshot with all the tables, and with those of `tasks` that have labels or a query.

    A query's labels are not derived here.
    """
    # The workspace is closed before a snapshot is built, which needs the memory.
    with Workspace() as workspace, translated("The tables"):
        tables, labels = _read_sources(workspace, spec, tasks, reading)
        live = LiveRows(reading.live) if reading.live and reading.merging else None
        for each in tables.values():
            if reading.live:
                each.schema = with_additions_noted(each.schema, reading.live.schema)
            resolve_links(each, tables, live, reading)
        take_parent_times(tables, live)
        found = {}
        for name in tasks:
            if spec.tasks[name].is_query:
                found[name] = task_of_query(name, spec.tasks[name], tables, reading)
            elif name in labels:
                found[name] = labels[name].task
        schema = GraphSchema({name: each.schema for name, each in tables.items()}, found)
        if found and not reading.merging:
            _warn_of_unreached(schema, reading)
        placed = {
            name: resolve_labels(
                each, schema.for_task(name), tables[each.task.table], live, reading
            )
            for name, each in labels.items()
        }
        contents = {name: each.content() for name, each in tables.items()}
    return build_snapshot(schema, contents, placed)


def _read_sources(
    workspace: Workspace, spec: GraphSpec, tasks: Sequence[str], reading: Reading
) -> tuple[dict[str, LinkedTable], dict[str, TaskLabels]]:
    """Load each table and each file of labels into the workspace, and read its own columns."""
    tables: dict[str, LinkedTable] = {}
    labels: dict[str, TaskLabels] = {}
    for name, table in spec.tables.items():
        if table.file is None:
            tables[name] = LinkedTable(TableSchema(name=name, id=table.id or "id"))
            continue
        columns = *table.id_columns, *table.links
        with open_source(f"tables.{name}", table, reading, columns, workspace) as source:
            tables[name], own_labels = _read_table(source, spec, name, tasks, reading)
        labels |= own_labels
    for name in tasks:
        task = spec.tasks[name]
        if task.file is not None:
            with open_source(f"tasks.{name}", task, reading, workspace=workspace) as source:
                if len(source) or not reading.merging:
                    labels[name] = read_task(source, spec, name, is_new=reading.is_new_task(name))
    return tables, labels


def _read_table(
    source: SourceTable, spec: GraphSpec, name: str, tasks: Sequence[str], reading: Reading
) -> tuple[LinkedTable, dict[str, TaskLabels]]:
    """Read a table, and the labels of those `tasks` that have them in its columns."""
    given = spec.tables[name]
    ids = read_ids(source, given)
    time_from = _heading(source, spec.time_from(name))
    time_name, own_times = _read_time(source, given, time_from)
    timing = read_row_times(source, given, own_times, ids)
    count = len(source)
    if not count and not reading.merging:
        reading.warn(f"tables.{name}: {source.table.name} has no rows.")

    labels = {
        task: read_task(source, spec, task, is_new=reading.is_new_task(task))
        for task in tasks
        if task in spec.tasks_inside(name)
        and (not reading.merging or has_labels(source, spec, task))
    }
    links = _find_links(source, given)
    _leave_out_columns(source, spec, name, reading)

    encoded = list(read_features(source))
    headings = [source.name(position) for position in named_columns(source)]
    for each in encoded:
        if headings.count(each.columns[0].group or each.columns[0].name) > 1:
            twice = quoted(each.columns[0].group or each.columns[0].name)
            raise FewhopError(f"{source.table.name} has two columns {twice}. Rename one.")
    features = gather_features([(slice(None), each) for each in encoded], count)
    if exported := source.table.exported:  # Its numbers may be 0 and 1 only by chance.
        flags = tuple(filter(features.schema.fields.__contains__, exported.feature_schema.flags))
        features = features._replace(schema=features.schema.replaced(flags=flags))

    link_names = {source.name(position): parent for position, parent in links.items()}
    named = {key: _heading(source, getattr(given, key)) for key in ("clock", "updated", "arrived")}
    id_name, id_parts = (ids.name, ids.parts) if ids else (None, ())
    used = {id_name, *id_parts, time_name, *named.values(), *link_names, *features.schema.fields}
    used.update(EMPTY_CELLS)
    schema = TableSchema(
        name=name,
        id=id_name,
        id_parts=id_parts,
        time=time_name,
        clock=named["clock"],
        time_from=time_from,
        updated=named["updated"],
        arrived=named["arrived"],
        delay=given.delay or None,
        links=link_names,
        features=features.schema,
        ignored=tuple(heading for heading in headings if heading not in used),
        allowed=given.allow,
        keep=given.keep,
        day_first=source.day_first,
        decimal=source.decimal,
        missing=given.missing or (),
    )
    table = LinkedTable(
        schema,
        source=source,
        ids=ids,
        timing=timing,
        link_ids=[source.ids(position) for position in links],
        values=features.values,
        exact=exact_numbers(encoded, features.schema),
        texts=features.texts,
    )
    return table, labels


def _heading(source: SourceTable, column: str | None) -> str | None:
    """Return a column's name as the file spells it, or None for no column."""
    return source.name(source.column(column, "time")) if column else None


def _read_time(
    source: SourceTable, given: TableSpec, time_from: str | None
) -> tuple[str | None, Moments | None]:
    """Return the name under which a table's rows have their time, and the times in its file."""
    if time_from is None:
        return _heading(source, given.time), read_own_times(source, given) if given.time else None
    name = parent_time_name(time_from)
    if (position := source.table.find(name)) is None:
        return name, None
    source.assign(position, "time")
    return name, read_moments(source, position, needed=False)


def _find_links(source: SourceTable, given: TableSpec) -> dict[int, str]:
    """Return the table that each column of links names, by the column's position."""
    links = {}
    for column, parent in given.links.items():
        position = source.column(column, f"links.{column}")
        source.assign(position, "link", f"to {parent}")
        links[position] = parent
    return links


def _leave_out_columns(source: SourceTable, spec: GraphSpec, name: str, reading: Reading) -> None:
    """Set aside the columns that must not become features, and settle the kinds of the others."""
    if reading.live and (live := reading.live.schema.tables.get(name)):
        source.reading.fields = live.features.fields
        if reading.merging:
            source.leave_out_as(live)
    check_column_options([source], source.reading)
    for column in spec.tables[name].ignore:
        source.column(column, "ignore")
    source.leave_out_ignored(spec.tables[name].ignore)
    # A new row will not come with its answers, whichever task they belong to.
    for task_name, task in spec.tasks_inside(name).items():
        columns = task.label, task.known, task.split, task.time, task.clock, task.arrived
        for column in filter(None, columns):
            if (position := source.table.find(column)) is not None:
                source.assign(position, "left out", f"it belongs to the task {task_name}")


def _warn_of_unreached(schema: GraphSchema, reading: Reading) -> None:
    """Warn of a table that no model can reach."""
    entities = list(dict.fromkeys(task.table for task in schema.tasks.values()))
    reached = set(entities)
    for _ in schema.tables:
        for link in schema.links:
            if link.child in reached or link.parent in reached:
                reached |= {link.child, link.parent}
    for name in schema.tables:
        if name not in reached:
            reading.warn(
                f"tables.{name}: no links lead from it to {' or '.join(entities)}, so no model "
                "reads it. Check its links."
            )

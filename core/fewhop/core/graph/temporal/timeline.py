"""A row of linked tables and the rows that link to it, as a model would find them at one time."""

from itertools import zip_longest

from fewhop.core.errors import FewhopError, quoted
from fewhop.core.graph.temporal.rows import LabelRow, Row, RowsAsOf, find_row, find_versions
from fewhop.core.graph.temporal.tables import Tables
from fewhop.core.schema.records import KnownLabel, LinkedRows, RowVersion, StoredRow, written_time
from fewhop.core.schema.tables import TableSchema
from fewhop.core.schema.times import NEVER, format_time


def unknown_row(table: TableSchema, row_id: str, place: str, remedy: str) -> FewhopError:
    """Return the error for an id that `table` lacks. `place` says where a request has the id."""
    return FewhopError(
        f"{place}: {table.name} has no row {quoted(row_id)}, and no row links to one. {remedy}",
        "unknown_node",
    )


def stored_row(
    tables: Tables,
    table: TableSchema,
    row_id: str,
    *,
    node: int | None,
    at: int,
    page: slice,
    version: int,
) -> StoredRow:
    """Describe a row of `table` as of a time, for a reply at this graph `version`.

    `node` is what the view finds for the id at that time.
    `page` applies to the rows of each link into it, to its versions and to its labels.
    """
    schema = tables.schema.graph
    row = None if node is None else find_row(tables, node, at) or find_row(tables, node)
    if row is None:
        raise unknown_row(table, row_id, "id", "An id in a path must be percent-encoded.")
    past = RowsAsOf(tables, at)
    # Unless a task has been chosen, the labels are those of the first that has any for this table.
    tasks = (each for each in schema.tasks.values() if each.table == table.name and not each.query)
    task = next((each.name for each in tasks), None)
    timeline = [
        LinkedRows(
            table=link.child,
            column=link.column,
            count=past.count(row.node, link),
            rows=[each.cells() for each in past.latest(row.node, link, page.stop)[page]],
        )
        for link in schema.links_into(table.name)
    ]
    # The latest label is read whichever page is asked for.
    labels = past.labels(row.node, max(page.stop, 1), task) if task else []
    num_labels = past.count(row.node, schema.label_link(task)) if task else 0
    counts = [rows.count for rows in timeline]
    versions = find_versions(tables, row.node, at, page.stop + 1) if schema.timed else []
    versions = versions if any(each.time <= at for each in versions) or versions[1:] else []
    longest = max([*counts, len(versions), num_labels])
    cells = row.cells() if row.is_known(at) else {}
    return StoredRow(
        id=row_id,
        table=table.name,
        time=written_time(row.time),
        features={name: cells.get(name) for name in table.features.fields},
        links={column: cells.get(column) for column in table.links},
        label=labels[0].label if labels else None,
        degree=sum(counts),
        timeline=timeline,
        versions=[_version(*pair) for pair in list(zip_longest(versions, versions[1:]))[page]],
        labels=[_known_label(each, timed=schema.timed) for each in labels[page]],
        next_offset=page.stop if page.start < page.stop < longest else None,
        at=format_time(at),
        graph_version=version,
    )


def _version(row: Row, before: Row | None) -> RowVersion:
    """Describe a version by how it differs from the one `before` it, if there is any."""
    since, table = written_time(row.span[0]), row.table
    if row.time == NEVER:
        return RowVersion(since=since, removed=True, changed={})
    cells, earlier = row.cells(), before.cells() if before else {}
    columns = filter(None, (table.time, *table.links, *table.features.fields))
    changed = {name: cells[name] for name in columns if cells[name] != earlier.get(name)}
    return RowVersion(since=since, removed=False, changed=changed)


def _known_label(row: LabelRow, *, timed: bool) -> KnownLabel:
    example_time = format_time(row.example_time) if timed else None
    return KnownLabel(label=row.label, time=example_time, known=written_time(row.time))

"""fewhop inspect"""

import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from fewhop.cli.data import Data, takes_data
from fewhop.cli.options import At, Json, time_of
from fewhop.core.errors import FewhopError, listed, quoted
from fewhop.core.releases.report import amount, percent

if TYPE_CHECKING:
    from fewhop.training.data.dataset.summary import GraphSummary, Span, TablesSummary, TaskSummary
    from fewhop.training.data.sources.reading import Role

log = logging.getLogger(__name__)


@takes_data
def inspect(
    data: Data,
    node: Annotated[str | None, Option(metavar="ID", help="Show this node too.")] = None,
    at: At = None,
    as_json: Json = False,
) -> None:
    """Show how the files were understood, before any time is spent training."""
    if at is not None and (node is None or data.linked() is None):
        raise FewhopError("--at is the time at which to show --node, of linked tables in --graph.")
    from fewhop.training.data.dataset.summary import summarise_graph, summarise_tables

    time = time_of(at)
    datasets = data.read_each_task()
    summary: GraphSummary | TablesSummary
    if datasets[0].snapshot.schema.plain:
        summary = summarise_graph(datasets[0], node)
        lines = _graph_lines(summary)
    else:
        summary = summarise_tables(datasets, node, time)
        lines = _tables_lines(summary)
    if as_json:
        print(summary.model_dump_json(indent=1, exclude=None if node else {"node"}))
    else:
        print("\n".join(lines), flush=True)
    for warning in summary.warnings:
        log.warning(warning)


def _graph_lines(summary: "GraphSummary") -> Iterator[str]:
    degrees, on_edges = summary.degrees, len(summary.edge_columns)
    splits = ", ".join(f"{count:,} {name}" for name, count in summary.splits.items())
    facts = {
        "Nodes": f"{summary.nodes:,} ({summary.isolated:,} with no edge)",
        "Edges": f"{summary.edges:,}",
        "Degrees": f"{degrees.min:,} to {degrees.max:,}, with a median of {degrees.median:,g}",
        "Components": f"{summary.components:,} (the largest has {summary.largest_component:,})",
        "Features": f"{summary.features:,}" + (f" (and {on_edges:,} on edges)" if on_edges else ""),
        "Labelled": f"{summary.labelled:,} ({splits})",
    }
    if summary.repeated_edges:
        averaged = ", which gets the mean of its values" if on_edges else ""
        facts["Edges"] += f" ({summary.repeated_edges:,} more rows repeat one{averaged})"
    if not summary.values:
        several = ", several to a node" if summary.multilabel else ""
        facts["Classes"] = f"{len(summary.classes):,}{several}: {_commonest(summary.class_counts)}"
    facts["Metric"] = summary.metric
    if values := summary.values:
        facts["Values"] = (
            f"{amount(values.min)} to {amount(values.max)}, with a median of "
            f"{amount(values.median)} and a mean of {amount(values.mean)}"
        )
    if summary.homophily is not None:
        by_chance = summary.homophily_by_chance
        facts["Homophily"] = f"{summary.homophily:.2f} ({by_chance:.2f} by chance)"
    yield from (f"{name:<12}{fact}" for name, fact in facts.items())
    yield from _column_lines(summary.columns)
    if summary.node:
        yield f"\n{_json(summary.node)}"


def _tables_lines(summary: "TablesSummary") -> Iterator[str]:
    tables = []
    for name, table in summary.tables.items():
        times = _dates(table) + (f", keeps {table.keep}" if table.keep else "")
        tables.append((name, table.rows, table.only_named, table.features, times))
    yield from _aligned(("Table", "Rows", "Only named", "Features", "Times"), tables)
    yield ""
    changing = [
        (name, table.versions, table.removed, table.late, table.lateness or "")
        for name, table in summary.tables.items()
        if table.versions or table.removed or table.late
    ]
    if changing:
        yield from _aligned(
            ("Table", "Earlier versions", "Removed", "Late", "Usually by"), changing
        )
        yield ""
    relations = [
        (name, each.to, each.links, each.empty, each.dangling, each.most)
        for name, each in summary.relations.items()
    ]
    headings = ("Relation", "To", "Links", "Empty", "Dangling", "Most to one row")
    yield from _aligned(headings, relations)
    for name, task in summary.tasks.items():
        yield from _task_lines(name, task)
    yield from _column_lines(summary.columns)
    if summary.node:
        yield from _row_lines(summary.node)


def _task_lines(name: str, task: "TaskSummary") -> Iterator[str]:
    delay = f", usually known after {task.known_after}" if task.known_after else ""
    if query := task.query:
        yield f"\nTask {name}: {task.rows:,} examples of {task.table}, by {task.metric}"
        where = f" where {query['where']}" if query["where"] else ""
        events = listed(query["events"] or ())
        label, again = query.get("target"), ""
        if link := query.get("rank"):
            label = f"each new {link}" if query["only_new"] else f"each {link}"
            again = ", and with a label"
        yield f"Label: {label}, of {events}{where} in the next {query['horizon']}"
        before = f"in the last {query['active']}" if query["active"] else "before"
        yield f"Examples: every {query['every']}, the rows with such an event {before}{again}"
    else:
        yield f"\nTask {name}: {quoted(task.label)} of {task.table}, by {task.metric}{delay}"
    if task.values:
        least, median, most = map(amount, task.values.values())
        yield f"Values: {least} to {most}, with a median of {median}"
    elif items := task.items:
        sizes = items.to_an_example
        yield (
            f"Items: {items.wanted:,} of {items.table}. An example has {sizes.min:,} to "
            f"{sizes.max:,}, with a median of {sizes.median:,g}"
        )
        yield f"Commonest: {_commonest(items.commonest)}"
    elif task.rows:
        yield f"Classes: {_commonest(task.classes)}"
    splits = [(split, span.rows, _dates(span)) for split, span in task.splits.items()]
    yield from _aligned(("Split", "Labels", "Times"), splits)
    yield from _period_lines(task)


def _period_lines(task: "TaskSummary") -> Iterator[str]:
    """Show how the label moves over time."""
    heading = "Mean" if task.shown_class is None else f"Class {quoted(task.shown_class)}"
    heading = "Mean items" if task.items else heading
    spelt = amount if task.shown_class is None else percent
    periods = [(_dates(each), each.rows, spelt(each.label)) for each in task.over_time]
    yield from _aligned(("Period", "Labels", heading), periods)


def _column_lines(columns: Sequence["Role"]) -> Iterator[str]:
    """List what became of each column, file by file."""
    width = max((len(quoted(column.name)) for column in columns), default=0)
    by_file: dict[str, list[Role]] = {}
    for column in dict.fromkeys(columns):
        by_file.setdefault(column.file, []).append(column)
    for file, roles in by_file.items():
        yield f"\n{file}"
        for column in roles:
            yield f"  {quoted(column.name):<{width}}  {column.role:<10}{column.detail}".rstrip()


def _row_lines(row: Mapping[str, Any]) -> Iterator[str]:
    yield f"\n{quoted(row['id'])} of {row['table']}, as of {row['at']}"
    yield f"  {_json({'time': row['time'], **row['links'], **row['features']})}"
    if len(row["versions"]) > 1:
        yield "Its latest versions are"
        for version in row["versions"]:
            since = f"from {version['since']}" if version["since"] else "at first"
            yield f"  {since}: {'removed' if version['removed'] else _json(version['changed'])}"
    for linked in row["timeline"]:
        latest = ", and the latest are" if linked["count"] else ""
        yield f"{linked['table']}.{linked['column']} names it {linked['count']:,} times{latest}"
        yield from (f"  {_json(each)}" for each in linked["rows"])
    yield "Its latest known labels are" if row["labels"] else "None of its labels is an input"
    yield from (f"  {_json(label)}" for label in row["labels"])


def _commonest(counts: Mapping[str, int]) -> str:
    ranked = sorted(counts, key=lambda name: -counts[name])
    return listed((f"{quoted(name)} {counts[name]:,}" for name in ranked), 8)


def _dates(span: "Span") -> str:
    return f"{span.first[:10]} to {span.last[:10]}" if span.first and span.last else "none"


def _aligned(headings: Sequence[str], rows: Sequence[Sequence[str | int]]) -> Iterator[str]:
    """Lay out a table, with texts to the left and numbers to the right, unless it is empty."""
    if not rows:
        return
    columns = []
    for heading, *cells in zip(headings, *rows, strict=True):
        are_texts = isinstance(cells[0], str)
        texts = [heading, *(cell if are_texts else f"{cell:,}" for cell in cells)]
        width = max(map(len, texts))
        columns.append([text.ljust(width) if are_texts else text.rjust(width) for text in texts])
    for line in zip(*columns, strict=True):
        yield "  ".join(line).rstrip()


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)

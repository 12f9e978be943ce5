"""fewhop inspect"""

import json
import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from fewhop.cli.data import Data, takes_data
from fewhop.cli.options import At, Json, time_of
from fewhop.core.errors import FewhopError, listed, quoted
from fewhop.core.releases.report import amount

if TYPE_CHECKING:
    from fewhop.training.data.datasets.summary import Summary
    from fewhop.training.data.linked.summary import LinkedSummary, Span
    from fewhop.training.data.tables.reading import Role

log = logging.getLogger(__name__)


@takes_data
def inspect(
    data: Data,
    node: Annotated[str | None, Option(metavar="ID", help="Show this node too.")] = None,
    at: At = None,
    as_json: Json = False,
) -> None:
    """Show how the files were understood, before any time is spent training."""
    graph = data.linked()
    if at is not None and (graph is None or node is None):
        raise FewhopError("--at is the time at which to show --node, of linked tables in --graph.")
    from fewhop.training.data.datasets.summary import summarise
    from fewhop.training.data.linked.summary import summarise_linked

    summary: Summary | LinkedSummary
    if graph is None:
        lines = _lines(summary := summarise(data.read(), node))
    else:
        lines = _linked_lines(summary := summarise_linked(graph, data.task, node, time_of(at)))
    if as_json:
        print(summary.model_dump_json(indent=1, exclude=None if node else {"node"}))
    else:
        print("\n".join(lines), flush=True)
    for warning in summary.warnings:
        log.warning(warning)


def _lines(summary: "Summary") -> Iterator[str]:
    degrees, repeats = summary.degrees, summary.repeated_edges
    commonest = sorted(summary.class_counts.items(), key=lambda item: -item[1])
    on_edges = len(summary.edge_columns)
    mean = ", which gets the mean of its values" if on_edges else ""
    repeated = f" ({repeats:,} more rows repeat one{mean})" if repeats else ""
    facts = {
        "Nodes": f"{summary.nodes:,} ({summary.isolated:,} with no edge)",
        "Edges": f"{summary.edges:,}{repeated}",
        "Degrees": f"{degrees.min:,} to {degrees.max:,}, with a median of {degrees.median:,g}",
        "Components": f"{summary.components:,} (the largest has {summary.largest_component:,})",
        "Features": f"{summary.features:,}" + (f" (and {on_edges:,} on edges)" if on_edges else ""),
        "Labelled": f"{summary.labelled:,}"
        + f" ({', '.join(f'{count:,} {name}' for name, count in summary.splits.items())})",
        "Classes": f"{len(commonest):,}{', several to a node' * summary.multilabel}: "
        + listed((f"{quoted(name)} {count:,}" for name, count in commonest), 8),
        "Metric": summary.metric,
    }
    if values := summary.values:
        del facts["Classes"]
        least, median, mean, most = (amount(value) for _, value in values)
        facts["Values"] = f"{least} to {most}, with a median of {median} and a mean of {mean}"
    if summary.homophily is not None:
        facts["Homophily"] = (
            f"{summary.homophily:.2f} ({summary.homophily_by_chance:.2f} by chance)"
        )
    yield from (f"{name:<12}{fact}" for name, fact in facts.items())
    yield from _columns(summary.columns)
    if summary.node:
        yield f"\n{_json(summary.node)}"


def _columns(columns: Sequence["Role"]) -> Iterator[str]:
    file, width = None, max((len(quoted(column.name)) for column in columns), default=0)
    files = list(dict.fromkeys(column.file for column in columns))
    for column in sorted(dict.fromkeys(columns), key=lambda column: files.index(column.file)):
        if column.file != file:
            yield f"\n{(file := column.file)}"
        yield f"  {quoted(column.name):<{width}}  {column.role:<10}{column.detail}".rstrip()


def _linked_lines(summary: "LinkedSummary") -> Iterator[str]:
    yield from _aligned(
        ("Table", "Rows", "Only named", "Features", "Times"),
        (
            (name, t.rows, t.only_named, t.features, _span(t) + f", keeps {t.keep}" * bool(t.keep))
            for name, t in summary.tables.items()
        ),
    )
    yield ""
    yield from _aligned(
        ("Relation", "To", "Links", "Empty", "Dangling", "Most to one row"),
        (
            (name, r.to, r.links, r.empty, r.dangling, r.most)
            for name, r in summary.relations.items()
        ),
    )
    for name, task in summary.tasks.items():
        delay = f", known after {task.known_after}" * bool(task.known_after)
        yield f"\nTask {name}: {quoted(task.label)} of {task.table}, by {task.metric}{delay}"
        if task.values:
            least, median, most = map(amount, task.values.values())
            yield f"Values: {least} to {most}, with a median of {median}"
        else:
            commonest = sorted(task.classes.items(), key=lambda item: -item[1])
            yield f"Classes: {listed((f'{quoted(c)} {count:,}' for c, count in commonest), 8)}"
        splits = ((split, each.rows, _span(each)) for split, each in task.splits.items())
        yield from _aligned(("Split", "Labels", "Times"), splits)
    yield from _columns(summary.columns)
    if node := summary.node:
        yield f"\n{quoted(node['id'])} of {node['table']}, as of {node['at']}"
        yield f"  {_json({'time': node['time'], **node['links'], **node['features']})}"
        for rows in node["timeline"]:
            shown = ", and the latest are" * bool(rows["count"])
            yield f"{rows['table']}.{rows['column']} names it {rows['count']:,} times{shown}"
            yield from (f"  {_json(row)}" for row in rows["rows"])
        yield "Its latest known labels are" if node["labels"] else "None of its labels is an input"
        yield from (f"  {_json(label)}" for label in node["labels"])


def _span(span: "Span") -> str:
    return f"{span.first[:10]} to {span.last[:10]}" if span.first and span.last else "none"


def _aligned(heads: Sequence[str], rows: Iterable[Sequence[str | int]]) -> Iterator[str]:
    """Numbers stand to the right."""
    rows = list(rows)
    texts = [heads, *([c if isinstance(c, str) else f"{c:,}" for c in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    for line in texts if rows else ():
        cells = zip(line, widths, rows[0], strict=True)
        pads = (c.ljust(width) if isinstance(k, str) else c.rjust(width) for c, width, k in cells)
        yield "  ".join(pads).rstrip()


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)

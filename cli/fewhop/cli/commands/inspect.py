"""fewhop inspect"""

import json
import logging
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Option

from fewhop.cli.data import Data, takes_data
from fewhop.cli.options import Json
from fewhop.core.errors import listed, quoted
from fewhop.core.releases.report import amount

if TYPE_CHECKING:
    from fewhop.training.data.datasets.summary import Summary

log = logging.getLogger(__name__)


@takes_data
def inspect(
    data: Data,
    node: Annotated[str | None, Option(metavar="ID", help="Show this node too.")] = None,
    as_json: Json = False,
) -> None:
    """Show how the files were understood, before any time is spent training."""
    from fewhop.training.data.datasets.summary import summarise

    summary = summarise(data.read(), node)
    if as_json:
        print(summary.model_dump_json(indent=1, exclude=None if node else {"node"}))
    else:
        print("\n".join(_lines(summary)), flush=True)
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
    file, width = None, max((len(quoted(column.name)) for column in summary.columns), default=0)
    files = list(dict.fromkeys(column.file for column in summary.columns))
    for column in sorted(summary.columns, key=lambda column: files.index(column.file)):
        if column.file != file:
            yield f"\n{(file := column.file)}"
        yield f"  {quoted(column.name):<{width}}  {column.role:<10}{column.detail}".rstrip()
    if summary.node:
        yield f"\n{json.dumps(summary.node, ensure_ascii=False)}"

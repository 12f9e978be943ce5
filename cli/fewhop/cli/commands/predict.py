"""fewhop predict"""

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import repeat
from pathlib import Path
from typing import Annotated

import numpy as np
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from typer import Argument, Option

from fewhop.cli.options import At, Folder, Raw, Store, Task, time_of
from fewhop.cli.table_output import check_out, save_table, write_csv
from fewhop.core.errors import FewhopError, quoted
from fewhop.core.graph.data import Seeds
from fewhop.core.graph.layouts import TableView
from fewhop.core.graph.view import GraphView
from fewhop.core.inference.bulk import Bulk, Columns
from fewhop.core.inference.messages import PredictRequest, parsed
from fewhop.core.inference.scorer import DEFAULT, Scorer
from fewhop.core.jit import Array
from fewhop.core.releases.catalog import Catalog
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.replica.startup import open_replica
from fewhop.core.schema.label_query import MAX_CANDIDATES

log = logging.getLogger(__name__)
_UNKNOWN = -1


def predict(
    folder: Folder,
    ids: Annotated[
        list[str] | None, Argument(metavar="[ID]...", help="By default, every node.")
    ] = None,
    source: Annotated[
        Path | None, Option("--input", metavar="FILE", help="A table of the ids to score.")
    ] = None,
    column: Annotated[
        str | None, Option("--id", metavar="COLUMN", help="Where that table has its ids.")
    ] = None,
    at: At = None,
    time_column: Annotated[
        str | None, Option("--time", metavar="COLUMN", help="Where that table has each id's time.")
    ] = None,
    skip_unknown: Annotated[
        bool, Option("--skip-unknown", help="Leave out the ids that the graph lacks.")
    ] = False,
    scores: Annotated[bool, Option("--scores", help="Add each class's score.")] = False,
    embeddings: Annotated[bool, Option("--embeddings", help="Add each node's embedding.")] = False,
    features: Annotated[
        bool, Option("--features", help="For linked tables: add each named feature's value.")
    ] = False,
    top_k: Annotated[
        int | None,
        Option(min=1, max=MAX_CANDIDATES, help="For a ranking: how many items, by default 10."),
    ] = None,
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="A .csv or .parquet file, with the release and graph version."),
    ] = None,
    task: Task = None,
    model: Annotated[str | None, Option(help="By default, the release's default student.")] = None,
    store: Store = None,
    raw: Raw = False,
) -> None:
    """Print id,label,confidence as CSV, at one graph version.

    Numbers give id,value,low,high. A ranking gives id,rank,item,score, with a line for each item.
    """
    if ids and source:
        raise FewhopError("Give ids or --input, not both.")
    if not source and (column or time_column):
        name = "--id" if column else "--time"
        raise FewhopError(f"{name} names a column of --input. Give that, or leave {name} out.")
    if time_column and at is not None:
        raise FewhopError("Give --at or --time, not both.")
    moment = time_of(at)
    if out:
        check_out(out)
    if out and source and out.resolve() == source.resolve():
        raise FewhopError(f"--out would replace {out}, which is the --input. Name another file.")
    place = ModelFolder.at(folder)
    with closing(Catalog.open(place, store, task=task)) as catalog:
        scorer = Scorer(catalog.or_default().current_release(), [model or DEFAULT])
    replica = open_replica(place, store)
    with closing(replica.store):
        view = scorer.view_of(replica.view)
        timed = view.schema.task().timed
        if not timed and (at is not None or time_column):
            raise FewhopError("This graph has no times. Leave out --at and --time.")
        if timed and at in (None, "now"):
            moment = view.as_layout(TableView).present()
        bulk = Bulk(
            scorer,
            view,
            scores=scores,
            embeddings=embeddings,
            times=timed and bool(out),
            top_k=top_k,
        )
        if features:
            bulk = replace(bulk, features=scorer.feature_reader)
        if source:
            from fewhop.training.data.dataset.batches import listed_ids

            with listed_ids(source, column, view) as listing:
                times = listing.times(time_column) if timed and at is None else None
                seeds = _seeds(
                    view, listing.ids(), moment if times is None else times, skip_unknown
                )
            bulk = replace(bulk, times=bulk.times or times is not None)
        elif ids:
            given = parsed(PredictRequest, {"nodes": ids}).nodes
            seeds = _seeds(view, map(str, given), moment, skip_unknown)
        else:
            seeds = view.all_seeds(moment)
        for warning in bulk.warnings(seeds):
            log.warning(warning)
        shows_progress = bool(out) or not sys.stdout.isatty()
        parts = _with_progress(bulk, seeds, shows_progress)
        if scorer.manifest.ranking:
            parts = _warning_of_no_items(parts, len(seeds))
        if out:
            save_table((part | _repeated(bulk.origin, len(part["id"])) for part in parts), out, raw)
            what = "lists" if scorer.manifest.ranking else "rows"
            log.info("Wrote %s %s to %s", f"{len(seeds):,}", what, out)
        else:
            write_csv(parts, sys.stdout, raw)


def _seeds(view: GraphView, ids: Iterable[str], times: Array | int, skip_unknown: bool) -> Seeds:
    """Look all the ids up before any is scored, so that a wrong one leaves no partial output."""

    def node_of(node_id: str, at: int) -> int:
        node = view.node(node_id, at=at)  # A row that was removed later still counts.
        if node is None:
            node = view.node(view.stored_id(node_id), at=at)
        if node is None and not skip_unknown:
            raise FewhopError(
                f"The graph has no node {quoted(node_id)}. Check the id and --store, or add "
                "--skip-unknown."
            )
        return _UNKNOWN if node is None else node

    each_time = repeat(times) if isinstance(times, int) else map(int, times)
    nodes = np.fromiter(map(node_of, ids, each_time), np.int64)
    if unknown := np.count_nonzero(nodes == _UNKNOWN):
        log.warning(f"Left out {unknown:,} of {len(nodes):,} ids, which the graph lacks.")
    return view.seeds(nodes, times)[nodes != _UNKNOWN]


def _with_progress(bulk: Bulk, seeds: Seeds, wanted: bool) -> Iterator[Columns]:
    """Yield the answers, and show a bar if that is `wanted` and there is a terminal for it."""
    console, columns = Console(stderr=True), (*Progress.get_default_columns(), MofNCompleteColumn())
    hidden = not (wanted and console.is_terminal)
    with Progress(
        *columns, console=console, transient=True, redirect_stdout=False, disable=hidden
    ) as bar:
        task = bar.add_task("Scoring", total=len(seeds))
        for number, part in enumerate(bulk.parts(seeds), 1):
            yield part
            bar.update(task, completed=min(number * bulk.part_size, len(seeds)))


def _warning_of_no_items(parts: Iterable[Columns], rows: int) -> Iterator[Columns]:
    """Yield a ranking's parts, and then say how many of the `rows` have no line in them."""
    lacking = rows
    for part in parts:
        yield part
        lacking -= int(np.count_nonzero(part["rank"] == 1))
    if lacking:
        log.warning(
            f"No candidate was found for {lacking:,} of {rows:,} rows, so they have no line."
        )


def _repeated(values: dict[str, str | int], count: int) -> Columns:
    """Return a column of `count` rows for each of `values`."""
    return {
        name: np.full(count, value, object if isinstance(value, str) else np.int64)
        for name, value in values.items()
    }

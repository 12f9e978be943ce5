"""fewhop predict"""

import logging
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from typer import Argument, Option

from fewhop.cli.csv_output import write_csv
from fewhop.cli.options import At, Folder, Store, time_of
from fewhop.core import FewhopError, Predictor
from fewhop.core.errors import quoted
from fewhop.core.files import staged_privately
from fewhop.core.graph.view import GraphView
from fewhop.core.inference.bulk import Bulk, Columns
from fewhop.core.inference.messages import PredictRequest, parsed
from fewhop.core.inference.scorer import DEFAULT
from fewhop.core.jit import Array

log = logging.getLogger(__name__)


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
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="A .csv or .parquet file, with the release and graph version."),
    ] = None,
    model: Annotated[str | None, Option(help="By default, the release's default student.")] = None,
    store: Store = None,
    raw: Annotated[
        bool,
        Option("--raw", help="Put no ' before text that a spreadsheet would run as a formula."),
    ] = False,
) -> None:
    """Print id,label,confidence as CSV, or for numbers id,value,low,high, at one graph version."""
    if ids and source:
        raise FewhopError("Give ids or --input, not both.")
    for name in ("id",) * bool(column) + ("time",) * bool(time_column) if not source else ():
        raise FewhopError(f"--{name} names a column of --input. Give that, or leave --{name} out.")
    if time_column and at is not None:
        raise FewhopError("Give --at or --time, not both.")
    moment = time_of(at)
    if out and out.suffix.lower() not in (".csv", ".parquet"):
        raise FewhopError(f"--out: name a .csv or a .parquet file, not {out}.")
    if out and (out.is_dir() or not out.parent.is_dir()):
        raise FewhopError(f"--out: name a file in a folder that exists, not {out}.")
    if out and source and out.resolve() == Path(source).resolve():
        raise FewhopError(f"--out would replace {out}, which is the --input. Name another file.")
    with Predictor.open(folder, store=store, models=[model or DEFAULT]) as predictor:
        view = predictor._replica.view
        timed = bool(view.tables and view.tables.schema.timed)
        if not timed and (at is not None or time_column):
            raise FewhopError("This graph has no times. Leave out --at and --time.")
        bulk = Bulk(predictor._scorer, view, scores, embeddings, timed and bool(out))
        if source:
            from fewhop.training.data.tables.batches import listed_ids

            with listed_ids(source, column, view) as listing:
                times = listing.times(time_column) if timed and at is None else None
                rows = _rows(view, listing.ids(), moment if times is None else times, skip_unknown)
            bulk = replace(bulk, times=bulk.times or times is not None)
        elif ids:
            given = parsed(PredictRequest, {"nodes": ids}).nodes
            rows = _rows(view, map(str, given), moment, skip_unknown)
        else:
            rows = bulk.everyone(moment)
        for warning in bulk.doubts(rows):
            log.warning(warning)
        parts = _with_progress(bulk.parts(rows), len(rows), bool(out) or not sys.stdout.isatty())
        if out:
            _save((part | _repeated(bulk.origin, len(part["id"])) for part in parts), out, raw)
            log.info("Wrote %s rows to %s", f"{len(rows):,}", out)
        else:
            write_csv(parts, sys.stdout, raw)


def _rows(view: GraphView, ids: Iterable[str], times: Array | int, skip_unknown: bool) -> Array:
    """All are looked up before any is scored, so that a wrong one leaves no partial output."""
    tables = view.tables
    find = partial(tables.key_of, tables.schema.entity_table) if tables else view.row

    def row(node_id: str) -> int:
        if (found := find(view.stored_id(node_id))) is None and not skip_unknown:
            raise FewhopError(
                f"The graph has no node {quoted(node_id)}. Check the id and --store, or add "
                "--skip-unknown."
            )
        return -1 if found is None else found

    rows: Array = np.fromiter(map(row, ids), np.int64 if tables else np.int32)
    if unknown := np.count_nonzero(rows < 0):
        log.warning(f"Left out {unknown:,} of {len(rows):,} ids, which the graph lacks.")
    seeds = np.stack(np.broadcast_arrays(rows, times), 1) if tables else rows
    return seeds[rows >= 0]


def _with_progress(parts: Iterable[Columns], total: int, wanted: bool) -> Iterator[Columns]:
    console, columns = Console(stderr=True), (*Progress.get_default_columns(), MofNCompleteColumn())
    hidden = not (wanted and console.is_terminal)
    with Progress(
        *columns, console=console, transient=True, redirect_stdout=False, disable=hidden
    ) as bar:
        task = bar.add_task("Scoring", total=total)
        for part in parts:
            yield part
            bar.advance(task, len(part["id"]))


def _repeated(values: dict[str, str | int], count: int) -> Columns:
    return {k: np.full(count, v, "O" if isinstance(v, str) else "i8") for k, v in values.items()}


def _save(parts: Iterable[Columns], out: Path, raw: bool) -> None:
    with staged_privately(out) as draft:
        if out.suffix.lower() == ".parquet":
            from fewhop.training.data.tables.batches import write_parquet

            write_parquet(parts, draft)
        else:
            with draft.open("w", encoding="utf-8", newline="") as file:
                write_csv(parts, file, raw)

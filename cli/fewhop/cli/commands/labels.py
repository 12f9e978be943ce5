"""fewhop labels"""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Option

from fewhop.cli.options import Raw, Task
from fewhop.cli.table_output import check_out, save_table
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.inference.bulk import Columns
from fewhop.core.schema.task import Split

log = logging.getLogger(__name__)
_PART = 500_000
_SPLIT_NAMES = np.array([split.name.lower() for split in Split], object)


def labels(
    graph: Annotated[Path, Option(metavar="FILE", help="A graph.toml.")],
    out: Annotated[Path, Option(metavar="FILE", help="A .csv or a .parquet file.")],
    task: Task = None,
    raw: Raw = False,
) -> None:
    """Write a task's examples, as the columns id, time, label and split."""
    from fewhop.training.data.dataset.dataset import labelled_graph
    from fewhop.training.data.sources.reading import Reading

    check_out(out)
    reading = Reading()
    snapshot = labelled_graph(graph, task, reading)
    for warning in reading.warnings:
        log.warning(warning)
    save_table(_parts(snapshot), out, raw)


def _parts(snapshot: Snapshot) -> Iterator[Columns]:
    """Yield the examples in the order of their times, and at least one part."""
    from fewhop.training.data.dataset.export.cells import label_column

    examples = snapshot.examples()
    ids = np.array(snapshot.table(examples.task.table).ids(), object)
    cells, times = label_column(examples).cells, examples.seeds.times
    for start in range(0, max(len(examples), 1), _PART):
        part = slice(start, start + _PART)
        columns = {"id": ids[examples.rows[part]]}
        if examples.task.timed and times is not None:
            columns["time"] = times[part].view("M8[us]")
        yield columns | {"label": cells[part], "split": _SPLIT_NAMES[examples.split[part]]}
    log.info("The task %s has %s examples", examples.task.name, f"{len(examples):,}")

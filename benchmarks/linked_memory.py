"""A server's memory under a steady stream of rows, with `keep` and without.

The folder is one of `fewhop train --dataset payments`.
"""

import json
import tempfile
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import psutil

from fewhop.core.graph.temporal.tables import Tables
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.schema.times import DAY
from harness import first_view, model_folder, post, serving, table
from linked.copies import with_tables
from linked.stream import changes

ROWS, STEPS = 1_500_000, 5


def keeping(tables: Tables, keep: int) -> Tables:
    """As if graph.toml had set it for each log."""
    *own, labels = tables.schema.tables
    own = [each if each.id else each.model_copy(update={"keep": keep}) for each in own]
    return Tables.on(tables.schema.model_copy(update={"tables": (*own, labels)}), *tables.segments)


def peaks(folder: ModelFolder, bodies: list[bytes], store: Path) -> list[list[str]]:
    """For each step: the most rows, resident memory and size of the store after any change."""
    found = []
    with serving(folder, "--models", "history", store=f"sqlite:///{store}") as (port, pid):
        server, process = HTTPConnection("127.0.0.1", port), psutil.Process(pid)
        for body in bodies:
            post(server, "/v1/graph/changes", body)
            server.request("GET", "/v1/graph")
            rows = json.load(server.getresponse())["nodes"]
            found.append([rows, process.memory_info().rss, store.stat().st_size])
    steps = (each.max(0) for each in np.array_split(np.array(found), STEPS))
    return [[f"{rows:,}", f"{rss >> 20} MiB", f"{size >> 20} MiB"] for rows, rss, size in steps]


def main() -> None:
    folder = model_folder(__doc__)
    tables = first_view(folder).tables
    bodies = list(changes(tables, ROWS))
    with tempfile.TemporaryDirectory() as scratch:
        kept = with_tables(folder, keeping(tables, DAY), Path(scratch, "kept"))
        for title, each in (('With keep = "1d", rows sent', kept), ("With no keep", folder)):
            steps = peaks(each, bodies, Path(tempfile.mkdtemp(dir=scratch), "store.sqlite"))
            table(
                [title, "Most rows held", "Most resident memory", "The store's file"],
                ([f"{ROWS * n // STEPS:,}", *cells] for n, cells in enumerate(steps, 1)),
            )


if __name__ == "__main__":
    main()

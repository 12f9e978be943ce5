"""A server's memory under a steady stream of rows, with `keep` and without.

The folder is one of `fewhop train --dataset payments`.
"""

import json
import tempfile
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import psutil

from arguments import folder_parser
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.releases.folder import ModelFolder
from fewhop.training import Dataset
from fewhop.training.data.sources.public.payments import generate_payments
from harness import first_view, post, serving
from linked.copies import with_graph
from linked.stream import changes
from pages import print_table

ROWS, STEPS = 1_500_000, 5


def keeping(keep: str) -> Snapshot:
    """Return the generated graph, with `keep` set for each log."""
    graph = generate_payments()
    for log in ("logins", "payments"):
        graph["tables"][log]["keep"] = keep
    return Dataset.from_graph(graph).snapshot


def peaks(folder: ModelFolder, bodies: list[bytes], store: Path) -> list[list[str]]:
    """For each step: the most rows, resident memory and size of the store after any change."""
    found = []
    with serving(folder, "--models", "default", store=f"sqlite:///{store}") as (port, pid):
        server, process = HTTPConnection("127.0.0.1", port), psutil.Process(pid)
        for body in bodies:
            post(server, "/v1/graph/changes", body)
            server.request("GET", "/v1/graph")
            rows = json.load(server.getresponse())["nodes"]
            found.append([rows, process.memory_info().rss, store.stat().st_size])
    steps = (each.max(0) for each in np.array_split(np.array(found), STEPS))
    return [[f"{rows:,}", f"{rss >> 20} MiB", f"{size >> 20} MiB"] for rows, rss, size in steps]


def main() -> None:
    given = folder_parser(__doc__).parse_args()
    bodies = list(changes(first_view(given.folder), ROWS))
    sent, memory = [f"{ROWS * step // STEPS:,}" for step in range(1, STEPS + 1)], []
    with tempfile.TemporaryDirectory() as scratch:
        kept = with_graph(given.folder, keeping("1d"), Path(scratch, "kept"))
        for title, folder in {'With keep = "1d"': kept, "With no keep": given.folder}.items():
            steps = peaks(folder, bodies, Path(tempfile.mkdtemp(dir=scratch), "store.sqlite"))
            print_table(
                [f"{title}, rows sent", "Most rows held", "Most memory", "The store's file"],
                ([rows, *cells] for rows, cells in zip(sent, steps, strict=True)),
            )
            memory.append([resident for _, resident, _ in steps])
    header = ["Rows sent", "Memory with `keep`", "Without"]
    given.page.table("linked-memory", header, zip(sent, *memory, strict=True))


if __name__ == "__main__":
    main()

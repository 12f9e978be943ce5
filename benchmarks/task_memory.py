"""The memory of a server with five tasks, over that of a server with one, on the same tables.

It trains both folders on a small year of generated payments, and serves them on years of each size.
"""

import sys
import tempfile
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from arguments import parser_of
from fewhop.core.releases.folder import ModelFolder
from fewhop.training import Dataset, train
from fewhop.training.data.sources.public.payments import DERIVED_TASKS, generate_payments
from harness import first_view, post, serving
from linked.copies import with_graph
from linked.stream import changes

MOST_RATIO = 1.3
ROUNDS, BATCH, STREAMED_ROWS = 3, 64, 20_000
WINDOWS = {"horizon": "14d", "active": "28d"}


def with_five_tasks(graph: dict[str, Any]) -> dict[str, Any]:
    """Add a second task with stored labels, and three with queries, of which one is on devices."""
    fraud = graph["tasks"]["fraud"]
    labels = fraud["file"].rename(columns={"fraud": "honest"})
    labels["honest"] = 1 - labels["honest"]
    more = {
        "honest": fraud | {"file": labels, "label": "honest"},
        "spend": {"table": "accounts", "events": "payments.payer", "target": "sum(amount)"},
        "in_use": {"table": "devices", "events": "logins", "target": "count(*) > 0"},
    }
    for name in ("spend", "in_use"):
        more[name] |= WINDOWS
    return graph | {"tasks": graph["tasks"] | more | {"dormant": DERIVED_TASKS["dormant"]}}


def trained(graph: dict[str, Any], path: Path, epochs: int) -> ModelFolder:
    """Train a folder, unless it is there. Fewer epochs leave the networks' sizes as they are."""
    if not path.exists():
        train(Dataset.from_graph(graph), path, epochs=epochs)
    return ModelFolder.at(path)


def on_graph(folder: ModelFolder, graph: dict[str, Any], path: Path) -> ModelFolder:
    """Return a copy of a folder that serves another graph with the same tables and tasks."""
    return with_graph(folder, Dataset.from_graph(graph).snapshot, path)


def resident_memory(folder: ModelFolder) -> int:
    """Serve a folder, stream rows to it, put every model of every task to work, and measure."""
    view, random = first_view(folder), np.random.default_rng(0)
    with serving(folder) as (port, pid):
        server = HTTPConnection("127.0.0.1", port)
        for body in changes(view.for_task("fraud"), STREAMED_ROWS):
            post(server, "/v1/graph/changes", body)
        for task in view.schema.tasks:
            for model in folder.for_task(task).current().manifest.models:
                for _ in range(ROUNDS):
                    ids = view.for_task(task).sample(BATCH, random)
                    for asked in ({"nodes": ids}, {"nodes": ids[:1], "explain": True}):
                        post(server, f"/v1/models/{model}/predict", {"task": task, **asked})
        return int(psutil.Process(pid).memory_info().rss)


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("--accounts", type=int, nargs="+", default=[6_000, 200_000])
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--out", type=Path, help="a folder that keeps what is trained, for reuse")
    given, rows, worst = parser.parse_args(), [], 0.0
    with tempfile.TemporaryDirectory() as scratch:
        small, out = generate_payments(), given.out or Path(scratch)
        one = trained(small, out / "one", given.epochs)
        five = trained(with_five_tasks(small), out / "five", given.epochs)
        for accounts in given.accounts:
            graph, place = generate_payments(accounts), Path(scratch, str(accounts))
            of_one = resident_memory(on_graph(one, graph, place / "one"))
            of_five = resident_memory(on_graph(five, with_five_tasks(graph), place / "five"))
            worst = max(worst, of_five / of_one)
            sizes = (f"{size >> 20:,} MiB" for size in (of_one, of_five))
            count = sum(len(table.get("file", ())) for table in graph["tables"].values())
            rows.append([f"{count:,}", *sizes, f"{of_five / of_one:.2f}"])
    given.page.table("task-memory", ["Rows", "One task", "Five tasks", "Ratio"], rows)
    if worst > MOST_RATIO:
        sys.exit(f"Five tasks took more than {MOST_RATIO} times the memory of one.")


if __name__ == "__main__":
    main()

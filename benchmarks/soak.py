"""A server's memory over 20 minutes of predictions, writes, compactions, shadowing and swaps.

The model folder is copied, and the store is a scratch Redis. Needs redis-server and Linux.
"""

import argparse
import itertools
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import httpx
import numpy as np
import psutil

from fewhop.core.graph.view import GraphView
from fewhop.core.releases.catalog import Catalog
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.release import MANIFEST, Release
from harness import DURABLE_REDIS, duration, first_view, listening, serving, table
from traffic import post, send

PERIODS, SAMPLES = 10, 10
WRITE_EVERY = 15


def mix(view: GraphView) -> Iterator[bytes]:
    """Stored, inline and unknown nodes, and writes. Half of the written nodes are removed again."""
    random = np.random.default_rng(0)
    for number in itertools.count(1):
        row = int(random.integers(view.rows))
        node = {"id": f"soak-{number}"}
        if number % 5:
            yield post("/v1/predict", {"nodes": [view.id(row), "nobody"], "skip_unknown": True})
            continue
        node["features"] = view.feature_schema.decode(view.record(row)[0])
        neighbors = list(map(view.id, view.neighbors(row)[:20].tolist()))
        if number % WRITE_EVERY:
            yield post("/v1/predict", {"nodes": [node | {"neighbors": neighbors}]})
            continue
        change = {"upsert_nodes": [node], "add_edges": [[node["id"], n] for n in neighbors]}
        if number % (2 * WRITE_EVERY):
            change["remove_nodes"] = [f"soak-{number - 100 * WRITE_EVERY}"]
        yield post("/v1/graph/changes", change)


def add_copy(catalog: Catalog, release: Release) -> int:
    def write(path: Path, number: int, _: str) -> None:
        shutil.copytree(release.path, path)
        (path / MANIFEST).write_bytes(
            release.manifest.model_copy(update={"release": number}).dump()
        )

    return catalog.add(write)


def soak(folder: ModelFolder, url: str, seconds: float, rate: float) -> Iterator[list[str]]:
    changes = seconds * rate / WRITE_EVERY / PERIODS
    options = "--shadow", "0.003", "--compact-after", str(max(round(0.8 * changes), 1))
    with (
        serving(folder, *options, store=url) as (port, pid),
        closing(Catalog.open(folder, url)) as catalog,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as http,
    ):
        server, requests = psutil.Process(pid), mix(first_view(folder))
        numbers = catalog.current().release, add_copy(catalog, catalog.current_release())
        for period in range(1, PERIODS + 1):
            catalog.promote(numbers[period % 2], by_hand=True)
            times, failed, private = [], 0, []
            for _ in range(SAMPLES):
                outcome = send(port, requests, rate, seconds / PERIODS / SAMPLES)
                times += outcome.seconds[200]
                failed += outcome.counts.total() - outcome.counts[200]
                memory = server.memory_info()
                private.append((memory.rss - memory.shared) / 2**20)
            graph = http.get("/v1/graph").json()
            yield [
                f"{period * seconds / PERIODS / 60:g}",
                str(http.get("/v1/models").json()["release"]),
                *(f"{n:,}" for n in (graph["graph_version"], graph["nodes"], len(times), failed)),
                duration(float(np.median(times))),
                f"{np.median(private):.0f} MiB",
                f"{memory.shared >> 20} MiB",
            ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="a model folder, which is only read")
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--rate", type=float, default=150, help="requests a second (150)")
    asked = parser.parse_args()
    redis = "redis-server", *DURABLE_REDIS
    with tempfile.TemporaryDirectory() as scratch, listening(*redis) as (port, _):
        folder = ModelFolder.at(shutil.copytree(asked.folder, Path(scratch) / "model"))
        rows = list(soak(folder, f"redis://127.0.0.1:{port}/0", 60 * asked.minutes, asked.rate))
    header = ["Minute", "Release", "Graph version", "Nodes", "Answered", "Failed", "Median"]
    table([*header, "Private memory", "Mapped files"], rows)


if __name__ == "__main__":
    main()

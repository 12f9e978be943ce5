"""A server's memory over 20 minutes of predictions, writes, compactions, shadowing and swaps.

The model folder is copied, and the store is a scratch Redis. Needs redis-server and Linux.
"""

import itertools
import shutil
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import httpx
import numpy as np
import psutil

from arguments import folder_parser
from fewhop.core.graph.layouts import CsrView
from fewhop.core.releases.catalog import Catalog
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.release import MANIFEST, Release
from harness import DURABLE_REDIS, duration, listening, plain_view, scratch_copy, serving_in_place
from pages import print_table
from traffic import post, send

PERIODS, SAMPLES = 10, 10
WRITE_EVERY = 15


def mix(view: CsrView) -> Iterator[bytes]:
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


class Period(NamedTuple):
    """What happened in a tenth of the run, and how things stood at its end."""

    release: int
    graph_version: int
    answered: int
    failed: int
    median: float
    private_mib: float


def soak(folder: ModelFolder, url: str, seconds: float, rate: float) -> Iterator[Period]:
    changes = seconds * rate / WRITE_EVERY / PERIODS
    options = "--shadow", "0.003", "--compact-after", str(max(round(0.8 * changes), 1))
    with (
        serving_in_place(folder, *options, store=url) as (port, pid),
        closing(Catalog.open(folder, url)) as catalog,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as http,
    ):
        server, requests = psutil.Process(pid), mix(plain_view(folder))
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
            yield Period(
                release=http.get("/v1/models").json()["release"],
                graph_version=http.get("/v1/graph").json()["graph_version"],
                answered=len(times),
                failed=failed,
                median=float(np.median(times)),
                private_mib=float(np.median(private)),
            )


def main() -> None:
    parser = folder_parser(__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--rate", type=float, default=150, help="requests a second (150)")
    given = parser.parse_args()
    redis = "redis-server", *DURABLE_REDIS
    with scratch_copy(given.folder) as folder, listening(*redis) as (port, _):
        periods = list(soak(folder, f"redis://127.0.0.1:{port}/0", 60 * given.minutes, given.rate))

    rows = []
    for each in periods:
        counts = each.release, each.graph_version, each.answered, each.failed
        rows.append([*map(str, counts), duration(each.median), f"{each.private_mib:.0f} MiB"])
    header = ["Release", "Graph version", "Answered", "Failed", "Median", "Private memory"]
    print_table(header, rows)

    memory = [period.private_mib for period in periods]
    sizes = [f"{size:.0f} MiB" for size in (min(memory), max(memory), memory[-1])]
    failed = sum(period.failed for period in periods)
    given.page.table(
        "soak",
        ["Minutes", "Rate", "Failed", "Private memory, least", "Most", "At the end"],
        [[f"{given.minutes:g}", f"{given.rate:g}/s", f"{failed:,}", *sizes]],
    )


if __name__ == "__main__":
    main()

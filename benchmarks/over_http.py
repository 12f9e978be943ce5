"""One random node over HTTP, and the server's memory, beside a FastAPI app that does nothing.

Needs wrk, which holds one connection and sends each request when the last is answered.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import psutil

from fewhop.core.graph.view import View
from harness import duration, first_view, listening, model_folder, serving, table

HERE = Path(__file__).parent.resolve()
ROUNDS, SECONDS = 7, 2


def stored_nodes(view: View, random: np.random.Generator) -> Iterator[object]:
    return map(view.id, random.permutation(view.rows)[:50_000].tolist())


def inline_nodes(view: View, random: np.random.Generator) -> Iterator[object]:
    """New nodes, each with the features and neighbours of a stored one."""
    for row in random.permutation(view.rows)[:5_000].tolist():
        features = list(view.schema.decode(view.record(row)[0]).values())
        yield {"features": features, "neighbors": list(map(view.id, view.neighbors(row).tolist()))}


def percentiles(
    port: int, nodes: Iterable[object], path: str = "/v1/predict"
) -> tuple[float, float]:
    with tempfile.NamedTemporaryFile("w") as bodies:
        bodies.writelines(json.dumps({"nodes": [node]}) + "\n" for node in nodes)
        bodies.flush()
        load = ["-t1", "-c1", f"-d{SECONDS}s", "-s", HERE / "replay.lua"]
        url = f"http://127.0.0.1:{port}{path}"
        output = subprocess.check_output(["wrk", *load, url, "--", bodies.name], text=True)
    median, tail, failed = map(float, output.splitlines()[-1].split())
    assert failed == 0, output
    return median / 1e6, tail / 1e6


def main() -> None:
    folder = model_folder(__doc__)
    view, random = first_view(folder), np.random.default_rng(0)
    uvicorn = sys.executable, "-m", "uvicorn", "empty_app:app", "--app-dir", HERE
    quiet = "--log-level", "warning", "--no-access-log", "--no-proxy-headers", "--no-server-header"
    with listening(*uvicorn, *quiet) as empty, serving(folder, "--models", "genn,context") as ours:
        cases = {"A route that does nothing": (empty, stored_nodes, "/v1/predict")}
        for kind, nodes in {"a stored": stored_nodes, "an inline": inline_nodes}.items():
            for model in ("genn", "context"):
                cases[f"{model}, {kind} node"] = ours, nodes, f"/v1/models/{model}/predict"
        rounds = [
            [
                percentiles(port, nodes(view, random), path)
                for (port, _), nodes, path in cases.values()
            ]
            for _ in range(ROUNDS)
        ]
        sizes = [psutil.Process(pid).memory_info().rss for (_, pid), *_ in cases.values()]
    found = np.median(rounds, axis=0)
    table(
        ["One request", "Median", "Ratio", "p99", "Resident memory"],
        (
            [name, duration(p50), f"{p50 / found[0, 0]:.2f}", duration(p99), f"{size >> 20} MiB"]
            for name, (p50, p99), size in zip(cases, found, sizes, strict=True)
        ),
    )


if __name__ == "__main__":
    main()

"""Trains and serves a generated graph of ogbn-products' size, beside one a tenth as large.

Both get the defaults. A graph that the folder has a release for is not trained again. Needs wrk.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import psutil

import generated
from arguments import parser_of
from fewhop.core.graph.layouts import CsrView
from fewhop.core.releases.folder import ModelFolder
from harness import plain_view, scratch_copy, serving_in_place
from over_http import ROUNDS, percentiles, stored_nodes
from pages import print_table

SHARES = {"tenth": 0.1, "whole": 1.0}
ROUTE = "/v1/models/context/predict"  # by name, since the two may not have the same default


def trained(place: Path, share: float) -> dict[str, float]:
    data, cost = place.with_suffix(".npz"), place.with_suffix(".json")
    if not data.exists():
        # Apart, since a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1, get_context("spawn")) as apart:
            apart.submit(generated.write, data, share).result()
    if not cost.exists():
        command = "-m", "fewhop.cli", "train", "--dataset", data, "--out", place
        with tempfile.TemporaryDirectory(dir=place.parent) as cache:  # so it never resumes
            env = os.environ | {"FEWHOP_CACHE_DIR": cache}
            process = subprocess.Popen([sys.executable, *command], stdout=sys.stderr, env=env)
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit("Training failed.")
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        cost.write_text(json.dumps({"peak": peak, "seconds": usage.ru_utime + usage.ru_stime}))
    return json.loads(cost.read_text())


def gib(size: float) -> str:
    return f"{size / 2**30:.2f} GiB"


def described(folder: ModelFolder, view: CsrView, cost: dict[str, float]) -> dict[str, str]:
    report = folder.current().report()
    unseen = {name: 100 * report.models[name].unseen for name in ("teacher", report.default_model)}
    return {
        "Nodes": f"{view.nodes:,}",
        "Edges": f"{view.edges:,}",
        "Arrays": gib(folder.snapshot_path.stat().st_size),
        "Training, peak memory": gib(cost["peak"]),
        "Training, processor time": f"{cost['seconds'] / 60:.0f} min",
        "Unseen nodes": ", ".join(f"{name} {score:.1f}" for name, score in unseen.items()),
    }


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("--out", type=Path, default="models/scale")
    given = parser.parse_args()
    out, random = given.out, np.random.default_rng(0)
    out.mkdir(parents=True, exist_ok=True)
    costs = [trained(out / name, share) for name, share in SHARES.items()]
    folders = [ModelFolder.at(out / name) for name in SHARES]
    views = list(map(plain_view, folders))
    columns, servers = list(map(described, folders, views, costs)), []
    with ExitStack() as stack:
        for folder, column in zip(folders, columns, strict=True):
            copy = stack.enter_context(scratch_copy(folder))
            start = time.monotonic()
            servers.append(stack.enter_context(serving_in_place(copy)))
            column["Ready, from an empty store"] = f"{time.monotonic() - start:.1f} s"
        rounds = [
            [
                percentiles(port, stored_nodes(view, random), ROUTE)
                for (port, _), view in zip(servers, views, strict=True)
            ]
            for _ in range(ROUNDS)
        ]
        memory = [psutil.Process(pid).memory_info() for _, pid in servers]
    times = np.median(rounds, axis=0)
    for folder, column, (median, tail), used in zip(folders, columns, times, memory, strict=True):
        ratio = used.rss / folder.snapshot_path.stat().st_size
        column["Serving, resident memory"] = f"{gib(used.rss)}, {ratio:.2f} × the arrays"
        column["Of that, the worker's own"] = gib(used.rss - used.shared)
        column["A request's median, as a ratio"] = f"{median / times[0, 0]:.2f}"
        column["Its p99, as a ratio"] = f"{tail / times[0, 1]:.1f}"
    rows = ([name, *(column[name] for column in columns)] for name in columns[0])
    given.page.table("scale", ["Graph", *SHARES], rows)

    view, edges = views[1], views[1].snapshot.arrays.indices.nbytes
    rest = folders[1].snapshot_path.stat().st_size - edges - view.snapshot.arrays.features.nbytes
    own = np.diff([used.rss - used.shared for used in memory])[0] / (view.nodes - views[0].nodes)
    print_table(
        ["Bytes for an edge", "For a node, besides features", "And in each worker"],
        [[f"{edges / view.edges:.0f}", f"{rest / view.nodes:.0f}", f"{own:.0f}"]],
    )


if __name__ == "__main__":
    main()

"""Trains each graph with the defaults, by an earlier checkout and then by this one, on one thread.

It gives the processor time of the whole command, and the default student's test score. Results are
saved as they come. Run each checkout once beforehand, so that neither has kernels to compile.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
from pathlib import Path

from accuracy import GRAPHS, data_options
from fewhop.core.releases.folder import ModelFolder
from harness import table

PARTS = "core", "training", "service", "cli"


def trained(checkout: Path, graph: str, out: Path) -> tuple[float, float]:
    path = os.pathsep.join(str(checkout.resolve() / part) for part in PARTS)
    settings = os.environ | {"PYTHONPATH": path, "OMP_NUM_THREADS": "1"}
    command = sys.executable, "-m", "fewhop.cli", "train", *data_options(graph), "--out", out
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(command, env=settings, stdout=sys.stderr, check=True)
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    report = ModelFolder.at(out).current().report()
    return seconds, 100 * report.models[report.default_model].test


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("earlier", type=Path, help="a checkout, such as git worktree makes")
    parser.add_argument("graphs", nargs="+", choices=GRAPHS)
    parser.add_argument("--out", type=Path, default="models/training-time")
    given, rows = parser.parse_args(), []
    given.out.mkdir(parents=True, exist_ok=True)
    for graph in given.graphs:
        if not (result := given.out / f"{graph}.json").exists():
            checkouts = {"earlier": given.earlier, "now": Path(__file__).parents[1]}
            both = [trained(v, graph, given.out / f"{graph}-{k}") for k, v in checkouts.items()]
            result.write_text(json.dumps(both))
        (then, old), (now, new) = json.loads(result.read_text())
        times = f"{then:.0f} s", f"{now:.0f} s", f"{now / then:.2f}"
        rows.append([graph, *times, f"{old:.1f}", f"{new:.1f}"])
    table(["Graph", "Earlier", "Now", "Ratio", "Score earlier", "Score now"], rows)


if __name__ == "__main__":
    main()

"""The processor time of `fewhop train` with the defaults, on one thread.

Train once beforehand, so that no kernel is left to compile.
"""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from accuracy import GRAPHS, data_options
from arguments import parser_of


def seconds_to_train(graph: str) -> float:
    before = _seconds_of_children()
    with tempfile.TemporaryDirectory() as scratch:
        options = *data_options(graph), "--out", Path(scratch, "model")
        subprocess.run(
            [sys.executable, "-m", "fewhop.cli", "train", *options],
            env=os.environ | {"OMP_NUM_THREADS": "1"},
            stdout=sys.stderr,
            check=True,
        )
    return _seconds_of_children() - before


def _seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("graphs", nargs="+", choices=GRAPHS)
    given = parser.parse_args()
    given.page.rows(
        "training-time",
        ["Graph", "Processor time"],
        [[graph, f"{seconds_to_train(graph):.0f} s"] for graph in given.graphs],
        command="python benchmarks/training_time.py GRAPH...",
    )


if __name__ == "__main__":
    main()

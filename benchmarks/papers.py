"""The tables and figures of the GENN and EPIC papers, with ours beside theirs.

Each result is saved as it comes, and training has checkpoints, so the same command goes on from
where it was stopped. Several may run at once on different graphs. It ends by printing all that the
folder holds, and `--seeds 0` does only that.
"""

import json
import sys
import warnings
from collections import defaultdict
from itertools import product
from pathlib import Path

import torch

from arguments import parser_of
from fewhop.core.files import staged
from paper.experiments import EXPERIMENTS
from paper.figures import draw
from paper.published import GRAPHS
from paper.tables import show_tables


def main() -> None:
    parser = parser_of(__doc__, page="papers.md")
    parser.add_argument("--graphs", nargs="+", choices=GRAPHS, default=GRAPHS)
    parser.add_argument("--only", nargs="+", choices=EXPERIMENTS, default=list(EXPERIMENTS))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--out", type=Path, default="models/papers")
    parser.add_argument("--plot", type=Path, help="a PNG file to draw the figures in")
    given = parser.parse_args()
    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", module="torch")
    for seed, name, graph in product(range(given.seeds), given.only, given.graphs):
        if not (result := given.out / f"{name}.{graph}.{seed}.json").exists():
            print(f"{name}, {graph}, seed {seed}", file=sys.stderr, flush=True)
            figures = EXPERIMENTS[name](given.out / "checkpoints", graph, seed)
            with staged(result) as draft:
                draft.write_text(json.dumps(figures))
    runs = defaultdict(list)
    for result in sorted(given.out.glob("*.json")):
        name, graph, *_ = result.name.split(".")
        runs[name, graph].append(json.loads(result.read_text()))
    show_tables(given.page, runs)
    if given.plot:
        draw(runs, given.plot)


if __name__ == "__main__":
    main()

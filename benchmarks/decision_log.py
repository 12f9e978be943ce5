"""What the decision log costs: the same server with it and without, in turns. Needs wrk."""

import json
import re
import tempfile
from itertools import product
from pathlib import Path
from urllib.request import urlopen

import numpy as np

from arguments import folder_parser
from fewhop.core.graph.view import GraphView
from fewhop.core.schema.times import format_time
from harness import first_view, serving
from wrk import flat_out

ROUNDS, SECONDS, CONNECTIONS, BATCH = 7, 2, 32, 20


def requests(view: GraphView, nodes: int) -> list[bytes]:
    random = np.random.default_rng(0)
    ids = view.sample(20_000, random)
    more = {"at": format_time(view.newest)} if view.schema.task().timed else {}
    drawn = random.choice(ids, (20_000 // nodes, nodes)).tolist()
    return [json.dumps({"nodes": each, **more}).encode() for each in drawn]


def outcomes(port: int) -> dict[str, float]:
    with urlopen(f"http://127.0.0.1:{port}/metrics") as reply:
        found = re.findall(r'fewhop_decisions_total{outcome="(\w+)"} (\S+)', reply.read().decode())
    return {name: float(count) for name, count in found}


def main() -> None:
    given = folder_parser(__doc__, SECONDS).parse_args()
    folder, seconds = given.folder, given.seconds
    view, options = first_view(folder), ("--models", "default")
    cases = {"One node": requests(view, 1), f"{BATCH} nodes": requests(view, BATCH)}
    with (
        tempfile.TemporaryDirectory() as scratch,
        serving(folder, *options) as (without, _),
        serving(folder, *options, "--decision-log", scratch) as (logging, _),
    ):
        found = np.empty((len(cases), ROUNDS, 2, 3))
        for turn, (case, asked), (side, port) in product(
            range(ROUNDS), enumerate(cases.values()), enumerate((without, logging))
        ):
            url = f"http://127.0.0.1:{port}/v1/predict"
            median, tail, _ = flat_out(url, asked, seconds)
            found[case, turn, side] = median, tail, flat_out(url, asked, seconds, CONNECTIONS).rate
        counts = outcomes(logging)
        size = sum(path.stat().st_size for path in Path(scratch).glob("*.jsonl"))
    logged, lost = counts["logged"], counts["dropped"] + counts["no_evidence"]
    assert not lost, f"{lost:,.0f} were dropped, or lack their evidence."
    ratios = np.median(found[:, :, 1] / found[:, :, 0], axis=1)
    given.page.table(
        "decision-log",
        ["With the log, as a ratio", "Median", "p99", f"Rate at {CONNECTIONS} connections"],
        ([name, *map("{:.2f}".format, each)] for name, each in zip(cases, ratios, strict=True)),
        note=f"A logged prediction takes about {round(size / logged, -2):,.0f} bytes.",
    )


if __name__ == "__main__":
    main()

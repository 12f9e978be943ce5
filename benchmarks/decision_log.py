"""What the decision log costs: the same server with it and without, in turns. Needs wrk."""

import json
import re
import tempfile
from itertools import product
from pathlib import Path
from urllib.request import urlopen

import numpy as np

from fewhop.core.graph.view import GraphView
from fewhop.core.schema.times import format_time
from harness import duration, first_view, folder_and_seconds, serving, table
from wrk import flat_out

ROUNDS, SECONDS, CONNECTIONS, BATCH = 7, 2, 32, 20


def requests(view: GraphView, nodes: int) -> list[bytes]:
    random, more = np.random.default_rng(0), {}
    if tables := view.tables:
        ids = tables.sample(tables.schema.entity_table, 20_000, random)
        more = {"at": format_time(tables.newest)} if tables.schema.timed else {}
    else:
        ids = list(map(view.id, random.permutation(view.rows)[:20_000].tolist()))
    drawn = random.choice(ids, (20_000 // nodes, nodes)).tolist()
    return [json.dumps({"nodes": each, **more}).encode() for each in drawn]


def outcomes(port: int) -> dict[str, float]:
    with urlopen(f"http://127.0.0.1:{port}/metrics") as reply:
        found = re.findall(r'fewhop_decisions_total{outcome="(\w+)"} (\S+)', reply.read().decode())
    return {name: float(count) for name, count in found}


def main() -> None:
    folder, seconds = folder_and_seconds(__doc__, SECONDS)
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
    rows, figures = [], ("Median", "p99", f"Requests a second at {CONNECTIONS} connections")
    for (name, rounds), (at, figure) in product(zip(cases, found, strict=True), enumerate(figures)):
        shown = duration if at < 2 else "{:,.0f}".format
        ratio = np.median(rounds[:, 1, at] / rounds[:, 0, at])
        rows.append([name, figure, *map(shown, np.median(rounds[..., at], 0)), f"{ratio:.2f}"])
    table(["Request", "Figure", "No log", "With the log", "Ratio"], rows)
    logged, lost = counts["logged"], counts["dropped"] + counts["no_evidence"]
    print(f"{logged:,.0f} predictions were logged, at {size / logged:.0f} bytes each.")
    assert not lost, f"{lost:,.0f} were dropped, or lack their evidence."


if __name__ == "__main__":
    main()

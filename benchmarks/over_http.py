"""One random node over HTTP beside a FastAPI app that does nothing, and where its time goes.

Needs wrk, which holds one connection and sends each request when the last is answered.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from fewhop.core.graph.view import View
from fewhop.core.inference.decision import Decision
from fewhop.core.inference.messages import Reply, Timing
from fewhop.core.inference.scorer import Scorer
from fewhop.core.sampling.ppr import push, scratch_for
from fewhop.service.http.replies import Json
from fewhop.service.limits import parse_request
from harness import duration, first_view, listening, model_folder, serving, table

HERE = Path(__file__).parent.resolve()
ROUNDS, SECONDS = 11, 2
PUSH = "Of which the push, when called by itself"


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


def parts(scorer: Scorer, view: View, random: np.random.Generator) -> dict[str, float]:
    """The median seconds of each step of a request, taken one after another in this process."""
    name, spent = scorer.default, defaultdict(list)
    model, decision = scorer.models[name], Decision.of(scorer.manifest, name)
    scratch = scratch_for(view.rows, *model.encoder.walk)

    def timed(part: str, work: Callable, *arguments: object) -> Any:
        start = time.perf_counter()
        result = work(*arguments)
        spent[part].append(time.perf_counter() - start)
        return result

    def reply(node: str, scores: np.ndarray) -> Json:
        found = [decision.prediction(node, scores[0], 5, name)]
        return Json(Reply(name, 1, 0, found, Timing(0.1, 0.1, 0.1), [], []))

    for node in islice(stored_nodes(view, random), 10_000):
        asked = timed("Parsing", parse_request, json.dumps({"nodes": [node]}).encode())
        rows = np.array([timed("Id look-up", view.row, asked.nodes[0])], np.int32)
        inputs = timed("Encoder", next, model.encoder.encode(view, rows, model.scaling))
        other = int(random.integers(view.rows))  # since this one's edges are in the cache now
        timed(PUSH, push, view.layers, other, *model.encoder.walk, scratch)
        timed("Reply", reply, node, timed("Network", model.runtime.run, inputs))
    return {part: float(np.median(seconds)) for part, seconds in spent.items()}


def main() -> None:
    folder = model_folder(__doc__)
    view, random = first_view(folder), np.random.default_rng(0)
    manifest = folder.current().manifest
    default, names = manifest.default_model, sorted(manifest.models.keys() - {"teacher"})
    uvicorn = sys.executable, "-m", "uvicorn", "empty_app:app", "--app-dir", HERE
    quiet = "--log-level", "warning", "--no-access-log", "--no-proxy-headers", "--no-server-header"
    with listening(*uvicorn, *quiet) as empty, serving(folder, "--models", ",".join(names)) as ours:
        cases = {
            "A route that does nothing": (empty, stored_nodes, "/v1/predict"),
            f"{default}, the default": (ours, stored_nodes, "/v1/predict"),
            f"{default}, an inline node": (ours, inline_nodes, "/v1/predict"),
        } | {n: (ours, stored_nodes, f"/v1/models/{n}/predict") for n in names if n != default}
        rounds = [
            [
                percentiles(port, nodes(view, random), path)
                for (port, _), nodes, path in cases.values()
            ]
            for _ in range(ROUNDS)
        ]
        sizes = [psutil.Process(pid).memory_info().rss for (_, pid), *_ in cases.values()]
    (floor, _), (whole, _), *_ = found = np.median(rounds, axis=0)

    def cells(*seconds: float) -> list[str]:
        return [cell for each in seconds for cell in (duration(each), f"{each / floor:.2f}")]

    table(
        ["One request", "Median", "Ratio", "p99", "To the first median", "Resident memory"],
        (
            [name, *cells(*times), f"{size >> 20} MiB"]
            for name, times, size in zip(cases, found, sizes, strict=True)
        ),
    )
    steps = parts(Scorer(folder.current(), [default]), view, random)
    steps["The rest: HTTP, the gate and metrics"] = whole - sum(steps.values()) + steps[PUSH]
    table(["Part", "Median", "To the empty route"], ([k, *cells(v)] for k, v in steps.items()))


if __name__ == "__main__":
    main()

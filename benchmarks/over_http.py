"""One node over HTTP beside a FastAPI app that does nothing, and where its time goes. Needs wrk."""

import json
import sys
from collections.abc import Iterable, Iterator
from itertools import product
from pathlib import Path
from time import perf_counter

import numpy as np
import psutil

from arguments import folder_parser
from fewhop.core.graph.data import Seeds
from fewhop.core.graph.layouts import CsrView
from fewhop.core.inference.scorer import Scorer
from fewhop.service.http.replies import Json
from fewhop.service.parsing import parse_request
from harness import duration, listening, plain_view, serving
from wrk import flat_out

HERE = Path(__file__).parent.resolve()
ROUNDS, SECONDS, CONNECTIONS, NEIGHBORS = 7, 2, 32, 5


def stored_nodes(view: CsrView, random: np.random.Generator) -> Iterator[object]:
    return map(view.id, random.permutation(view.rows)[:50_000].tolist())


def new_nodes(view: CsrView, random: np.random.Generator) -> Iterator[object]:
    """Each has the numeric features of a random stored node, and edges to a few random others."""
    for row, *others in random.integers(view.rows, size=(5_000, 1 + NEIGHBORS)).tolist():
        features = view.record(row)[0].astype(float).round(6).tolist()
        yield {"features": features, "neighbors": list(map(view.id, others))}


def bodies(nodes: Iterable[object]) -> list[bytes]:
    return [json.dumps({"nodes": [node]}).encode() for node in nodes]


def percentiles(port: int, nodes: Iterable[object], path: str) -> tuple[float, float]:
    return flat_out(f"http://127.0.0.1:{port}{path}", bodies(nodes), SECONDS)[:2]


def parts(scorer: Scorer, view: CsrView, asked: list[bytes], together: int) -> dict[str, float]:
    """The median seconds of each step for one request, taken in this process."""
    model, random, spent = scorer.models[scorer.default], np.random.default_rng(1), []
    for first in range(0, min(len(asked), 200 * together + 3_000) - together, together):
        start = perf_counter()
        requests = [(view, parse_request(body)) for body in asked[first : first + together]]
        parsed = perf_counter()
        replies = scorer.predict_together(requests, scorer.default)
        list(map(Json, replies))
        written = perf_counter()
        rows = np.unique(random.integers(view.rows, size=together)).astype(np.int32)
        before = perf_counter()  # other nodes, since the edges of those are in the cache now
        next(model.encoder.encode(view, Seeds(rows), model.scaling))
        encoder, timing = perf_counter() - before, replies[0].timing_ms
        encode, network = timing.encode / 1000, timing.network / 1000
        reply = written - parsed - encode - network
        spent.append([parsed - start, encode - encoder, encoder, network, reply])
    names = "Parsing", "Look-ups, and what a new node adds", "Encoder", "Network", "Reply"
    return dict(zip(names, np.median(spent, axis=0) / together, strict=True))


def main() -> None:
    given = folder_parser(__doc__, SECONDS).parse_args()
    folder, seconds = given.folder, given.seconds
    view, random = plain_view(folder), np.random.default_rng(0)
    stored, new = bodies(stored_nodes(view, random)), bodies(new_nodes(view, random))
    default = folder.current().manifest.default_model
    uvicorn = sys.executable, "-m", "uvicorn", "empty_app:app", "--app-dir", HERE
    quiet = "--log-level", "warning", "--no-access-log", "--no-proxy-headers", "--no-server-header"
    with listening(*uvicorn, *quiet) as empty, serving(folder, "--models", default) as ours:
        cases = {
            "A route that does nothing": (empty, stored),
            f"`{default}`, a stored node": (ours, stored),
            f"`{default}`, a new node": (ours, new),
        }
        found = np.empty((ROUNDS, len(cases), 3))
        for turn, (case, ((port, _), asked)) in product(range(ROUNDS), enumerate(cases.values())):
            url = f"http://127.0.0.1:{port}/v1/predict"
            median, tail, _ = flat_out(url, asked, seconds)
            found[turn, case] = median, tail, flat_out(url, asked, seconds, CONNECTIONS).rate
        sizes = [psutil.Process(pid).memory_info().rss for (_, pid), _ in cases.values()]
    middle, rows = np.median(found, axis=0), []
    for name, figures, ratios, size in zip(cases, middle, middle / middle[0], sizes, strict=True):
        shown = duration(figures[0]), duration(figures[1]), f"{figures[2]:,.0f}/s"
        pairs = zip(shown, map("{:.2f}".format, ratios), strict=True)
        rows.append([name, *(cell for pair in pairs for cell in pair), f"{size >> 20} MiB"])
    rate = f"At {CONNECTIONS} connections"
    header = ["One request", "Median", "Ratio", "p99", "Ratio", rate, "Ratio", "Memory"]
    given.page.table("plain-request", header, rows)

    scorer, columns = Scorer(folder.current(), [default]), []
    for asked, together, whole in (
        (stored, 1, middle[1, 0]),
        (new, 1, middle[2, 0]),
        (stored, CONNECTIONS, 1 / middle[1, 2]),
    ):
        steps = parts(scorer, view, asked, together)
        columns.append(steps | {"The rest": whole - sum(steps.values())})
    given.page.table(
        "request-parts",
        ["Part", "A stored node", "A new node", f"Each of {CONNECTIONS} stored nodes"],
        ([part, *(duration(column[part]) for column in columns)] for part in columns[0]),
    )


if __name__ == "__main__":
    main()

"""Writes through one server, as a second one sees them. Needs redis-server."""

import json
import time
from functools import partial
from http.client import HTTPConnection
from itertools import count
from typing import Any

import numpy as np
import redis

from arguments import folder_parser
from fewhop.core.graph.layouts import CsrView, view_of
from fewhop.core.inference.messages import PredictRequest
from fewhop.core.inference.scorer import Scorer
from fewhop.core.replica.startup import open_replica
from harness import (
    DURABLE_REDIS,
    listening,
    medians,
    plain_view,
    post,
    race,
    scratch_copy,
    serving_in_place,
)
from pages import Page

BATCH, ADDED = 1_000, 100_000
random = np.random.default_rng(0)


def random_ids(view: CsrView, *shape: int) -> Any:
    return np.vectorize(view.id)(random.integers(view.rows, size=shape)).tolist()


def visibility(
    page: Page, view: CsrView, writer: HTTPConnection, reader: HTTPConnection, bare: Any
) -> None:
    numbers = count()

    def new_node(neighbors: list[str]) -> dict[str, Any]:
        name = f"new-{next(numbers)}"
        features = list(view.feature_schema.decode(view.record(0)[0]).values())
        node = {"id": name, "features": features}
        return {"upsert_nodes": [node], "add_edges": [[name, other] for other in neighbors]}

    def write_and_predict(change: dict[str, Any]) -> None:
        version = post(writer, "/v1/graph/changes", change)["graph_version"]
        node = change["add_edges"][0][0]
        post(reader, "/v1/predict", {"nodes": [node], "min_graph_version": version})

    contestants = {
        "A bare XADD of the change": lambda pair: bare.xadd("bare", {"body": json.dumps(pair[1])}),
        "An edge is written, and then predicted on": lambda pair: write_and_predict(pair[0]),
        "A node with five edges, likewise": lambda pair: write_and_predict(pair[1]),
    }
    rounds = [
        [({"add_edges": [ids[:2]]}, new_node(ids[2:])) for ids in random_ids(view, 50, 7)]
        for _ in range(21)
    ]
    page.table("write-then-read", *medians("Write, then read elsewhere", race(contestants, rounds)))


def throughput(
    page: Page, view: CsrView, writer: HTTPConnection, reader: HTTPConnection, bare: Any
) -> None:
    batches = [{"add_edges": edges} for edges in random_ids(view, ADDED // BATCH, BATCH, 2)]
    start = time.perf_counter()
    for batch in batches:
        bare.xadd("bare", {"body": json.dumps(batch)})
    middle = time.perf_counter()
    for batch in batches:
        version = post(writer, "/v1/graph/changes", batch)["graph_version"]
    post(reader, "/v1/predict", {"nodes": [], "min_graph_version": version})
    seconds = {"Bare XADD": middle - start, "On both servers": time.perf_counter() - middle}
    page.table(
        "write-rate",
        [f"Batches of {BATCH:,} edges", "Edges a second", "Ratio of times"],
        ([name, f"{ADDED / s:,.0f}", f"{s / (middle - start):.1f}"] for name, s in seconds.items()),
    )


def overlay(page: Page, scorer: Scorer, live: CsrView) -> None:
    """In this process, where the cost of HTTP does not hide the difference."""
    added = live.edges - live.snapshot.edges
    assert added >= ADDED, "the servers compacted the graph"
    views = {"compacted": view_of(live.compacted()), "live": live}
    rounds = [[PredictRequest(nodes=[n]) for n in ids] for ids in random_ids(live, 21, 1000)]
    contestants = {name: partial(scorer.predict, view) for name, view in views.items()}
    compacted, overlaid = map(np.median, race(contestants, rounds).values())
    page.table(
        "before-compaction",
        ["Edges written since the snapshot", "A prediction's median, as a ratio to none"],
        [[f"{added:,}", f"{overlaid / compacted:.2f}"]],
    )


def main() -> None:
    given = folder_parser(__doc__).parse_args()
    view = plain_view(given.folder)
    with (
        scratch_copy(given.folder) as folder,
        listening("redis-server", *DURABLE_REDIS) as (port, _),
    ):
        url = f"redis://127.0.0.1:{port}"
        server = partial(serving_in_place, folder, "--models", "genn", store=url)
        with server() as first, server() as second:
            connections = [HTTPConnection("127.0.0.1", each) for each, _ in (first, second)]
            for measure in (visibility, throughput):
                measure(given.page, view, *connections, redis.Redis.from_url(url))
        live = open_replica(folder, url).view.as_layout(CsrView)
    overlay(given.page, Scorer(given.folder.current(), ["genn"]), live)


if __name__ == "__main__":
    main()

"""Ten products for a customer of online_retail over HTTP, beside one prediction of churn.

The same release also serves a copy of the tables with a hundred times the products. There each
product has a hundred variants, and an invoice's lines name the variant of that invoice. Needs wrk.
"""

import json
import tempfile
from contextlib import ExitStack
from http.client import HTTPConnection
from itertools import product
from pathlib import Path

import duckdb
import numpy as np

from arguments import parser_of
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.schema.task import Split
from fewhop.training import Dataset
from harness import duration, post, serving
from linked.copies import with_graph
from linked.rankings import RANKINGS, graph_of
from wrk import flat_out

SET, VARIANTS, ROUNDS, SECONDS = "online_retail", 100, 7, 2


def with_variants(scratch: Path) -> Snapshot:
    graph = graph_of(SET)
    queries = {
        "products": "SELECT own.* REPLACE (product_id || '/' || range AS product_id) "
        f"FROM own, range({VARIANTS})",
        "lines": f"SELECT * REPLACE (product_id || '/' || hash(invoice_id) % {VARIANTS} "
        "AS product_id) FROM own",
    }
    for name, query in queries.items():
        table, path = graph["tables"][name], str(scratch / f"{name}.parquet")
        duckdb.connect().read_parquet(table["file"]).query("own", query).write_parquet(path)
        table["file"] = path
    return Dataset.from_graph(graph).snapshot


def questions() -> list[bytes]:
    """Return a request for each customer of the test, in a random order."""
    snapshot = Dataset.from_graph(graph_of(SET)).snapshot
    examples, at = snapshot.examples(), RANKINGS[SET]["test_from"]
    rows = np.random.default_rng(0).permutation(examples.rows[examples.split == Split.TEST])
    ids = snapshot.table("customers").ids(rows)
    return [json.dumps({"nodes": [each], "at": at}).encode() for each in ids]


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("ranking", type=ModelFolder.at, help="a model folder of ranking.py")
    parser.add_argument("churn", type=ModelFolder.at, help="one of accuracy.py")
    given, asked = parser.parse_args(), questions()
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folders = {
            "One prediction of `churn`": given.churn,
            "Ten products": given.ranking,
            f"Ten of {VARIANTS} times the products": with_graph(
                given.ranking, with_variants(scratch), scratch / "model"
            ),
        }
        servers = (serving(folder, "--models", "default") for folder in folders.values())
        ports = [stack.enter_context(server)[0] for server in servers]
        for port in ports:
            post(HTTPConnection("127.0.0.1", port), "/v1/predict", asked[0])  # until it is ready
        found = np.empty((ROUNDS, len(ports), 2))
        for turn, (case, port) in product(range(ROUNDS), enumerate(ports)):
            found[turn, case] = flat_out(f"http://127.0.0.1:{port}/v1/predict", asked, SECONDS)[:2]
    figures = np.median(found, axis=0)
    rows = [
        [name, duration(median), duration(tail), f"{median / figures[0, 0]:.2f}"]
        for name, (median, tail) in zip(folders, figures, strict=True)
    ]
    command = "python benchmarks/ranking_over_http.py RANKING CHURN"
    header = ["One request", "Median", "p99", "Median, as a ratio"]
    given.page.table("ranking-request", header, rows, command=command)


if __name__ == "__main__":
    main()

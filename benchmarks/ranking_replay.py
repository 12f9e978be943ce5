"""Checks that a live server's lists earn the figure in a ranking's report.

A server starts on the rows from before the first validation example. The later rows go to it in
the order of their times, as their files have them, and each test example is asked for at its time.
What its row then wanted, and the mean average precision, are worked out here from the files.
"""

import sys
import tempfile
from http.client import HTTPConnection
from pathlib import Path

import duckdb
import numpy as np

from arguments import folder_parser
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.schema.task import Split
from fewhop.core.schema.times import format_time, parse_time
from fewhop.training import Dataset
from fewhop.training.data.dataset.graph_toml.spec import GraphSpec, read_spec
from harness import post, serving
from linked.copies import known_before, with_graph
from linked.rankings import RANKINGS, graph_of
from linked.sources import as_written, read
from replay import BATCH, events_from

TOLERANCE = 1e-6


def wanted_items(
    spec: GraphSpec, snapshot: Snapshot, times: list[int]
) -> dict[int, dict[str, set]]:
    """Return what each returning row's events name in the horizon after each of `times`."""
    query = snapshot.schema.task().query
    name, *links = query.events[0]
    table = spec.tables[name]
    events = as_written(table.file)
    if query.where:
        events = events[read(duckdb.connect(), table.file).select(query.where).df().iloc[:, 0]]
    rows = events[links[0]]
    if len(links) == 2:
        middle = spec.tables[table.links[links[0]]]
        rows = rows.map(as_written(middle.file).set_index(middle.id)[links[1]])
    events = events.assign(row=rows, at=events[table.time].map(parse_time))
    events, wanted = events[events["row"] != ""], {}
    for at in times:
        returning = events[events["row"].isin(events["row"][events["at"] <= at])]
        coming = returning[returning["at"].between(at + 1, at + query.horizon)]
        wanted[at] = coming[coming[query.rank] != ""].groupby("row")[query.rank].agg(set).to_dict()
    return wanted


def average_precision(listed: list[str], wanted: set[str]) -> float:
    places = [place for place, item in enumerate(listed, 1) if item in wanted]
    return sum(hits / place for hits, place in enumerate(places, 1)) / min(len(wanted), 10)


def main() -> None:
    parser = folder_parser(__doc__)
    parser.add_argument("set", choices=RANKINGS)
    given = parser.parse_args()
    graph, report = graph_of(given.set), given.folder.current().report()
    spec, snapshot = read_spec(graph), Dataset.from_graph(graph).snapshot
    examples = snapshot.examples()
    start = int(examples.seeds.times[examples.split == Split.VALID].min())
    times = np.unique(examples.seeds.times[examples.split == Split.TEST]).tolist()
    events = sorted(events_from(snapshot, spec, start), key=lambda event: event[0])
    arrivals, sent, version, precisions = np.array([time for time, *_ in events]), 0, 0, []
    with tempfile.TemporaryDirectory() as scratch:
        past = with_graph(given.folder, known_before(snapshot, start), Path(scratch, "past"))
        with serving(past, "--models", "default") as (port, _):
            server = HTTPConnection("127.0.0.1", port)
            for at, wanted in wanted_items(spec, snapshot, times).items():
                while sent < (due := int(arrivals.searchsorted(at, "right"))):
                    change, end = {}, min(sent + BATCH, due)
                    for _, name, row in events[sent:end]:
                        change.setdefault(name, []).append(row)
                    written = post(server, "/v1/graph/changes", {"upsert_rows": change})
                    sent, version = end, written["graph_version"]
                for row, items in wanted.items():
                    body = {"nodes": [row], "at": format_time(at), "min_graph_version": version}
                    (found,) = post(server, "/v1/predict", body)["predictions"]
                    listed = [item["id"] for item in found["items"]]
                    precisions.append(average_precision(listed, items))
    live, reported = np.mean(precisions), report.models[report.default_model].test
    given.page.rows(
        "ranking-replay",
        ["Set", "Rows sent", "Examples", "MAP of the live lists", "MAP in the report"],
        [
            [
                given.set,
                f"{sent:,}",
                f"{len(precisions):,}",
                f"{100 * live:.4f}",
                f"{100 * reported:.4f}",
            ]
        ],
        command="python benchmarks/ranking_replay.py FOLDER SET",
    )
    if len(precisions) != report.nodes["test"] or abs(live - reported) > TOLERANCE:
        sys.exit(f"The report has {report.nodes['test']:,} examples and a MAP of {reported}.")


if __name__ == "__main__":
    main()

"""Checks that a live server gives the answers that training's whole tables give.

A server starts on the rows from before the first test example. The later rows and labels go to it
in the order of their arrival, as their files have them, and each test example is asked for at its
time. Options that are not listed here go to `fewhop serve`. Each model that it loads is asked.
"""

import sys
import tempfile
from collections.abc import Iterator, Sequence
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import mean_absolute_error, roc_auc_score

from arguments import folder_parser
from fewhop.core.graph.layouts import TableView, view_of
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.inference.messages import PredictRequest
from fewhop.core.inference.scorer import Scorer
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.schema.labels import code_numbers
from fewhop.core.schema.task import Split
from fewhop.core.schema.times import format_time, parse_time
from fewhop.training.data.dataset.graph_toml.spec import GraphSpec
from harness import first_view, post, serving
from linked.copies import known_before, with_graph
from linked.sources import as_written, spec_of
from pages import print_table

TOLERANCE, BATCH = 1e-4, 1_000


class Replay:
    """A model folder's test period, and the files that it was trained on."""

    def __init__(self, folder: ModelFolder, spec: GraphSpec) -> None:
        self.folder, self.view = folder, first_view(folder).as_layout(TableView)
        self.task = self.view.schema.task()
        if not self.task.timed or self.task.in_table:
            sys.exit("This needs linked tables with times, and labels in a file of their own.")
        if any(each.updated or each.arrived for each in self.view.schema.writable.values()):
            sys.exit(
                "This replays no table with updated or arrived. point_in_time.py checks those."
            )
        self.examples = _test_examples(self.view)
        self.ids = self.examples[self.view.schema.label_link().column]
        self.start = int(self.examples.index[0])
        events = events_from(self.view.snapshot, spec, self.start)
        self.events = sorted(events, key=lambda event: event[0])

    def write_past(self, path: Path) -> ModelFolder:
        """The same releases, on a graph of only what was known before the first example."""
        return with_graph(self.folder, known_before(self.view.snapshot, self.start), path)

    def questions(self) -> Iterator[tuple[int, dict[str, Any]]]:
        for at, ids in self.ids.groupby(level=0):
            for start in range(0, len(ids), BATCH):
                yield at, {"nodes": ids.tolist()[start : start + BATCH], "at": format_time(at)}

    def live(self, server: HTTPConnection, models: Sequence[str]) -> dict[str, pd.DataFrame]:
        """Each model's scores, as [examples, classes]."""
        answers, sent, version = {name: [] for name in models}, 0, 0
        times = np.array([time for time, *_ in self.events])
        for at, question in self.questions():
            while sent < (due := int(times.searchsorted(at, "right"))):
                change, end = {}, min(sent + BATCH, due)
                for _, name, row in self.events[sent:end]:
                    change.setdefault(name, []).append(row)
                written = post(server, "/v1/graph/changes", {"upsert_rows": change})
                sent, version = end, written["graph_version"]
            for name, found in answers.items():
                body = question | {"min_graph_version": version}
                found += post(server, f"/v1/models/{name}/predict", body)["predictions"]
        return {name: _scores(found) for name, found in answers.items()}

    def whole(self, model: str) -> pd.DataFrame:
        """The same, from the whole tables as training reads them."""
        scorer, snapshot = Scorer(self.folder.current(), [model]), self.view.snapshot
        view = view_of(snapshot.as_arrived(snapshot.examples().seeds))
        replies = (scorer.predict(view, PredictRequest(**q)) for _, q in self.questions())
        return _scores([vars(each) for reply in replies for each in reply.predictions])

    def metric(self, scores: pd.DataFrame) -> float:
        """ROC-AUC of two classes, or the mean absolute error of numbers."""
        truth = self.examples[self.task.label]
        if self.folder.current().manifest.regression:
            return mean_absolute_error(truth, scores["value"])
        return roc_auc_score(truth == scores.columns[0], scores.iloc[:, 0])


def _test_examples(view: TableView) -> pd.DataFrame:
    """Return the test examples as rows of labels, indexed by their times and in that order."""
    examples, task = view.snapshot.examples(), view.schema.task()
    test = np.flatnonzero(examples.split == Split.TEST)
    seeds, codes = examples.seeds[test], examples.codes[test]
    columns = {
        view.schema.label_link().column: view.ids_of(seeds),
        task.time: list(map(format_time, seeds.times.tolist())),
    }
    if task.known:
        columns[task.known] = list(map(format_time, examples.known_at[test].tolist()))
    if examples.classes:
        columns[task.label] = [examples.classes[code] for code in codes]
    else:
        columns[task.label] = code_numbers(codes)
    return pd.DataFrame(columns, index=seeds.times)


def events_from(snapshot: Snapshot, spec: GraphSpec, start: int) -> Iterator[tuple[int, str, Any]]:
    """The time at which each row arrived, its table and the row, from `start` on."""
    task, files = snapshot.schema.task(), spec.tables | spec.tasks
    for each in filter(lambda each: each.time, snapshot.schema.writable.values()):
        stored = snapshot.history(each.name)
        arrivals = dict(zip(stored.times.tolist(), stored.arrived.tolist(), strict=True))
        for row in as_written(files[each.name].file).to_dict("records"):
            time = parse_time(row[each.time], each.day_first)
            if each.name in spec.tasks:
                known = parse_time(row[task.known], each.day_first) if task.known else time
                time = max(known + (task.known_after or 0), time + 1)
            time = max(time, arrivals.get(time, time))
            if time >= start:
                yield time, each.name, row


def _scores(predictions: list[dict[str, Any]]) -> pd.DataFrame:
    found = pd.DataFrame(each.get("scores") or {"value": each["value"]} for each in predictions)
    return found.sort_index(axis=1)


def largest_gap(first: pd.DataFrame, second: pd.DataFrame) -> float:
    return float(np.abs(first.to_numpy() - second[first.columns].to_numpy()).max())


def main() -> None:
    parser = folder_parser(__doc__)
    parser.add_argument("graph", help="payments, a folder under FEWHOP_DATA_DIR, or a graph.toml")
    parser.add_argument("--models", help="NAME,... By default, all.")
    parser.add_argument("--labels", type=Path, help="write the test examples' labels to this CSV")
    given, options = parser.parse_known_args()
    replay = Replay(given.folder, spec_of(given.graph))
    report = replay.folder.current().report()
    models = given.models.split(",") if given.models else list(report.models)
    if given.labels:
        replay.examples.to_csv(given.labels, index=False)
    with tempfile.TemporaryDirectory() as scratch:
        past, store = replay.write_past(Path(scratch, "past")), f"sqlite:///{scratch}/store.sqlite"
        options = "--models", ",".join(models), *options
        with serving(past, *options, store=store, within=Path.cwd()) as (port, _):
            live = replay.live(HTTPConnection("127.0.0.1", port), models)
    gaps = {name: largest_gap(live[name], replay.whole(name)) for name in models}
    sent = sum(time <= replay.examples.index[-1] for time, *_ in replay.events)
    scored = {name: (replay.metric(live[name]), report.models[name].test) for name in models}
    print_table(
        ["Model", "Largest difference", "Live score", f"The report's {report.metric}"],
        ([name, f"{gaps[name]:.1e}", *map("{:.4f}".format, scored[name])] for name in models),
    )
    if not all(gap <= TOLERANCE for gap in gaps.values()):
        sys.exit(f"A difference is above {TOLERANCE}.")
    counts = [f"{count:,}" for count in (sent, len(replay.examples), len(models))]
    given.page.rows(
        "replay",
        ["Set", "Task", "Rows and labels sent", "Examples", "Models", "Largest difference"],
        [[given.graph, replay.task.name, *counts, f"{max(gaps.values()):.1g}"]],
        command="python benchmarks/replay.py FOLDER SET",
        keys=2,
    )


if __name__ == "__main__":
    main()

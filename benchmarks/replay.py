"""Checks that a live server gives the answers that training's whole tables give.

A server starts on the rows from before the first test example. The later rows and labels go to it
in the order of their times, as their files have them, and each test example is asked for at its
time. Options that are not listed here go to `fewhop serve`. Each model that it loads is asked.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator, Sequence
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import mean_absolute_error, roc_auc_score

from fewhop.core.graph.temporal.segments import EXAMPLE, KEY, SPLIT, TABLE, TIME
from fewhop.core.graph.temporal.tables import Tables, placeholders
from fewhop.core.inference.messages import PredictRequest
from fewhop.core.inference.scorer import Scorer
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.schema.task import Split
from fewhop.core.schema.times import format_time, parse_time
from fewhop.training.data.linked.spec import GraphSpec
from harness import first_view, post, serving, table
from linked.copies import with_tables
from linked.sources import as_written, spec_of

TOLERANCE, BATCH = 1e-4, 1_000


class Replay:
    """A model folder's test period, and the files that it was trained on."""

    def __init__(self, folder: ModelFolder, spec: GraphSpec) -> None:
        self.folder, self.view = folder, first_view(folder)
        tables = self.view.tables
        if not tables or not tables.schema.timed or tables.schema.task.in_table:
            sys.exit("This needs linked tables with times, and labels in a file of their own.")
        rows, labels = tables.segments[0].content.rows[:-1], tables.schema.tables[-1]
        test = rows[(rows[:, TABLE] == tables.schema.label_table) & (rows[:, SPLIT] == Split.TEST)]
        self.examples = pd.DataFrame(map(tables.decode, tables.find(test[:, KEY]).tolist()))
        self.examples = self.examples.set_axis(test[:, EXAMPLE]).sort_index(kind="stable")
        self.ids = self.examples[next(iter(labels.links))]
        self.start = int(self.examples.index[0])
        self.events = sorted(_events(tables, spec, self.start), key=lambda event: event[0])

    def write_past(self, path: Path) -> ModelFolder:
        """The same releases, on a graph of only what was known before the first example."""
        schema, content = self.view.tables.schema, self.view.tables.segments[0].content
        known = content.rows[:-1, TIME] < self.start
        is_row = content.rows[:-1, TABLE] != schema.label_table
        named = placeholders(content.taken(np.flatnonzero(~known & is_row)))
        tables = Tables.of(schema, [content.taken(np.flatnonzero(known)), named]).flattened()
        return with_tables(self.folder, tables, path)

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
        """The same, from the whole tables."""
        scorer = Scorer(self.folder.current(), [model])
        replies = (scorer.predict(self.view, PredictRequest(**q)) for _, q in self.questions())
        return _scores([vars(each) for reply in replies for each in reply.predictions])

    def metric(self, scores: pd.DataFrame) -> float:
        """ROC-AUC of two classes, or the mean absolute error of numbers."""
        truth = self.examples[self.view.tables.schema.task.label]
        if self.folder.current().manifest.regression:
            return mean_absolute_error(truth, scores["value"])
        return roc_auc_score(truth == scores.columns[0], scores.iloc[:, 0])


def _events(tables: Tables, spec: GraphSpec, start: int) -> Iterator[tuple[int, str, Any]]:
    """The time from which each row is known, its table and the row, from `start` on."""
    task, files = tables.schema.task, spec.tables | spec.tasks
    for each in filter(lambda each: each.time, tables.schema.tables):
        for row in as_written(files[each.name].file).to_dict("records"):
            time = parse_time(row[each.time], each.day_first)
            if each.name in spec.tasks:
                known = parse_time(row[task.known], each.day_first) if task.known else time
                time = max(known + (task.known_after or 0), time + 1)
            if time >= start:
                yield time, each.name, row


def _scores(predictions: list[dict[str, Any]]) -> pd.DataFrame:
    found = pd.DataFrame(each.get("scores") or {"value": each["value"]} for each in predictions)
    return found.sort_index(axis=1)


def largest_gap(first: pd.DataFrame, second: pd.DataFrame) -> float:
    return float(np.abs(first.to_numpy() - second[first.columns].to_numpy()).max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("folder", help="a model folder, which is only read")
    parser.add_argument("graph", help="payments, a folder under FEWHOP_DATA_DIR, or a graph.toml")
    parser.add_argument("--models", help="NAME,... By default, all.")
    parser.add_argument("--labels", type=Path, help="write the test examples' labels to this CSV")
    given, options = parser.parse_known_args()
    replay = Replay(ModelFolder.at(given.folder), spec_of(given.graph))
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
    print(f"{sent:,} rows were sent, and {len(replay.examples):,} examples were asked for.\n")
    scored = {name: (replay.metric(live[name]), report.models[name].test) for name in models}
    table(
        ["Model", "Largest difference", "Live score", f"The report's {report.metric}"],
        ([name, f"{gaps[name]:.1e}", *map("{:.4f}".format, scored[name])] for name in models),
    )
    if not all(gap <= TOLERANCE for gap in gaps.values()):
        sys.exit(f"A difference is above {TOLERANCE}.")


if __name__ == "__main__":
    main()

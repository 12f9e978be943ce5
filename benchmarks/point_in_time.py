"""Checks that the report's figure is the one that production gets, on data that could flatter it.

Each case is the payments demo with an ordinary flaw. It must be refused, or else have a report
within two points of what a server answers when the rows are replayed to it as they really came.
"""

import logging
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import recall_score, roc_auc_score

from arguments import parser_of
from fewhop.core.errors import FewhopError
from fewhop.core.graph.layouts import view_of
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.inference.scorer import Scorer
from fewhop.core.releases.catalog import Catalog
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.release import LEARNT
from fewhop.core.replica.startup import open_replica
from fewhop.core.schema.task import Split
from fewhop.core.schema.times import ALWAYS
from fewhop.training import Dataset, train
from fewhop.training.data.holdout import holdout_size, with_holdout
from fewhop.training.pipeline.refresh import refresh
from harness import first_view, listening, post
from linked import worlds
from linked.copies import known_before, with_graph
from linked.worlds import Event, World

MOST_POINTS, BATCH = 2.0, 1_000
FIRST_TRAINING = pd.Timestamp("2025-08-01")
"""Where a case has a refresh, its first release learns from the rows that had come by then."""


class Case(NamedTuple):
    """A flaw, and how a team comes by its release: `train`, `refresh`, or `init` and `train`."""

    title: str
    flaws: Sequence[Callable[[World], None]]
    way: str = "train"


_LIVE_FLAWS = worlds.block_frauds, worlds.add_reviews_with_a_date_alone, worlds.load_logins_nightly
CASES = {
    "upserts": Case(
        "Upserts mark frauds as blocked, and `refresh` runs", _LIVE_FLAWS[:1], "refresh"
    ),
    "status": Case("`accounts` has today's `status`", [worlds.add_status_of_today]),
    "blank": Case(
        "One time in `chargebacks` is blank", [worlds.add_chargebacks_with_a_blank_time], "init"
    ),
    "dates": Case("Reviews, opened after the payment, have a date alone", _LIVE_FLAWS[1:2]),
    "nightly": Case("Logins are loaded nightly, and `arrived` says when", _LIVE_FLAWS[2:]),
    "delay": Case("Nothing says how long labels take", [worlds.forget_when_labels_came], "init"),
    "all": Case(
        "The upserts, reviews and nightly loads, and `refresh` runs", _LIVE_FLAWS, "refresh"
    ),
}


class Feed:
    """Sends a world's rows to a server, each change with the time at which it came."""

    def __init__(self, server: HTTPConnection, events: list[Event]) -> None:
        self._server, self._events, self._sent = server, events, 0
        self._times = pd.DatetimeIndex([time for time, *_ in events])

    def send_until(self, time: pd.Timestamp) -> None:
        """Send all that came by then, and has not been sent."""
        while self._sent < (due := self._times.searchsorted(time, "right")):
            batch = self._events[self._sent : min(self._sent + BATCH, due)]
            rows: dict[str, list[Any]] = {}
            for _, name, row in batch:
                rows.setdefault(name, []).append(row)
            change = {"upsert_rows": rows, "at": str(batch[-1][0]), "extend": True}
            post(self._server, "/v1/graph/changes", change)
            self._sent += len(batch)


@contextmanager
def connected(folder: ModelFolder) -> Iterator[HTTPConnection]:
    """Serve the default student of a folder, on its own store."""
    serve = sys.executable, "-m", "fewhop.cli", "serve", folder.path, "--models", "default"
    with listening(*serve) as (port, _):
        yield HTTPConnection("127.0.0.1", port)


def drafted(world: World, scratch: Path) -> Path:
    """Write a world's files, and return the graph.toml that `fewhop init` drafts for them."""
    files = {scratch / f"{name}.csv": part["file"] for name, part in world.parts.items()}
    files[scratch / "labels.csv"] = files.pop(scratch / "fraud.csv")
    for path, frame in files.items():
        frame.to_csv(path, index=False)
    command = sys.executable, "-m", "fewhop.cli", "init", *files, "--out", scratch / "graph.toml"
    subprocess.run(command, check=True, capture_output=True)
    return scratch / "graph.toml"


def refreshed(world: World, folder: ModelFolder) -> Snapshot:
    """Send a folder the rest of the year, refresh, and promote whatever the gate says.

    Returns the live graph, as the refresh split it.
    """
    learnt = folder.current().hashes(LEARNT)
    later = [event for event in world.feed() if event[0] >= FIRST_TRAINING]
    with connected(folder) as server:
        feed = Feed(server, later)
        for time in (*world.labels.decided_at.sort_values(), later[-1][0]):
            feed.send_until(time)
    replica = open_replica(folder, None)
    with closing(replica.store):
        live = replica.view.compacted()
    result = refresh(folder, None, {}, margin=0.01, promote=False)
    if result.report is None:
        sys.exit(f"The refresh trained nothing. {result.judgement.reason}")
    with closing(Catalog.open(folder, None, Scorer)) as catalog:
        catalog.promote(result.report.release, by_hand=True)
    return with_holdout(live, holdout_size(live, learnt))


def replayed(world: World, folder: ModelFolder, split: Snapshot, scratch: Path) -> list[float]:
    """Return the AUC and the recall that a server gets on the test examples of `split`.

    It starts with no row, and is asked about each example when all that came by then is stored.
    """
    examples = split.examples()
    ids = view_of(split).ids_of(examples.seeds[examples.split == Split.TEST])
    test = world.labels[world.labels.account_id.isin(ids)].sort_values("decided_at")
    empty = with_graph(folder, known_before(first_view(folder).snapshot, ALWAYS), scratch / "empty")
    answers = []
    with connected(empty) as server:
        feed = Feed(server, world.feed())
        for example in test.itertuples():
            feed.send_until(example.decided_at)
            question = {"nodes": [example.account_id], "at": str(example.decided_at)}
            answers += post(server, "/v1/predict", question)["predictions"]
    return [
        roc_auc_score(test.fraud, [each["scores"]["1"] for each in answers]),
        recall_score(test.fraud, [int(each["label"]) for each in answers]),
    ]


def outcome(case: Case, accounts: int, config: dict[str, Any]) -> tuple[list[str], float]:
    """Return a case's cells, and by how many points the report and the server differ at most."""
    world = World.of(accounts)
    for flaw in case.flaws:
        flaw(world)
    with tempfile.TemporaryDirectory() as name:
        scratch, graph = Path(name), world.graph
        if case.way != "train":
            graph = (
                drafted(world, scratch)
                if case.way == "init"
                else world.files_before(FIRST_TRAINING)
            )
        try:
            dataset = Dataset.from_graph(graph)
        except FewhopError as refusal:
            print(f"{case.title}: {refusal}\n")
            return ["Refused", "", "", ""], 0.0
        if case.way == "init":
            sys.exit(f"{case.title}: the draft was read as it is.")
        train(dataset, scratch / "model", config=config)
        folder = ModelFolder(scratch / "model")
        split = refreshed(world, folder) if case.way == "refresh" else dataset.snapshot
        report = folder.current().report()
        scores = report.models[report.default_model]
        promised = 100 * np.array([scores.test, scores.classes["1"].recall])
        got = 100 * np.array(replayed(world, folder, split, scratch))
    cells = [f"{each:.1f}" for pair in zip(promised, got, strict=True) for each in pair]
    return cells, float(abs(promised - got).max())


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)}. By default, all.")
    parser.add_argument("--accounts", type=int, default=6_000, help="how many to generate")
    parser.add_argument("--config", type=Path, help="settings of training, as TOML")
    given = parser.parse_args()
    logging.disable(logging.INFO)
    config = tomllib.loads(given.config.read_text()) if given.config else {}
    cases = [CASES[name] for name in given.cases or CASES]
    found = {case.title: outcome(case, given.accounts, config) for case in cases}
    header = [
        "The data",
        "AUC in the report",
        "AUC served",
        "Recall in the report",
        "Recall served",
    ]
    rows = [[title, *cells] for title, (cells, _) in found.items()]
    given.page.table("point-in-time", header, rows)
    if any(gap > MOST_POINTS for _, gap in found.values()):
        sys.exit(f"A report is more than {MOST_POINTS:g} points from what was served.")


if __name__ == "__main__":
    main()

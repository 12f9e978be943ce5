"""One prediction of the default student on stack_travel over HTTP, beside `context` on ogbn-arxiv,
and beside hand-made features from indexed SQL with LightGBM. Needs wrk."""

import json
import sqlite3
from collections.abc import Callable, Iterator
from http.client import HTTPConnection
from itertools import product

import numpy as np
import pandas as pd
import psutil

from arguments import parser_of
from fewhop.core.graph.view import GraphView
from fewhop.core.inference.messages import PredictRequest
from fewhop.core.inference.scorer import Scorer
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.schema.times import DAY, SECOND, format_time
from harness import duration, first_view, plain_view, post, race, serving
from linked.features import STACK_TRAVEL, stack_travel
from linked.point_in_time import Database, load
from linked.trees import fit
from over_http import bodies, stored_nodes
from pages import Page
from wrk import flat_out

ROUNDS, SECONDS, SAMPLE = 5, 2, 15_000
random = np.random.default_rng(0)


def questions(view: GraphView, examples: pd.DataFrame, assume: bool) -> Iterator[bytes]:
    """With `assume`, the user has just commented on a random post."""
    posts = view.sample(5_000, random, "posts")
    for user, days in zip(examples["id"].tolist(), examples["t"], strict=True):
        at = round(days * DAY)
        body = {"nodes": [user], "at": format_time(at)}
        if assume:
            post, time = posts[random.integers(len(posts))], format_time(at - SECOND)
            comment = {"Id": "new", "CreationDate": time, "PostId": post, "UserId": user}
            body["assume"] = {"upsert_rows": {"comments": [comment]}}
        yield json.dumps(body).encode()


def by_indexed_sql(database: Database) -> Callable[[tuple[int, float]], list[float]]:
    """At its best: SQLite is in this process and in memory, and each summary reads one range of a
    covering index, on a table that was joined ahead of time."""
    sqlite, queries = sqlite3.connect(":memory:"), []
    for number, (events, aggregates, _) in enumerate(STACK_TRAVEL):
        frame = database.sql(f"FROM ({events}) WHERE id IS NOT NULL ORDER BY id, t").df()
        frame.to_sql(name := f"events_{number}", sqlite, index=False)
        sqlite.execute(f"CREATE INDEX by_user_{number} ON {name} ({', '.join(frame.columns)})")
        past = f"SELECT *, ?2 - t AS age FROM {name} WHERE id = ?1 AND t <= ?2"
        queries.append(f"(SELECT {', '.join(aggregates)} FROM ({past}))")
    query = f"SELECT * FROM {', '.join(queries)}"
    return lambda example: sqlite.execute(query, example).fetchone()


def hand_made(database: Database) -> Callable[[tuple[int, float]], object]:
    """Only its speed counts here, so the model learns from a sample."""
    database.execute(
        f"CREATE OR REPLACE TABLE examples AS FROM examples ORDER BY hash(n) LIMIT {SAMPLE}"
    )
    inputs = stack_travel(database).to_numpy(np.float32)
    sample = database.sql("FROM examples ORDER BY n").df()
    trees, features = fit(inputs, sample, {"num_leaves": 24}), by_indexed_sql(database)
    first = map(features, sample[["id", "t"]][:200].itertuples(index=False))
    np.testing.assert_allclose(np.array(list(first), np.float32), inputs[:200], 1e-4, 1e-4)
    return lambda example: trees.predict(np.array([features(example)], np.float32), num_threads=1)


def in_process(page: Page, folder: ModelFolder, database: Database, test: pd.DataFrame) -> None:
    view, scorer = first_view(folder), Scorer(folder.current(), ["default"])

    def ours(example: tuple[int, float]) -> None:
        scorer.predict(view, PredictRequest(nodes=[example[0]], at=round(example[1] * DAY)))

    contestants = {f"`{scorer.default}`": ours, "Indexed SQL and LightGBM": hand_made(database)}
    examples = [*test[["id", "t"]].itertuples(index=False)]
    seconds = race(contestants, (examples[turn::40] for turn in range(20)))
    peer, rows = np.median(seconds[f"`{scorer.default}`"]), []
    for name, each in seconds.items():
        median, tail = np.percentile(each, [50, 99])
        rows.append([name, duration(median), f"{median / peer:.2f}", duration(tail)])
    page.table(
        "linked-against-sql", ["In the process, with no HTTP", "Median", "Ratio", "p99"], rows
    )


def served(page: Page, folder: ModelFolder, plain_folder: ModelFolder, test: pd.DataFrame) -> None:
    view, nodes = first_view(folder), stored_nodes(plain_view(plain_folder), random)
    student = folder.current().manifest.default_model
    with (
        serving(plain_folder, "--models", "context") as plain,
        serving(folder, "--models", "default") as linked,
    ):
        cases = {
            "`context` on ogbn-arxiv": (plain, bodies(nodes)),
            f"`{student}` on stack_travel": (linked, [*questions(view, test, assume=False)]),
            "The same, with one assumed row": (linked, [*questions(view, test, assume=True)]),
        }
        for (port, _), asked in cases.values():
            post(HTTPConnection("127.0.0.1", port), "/v1/predict", asked[0])  # until it is ready
        found = np.empty((ROUNDS, len(cases), 3))
        for turn, (case, ((port, pid), asked)) in product(range(ROUNDS), enumerate(cases.values())):
            before = sum(psutil.Process(pid).cpu_times()[:2])
            median, tail, rate = flat_out(f"http://127.0.0.1:{port}/v1/predict", asked, SECONDS)
            used = sum(psutil.Process(pid).cpu_times()[:2]) - before
            found[turn, case] = median, tail, used / (rate * SECONDS)
    (plain_median, _, _), *figures = np.median(found, axis=0)
    rows = [
        [name, duration(median), duration(tail), duration(used), f"{median / plain_median:.2f}"]
        for name, (median, tail, used) in zip(list(cases)[1:], figures, strict=True)
    ]
    header = ["One request", "Median", "p99", "Processor time", "Median, as a ratio to `context`"]
    page.table("linked-request", header, rows)


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("stack_travel", type=ModelFolder.at, help="its model folder")
    parser.add_argument("ogbn_arxiv", type=ModelFolder.at, help="its model folder")
    given, database = parser.parse_args(), load("stack_travel", "engagement")
    test = database.sql("FROM examples WHERE split = 'test' ORDER BY hash(n)").df()
    served(given.page, given.stack_travel, given.ogbn_arxiv, test)
    in_process(given.page, given.stack_travel, database, test)


if __name__ == "__main__":
    main()

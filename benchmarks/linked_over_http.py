"""One `history` prediction on stack_travel over HTTP, beside `context` on ogbn-arxiv, and beside
hand-made features from indexed SQL with LightGBM. Needs wrk and lightgbm."""

import argparse
import json
import sqlite3
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from fewhop.core.graph.columns.times import DAY, SECOND, format_time
from fewhop.core.graph.linked.tables import Tables
from fewhop.core.releases.folder import ModelFolder
from harness import duration, first_view, race, serving, table
from linked.features import STACK_TRAVEL, stack_travel
from linked.point_in_time import Database, load
from linked.trees import fit
from over_http import bodies, stored_nodes
from wrk import flat_out

ROUNDS, SECONDS, SAMPLE = 5, 2, 15_000
random = np.random.default_rng(0)


def questions(tables: Tables, examples: pd.DataFrame, assume: bool) -> Iterator[bytes]:
    """With `assume`, the user has just commented on a random post."""
    posts = tables.sample(tables.schema.numbers["posts"], 5_000, random)
    for user, days in zip(examples["id"].tolist(), examples["t"], strict=True):
        body = {"nodes": [user], "at": format_time(at := round(days * DAY))}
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stack_travel", type=ModelFolder.at, help="its model folder")
    parser.add_argument("ogbn_arxiv", type=ModelFolder.at, help="its model folder")
    given, database = parser.parse_args(), load("stack_travel", "engagement")
    test = database.sql("FROM examples WHERE split = 'test' ORDER BY hash(n)").df()

    # Only its speed counts here, so the model learns from a sample.
    database.execute(
        f"CREATE OR REPLACE TABLE examples AS FROM examples ORDER BY hash(n) LIMIT {SAMPLE}"
    )
    inputs = stack_travel(database).to_numpy(np.float32)
    sample = database.sql("FROM examples ORDER BY n").df()
    trees, features = fit(inputs, sample, {"num_leaves": 24}), by_indexed_sql(database)
    first = map(features, sample[["id", "t"]][:200].itertuples(index=False))
    np.testing.assert_allclose(np.array(list(first), np.float32), inputs[:200], 1e-4, 1e-4)

    def hand_made(example: tuple[int, float]) -> None:
        trees.predict(np.array([features(example)], np.float32), num_threads=1)

    tables, pairs = (
        first_view(given.stack_travel).tables,
        [*test[["id", "t"]].itertuples(index=False)],
    )
    with (
        serving(given.ogbn_arxiv, "--models", "context") as (plain, _),
        serving(given.stack_travel, "--models", "history") as (linked, _),
    ):
        cases = {
            "`context` on ogbn-arxiv": (
                plain,
                bodies(stored_nodes(first_view(given.ogbn_arxiv), random)),
            ),
            "`history` on stack_travel": (linked, list(questions(tables, test, assume=False))),
            "The same, with one assumed row": (linked, list(questions(tables, test, assume=True))),
        }
        found = {name: [] for name in (*cases, "Indexed SQL and LightGBM, with no HTTP")}
        for turn in range(ROUNDS):
            for name, (port, asked) in cases.items():
                found[name].append(
                    flat_out(f"http://127.0.0.1:{port}/v1/predict", asked, SECONDS)[:2]
                )
            name = list(found)[-1]
            seconds = race({name: hand_made}, [pairs[:100], pairs[100 + turn :: ROUNDS][:1_500]])
            found[name].append(np.percentile(seconds[name], [50, 99]))
    middle = {name: np.median(rounds, axis=0) for name, rounds in found.items()}
    peer = next(iter(middle.values()))[0]
    table(
        ["One prediction", "Median", "Ratio", "p99"],
        (
            [name, duration(m), f"{m / peer:.2f}", duration(tail)]
            for name, (m, tail) in middle.items()
        ),
    )


if __name__ == "__main__":
    main()

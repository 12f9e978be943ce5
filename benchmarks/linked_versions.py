"""What it costs a prediction that a row has very many versions.

The folder is one of `fewhop train --dataset payments`. Its default student reads a graph in which
payments have ids, so that a version can change a link as well as a value.
"""

from functools import partial

import numpy as np

from arguments import folder_parser
from fewhop.core.graph.layouts import view_of
from fewhop.core.graph.view import GraphView
from fewhop.core.inference.messages import PredictRequest
from fewhop.core.inference.scorer import Scorer
from fewhop.core.inference.warm_up import warm_up
from fewhop.core.schema.change import SINCE_CELL, Change, ParsedChange
from fewhop.core.schema.times import DAY, format_time
from fewhop.training import Dataset
from fewhop.training.data.sources.public.payments import generate_payments
from harness import duration, race

FEW, MANY = 10, 100_000
ACCOUNT, OTHER, PAYMENT = "a1000", "a1001", "p0"
ROUNDS, BATCH = 11, 1_000


def with_ids_for_payments() -> GraphView:
    """Return the payments graph, in which a payment has an id and so can change."""
    graph = generate_payments()
    payments = graph["tables"]["payments"]
    payments["file"]["id"] = [f"p{number}" for number in range(len(payments["file"]))]
    payments["id"] = "id"
    return view_of(Dataset.from_graph(graph).snapshot)


def with_versions(view: GraphView, count: int, start: int) -> GraphView:
    """Over ten days, an account changes its country, and a payment moves to it and away again."""
    times = [format_time(start + 10 * DAY * number // count) for number in range(count)]
    for first in range(0, count, BATCH):
        batch = list(enumerate(times))[first : first + BATCH]
        accounts = [
            {"account_id": ACCOUNT, "country": ("DE", "US")[number % 2], SINCE_CELL: time}
            for number, time in batch
        ]
        payments = [
            {"id": PAYMENT, "payer": (OTHER, ACCOUNT)[number % 2], SINCE_CELL: time}
            for number, time in batch
        ]
        change = ParsedChange(upsert_rows={"accounts": accounts, "payments": payments})
        view = view.apply(change).committed()
    return view


def main() -> None:
    given = folder_parser(__doc__).parse_args()
    scorer, first = Scorer(given.folder.current()), with_ids_for_payments()
    warm_up(scorer, first)
    start, random = first.newest, np.random.default_rng(0)
    written = {str(count): with_versions(first, count, start) for count in (FEW, MANY)}
    compacted = {count: view_of(view.compacted()) for count, view in written.items()}
    among, after = start + random.integers(10 * DAY, size=50), [start + 11 * DAY] * 50
    assumed = Change(upsert_rows={"accounts": [{"account_id": ACCOUNT, "country": "FR"}]})
    cases = {
        "After the last version": (compacted, after, None),
        "At a time among the versions": (compacted, among, None),
        "The same, before a compaction": (written, among, None),
        "The same, with one more assumed": (written, among, assumed),
    }
    rows = []
    for title, (views, times, assume) in cases.items():
        requests = [
            PredictRequest(nodes=[ACCOUNT], at=format_time(int(at)), assume=assume) for at in times
        ]
        contestants = {count: partial(scorer.predict, view) for count, view in views.items()}
        few, many = map(np.median, race(contestants, [requests] * ROUNDS).values())
        rows.append([title, duration(few), duration(many), f"{many / few:.2f}"])
    header = ["A prediction", f"{FEW:,} versions", f"{MANY:,} versions", "Ratio"]
    given.page.table("versions", header, rows)


if __name__ == "__main__":
    main()

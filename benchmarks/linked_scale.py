"""What it costs that a row has or had very many children, or a graph ten times the rows.

The folder is one of `fewhop train --dataset payments`. Its models read larger generated graphs.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from arguments import folder_parser
from fewhop.core.graph.data import Seeds
from fewhop.core.graph.layouts import view_of
from fewhop.core.graph.view import GraphView
from fewhop.core.inference.messages import PredictRequest
from fewhop.core.inference.model import Model
from fewhop.core.inference.scorer import Scorer
from fewhop.core.inference.warm_up import warm_up
from fewhop.core.schema.change import Change
from fewhop.core.schema.times import DAY, SECOND, format_time
from fewhop.training import Dataset
from fewhop.training.data.sources.public.payments import generate_payments
from harness import duration, race
from pages import Page

HUBS = {"a1000": 10, "a1001": 1_000, "a1002": 1_000_000}
LARGEST = max(HUBS, key=HUBS.get)
ACCOUNTS, ROUNDS, RUN = (10_000, 100_000), 11, 256
random = np.random.default_rng(0)


def with_hubs() -> GraphView:
    """Each hub is paid by random accounts all through the year, and takes part in nothing else."""
    graph = generate_payments()
    accounts, payments = (graph["tables"][name]["file"] for name in ("accounts", "payments"))
    added = payments.sample(sum(HUBS.values()), replace=True, random_state=0)
    added["payee"] = np.repeat([*HUBS], [*HUBS.values()])
    added["payer"] = random.choice(accounts["account_id"][len(HUBS) :], len(added))
    added["at"] += pd.to_timedelta(random.integers(3_600, size=len(added)), "s")
    others = payments[~payments[["payer", "payee"]].isin([*HUBS]).any(axis=1)]
    graph["tables"]["payments"]["file"] = pd.concat([others, added], ignore_index=True)
    return view_of(Dataset.from_graph(graph).snapshot)


def appender(view: GraphView, hub: str) -> Callable[[int], None]:
    """What a write costs a replica, with no store."""

    def append(at: int) -> None:
        nonlocal view
        row = {"payer": "a2000", "payee": hub, "amount": 9.5, "at": format_time(at)}
        view = view.apply(Change(upsert_rows={"payments": [row]})).committed()

    return append


def encode(model: Model, view: GraphView, seeds: Seeds) -> None:
    list(model.encoder.encode(view, seeds, model.scaling))


def hubs(models: dict[str, Model]) -> Iterator[list[str]]:
    view = with_hubs()
    newest = view.newest

    def encoder(model: Model, hub: str) -> Callable[[int], None]:
        nodes = [view.node(hub)]
        return lambda at: encode(model, view, view.seeds(nodes, at))

    later = newest + SECOND * np.arange(ROUNDS * 100).reshape(ROUNDS, -1)
    earlier = newest - random.integers(100 * DAY, size=later.shape)
    cases = {"Appending a child, on average": (partial(appender, view), later, np.mean)}
    for name, model in models.items():
        cases[f"The encoder of `{name}`, median"] = partial(encoder, model), earlier, np.median
    for title, (make, times, middle) in cases.items():
        seconds = race({hub: make(hub) for hub in HUBS}, times.tolist())
        *fewer, most = map(middle, seconds.values())
        yield [title, *map(duration, (*fewer, most)), *(f"{most / each:.2f}" for each in fewer)]


def with_shared_device() -> tuple[GraphView, str]:
    """An account logs in on a million occasions, all through the year, on a device that others use.
    Also returns one of those others."""
    graph = generate_payments()
    logins = graph["tables"]["logins"]["file"]
    device = logins.groupby("device_id")["account_id"].nunique().idxmax()
    added = logins.sample(HUBS[LARGEST], replace=True, random_state=0)
    added = added.assign(account_id=LARGEST, device_id=device)
    added["at"] += pd.to_timedelta(random.integers(3_600, size=len(added)), "s")
    graph["tables"]["logins"]["file"] = pd.concat([logins, added], ignore_index=True)
    neighbor = logins[logins["device_id"] == device].sort_values("at")["account_id"].iloc[-1]
    return view_of(Dataset.from_graph(graph).snapshot), neighbor


def removed(view: GraphView, hub: str) -> tuple[GraphView, float, float]:
    """Remove a hub in a thread, as a server does. Also returns the seconds that this takes, and the
    longest for which another thread had to wait meanwhile."""
    change = Change(remove_rows={"accounts": [hub]}, at=format_time(view.newest))
    with ThreadPoolExecutor(1) as pool:
        ticks = [time.perf_counter()]
        removal = pool.submit(lambda: view.apply(change).committed())
        while not removal.done():
            time.sleep(0.001)
            ticks.append(time.perf_counter())
    return removal.result(), ticks[-1] - ticks[0], max(np.diff(ticks), default=0)


def removal(page: Page, scorer: Scorer) -> None:
    before, neighbor = with_shared_device()
    warm_up(scorer, before)
    after, seconds, longest_wait = removed(before, LARGEST)
    request = PredictRequest(nodes=[neighbor], at=format_time(before.newest + SECOND))
    rows = []
    for name in scorer.models:
        contestants = {
            "before": partial(scorer.predict, before, name=name),
            "after": partial(scorer.predict, after, name=name),
        }
        early, late = map(np.median, race(contestants, [[request] * 20] * ROUNDS).values())
        rows.append([f"`{name}`", duration(early), duration(late), f"{late / early:.2f}"])
    page.table(
        "hub-removal",
        ["A neighbour's prediction", "Before the removal", "After it", "Ratio"],
        rows,
        note=f"The removal took {seconds:.1f} s. "
        f"Another thread waited for {1000 * longest_wait:.0f} ms at most.",
    )


def read(accounts: int) -> tuple[GraphView, float]:
    """From CSV files, and the seconds that it takes."""
    graph = generate_payments(accounts)
    with tempfile.TemporaryDirectory() as scratch:
        for name, source in (graph["tables"] | graph["tasks"]).items():
            if "file" in source:
                source["file"].to_csv(path := Path(scratch, f"{name}.csv"), index=False)
                source["file"] = path
        start = time.perf_counter()
        return view_of(Dataset.from_graph(graph).snapshot), time.perf_counter() - start


def growth(models: dict[str, Model]) -> Iterator[list[str]]:
    views, seconds = zip(*map(read, ACCOUNTS), strict=True)
    rows, examples = [view.size[0] for view in views], []
    yield ["Rows", *map("{:,}".format, rows), f"{rows[1] / rows[0]:.2f}"]
    yield ["Reading them", *map("{:.1f} s".format, seconds), f"{seconds[1] / seconds[0]:.2f}"]
    for view in views:
        seeds = view.snapshot.examples().seeds
        examples.append([seeds[run] for run in random.integers(len(seeds), size=(3 * ROUNDS, RUN))])

    def run(model: Model, size: int, turn: int) -> None:
        encode(model, views[size], examples[size][turn])

    for name, model in models.items():
        contestants = {str(size): partial(run, model, size) for size in range(len(views))}
        found = race(contestants, np.arange(3 * ROUNDS).reshape(ROUNDS, -1))
        small, large = (np.median(each) / RUN for each in found.values())
        cells = duration(small), duration(large), f"{large / small:.2f}"
        yield [f"Encoding each example for `{name}`", *cells]


def main() -> None:
    given = folder_parser(__doc__).parse_args()
    page, scorer = given.page, Scorer(given.folder.current())
    counts = [f"{count:,}" for count in HUBS.values()]
    ratios = [f"Ratio to {count}" for count in counts[:-1]]
    page.table("hubs", ["Children", *counts, *ratios], hubs(scorer.models))
    removal(page, scorer)
    sizes = [f"{count:,}" for count in ACCOUNTS]
    page.table("linked-size", ["Accounts", *sizes, "Ratio"], growth(scorer.models))


if __name__ == "__main__":
    main()

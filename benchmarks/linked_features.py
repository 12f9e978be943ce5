"""What named features cost: their time beside `history`'s encoder, and their indexes' memory.

Each folder is one of `fewhop train` on linked tables, with the `features` student.
"""

from collections.abc import Iterator
from functools import partial
from http.client import HTTPConnection

import numpy as np
import psutil

from arguments import parser_of
from fewhop.core.encoders.base import Encoder
from fewhop.core.encoders.scaling import Scaling
from fewhop.core.encoders.temporal.features.definitions import Feature, Source, Step, Term
from fewhop.core.encoders.temporal.features.encoder import FeatureEncoder
from fewhop.core.encoders.temporal.history import HistoryEncoder
from fewhop.core.graph.data import Seeds
from fewhop.core.graph.temporal.view import TableView
from fewhop.core.inference.model import Model
from fewhop.core.inference.scorer import Scorer
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.schema.change import Change
from fewhop.core.schema.times import DAY, format_time
from fewhop.training.data.queries.examples import with_derived_labels
from harness import duration, first_view, post, race, serving
from linked_scale import HUBS, with_hubs

ROUNDS, PER_ROUND = 11, 100
Question = tuple[TableView, Seeds]


def latest_examples(view: TableView) -> list[Seeds]:
    """Draw examples from the latest fifth, whose rows have the longest pasts."""
    seeds = with_derived_labels(view.snapshot, print).examples().seeds
    latest = np.argsort(seeds.times, kind="stable")[-len(seeds) // 5 :]
    drawn = np.random.default_rng(0).choice(latest, ROUNDS * PER_ROUND)
    return [seeds[index : index + 1] for index in drawn.tolist()]


def assumed(view: TableView, seed: Seeds) -> TableView:
    """Return the view in which the latest event of the seed's row has just happened again.

    Where the row has had no event, it is the row itself that is sent.
    """
    node, at, schema = int(seed.nodes[0]), int(seed.times[0]), view.schema
    links = schema.links_into(schema.entity_table().name)
    events = [row for link in links for row in view.as_of(at).latest(node, link, 1)]
    row = max(events, key=lambda each: each.time, default=view.row_of(node, at))
    cells = row.cells()
    if events and row.table.id:
        cells[row.table.id] = "assumed"
    if events and row.table.time:
        cells[row.table.time] = format_time(at)
    return view.assuming(Change(upsert_rows={row.table.name: [cells]}), at)


def encode(encoder: Encoder, scaling: Scaling, question: Question) -> None:
    list(encoder.encode(*question, scaling))


def times(model: Model, view: TableView) -> Iterator[str]:
    """Yield the plan's time and its ratio to `history`'s, with no row assumed and then with one."""
    history = HistoryEncoder.fitted(model.encoder.time_unit, view, model.scaling)
    contestants = {
        "features": partial(encode, model.encoder, model.scaling),
        "history": partial(encode, history, model.scaling),
    }
    seeds = latest_examples(view)
    for questions in (
        [(view, seed) for seed in seeds],
        [(assumed(view, seed), seed) for seed in seeds],  # Each is new, and has no index yet.
    ):
        seconds = race(contestants, (questions[turn::ROUNDS] for turn in range(ROUNDS)))
        plan, peer = map(np.median, seconds.values())
        yield from (duration(plan), f"{plan / peer:.2f}")


def memory(folder: ModelFolder, model: Model, view: TableView) -> list[str]:
    """Return the size of the indexes, and its ratio to all else that a server then holds."""
    indexes = model.encoder.prepare(view, model.scaling)
    question = {"nodes": view.sample(1_000, np.random.default_rng(0))}
    with serving(folder, "--models", "features") as (port, pid):
        post(HTTPConnection("127.0.0.1", port), "/v1/predict", question)
        rest = psutil.Process(pid).memory_info().rss - indexes
    return [f"{indexes / (1 << 20):,.1f} MiB", f"{indexes / rest:.2f}"]


def hub_plan() -> tuple[Feature, ...]:
    """Return a plan that reads nothing but the payments to an account, in every way that it can."""
    paid, amount = Source("payments", (("payments.payee",),)), Term(column="amount", deviation=100)
    windows = [{"window": days and days * DAY} for days in (1, 7, 28, 91, None)]
    plan = [Feature(source=paid, aggregate=each) for each in ("since_first", "since_last")]
    for span in (*windows, {"latest": 3}, {"latest": 30}):
        plan.append(Feature(source=paid, aggregate="count", **span))
        for aggregate in ("sum", "mean", "spread", "change"):
            plan.append(Feature(source=paid, aggregate=aggregate, term=amount, **span))
    plan += [
        Feature(source=paid, aggregate="distinct", of_link="payments.payer", **span)
        for span in windows
    ]
    latest = Step(link="payments.payee", latest=16)
    return *plan, Feature(route=(latest,), aggregate="value", term=amount)


def hubs() -> list[str]:
    """Return the median time of that plan for each hub, and the ratio of the last two."""
    view, scaling = with_hubs(), Scaling(())
    encoder = FeatureEncoder.fitted(DAY, hub_plan(), view)

    def ask(node: int, at: int) -> None:
        encode(encoder, scaling, (view, view.seeds([node], at)))

    contestants = {hub: partial(ask, view.node(hub)) for hub in HUBS}
    times = view.newest - np.random.default_rng(0).integers(100 * DAY, size=(ROUNDS, PER_ROUND))
    seconds = [np.median(each) for each in race(contestants, times.tolist()).values()]
    title = f"{len(encoder.features)} features of them"
    return [title, *map(duration, seconds), f"{seconds[-1] / seconds[-2]:.2f}"]


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("folders", nargs="+", type=ModelFolder.at, help="they are only read")
    given, rows = parser.parse_args(), []
    for folder in given.folders:
        scorer = Scorer(folder.current(), ["features"])
        model, view = scorer.models["features"], first_view(folder).for_task(scorer.manifest.task)
        name, count = f"`{folder.path.name.removesuffix('-0')}`", len(model.encoder.features)
        rows.append([name, str(count), *times(model, view), *memory(folder, model, view)])
    stored, with_row = ["A stored row", "Ratio"], ["With an assumed row", "Ratio"]
    header = ["Task", "Features", *stored, *with_row, "Indexes", "Ratio to the rest"]
    given.page.table("feature-costs", header, rows)
    counts = [f"{count:,}" for count in HUBS.values()]
    given.page.table("feature-hubs", ["Children", *counts, f"Ratio to {counts[-2]}"], [hubs()])


if __name__ == "__main__":
    main()

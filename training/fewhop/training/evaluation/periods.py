"""What the report adds for linked tables: scores over time, and what a model leans on."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fewhop.core.graph.view import GraphView
from fewhop.core.jit import Array
from fewhop.core.releases.report import Group
from fewhop.core.schema.times import format_time
from fewhop.training.evaluation.scores import Answers

PERIODS, MOST_EXAMPLES = 6, 4_000


def by_period(answers: Answers) -> dict[str, Group] | None:
    """Of about as many test examples each, named by their first and last day."""
    view, rows = answers.data.view, answers.data.judged
    if not (view.tables and view.tables.schema.timed):
        return None
    times = view.seeds[rows, 1]
    starts = np.unique(np.sort(times)[np.arange(PERIODS) * len(times) // PERIODS])
    periods, found = starts.searchsorted(times, "right") - 1, {}
    days = len({format_time(start)[:10] for start in starts.tolist()}) == len(starts)
    for period in range(len(starts)):
        own = periods == period
        first, last = (
            format_time(int(end))[: 10 if days else None]
            for end in (times[own].min(), times[own].max())
        )
        name = first if first == last else f"{first} to {last}"
        found[name] = Group(
            nodes=own.sum(), score=answers.figure(rows[own]), intervals=answers.intervals(rows[own])
        )
    return found


def reliance(
    answers: Answers, score: Callable[[GraphView, Array], Array]
) -> dict[str, float] | None:
    """How much worse the metric is with each table or relation hidden, the most first."""
    data = answers.data
    if not (tables := data.view.tables):
        return None
    rows = np.sort(np.random.default_rng(0).permutation(data.judged)[:MOST_EXAMPLES])
    if (whole := answers.score(rows)) is None:
        return None
    found, truth = {}, answers.on(rows)[1]
    several = [
        r.name for r in tables.schema.relations if len(tables.schema.tables[r.child].links) > 1
    ]
    for name in (*tables.schema.numbers, *several):
        view = replace(data.view, tables=replace(tables, hidden=frozenset([name])))
        found[name] = (
            whole - (data.spec.score(score(view, rows), truth, answers.decision) or 0)
        ) * data.spec.unit
    return dict(sorted(found.items(), key=lambda item: -item[1]))

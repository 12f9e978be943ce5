"""How a model's score moves over time, and which parts of the graph it relies on."""

import numpy as np

from fewhop.core.graph.layouts import view_of
from fewhop.core.releases.report import Group
from fewhop.core.schema.times import format_time
from fewhop.training.evaluation.scores import Answers, Score

PERIODS, MOST_EXAMPLES = 6, 4_000
_DAY_LENGTH = len("2020-01-01")


def by_period(answers: Answers) -> dict[str, Group] | None:
    """Score periods of about as many test examples each, named by their first and last day.

    Returns None if examples have no times.
    """
    data = answers.data
    if not data.examples.task.timed:
        return None
    times = data.seeds[data.judged].times
    assert times is not None
    starts = np.unique(np.sort(times)[np.arange(PERIODS) * len(times) // PERIODS])
    periods = starts.searchsorted(times, "right") - 1
    days = {format_time(start)[:_DAY_LENGTH] for start in starts.tolist()}
    length = _DAY_LENGTH if len(days) == len(starts) else None
    groups = {}
    for period in range(len(starts)):
        own = periods == period
        first = format_time(int(times[own].min()))[:length]
        last = format_time(int(times[own].max()))[:length]
        groups[first if first == last else f"{first} to {last}"] = answers.group(data.judged[own])
    return groups


def reliance(answers: Answers, score: Score) -> dict[str, float] | None:
    """Measure how much worse the metric is with each table or link hidden, the most first.

    Returns None if the graph has no such parts.
    """
    data = answers.data
    ablations = data.view.snapshot.ablations()
    examples = np.sort(np.random.default_rng(0).permutation(data.judged)[:MOST_EXAMPLES])
    if not ablations or (whole := answers.score(examples)) is None:
        return None
    truth, losses = data.truth(examples), {}
    for name, snapshot in ablations.items():
        without = data.kind.score(score(view_of(snapshot), examples), truth, answers.decision)
        losses[name] = (whole - (without or 0)) * data.kind.unit
    return dict(sorted(losses.items(), key=lambda item: -item[1]))

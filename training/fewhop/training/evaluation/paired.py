"""Compares two models on the same examples, so that how hard the examples are cancels out."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fewhop.core.inference.tasks.base import TaskKind
from fewhop.core.jit import Array

_DRAWS = 100
_MOST_VALUES = 100_000


class Verdicts(NamedTuple):
    """One model's scores, and what its decision chose from them."""

    scores: Array
    chosen: Array

    def taken(self, index: Array) -> "Verdicts":
        """Return those of some of the examples."""
        return Verdicts(self.scores[index], self.chosen[index])

    def score(self, kind: TaskKind, truth: Array) -> float | None:
        """Return the score that they earn against these labels."""
        return kind.judge(self.scores, self.chosen, truth)


@dataclass(frozen=True)
class Gap:
    """How much higher the first model scores than the second, and the standard error of that."""

    size: float
    error: float


def gap(kind: TaskKind, first: Verdicts, second: Verdicts, truth: Array) -> Gap | None:
    """Measure the gap by a paired bootstrap, which suits any metric.

    Returns None if these examples do not define the metric.
    """

    def difference(index: Array) -> float | None:
        ours, theirs = (each.taken(index).score(kind, truth[index]) for each in (first, second))
        return None if ours is None or theirs is None else ours - theirs

    count, random = len(truth), np.random.default_rng(0)
    size = difference(np.arange(count))
    if size is None:
        return None
    ours, theirs = kind.each_score(first.chosen, truth), kind.each_score(second.chosen, truth)
    if ours is not None and theirs is not None:  # A mean over examples needs no draws.
        return Gap(size, float((ours - theirs).std() / np.sqrt(count)))
    # A smaller draw is quicker, and its deviation is larger by the root of the ratio.
    drawn = min(count, max(_MOST_VALUES // truth.shape[1], 1_000))
    draws = (difference(random.integers(count, size=drawn)) for _ in range(_DRAWS))
    defined = [each for each in draws if each is not None]
    return Gap(size, float(np.std(defined) * np.sqrt(drawn / count)))

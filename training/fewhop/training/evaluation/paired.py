"""Compares two models on the same nodes, so that how hard the nodes are cancels out."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fewhop.core.jit import Array
from fewhop.training.data.task import TaskSpec

_DRAWS = 100
_MOST_VALUES = 100_000


class Verdicts(NamedTuple):
    """One model's scores, and what its decision chose from them."""

    scores: Array
    chosen: Array

    def at(self, nodes: Array) -> "Verdicts":
        return Verdicts(self.scores[nodes], self.chosen[nodes])

    def score(self, spec: TaskSpec, truth: Array) -> float | None:
        return spec.judge(self.scores, self.chosen, truth)


@dataclass(frozen=True)
class Gap:
    """How much higher the first model scores than the second, and the standard error of that."""

    size: float
    error: float


def gap(spec: TaskSpec, first: Verdicts, second: Verdicts, truth: Array) -> Gap | None:
    """By a paired bootstrap, which suits any metric. None where these nodes do not define it."""

    def difference(at: Array) -> float | None:
        ours, theirs = (v.at(at).score(spec, truth[at]) for v in (first, second))
        return None if ours is None or theirs is None else ours - theirs

    count, random = len(truth), np.random.default_rng(0)
    if (size := difference(np.arange(count))) is None:
        return None
    if spec.metric == "accuracy":  # a mean over nodes needs no draws
        ours, theirs = (spec.right(each.chosen, truth).astype(float) for each in (first, second))
        return Gap(size, float((ours - theirs).std() / np.sqrt(count)))
    # A smaller draw is quicker, and its deviation is larger by the root of the ratio.
    drawn = min(count, max(_MOST_VALUES // truth.shape[1], 1_000))
    draws = (difference(random.integers(count, size=drawn)) for _ in range(_DRAWS))
    found = [each for each in draws if each is not None]
    return Gap(size, float(np.std(found) * np.sqrt(drawn / count)))

"""Decides whether a new release may replace the current one."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from fewhop.core.jit import Array
from fewhop.training.goal import Goal
from fewhop.training.paired import Verdicts, gap

Finding: TypeAlias = Literal["no_worse", "worse", "inconclusive"]
_Z = 1.645  # 95%, one-sided
_CLEAR = 0.03
"""With a standard error under this, a release with any real skill would have shown it."""


@dataclass(frozen=True)
class Judgement:
    finding: Finding
    reason: str
    current: float | None = None
    new: float | None = None
    bounds: tuple[float, float] | None = None
    """On the new score less the current one. Each holds with 95% confidence."""


def judge(goal: Goal, new: Verdicts, current: Verdicts, truth: Array, margin: float) -> Judgement:
    """A paired test of non-inferiority. The new release must also do better than guessing, since
    labels that are noise make any two releases look alike."""
    count, found = len(truth), gap(goal, new, current, truth)
    if found is None:
        return Judgement("inconclusive", f"The holdout lacks a class, so it has no {goal.metric}.")
    # n nodes on which two releases agree leave room for 3 in n on which they would not.
    reach = max(_Z * found.error, 3 / count)
    low, high = found.size - reach, found.size + reach
    figures = current.score(goal, truth), new.score(goal, truth), (low, high)
    # Its own answers, given to the wrong nodes, are a guess that suits every metric.
    order = np.random.default_rng(0).permutation(count)
    skill = gap(goal, new, Verdicts(new.scores[order], new.chosen[order]), truth)
    if low < -margin and high < 0:
        return Judgement("worse", "The new release is worse.", *figures)
    if skill is None or skill.size <= 2 * _Z * skill.error:
        reason = "The new release does not surely beat guessing. Check the labels."
        enough = skill is not None and skill.error < _CLEAR
        return Judgement("worse" if enough else "inconclusive", reason, *figures)
    if low < -margin:
        reason = (
            f"{count:,} labels are too few to show that the new release is at most "
            f"{100 * margin:g} points worse. Write more labels, or raise --margin."
        )
        return Judgement("inconclusive", reason, *figures)
    return Judgement("no_worse", "The new release is no worse.", *figures)

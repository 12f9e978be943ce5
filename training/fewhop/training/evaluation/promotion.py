"""Decides whether a new release may replace the current one."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np
from scipy.stats import rankdata

from fewhop.core.jit import Array
from fewhop.core.releases.report import amount
from fewhop.training.data.task import TaskSpec
from fewhop.training.evaluation.paired import Verdicts, gap

Finding: TypeAlias = Literal["no_worse", "worse", "inconclusive"]
Pair: TypeAlias = tuple[Verdicts, Verdicts]
"""The new release's answers, and the current one's."""
FEWEST_OF_A_CLASS = 20
_Z = 1.645  # 95%, one-sided
_SHUFFLES, _MOST_VALUES = 50, 1_000_000
_CLEAR = 0.02
"""Where guesses deviate by less than this, a release with any real skill would have shown it."""


@dataclass(frozen=True)
class Judgement:
    finding: Finding
    reason: str
    current: float | None = None
    new: float | None = None
    bounds: tuple[float, float] | None = None
    """On how much better the new release is. Each holds with 95% confidence."""


def check_promotion(
    spec: TaskSpec,
    defaults: Pair,
    students: Mapping[str, Pair],
    truth: Array,
    written: Array,
    margin: float,
) -> Judgement:
    """A paired test of non-inferiority on the whole holdout, which lesser tests can overrule.

    The labels in the mask `written` are looked at apart, or those from the dataset could hide a
    feed that has gone wrong. So is each student that both releases have, which callers may name.
    """
    found = _compared(spec, defaults, truth, margin)
    if found.finding == "worse" or found.bounds is None:
        return found
    recent = defaults[0].at(written), defaults[1].at(written)
    if _rare(spec, truth[written]) >= FEWEST_OF_A_CLASS:
        if _compared(spec, recent, truth[written], margin).finding == "worse":
            return replace(found, finding="worse", reason="It is worse on the written labels.")
        if doubt := _guesses(spec, recent[0], truth[written]):
            reason = "It does not surely beat guessing on the written labels. Check them."
            return replace(found, finding=doubt, reason=reason)
    if doubt := _guesses(spec, defaults[0], truth):
        reason = "It does not surely beat guessing. Check the labels."
        return replace(found, finding=doubt, reason=reason)
    for name, pair in students.items():
        if (bounds := _compared(spec, pair, truth, margin).bounds) and bounds[1] < -margin:
            return replace(found, finding="worse", reason=f"Its student {name} is worse.")
    return found


def _compared(spec: TaskSpec, pair: Pair, truth: Array, margin: float) -> Judgement:
    count, found = len(truth), gap(spec, *pair, truth)
    if found is None or (spec.metric != "accuracy" and _rare(spec, truth) < FEWEST_OF_A_CLASS):
        needs = "of the rarer class" if spec.classes else "labels besides the commonest value"
        reason = f"For {spec.metric}, the holdout needs {FEWEST_OF_A_CLASS} {needs}."
        return Judgement("inconclusive", reason)
    # n nodes on which two releases agree leave room for 3 in n on which they would not.
    reach = max(_Z * found.error, 3 / count)
    low, high = found.size - reach, found.size + reach
    new, current = (spec.figure(each.score(spec, truth)) for each in pair)
    figures = current, new, (low * spec.unit, high * spec.unit)
    if low >= -margin:
        return Judgement("no_worse", "The new release is no worse.", *figures)
    if high < 0:
        return Judgement("worse", "The new release is worse.", *figures)
    allowed = f"{100 * margin:g} points" if spec.classes else amount(margin * spec.unit)
    reason = (
        f"{count:,} labels are too few to show that the new release is at most "
        f"{allowed} worse. Write more labels, or raise --margin."
    )
    return Judgement("inconclusive", reason, *figures)


def _guesses(spec: TaskSpec, new: Verdicts, truth: Array) -> Finding | None:
    """Labels that are noise make any two releases look alike. A release's own answers, given to
    the wrong nodes, are a guess that suits every metric, so this is a permutation test."""
    if spec.decision.knots:  # by rank, since a long tail would leave any skill in doubt
        spec, truth = replace(spec, metric="r2"), rankdata(truth, axis=0)
        new = Verdicts(new.scores, rankdata(new.chosen, axis=0))
    random = np.random.default_rng(0)
    some = random.permutation(len(truth))[: max(_MOST_VALUES // truth.shape[1], 1_000)]
    if (own := new.at(some).score(spec, truth[some])) is None:
        return "inconclusive"
    guesses = [
        new.at(random.permutation(some)).score(spec, truth[some]) or 0 for _ in range(_SHUFFLES)
    ]
    if own - np.mean(guesses) > 2 * _Z * np.std(guesses):
        return None
    return "worse" if np.std(guesses) < _CLEAR else "inconclusive"


def _rare(spec: TaskSpec, truth: Array) -> int:
    """How many nodes stand on the smaller side of the positive class, or of the commonest."""
    if not spec.classes:
        return len(truth) - int(np.unique(truth, return_counts=True)[1].max(initial=0))
    sides = np.minimum(truth.sum(0), len(truth) - truth.sum(0))
    return int(sides.max() if spec.decision.positive is None else sides[spec.decision.positive])

"""Decides whether a new release may replace the current one."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, TypeAlias

import numpy as np

from fewhop.core.errors import option
from fewhop.core.inference.tasks.base import Scale, TaskKind
from fewhop.core.jit import Array
from fewhop.core.releases.report import amount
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
    """What a comparison of two releases found, and the figures that it rests on."""

    finding: Finding
    reason: str
    current: float | None = None
    new: float | None = None
    bounds: tuple[float, float] | None = None
    """On how much better the new release is. Each holds with 95% confidence."""


def check_promotion(
    kind: TaskKind,
    defaults: Pair,
    students: Mapping[str, Pair],
    truth: Array,
    written: Array,
    margin: float,
) -> Judgement:
    """Make a paired test of non-inferiority on the whole holdout, which lesser tests can overrule.

    The labels in the mask `written` are looked at apart, or those from the dataset could hide a
    feed that has gone wrong. So is each student that both releases have, which callers may name.
    """
    margin = kind.margin(margin, defaults[1].score(kind, truth) or 0)
    found = _compared(kind, defaults, truth, margin)
    if found.finding == "worse" or found.bounds is None:
        return found
    recent = defaults[0].taken(written), defaults[1].taken(written)
    if kind.rare_count(truth[written]) >= FEWEST_OF_A_CLASS:
        if _compared(kind, recent, truth[written], margin).finding == "worse":
            return replace(found, finding="worse", reason="It is worse on the written labels.")
        if doubt := _guesses(kind, recent[0], truth[written]):
            reason = "It does not surely beat guessing on the written labels. Check them."
            return replace(found, finding=doubt, reason=reason)
    if doubt := _guesses(kind, defaults[0], truth):
        reason = "It does not surely beat guessing. Check the labels."
        return replace(found, finding=doubt, reason=reason)
    for name, pair in students.items():
        if (bounds := _compared(kind, pair, truth, margin).bounds) and bounds[1] < -margin:
            return replace(found, finding="worse", reason=f"Its student {name} is worse.")
    return found


def _compared(kind: TaskKind, pair: Pair, truth: Array, margin: float) -> Judgement:
    count, found = len(truth), gap(kind, *pair, truth)
    if found is None or (kind.metric != "accuracy" and kind.rare_count(truth) < FEWEST_OF_A_CLASS):
        needs = "of the rarer class" if kind.classes else "labels besides the commonest value"
        reason = f"For {kind.metric}, the holdout needs {FEWEST_OF_A_CLASS} {needs}."
        return Judgement("inconclusive", reason)
    # n nodes on which two releases agree leave room for 3 in n on which they would not.
    reach = max(_Z * found.error, 3 / count)
    low, high = found.size - reach, found.size + reach
    new, current = (kind.figure(each.score(kind, truth)) for each in pair)
    judgement = partial(
        Judgement, current=current, new=new, bounds=(low * kind.unit, high * kind.unit)
    )
    if low >= -margin:
        return judgement("no_worse", "The new release is no worse.")
    if high < 0:
        return judgement("worse", "The new release is worse.")
    is_share = kind.scale is Scale.SHARE
    allowed = f"{100 * margin:.3g} points" if is_share else amount(margin * kind.unit)
    reason = (
        f"{count:,} labels are too few to show that the new release is at most "
        f"{allowed} worse. Write more labels, or raise {option('margin')}."
    )
    return judgement("inconclusive", reason)


def _guesses(kind: TaskKind, new: Verdicts, truth: Array) -> Finding | None:
    """Return a finding if the new release does not surely beat guessing, and otherwise None.

    Labels that are noise make any two releases look alike. A release's own answers, given to the
    wrong nodes, are a guess that suits most metrics, so this is a permutation test. A kind of task
    may have a guess of its own.
    """
    kind, chosen, truth = kind.against_guessing(new.chosen, truth)
    new = Verdicts(new.scores, chosen)
    random = np.random.default_rng(0)
    some = random.permutation(len(truth))[: max(_MOST_VALUES // truth.shape[1], 1_000)]
    if (own := new.taken(some).score(kind, truth[some])) is None:
        return "inconclusive"
    guesses = []
    for _ in range(_SHUFFLES):
        guess = new.taken(random.permutation(some))
        if (drawn := kind.guessed(guess.chosen, random)) is not None:
            guess = Verdicts(guess.scores, drawn)
        guesses.append(guess.score(kind, truth[some]) or 0)
    if own - np.mean(guesses) > 2 * _Z * np.std(guesses):
        return None
    return "worse" if np.std(guesses) < _CLEAR else "inconclusive"

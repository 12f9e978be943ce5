"""Fits the threshold of a class, and tells whether it keeps the precision that was asked for."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from fewhop.core.errors import option
from fewhop.core.jit import Array

CONFIDENCE = 0.95
"""A threshold is to have the precision that was asked for with this confidence."""


class Flagged(NamedTuple):
    """How many answers gave a class, how many of those rightly, and how many should have."""

    given: int
    hits: int
    wanted: int

    @property
    def precision(self) -> float | None:
        return self.hits / self.given if self.given else None

    @property
    def recall(self) -> float | None:
        return self.hits / self.wanted if self.wanted else None

    @property
    def least_precision(self) -> float:
        """The precision that these answers vouch for."""
        return float(wilson_lower_bound(self.hits, max(self.given, 1)))


def wilson_lower_bound(hits: Array | int, count: Array | int) -> Array:
    """Return what the true share of hits is at least, with CONFIDENCE (Wilson, 1927)."""
    z = NormalDist().inv_cdf(CONFIDENCE)
    spread = z * np.sqrt(hits * (1 - hits / count) + z * z / 4)
    return np.asarray(np.maximum(hits + z * z / 2 - spread, 0) / (count + z * z))


def threshold_curve(scores: Array, truth: Array) -> tuple[Array, Array, Array]:
    """Return each distinct score from the highest down, how many reach it, and how many rightly."""
    order = np.argsort(-scores, kind="stable")
    ranked = scores[order].astype(np.float64)
    last_of_level = np.flatnonzero(np.append(ranked[:-1] > ranked[1:], True))
    return ranked[last_of_level], last_of_level + 1, np.cumsum(truth[order])[last_of_level]


def fit_threshold(scores: Array, truth: Array, precision: float | None) -> float:
    """Return the threshold with the best F1, or with the most recall at some `precision`.

    These examples must vouch for that precision, and three of three that are right vouch for
    little. If no threshold is enough, it is the one for which they vouch the most. It lies halfway
    between two scores, so that none of these examples hangs on rounding.
    """
    if not truth.any():
        return 0.5
    levels, given, hits = threshold_curve(scores, truth)
    if precision is None:
        quality = hits / (given + truth.sum())
    else:
        vouched = wilson_lower_bound(hits, given)
        is_enough = vouched >= precision
        quality = np.where(is_enough, hits, -1) if is_enough.any() else vouched
    best = quality.argmax()
    level, below = np.append(levels, 0)[best : best + 2]
    middle = np.float32((level + below) / 2)
    return float(middle if middle > below else level)


def precision_warnings(
    name: str, goal: float, fitted: Flagged, test: Flagged | None, source: str = "validation nodes"
) -> list[str]:
    """Warn where a model may miss the precision. Its threshold was `fitted` on the `source`."""
    warnings = []
    if fitted.least_precision < goal:
        warnings.append(
            f"No threshold gives {name} a precision of {goal:.1%} that the {source} can vouch for. "
            f"It has the surest one, which flags {fitted.given:,} of them, {fitted.hits:,} "
            f"rightly. So with {CONFIDENCE:.0%} confidence its precision is "
            f"{fitted.least_precision:.1%} or more. Lower {option('precision')}, or label more "
            "nodes."
        )
    if test and test.wanted and (test.precision or 0) < goal:
        outcome = f"{test.hits:,} of the {test.given:,} that it flags are right"
        outcome = f"{outcome}, or {test.precision:.1%}" if test.given else "it flags none"
        warnings.append(f"On the test nodes, {name} misses the precision of {goal:.1%}: {outcome}.")
    return warnings


def is_precision_warning(warning: str) -> bool:
    """Tell whether `precision_warnings` made this one."""
    return warning.startswith(("No threshold gives ", "On the test nodes, "))

"""Measures how far a confidence means what it says."""

import numpy as np

from fewhop.core.inference.decision import Decision
from fewhop.core.jit import Array
from fewhop.core.releases.report import Bin

BINS = 15


def reliability(scores: Array, truth: Array, decision: Decision) -> list[Bin]:
    """How often answers of each confidence are right. With several labels, each class is one."""
    chosen, truth = decision.chosen(scores), truth[:, : scores.shape[1]]
    if decision.multilabel:
        sure, right = np.where(chosen, scores, 1 - scores).ravel(), (chosen == truth).ravel()
    else:
        sure, right = scores[chosen], truth[chosen]
    bins = np.minimum((sure * BINS).astype(int), BINS - 1)
    sums = zip(np.bincount(bins), np.bincount(bins, sure), np.bincount(bins, right), strict=True)
    return [Bin(answers=n, confidence=s / n, right=r / n) for n, s, r in sums if n]


def calibration_error(bins: list[Bin]) -> float:
    """The expected calibration error: the mean gap between confidence and being right."""
    gaps = [abs(each.confidence - each.right) for each in bins]
    return float(np.average(gaps, weights=[each.answers for each in bins]))

"""The metrics of classes. They match scikit-learn's, whose checks can take longer than an epoch."""

import numpy as np

from fewhop.core.jit import Array
from fewhop.core.releases.report import Bin

CALIBRATION_BINS = 15


def f1(chosen: Array, truth: Array) -> Array:
    """Return the F1 score of each column of two masks, which is 0 for an empty one."""
    scores: Array = 2 * (chosen & truth).sum(0) / np.maximum(chosen.sum(0) + truth.sum(0), 1)
    return scores


def roc_auc(scores: Array, truth: Array) -> float | None:
    """Return the area under the ROC curve, or None if all labels are alike."""
    if truth.all() or not truth.any():
        return None
    hits, misses = _counts_by_level(scores, truth)
    return float(misses @ (hits.cumsum() - hits / 2) / (hits.sum() * misses.sum()))


def average_precision(scores: Array, truth: Array) -> float | None:
    """Return the area under the curve of precision and recall, or None if all labels are alike."""
    if truth.all() or not truth.any():
        return None
    hits, misses = _counts_by_level(scores, truth)
    return float(hits @ (hits.cumsum() / (hits + misses).cumsum()) / hits.sum())


RANKINGS = {"roc_auc": roc_auc, "average_precision": average_precision}
"""These metrics read the scores of one class, and no decision."""


def _counts_by_level(scores: Array, truth: Array) -> tuple[Array, Array]:
    """Count the positive and the negative examples at each distinct score, from the highest."""
    levels = np.unique(-scores, return_inverse=True)[1]
    return np.bincount(levels, truth), np.bincount(levels, ~truth)


def calibration_bins(confidence: Array, is_right: Array) -> list[Bin]:
    """Return how often the answers within each range of confidence are right."""
    bins = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    sums = np.bincount(bins), np.bincount(bins, confidence), np.bincount(bins, is_right)
    return [
        Bin(answers=count, confidence=sure / count, right=right / count)
        for count, sure, right in zip(*sums, strict=True)
        if count
    ]


def calibration_error(bins: list[Bin]) -> float:
    """Return the expected calibration error: the mean gap between confidence and being right."""
    gaps = [abs(each.confidence - each.right) for each in bins]
    return float(np.average(gaps, weights=[each.answers for each in bins]))

"""Measures whether one column alone all but gives the label away.

The column's values are put in bins, and each example is given the class that its bin has in the
other folds. Examples that read the same row share a fold, or a column that merely tells rows apart,
as a birthday does, would seem to know their labels.
"""

from dataclasses import dataclass

import numpy as np

from fewhop.core.jit import Array
from fewhop.training.data.dataset.leaks.sample import FEWEST_ROWS, Cohort

_FOLDS = 5
_MOST_BINS_PER_CLASS, _FEWEST_IN_A_BIN = 16, 5
_SKILL = 0.87
"""This is how much of the way from guessing to a perfect balanced accuracy gives a label away. For
two classes it is 93.5% of each, which a status that is wrong for one row in twenty still gets."""
_RARE, _RECALL, _PRECISION, _ODDS_RATIO = 1 / 3, 0.5, 0.7, 200
"""A rare label is given away as well by values that most of its examples have, and hardly any
other does. That is a status which was set for only some of the frauds."""


@dataclass(frozen=True, eq=False)
class Values:
    """What each example of a sample reads in one column."""

    values: Array
    """NaN is a gap, and infinity says that there is no row to read. Both count as values."""
    ordered: bool
    """Whether values that are near each other are alike, as numbers are and categories are not."""
    keys: Array
    """The key of the row that each was read from, or of the last row on the way there."""


def evidence(column: Values, cohorts: list[Cohort]) -> str | None:
    """Return in words how well a column predicts the label, or None unless it gives that away."""
    for cohort in cohorts:
        keys, classes = column.keys[cohort.part], cohort.classes
        bins = _bins(column.values[cohort.part], column.ordered, classes)
        if not bins.any():
            continue
        found = _tells_classes_apart(bins, classes, keys)
        is_unusual = (classes > 0).astype(np.int64)
        if np.average(is_unusual, weights=cohort.weights) <= _RARE:
            if classes.max() > 1:  # Two kinds of fraud may have one status, unlike all the rest.
                found = found or _tells_classes_apart(bins, is_unusual, keys, cohort.weights)
            found = found or _marks_the_unusual(bins, is_unusual, keys, cohort.weights)
        if found:
            return f"among {cohort.name}, {found}"
    return None


def likeliest(columns: Array, classes: Array) -> Array:
    """Score each of many [examples, columns] by how far the classes' means or gaps lie apart.

    That is the share of the variance that lies between the classes, which is quick to find.
    """
    members = np.equal.outer(np.unique(classes), classes).astype(np.float64)
    sizes = members.sum(axis=1, keepdims=True)

    def share_between(values: Array) -> Array:
        centred = values - values.mean(axis=0)
        between = (np.square(members @ centred) / sizes).sum(axis=0)
        return np.asarray(between / np.maximum(np.square(centred).sum(axis=0), 1e-300))

    is_known = np.isfinite(columns)
    known = np.where(is_known, columns, 0).astype(np.float64)
    return np.asarray(np.maximum(share_between(known), share_between(is_known.astype(np.float64))))


def _bins(values: Array, ordered: bool, classes: Array) -> Array:
    """Return each value's bin, counted from 0. Values that occur only once share one."""
    distinct, bins, counts = np.unique(values, return_inverse=True, return_counts=True)
    sizes = np.bincount(classes)
    per_class = np.clip(sizes.min() // _FEWEST_IN_A_BIN, 1, _MOST_BINS_PER_CLASS)
    wanted = per_class * len(sizes)
    if not ordered or len(distinct) <= wanted:
        merged = np.where(counts > 1, np.arange(len(distinct)), -1)
    else:
        # With classes weighed alike, a column that sorts them is cut just where they meet.
        mass = np.bincount(bins, weights=per_class / sizes[classes])
        is_apart = (mass >= 1) | ~np.isfinite(distinct)
        merged = np.where(is_apart, wanted + np.arange(len(mass)), mass.cumsum() - mass / 2)
    return np.asarray(np.unique(merged.astype(np.int64), return_inverse=True)[1][bins])


def _predicted(bins: Array, classes: Array, keys: Array, weights: Array) -> Array:
    """Return the class with the most weight in each example's bin, in the folds but its own."""
    folds = (keys % np.uint64(_FOLDS)).astype(np.int64)
    shape = _FOLDS, int(bins.max()) + 1, int(classes.max()) + 1
    cells = np.ravel_multi_index((folds, bins, classes), shape)
    totals = np.bincount(cells, weights, minlength=int(np.prod(shape))).reshape(shape)
    return np.asarray((totals.sum(axis=0) - totals).argmax(axis=2)[folds, bins])


def _tells_classes_apart(
    bins: Array, classes: Array, keys: Array, weights: Array | None = None
) -> str | None:
    """Judge by balanced accuracy. `weights` are for classes that have been merged."""
    weights = np.ones(len(classes)) if weights is None else weights
    balanced = weights / np.bincount(classes, weights)[classes]
    is_right = _predicted(bins, classes, keys, balanced) == classes
    accuracy, chance = np.average(is_right, weights=balanced), 1 / (classes.max() + 1)
    if accuracy < chance + _SKILL * (1 - chance):
        return None
    if min(len(np.unique(keys[side])) for side in (classes == 0, classes > 0)) < FEWEST_ROWS:
        return None
    return f"it alone has a balanced accuracy of {accuracy:.0%}"


def _marks_the_unusual(bins: Array, is_unusual: Array, keys: Array, weights: Array) -> str | None:
    is_marked = _predicted(bins, is_unusual, keys, weights) == 1
    hits, misses = is_marked & (is_unusual == 1), ~is_marked & (is_unusual == 1)
    false_alarms, rest = is_marked & (is_unusual == 0), ~is_marked & (is_unusual == 0)
    found = weights[hits].sum()
    recall = found / (found + weights[misses].sum())
    if recall < _RECALL or len(np.unique(keys[hits])) < FEWEST_ROWS:
        return None
    # Half an example more stands for those that the sample is too small to show.
    num_false = false_alarms.sum() + 0.5
    precision = found / (found + num_false * weights[is_unusual == 0].mean())
    odds_ratio = hits.sum() / (misses.sum() + 0.5) * rest.sum() / num_false
    if precision < _PRECISION or odds_ratio < _ODDS_RATIO:
        return None
    return f"it alone finds {recall:.0%} of the rarer labels, and hardly any other"

"""Finds a column that gives the label away."""

import numpy as np

from fewhop.core.jit import Array
from fewhop.core.schema.labels import code_numbers

_SAMPLE, _ENOUGH_PAIRS = 50_000, 20


def gives_away(values: Array, labels: Array, ordered: bool) -> bool:
    """Say whether nodes with the same value nearly always share a label.

    If values are `ordered`, the nearest one counts as the same.
    Having no value counts as a value, since a gap may tell as much.
    """
    rows = np.random.default_rng(0).permutation(np.flatnonzero(labels >= 0))[:_SAMPLE]
    rows = rows[np.argsort(values[rows], kind="stable")]
    values, labels = np.nan_to_num(values[rows], nan=np.inf), labels[rows]
    paired = (values[1:] == values[:-1]) | ordered
    if paired.sum() < max(_ENOUGH_PAIRS, 0.3 * len(rows)):
        return False
    shares = np.unique(labels[1:][paired], return_counts=True)[1] / paired.sum()
    by_chance = paired.sum() * (1 - (shares**2).sum())
    borders = (len(shares) - 1) * ordered  # which even a perfect order has
    differing = (labels[1:] != labels[:-1])[paired].sum() - borders
    return bool(by_chance >= 2 * borders + 8 and differing <= 0.03 * by_chance)


def bands(codes: Array) -> Array:
    """Sort labels that are numbers into up to five classes of about one size. No label gives -1."""
    values = code_numbers(codes)
    known = np.sort(values[~np.isnan(values)])
    cuts = np.unique(known[:: len(known) // 5 + 1][1:])
    return np.where(np.isnan(values), -1, cuts.searchsorted(values))

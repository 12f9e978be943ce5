"""What the readers of datasets share about labels."""

from collections.abc import Callable, Sequence
from itertools import compress

import numpy as np

from fewhop.core.errors import listed, quoted
from fewhop.core.jit import Array

MANY_VALUES = 20
"""Labels that are numbers, and have more values than this, may not be meant as classes."""


def without_unknown(flags: Array, names: Sequence[str], warn: Callable[[str], None]) -> Array:
    """Return a matrix of 0, 1 and NaN, in which a node's classes are all known or all unknown.

    A gap is a no only in a column that has no other way to say it.
    """
    gaps = np.isnan(flags)
    gaps[gaps.all(1)] = False
    ticked = ~(flags == 0).any(0)
    if (some := ticked & gaps.any(0)).any():
        warn(
            f"No node has 0 for the class {listed(map(quoted, compress(names, some)), 5)}, so a "
            "missing value there counts as 0."
        )
    flags = np.where(gaps & ticked, 0, flags)
    if (unsure := (gaps & ~ticked).any(1)).any():
        warn(
            f"Left out the labels of {unsure.sum():,} nodes, for which the class "
            f"{listed(map(quoted, compress(names, gaps.any(0) & ~ticked)), 5)} is missing. "
            "If missing means no, put 0 there."
        )
    flags[unsure] = np.nan
    return flags

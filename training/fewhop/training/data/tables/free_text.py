"""Makes a column of free text into the runs that a graph stores."""

from collections.abc import Sequence

import numpy as np

from fewhop.core.jit import Array
from fewhop.core.schema.terms import MAX_SLOTS, write_text

_FEWEST_SLOTS, _STEP, _SAMPLE = 48, 16, 2_000


def fitting_slots(values: Sequence[str]) -> int:
    """Enough for all terms of 95% of the texts. The others lose parts of words before words."""
    if not values:
        return MAX_SLOTS
    runs = encode(sorted(values)[:: len(values) // _SAMPLE + 1], MAX_SLOTS)[0]
    used = np.percentile(np.count_nonzero(runs, axis=1), 95)
    return max(int(np.ceil(used / _STEP)) * _STEP, _FEWEST_SLOTS)


def encode(values: Sequence[str], slots: int) -> tuple[Array, dict[int, str]]:
    """A run for each value, and the values by their keys."""
    runs = np.empty((len(values), slots), np.float32)
    return runs, {write_text(text, run): text for text, run in zip(values, runs, strict=True)}

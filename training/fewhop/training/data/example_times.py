"""Splits a task's examples by their times."""

import numpy as np

from fewhop.core.errors import FewhopError
from fewhop.core.jit import Array
from fewhop.core.schema.task import Split
from fewhop.core.schema.times import format_time
from fewhop.training.data.splits import SPLIT_ENDS, periods_of


def split_by_time(times: Array, known_at: Array, ends: tuple[float, float] = SPLIT_ENDS) -> Array:
    """Return a `Split` for each example: the earliest train, and the latest test.

    A label that was not known when validation began cannot have taught a model of that time. It is
    in no split, and still an input once it is known.
    """
    split = periods_of(times, times, ends)
    if split is None:
        raise FewhopError(
            "The labels have fewer than three different times, so they cannot be split by time. "
            "Add a column split, with train, valid and test.",
            "too_few_labels",
        )
    valid_from = int(times[split == Split.VALID].min())
    is_late = (split == Split.TRAIN) & (known_at > valid_from)
    if is_late.sum() == (split == Split.TRAIN).sum():
        raise FewhopError(
            f"No label was known by {format_time(valid_from)}, when validation begins. Give labels "
            "from a longer span of time, or check known_after.",
            "too_few_labels",
        )
    return np.where(is_late, Split.UNUSED, split)

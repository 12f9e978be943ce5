"""Splits a task's examples by their times."""

import numpy as np

from fewhop.core.errors import FewhopError
from fewhop.core.jit import Array
from fewhop.core.schema.task import Split
from fewhop.core.schema.times import ALWAYS, NEVER, format_time
from fewhop.training.data.splits import SPLIT_ENDS, periods_of

_VALID_SHARE = 1 - SPLIT_ENDS[0] / SPLIT_ENDS[1]
_PURPOSES = {Split.TRAIN: "training", Split.VALID: "validation", Split.TEST: "the test"}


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


def split_between(
    times: Array,
    known_at: Array,
    valid_from: int | None = None,
    test_from: int | None = None,
    valid_share: float = _VALID_SHARE,
) -> Array:
    """Return a `Split` for each example, so that each label is known before the next split begins.

    The others are unused. A start that is not given follows from the examples: the latest fifth
    test, and of those that are known by then, the latest `valid_share` validate.
    """
    if not len(times):
        return np.empty(0, np.int32)
    # Each split begins late enough for the one before it to have an example.
    earliest_valid = _first_from(times, known_at.min()) if valid_from is None else valid_from
    if test_from is None:
        known = known_at.min(initial=NEVER, where=times >= earliest_valid)
        tested = times if valid_from is None else times[times >= valid_from]
        share = 1 - SPLIT_ENDS[1] if valid_from is None else 0.5
        test_from = max(_start_of_latest(tested, share), _first_from(times, known))
    if valid_from is None:
        latest = _start_of_latest(times[known_at <= test_from], valid_share)
        valid_from = min(max(latest, earliest_valid), test_from)
    split = np.full(len(times), Split.UNUSED, np.int32)
    split[(times < valid_from) & (known_at <= valid_from)] = Split.TRAIN
    split[(times >= valid_from) & (known_at <= test_from)] = Split.VALID
    split[times >= test_from] = Split.TEST
    return split


def lacking_split(times: Array, split: Array) -> str | None:
    """Say which split has no example, and over what time the examples run, or return None."""
    for each, purpose in _PURPOSES.items():
        if not (split == each).any():
            first, last = (format_time(int(time))[:10] for time in (times.min(), times.max()))
            return (
                f"no example is for {purpose}. They run from {first} to {last}, and each label "
                "must be known before the next split begins."
            )
    return None


def _first_from(times: Array, moment: int) -> int:
    """Return the first of `times` that is not before `moment`, or NEVER."""
    return int(times.min(initial=NEVER, where=times >= moment))


def _start_of_latest(times: Array, share: float) -> int:
    """Return the time from which the latest `share` of `times` lie, or ALWAYS if there are none."""
    return int(np.quantile(times, 1 - share, method="higher")) if len(times) else ALWAYS

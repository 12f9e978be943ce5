"""The labels of a live graph on which a refresh compares two releases, and that teach neither."""

import numpy as np

from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.jit import Array
from fewhop.core.schema.task import Split
from fewhop.training.data.resplit import latest_held_out, usable
from fewhop.training.data.splits import seeded_hash

HOLDOUT_PERCENT, VALID_PERCENT = 20, 10
"""These are shares of the labels that changes wrote. Raising either would put examples in the
holdout that an earlier release was trained on."""
_AMPLE = 1_000


def holdout_size(live: Snapshot, learnt: Array | None) -> int:
    """Return how many of the latest labels to hold out, which is 0 if labels have no times.

    It is a third of those that the current release has not `learnt`, so that the next can learn
    from the rest. Of few it is more, but never over a fifth of all labels.
    """
    if not live.schema.task().timed:
        return 0
    hashes = live.examples().hashes[usable(live)]
    new = len(hashes) if learnt is None else int((~np.isin(hashes, learnt)).sum())
    return min(max(new // 3, _AMPLE), new, len(hashes) * HOLDOUT_PERCENT // 100)


def with_holdout(live: Snapshot, size: int = 0) -> Snapshot:
    """Return the live graph with a split in which the holdout is the test.

    Labels with times are all split afresh, and the latest `size` are held out. Of any others,
    those that changes wrote are split by their keys, and the rest stay where they are.
    """
    examples = live.examples()
    if examples.task.timed:
        return live.with_splits(latest_held_out(examples, usable(live), size))
    is_written = examples.split == Split.WRITTEN
    percent = np.where(is_written, seeded_hash(examples.keys, "holdout") % 100, 100)
    drawn = [percent < HOLDOUT_PERCENT, percent < HOLDOUT_PERCENT + VALID_PERCENT]
    return live.with_splits(np.select(drawn, [Split.TEST, Split.VALID], examples.split))


def holdout(split: Snapshot, live: Snapshot, learnt: Array | None) -> tuple[Array, Array]:
    """Return the test examples of `split`, and a mask of those whose labels changes wrote.

    Any that taught the current release is left out, as one whose label was written again may have.
    """
    examples = split.examples()
    held = np.flatnonzero(examples.split == Split.TEST).astype(np.int32)
    if learnt is not None:
        held = held[~np.isin(examples.hashes[held], learnt)]
    return held, live.examples().split[held] == Split.WRITTEN

"""The labels of a live graph on which a refresh compares two releases, and that teach neither."""

from dataclasses import replace

import numpy as np

from fewhop.core.graph.csr.layers import STATE
from fewhop.core.graph.layouts import TableSnapshot
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.graph.temporal.segments import KEY, SPLIT
from fewhop.core.jit import Array, frozen
from fewhop.core.schema.task import Split
from fewhop.training.data.linked.examples import examples_of
from fewhop.training.data.linked.resplit import label_rows, latest_held_out, usable, with_splits
from fewhop.training.data.splits import tickets

HOLDOUT_PERCENT, VALID_PERCENT = 20, 10
"""Of the labels that changes wrote. Raising either would put trained-on nodes in the holdout."""
_AMPLE = 1_000


def holdout_size(live: Snapshot, learnt: Array | None) -> int:
    """For labels with times: a third of those that the current release has not `learnt`, so that
    the next can learn from the rest. Of few it is more, but never over a fifth of all labels."""
    if not (live.tables and live.tables.schema.timed):
        return 0
    hashes = examples_of(live.tables).arrays.hashes[usable(live.tables)]
    new = len(hashes) if learnt is None else int((~np.isin(hashes, learnt)).sum())
    return min(max(new // 3, _AMPLE), new, len(hashes) * HOLDOUT_PERCENT // 100)


def with_holdout(live: Snapshot, size: int = 0) -> Snapshot:
    """Labels with times are all split afresh, and the latest `size` are held out.

    Of any others, those that changes wrote are split by the hash of the id, and the rest stay.
    """
    if not (tables := live.tables):
        labels = live.arrays.labels.copy()
        labels[:, STATE] = _by_lot(labels[:, STATE], live.arrays.hashes)
        return replace(live, arrays=live.arrays._replace(labels=frozen(labels)))
    if tables.schema.timed:
        states = latest_held_out(tables, usable(tables), size)
    else:
        rows = label_rows(tables)
        states = _by_lot(rows[:, SPLIT], rows[:, KEY].astype(np.uint64))
    return TableSnapshot(with_splits(tables, states), live.version)


def holdout(split: Snapshot, live: Snapshot, learnt: Array | None) -> tuple[Array, Array]:
    """The test nodes or examples of `split`, and which of their labels changes wrote.

    Any that taught the current release is left out, as one whose label was written again may have.
    """
    nodes = examples_of(split.tables) if split.tables else split
    rows = np.flatnonzero(nodes.arrays.labels[:, STATE] == Split.TEST).astype(np.int32)
    rows = rows if learnt is None else rows[~np.isin(nodes.arrays.hashes[rows], learnt)]
    before = label_rows(live.tables)[:, SPLIT] if live.tables else live.arrays.labels[:, STATE]
    return rows, before[rows] == Split.WRITTEN


def _by_lot(states: Array, hashes: Array) -> Array:
    percent = np.where(states == Split.WRITTEN, tickets(hashes, "holdout") % 100, 100)
    drawn = [percent < HOLDOUT_PERCENT, percent < HOLDOUT_PERCENT + VALID_PERCENT]
    return np.select(drawn, [Split.TEST, Split.VALID], states)

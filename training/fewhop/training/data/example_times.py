"""What follows from the times of a task's examples: their split, and a unit of time."""

import numpy as np

from fewhop.core.errors import FewhopError
from fewhop.core.graph.data import NO_ROW, TableData
from fewhop.core.jit import Array
from fewhop.core.schema.task import Split
from fewhop.core.schema.times import ALWAYS, DAY, format_time
from fewhop.training.data.splits import SHARES, TrainData, periods_of

_SAMPLED_EXAMPLES = 500
_AGES_PER_UNIT = 8


def split_by_time(times: Array, known_at: Array, ends: tuple[float, float] = SHARES) -> Array:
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


def time_unit(data: TrainData) -> int:
    """Return the microseconds by which encoders measure ages and windows.

    It is how long a label takes to become known. If labels are known at once, it is a few times
    the usual age of the latest row that links to an example's row.
    """
    examples, snapshot = data.examples, data.view.snapshot
    times = examples.seeds.times
    assert times is not None
    if examples.known_at is not None:
        delays = (examples.known_at - times)[examples.split == Split.TRAIN]
        if (delay := int(np.median(delays))) > 1:
            return delay
    sample = data.train[:: len(data.train) // _SAMPLED_EXAMPLES + 1]
    ages: list[int] = []
    for link in snapshot.schema.links_into(examples.task.table):
        child = snapshot.table(link.child)
        if child.schema.time is None:
            continue
        latest = latest_linking(child, link.column, examples.rows[sample], times[sample] - 1)
        found = latest != NO_ROW
        written_at = child.times[latest[found]]
        ages += (times[sample][found] - written_at)[written_at != ALWAYS].tolist()
    return _AGES_PER_UNIT * int(np.median(ages)) if ages else DAY


def latest_linking(child: TableData, column: str, parents: Array, at: Array) -> Array:
    """Find the latest row of `child` that links to each of `parents` by its time in `at`.

    Returns the positions of those rows, with NO_ROW where there is none.
    """
    links = child.links(column)
    candidates = np.flatnonzero(np.isin(links, parents))
    if len(candidates) == 0:
        return np.full(len(parents), NO_ROW)
    moments = np.unique(child.times[candidates])

    def rank(parent: Array, time: Array) -> Array:
        """Give one number that orders by the parent, and then by the time."""
        return parent.astype(np.int64) * (len(moments) + 1) + moments.searchsorted(time, "right")

    ranks = rank(links[candidates], child.times[candidates])
    order = np.argsort(ranks, kind="stable")
    places = ranks[order].searchsorted(rank(parents, at), "right") - 1
    latest = candidates[order[places]]
    return np.where((places >= 0) & (links[latest] == parents), latest, NO_ROW)

"""Chooses the unit of time by which the encoders of linked tables measure ages and windows."""

import numpy as np

from fewhop.core.graph.data import NO_ROW, TableData
from fewhop.core.jit import Array
from fewhop.core.schema.task import Split
from fewhop.core.schema.times import ALWAYS, DAY
from fewhop.training.data.splits import TrainData

_SAMPLED_EXAMPLES = 500
_AGES_PER_UNIT = 8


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
        child = snapshot.history(link.child)
        if child.schema.time is None:
            continue
        links = child.links(link.column)
        latest = latest_linking(child, links, examples.rows[sample], times[sample] - 1)
        found = latest != NO_ROW
        written_at = child.times[latest[found]]
        ages += (times[sample][found] - written_at)[written_at != ALWAYS].tolist()
    return _AGES_PER_UNIT * int(np.median(ages)) if ages else DAY


def latest_linking(child: TableData, links: Array, parents: Array, at: Array) -> Array:
    """Find the latest version in `child` whose `links` name each of `parents` at its time in `at`.

    Returns the positions of those rows, with NO_ROW where there is none.
    """
    starts = np.maximum(child.times, child.since)
    candidates = np.flatnonzero(np.isin(links, parents))
    if len(candidates) == 0:
        return np.full(len(parents), NO_ROW)
    moments = np.unique(starts[candidates])

    def rank(parent: Array, time: Array) -> Array:
        """Give one number that orders by the parent, and then by the time."""
        return parent.astype(np.int64) * (len(moments) + 1) + moments.searchsorted(time, "right")

    ranks = rank(links[candidates], starts[candidates])
    order = np.argsort(ranks, kind="stable")
    places = ranks[order].searchsorted(rank(parents, at), "right") - 1
    latest = candidates[order[places]]
    holds = (places >= 0) & (links[latest] == parents) & (at < child.until[latest])
    return np.where(holds, latest, NO_ROW)

"""Draws rows and times that have no label, for a student to learn from its teacher on."""

from dataclasses import replace

import numpy as np

from fewhop.core.graph.data import NO_ROW, Seeds
from fewhop.core.graph.layouts import view_of
from fewhop.core.jit import Array
from fewhop.core.schema.labels import NO_LABEL
from fewhop.core.schema.task import Split
from fewhop.core.schema.times import DAY, NEVER
from fewhop.training.data.splits import TrainData

_MOSTLY = 0.5


def with_unlabelled(data: TrainData, most: int, random: np.random.Generator) -> TrainData:
    """Return the data with up to `most` more examples to distil on, which have no labels.

    They are asked about as the training examples are, and lie within the period of those.
    """
    examples, drawn = data.examples, _like_the_examples(data, most, random)
    drawn = drawn[~np.isin(_pairs(drawn), _pairs(examples.seeds))]
    _, distinct = np.unique(_pairs(drawn), return_index=True)
    drawn = drawn[np.sort(random.permutation(distinct)[:most])]
    assert drawn.times is not None
    assert examples.seeds.times is not None

    def extended(known: Array, more: Array | int) -> Array:
        return np.concatenate([known, np.broadcast_to(more, len(drawn)).astype(known.dtype)])

    seeds = Seeds(
        extended(examples.seeds.nodes, drawn.nodes), extended(examples.seeds.times, drawn.times)
    )
    more = replace(
        examples,
        seeds=seeds,
        rows=extended(examples.rows, NO_ROW),
        keys=extended(examples.keys, _pairs(drawn)),
        codes=extended(examples.codes, NO_LABEL),
        split=extended(examples.split, Split.UNUSED),
        known_at=None,
        arrived=None,
        exact=None,
    )
    seen = np.concatenate([data.seen, len(examples) + np.arange(len(drawn))])
    view = view_of(data.view.snapshot.as_arrived(seeds))
    return replace(data, view=view, examples=more, seen=seen)


def _like_the_examples(data: TrainData, most: int, random: np.random.Generator) -> Seeds:
    """Tell what makes an example: its row being made, an event of that row, or only the clock."""
    snapshot, task, train = data.view.snapshot, data.examples.task, data.seeds[data.train]
    table, times = snapshot.table(task.table), train.times
    assert times is not None
    keys = table.keys.view(np.int64)
    if not task.timed:
        return Seeds(keys[table.present], np.full(table.present.sum(), times[0]))

    def in_period(nodes: Array, at: Array) -> Seeds:
        return Seeds(nodes, at)[(times.min() <= at) & (at <= times.max())]

    made = table.times[data.examples.rows[data.train]]
    waits, counts = np.unique(times - made, return_counts=True)
    if counts.max() > _MOSTLY * len(times) and table.schema.has_times:
        return in_period(keys[table.present], table.times[table.present] + waits[counts.argmax()])
    for link in snapshot.schema.links_into(task.table):
        child = snapshot.table(link.child)
        linked = child.links(link.column)
        events = Seeds(keys[linked], child.times)[(linked != NO_ROW) & child.present]
        if np.isin(_pairs(train), _pairs(events)).mean() > _MOSTLY:
            return in_period(events.nodes, np.asarray(events.times))
    return _moved_back(train, made, 2 * most, random)


def _moved_back(seeds: Seeds, made: Array, count: int, random: np.random.Generator) -> Seeds:
    """Draw seeds, and move each back by up to the usual gap, but not to before its row was `made`.

    Where that gap is long they move by whole days, and so keep their time of day.
    """
    assert seeds.times is not None
    gap = _usual_gap(seeds)
    step = DAY if gap >= 4 * DAY else 1
    drawn = random.integers(len(seeds), size=count)
    moved = seeds.times[drawn] - step * random.integers(gap // step + 1, size=count)
    return Seeds(seeds.nodes[drawn], moved)[(made[drawn] <= moved) | (made[drawn] == NEVER)]


def _usual_gap(seeds: Seeds) -> int:
    """Return the median time between two examples of one row, or 0 if no row has two."""
    assert seeds.times is not None
    order = np.lexsort((seeds.times, seeds.nodes))
    gaps = np.diff(seeds.times[order])[np.diff(seeds.nodes[order]) == 0]
    return int(np.median(gaps)) if len(gaps) else 0


def _pairs(seeds: Seeds) -> Array:
    """Return a number for each seed. A node is a hash, so mixed with a time it stands for both."""
    return np.asarray(seeds.nodes ^ np.asarray(seeds.times))

"""Gives a ranking that has few examples more to train on, at times between those of its task."""

from dataclasses import replace

import numpy as np

from fewhop.core.graph.data import LabelContent
from fewhop.core.graph.layouts import view_of
from fewhop.core.inference.tasks.ranking import Ranking
from fewhop.core.schema.task import Split
from fewhop.training.data.queries.derivation import Derivation
from fewhop.training.data.queries.expressions import Sandbox
from fewhop.training.data.splits import TrainData

_TIMES_PER_HORIZON = 4
"""Windows that overlap more than this have little to add to each other."""
_ENOUGH_EXAMPLES = 20_000


def with_more_times(data: TrainData) -> TrainData:
    """Return the data with more training examples, where there are few.

    Each lies before one of the task's own training times, so its window reaches no later split.
    """
    old, snapshot = data.examples, data.view.snapshot
    query, times = old.task.query, old.seeds.times
    assert query is not None
    assert times is not None
    assert isinstance(data.kind, Ranking)
    parts = min(_TIMES_PER_HORIZON * query.every // query.horizon, _TIMES_PER_HORIZON)
    own = np.unique(times[data.train])
    if parts < 2 or len(own) < 2 or len(data.train) >= _ENOUGH_EXAMPLES:
        return data
    between = own[1:, None] - query.every * np.arange(parts - 1, 0, -1) // parts
    with Sandbox() as sandbox:
        more = Derivation(snapshot, between.ravel(), sandbox).of_active_rows()
    assert more.times is not None
    labels = LabelContent(
        rows=np.append(old.rows, more.rows),
        times=np.append(times, more.times),
        classes=old.classes + more.classes,
        codes=np.append(old.codes, more.codes + len(old.classes)),
        split=np.append(old.split, np.full(len(more.rows), Split.TRAIN)),
    )
    examples = snapshot.with_labels(labels).examples()
    view = view_of(snapshot.as_arrived(examples.seeds))
    train = np.append(data.train, np.arange(len(old), len(examples)))
    kind = replace(data.kind, labels=examples.classes)
    return replace(data, view=view, valid_view=view, kind=kind, examples=examples, train=train)

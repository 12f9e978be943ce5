"""Splits labels that have times afresh, since changes add later ones and write no split."""

import logging
from typing import NamedTuple

import numpy as np

from fewhop.core.errors import FewhopError, option
from fewhop.core.graph.data import Examples
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.jit import Array
from fewhop.core.schema.task import Split, Task
from fewhop.core.schema.times import format_time, now
from fewhop.training.data.example_times import lacking_split, split_between, split_by_time
from fewhop.training.data.sources.reading import counted

log = logging.getLogger(__name__)


class _Horizon(NamedTuple):
    """The time of the earliest example that still has half its past, and the table that sets it."""

    start: int
    table: str


def usable(snapshot: Snapshot) -> Array:
    """Return a mask of the examples whose labels are known by now, and that still have a past."""
    times, known_at = _times(snapshot.examples())
    is_known, horizon = known_at <= now(), _horizon(snapshot)
    return np.asarray(is_known if horizon is None else is_known & (times >= horizon.start))


def warn_of_forgotten(snapshot: Snapshot) -> None:
    """Warn if some examples are no longer `usable`, since a compaction has dropped their past."""
    horizon = _horizon(snapshot)
    if horizon is None or not snapshot.schema.task().timed:
        return
    times, _ = _times(snapshot.examples())
    if lost := int(np.count_nonzero(times < horizon.start)):
        log.warning(
            f"No split has the {counted(lost, 'example')} before "
            f"{format_time(horizon.start)[:10]}, since compaction has dropped over half of what "
            f"they saw of {horizon.table}. To learn from older ones, raise its keep, and import "
            f"the files with {option('replace')}."
        )


def latest_held_out(examples: Examples, chosen: Array, held: int) -> Array:
    """Return a `Split` for each example. Those that are not in the mask `chosen` are unused.

    The latest `held` test, with any others of their time. Half as many before them validate.
    """
    times, known_at = (each[chosen] for each in _times(examples))
    count = len(times)
    if not 0 < held < count:
        raise FewhopError(
            f"Of the {counted(count, 'label')} known by now, too few are new to compare two "
            f"releases on. {more_labels(examples.task)}",
            "too_few_labels",
        )
    first_test = int(times.searchsorted(times[-held]))
    split = np.full(len(examples), Split.UNUSED)
    if examples.task.query:  # No window may reach into the holdout either.
        test_from = int(times[first_test])
        share = min((count - first_test) / 2 / max((known_at <= test_from).sum(), 1), 0.5)
        split[chosen] = split_between(times, known_at, test_from=test_from, valid_share=share)
        if problem := lacking_split(times, split[chosen]):
            raise FewhopError(f"Of the derived labels, {problem}", "too_few_labels")
        return split
    first_valid = max(first_test - (count - first_test) // 2, 0)
    shares = (first_valid + 0.5) / count, (first_test + 0.5) / count
    split[chosen] = split_by_time(times, known_at, shares)
    return split


def more_labels(task: Task) -> str:
    """Tell a user whose task has too few new labels how it gets more."""
    return "More come as the graph gets later rows." if task.query else "Write more labels."


def _times(examples: Examples) -> tuple[Array, Array]:
    """Return the time of each example, and the time from which its label is known."""
    assert examples.seeds.times is not None
    assert examples.known_at is not None
    return examples.seeds.times, examples.known_at


def _horizon(snapshot: Snapshot) -> _Horizon | None:
    """Return None if no compaction has dropped a row.

    An example reads a table as far back as its `keep`. Compaction counts that from the newest row,
    so an older example has lost some of what it saw then.
    """
    keeps = [(table.keep, table.name) for table in snapshot.schema.tables.values() if table.keep]
    if snapshot.forgotten is None or not keeps:
        return None
    keep, name = min(keeps)
    return _Horizon(start=snapshot.forgotten - keep // 2, table=name)

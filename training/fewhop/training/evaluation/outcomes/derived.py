"""Derives the labels that have come since a release was trained, where its task has a query."""

from collections.abc import Iterable

import numpy as np

from fewhop.core.errors import FewhopError
from fewhop.core.graph.data import NO_ROW, LabelContent, find_keys
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.releases.release import LEARNT, Release
from fewhop.core.schema.labels import code_numbers, members
from fewhop.core.schema.times import ALWAYS, format_duration
from fewhop.training.data.queries.examples import as_labels, labels_of, sampled, with_derived_labels
from fewhop.training.data.sources.reading import counted
from fewhop.training.evaluation.outcomes.labels import LateLabels


def newest_labels(live: Snapshot, release: Release) -> LateLabels:
    """Return the labels of the examples that begin after all the windows that a release learnt."""
    warnings: list[str] = []
    examples = sampled(with_derived_labels(live, warnings.append), warnings.append).examples()
    assert examples.seeds.times is not None
    assert examples.known_at is not None
    learnt = release.hashes(LEARNT)
    is_learnt = False if learnt is None else np.isin(examples.hashes, learnt)
    is_new = examples.seeds.times >= examples.known_at.max(initial=ALWAYS, where=is_learnt)
    if not is_new.any():
        raise FewhopError(
            f"The graph has no example from after those that release {release.manifest.release} "
            f"learnt. {_wait(live)}"
        )
    return _late_labels(live, as_labels(examples)[is_new], warnings)


def labels_of_decisions(live: Snapshot, decisions: Iterable[tuple[str, int]]) -> LateLabels:
    """Return the label of each id as of the time for which it was asked about."""
    asked = set(decisions)
    table = live.table(live.schema.task().table)
    keys = np.array([table.schema.key(row_id) for row_id, _ in asked], np.uint64)
    rows, times = find_keys(table.keys, keys), np.array([at for _, at in asked], np.int64)
    labels = labels_of(live, rows[rows != NO_ROW], times[rows != NO_ROW])
    no_target = (
        "it wanted no item" if live.schema.task().kind == "ranking" else "its target is null"
    )
    reason = f"its window is not over, its row was not active then, or {no_target}"
    if not len(labels.rows):
        raise FewhopError(
            f"The log has {counted(len(asked), 'decision')} of this task, and none has a label: "
            f"{reason}. {_wait(live)}"
        )
    lacking = len(asked) - len(labels.rows)
    warning = f"Left out {lacking:,} of {len(asked):,} decisions. Each has no label, as {reason}."
    return _late_labels(live, labels, [warning] if lacking else [])


def _wait(live: Snapshot) -> str:
    horizon = format_duration(live.schema.task().known_after or 0)
    return f"A label is known once the graph has rows from {horizon} after its time."


def _late_labels(live: Snapshot, labels: LabelContent, warnings: list[str]) -> LateLabels:
    task = live.schema.task()
    if task.kind == "regression":
        values = code_numbers(labels.codes).tolist()
    else:
        values = [members(labels.classes[code]) for code in labels.codes.tolist()]
    ids = live.table(task.table).ids(labels.rows)
    return LateLabels(ids=ids, values=values, times=labels.times, warnings=warnings)

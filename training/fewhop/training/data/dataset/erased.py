"""Keeps the nodes that were erased from a model folder out of what is trained into it."""

from collections.abc import Sequence, Set
from dataclasses import replace

import numpy as np

from fewhop.core.graph.erasure import erased_ids, without
from fewhop.core.graph.layouts import view_of
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.schema.ids import spellings
from fewhop.training.data.dataset.dataset import Dataset
from fewhop.training.data.queries.examples import with_derived_labels
from fewhop.training.data.sources.reading import counted


def without_erased(dataset: Dataset, erased: Set[int]) -> Dataset:
    """Return the dataset without the nodes that have these keys, in whichever spelling.

    So the files that a folder began with still give the graph that it holds.
    """
    snapshot, periods = dataset.snapshot, dataset.periods
    ids = erased_ids(snapshot, erased)
    if not ids:
        return dataset
    keys = {*erased, *_keys_as_spelt(snapshot, ids, erased)}
    if periods is not None:
        periods = periods[~np.isin(snapshot.examples().keys, np.fromiter(keys, np.uint64))]
    warning = f"Left out {counted(len(ids), 'erased id')}. Delete them from your files too."
    warnings = [*dataset.warnings, warning]
    left = without(snapshot, keys).for_task(snapshot.schema.task().name)
    left = with_derived_labels(left, warnings.append)
    return replace(dataset, warnings=tuple(dict.fromkeys(warnings)), snapshot=left, periods=periods)


def _keys_as_spelt(snapshot: Snapshot, ids: Sequence[str], erased: Set[int]) -> set[int]:
    """Return the keys that erased ids have in the files, where those may spell them otherwise."""
    view = view_of(snapshot)
    return {
        table.key(each)
        for table in snapshot.schema.tables.values()
        for each in ids
        if table.id
        and not erased.isdisjoint(map(table.key, spellings(each)))
        and view.node(each, table.name) is not None
    }

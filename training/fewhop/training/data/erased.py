"""Keeps the nodes that were erased from a model folder out of what is trained into it."""

from collections.abc import Set
from dataclasses import replace

import numpy as np

from fewhop.core.graph.erasure import erased_ids, without
from fewhop.core.schema.ids import hash_id
from fewhop.training.data.datasets.dataset import Dataset
from fewhop.training.data.tables.reading import counted


def without_erased(dataset: Dataset, erased: Set[int]) -> Dataset:
    """So the files that the folder began with still give the graph that it holds."""
    snapshot, periods = dataset._snapshot, dataset._periods
    if not (ids := erased_ids(snapshot, erased)):
        return dataset
    if not snapshot.tables:  # where the files may have another spelling, with another hash
        erased = {*erased, *map(hash_id, ids)}
    if periods is not None and not snapshot.tables:
        periods = periods[~np.isin(snapshot.arrays.hashes, np.fromiter(erased, np.uint64))]
    warning = f"Left out {counted(len(ids), 'erased id')}. Delete them from your files too."
    return replace(
        dataset,
        warnings=(*dataset.warnings, warning),
        _snapshot=without(snapshot, erased),
        _periods=periods,
    )

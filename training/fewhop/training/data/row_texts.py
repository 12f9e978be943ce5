"""Chooses the rows of linked tables on which the terms of their text columns are fitted."""

from collections.abc import Iterator

import numpy as np

from fewhop.core.graph.data import NO_ROW, TableData, find_keys
from fewhop.core.jit import Array
from fewhop.core.schema.columns import Field
from fewhop.training.data.scaling import Sample, TextSample
from fewhop.training.data.splits import TrainData
from fewhop.training.data.term_vectors import MAX_TEXTS
from fewhop.training.data.time_unit import latest_linking

OWN_WIDTH, WIDTH = 128, 32
"""The first is for the entity table. An example reads many rows of the others."""


def text_samples(data: TrainData, sample: Sample) -> Iterator[tuple[Field, TextSample]]:
    """Yield each text column of a table, with the rows to fit its terms on."""
    if not sample.schema.features.text_fields:
        return
    random = np.random.default_rng(0)
    labelled, examples = _labelled(data, data.view.snapshot.history(sample.schema.name))
    width = OWN_WIDTH if sample.schema.name == data.examples.task.table else WIDTH
    for field in sample.schema.features.text_fields:
        written = ~np.isnan(sample.values[:, field.position])
        others = random.permutation(np.setdiff1d(sample.seen[written[sample.seen]], labelled))
        own = written[labelled]
        yield field, TextSample(labelled[own], examples[own], others[:MAX_TEXTS], width)


def _labelled(data: TrainData, table: TableData) -> tuple[Array, Array]:
    """Return positions in a table's history, and for each a training example that it tells about.

    That is an example about the row itself, or one to whose row it was the latest to link.
    """
    examples = np.random.default_rng(0).permutation(data.train)[:MAX_TEXTS]
    rows, times = data.examples.rows[examples], data.seeds[examples].times
    assert times is not None
    entity_table = data.examples.task.table
    if table.schema.name == entity_table:
        own_rows = find_keys(data.view.snapshot.table(entity_table).keys, table.keys)
        candidates = [latest_linking(table, own_rows, rows, times)]
    else:
        candidates = [
            latest_linking(table, table.links(column), rows, times)
            for column, parent in table.schema.links.items()
            if parent == entity_table
        ]
    found: dict[int, int] = {}
    for index, example in enumerate(examples.tolist()):
        for positions in candidates:
            if positions[index] != NO_ROW:
                found.setdefault(int(positions[index]), example)
    return np.array([*found], int), np.array([*found.values()], np.int32)

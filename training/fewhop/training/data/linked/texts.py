"""Fits the vectors of the terms in the text columns of linked tables."""

from collections.abc import Iterator

import numpy as np

from fewhop.core.encoders.scaling import Input
from fewhop.core.graph.temporal.segments import DEPTH_BITS, TIME
from fewhop.core.jit import Array
from fewhop.training.data.linked.examples import table_rows
from fewhop.training.data.splits import TrainData
from fewhop.training.data.term_vectors import MAX_TEXTS, fit_term_table

OWN_WIDTH, WIDTH = 128, 32
"""For the labelled table, and for the others, of which an example reads many rows."""


def text_inputs(task: TrainData, number: int) -> Iterator[tuple[list[Input], Array]]:
    """For each text column of a table: its inputs and its `term_table`."""
    tables = task.view.tables
    assert tables
    table, random = tables.schema.tables[number], np.random.default_rng(0)
    if not table.features.text_fields:
        return
    positions, values = table_rows(tables, number)
    times = tables.segments[0].content.rows[positions, TIME]
    seen = np.flatnonzero(times <= task.view.seeds[task.train, 1].max())
    taught, examples = _labelled(task, number)
    taught = positions.searchsorted(taught)
    for field in table.features.text_fields:
        written = ~np.isnan(values[:, field.positions[0]])
        others = random.permutation(np.setdiff1d(seen[written[seen]], taught))[:MAX_TEXTS]
        own = written[taught]
        terms = fit_term_table(
            values[np.ix_(np.concatenate([taught[own], others]), field.positions)],
            task.wanted(examples[own]) if own.any() else None,
            OWN_WIDTH if number == tables.schema.entity_table else WIDTH,
        )
        if terms is not None:
            each = Input(table=table.name, column=field.name, curve="terms")
            yield [each] * terms["vector"].shape[1], terms


def _labelled(task: TrainData, number: int) -> tuple[Array, Array]:
    """Positions of a table's rows, each with a training example that it may tell about: that of the
    row itself, or one for which it was the latest to link to its row."""
    tables, found = task.view.tables, dict[int, int]()
    assert tables
    schema = tables.schema
    into = [at for at in schema.into(schema.entity_table) if schema.relations[at].child == number]
    for example in np.random.default_rng(0).permutation(task.train)[:MAX_TEXTS].tolist():
        key, at = task.view.seeds[example].tolist()
        if number == schema.entity_table:
            handles = tables.find([key] * (tables.time_of(key) <= at)).tolist()
        else:
            handles = [h for each in into for h in tables.children(key, each, at, 1).tolist()]
        for handle in handles:
            found.setdefault(handle >> DEPTH_BITS, example)
    return np.array([*found], int), np.array([*found.values()], np.int32)

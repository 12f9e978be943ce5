"""Chooses a release's inputs for each table, from the rows up to the last training example."""

from collections.abc import Iterator

import numpy as np
from scipy.stats import kurtosis

from fewhop.core.encoders.scaling import Input, Scaling
from fewhop.core.encoders.text import TermVectors
from fewhop.core.graph.temporal.segments import SPLIT, TIME
from fewhop.core.jit import Array
from fewhop.core.schema.columns import Column
from fewhop.core.schema.task import Split
from fewhop.core.schema.times import ALWAYS, DAY, YEAR_2020
from fewhop.training.data.linked.examples import table_rows
from fewhop.training.data.linked.texts import text_inputs
from fewhop.training.data.scaling import MAX_CATEGORY_INPUTS, number_input
from fewhop.training.data.splits import TrainData

MAX_MEMBER_INPUTS = 2_048
_RARE, _RARE_SHARE = 3, 1e-3
_LONG_TAILED = 6
"""An excess kurtosis. Past it, a few values would have all of an input's range."""


def fit_linked_scaling(task: TrainData) -> Scaling:
    tables, examples = task.view.tables, task.view.seeds[task.train, 1]
    assert tables
    rows, inputs = tables.segments[0].content.rows, []
    terms = []
    for number, table in enumerate(tables.schema.tables):
        positions, values = table_rows(tables, number)
        times, is_labels = rows[positions, TIME], number == tables.schema.label_table
        seen = rows[positions, SPLIT] == Split.TRAIN if is_labels else times <= examples.max()
        # A date is read as its distance from the example, which for scaling is any later one.
        later = np.random.default_rng(0).choice(examples, len(times))
        days = (np.where(times == ALWAYS, later, np.maximum(times, later)) - YEAR_2020) / DAY
        found = [
            (rank, each.model_copy(update={"table": table.name}))
            for at, column in enumerate(table.features.columns)
            if column.kind != "text"
            for rank, each in _inputs(
                column,
                values[seen, at].astype(float),
                days[seen] if tables.schema.timed else None,
                is_labels,
            )
        ]
        inputs += [each for _, each in sorted(found, key=lambda pair: pair[0])][
            : MAX_MEMBER_INPUTS + 1_024
        ]
        for own, vectors in text_inputs(task, number):
            inputs += own
            terms.append(vectors)
    return Scaling(tuple(inputs), TermVectors(tuple(terms)))


def _inputs(
    column: Column, values: Array, days: Array | None, is_label: bool
) -> Iterator[tuple[float, Input]]:
    """With a rank, since summaries take only the first: numbers, and then flags by how common."""
    present, fewest = ~np.isnan(values), 1 if is_label else _RARE
    known = values[present]
    if column.kind == "category":
        codes, counts = np.unique(known.astype(int), return_counts=True)
        for at in np.argsort(-counts, kind="stable")[:MAX_CATEGORY_INPUTS]:
            if counts[at] >= (1 if is_label else max(_RARE, _RARE_SHARE * len(known))):
                yield (
                    -counts[at] / len(values),
                    Input(column=column.name, category=column.categories[codes[at]]),
                )
    elif column.kind == "set":
        if known.sum() >= fewest:
            yield -known.sum() / len(values), Input(column=column.name)
    elif len(known) and np.ptp(known):
        curve = None
        if column.kind == "date" and days is not None:
            curve, known = "age", days[present] - known
        elif (
            column.kind == "number" and len(np.unique(known)) > 2 and kurtosis(known) > _LONG_TAILED
        ):
            curve = "log"
        known = np.copysign(np.log1p(np.abs(known)), known) if curve else known
        yield (
            -2 if column.group else -3,
            number_input(column, known).model_copy(update={"curve": curve}),
        )
    if column.kind not in ("category", "set") and 0 < len(known) < len(values) and not column.group:
        yield (
            -min(present.mean(), 1 - present.mean()) - 0.5,
            Input(column=column.name, missing=True),
        )

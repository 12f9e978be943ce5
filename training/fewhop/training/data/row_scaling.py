"""The rules for the inputs of linked tables, from the rows up to the last training example."""

import difflib
from collections.abc import Collection, Iterator

import numpy as np

from fewhop.core.encoders.scaling import Input
from fewhop.core.errors import FewhopError, listed, quoted
from fewhop.core.graph.data import Examples
from fewhop.core.jit import Array
from fewhop.core.schema.columns import Column, Field
from fewhop.core.schema.graph import GraphSchema
from fewhop.core.schema.kinds import KINDS
from fewhop.core.schema.kinds.fitting import RankedInput, RowSample
from fewhop.core.schema.labels import class_mask, code_numbers
from fewhop.core.schema.task import Split
from fewhop.core.schema.times import ALWAYS, DAY, YEAR_2020
from fewhop.training.data.row_texts import text_samples
from fewhop.training.data.scaling import InputRules, Sample, TextSample
from fewhop.training.data.splits import TrainData

MAX_MEMBER_INPUTS = 2_048


class LinkedRules(InputRules):
    """Summaries take only a table's first inputs, so numbers lead, and flags go by how common."""

    most_inputs = MAX_MEMBER_INPUTS + 1_024

    def __init__(self, forbidden: Collection[str] = ()) -> None:
        """The `forbidden` columns, each written as `table.column`, get no input."""
        self._forbidden = forbidden

    def samples(self, data: TrainData) -> Iterator[Sample]:
        _check_columns(data.view.schema, self._forbidden)
        snapshot, times = data.view.snapshot, data.seeds[data.train].times
        assert times is not None
        moments = np.unique(times)
        for table in map(snapshot.history, snapshot.schema.tables):
            # A version counts if it held at the time of a training example.
            first = moments.searchsorted(np.maximum(table.times, table.since))
            seen, days = np.flatnonzero(first < moments.searchsorted(table.until)), None
            if data.examples.task.timed:
                # A date is read as its distance from the example, which here is any later one.
                later = np.random.default_rng(0).choice(times, len(table))
                read_at = np.where(table.times == ALWAYS, later, np.maximum(table.times, later))
                days = (read_at[seen] - YEAR_2020) / DAY
            yield Sample(table.schema, table.values, seen, days)
        if data.examples.task.query:  # Its labels are no inputs.
            return
        labels = _training_labels(data.examples)
        yield Sample(data.examples.task.label_rows, labels, np.arange(len(labels)), is_labels=True)

    def inputs(self, sample: Sample, column: Column, values: Array) -> Iterator[RankedInput]:
        if f"{sample.schema.name}.{column.group or column.name}" in self._forbidden:
            return iter(())
        rows = RowSample(values, example_days=sample.days, is_label=sample.is_labels)
        return KINDS[column.kind].row_inputs(column, rows)

    def texts(self, data: TrainData, sample: Sample) -> Iterator[tuple[Input, Field, TextSample]]:
        if data.examples.task.kind == "ranking":  # To embed each candidate's would take too long.
            return
        for field, texts in text_samples(data, sample):
            if f"{sample.schema.name}.{field.name}" not in self._forbidden:
                yield Input(column=field.name, curve="terms"), field, texts


def _check_columns(schema: GraphSchema, forbidden: Collection[str]) -> None:
    tables = [*schema.tables.values(), schema.task().label_rows]
    columns = [f"{table.name}.{name}" for table in tables for name in table.features.fields]
    for name in forbidden:
        if name not in columns:
            near = difflib.get_close_matches(name, columns, n=3, cutoff=0)
            raise FewhopError(
                f"features.forbid: there is no column of values {quoted(name)}. Write it as "
                f"table.column, as in {listed(map(quoted, near))}."
            )


def _training_labels(examples: Examples) -> Array:
    """Return the training labels as the columns of the task's `label_rows`.

    They come in the order of their keys, so that no sum depends on the order of their times.
    """
    train = np.flatnonzero(examples.split == Split.TRAIN)
    codes = examples.codes[train[np.argsort(examples.keys[train])]]
    field = examples.task.label_rows.features.fields[examples.task.label]
    if field.kind.has_members:
        return class_mask(examples.classes, list(field.members), codes)
    return (codes if field.kind.has_categories else code_numbers(codes))[:, None]

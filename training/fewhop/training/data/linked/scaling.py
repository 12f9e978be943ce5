"""The rules for the inputs of linked tables, from the rows up to the last training example."""

from collections.abc import Iterator

import numpy as np
from scipy.stats import kurtosis

from fewhop.core.encoders.scaling import Input
from fewhop.core.graph.data import Examples
from fewhop.core.jit import Array
from fewhop.core.schema.columns import Column, Field
from fewhop.core.schema.labels import code_numbers
from fewhop.core.schema.task import Split
from fewhop.core.schema.times import ALWAYS, DAY, YEAR_2020
from fewhop.training.data.linked.texts import text_samples
from fewhop.training.data.scaling import (
    InputRules,
    Ranked,
    Sample,
    TextSample,
    commonest_categories,
    number_input,
)
from fewhop.training.data.splits import TrainData
from fewhop.training.data.task import membership

MAX_MEMBER_INPUTS = 2_048
_RARE, _RARE_SHARE = 3, 1e-3
_LONG_TAILED = 6
"""This is an excess kurtosis. Past it, a few values would have all of an input's range."""


class LinkedRules(InputRules):
    """Summaries take only a table's first inputs, so numbers lead, and flags go by how common."""

    most_inputs = MAX_MEMBER_INPUTS + 1_024

    def samples(self, data: TrainData) -> Iterator[Sample]:
        snapshot, times = data.view.snapshot, data.seeds[data.train].times
        assert times is not None
        for table in map(snapshot.table, snapshot.schema.tables):
            seen, days = np.flatnonzero(table.times <= times.max()), None
            if data.examples.task.timed:
                # A date is read as its distance from the example, which here is any later one.
                later = np.random.default_rng(0).choice(times, len(table))
                read_at = np.where(table.times == ALWAYS, later, np.maximum(table.times, later))
                days = (read_at[seen] - YEAR_2020) / DAY
            yield Sample(table.schema, table.values, seen, days)
        labels = _training_labels(data.examples)
        yield Sample(data.examples.task.label_rows, labels, np.arange(len(labels)), is_labels=True)

    def inputs(self, sample: Sample, column: Column, values: Array) -> Iterator[Ranked]:
        if column.kind == "text":
            return
        present = ~np.isnan(values)
        known = values[present]
        if column.kind == "category":
            fewest = 1 if sample.is_labels else max(_RARE, _RARE_SHARE * len(known))
            for code, count in zip(*commonest_categories(known, fewest), strict=True):
                flag = Input(column=column.name, category=column.categories[code])
                yield Ranked(-count / len(values), flag)
            return
        if column.kind == "set":
            if known.sum() >= (1 if sample.is_labels else _RARE):
                yield Ranked(-known.sum() / len(values), Input(column=column.name))
            return
        if len(known) and np.ptp(known):
            days = None if sample.days is None else sample.days[present]
            yield Ranked(-2 if column.group else -3, _curved_input(column, known, days))
        if 0 < len(known) < len(values) and not column.group:
            rarer = min(present.mean(), 1 - present.mean())
            yield Ranked(-rarer - 0.5, Input(column=column.name, missing=True))

    def texts(self, data: TrainData, sample: Sample) -> Iterator[tuple[Input, Field, TextSample]]:
        for field, texts in text_samples(data, sample):
            yield Input(column=field.name, curve="terms"), field, texts


def _curved_input(column: Column, known: Array, days: Array | None) -> Input:
    """Return the input of a number or a date, through a logarithm if it has a long tail."""
    if column.kind == "date" and days is not None:
        curve, known = "age", days - known
    elif column.kind == "number" and len(np.unique(known)) > 2 and kurtosis(known) > _LONG_TAILED:
        curve = "log"
    else:
        return number_input(column, known)
    curved = np.copysign(np.log1p(np.abs(known)), known)
    return number_input(column, curved).model_copy(update={"curve": curve})


def _training_labels(examples: Examples) -> Array:
    """Return the training labels as the columns of the task's `label_rows`.

    They come in the order of their keys, so that no sum depends on the order of their times.
    """
    train = np.flatnonzero(examples.split == Split.TRAIN)
    codes = examples.codes[train[np.argsort(examples.keys[train])]]
    field = examples.task.label_rows.features.fields[examples.task.label]
    if field.first.kind == "set":
        return np.asarray(membership(examples.classes, list(field.members))[codes].toarray())
    return (code_numbers(codes) if field.first.kind == "number" else codes)[:, None]

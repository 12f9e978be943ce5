"""Chooses a release's inputs, and their scales, from the values that training sees.

`fit_scaling` walks the tables and their columns. Each kind of column fits its own inputs, and
`InputRules` asks it for those of a plain graph or of linked tables, which were each tuned on
benchmarks of their own.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fewhop.core.encoders.scaling import Input, Scaling
from fewhop.core.encoders.text import TermVectors
from fewhop.core.jit import Array
from fewhop.core.schema.columns import Column, Field
from fewhop.core.schema.kinds import KINDS
from fewhop.core.schema.kinds.fitting import RankedInput, standardised
from fewhop.core.schema.tables import TableSchema
from fewhop.training.data.splits import TrainData, hash_shuffle
from fewhop.training.data.term_vectors import MAX_TEXTS, MAX_WIDTH, fit_term_table

_BAND = 32
"""So many columns are copied at a time, since one column alone is strided."""


@dataclass(frozen=True)
class Sample:
    """The rows of one table that scales are fitted on."""

    schema: TableSchema
    values: Array
    """The stored columns of all of the table's rows."""
    seen: Array
    """The positions of the rows that training sees."""
    days: Array | None = None
    """For each of those, a day on which an example reads it, if examples have times."""
    is_labels: bool = False


class TextSample(NamedTuple):
    """The rows that the terms of one text column are fitted on."""

    labelled: Array
    """The positions of the rows that tell about a training example."""
    examples: Array
    """The example that each of those tells about."""
    others: Array
    width: int
    """How many dimensions the terms' vectors may have."""


class InputRules(ABC):
    """Says which rows the scales are fitted on, and which inputs each column gets."""

    most_inputs: int | None = None
    """A table has at most so many, beside those of its texts."""

    @abstractmethod
    def samples(self, data: TrainData) -> Iterator[Sample]:
        """Yield a sample of each table that encoders read."""

    @abstractmethod
    def inputs(self, sample: Sample, column: Column, values: Array) -> Iterator[RankedInput]:
        """Yield the inputs of a column, which has these float64 `values` in the sample's rows."""

    @abstractmethod
    def texts(self, data: TrainData, sample: Sample) -> Iterator[tuple[Input, Field, TextSample]]:
        """Yield each text column, with the input that stands for one dimension of its vectors."""


class PlainRules(InputRules):
    """The inputs of a plain graph's nodes: numbers and then flags, each in their columns' order."""

    _NUMBERS, _FLAGS = 0, 1

    def samples(self, data: TrainData) -> Iterator[Sample]:
        nodes = data.view.snapshot.table(data.examples.task.table)
        yield Sample(nodes.schema, nodes.values, data.examples.rows[data.seen])

    def inputs(self, sample: Sample, column: Column, values: Array) -> Iterator[RankedInput]:
        kind, known = KINDS[column.kind], values[~np.isnan(values)]
        for each in kind.node_inputs(column, known):
            yield RankedInput(self._NUMBERS if each.category is None else self._FLAGS, each)
        # A vector, a set or a text is missing as a whole, so one flag tells. A category needs none.
        field = sample.schema.features.fields[column.group or column.name]
        is_first = field.first.name == column.name
        if 0 < len(known) < len(values) and is_first and not kind.has_categories:
            yield RankedInput(self._FLAGS, Input(column=column.name, missing=True))

    def texts(self, data: TrainData, sample: Sample) -> Iterator[tuple[Input, Field, TextSample]]:
        hashes = data.examples.hashes
        for field in sample.schema.features.text_fields:
            written = data.seen[~np.isnan(sample.values[sample.seen, field.position])]
            train = hash_shuffle(np.intersect1d(written, data.train), hashes, "terms")[:MAX_TEXTS]
            others = hash_shuffle(np.setdiff1d(written, data.train), hashes, "terms")[:MAX_TEXTS]
            rows = data.examples.rows
            texts = TextSample(rows[train], examples=train, others=rows[others], width=MAX_WIDTH)
            yield Input(column=field.name), field, texts


def fit_scaling(data: TrainData, rules: InputRules | None = None) -> Scaling:
    """Choose the inputs of each table, by default under the rules of a plain graph."""
    rules = rules or PlainRules()
    inputs: list[Input] = []
    term_tables: list[Array] = []
    for sample in rules.samples(data):
        ranked = [
            each
            for column, values in _columns(sample)
            for each in rules.inputs(sample, column, values)
        ]
        ranked.sort(key=lambda each: each.rank)
        own = [each.input for each in ranked[: rules.most_inputs]]
        for text_input, field, texts in rules.texts(data, sample):
            rows = np.concatenate([texts.labelled, texts.others])
            targets = data.targets(texts.examples) if len(texts.examples) else None
            runs = sample.values[np.ix_(rows, field.positions)]
            if (terms := fit_term_table(runs, targets, texts.width)) is not None:
                own += [text_input] * terms["vector"].shape[1]
                term_tables.append(terms)
        table = sample.schema.name_in_release
        inputs += [each.model_copy(update={"table": table}) for each in own]
    return Scaling(tuple(inputs), TermVectors(tuple(term_tables)))


def _columns(sample: Sample) -> Iterator[tuple[Column, Array]]:
    """Yield each column with its float64 values in the rows that training sees."""
    columns = sample.schema.features.columns
    for start in range(0, len(columns), _BAND):
        band = sample.values[sample.seen, start : start + _BAND].T.astype(np.float64, order="C")
        yield from zip(columns[start:], band, strict=False)


def fit_edge_inputs(data: TrainData) -> tuple[Input, ...]:
    """Return an input for each column of a plain graph's edges."""
    view = data.csr_view
    columns = zip(view.feature_schema.edge_columns, view.snapshot.edge_features.T, strict=True)
    return tuple(
        standardised(name, values[~np.isnan(values)].astype(np.float64)) for name, values in columns
    )

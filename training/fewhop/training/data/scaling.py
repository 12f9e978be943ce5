"""Chooses a release's inputs from the feature values that training sees."""

import numpy as np

from fewhop.core.encoders.scaling import Input, Scaling
from fewhop.core.encoders.text import TermVectors
from fewhop.core.jit import Array
from fewhop.core.schema.columns import Column, Field
from fewhop.training.data.splits import TrainData, hash_shuffle
from fewhop.training.data.term_vectors import MAX_TEXTS, fit_term_table

MAX_CATEGORY_INPUTS = 256


def fit_scaling(task: TrainData) -> Scaling:
    features, columns = task.view.snapshot.arrays.features, task.view.feature_schema.columns
    fields, numbers, flags = task.view.feature_schema.fields, [], []
    for start in range(0, len(columns), 32):  # a band at a time: one column alone is strided
        band = features[task.seen, start : start + 32].T.astype(np.float64, order="C")
        for column, values in zip(columns[start:], band, strict=False):
            known = values[~np.isnan(values)]
            if column.kind == "category":
                flags += _categories(column, known)
                continue
            # A vector, a set or a text is missing as a whole, so one flag tells.
            later_part = column.group and fields[column.group].first.name != column.name
            if column.kind != "text":
                numbers.append(number_input(column, known))
            if 0 < len(known) < len(values) and not later_part:
                flags.append(Input(column=column.name, missing=True))
    found = {field.name: _term_table(task, field) for field in task.view.feature_schema.text_fields}
    tables = {name: table for name, table in found.items() if table is not None}
    terms = TermVectors(tuple(tables.values()))
    widths = zip(tables, terms.widths, strict=True)
    texts = [Input(column=name) for name, width in widths for _ in range(width)]
    return Scaling((*numbers, *flags, *texts), terms)


def _term_table(task: TrainData, field: Field) -> Array | None:
    _, _, hashes, features, _ = task.view.snapshot.arrays
    written = task.seen[~np.isnan(features[task.seen, field.positions[0]])]
    labelled, others = (
        hash_shuffle(part(written, task.train), hashes, "terms")[:MAX_TEXTS]
        for part in (np.intersect1d, np.setdiff1d)
    )
    runs = features[np.ix_(np.concatenate([labelled, others]), field.positions)]
    return fit_term_table(runs, task.wanted(labelled) if len(labelled) else None)


def fit_edge_inputs(task: TrainData) -> tuple[Input, ...]:
    values = task.view.snapshot.edge_features
    return tuple(
        number_input(Column(name=name), each[~np.isnan(each)].astype(np.float64))
        for name, each in zip(task.view.feature_schema.edge_columns, values.T, strict=True)
    )


def number_input(column: Column, known: Array) -> Input:
    if len(known) == 0 or np.ptp(known) < 1e-30:
        return Input(column=column.name, scale=0)  # nothing was learnt, so no value may matter
    if column.kind == "set":
        return Input(column=column.name)
    if known.min() == 0 and np.count_nonzero(known) < len(known) / 2:
        # Counts of words and the like. Standardising would make the rarest ones the loudest.
        scale = 1 / np.sqrt(np.mean(known[known > 0] ** 2))
        return Input(column=column.name, scale=scale, fill=known.mean() * scale)
    return Input(column=column.name, shift=known.mean(), scale=1 / known.std())


def _categories(column: Column, known: Array) -> list[Input]:
    codes, counts = np.unique(known.astype(np.int64), return_counts=True)
    if len(known) > MAX_CATEGORY_INPUTS:  # one node's own value then teaches nothing of others
        codes, counts = codes[counts > 1], counts[counts > 1]
    commonest = np.sort(codes[np.argsort(-counts, kind="stable")[:MAX_CATEGORY_INPUTS]])
    return [Input(column=column.name, category=column.categories[code]) for code in commonest]

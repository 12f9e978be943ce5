"""The examples of a task, as the nodes of a graph with no edges. So they are split, taught and
scored as any nodes are, and an encoder finds each one's row and time under `seeds`."""

from dataclasses import replace

import numpy as np

from fewhop.core.errors import FewhopError
from fewhop.core.graph.layouts import CsrSnapshot, view_of
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.graph.temporal.segments import (
    EXAMPLE,
    KEY,
    LINKS,
    SPLIT,
    TABLE,
    TIME,
    VALUES,
    Rows,
)
from fewhop.core.graph.temporal.tables import Tables
from fewhop.core.graph.temporal.writes import without_rows
from fewhop.core.jit import Array, frozen
from fewhop.core.schema.columns import FeatureSchema
from fewhop.core.schema.labels import combinations
from fewhop.core.schema.task import Split
from fewhop.core.schema.times import ALWAYS, DAY, format_time
from fewhop.training.data.splits import SHARES, EvalData, TrainData, periods_of

_GAPS = 500


def split_by_time(due: Array, known: Array, ends: tuple[float, float] = SHARES) -> Array:
    """A label that was not known when validation began cannot have taught a model of that time.
    It is in no split, and still an input once it is known."""
    if (states := periods_of(due, due, ends)) is None:
        raise FewhopError(
            "The labels have fewer than three different times, so they cannot be split by time. "
            "Add a column split, with train, valid and test.",
            "too_few_labels",
        )
    late = (states == Split.TRAIN) & (known > due[states == Split.VALID].min())
    if late.sum() == (states == Split.TRAIN).sum():
        raise FewhopError(
            f"No label was known by {format_time(int(due[states == Split.VALID].min()))}, when "
            "validation begins. Give labels from a longer span of time, or check known_after.",
            "too_few_labels",
        )
    return np.where(late, Split.UNUSED, states)


def table_rows(tables: Tables, table: int) -> tuple[Array, Array]:
    """Of flattened tables: the positions of one's rows, and their values as [rows, columns]."""
    (content,) = (segment.content for segment in tables.segments)
    positions = np.flatnonzero(content.rows[:-1, TABLE] == table)
    starts, ends = content.rows[positions, VALUES], content.rows[positions + 1, VALUES]
    values = np.full(
        (len(positions), len(tables.schema.tables[table].features.columns)), np.nan, np.float32
    )
    for at in range(values.shape[1]):
        values[ends > starts + at, at] = content.values[starts[ends > starts + at] + at]
    return positions, values


def examples_of(tables: Tables, version: int = 0) -> Snapshot:
    """In the order of their times. An id is the key of the label."""
    schema, content = tables.schema, tables.segments[0].content
    positions, values = table_rows(tables, schema.label_table)
    order = np.argsort(content.rows[positions, EXAMPLE], kind="stable")
    rows = content.rows[positions[order]]
    values = values[order]
    (field,) = schema.tables[-1].features.fields.values()
    if field.first.kind == "set":
        classes, codes = combinations(values, field.members, several=True)
    else:
        classes = list(field.first.categories)
        codes = values[:, 0].astype(np.int32) if classes else np.zeros(len(rows), np.int32)
    labels = np.stack([np.where(rows[:, SPLIT] == Split.UNUSED, -1, codes), rows[:, SPLIT]], 1)
    ids, nothing = list(map(str, rows[:, KEY].tolist())), np.empty((len(rows), 0))
    snapshot = CsrSnapshot.build(
        ids, np.empty((2, 0), int), nothing, labels, FeatureSchema(columns=()), classes, version
    )
    if field.first.kind == "number":
        snapshot = snapshot.with_numbers(values[:, 0], rows[:, SPLIT])
    return replace(snapshot, tables=tables, seeds=frozen(rows[:, [LINKS, EXAMPLE]]))


def narrowed(task: TrainData, data: EvalData) -> tuple[TrainData, EvalData]:
    """What `make_splits` gave, for examples. With times, students learn on the training examples
    alone, and an example is unseen if none of those is about its row."""
    tables, keys = data.view.tables, data.view.seeds[:, 0]
    assert tables
    if tables.schema.timed:
        unseen = data.test[~np.isin(keys[data.test], keys[task.train])]
        return replace(task, seen=task.train), replace(data, unseen=unseen)
    left = without_rows(
        tables, [(tables.schema.entity_table, key) for key in keys[data.unseen].tolist()]
    )
    view = view_of(replace(task.view.snapshot, tables=left.flattened()))
    return replace(task, view=view, valid_view=view), data


def time_unit(task: TrainData) -> int:
    """How long a label takes, or else a few times as long as a row's latest child is old."""
    tables, seeds = task.view.tables, task.view.seeds[task.train]
    assert tables
    schema = tables.schema
    labels = tables.segments[0].content.rows
    labels = labels[:-1][
        (labels[:-1, TABLE] == schema.label_table) & (labels[:-1, SPLIT] == Split.TRAIN)
    ]
    if schema.timed and (delay := int(np.median(labels[:, TIME] - labels[:, EXAMPLE]))) > 1:
        return delay
    gaps = [
        at - time
        for key, at in seeds[:: len(seeds) // _GAPS + 1].tolist()
        for relation in schema.into(schema.entity_table)[:-1]
        for handle in tables.children(key, relation, at - 1, most=1).tolist()
        if (time := _time(*tables.place(handle))) != ALWAYS
    ]
    return 8 * int(np.median(gaps)) if gaps else DAY


def _time(content: Rows, position: int) -> int:
    return int(content.rows[position, TIME])

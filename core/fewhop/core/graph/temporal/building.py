"""Builds the snapshot of linked tables from the content of each table, and each task's labels."""

from collections.abc import Mapping, Sequence
from itertools import chain, repeat

import numpy as np
from xxhash import xxh3_64_intdigest

from fewhop.core.errors import FewhopError
from fewhop.core.graph.data import Examples, LabelContent, Seeds, TableContent
from fewhop.core.graph.temporal.amounts import NO_REMAINDERS, NOTHING_LOST, rounded
from fewhop.core.graph.temporal.file_versions import spans_of, with_endings, with_placeholders
from fewhop.core.graph.temporal.keys import key_log_rows
from fewhop.core.graph.temporal.label_times import complete_labels
from fewhop.core.graph.temporal.packed import (
    EXAMPLE_TIME,
    ID,
    KEY,
    LINKS,
    SPLIT,
    TABLE,
    TIME,
    Rows,
)
from fewhop.core.graph.temporal.snapshot import TableSnapshot
from fewhop.core.graph.temporal.stack import NO_STACK
from fewhop.core.graph.temporal.stored_schema import StoredSchema, StoredTask
from fewhop.core.graph.temporal.tables import Tables
from fewhop.core.graph.texts import texts_by_row
from fewhop.core.jit import Array
from fewhop.core.schema.columns import Column, FeatureSchema
from fewhop.core.schema.graph import GraphSchema
from fewhop.core.schema.ids import PackedIds
from fewhop.core.schema.labels import Label, code_numbers, members
from fewhop.core.schema.tables import TableSchema
from fewhop.core.schema.task import Task, check_times_agree
from fewhop.core.schema.times import ALWAYS, NEVER

_FEW_LABELLED = 8
"""To pick one id out of many takes as long as to hash this many in a row."""


def build_snapshot(
    schema: GraphSchema, tables: Mapping[str, TableContent], labels: Mapping[str, LabelContent]
) -> TableSnapshot:
    """Lay all rows and labels out in one segment."""
    check_times_agree(schema.tasks.values())
    stored = _stored_schema(schema, labels)
    keys = {name: _keys(table, tables[name].ids) for name, table in schema.tables.items()}
    parts = []
    for name, content in tables.items():
        parts += _written_rows(stored, name, content, keys)
        parts.append(_named_rows(stored, name, content, keys[name]))
    for name, task in schema.tasks.items():
        if not task.query:
            parts += _written_labels(stored.for_task(name), labels[name], keys[task.table])
    del keys  # Sorting the segment needs the memory.
    return TableSnapshot(Tables.of(stored, parts))


def examples_of_labels(schema: GraphSchema, ids: Sequence[str], labels: LabelContent) -> Examples:
    """Return the examples that labels of linked tables will be, in the order of the labels.

    A reader needs their keys and times to choose their splits. `ids` are those of the task's table.
    """
    task = schema.task()
    labelled, inverse = np.unique(labels.rows, return_inverse=True)
    table = schema.tables[task.table]
    if _FEW_LABELLED * len(labelled) < len(ids):
        row_keys = _keys(table, [ids[row] for row in labelled.tolist()])[inverse]
    else:
        row_keys = _keys(table, ids)[labels.rows]
    rows = _label_rows(_stored_schema(schema, {task.name: labels}), row_keys, labels)[:-1]
    return Examples(
        task=task,
        seeds=Seeds(row_keys, rows[:, EXAMPLE_TIME]),
        rows=labels.rows,
        keys=rows[:, KEY].astype(np.uint64),
        classes=labels.classes,
        codes=labels.codes,
        split=labels.split,
        known_at=rows[:, TIME] if task.timed else None,
    )


def _stored_schema(schema: GraphSchema, labels: Mapping[str, LabelContent]) -> StoredSchema:
    tables = list(schema.tables.values())
    for name, task in schema.tasks.items():
        columns = () if task.query else _label_columns(task, labels[name].classes)
        features = FeatureSchema(columns=columns)
        tables.append(task.label_rows.model_copy(update={"features": features}))
    tasks = {name: StoredTask.of(task) for name, task in schema.tasks.items()}
    return StoredSchema(tables=tuple(tables), tasks=tasks)


def _keys(table: TableSchema, ids: Sequence[str]) -> Array:
    """Return `table.key` of each id. It is called for each only if one may be spelt as 7.0."""
    packed = PackedIds.of(ids)
    if b".0" + packed.END in packed.data:
        keys = np.fromiter(map(table.key, ids), np.int64, len(ids))
    else:
        hashes = map(xxh3_64_intdigest, chain.from_iterable(packed.batches()), repeat(table.salt))
        keys = (np.fromiter(hashes, np.uint64, len(ids)) >> np.uint64(2)).view(np.int64) + 1
    ascending = np.sort(keys)
    if (ascending[1:] == ascending[:-1]).any():
        raise FewhopError(
            f"tables.{table.name}: two ids have the same hash. Rename the table, which changes "
            "the hashes."
        )
    return keys


def _blank_rows(schema: StoredSchema, count: int) -> Array:
    """Return room for `count` rows, and for the spare one that ends them."""
    return np.zeros((count + 1, LINKS + schema.most_links), np.int64)


def _written_rows(
    schema: StoredSchema, name: str, content: TableContent, keys: Mapping[str, Array]
) -> list[Rows]:
    """Lay out a table's own rows. `keys` are those of each table's ids."""
    number = schema.numbers[name]
    table, rows = schema.tables[number], _blank_rows(schema, len(content))
    rows[:, TABLE] = number
    rows[:-1, TIME] = ALWAYS if content.times is None else content.times
    for slot, parent in enumerate(table.links.values()):
        # NO_ROW takes the last key, and the key 0 stands for no link.
        rows[:-1, LINKS + slot] = np.append(keys[parent], 0)[content.links[slot]]
    ids = content.ids[: len(content)]
    if content.id_positions is not None:
        rows[:-1, KEY] = keys[name][content.id_positions]
        ids = [content.ids[position] for position in content.id_positions.tolist()]
    elif table.id:
        rows[:-1, KEY] = keys[name][: len(content)]
    else:
        key_log_rows(table, table.features, rows, content.values, NO_STACK)
    texts = texts_by_row(table.features, content.values, content.texts)
    spans, remainders = spans_of(table, content, rows), _remainders(content.values, content.exact)
    if texts or not ids:
        written = Rows.of(rows, content.values, ids, texts, spans=spans, remainders=remainders)
    else:  # The ids are copied all at once.
        written = Rows.of(rows, content.values, spans=spans, remainders=remainders)
        text, rows[:, ID] = PackedIds.of(ids).joined()
        written = written._replace(text=text)
    return with_placeholders(table, written, content)


def _remainders(values: Array, exact: Mapping[int, Array]) -> Array:
    """Return the remainders of `values` [rows, columns], given some columns as float64."""
    if not exact:
        return NO_REMAINDERS
    remainders = np.full(values.shape, NOTHING_LOST, np.int32)
    for position, numbers in exact.items():
        _, remainders[:, position] = rounded(numbers)
    return remainders


def _named_rows(schema: StoredSchema, name: str, content: TableContent, keys: Array) -> Rows:
    """Lay out the ids that only links name, as rows that have no values and are never visible."""
    written = content.id_positions
    start = len(content) if written is None else int(written.max(initial=-1)) + 1
    ids = content.ids[start:]
    rows = _blank_rows(schema, len(ids))
    rows[:, TABLE], rows[:, TIME] = schema.numbers[name], NEVER
    rows[:-1, KEY] = keys[start:]
    return Rows.of(rows, np.empty((len(ids), 0)), ids)


def _written_labels(schema: StoredSchema, labels: LabelContent, keys: Array) -> list[Rows]:
    """Lay out the labels of the schema's chosen task. `keys` are those of its table's ids."""
    task = schema.graph.task()
    rows = _label_rows(schema, keys[labels.rows], labels)
    spans, values = spans_of(task.label_rows, labels, rows), _label_values(task, labels)
    remainders = _remainders(values, {} if labels.exact is None else {0: labels.exact})
    return with_endings(Rows.of(rows, values, spans=spans, remainders=remainders), labels)


def _label_rows(schema: StoredSchema, row_keys: Array, labels: LabelContent) -> Array:
    """Lay out each label as a row that links to the labelled row, whose key is in `row_keys`."""
    rows = _blank_rows(schema, len(row_keys))
    rows[:-1, LINKS], rows[:-1, SPLIT] = row_keys, labels.split
    if labels.times is not None:
        rows[:-1, EXAMPLE_TIME] = labels.times
    complete_labels(schema, rows, labels.known_at)
    return rows


def _class_names(classes: Sequence[Label]) -> list[str]:
    return sorted({name for label in classes for name in members(label)})


def _label_columns(task: Task, classes: Sequence[Label]) -> tuple[Column, ...]:
    """Labels are stored as any other column is: as a number, a set or a category."""
    if task.kind == "regression":
        return (Column(name=task.label),)
    if task.kind == "multilabel":
        return tuple(Column.part(task.label, "set", name) for name in _class_names(classes))
    return (Column(name=task.label, kind="category", categories=_class_names(classes)),)


def _label_values(task: Task, labels: LabelContent) -> Array:
    """Return what each label stores in the `_label_columns`."""
    if task.kind == "regression":
        return code_numbers(labels.codes)[:, None]
    if task.kind == "multilabel":
        columns = {name: column for column, name in enumerate(_class_names(labels.classes))}
        flags = np.zeros((len(labels.classes), len(columns)), np.float32)
        for code, label in enumerate(labels.classes):
            flags[code, [columns[name] for name in members(label)]] = 1
        return np.asarray(flags[labels.codes])
    return labels.codes[:, None].astype(np.float32)

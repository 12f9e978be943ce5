"""What `fewhop inspect` shows of linked tables."""

from collections import Counter
from dataclasses import asdict
from typing import Any

import numpy as np
from pydantic import BaseModel

from fewhop.core.errors import FewhopError, listed, quoted
from fewhop.core.graph.data import Examples
from fewhop.core.graph.layouts import TableSnapshot
from fewhop.core.graph.temporal.segments import KEY, LINKS, TABLE, TIME
from fewhop.core.graph.temporal.tables import Tables
from fewhop.core.graph.temporal.timeline import stored_row
from fewhop.core.jit import Array
from fewhop.core.schema.columns import decimal
from fewhop.core.schema.ids import usual_id
from fewhop.core.schema.labels import code_numbers, members
from fewhop.core.schema.task import Split
from fewhop.core.schema.times import NEVER, format_duration, format_time
from fewhop.training.data.linked.read import read_linked
from fewhop.training.data.linked.spec import Graph, TaskFile, naming, read_spec
from fewhop.training.data.tables.reading import Options, Reading, Role
from fewhop.training.data.task import fitting_metric

LATEST_ROWS = 5


class Span(BaseModel):
    """The times are None where there are none."""

    rows: int
    first: str | None
    last: str | None


class TableSummary(Span):
    only_named: int
    """Ids that links name, and that have no row."""
    id: str | None
    time: str | None
    features: int
    keep: str | None


class RelationSummary(BaseModel):
    to: str
    links: int
    empty: int
    dangling: int
    """Links to an id that has no row, in a table that has rows."""
    most: int
    """The most links to one row."""


class TaskSummary(Span):
    table: str
    label: str
    metric: str
    classes: dict[str, int]
    values: dict[str, float] | None
    """The least, the median and the most of labels that are numbers."""
    known_after: str | None
    """The median."""
    splits: dict[str, Span]


class LinkedSummary(BaseModel):
    nodes: int
    """The rows."""
    edges: int
    """The links."""
    features: int
    classes: list[str]
    labelled: int
    """These two are of the first task."""
    tables: dict[str, TableSummary]
    relations: dict[str, RelationSummary]
    tasks: dict[str, TaskSummary]
    columns: list[Role]
    warnings: list[str]
    node: dict[str, Any] | None


def summarise_linked(graph: Graph, task: str | None, node: str | None, at: int) -> LinkedSummary:
    """Of `task`, or else of every task. `node` is shown as the first would see it at `at`."""
    reading = Reading(Options())
    with naming(graph):
        spec = read_spec(graph)
        names = [spec.task(task)] if task or (node and not spec.tasks) else list(spec.tasks)
        labelled = read_linked(spec, names, reading)
    if not names:
        reading.warn("There is no task yet. Add [tasks.NAME], with a table and a label.")
    tables, schema = labelled[0], labelled[0].schema
    tasks = {n: _task(each, spec.tasks[n]) for n, each in zip(names, labelled, strict=False)}
    first = next(iter(tasks.values()), None)
    return LinkedSummary(
        nodes=tables.rows,
        edges=tables.links,
        features=sum(table.features.features for table in schema.tables[:-1]),
        classes=list(first.classes) if first else [],
        labelled=first.rows if first else 0,
        tables={table.name: _table(tables, n) for n, table in enumerate(schema.tables[:-1])},
        relations={
            relation.name: _relation(tables, *relation[:3])
            for relation in schema.relations
            if relation.child != schema.label_table
        },
        tasks=tasks,
        columns=reading.roles,
        warnings=list(dict.fromkeys(reading.warnings)),
        node=None if node is None else _node(tables, node, at),
    )


def _rows(tables: Tables, number: int) -> tuple[Array, Array]:
    """A table's rows, and those that only links name."""
    rows = tables.segments[0].content.rows[:-1]
    rows = rows[rows[:, TABLE] == number]
    return rows[rows[:, TIME] != NEVER], rows[rows[:, TIME] == NEVER]


def _span(times: Array, timed: bool) -> dict[str, Any]:
    ends = (times.min(), times.max()) if timed and len(times) else ()
    first, last = [format_time(int(each)) for each in ends] or (None, None)
    return {"rows": len(times), "first": first, "last": last}


def _table(tables: Tables, number: int) -> TableSummary:
    table, (rows, named) = tables.schema.tables[number], _rows(tables, number)
    return TableSummary(
        **_span(rows[:, TIME], bool(table.time)),
        only_named=len(named),
        id=table.id,
        time=table.time,
        features=table.features.features,
        keep=format_duration(table.keep) if table.keep else None,
    )


def _relation(tables: Tables, child: int, slot: int, parent: int) -> RelationSummary:
    keys, (rows, named) = _rows(tables, child)[0][:, LINKS + slot], _rows(tables, parent)
    return RelationSummary(
        to=tables.schema.tables[parent].name,
        links=(keys != 0).sum(),
        empty=(keys == 0).sum(),
        dangling=np.isin(keys, named[:, KEY]).sum() if len(rows) else 0,
        most=np.unique(keys[keys != 0], return_counts=True)[1].max(initial=0),
    )


def _task(tables: Tables, given: TaskFile) -> TaskSummary:
    schema, examples = tables.schema, TableSnapshot(tables).examples()
    due, states, kind = examples.seeds.times, examples.split, examples.task.kind
    metric, values = "r2", None
    if kind == "regression":
        stored = code_numbers(examples.codes)
        ends = {"min": stored.min(), "median": np.median(stored), "max": stored.max()}
        classes, values = {}, {name: decimal(value) for name, value in ends.items()}
    else:
        counts = _class_counts(examples, examples.codes[states == Split.TRAIN])
        positive = given.positive_class if given.positive_class in counts else None
        metric = fitting_metric(counts, kind == "multilabel", positive)
        classes = _class_counts(examples, examples.codes)
    delay = int(np.median(examples.known_at - due)) if schema.timed else None
    return TaskSummary(
        **_span(due, schema.timed),
        table=given.table,
        label=schema.task.label,
        metric=given.metric or metric,
        classes=dict(sorted(classes.items())),
        values=values,
        known_after=None if delay is None else format_duration(delay),
        splits={
            _split(state): Span(**_span(due[states == state], schema.timed))
            for state in (Split.TRAIN, Split.VALID, Split.TEST, Split.WRITTEN, Split.UNUSED)
            if (states == state).any()
        },
    )


def _class_counts(examples: Examples, codes: Array) -> dict[str, int]:
    counts: Counter[str] = Counter()
    per_label = np.bincount(codes, minlength=len(examples.classes)).tolist()
    for label, count in zip(examples.classes, per_label, strict=True):
        counts.update(dict.fromkeys(members(label), count))
    return dict(sorted(counts.items()))


def _split(state: Split) -> str:
    return "unused" if state == Split.UNUSED else state.name.lower()


def _node(tables: Tables, row_id: str, at: int) -> dict[str, Any]:
    subject, row_id = tables.schema.entity_table, usual_id(row_id)
    if tables.key_of(subject, row_id) is None:
        some = listed(map(quoted, tables.sample(subject, 3, np.random.default_rng(0))))
        raise FewhopError(
            f"--node: {tables.schema.tables[subject].name} has no row {quoted(row_id)}. Its ids "
            f"look like {some}."
        )
    row = asdict(stored_row(tables, 0, subject, row_id, at, slice(0, LATEST_ROWS)))
    return {name: row[name] for name in row if name not in ("next_offset", "graph_version")}

"""Writes the folder of an export: two files for a plain graph, or tables with their graph.toml."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import tomlkit

from fewhop.core.errors import FewhopError
from fewhop.core.files import create_private_folder, staged
from fewhop.core.graph.data import NO_ROW, Examples, TableData, find_keys
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.schema.columns import FeatureSchema
from fewhop.core.schema.graph import EDGES, NODES
from fewhop.core.schema.label_query import LabelQuery
from fewhop.core.schema.tables import TableSchema
from fewhop.core.schema.task import Split, Task
from fewhop.core.schema.times import format_time
from fewhop.training.data.dataset.export.cells import (
    CellColumn,
    GraphCells,
    label_column,
    split_column,
    write_table,
)
from fewhop.training.data.dataset.export.history import (
    history_columns,
    own_time_columns,
    time_column,
)
from fewhop.training.data.dataset.graph_toml.spec import exact_duration
from fewhop.training.data.resplit import latest_held_out, usable, warn_of_forgotten
from fewhop.training.data.sources.files import Workspace
from fewhop.training.data.sources.table import key

TaskKeys: TypeAlias = Mapping[str, Mapping[str, Any]]
"""Further keys for the sections of a graph.toml, such as a metric, by the name of their task."""


def export_graph(
    snapshot: Snapshot, folder: Path, task_keys: TaskKeys | None = None
) -> dict[str, str]:
    """Make `folder`, whole or not at all. Every id and value is kept exactly as it is.

    Returns the names of the files that read the graph back, by the options that take them.
    """
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise FewhopError(f"{folder} exists and is not an empty folder. Name a new one.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with staged(folder) as draft, Workspace() as workspace:
        create_private_folder(draft)
        if snapshot.schema.plain:
            return _write_nodes_and_edges(snapshot, draft, workspace)
        return _write_described_tables(snapshot, draft, workspace, task_keys or {})


def _write_nodes_and_edges(
    snapshot: Snapshot, folder: Path, workspace: Workspace
) -> dict[str, str]:
    """Write a plain graph as two files.

    Their reader finds the id, label, split and ends by position, so those may take any name.
    """
    files = {"edges": "edges.parquet", "nodes": "nodes.parquet"}
    cells, examples = GraphCells(snapshot), snapshot.examples()

    def before_features(
        own: dict[str, CellColumn], features: dict[str, CellColumn]
    ) -> dict[str, CellColumn]:
        taken, renamed = set(map(key, features)), {}
        for name, column in own.items():
            while key(name) in taken:
                name = f"node_{name}"
            renamed[name] = column
        return renamed | features

    nodes, features = cells.table(NODES), snapshot.schema.tables[NODES].features
    own = nodes.structure | {"label": label_column(examples), "split": split_column(examples)}
    columns = before_features(own, nodes.features)
    write_table(workspace, folder / files["nodes"], columns, features, examples.task)

    edges = cells.table(EDGES)
    of_edges = FeatureSchema(columns=(), edge_columns=features.edge_columns)
    columns = before_features(edges.structure, edges.features)
    write_table(workspace, folder / files["edges"], columns, of_edges)
    return files


class _TaskLabels(NamedTuple):
    """The stored labels of one task, as the columns of a file."""

    examples: Examples
    columns: dict[str, CellColumn]
    split: str
    """The name of the column of splits."""
    has_history: bool

    @classmethod
    def of(cls, snapshot: Snapshot, cells: GraphCells) -> "_TaskLabels":
        examples = snapshot.examples()
        task, history = examples.task, {}
        if task.timed:
            history = history_columns(snapshot.history(task.name), has_versions=True)
        if history:
            examples = snapshot.label_history()
        columns = history | _label_columns(cells, examples)
        taken = [*columns, *snapshot.schema.entity_table().features.fields]
        split = task.split or _free("split", taken)
        return cls(examples, columns | {split: split_column(examples)}, split, bool(history))


def _write_described_tables(
    snapshot: Snapshot, folder: Path, workspace: Workspace, task_keys: TaskKeys
) -> dict[str, str]:
    """Write a file for each table and each task's labels, and a graph.toml that describes them."""
    schema, cells = snapshot.schema, GraphCells(snapshot)
    labels = {
        name: _TaskLabels.of(_ready_to_train(snapshot.for_task(name)), cells)
        for name, task in schema.tasks.items()
        if not task.query
    }
    stems: list[str] = []

    def write(
        table: TableSchema, columns: dict[str, CellColumn], count: int, task: Task | None
    ) -> str:
        """Write a table's file. An ignored column stays as an empty one, as changes may have it."""
        empty = CellColumn(np.full(count, None))
        columns = columns | {name: empty for name in table.ignored if name not in columns}
        stems.append(_free(re.sub(r"[^\w-]", "_", table.name)[:60], stems))
        file = f"{stems[-1]}.parquet"
        write_table(workspace, folder / file, columns, table.features, task)
        return file

    tables, in_tables = {}, set()
    for name, table in schema.tables.items():
        own, history = cells.table(name), snapshot.history(name)
        own_history = history_columns(history, has_versions=table.id is not None)
        times = own_time_columns(table, history.times)
        links = {column: own.structure[column] for column in table.links}  # One may be the time.
        columns = own.structure | own_history | times | links | own.features
        inside = None
        # A file's note describes the labels of one task, so those of several get their own files.
        of_table = [each for each in labels.values() if each.examples.task.table == name]
        may_fit = len(of_table) == 1 and of_table[0].examples.task.in_table and not own_history
        if may_fit and (spread := _as_columns_of(snapshot.table(name), of_table[0])):
            inside, columns = of_table[0].examples.task, spread | columns
            in_tables.add(inside.name)
        has_file = own.rows or len(columns) > 1 or table.ignored or not table.id
        tables[name] = _section(
            file=write(table, columns, own.rows, inside) if has_file else None,
            id=list(table.id_parts) or table.id,
            time=table.time_from or _time_key(table),
            updated=table.updated,
            links=table.links,
            ignore=[column for column in table.ignored if column not in columns],
            **_reading_keys(table),
        )
        if schema.timed and table.links and not table.has_times:
            tables[name]["time"] = False
    tasks = {}
    for name, task in schema.tasks.items():
        if task.query:
            keys = _query_keys(task, task.query)
        else:
            keys, count = _task_keys(task, labels[name].split), len(labels[name].examples)
            if name not in in_tables:
                keys = {"file": write(task.label_rows, labels[name].columns, count, task)} | keys
        tasks[name] = _section(**keys, **task_keys.get(name, {}))
    (folder / "graph.toml").write_text(tomlkit.dumps({"tables": tables, "tasks": tasks}), "utf-8")
    return {"graph": "graph.toml"}


def _ready_to_train(snapshot: Snapshot) -> Snapshot:
    """Split labels by time afresh, or those that changes wrote would train though they are last."""
    examples = snapshot.examples()
    is_stale = (examples.split == Split.WRITTEN).any() or snapshot.forgotten is not None
    if examples.task.timed and is_stale:
        warn_of_forgotten(snapshot)
        with suppress(FewhopError):  # With too few labels to split, the rows are still of use.
            chosen = usable(snapshot)
            return snapshot.with_splits(latest_held_out(examples, chosen, int(chosen.sum()) // 5))
    return snapshot


def _label_columns(cells: GraphCells, examples: Examples) -> dict[str, CellColumn]:
    task = examples.task
    (id_column,) = task.label_rows.links
    columns = {id_column: cells.ids(task.table, examples.rows)}
    if task.known and examples.known_at is not None:
        columns[task.known] = time_column(examples.known_at)
    if examples.seeds.times is not None:
        columns |= own_time_columns(task.label_rows, examples.seeds.times)
    return columns | {task.label: label_column(examples)}


def _as_columns_of(table: TableData, labels: _TaskLabels) -> dict[str, CellColumn] | None:
    """Spread the labels' columns over the rows of their table.

    Returns None if they do not fit there: where a row has two labels, a label has no row, or a
    label's time is not its row's though the two share a column.
    """
    examples, written = labels.examples, np.flatnonzero(table.present)
    rows = find_keys(written, examples.rows)
    if labels.has_history or (rows == NO_ROW).any() or len(np.unique(rows)) < len(rows):
        return None
    shares_time = examples.task.timed and examples.task.time == table.schema.time
    if shares_time and np.any(examples.seeds.times != table.times[examples.rows]):
        return None
    columns = {}
    for name, (cells, sql_type) in labels.columns.items():
        spread = np.full(len(written), None if cells.dtype == object else np.nan, cells.dtype)
        spread[rows] = cells
        columns[name] = CellColumn(spread, sql_type)
    return columns


def _task_keys(task: Task, split: str) -> dict[str, Any]:
    (id_column,) = task.label_rows.links
    return {
        "table": task.table,
        "id": id_column,
        "time": _time_key(task.label_rows),
        "label": task.label,
        "split": split,
        "known": task.known,
        "known_after": _duration(task.known_after),
        "kind": "regression" if task.kind == "regression" else None,
        **_reading_keys(task.label_rows),
    }


def _query_keys(task: Task, query: LabelQuery) -> dict[str, Any]:
    splits = {"valid_from": query.valid_from, "test_from": query.test_from}
    return {
        "table": task.table,
        "events": list(map(".".join, query.events)),
        "where": query.where,
        "target": query.target,
        "rank": query.rank,
        "only_new": query.only_new,
        "kind": None if query.rank else task.kind,
        "horizon": _duration(query.horizon),
        "active": _duration(query.active),
        "every": _duration(query.every),
        **{name: format_time(time) for name, time in splits.items() if time is not None},
    }


def _time_key(table: TableSchema) -> str | list[str] | None:
    return [table.time, table.clock] if table.time and table.clock else table.time


def _reading_keys(table: TableSchema) -> dict[str, Any]:
    """Return the keys that tables and tasks share.

    Those about spelling change nothing in these files, but hold for the rows of changes.
    """
    return {
        "allow": list(table.allowed),
        "arrived": table.arrived,
        "delay": _duration(table.delay),
        "keep": _duration(table.keep),
        "missing": list(table.missing),
        "decimal": "," if table.decimal == "," else None,
        "dates": {True: "dmy", False: "mdy", None: None}[table.day_first],
    }


def _section(**keys: Any) -> dict[str, Any]:
    """Return a section of graph.toml, with those of the keys that have a value."""
    return {name: value for name, value in keys.items() if value}


def _duration(microseconds: int | None) -> str | None:
    return None if microseconds is None else exact_duration(microseconds)


def _free(name: str, taken: Iterable[str]) -> str:
    """Return `name`, with a number after it if it is like one that is taken."""
    used, candidate, number = set(map(key, taken)), name, 1
    while key(candidate) in used:
        number += 1
        candidate = f"{name}_{number}"
    return candidate

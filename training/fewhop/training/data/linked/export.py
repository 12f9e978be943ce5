"""Writes linked tables as Parquet files, with a graph.toml that reads them back whole."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from fewhop.core.errors import FewhopError
from fewhop.core.graph.layouts import TableSnapshot
from fewhop.core.graph.temporal.segments import EXAMPLE, KEY, LINKS, SPLIT, TIME
from fewhop.core.graph.temporal.tables import Tables
from fewhop.core.jit import Array
from fewhop.core.schema.tables import TableSchema
from fewhop.core.schema.task import Split
from fewhop.core.schema.times import DAY, SECOND
from fewhop.training.data.linked.columns import table_columns
from fewhop.training.data.linked.resplit import (
    latest_held_out,
    usable,
    warn_of_forgotten,
)
from fewhop.training.data.linked.spec import toml_key, toml_value
from fewhop.training.data.tables.export import SPLITS, Columns, new_folder, write_table
from fewhop.training.data.tables.files import Workspace
from fewhop.training.data.tables.table import key

GRAPH = "graph.toml"


def export_linked(tables: Tables, folder: Path, aims: Mapping[str, Any]) -> None:
    """Make `folder`, whole or not at all. `aims` are further keys of the task."""
    tables = _ready_to_train(tables)
    schema, content = tables.schema, tables.segments[0].content
    task, labelled, subject = schema.task, schema.tables[-1], schema.tables[schema.entity_table]
    positions, labels = table_columns(tables, schema.label_table)
    split = task.split or _free("split", [*labels, *subject.features.fields])
    labels[split] = SPLITS[content.rows[positions, SPLIT]], "VARCHAR"
    kind, (link,) = labelled.features.columns[0].kind, labelled.links
    about = {"multilabel": kind == "set", "regression": kind == "number"}
    described: dict[str, Any] = {
        "table": subject.name,
        "id": link,
        "label": task.label,
        "split": split,
    }
    described |= {"known": task.known, "known_after": _duration(task.known_after)}
    described |= {"kind": "regression" if kind == "number" else None, **aims}

    sections, files = [], list[str]()
    with new_folder(folder) as draft, Workspace() as workspace:

        def written(table: TableSchema, columns: Columns, count: int) -> str:
            """A column that is left out stays as an empty one, since changes may have it."""
            empty = {name: (np.full(count, None), "VARCHAR") for name in table.ignored}
            files.append(_free(re.sub(r"[^\w-]", "_", table.name)[:60], files))
            path, every = draft / f"{files[-1]}.parquet", columns | empty | columns
            write_table(workspace, path, every, table.features, **about)
            return path.name

        file = None
        for number, table in enumerate(schema.tables[:-1]):
            rows, columns = table_columns(tables, number)
            if table is subject and task.in_table:
                inside = _inside(tables, positions, rows, labels)
                file, columns = "" if inside else None, inside | columns
            keys = _keys(table) | {"ignore": [c for c in table.ignored if c not in columns]}
            if len(rows) or len(columns) > 1 or table.ignored or not table.id:
                keys = {"file": written(table, columns, len(rows))} | keys
            sections.append(_section("tables", table.name, keys))
        file = written(labelled, labels, len(positions)) if file is None else None
        keys = {"file": file} | _keys(labelled) | described | {"links": None}
        sections.append(_section("tasks", labelled.name, keys))
        (draft / GRAPH).write_text("\n".join(sections), "utf-8")


def _ready_to_train(tables: Tables) -> Tables:
    """Labels that changes wrote would train, though they are later than those that test."""
    written = (TableSnapshot(tables).examples().split == Split.WRITTEN).any()
    if tables.schema.timed and (written or tables.schema.forgotten is not None):
        warn_of_forgotten(snapshot := TableSnapshot(tables))
        with suppress(FewhopError):  # with too few to split, the rows are still worth having
            chosen = usable(snapshot)
            split = latest_held_out(snapshot.examples(), chosen, int(chosen.sum()) // 5)
            return snapshot.with_splits(split).storage
    return tables


def _inside(tables: Tables, positions: Array, rows: Array, labels: Columns) -> Columns:
    """The labels as columns of their table. None if some row has two, or a label has no row."""
    schema, content = tables.schema, tables.segments[0].content
    own, theirs = content.rows[rows], content.rows[positions]
    _, kept, places = np.intersect1d(theirs[:, LINKS], own[:, KEY], return_indices=True)
    shared = schema.timed and schema.tables[-1].time == schema.tables[schema.entity_table].time
    if len(kept) < len(theirs) or (shared and (theirs[kept, EXAMPLE] != own[places, TIME]).any()):
        return {}
    inside = {}
    for name, (cells, kind) in labels.items():
        spread = np.full(len(own), None if cells.dtype == object else np.nan, cells.dtype)
        spread[places] = cells[kept]
        inside[name] = spread, kind
    return inside


def _keys(table: TableSchema) -> dict[str, Any]:
    """Those about spelling change nothing in these files, but hold for the rows of changes."""
    return {
        "id": table.id,
        "time": table.time,
        "links": table.links,
        "keep": _duration(table.keep),
        "missing": list(table.missing),
        "decimal": "," if table.decimal == "," else None,
        "dates": {True: "dmy", False: "mdy", None: None}[table.day_first],
    }


def _duration(length: int | None) -> str | None:
    if length is None:
        return None
    days, rest = divmod(length, DAY)
    return f"{length / SECOND:f}".removesuffix(".000000") + "s" if rest else f"{days}d"


def _free(name: str, taken: Iterable[str]) -> str:
    used = set(map(key, taken))
    return next(n for n in (name, *(f"{name}_{i}" for i in range(2, 99))) if key(n) not in used)


def _section(part: str, name: str, keys: Mapping[str, Any]) -> str:
    lines = [f"[{part}.{toml_key(name)}]"]
    for setting, value in keys.items():
        if isinstance(value, dict):
            lines += (f"{setting}.{toml_key(k)} = {toml_value(v)}" for k, v in value.items())
        elif value:
            lines.append(f"{setting} = {toml_value(value)}")
    return "\n".join(lines) + "\n"

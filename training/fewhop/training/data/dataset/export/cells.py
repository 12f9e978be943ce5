"""Makes a graph's tables and labels into columns of cells again, and writes those as Parquet."""

from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np
import orjson
import pandas as pd

from fewhop.core.graph.data import Examples
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.jit import Array
from fewhop.core.schema.columns import FeatureSchema
from fewhop.core.schema.compound import split_id
from fewhop.core.schema.labels import code_numbers
from fewhop.core.schema.task import Task
from fewhop.training.data.sources.files import Workspace
from fewhop.training.data.sources.files.typed import EXPORT_FORMAT, EXPORT_KEY, identifier
from fewhop.training.data.sources.table import Exported

_SPLIT_NAMES = np.array([None, "train", "valid", "test", "written"])
"""The name of each `Split`. An unused label has none."""


class CellColumn(NamedTuple):
    """A column of a file, whose cells are floats, or else text and None."""

    cells: Array
    sql_type: str = "VARCHAR"
    """The DuckDB type that the cells are cast to."""


class TableCells(NamedTuple):
    """The rows of one table, without the ids that only links name."""

    rows: int
    structure: dict[str, CellColumn]
    """Its id and its links."""
    features: dict[str, CellColumn]


class GraphCells:
    """Gives the cells of a snapshot's tables."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._ids: dict[str, Array] = {}

    def ids(self, table: str, positions: Array) -> CellColumn:
        """Return the ids of a table's rows at `positions`. NO_ROW gives an empty cell."""
        if table not in self._ids:
            self._ids[table] = np.array([*self._snapshot.table(table).ids(), None], object)
        return CellColumn(self._ids[table][positions])

    def table(self, name: str) -> TableCells:
        """Return every version of a table's rows, as `Snapshot.history` has them."""
        table = self._snapshot.history(name)
        schema, structure = table.schema, {}
        if schema.id:
            ids = np.array(table.ids(), object)
            structure[schema.id] = CellColumn(ids)
            parts = zip_longest(*map(split_id, ids)) if schema.id_parts else ()
            structure |= dict.fromkeys(schema.id_parts, CellColumn(np.full(len(ids), None)))
            for column, cells in zip(schema.id_parts, parts, strict=False):
                structure[column] = CellColumn(np.array(cells, object))
        for column, parent in schema.links.items():
            structure[column] = self.ids(parent, table.links(column))
        features = {
            name: CellColumn(*field.exported(table.values, table.texts))
            for name, field in schema.features.fields.items()
        }
        for field in schema.features.number_fields:
            features[field.name] = _numbers(table.exact(schema.features.positions[field.name]))
        return TableCells(len(table), structure, features)


def _numbers(values: Array) -> CellColumn:
    return CellColumn(values, "FLOAT" if values.dtype == np.float32 else "DOUBLE")


def label_column(examples: Examples) -> CellColumn:
    """Return each example's label as a number, a class, or a list of classes or of items."""
    if examples.task.kind == "regression":
        exact = examples.exact
        return _numbers(code_numbers(examples.codes.copy()) if exact is None else exact)
    if examples.task.kind in ("multilabel", "ranking"):
        lists = [orjson.dumps(label).decode() for label in examples.classes]
        return CellColumn(np.array([*lists, None], object)[examples.codes], "JSON::VARCHAR[]")
    return CellColumn(np.array([*examples.classes, None], object)[examples.codes])


def split_column(examples: Examples) -> CellColumn:
    """Return the name of each example's split."""
    return CellColumn(_SPLIT_NAMES[examples.split])


def write_table(
    workspace: Workspace,
    path: Path,
    columns: dict[str, CellColumn],
    features: FeatureSchema,
    task: Task | None = None,
) -> None:
    """Write one Parquet file, with a note from which its reader takes the kind of each column."""
    note = Exported(
        format=EXPORT_FORMAT,
        names=list(columns),
        feature_schema=features,
        multilabel=task is not None and task.kind == "multilabel",
        regression=task is not None and task.kind == "regression",
        labels_in_table=task is not None and task.in_table,
    )
    frame, selected = {}, []
    for position, (name, (cells, sql_type)) in enumerate(columns.items()):
        frame[f"c{position}"] = pd.Series(cells, dtype=cells.dtype)
        as_text = "::VARCHAR" if cells.dtype == object else ""
        selected.append(f"c{position}{as_text}::{sql_type} AS {identifier(name)}")
    workspace.db.register("frame", pd.DataFrame(frame))
    workspace.db.execute(
        f"COPY (SELECT {', '.join(selected)} FROM frame) TO $path "
        "(FORMAT parquet, KV_METADATA $note)",
        {"path": str(path), "note": {EXPORT_KEY: note.model_dump_json(exclude_defaults=True)}},
    )

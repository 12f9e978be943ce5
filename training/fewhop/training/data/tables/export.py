"""Writes a graph as two Parquet files, which keep every id and value exactly as it is."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

import numpy as np
import orjson
import pandas as pd

from fewhop.core.errors import FewhopError
from fewhop.core.files import create_private_folder, staged
from fewhop.core.graph.csr.layers import LABEL, STATE
from fewhop.core.graph.layouts import view_of
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.jit import Array
from fewhop.core.schema.columns import FeatureSchema, Field
from fewhop.core.schema.labels import code_numbers
from fewhop.training.data.tables.files import Workspace
from fewhop.training.data.tables.files.typed import EXPORT_FORMAT, EXPORT_KEY, identifier
from fewhop.training.data.tables.table import Exported, key

NODES, EDGES = "nodes.parquet", "edges.parquet"
Columns: TypeAlias = dict[str, tuple[Array, str]]
"""The cells of each, and its SQL type."""
SPLITS = np.array([None, "train", "valid", "test", "written"])
_TYPES = {
    "number": "FLOAT",
    "boolean": "BOOLEAN",
    "category": "VARCHAR",
    "text": "VARCHAR",
    "date": "TIMESTAMP",
    "vector": "JSON::FLOAT[]",
    "set": "JSON::VARCHAR[]",
}


def export_tables(snapshot: Snapshot, folder: Path) -> None:
    """Make `folder`, whole or not at all."""
    labels = snapshot.arrays.labels
    ids = np.array(list(map(snapshot.ids.id, range(snapshot.nodes))), object)
    taken = set(map(key, snapshot.feature_schema.fields))
    own = {
        "id": (ids, "VARCHAR"),
        "label": _labels(snapshot),
        "split": (SPLITS[labels[:, STATE]], "VARCHAR"),
    }
    columns = {_free(name, taken): column for name, column in own.items()}
    columns |= feature_columns(snapshot.feature_schema, snapshot.arrays.features, snapshot.texts)
    of_edges = FeatureSchema(columns=(), edge_columns=snapshot.feature_schema.edge_columns)

    with new_folder(folder) as draft, Workspace() as workspace:
        about = {"multilabel": snapshot.multilabel, "regression": snapshot.regression}
        write_table(workspace, draft / NODES, columns, snapshot.feature_schema, **about)
        write_table(workspace, draft / EDGES, _edge_columns(snapshot, ids), of_edges)


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise FewhopError(f"{folder} exists and is not an empty folder. Name a new one.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with staged(folder) as draft:
        create_private_folder(draft)
        yield draft


def feature_columns(schema: FeatureSchema, features: Array, texts: Mapping[int, str]) -> Columns:
    return {
        name: (_cells(field, features, texts), _TYPES[field.first.kind])
        for name, field in schema.fields.items()
    }


def _labels(snapshot: Snapshot) -> tuple[Array, str]:
    codes = snapshot.arrays.labels[:, LABEL].copy()
    if snapshot.regression:
        return code_numbers(codes), _TYPES["number"]
    classes = [c if isinstance(c, str) else orjson.dumps(c).decode() for c in snapshot.classes]
    kind = _TYPES["set" if snapshot.multilabel else "category"]
    return np.array([*classes, None], object)[codes], kind


def _edge_columns(snapshot: Snapshot, ids: Array) -> Columns:
    names, pairs = snapshot.feature_schema.edge_columns, snapshot.pairs()
    ends = (_free(name, set(map(key, names))) for name in ("source", "target"))
    values = view_of(snapshot).edge_values(*pairs)
    columns = {name: (ids[rows], "VARCHAR") for name, rows in zip(ends, pairs, strict=True)}
    return columns | {name: (values[:, at].copy(), "FLOAT") for at, name in enumerate(names)}


def _free(name: str, taken: set[str]) -> str:
    return _free(f"node_{name}", taken) if key(name) in taken else name


def _cells(field: Field, features: Array, texts: Mapping[int, str]) -> Array:
    kind, stored = field.first.kind, features[:, field.positions]
    if kind in ("number", "boolean"):
        return stored[:, 0]
    if kind == "category":
        codes = np.nan_to_num(stored[:, 0], nan=-1).astype(int)
        return np.array([*field.first.categories, None], object).take(codes)
    cells = np.full(len(stored), None)
    for row in np.flatnonzero(~np.isnan(stored).all(1)):
        if kind == "vector":
            cells[row] = orjson.dumps(
                stored[row].copy(), option=orjson.OPT_SERIALIZE_NUMPY
            ).decode()
        elif kind == "set":
            cells[row] = orjson.dumps(field.decode(features[row])).decode()
        else:
            cells[row] = field.decode(features[row], texts)
            if kind == "date":
                cells[row] = cells[row].removesuffix("Z")
    return cells


def write_table(
    workspace: Workspace, path: Path, columns: Columns, schema: FeatureSchema, **labels: bool
) -> None:
    note = Exported(format=EXPORT_FORMAT, names=list(columns), feature_schema=schema, **labels)
    frame = {f"c{at}": pd.Series(c, dtype=c.dtype) for at, (c, _) in enumerate(columns.values())}
    workspace.db.register("frame", pd.DataFrame(frame))
    cells = ", ".join(
        f"c{at}{'' if kind in ('FLOAT', 'BOOLEAN') else '::VARCHAR'}::{kind} AS {identifier(name)}"
        for at, (name, (_, kind)) in enumerate(columns.items())
    )
    workspace.db.execute(
        f"COPY (SELECT {cells} FROM frame) TO $path (FORMAT parquet, KV_METADATA $note)",
        {"path": str(path), "note": {EXPORT_KEY: note.model_dump_json(exclude_defaults=True)}},
    )

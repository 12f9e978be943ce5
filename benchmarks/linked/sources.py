"""The linked tables that the benchmarks use, as their own files have them."""

import os
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd

from fewhop.core.schema.task import Split
from fewhop.training.data.dataset.graph_toml.spec import GraphSpec, read_spec
from fewhop.training.data.example_times import split_by_time
from fewhop.training.data.sources.public.payments import generate_payments

DATA = Path(os.environ.get("FEWHOP_DATA_DIR", ".")).expanduser()


def spec_of(graph: str) -> GraphSpec:
    """Of `payments`, a folder under FEWHOP_DATA_DIR, or the path of a graph.toml."""
    if graph == "payments":
        return read_spec(generate_payments())
    return read_spec(graph if graph.endswith(".toml") else DATA / graph / "graph.toml")


def as_written(file: Any) -> pd.DataFrame:
    """Each cell of a file or a frame as text, which leaves the reading of it to fewhop."""
    if isinstance(file, pd.DataFrame):
        return file.astype(str)
    if str(file).endswith(".parquet"):
        return duckdb.read_parquet(str(file)).select("coalesce(COLUMNS(*)::VARCHAR, '')").df()
    return pd.read_csv(file, dtype=str, keep_default_na=False)


def read(database: duckdb.DuckDBPyConnection, file: Any) -> duckdb.DuckDBPyRelation:
    """Return the rows of a Parquet or a CSV file, with the types that DuckDB finds."""
    if str(file).endswith(".parquet"):
        return database.read_parquet(str(file))
    return database.read_csv(str(file), sample_size=-1)


def write(rows: pd.DataFrame, path: Path) -> None:
    """Write a Parquet file, which appears only once it is whole."""
    partial = path.with_suffix(".partial")
    duckdb.from_df(rows).write_parquet(str(partial))
    partial.replace(path)


def examples_of(spec: GraphSpec, task: str) -> pd.DataFrame:
    """Return the `id`, `time`, `target` and `split` of each example, and when it was `known`.

    A file with no split gets the one that fewhop gives it.
    """
    section = spec.tasks[task]
    rows = read(duckdb.connect(config={"threads": 1}), section.file).df()
    time = rows[section.time]
    known = rows[section.known] if section.known else time + pd.Timedelta(section.known_after, "us")
    if "split" in rows:
        split = rows["split"].replace("val", "valid")
    else:
        times = (each.to_numpy("datetime64[us]").astype(np.int64) for each in (time, known))
        split = [Split(code).name.lower() for code in split_by_time(*times)]
    ids, targets = rows[section.id or spec.tables[section.table].id], rows[section.label]
    return pd.DataFrame(
        {"id": ids, "time": time, "known": known, "target": targets, "split": split}
    )

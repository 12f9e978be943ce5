"""The linked tables that the benchmarks use, as their own files have them."""

import os
from pathlib import Path
from typing import Any

import pandas as pd

from fewhop.training.data.dataset.graph_toml.spec import GraphSpec, read_spec
from fewhop.training.data.sources.public.payments import generate_payments

DATA = Path(os.environ.get("FEWHOP_DATA_DIR", ".")).expanduser()


def spec_of(graph: str) -> GraphSpec:
    """Of `payments`, a folder under FEWHOP_DATA_DIR, or the path of a graph.toml."""
    if graph == "payments":
        return read_spec(generate_payments())
    return read_spec(graph if graph.endswith(".toml") else DATA / graph / "graph.toml")


def as_written(file: Any) -> pd.DataFrame:
    """Each cell of a CSV file or a frame as text, which leaves the reading of it to fewhop."""
    if isinstance(file, pd.DataFrame):
        return file.astype(str)
    return pd.read_csv(file, dtype=str, keep_default_na=False)

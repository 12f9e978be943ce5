"""The Open Graph Benchmark's node sets, from their raw files.

OGB's own dataset classes write beside the data, ask questions on standard input and fail to load
their cache again, so only its table of addresses is used.
"""

import shutil
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import pandas as pd
from torch_geometric.data import download_url

from fewhop.core.jit import Array
from fewhop.training.datasets.arrays import Arrays


def read(split: str, folder: Path) -> Arrays:
    def table(name: str, dtype: type) -> Array:
        values: Array = pd.read_csv(folder / f"{name}.csv.gz", header=None, dtype=dtype).to_numpy()
        return values

    return Arrays(
        edges=table("raw/edge", np.int64).T,
        labels=table("raw/node-label", np.int64),
        features=table("raw/node-feat", np.float32),
        splits=[table(f"split/{split}/{p}", np.int64)[:, 0] for p in ("train", "valid", "test")],
    )


def archive_url(name: str) -> str:
    # Found without importing ogb, which asks PyPI for its newest version when it is imported.
    table = Path(str(distribution("ogb").locate_file("ogb/nodeproppred/master.csv")))
    return str(pd.read_csv(table, index_col=0)[name]["url"])


def download(name: str, folder: Path) -> None:
    archive = Path(download_url(archive_url(name), str(folder)))
    shutil.unpack_archive(archive, folder)
    archive.unlink()
    (unpacked,) = (raw.parent for raw in folder.glob("*/raw"))
    for part in unpacked.iterdir():
        part.rename(folder / part.name)
    unpacked.rmdir()

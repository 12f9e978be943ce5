"""The Open Graph Benchmark's node sets, from their raw files.

OGB's own dataset classes write beside the data, ask questions on standard input and fail to load
their cache again, so only its download is used.
"""

from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd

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


def download(name: str, folder: Path) -> None:
    from ogb.utils.url import download_url, extract_zip  # importing ogb asks PyPI for its version

    facts = pd.read_csv(files("ogb.nodeproppred") / "master.csv", index_col=0)[name]
    archive = Path(download_url(facts["url"], str(folder)))
    extract_zip(archive, folder)
    archive.unlink()
    unpacked = folder / facts["download_name"]
    for part in unpacked.iterdir():
        part.rename(folder / part.name)
    unpacked.rmdir()

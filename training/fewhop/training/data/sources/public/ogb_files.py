"""The Open Graph Benchmark's node sets, from their raw files.

OGB's own dataset classes write beside the data, ask questions on standard input and fail to load
their cache again, so they are not used.
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd

from fewhop.core.jit import Array
from fewhop.training.data.sources.arrays import Arrays
from fewhop.training.data.sources.public.downloads import download

URL = "https://snap.stanford.edu/ogb/data/nodeproppred"
_CHUNK_ROWS = 1 << 20


def read(split: str, on_edges: bool, folder: Path) -> Arrays:
    """Read a set's files. Where features are `on_edges`, a node's are the mean of its edges'."""

    def table(name: str, dtype: type) -> Array:
        values: Array = pd.read_csv(folder / f"{name}.csv.gz", header=None, dtype=dtype).to_numpy()
        return values

    edges, labels = table("raw/edge", np.int64).T, table("raw/node-label", np.int64)
    values = _edge_features(folder / "raw/edge-feat.csv.gz", edges.shape[1]) if on_edges else None
    return Arrays(
        edges=edges,
        labels=labels,
        features=(
            table("raw/node-feat", np.float32)
            if values is None
            else _node_means(edges, values, len(labels))
        ),
        splits=[table(f"split/{split}/{p}", np.int64)[:, 0] for p in ("train", "valid", "test")],
        edge_features=values,
    )


def _edge_features(path: Path, count: int) -> Array:
    """Read in parts, since pandas would hold the whole table several times."""
    values, stop = np.empty((count, 0), np.float32), 0
    with pd.read_csv(path, header=None, dtype=np.float32, chunksize=_CHUNK_ROWS) as parts:
        for part in parts:
            if stop == 0:
                values = np.empty((count, part.shape[1]), np.float32)
            if (stop := stop + len(part)) <= count:
                values[stop - len(part) : stop] = part.to_numpy()
    if stop != count:
        raise ValueError(f"{path.name} has {stop:,} rows, but there are {count:,} edges")
    return values


def _node_means(edges: Array, values: Array, nodes: int) -> Array:
    """Return the mean of each node's edges. The files hold an edge once, for both of its ends."""

    def totals(weights: Array) -> Array:
        return np.add(*(np.bincount(ends, weights, nodes) for ends in edges))

    if edges.min() < 0 or edges.max() >= nodes:
        raise ValueError(f"an edge names a node outside 0 to {nodes - 1}")
    with np.errstate(invalid="ignore"):  # a node with no edge has no mean
        means = [totals(np.nan_to_num(column)) / totals(~np.isnan(column)) for column in values.T]
    return np.stack(means, axis=1)


def fetch(name: str, folder: Path) -> None:
    """Download a set, and unpack it into `folder`."""
    archive = download(f"{URL}/{name}.zip", folder)
    shutil.unpack_archive(archive, folder)
    archive.unlink()
    (unpacked,) = (raw.parent for raw in folder.glob("*/raw"))
    for part in unpacked.iterdir():
        part.rename(folder / part.name)
    unpacked.rmdir()

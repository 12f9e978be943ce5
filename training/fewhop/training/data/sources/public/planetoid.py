"""Cora, CiteSeer and PubMed in the files of Yang, Cohen and Salakhutdinov (2016)."""

import pickle
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from fewhop.training.data.sources.arrays import Arrays
from fewhop.training.data.sources.public.downloads import download

URL = "https://raw.githubusercontent.com/kimiyoung/planetoid/master/data"
_PARTS = ("y", "tx", "ty", "allx", "ally", "graph")
_VALIDATION_NODES = 500


class _DataOnly(pickle.Unpickler):
    """The files are pickles, which could run any code. Only these few types are built."""

    ALLOWED = (
        ("__builtin__", "list"),
        ("collections", "defaultdict"),
        ("numpy", "dtype"),
        ("numpy", "ndarray"),
        ("numpy.core.multiarray", "_reconstruct"),
        ("scipy.sparse.csr", "csr_matrix"),
    )

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in self.ALLOWED:
            raise pickle.UnpicklingError(f"it refers to {module}.{name}, which is not plain data")
        return super().find_class(module, name)


def read(name: str, folder: Path) -> Arrays:
    """Read a set's files, with their public split."""
    y, tx, ty, allx, ally, graph = (_unpickle(folder / f"ind.{name}.{part}") for part in _PARTS)
    test = np.loadtxt(folder / f"ind.{name}.test.index", dtype=np.int64)
    count, rest = test.max() + 1, len(ally)
    # CiteSeer's test numbers have gaps, where PyG puts nodes with no words. They are in no split.
    features, labels = np.zeros((count, allx.shape[1]), np.float32), np.full(count, -1)
    features[:rest], features[test] = allx.toarray(), tx.toarray()
    labels[:rest], labels[test] = ally.argmax(1), ty.argmax(1)
    labels[len(y) + _VALIDATION_NODES : rest] = -1  # the public split uses none of these
    edges = np.array([(u, v) for u, around in graph.items() for v in around if u != v]).T
    splits = np.arange(len(y)), np.arange(len(y), len(y) + _VALIDATION_NODES), test
    return Arrays(edges, labels, features, splits)


def fetch(name: str, folder: Path) -> None:
    """Download a set's files into `folder`."""
    for part in (*_PARTS, "test.index"):
        download(f"{URL}/ind.{name}.{part}", folder)


def _unpickle(path: Path) -> Any:
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # old module names
        return _DataOnly(file, encoding="latin1").load()

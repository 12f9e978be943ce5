"""Graphs in NumPy's .npz archives, under the names that PyG and the public collections use."""

from pathlib import Path
from typing import Any
from zipfile import is_zipfile

import numpy as np
from scipy.sparse import csr_array

from fewhop.core.errors import listed
from fewhop.core.jit import Array
from fewhop.training.data.sources.arrays import Arrays

_EDGES = ("edge_index", "edges")
_LABELS = ("y", "labels", "node_labels")
_FEATURES = ("x", "features", "node_features", "attr_matrix")
_EDGE_FEATURES = ("edge_attr", "edge_features")
_IDS = ("ids", "node_ids")
_SPLITS = [
    tuple(name for part in parts for name in (f"{part}_mask", f"{part}_masks", f"{part}_idx"))
    for parts in (["train"], ["val", "valid"], ["test"])
]


def read_npz(path: Path) -> Arrays:
    """Read a NumPy archive. It raises ValueError if that holds no graph."""
    with path.open("rb") as file:
        if not is_zipfile(file):
            raise ValueError("it is not a .npz archive")
    with np.load(path, allow_pickle=False) as file:
        archive = _Archive(file)
        edges, labels, ids = archive.edges(), archive.one_of(_LABELS), archive.one_of(_IDS)
        for value, what, names in ((edges, "edges", _EDGES), (labels, "labels", _LABELS)):
            if value is None:
                raise ValueError(
                    f"it has no {what}. Save them as {' or '.join(names)}; "
                    f"it holds {listed(file.files)}"
                )
        features = archive.one_of(_FEATURES)
        if features is None and (matrix := archive.sparse("attr")) is not None:
            features = matrix.toarray()
        edge_features = archive.one_of(_EDGE_FEATURES)
        splits = [archive.one_of(names) for names in _SPLITS]
        archive.check_nothing_was_overlooked(features, splits, len(labels) if labels.ndim else 0)
    if ids is not None:
        ids = (ids.astype(str) if ids.dtype.kind == "S" else ids).reshape(-1).tolist()
    return Arrays(edges, labels, features, splits, ids, edge_features=edge_features)


class _Archive:
    def __init__(self, file: Any) -> None:
        self._file = file
        self._unread = {key.lower().replace(".", "_"): key for key in file.files}

    def one_of(self, names: tuple[str, ...]) -> Any:
        found = [self._unread.pop(name) for name in names if name in self._unread]
        if len(found) > 1:
            raise ValueError(f"it has both {found[0]} and {found[1]}. Keep one of them")
        try:
            return self._file[found[0]] if found else None
        except ValueError as error:
            raise ValueError(
                f"{found[0]} holds Python objects, which are not safe to load. "
                "Save it as an array of numbers or text"
            ) from error

    def sparse(self, prefix: str) -> Any:
        parts = [
            self.one_of((f"{prefix}_{part}", f"{prefix}_matrix_{part}"))
            for part in ("data", "indices", "indptr", "shape")
        ]
        if all(part is None for part in parts):
            return None
        if any(part is None for part in parts):
            raise ValueError(f"the matrix {prefix} needs its data, indices, indptr and shape")
        matrix = csr_array(tuple(parts[:3]), shape=tuple(parts[3]))
        matrix.check_format(full_check=True)
        return matrix

    def edges(self) -> Any:
        in_rows = "edges" in self._unread  # which only matters for an array of 2 × 2
        if (edges := self.one_of(_EDGES)) is not None:
            upright = edges.ndim == 2 and edges.shape[1] == 2 and (in_rows or len(edges) != 2)
            return edges.T if upright else edges
        return None if (matrix := self.sparse("adj")) is None else np.stack(matrix.nonzero())

    def check_nothing_was_overlooked(
        self, features: Array | None, splits: list[Array | None], nodes: int
    ) -> None:
        """Refuse an array that seems to be features or a split, under a name that is not read."""
        words = ("train", "val", "test")
        lacking = [word for word, split in zip(words, splits, strict=True) if split is None]
        if len(lacking) == len(words):
            lacking.append("split")
        for name, key in self._unread.items():
            if any(word in name for word in lacking) and "edge" not in name:
                raise ValueError(
                    f"{key} looks like a split. Save it as train_mask, val_mask and test_mask, "
                    "or leave it out"
                )
            if features is None and ("feat" in name or "attr" in name) and "edge" not in name:
                raise ValueError(
                    f"{key} looks like features. Save those of all {nodes:,} nodes as x, "
                    "or leave it out"
                )

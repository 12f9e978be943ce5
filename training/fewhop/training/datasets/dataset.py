"""The public face of a dataset."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fewhop.core.errors import FewhopError
from fewhop.core.graph.snapshot import Snapshot
from fewhop.training.datasets.arrays import Arrays
from fewhop.training.datasets.sources import read_source


@dataclass(frozen=True)
class Dataset:
    """A graph with its features, labels and split. Make one with `load` or `from_pyg`."""

    name: str
    warnings: tuple[str, ...]
    _snapshot: Snapshot

    def __repr__(self) -> str:
        return f"Dataset({self.name!r}, nodes={self._snapshot.nodes}, edges={self._snapshot.edges})"

    @classmethod
    def load(
        cls, source: str | os.PathLike[str], data_dir: str | os.PathLike[str] | None = None
    ) -> "Dataset":
        """Read a public set by name, the generated `demo`, or a `.npz` file.

        A public set is looked for under `data_dir` (by default `FEWHOP_DATA_DIR`), which is never
        written to, and is otherwise downloaded into the cache.
        """
        data_dir = data_dir or os.environ.get("FEWHOP_DATA_DIR")
        arrays = read_source(os.fspath(source), Path(data_dir).expanduser() if data_dir else None)
        return cls._of(Path(source).name, arrays)

    @classmethod
    def from_pyg(cls, data: Any) -> "Dataset":
        """Take `edge_index`, `y`, and `x` and the three masks if there are any, from a PyG `Data`.

        A node's id is its number. A negative or NaN label means that it has none.
        """
        if hasattr(data, "node_types"):
            raise FewhopError("A graph has one kind of node: pass data.to_homogeneous().")

        def array(name: str) -> Any:
            value: Any = getattr(data, name, None)
            return value.detach().to_dense().cpu().numpy() if hasattr(value, "detach") else value

        for name in ("edge_index", "y"):
            if getattr(data, name, None) is None:
                raise FewhopError(f"from_pyg needs a PyG Data object that has `{name}`.")
        splits = [array(name) for name in ("train_mask", "val_mask", "test_mask")]
        return cls._of("pyg", Arrays(array("edge_index"), array("y"), array("x"), splits))

    @classmethod
    def _of(cls, name: str, arrays: Arrays) -> "Dataset":
        try:
            snapshot, warnings = arrays.snapshot()
        except ValueError as error:
            raise FewhopError(f"{name}: {error}.") from error
        return cls(name, tuple(warnings), snapshot)

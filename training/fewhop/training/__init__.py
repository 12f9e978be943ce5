"""Train a teacher, distil its students, and write them as a release. Needs the `train` extra."""

from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from fewhop.core.errors import FewhopError

if not all(map(find_spec, ("torch", "torch_geometric", "onnxscript", "duckdb"))):
    raise FewhopError(
        'This needs the "train" extra. In a checkout of fewhop, run: pip install ".[train]"',
        "missing_extra",
    )

from fewhop.training.datasets.dataset import Dataset

if TYPE_CHECKING:
    from fewhop.training.run import train

__all__ = ["Dataset", "train"]


def __getattr__(name: str) -> Any:
    """`train` brings in torch, which takes seconds and which reading tables does not need."""
    if name != "train":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from fewhop.training.run import train

    return train

"""Train a teacher, distil its students, and write them as a release. Needs the `train` extra."""

from importlib.util import find_spec

from fewhop.core.errors import FewhopError

if not all(map(find_spec, ("torch", "torch_geometric", "onnxscript", "safetensors", "scipy"))):
    raise FewhopError(
        'Training needs the "train" extra. In a checkout of fewhop, run: pip install ".[train]"',
        "missing_extra",
    )

from fewhop.training.datasets.dataset import Dataset
from fewhop.training.run import train

__all__ = ["Dataset", "train"]

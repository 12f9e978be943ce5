"""The runtime seam: what runs an exported network."""

from typing import Protocol

from fewhop.core.encoders.base import Inputs
from fewhop.core.errors import FewhopError
from fewhop.core.jit import Array


class Runtime(Protocol):
    """One loaded network. Any thread may call it."""

    name: str
    device: str

    def run(self, inputs: Inputs) -> Array:
        """The score of each class, as float32 [nodes, classes]."""


def no_cuda(reason: str) -> FewhopError:
    return FewhopError(f"CUDA was asked for, but {reason}. Or use --device cpu.", "no_device")

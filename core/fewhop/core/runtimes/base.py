"""The runtime seam: what runs an exported network."""

from typing import Protocol

from fewhop.core.encoders.base import Inputs
from fewhop.core.errors import FewhopError
from fewhop.core.jit import Array

OUTPUTS = "scores", "attention"


class Runtime(Protocol):
    """One loaded network. Any thread may call it."""

    name: str
    device: str

    def run(self, inputs: Inputs, output: str = "scores") -> Array:
        """As float32, `scores` [nodes, classes], or `attention` [nodes, branches] if it has any."""


def no_cuda(reason: str) -> FewhopError:
    return FewhopError(f"CUDA was asked for, but {reason}. Or use --device cpu.", "no_device")

"""The runtime seam: what runs an exported network."""

from abc import ABC, abstractmethod

from fewhop.core.encoders.base import Inputs
from fewhop.core.errors import FewhopError
from fewhop.core.jit import Array


class Runtime(ABC):
    """One loaded network. Any thread may call it."""

    name: str
    device: str

    def run(self, inputs: Inputs, output: str = "scores") -> Array:
        return self.outputs(inputs, [output])[0]

    @abstractmethod
    def outputs(self, inputs: Inputs, names: list[str]) -> list[Array]:
        """As float32, from one run: `scores` [nodes, classes], and where the network has them,
        `attention` [nodes, branches] and `hidden` [nodes, any], which is the embedding."""


def no_cuda(reason: str) -> FewhopError:
    return FewhopError(f"CUDA was asked for, but {reason}. Or use --device cpu.", "no_device")

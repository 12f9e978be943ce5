"""The runtime seam: what runs an exported network."""

from abc import ABC, abstractmethod

from fewhop.core.encoders.base import Inputs
from fewhop.core.errors import FewhopError, option
from fewhop.core.jit import Array


class Runtime(ABC):
    """One loaded network. Any thread may call it."""

    name: str
    device: str

    def run(self, inputs: Inputs, output: str = "scores") -> Array:
        """Run the network, and return one of its `outputs`."""
        return self.outputs(inputs, [output])[0]

    @abstractmethod
    def outputs(self, inputs: Inputs, names: list[str]) -> list[Array]:
        """Run the network once, and return the outputs of these `names` as float32.

        Each network has `scores` [seeds, classes]. Some also have `attention` [seeds, branches],
        and `hidden` [seeds, any], which is the embedding.
        """


def no_cuda(reason: str) -> FewhopError:
    """Return the error for a GPU that cannot be used. `reason` should end with what to do."""
    on_cpu = option("device", "cpu")
    return FewhopError(f"CUDA was asked for, but {reason}. Or use {on_cpu}.", "no_device")

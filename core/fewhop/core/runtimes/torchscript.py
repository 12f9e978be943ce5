"""TorchScript, on the CPU or on CUDA. Its files hold pickles, so they load only on request."""

import io
import warnings
from typing import Any

import torch  # noqa: TID251

from fewhop.core.encoders.base import Inputs
from fewhop.core.errors import FewhopError
from fewhop.core.jit import Array
from fewhop.core.runtimes.base import Runtime, no_cuda

_PLACES = {"scores": 0, "attention": 1, "hidden": -1}
"""A module returns a tuple, in which each output has this position."""


class TorchScriptRuntime(Runtime):
    """A traced torch module."""

    name = "torchscript"

    def __init__(self, network: bytes, device: str = "cpu") -> None:
        if device == "cuda" and not torch.cuda.is_available():
            raise no_cuda(f"this torch ({torch.__version__}) sees no CUDA device. Check the driver")
        self.device = device
        try:
            with warnings.catch_warnings(action="ignore"):  # that TorchScript is deprecated
                self._module = torch.jit.load(io.BytesIO(network), map_location=device)
        except (RuntimeError, ValueError) as error:
            raise FewhopError(f"torch cannot load a network: {error}", "damaged") from error
        redirect(self._module.graph, device)

    def outputs(self, inputs: Inputs, names: list[str]) -> list[Array]:
        given = {name: torch.from_numpy(array).to(self.device) for name, array in inputs.items()}
        # The optimiser would recompile in the middle of a request, for each new shape.
        with torch.inference_mode(), torch.jit.optimized_execution(False):
            found = self._module(given)
        found = found if isinstance(found, tuple) else (found,)
        return [found[_PLACES[name]].cpu().numpy() for name in names]


def redirect(graph: Any, device: str) -> None:
    """Make a trace create its tensors on `device`, and not on the one that it was traced on."""
    for node in graph.findAllNodes("prim::Constant"):
        if node.output().type().kind() == "DeviceObjType":
            node.s_("value", device)


def use_one_thread() -> None:
    """Keep torch to one thread in this process, since a pool's would starve the event loop."""
    torch.set_num_threads(1)

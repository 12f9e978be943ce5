"""The runtimes, and the choice of one."""

from dataclasses import dataclass
from importlib.util import find_spec
from typing import Literal, TypeAlias, get_args

from fewhop.core.errors import FewhopError, listed, option, quoted
from fewhop.core.runtimes.base import Runtime
from fewhop.core.runtimes.onnx import OnnxRuntime

RuntimeName: TypeAlias = Literal["onnx", "torchscript"]
Device: TypeAlias = Literal["cpu", "cuda", "auto"]


@dataclass(frozen=True)
class RuntimeConfig:
    """What runs a release's networks, and where."""

    runtime: RuntimeName = "onnx"
    device: Device = "cpu"

    def __post_init__(self) -> None:
        for what, name, kind in (
            ("runtime", self.runtime, RuntimeName),
            ("device", self.device, Device),
        ):
            names = get_args(kind)
            if name not in names:
                raise FewhopError(f"There is no {what} {quoted(name)}. Choose {listed(names)}.")

    def load(self, network: bytes, *, keep_memory: bool) -> Runtime:
        """Load an exported network. The device must have been chosen, and not be `auto`.

        `keep_memory` holds on to buffers between calls, which suits inputs of a bounded size.
        """
        if self.runtime == "onnx":
            return OnnxRuntime(network, self.device, keep_memory=keep_memory)
        if not find_spec("torch"):
            asked = option("runtime", "torchscript")
            raise FewhopError(f"{asked} needs torch. Install it, or use onnx.")
        from fewhop.core.runtimes import torchscript

        torchscript.use_one_thread()
        return torchscript.TorchScriptRuntime(network, self.device)

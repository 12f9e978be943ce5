"""The runtime seam: what runs an exported network."""

import os
from typing import Protocol

from fewhop.core.encoders.base import Inputs
from fewhop.core.errors import FewhopError
from fewhop.core.jit import Array

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read when the library loads

import onnxruntime


class Runtime(Protocol):
    """One loaded network. Any thread may call it."""

    name: str
    device: str

    def run(self, inputs: Inputs) -> Array:
        """The score of each class, as float32 [nodes, classes]."""


class OnnxRuntime:
    name = "onnx"
    device = "cpu"

    def __init__(self, network: bytes, *, keep_memory: bool) -> None:
        """`keep_memory` holds on to buffers between calls, which suits inputs of a bounded size."""
        options = onnxruntime.SessionOptions()
        # A pool's spinning threads starve the event loop. To use more cores, add workers.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_cpu_mem_arena = options.enable_mem_pattern = keep_memory
        options.log_severity_level = 3
        try:
            self._session = onnxruntime.InferenceSession(
                network, options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # its exceptions share no narrower base
            raise FewhopError(f"ONNX Runtime cannot load a network: {error}", "damaged") from error

    def run(self, inputs: Inputs) -> Array:
        scores: Array = self._session.run(["scores"], inputs)[0]
        return scores

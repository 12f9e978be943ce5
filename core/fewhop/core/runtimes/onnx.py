"""ONNX Runtime, on the CPU or on CUDA."""

import os
from functools import cache
from typing import Any

from fewhop.core.encoders.base import Inputs
from fewhop.core.errors import FewhopError
from fewhop.core.jit import Array
from fewhop.core.runtimes.base import Runtime, no_cuda

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read when the library loads

import onnxruntime

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_ERRORS_ONLY = 3
_RUN_OPTIONS = onnxruntime.RunOptions()
"""These are the defaults. Given None in their place, each call takes longer."""


class OnnxRuntime(Runtime):
    """An ONNX network, which runs on the thread that calls it."""

    name = "onnx"

    def __init__(self, network: bytes, device: str = "cpu", *, keep_memory: bool) -> None:
        self.device = device
        options = onnxruntime.SessionOptions()
        # A pool's spinning threads starve the event loop. To use more cores, add workers.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_cpu_mem_arena = options.enable_mem_pattern = keep_memory
        if keep_memory:
            _share_one_arena()
            options.add_session_config_entry("session.use_env_allocators", "1")
        # For one node, INT8 weights, I/O binding and huge pages gain nothing on the CPU.
        options.log_severity_level = _ERRORS_ONLY
        providers = [_cuda(), _CPU] if device == "cuda" else [_CPU]
        try:
            self._session = onnxruntime.InferenceSession(network, options, providers=providers)
        except Exception as error:  # its exceptions share no narrower base
            raise FewhopError(f"ONNX Runtime cannot load a network: {error}", "damaged") from error
        # It falls back to the CPU by itself, both when it loads a network and when a run fails.
        self._session.disable_fallback()
        if device == "cuda" and _CUDA not in self._session.get_providers():
            raise no_cuda("ONNX Runtime cannot start it. Check the GPU, its driver and cuDNN")

    def outputs(self, inputs: Inputs, names: list[str]) -> list[Array]:
        if self.device == "cuda":
            return self.run_bound(inputs, names)
        # This skips the Python wrapper. It repeats the library's checks, and costs a student 10%.
        found: list[Array] = self._session._sess.run(names, inputs, _RUN_OPTIONS)
        return found

    def run_bound(self, inputs: Inputs, names: list[str]) -> list[Array]:
        """Run with I/O binding, which copies each array once, to the device that reads it."""
        binding = self._session.io_binding()
        for name, array in inputs.items():
            binding.bind_cpu_input(name, array)
        for name in names:
            binding.bind_output(name, self.device)
        self._session.run_with_iobinding(binding)
        found: list[Array] = binding.copy_outputs_to_cpu()
        return found


@cache
def _share_one_arena() -> None:
    """Make the arena that networks share. Each would otherwise keep room for its largest batch."""
    arena = onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR
    memory = onnxruntime.OrtMemoryInfo("Cpu", arena, 0, onnxruntime.OrtMemType.DEFAULT)
    onnxruntime.create_and_register_allocator(memory, onnxruntime.OrtArenaCfg({}))


def _cuda() -> tuple[str, dict[str, Any]]:
    """Return the CUDA provider with its options, or raise if this build has none."""
    if _CUDA not in onnxruntime.get_available_providers():
        raise no_cuda(
            "this ONNX Runtime is the CPU build. Uninstall onnxruntime and onnxruntime-gpu, which "
            "overwrite each other, and then install onnxruntime-gpu[cuda,cudnn]"
        )
    onnxruntime.preload_dlls()  # These are the CUDA libraries that pip installed.
    return _CUDA, {"use_tf32": 0}  # TF32 would move scores by more than export allows.

"""The network that BentoML and MLServer serve, from the file that PEER_MLP names."""

import gc
import os

import numpy as np
import onnxruntime


class Mlp:
    def __init__(self) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(
            os.environ["PEER_MLP"], options, providers=["CPUExecutionProvider"]
        )
        gc.freeze()  # or each full collection walks the framework's modules, and sets the p99

    def __call__(self, features: list[float]) -> list[float]:
        return self.session.run(None, {"x": np.array([features], np.float32)})[0][0].tolist()

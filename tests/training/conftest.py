from functools import cache

from torch.onnx._internal.exporter._registration import ONNXRegistry

# Each export builds the same table of operators, which is a third of its time on a test's network.
ONNXRegistry.from_torchlib = staticmethod(cache(ONNXRegistry.from_torchlib))

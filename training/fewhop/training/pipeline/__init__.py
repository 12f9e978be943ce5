"""Whole runs: from a dataset or the live graph to a release."""

from fewhop.core.errors import need_extra

need_extra("train", "torch", "torch_geometric", "onnxscript")

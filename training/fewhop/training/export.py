"""Exports a trained network to ONNX, and refuses an export that answers differently."""

import logging
import warnings
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from fewhop.core.encoders.features import Scaling
from fewhop.core.errors import FewhopError
from fewhop.core.graph.view import View
from fewhop.core.jit import Array
from fewhop.core.model import Model
from fewhop.training.networks import Trained, tensors

TOLERANCE = 1e-4


class _Scores(nn.Module):
    def __init__(self, network: nn.Module, names: Iterable[str]) -> None:
        super().__init__()
        self.network, self.names = network, list(names)

    def forward(self, *inputs: Tensor) -> Tensor:
        scores: Tensor = self.network(dict(zip(self.names, inputs, strict=True))).softmax(1)
        return scores


def to_onnx(trained: Trained, view: View, scaling: Scaling) -> bytes:
    """The network, which must be on the CPU, with a softmax on top and any length of input."""
    example = next(trained.encoder.encode(view, view.live_rows()[:2], scaling))
    # The tracer reads only shapes, and would take a length of 0 or 1 for a constant.
    inputs = [np.zeros((len(a) + 2, *a.shape[1:]), a.dtype) for a in example.values()]
    for name in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _Scores(trained.network, example).eval(),
            tuple(map(torch.from_numpy, inputs)),
            input_names=list(example),
            output_names=["scores"],
            dynamic_shapes=(tuple({0: torch.export.Dim.DYNAMIC} for _ in inputs),),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with the paths of this machine
    return bytes(model.SerializeToString())


@torch.no_grad()
def check_parity(name: str, trained: Trained, model: Model, view: View) -> None:
    """Compare on single nodes, the least and best connected among them, and on larger batches."""
    rows = np.random.default_rng(0).permutation(view.live_rows())
    by_degree = rows[np.argsort(view.degrees(rows))]
    for probe in (by_degree[:1], by_degree[-1:], rows[:1], rows[:7], rows[:200]):
        for inputs in model.encoder.encode(view, probe, model.scaling):
            expected = trained.network(tensors(inputs, torch.device("cpu"))).softmax(1).numpy()
            check_agreement(name, model.runtime.run(inputs), expected)


def check_agreement(name: str, exported: Array, trained: Array) -> None:
    gap = np.abs(exported - trained).max(initial=0)
    if not gap <= TOLERANCE:
        raise FewhopError(
            f'The exported "{name}" differs from the trained one by {gap:.2g} in a score, and '
            f"{TOLERANCE} is allowed. No release was written. Please report this, with your "
            "versions of torch, onnxscript and onnxruntime.",
            "export_mismatch",
        )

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
from fewhop.training.losses import to_scores
from fewhop.training.networks import Job, Trained, tensors

TOLERANCE = 1e-4
_DEEP = 8


class _Scores(nn.Module):
    def __init__(self, network: nn.Module, names: Iterable[str], multilabel: bool) -> None:
        super().__init__()
        self.network, self.names, self.multilabel = network, list(names), multilabel

    def forward(self, *inputs: Tensor) -> Tensor:
        return to_scores(self.network(dict(zip(self.names, inputs, strict=True))), self.multilabel)


def exported(name: str, trained: Trained, view: View, job: Job) -> tuple[bytes, Model]:
    """The ONNX file, and the model as it will be served."""
    multilabel = job.task.goal.decision.multilabel
    trained.network.cpu()
    network = to_onnx(trained, view, job.scaling, multilabel)
    model = Model.of(trained.encoder, job.scaling, network)
    check_parity(name, trained, model, view, multilabel)
    return network, model


def to_onnx(trained: Trained, view: View, scaling: Scaling, multilabel: bool = False) -> bytes:
    """The network, which must be on the CPU, with scores on top and any length of input."""
    example = next(trained.encoder.encode(view, view.live_rows()[:2], scaling))
    # The tracer reads only shapes, and would take a length of 0 or 1 for a constant.
    inputs = [np.zeros((len(a) + 2, *a.shape[1:]), a.dtype) for a in example.values()]
    for name in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            _Scores(trained.network, example, multilabel).eval(),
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
def check_parity(
    name: str, trained: Trained, model: Model, view: View, multilabel: bool = False
) -> None:
    """Compare on single nodes, the least and best connected among them, and on larger batches."""
    rows = np.random.default_rng(0).permutation(view.live_rows())
    by_degree = rows[np.argsort(view.degrees(rows))]
    probes = by_degree[:1], rows[:200], by_degree[-1:], rows[:1], rows[:7]
    # A deep network reads the same large region for any of them, so one batch of many will do.
    for probe in probes[:2] if (trained.layers or 0) > _DEEP else probes:
        for inputs in model.encoder.encode(view, probe, model.scaling):
            logits = trained.network(tensors(inputs, torch.device("cpu")))
            check_agreement(name, model.runtime.run(inputs), to_scores(logits, multilabel).numpy())


def check_agreement(name: str, exported: Array, trained: Array) -> None:
    gap = np.abs(exported - trained).max(initial=0)
    if not gap <= TOLERANCE:
        raise FewhopError(
            f'The exported "{name}" differs from the trained one by {gap:.2g} in a score, and '
            f"{TOLERANCE} is allowed. No release was written. Please report this, with your "
            "versions of torch, onnxscript and onnxruntime.",
            "export_mismatch",
        )

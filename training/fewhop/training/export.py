"""Exports a trained network for each runtime, and refuses an export that answers differently."""

import gc
import io
import logging
import warnings
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from itertools import islice
from typing import Any
from unittest.mock import patch

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.onnx._internal.exporter._registration import ONNXRegistry

from fewhop.core.encoders.scaling import Scaling
from fewhop.core.errors import FewhopError, option
from fewhop.core.graph.data import Seeds
from fewhop.core.graph.view import GraphView
from fewhop.core.inference.model import Model
from fewhop.core.inference.tasks.base import Activation
from fewhop.core.jit import Array
from fewhop.core.runtimes.base import Runtime
from fewhop.core.runtimes.torchscript import TorchScriptRuntime
from fewhop.training.engine.types import Trained, TrainSetup
from fewhop.training.nn.branches import Branches, Mlps
from fewhop.training.nn.layers import Embedder, tensors
from fewhop.training.nn.losses import to_scores

log = logging.getLogger(__name__)
TOLERANCE = 1e-4
_DEEP = 8
_MOST_RUNS = 3
"""So many runs of a probe are compared. On a large graph, a teacher takes seconds for a node."""
_registry = cache(ONNXRegistry.from_torchlib)
"""torch would list its operators anew for each export, which takes a third of the time."""


class _Outputs(nn.Module):
    """Gives calibrated scores, and then the attention and the embedding if there are any."""

    def __init__(self, trained: Trained, activation: Activation) -> None:
        super().__init__()
        self.network, self.activation = trained.network, activation
        self.fitted = trained.fitted

    def forward(self, inputs: Mapping[str, Tensor]) -> tuple[Tensor, ...]:
        network, others = self.network, []
        if isinstance(network, Embedder):
            embedding = network.embed(inputs)
            others.append(embedding)
            logits = network.logits(inputs, embedding)
        elif isinstance(network, Mlps):
            with network.recording() as hidden:
                if isinstance(network, Branches):
                    logits, *others = network.mix(inputs, network.branches(inputs))
                else:
                    logits = network(inputs)
            others.append(torch.cat(hidden, 1) if len(hidden) > 1 else hidden[0])
        else:
            logits = network(inputs)
        return to_scores(self.fitted.calibrated(logits), self.activation), *others


class _Positional(_Outputs):
    """The same, for an exporter that passes the inputs in the order of `names`."""

    names: list[str]

    def forward(self, *inputs: Any) -> tuple[Tensor, ...]:
        return super().forward(dict(zip(self.names, inputs, strict=True)))


def branch_names(trained: Trained) -> tuple[str, ...]:
    """Return what the columns of a network's attention stand for, if it has any."""
    return trained.network.names if isinstance(trained.network, Branches) else ()


def _output_names(trained: Trained) -> list[str]:
    names = ["scores"]
    if branch_names(trained):
        names.append("attention")
    if isinstance(trained.network, Embedder | Mlps):
        names.append("hidden")
    return names


def exported(
    name: str,
    trained: Trained,
    view: GraphView,
    setup: TrainSetup,
    warn: Callable[[str], None] = log.warning,
    seeds: Seeds | None = None,
) -> tuple[dict[str, bytes], Model]:
    """Export a network, and check each file against it.

    Returns a file for each runtime that can run it, and the model as it is served by default. It is
    tried on `seeds`, which by default are those of the view's examples.
    """
    activation = setup.data.kind.activation
    trained.network.cpu()
    files = {"onnx": to_onnx(trained, view, setup.scaling, activation, seeds)}
    model = Model.of(trained.encoder, setup.scaling, files["onnx"])
    try:
        traced = to_torchscript(trained, view, setup.scaling, activation, seeds)
        check_parity(name, trained, model, view, activation, TorchScriptRuntime(traced), seeds)
        files["torchscript"] = traced
    except Exception as error:  # the tracer's have no narrower base
        check_parity(name, trained, model, view, activation, seeds=seeds)  # ONNX may be at fault
        differs = isinstance(error, FewhopError) and error.code == "export_mismatch"
        reason = "its trace gives other scores." if differs else first_line(error)
        warn(f'"{name}" has only an ONNX file, and no {option("runtime")} torchscript: {reason}')
    if "hidden" in _output_names(trained):
        inputs = next(model.encoder.encode(view, _seeds(view, seeds)[:1], model.scaling))
        model = replace(model, embedding=model.runtime.run(inputs, "hidden").shape[1])
    return files, replace(model, branches=branch_names(trained))


def first_line(error: Exception) -> str:
    """Return the gist of an exporter's error, whose whole text runs to pages."""
    return str(error.__cause__ or error).strip().partition("\n")[0][:200]


def _seeds(view: GraphView, given: Seeds | None) -> Seeds:
    return view.snapshot.examples().seeds if given is None else given


def _example(
    trained: Trained, view: GraphView, scaling: Scaling, seeds: Seeds | None
) -> dict[str, Tensor]:
    """Return inputs to trace with. A tracer would take a length of 0 or 1 for a constant."""
    inputs = next(trained.encoder.encode(view, _seeds(view, seeds)[:2], scaling))
    return {
        name: torch.from_numpy(np.zeros((len(a) + 2, *a.shape[1:]), a.dtype))
        for name, a in inputs.items()
    }


def to_torchscript(
    trained: Trained,
    view: GraphView,
    scaling: Scaling,
    activation: Activation = "softmax",
    seeds: Seeds | None = None,
) -> bytes:
    """Do as `to_onnx` does, for TorchScript. This network takes its inputs as one dictionary."""
    network, saved, kept = _Outputs(trained, activation).eval(), io.BytesIO(), io.BytesIO()
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        example = _example(trained, view, scaling, seeds)
        traced = torch.jit.trace(network, (example,), check_trace=False)
        torch.jit.save(torch.jit.freeze(traced), saved)
    with zipfile.ZipFile(saved) as whole, zipfile.ZipFile(kept, "w") as archive:
        for name in whole.namelist():
            if not name.endswith(".debug_pkl"):  # stack traces, with the paths of this machine
                archive.writestr(zipfile.ZipInfo(name), whole.read(name))
    return kept.getvalue()


def to_onnx(
    trained: Trained,
    view: GraphView,
    scaling: Scaling,
    activation: Activation = "softmax",
    seeds: Seeds | None = None,
) -> bytes:
    """Export a network that is on the CPU, with scores on top and for any length of input."""
    example = _example(trained, view, scaling, seeds)
    network = _Positional(trained, activation).eval()
    network.names = list(example)
    for name in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(name).setLevel(logging.ERROR)
    one_registry = patch.object(ONNXRegistry, "from_torchlib", staticmethod(_registry))
    with warnings.catch_warnings(action="ignore"), torch.no_grad(), _no_collections(), one_registry:
        program = torch.onnx.export(
            network,
            tuple(example.values()),
            input_names=list(example),
            output_names=_output_names(trained),
            dynamic_shapes=(tuple({0: torch.export.Dim.DYNAMIC} for _ in example),),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    _drop_traces(model.graph)
    return bytes(model.SerializeToString())


@contextmanager
def _no_collections() -> Iterator[None]:
    """Pause the garbage collector, which would walk all of torch's objects again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _drop_traces(graph: onnx.GraphProto) -> None:
    """Remove the stack traces, which hold the paths of this machine."""
    for node in graph.node:
        del node.metadata_props[:]
        for attribute in node.attribute:
            _drop_traces(attribute.g)


@torch.no_grad()
def check_parity(
    name: str,
    trained: Trained,
    model: Model,
    view: GraphView,
    activation: Activation = "softmax",
    traced: Runtime | None = None,
    seeds: Seeds | None = None,
) -> None:
    """Raise unless the exported model gives the trained one's scores, and the `traced` one too.

    They are compared on single nodes, the least and best connected among them, and on batches.
    """
    seeds = _seeds(view, seeds)
    seeds = seeds[np.random.default_rng(0).permutation(len(seeds))]
    by_degree = seeds[np.argsort(view.degrees(seeds))]
    probes = by_degree[:1], seeds[:200], by_degree[-1:], seeds[:1], seeds[:7]
    # A deep network reads the same large region for any of them, so one batch of many will do.
    for probe in probes[:2] if (trained.layers or 0) > _DEEP else probes:
        for inputs in islice(model.encoder.encode(view, probe, model.scaling), _MOST_RUNS):
            logits = trained.network(tensors(inputs, torch.device("cpu")))
            logits = trained.fitted.calibrated(logits)
            served = model.runtime.run(inputs)
            check_agreement(name, served, to_scores(logits, activation).numpy())
            if traced:
                check_agreement(f"{name}.torchscript", traced.run(inputs), served)


def check_agreement(name: str, exported: Array, trained: Array) -> None:
    """Raise if two models' scores differ by more than rounding explains."""
    gap = np.abs(exported - trained).max(initial=0)
    if not gap <= TOLERANCE:
        raise FewhopError(
            f'The exported "{name}" differs from the trained one by {gap:.2g} in a score, and '
            f"{TOLERANCE} is allowed. No release was written. Please report this, with your "
            "versions of torch, onnxscript and onnxruntime.",
            "export_mismatch",
        )

"""A user's trained PyG module as the teacher. It is served too, if it can be exported whole."""

import copy
from collections.abc import Mapping
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.nn import MessagePassing

from fewhop.core.encoders.csr.edge_list import EdgeListEncoder
from fewhop.core.errors import FewhopError, quoted
from fewhop.core.graph.layouts import CsrView
from fewhop.core.graph.view import GraphView
from fewhop.core.inference.tasks.classification import Classification
from fewhop.core.jit import Array
from fewhop.core.schema.graph import NODES
from fewhop.training.engine.types import Teacher, Trained, TrainSetup
from fewhop.training.export import TOLERANCE, exported, first_line
from fewhop.training.nn.blur import fit_blur
from fewhop.training.nn.layers import tensors
from fewhop.training.nn.losses import to_scores
from fewhop.training.settings import Section

_CPU = torch.device("cpu")
_VALUES_ON_EDGES = 1 << 28
_PROBES = 30
_REMEDY = "Or save its predictions with the node ids, and pass them as teacher_scores."


class _Wrapped(nn.Module):
    def __init__(self, module: nn.Module, head: nn.Module) -> None:
        super().__init__()
        self.module, self.head = module, head

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        edge_index = torch.stack([inputs["source"], inputs["target"]])
        return self.logits(self.module(inputs["x"], edge_index).index_select(0, inputs["seeds"]))

    def logits(self, out: Tensor) -> Tensor:
        logits: Tensor = self.head(out[:, None] if out.dim() == 1 else out)
        return logits


class _Classes(nn.Module):
    """Gives logits for the classes that are learnt, whichever form the module's output has."""

    def __init__(self, columns: list[int], form: str) -> None:
        super().__init__()
        self.columns, self.form = columns, form

    def forward(self, out: Tensor) -> Tensor:
        if self.form == "softmax":
            out = out.clamp(min=1e-30).log()
        elif self.form == "sigmoid":
            out = out.clamp(min=1e-30).log() - (1 - out).clamp(min=1e-30).log()
        if out.shape[1] == 1 and len(self.columns) == 2:
            out = torch.cat([torch.zeros_like(out), out], 1)
        return out[:, self.columns]


@torch.no_grad()
def adopt(module: nn.Module, setup: TrainSetup, whole: CsrView, warnings: list[str]) -> Teacher:
    """`module(x, edge_index)` must give each node's logits, log-probabilities or probabilities,
    or for a regression its value."""
    for column in whole.feature_schema.columns:
        if column.kind in ("category", "date", "text"):
            name = quoted(column.group or column.name)
            raise FewhopError(
                f"The teacher needs x as numbers, but {name} is a {column.kind}, "
                f"and fewhop cannot know how it was encoded. Use Dataset.from_pyg. {_REMEDY}"
            )
    module = copy.deepcopy(module).cpu().eval()
    for layer in module.modules():
        if getattr(layer, "cached", None) is True:  # it would answer for the graph it trained on
            vars(layer).update({name: None for name in vars(layer) if name.startswith("_cached")})
            vars(layer)["cached"] = False
    run = lru_cache(2)(lambda view: _run(module, view))
    network = _Wrapped(module, _head(run(whole), setup)).eval()
    activation = setup.data.kind.activation

    def scores(view: GraphView, rows: Array) -> Array:
        return to_scores(network.logits(run(view.as_layout(CsrView))[rows]), activation).numpy()

    layers = [each for each in module.modules() if isinstance(each, MessagePassing)]
    depth = max(sum(getattr(layer, "K", 1) for layer in layers), 1)
    served = None
    try:
        served = _servable(network, depth, setup, whole, scores(whole, whole.live_rows()))
    except Exception as error:  # the exporters' have no narrower base
        warnings.append(
            f"The teacher cannot be served, so the release has students only: {first_line(error)}"
        )
    return Teacher(scores, max(depth, 2), served, own=False)


@torch.no_grad()
def _run(module: nn.Module, view: CsrView) -> Tensor:
    x = torch.from_numpy(np.nan_to_num(view.snapshot.table(NODES).values))
    pairs = torch.from_numpy(view.snapshot.pairs()).long()
    try:
        out = module(x, torch.cat([pairs, pairs.flip(0)], 1))
    except Exception as error:  # it is the user's code
        raise FewhopError(
            f"The teacher cannot be called as module(x, edge_index), with x of shape "
            f"{tuple(x.shape)}: {error}. Wrap it in a module that can. {_REMEDY}"
        ) from error
    if not isinstance(out, Tensor) or out.dim() not in (1, 2) or len(out) != len(x):
        raise FewhopError(f"The teacher must give one tensor, with a row for each node. {_REMEDY}")
    if not out.is_floating_point() or not out.isfinite().all():
        raise FewhopError(f"The teacher gives values that are no finite scores. {_REMEDY}")
    return out.float()


def _head(out: Tensor, setup: TrainSetup) -> nn.Module:
    """Output i is for the class named i, or if the classes have other names, the i-th as text."""
    kind, out = setup.data.kind, out.reshape(len(out), -1)
    if not isinstance(kind, Classification):
        if out.shape[1] != 1:
            raise FewhopError(f"The teacher must give one number for each node. {_REMEDY}")
        return fit_blur(setup.data, out.numpy())
    names = sorted(kind.names)
    numbered = all(map(str.isdecimal, names))
    order = {name: int(name) if numbered else index for index, name in enumerate(names)}
    one_sided = kind.activation == "sigmoid" or out.shape[1] == 1
    if max(out.shape[1], 2) != max(order.values()) + 1:
        raise FewhopError(
            f"The teacher gives {out.shape[1]:,} values for each node, but the dataset has "
            f"{max(order.values()) + 1:,} classes. {_REMEDY}"
        )
    form = "logits"
    if out.min() >= 0 and out.max() <= 1:
        form = (
            "sigmoid" if one_sided else "softmax" if (out.sum(1) - 1).abs().max() < 1e-3 else form
        )
    return _Classes([order[name] for name in kind.classes], form)


def _servable(
    network: _Wrapped, depth: int, setup: TrainSetup, whole: CsrView, expected: Array
) -> Trained:
    """Finds how many hops give the answers of the whole graph. Degrees take one more."""
    probes = np.random.default_rng(0).permutation(whole.live_rows())[:_PROBES]
    columns = tuple(column.name for column in whole.feature_schema.columns)
    widest = max([1, len(columns), *(max(p.shape, default=1) for p in network.parameters())])
    budget = min(max(_VALUES_ON_EDGES // widest, 10_000), 6_000_000)
    activation = setup.data.kind.activation
    for hops in (depth, depth + 1):
        encoder = EdgeListEncoder(layers=hops, columns=columns, max_edges=budget)
        gaps = []
        for row in probes[:, None]:
            if found := encoder.exact(whole, row):
                logits = network(tensors(encoder.inputs(whole, found, setup.scaling), _CPU))
                gaps.append(to_scores(logits, activation).numpy() - expected[row])
        if not gaps:
            raise ValueError(f"a node's {hops} hops have more than {budget:,} edges.")
        if np.abs(gaps).max() <= TOLERANCE:
            trained = Trained(network, encoder, Section(), depth)
            exported("teacher", trained, whole, setup, lambda _: None)  # the release warns
            return trained
    raise ValueError(f"its answer for a node depends on more than the {depth + 1} hops around it.")

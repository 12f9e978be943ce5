"""GraphSAGE and GCN, over the inputs of the subgraph encoder."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, Final

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.nn import GCNConv, SAGEConv

from fewhop.core.jit import Array, kernel, prefetch, unsigned
from fewhop.training.nn.layers import Dropout, Embedder


class SageLayer(nn.Module):
    """x′ᵢ = W₁·xᵢ + W₂·mean of xⱼ over the neighbours j (Hamilton, Ying and Leskovec, 2017)."""

    weights: Final = "mean"

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv = SAGEConv(inputs, outputs)

    def forward(self, x: Tensor, pooled: Tensor) -> Tensor:
        out: Tensor = self.conv.lin_l(pooled) + self.conv.lin_r(x)
        return out


class GcnLayer(nn.Module):
    """X′ = D^-½·(A + I)·D^-½·X·W (Kipf and Welling, 2017), plus a linear skip from X."""

    weights: Final = "symmetric"

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv = GCNConv(inputs, outputs, bias=False)
        self.skip = nn.Linear(inputs, outputs)

    def forward(self, x: Tensor, pooled: Tensor) -> Tensor:
        out: Tensor = self.conv.lin(pooled) + self.skip(x)
        return out


LAYERS: dict[str, type[SageLayer] | type[GcnLayer]] = {"sage": SageLayer, "gcn": GcnLayer}


class Gnn(Embedder):
    """PyG's layers, each of which computes only the rows that the next one reads."""

    def __init__(self, kind: str, widths: list[int], dropout: float, batch_norm: bool) -> None:
        super().__init__()
        self.widths, self.input_dropout = widths, Dropout(0)
        self.layers = nn.ModuleList(LAYERS[kind](*pair) for pair in pairwise(widths))
        norm = nn.BatchNorm1d if batch_norm else nn.Identity
        self.between = nn.ModuleList(
            nn.Sequential(norm(width), nn.ReLU(inplace=True), Dropout(dropout))
            for width in widths[1:-1]
        )

    def embed(self, inputs: Mapping[str, Tensor]) -> Tensor:
        """What the last layer reads: each seed's own channels, and then its neighbours' pooled."""
        x, pooled = self.input_dropout(inputs["x"]), self.input_dropout(inputs["pooled"])
        for index, between in enumerate(self.between, 1):
            x, pooled = passed(between(self.layers[index - 1](x, pooled)), inputs, index)
        return torch.cat([x, pooled], 1)

    def classify(self, embedding: Tensor) -> Tensor:
        logits: Tensor = self.layers[-1](*embedding.chunk(2, 1))
        return logits


def passed(x: Tensor, inputs: Mapping[str, Tensor], layer: int) -> tuple[Tensor, Tensor]:
    """The rows of `x` that `layer` computes, and what their neighbours pass to them."""
    source, weight, target, rows = (
        inputs[f"{name}_{layer}"] for name in ("source", "weight", "target", "rows")
    )
    return x.index_select(0, rows), pool(x, source, weight, target, rows.shape[0])


def pool(x: Tensor, source: Tensor, weight: Tensor, target: Tensor, rows: int) -> Tensor:
    """For each of the rows, the sum of weight·x[source] over the blocks with it as `target`."""
    if x.requires_grad and x.is_cpu and x.dtype == torch.float32:
        pooled: Tensor = _Pool.apply(x, source, weight, target, rows)  # type: ignore[no-untyped-call]
        return pooled
    if not torch.compiler.is_exporting():
        return bagged(x, source, weight, target, rows)
    sums = (weight.unsqueeze(1) @ functional.embedding(source, x)).flatten()
    # Not index_add, whose ScatterND races in ONNX Runtime. And flat, since along the first axis of
    # a matrix it scatters one column at a time, which misses the cache on every element.
    width = x.shape[1]
    index = (target.unsqueeze(1) * width + torch.arange(width)).flatten()
    return x.new_zeros(rows * width).scatter_add(0, index, sums).view(-1, width)


def bagged(x: Tensor, source: Tensor, weight: Tensor, target: Tensor, rows: int) -> Tensor:
    """The same as a CSR product, with no tensor of edges × channels."""
    starts = torch.searchsorted(target, torch.arange(rows, device=target.device)) * source.shape[1]
    return functional.embedding_bag(
        source.flatten(),
        x,
        starts.to(source.dtype),
        mode="sum",
        per_sample_weights=weight.flatten(),
    )


class _Pool(torch.autograd.Function):
    """`bagged`, with a backward pass that does not first sort the edges, as torch's does."""

    @staticmethod
    def forward(context: Any, x: Tensor, *edges: Any) -> Tensor:
        context.edges, context.shape = [part.numpy() for part in edges[:3]], x.shape
        return bagged(x, *edges)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        out, (source, weight, target) = torch.zeros(context.shape), context.edges
        _spread(gradient.contiguous().numpy(), source, weight, target, out.numpy())
        return out, None, None, None, None


@kernel
def _spread(gradient: Array, source: Array, weight: Array, target: Array, out: Array) -> None:
    width = out.shape[1]
    for block in range(len(target)):
        row, following = unsigned(target[block]), min(block + 1, len(target) - 1)
        for at in range(source.shape[1]):
            for channel in range(0, width, 16):
                prefetch(out, np.int64(source[following, at]) * width + channel)
            share, other = weight[block, at], unsigned(source[block, at])
            for channel in range(width):
                out[other, channel] += share * gradient[row, channel]

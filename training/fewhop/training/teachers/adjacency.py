"""The edges that the region encoder gives, and the ways in which a layer gathers along them."""

import warnings
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from fewhop.training.nn.gnn import pool

_PIECE = 1 << 15
is_tracing: Callable[[], bool] = torch.jit.is_tracing


class Adjacency:
    """Its methods take and give [nodes, channels]. An edge of weight 0 is padding."""

    def __init__(self, inputs: Mapping[str, Tensor]) -> None:
        self.source, self.weight, self.target = (inputs[k] for k in ("source", "weight", "target"))
        self.features = inputs.get("edges", self.weight)
        """Without any, a stand-in that has a row for each block too."""
        self._nodes = inputs["x"].shape[0]

    def sum(self, x: Tensor) -> Tensor:
        """Σ weight·x[source] for each target."""
        if torch.compiler.is_exporting() or is_tracing():  # neither can save a sparse tensor
            return pool(x, self.source, self.weight, self.target, self._nodes)
        product: Tensor = _Product.apply(x, self)  # type: ignore[no-untyped-call]
        return product

    def reduce(self, blocks: Tensor, how: str, start: float = 0.0) -> Tensor:
        """[blocks, channels] by target, as a `sum` or an `amax` with `start`."""
        if not torch.compiler.is_exporting():
            return reduced(blocks, self.target, self._nodes, how, start)
        # Flat, and not by index_add, for the reasons in gnn.py.
        width = blocks.shape[1]
        index = self.target.unsqueeze(1) * width + torch.arange(width, device=blocks.device)
        out = blocks.new_full((self._nodes * width,), start)
        flat = (index.flatten(), blocks.flatten())
        out = out.scatter_add(0, *flat) if how == "sum" else out.scatter_reduce(0, *flat, how)
        return out.view(-1, width)

    def by_block(self, function: Callable[..., Tensor], *parts: Tensor) -> Tensor:
        """`function` of tensors that have a row for each block. A whole graph goes through it in
        pieces, since it may hold edges × channels."""
        if torch.compiler.is_exporting() or is_tracing() or len(self.source) <= _PIECE:
            return function(*parts)
        return torch.cat(list(map(function, *(part.split(_PIECE) for part in parts))))

    @cached_property
    def matrix(self) -> Tensor:
        return self._csr(*self._edges)

    @cached_property
    def transpose(self) -> Tensor:
        target, source, weight = self._edges
        source, order = source.sort(stable=True)
        return self._csr(source, target[order], weight[order])

    @cached_property
    def _edges(self) -> tuple[Tensor, Tensor, Tensor]:
        real = self.weight != 0
        target = self.target.int()[:, None].expand_as(real)
        return target[real], self.source[real], self.weight[real]

    def _csr(self, rows: Tensor, columns: Tensor, values: Tensor) -> Tensor:
        numbers = torch.arange(self._nodes + 1, dtype=rows.dtype, device=rows.device)
        starts = torch.searchsorted(rows, numbers, out_int32=True)
        with warnings.catch_warnings(action="ignore"):  # that sparse tensors are in beta
            return torch.sparse_csr_tensor(starts, columns, values, (self._nodes, self._nodes))


def reduced(blocks: Tensor, target: Tensor, nodes: int, how: str, start: float) -> Tensor:
    out = blocks.new_full((nodes, blocks.shape[1]), start)
    return out.scatter_reduce(0, target.unsqueeze(1).expand_as(blocks), blocks, how)


class _Product(torch.autograd.Function):
    """Torch's own backward pass would transpose the matrix again in each layer."""

    @staticmethod
    def forward(context: Any, x: Tensor, adjacency: Adjacency) -> Tensor:
        context.adjacency = adjacency
        return adjacency.matrix @ x

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return context.adjacency.transpose @ gradient.contiguous(), None

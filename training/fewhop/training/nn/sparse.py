"""Inputs that are mostly 0, such as words and categories, at the cost of their other values."""

from typing import Any

import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn import functional

_DENSE = 0.12
"""Past this share of values, the dense product is as quick."""


def sparse_if_quicker(x: Tensor) -> Any:
    """For an input that many steps read, and only through linear layers."""
    return _Sparse(x) if x.is_cpu and x.count_nonzero() <= _DENSE * x.numel() else x


class _Sparse:
    def __init__(self, x: Tensor) -> None:
        matrix = csr_array(x.numpy())
        self._bags = [
            tuple(map(torch.from_numpy, (each.indices, each.indptr[:-1], each.data)))
            for each in (matrix, csr_array(matrix.T))
        ]

    def times(self, dense: Tensor, transposed: bool = False) -> Tensor:
        columns, starts, values = self._bags[transposed]
        return functional.embedding_bag(
            columns, dense.contiguous(), starts, mode="sum", per_sample_weights=values
        )

    @classmethod
    def __torch_function__(cls, function: Any, _types: Any, given: Any, _named: Any = None) -> Any:
        if function is not functional.linear:
            return NotImplemented
        x, weight, bias = given
        product = _Product.apply(weight.T, x)  # type: ignore[no-untyped-call]
        return product if bias is None else product + bias


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, weight: Tensor, x: _Sparse) -> Tensor:
        context.x = x
        return x.times(weight)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return context.x.times(gradient, transposed=True), None

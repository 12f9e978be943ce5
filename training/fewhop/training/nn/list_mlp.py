"""The network of a ranking, which scores each pair of a row and an item on its own."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fewhop.core.jit import Array
from fewhop.training.nn.layers import Dropout, Embedder

_SMALL, _EXTREME = 0.1, 0.001
"""These are quantiles: of a feature's sizes, below which its logarithm turns linear, and of its
values, beyond which it is flat."""
_LEAST_SPREAD, _ROW_HIDDEN = 0.2, 16


class Logarithms(nn.Module):
    """Gives each feature on a standardised logarithmic scale, and then whether it is missing.

    This serves a ranking as well as ranks would, in a fraction of their time for a list of pairs.
    """

    per_unit: Tensor
    least: Tensor
    most: Tensor
    mean: Tensor
    per_spread: Tensor
    has_gaps: Tensor

    def __init__(self, sample: Array) -> None:
        super().__init__()
        measures = np.array([_measured(values[~np.isnan(values)]) for values in sample.T])
        names = "per_unit", "least", "most", "mean", "per_spread"
        for name, array in zip(names, measures.T, strict=True):
            self.register_buffer(name, torch.tensor(array, dtype=torch.float32))
        self.register_buffer("has_gaps", torch.tensor(np.isnan(sample).any(0)).float())

    def forward(self, features: Tensor) -> Tensor:
        is_missing = features.isnan()
        units = torch.minimum(torch.maximum(features, self.least), self.most) * self.per_unit
        logs = (units.sign() * (1 + units.abs()).log() - self.mean) * self.per_spread
        # A feature that training never lacked has no weight that was learnt for its gap.
        return torch.cat([torch.where(is_missing, 0.0, logs), is_missing * self.has_gaps], -1)


class ListMlp(Embedder):
    """An MLP gives each pair a *merit*, by which a row's items are ordered.

    It learns only how the merits of one row differ. A small second network, which reads the row's
    features alone, then shifts them all alike, so that each is the logit of a chance.
    """

    row_columns: Tensor

    def __init__(self, sample: Array, is_of_row: Array, hidden: int, dropout: float) -> None:
        super().__init__()
        self.scaled, self.dropout = Logarithms(sample), Dropout(dropout)
        self.first, self.second = (
            nn.Linear(2 * len(is_of_row), hidden),
            nn.Linear(hidden, hidden // 2 + 1),
        )
        self.merit = nn.Linear(self.second.out_features, 1, bias=False)
        self.register_buffer("row_columns", torch.tensor(np.tile(is_of_row, 2)).float())
        self.of_row, self.shift = (
            nn.Linear(2 * len(is_of_row), _ROW_HIDDEN),
            nn.Linear(_ROW_HIDDEN, 1),
        )
        self.log_slope = nn.Parameter(torch.zeros(1))

    def embed(self, inputs: Mapping[str, Tensor]) -> Tensor:
        return self.embed_scaled(self.scaled(inputs["features"]))

    def embed_scaled(self, scaled: Tensor) -> Tensor:
        """Return the merit and the shift, as [..., 2], of features that are `scaled` already."""
        hidden = self.second(self.first(self.dropout(scaled)).relu()).relu()
        of_row = functional.linear(scaled, self.of_row.weight * self.row_columns, self.of_row.bias)
        return torch.cat([self.merit(hidden), self.shift(of_row.relu())], -1)

    def classify(self, embedding: Tensor) -> Tensor:
        logit = embedding[..., :1] * self.log_slope.exp() + embedding[..., 1:]
        return torch.cat([torch.zeros_like(logit), logit], -1)

    def losses(self, scaled: Tensor, wanted: Tensor, is_filled: Tensor) -> tuple[Tensor, Tensor]:
        """Return two losses for each of some lists, which are padded to [lists, pairs].

        The first is the cross-entropy of a softmax over its merits (Cao et al., 2007). The second
        is that of each pair's chance, and moves no merit.
        """
        merits, shifts = self.embed_scaled(scaled).unbind(-1)
        shares = merits.masked_fill(~is_filled, -1e9).log_softmax(1)
        logits = merits.detach() * self.log_slope.exp() + shifts
        chances = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
        return -(shares * wanted * is_filled).sum(1), (chances * is_filled).sum(1)


def _measured(known: Array) -> tuple[float, ...]:
    """Return what `Logarithms` keeps of a feature that has these values."""
    if not known.any():
        return 1.0, 0.0, 0.0, 0.0, 1.0
    least, most = np.quantile(known.astype(np.float64), [_EXTREME, 1 - _EXTREME])
    unit = max(np.quantile(np.abs(known[known != 0]), _SMALL), 1e-6 * max(-least, most), 1e-30)
    logs = np.sign(known) * np.log1p(np.abs(known.astype(np.float64).clip(least, most)) / unit)
    return 1 / unit, least, most, logs.mean(), 1 / max(logs.std(), _LEAST_SPREAD)

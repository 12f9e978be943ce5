"""A teacher that gives one number for a node, as the distribution that students learn from."""

import numpy as np
import torch
from torch import Tensor, nn

from fewhop.core.inference.tasks.regression import Regression
from fewhop.core.jit import Array
from fewhop.training.data.splits import TrainData

_STEPS = [2**power for power in range(10)]


class Blurred(nn.Module):
    """From values [nodes, 1] to logits whose distribution has that mean."""

    knots: Tensor
    blur: Tensor

    def __init__(self, kind: Regression, steps: int) -> None:
        super().__init__()
        self.register_buffer("knots", torch.tensor(kind.knots, dtype=torch.float32))
        self.register_buffer("blur", torch.tensor(kind.blur(steps), dtype=torch.float32))

    def forward(self, values: Tensor) -> Tensor:
        past = ((values - self.knots[:-1]) / (self.knots[1:] - self.knots[:-1])).clamp(0, 1)
        one = torch.ones_like(values)
        shares = torch.cat([one, past], 1) - torch.cat([past, 0 * one], 1)
        return (shares @ self.blur).clamp(min=1e-12).log()


def fit_blur(data: TrainData, values: Array) -> Blurred:
    """The one that suits the teacher's errors. `values` are by row, with NaN where it has none."""
    kind, known = data.kind, np.flatnonzero(~np.isnan(values[:, 0]))
    assert isinstance(kind, Regression)
    rows = np.intersect1d(known, data.valid)
    rows = rows if len(rows) else np.intersect1d(known, data.train)
    given, wanted = torch.from_numpy(values[rows]), torch.from_numpy(data.targets(rows))
    choices = (Blurred(kind, steps) for steps in _STEPS)
    return max(choices, key=lambda blurred: float((blurred(given) * wanted).sum()))

"""Makes a confidence mean what it says."""

import math

import numpy as np
import torch
from scipy.optimize import minimize, minimize_scalar
from torch import Tensor

from fewhop.core.jit import Array
from fewhop.training.data.splits import TrainData
from fewhop.training.engine.types import Fitted, TrainSetup
from fewhop.training.nn.losses import cross_entropy

_WIDEST = math.log(8)
_STIFFNESS = 4.0
"""Offsets have a normal prior of this precision, so a rare class keeps near its own."""


@torch.no_grad()
def calibration(setup: TrainSetup, logits: Tensor, valid_score: float) -> Fitted:
    """Return the temperature and the offsets that suit these logits of the validation examples."""
    data = setup.data
    temperature = fit_temperature(data, logits)
    if data.examples.task.kind == "regression":
        # A temperature moves the value of a skewed distribution, and intervals are fitted anyway.
        tempered, plain = ((logits / each).softmax(1).cpu().numpy() for each in (temperature, 1))
        temperature = temperature if data.valid_score(tempered) >= data.valid_score(plain) else 1.0
    offsets = fit_offsets(data, logits / temperature) if setup.settings.class_offsets else ()
    return Fitted(valid_score, temperature=temperature, offsets=offsets)


@torch.no_grad()
def fit_temperature(data: TrainData, logits: Tensor) -> float:
    """Find the T for which logits / T give the validation labels the most likelihood.

    This is temperature scaling (Guo et al., 2017). As in Platt scaling, n labels are trusted to
    about 1 in n, so a few prove no certainty.
    """
    activation, logits = data.kind.activation, logits.cpu().double()
    wanted = torch.from_numpy(data.targets(data.valid)).double()
    prior = 0.5 if activation == "sigmoid" else wanted.sum(1, keepdim=True) / wanted.shape[1]
    wanted += (prior - wanted) * 2 / (len(wanted) + 2)

    def loss(exponent: float) -> float:
        return float(cross_entropy(logits / math.exp(exponent), wanted, activation).mean())

    return round(math.exp(minimize_scalar(loss, bounds=(-_WIDEST, _WIDEST)).x), 3)


def fit_offsets(data: TrainData, logits: Tensor) -> tuple[float, ...]:
    """Find what to add to each class's tempered logit, where the mix of classes has moved.

    It does so under a split by time (Alexandari et al., 2020).
    None are given unless the gain in likelihood pays for them, by Schwarz's criterion.
    """
    if not data.kind.fits_offsets:
        return ()
    wanted = torch.from_numpy(data.targets(data.valid)).double()
    logits, counts = logits.cpu().double(), wanted.sum(1, keepdim=True)

    def loss(given: Array) -> tuple[float, Array]:
        offsets = torch.from_numpy(given)
        logs = (logits + offsets).log_softmax(1)
        total = _STIFFNESS * offsets.square().sum() / 2 - (wanted * logs).sum()
        return float(total), (_STIFFNESS * offsets + (counts * logs.exp() - wanted).sum(0)).numpy()

    start = np.zeros(wanted.shape[1])
    found = minimize(loss, start, jac=True, method="L-BFGS-B")
    price = (len(start) - 1) * math.log(len(wanted) + 1) / 2
    return tuple(found.x.round(3).tolist()) if loss(start)[0] - found.fun > price else ()

"""Makes a confidence mean what it says."""

import math

import torch
from scipy.optimize import minimize_scalar
from torch import Tensor

from fewhop.training.data.splits import TrainData
from fewhop.training.nn.losses import cross_entropy

_WIDEST = math.log(8)


@torch.no_grad()
def fit_temperature(task: TrainData, logits: Tensor) -> float:
    """The T for which logits / T give the validation labels the most likelihood (Guo et al., 2017).

    As in Platt scaling, n labels are trusted to about 1 in n, so a few prove no certainty.
    """
    multilabel, logits = task.spec.decision.multilabel, logits.cpu().double()
    wanted = torch.from_numpy(task.wanted(task.valid)).double()
    prior = 0.5 if multilabel else wanted.sum(1, keepdim=True) / wanted.shape[1]
    wanted += (prior - wanted) * 2 / (len(wanted) + 2)

    def loss(exponent: float) -> float:
        return float(cross_entropy(logits / math.exp(exponent), wanted, multilabel).mean())

    return round(math.exp(minimize_scalar(loss, bounds=(-_WIDEST, _WIDEST)).x), 3)

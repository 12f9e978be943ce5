"""Makes a confidence mean what it says, and measures how far it does."""

import math

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from torch import Tensor

from fewhop.core.inference.decision import Decision
from fewhop.core.jit import Array
from fewhop.core.releases.report import Bin
from fewhop.training.data.splits import TrainData
from fewhop.training.nn.losses import cross_entropy

BINS = 15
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


def reliability(scores: Array, truth: Array, decision: Decision) -> list[Bin]:
    """How often answers of each confidence are right. With several labels, each class is one."""
    chosen, truth = decision.chosen(scores), truth[:, : scores.shape[1]]
    if decision.multilabel:
        sure, right = np.where(chosen, scores, 1 - scores).ravel(), (chosen == truth).ravel()
    else:
        sure, right = scores[chosen], truth[chosen]
    bins = np.minimum((sure * BINS).astype(int), BINS - 1)
    sums = zip(np.bincount(bins), np.bincount(bins, sure), np.bincount(bins, right), strict=True)
    return [Bin(answers=n, confidence=s / n, right=r / n) for n, s, r in sums if n]


def calibration_error(bins: list[Bin]) -> float:
    """The expected calibration error: the mean gap between confidence and being right."""
    gaps = [abs(each.confidence - each.right) for each in bins]
    return float(np.average(gaps, weights=[each.answers for each in bins]))

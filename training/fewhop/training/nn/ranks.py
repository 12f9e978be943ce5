"""Turns features of any scale and shape into numbers that suit a network."""

import numpy as np
import torch
from scipy.special import ndtr, ndtri
from torch import Tensor, nn

from fewhop.core.jit import Array

_STEPS, _FEWEST_BEYOND = 16, 5
_LEAST_SPREAD = 0.5
"""A flag that is seldom set is scaled as if its scores had this deviation, and is no louder."""


class Ranked(nn.Module):
    """Gives each feature's rank among a `sample` of training's, and then whether it is missing.

    A rank is given as its normal score, which keeps the large values of a long tail apart. That is
    linear between a few quantiles, and flat beyond them. So a count that drifts past all that
    training saw reads as the largest there, and no outlier shouts.
    """

    starts: Tensor
    slopes: Tensor
    rises: Tensor
    lowest: Tensor
    gap_shares: Tensor

    def __init__(self, sample: Array) -> None:
        super().__init__()
        starts, slopes, rises = np.zeros((3, sample.shape[1], _STEPS), np.float32)
        lowest = np.zeros(sample.shape[1], np.float32)
        for feature, values in enumerate(sample.T):
            knots, scores = _normal_scores(np.sort(values[~np.isnan(values)]))
            if (steps := len(knots) - 1) > 0:
                starts[feature, :steps], lowest[feature] = knots[:-1], scores[0]
                slopes[feature, :steps] = 1 / np.maximum(np.diff(knots), 1e-30)
                rises[feature, :steps] = np.diff(scores)
        named = {"starts": starts, "slopes": slopes, "rises": rises, "lowest": lowest}
        for name, array in (named | {"gap_shares": np.isnan(sample).mean(0, np.float32)}).items():
            self.register_buffer(name, torch.tensor(array))

    @property
    def width(self) -> int:
        """How many numbers it gives for one example."""
        return 2 * len(self.lowest)

    def forward(self, features: Tensor) -> Tensor:
        is_missing = features.isnan()
        climbed = ((features[:, :, None] - self.starts) * self.slopes).clamp(0, 1)
        ranks = torch.where(is_missing, 0.0, self.lowest + (climbed * self.rises).sum(2))
        # A feature that training never lacked has no weight that was learnt for its gap.
        gaps = (is_missing.float() - self.gap_shares) * (self.gap_shares > 0)
        return torch.cat([ranks, gaps], 1)


def tail_quantiles(ascending: Array, count: int, fewest: int) -> Array:
    """Return up to `count` distinct values, at even steps of a normal distribution's quantiles.

    They reach into the tails until `fewest` values are left beyond them, since the few largest
    amounts are often those that matter most.
    """
    reach = ndtri(1 - min(fewest / len(ascending), 0.25))
    places = ndtr(np.linspace(-reach, reach, count)) * len(ascending)
    return np.unique(ascending[places.astype(int)])


def _normal_scores(known: Array) -> tuple[Array, Array]:
    """Return knots among ascending values, and the standardised normal score of each one's rank."""
    if not len(known):
        return known, known
    knots = tail_quantiles(known, _STEPS + 1, _FEWEST_BEYOND)
    if len(knots) == 1:
        knots = np.unique(known[[0, -1]])
    ranks = (known.searchsorted(knots) + known.searchsorted(knots, "right")) / 2
    scores = ndtri(ranks / len(known))
    seen = np.interp(known, knots, scores)
    return knots, (scores - seen.mean()) / max(seen.std(), _LEAST_SPREAD)

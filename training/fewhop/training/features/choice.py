"""Chooses a plan among the finalists of a search: useful, unlike each other, and affordable."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fewhop.core.encoders.temporal.features.definitions import Feature
from fewhop.core.jit import Array
from fewhop.training.features.costs import Cost, Costs

_THRIFTS = 0.0, 0.3, 1.0
"""Costs weigh more at each try, until the budget no longer turns a feature away."""


class Finalists(NamedTuple):
    """Some features, with what trees gain by each and the correlations of their ranks."""

    features: Sequence[Feature]
    gains: Sequence[float]
    correlations: Array


def chosen(
    finalists: Finalists, most: int, budget: Cost, rows_in: Callable[[str], int]
) -> list[Feature]:
    """Return up to `most` features that keep to the budget. `rows_in` gives a table's size."""
    for thrift in _THRIFTS:
        kept, is_short = _greedy(finalists, most, budget, Costs(rows_in), thrift)
        if not is_short:
            break
    return kept


def _greedy(
    finalists: Finalists, most: int, budget: Cost, costs: Costs, thrift: float
) -> tuple[list[Feature], bool]:
    """Keep the worthiest feature in turn. Also says whether the budget turned any away.

    A gain counts only by the share of the feature's variance that those kept so far do not explain,
    as in a pivoted Cholesky decomposition. So the plan is broad, and has few near copies.
    """
    features, unexplained = finalists.features, finalists.correlations.astype(np.float64)
    left, kept, is_short = dict(enumerate(finalists.gains)), list[Feature](), False

    def worth(number: int) -> float:
        more = costs.more_for(features[number])
        share = more.time / budget.time + more.memory / budget.memory
        return float(left[number] * unexplained[number, number] / (1 + thrift * most * share))

    while left and len(kept) < most:
        best = max(left, key=worth)
        del left[best]
        more = costs.more_for(features[best])
        if costs.time + more.time > budget.time or costs.memory + more.memory > budget.memory:
            is_short = True
            continue
        costs.add(features[best])
        kept.append(features[best])
        shared = unexplained[best].copy()
        unexplained -= np.outer(shared, shared) / (shared[best] + 1e-3)
    return kept, is_short

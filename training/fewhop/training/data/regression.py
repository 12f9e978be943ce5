"""Labels that are numbers, learnt as a distribution over a few values called knots.

A network scores the knots as it would classes (Imani and White, 2018), so losses and distillation
are the same for both. No label is too large for such a loss, and the spread gives the interval.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fewhop.core.errors import FewhopError
from fewhop.core.inference.decision import ValueDecision
from fewhop.core.jit import Array
from fewhop.core.releases.release import Regression
from fewhop.core.releases.report import ERRORS, REGRESSION_METRICS, Intervals
from fewhop.core.schema.columns import decimal
from fewhop.core.schema.labels import code_numbers
from fewhop.training.data.task import Metric, TaskSpec

KNOTS = 32
BLUR_STEPS = 4
"""With all of the KNOTS. Fewer lie further apart, and need less."""
COVERAGE = 0.9
_STRAYS, _STRAY_RANGES = 2, 5
"""At either end, so many labels are strays if they lie so many times the others' range away."""


@dataclass(frozen=True)
class RegressionSpec(TaskSpec):
    """An error e has the score 1 - e / `unit`, which is the error of always giving one value to
    the training nodes. So more is better, and a margin means the same in any units."""

    decision: ValueDecision

    @classmethod
    def of_codes(cls, training_codes: Array, metric: Metric | None = None) -> "RegressionSpec":
        if (metric := metric or "r2") not in REGRESSION_METRICS:
            raise FewhopError(f"--metric {metric} is for classes. Choose r2, mae or rmse.")
        values = _without_strays(code_numbers(training_codes).astype(np.float64))
        if len(knots := fit_knots(values)) < 2:
            raise FewhopError(
                f"Training needs labels of at least two values, and the {len(values):,} training "
                f"nodes have {len(knots)}. Label more nodes, or change the split.",
                "too_few_labels",
            )
        regression = Regression(
            knots=tuple(map(decimal, knots.astype(np.float32))),
            point="median" if metric == "mae" else "mean",
        )
        unit = np.abs(values - np.median(values)).mean() if metric == "mae" else values.std()
        decision = ValueDecision((), regression=regression)
        return cls(decision, (), metric, None, None, None, 1.0 if metric == "r2" else float(unit))

    @cached_property
    def knots(self) -> Array:
        """As the graph stores such labels."""
        return np.array(self.decision.knots, np.float32).astype(np.float64)

    def truth(self, codes: Array) -> Array:
        """The labels, as [nodes, 1]."""
        return code_numbers(codes).astype(np.float64)[:, None]

    def wanted(self, codes: Array) -> Array:
        """A label is shared between the two knots around it, and blurred. Its mean stays."""
        values = self.truth(codes)[:, 0]
        place = np.interp(np.nan_to_num(values), self.knots, np.arange(self.outputs))
        shares = (1 - np.abs(place[:, None] - np.arange(self.outputs))).clip(0)
        blur = self.blur(round(BLUR_STEPS * (self.outputs / KNOTS) ** 2))
        return np.asarray(shares @ blur * ~np.isnan(values)[:, None], np.float32)

    def blur(self, steps: int) -> Array:
        """[knots, knots]: where a random walk from each knot ends. It has no drift in value.

        It tells a network that knots have an order, which few labels would not show.
        """
        gaps, inner = np.diff(self.knots), np.arange(1, self.outputs - 1)
        step, up = np.eye(self.outputs), gaps[:-1] / (gaps[:-1] + gaps[1:])
        step[inner, inner] = 0.5
        step[inner, inner + 1], step[inner, inner - 1] = up / 2, (1 - up) / 2
        return np.linalg.matrix_power(step, steps)

    def fitted(self, scores: Array, truth: Array) -> ValueDecision:
        """With the narrowest intervals that hold 90% of these labels, as in distributional
        conformal prediction (Chernozhukov et al., 2021)."""
        needed, low, high = min(math.ceil(COVERAGE * (len(truth) + 1)), len(truth)), 1e-6, 0.5
        for _ in range(20):
            tail = math.sqrt(low * high)
            held = covered(replace(self.decision, tail=tail).chosen(scores), truth).sum()
            low, high = (tail, high) if held >= needed else (low, tail)
        return replace(self.decision, tail=low)

    def score(self, scores: Array, truth: Array, decision: object = None) -> float | None:
        return self.judge(scores, self.decision.chosen(scores), truth)

    def judge(self, scores: Array, chosen: Array, truth: Array) -> float | None:
        found = errors(chosen, truth)[self.metric]
        return 1 - found / self.unit if found is not None and self.metric in ERRORS else found

    def figure(self, score: float | None) -> float | None:
        return (1 - score) * self.unit if score is not None and self.metric in ERRORS else score


def _without_strays(values: Array) -> Array:
    """One mistyped label would otherwise be a knot, on which any weight at all spoils a mean."""
    if len(np.unique(values)) <= KNOTS:
        return values
    low, high = np.sort(values)[[_STRAYS, -1 - _STRAYS]]
    return values.compress(np.abs(values - (low + high) / 2) <= _STRAY_RANGES * (high - low))


def fit_knots(values: Array) -> Array:
    """Some of `values`, the least and the greatest among them, as dense as the root of their
    density. Quantiles would leave a long tail to one knot, and even steps all the rest."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= KNOTS:
        return distinct
    steps = np.sqrt(np.diff(distinct) * (counts[1:] + counts[:-1]))
    for _ in range(KNOTS):  # a wide gap has no values to put knots on
        steps = np.minimum(steps, steps.sum() / (KNOTS - 1))
    places = np.append(0, steps.cumsum())
    return np.unique(distinct[places.searchsorted(np.linspace(0, places[-1], KNOTS))])


def errors(chosen: Array, truth: Array) -> dict[str, float | None]:
    if len(truth) == 0:
        return dict.fromkeys(REGRESSION_METRICS)
    gaps = chosen[:, 0] - truth[:, 0]
    squared = float(np.square(gaps).mean())
    r2 = 1 - squared / float(truth.var()) if np.ptp(truth) else None
    return {"r2": r2, "mae": float(np.abs(gaps).mean()), "rmse": math.sqrt(squared)}


def covered(chosen: Array, truth: Array) -> Array:
    return np.asarray((chosen[:, 1] <= truth[:, 0]) & (truth[:, 0] <= chosen[:, 2]))


def intervals(chosen: Array, truth: Array) -> Intervals | None:
    if len(truth) == 0:
        return None
    width = np.median(chosen[:, 2].astype(np.float64) - chosen[:, 1])
    return Intervals(coverage=covered(chosen, truth).mean(), width=width)

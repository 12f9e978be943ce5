"""Regression: labels are numbers, learnt as a distribution over a few values called knots.

A network scores the knots as it would classes (Imani and White, 2018), so losses and distillation
are the same for both. No label is too large for such a loss, and the spread gives the interval.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from fewhop.core.errors import FewhopError, option
from fewhop.core.graph.data import Examples
from fewhop.core.inference.decision import Decision, Output
from fewhop.core.inference.messages import AnyPrediction, ValuePrediction
from fewhop.core.inference.tasks.base import Activation, Goal, Scale, Scored, TaskKind
from fewhop.core.jit import Array, inlined, kernel
from fewhop.core.releases.release import Distribution, Manifest, ModelEntry
from fewhop.core.releases.report import Intervals
from fewhop.core.schema.columns import decimal
from fewhop.core.schema.labels import code_numbers
from fewhop.core.schema.task import TaskKindName

KNOTS = 32
BLUR_STEPS, MANY_LABELS = 4, 5_000
"""This holds with all of the KNOTS. Fewer lie further apart, and need less. With MANY_LABELS, which
show the knots' order by themselves, one step does."""
COVERAGE = 0.9
VALUE, LOW, HIGH = range(3)
"""`ValueDecision.chosen` has these columns: a node's value, and the ends of its interval."""
_TENSOR_OUTPUTS = Output("value", "FP32"), Output("interval", "FP32", (2,))
_STRAYS, _STRAY_RANGES = 2, 5
"""At either end, so many labels are strays if they lie so many times the others' range away."""
_TRIMMED = 0.005
"""A network leaves a little weight on every knot, and one far out would drag the mean along."""


@dataclass(frozen=True)
class ValueDecision(Decision):
    """Reads a value and its interval from scores, which are a distribution over the knots."""

    has_confidence = False

    distribution: Distribution
    tail: float = 0.05
    """The share of that distribution which an interval leaves out at each end."""
    classes: tuple[str, ...] = field(default=(), init=False)

    @property
    def knots(self) -> tuple[float, ...]:
        return self.distribution.knots

    def manifest_fields(self) -> dict[str, Any]:
        return {"classes": (), "regression": self.distribution}

    def entry_fields(self) -> dict[str, Any]:
        return {"tail": self.tail}

    def chosen(self, scores: Array) -> Array:
        chosen = np.empty((len(scores), 3), np.float32)
        median = self.distribution.point == "median"
        _read(np.array(scores, np.float32, order="C"), self._knots, self.tail, median, chosen)
        return chosen

    def prediction(
        self, node_id: str | None, scores: Array, top_k: int, model: str
    ) -> AnyPrediction:
        value, low, high = map(decimal, self.chosen(scores[None])[0])
        return ValuePrediction(node_id, value, (low, high), model)

    def columns(self, scores: Array) -> dict[str, Array]:
        decimals = self.chosen(scores).astype(str).astype(np.float64)
        return dict(zip(("value", "low", "high"), decimals.T, strict=True))

    @property
    def tensor_outputs(self) -> tuple[Output, ...]:
        return _TENSOR_OUTPUTS

    def tensors(
        self, predictions: Sequence[ValuePrediction], wanted: Collection[str]
    ) -> dict[str, list[str] | Array]:
        chosen = np.array([(each.value, *each.interval) for each in predictions]).reshape(-1, 3)
        return {"value": chosen[:, VALUE], "interval": chosen[:, LOW:]}

    def read_back(self, answers: Sequence[Mapping[str, Any]]) -> tuple[Array, Array]:
        chosen = np.array([(each["value"], *each["interval"]) for each in answers])
        return np.empty((len(answers), 0)), chosen

    def agreeing(self, chosen: Array, teacher: Array) -> Array:
        gaps = chosen[:, VALUE] - teacher[:, VALUE]
        return _is_near(gaps, teacher[:, HIGH] - teacher[:, LOW])

    def tracked(self, scores: Array) -> Array:
        return self.chosen(scores)[:, VALUE]

    def tracked_in(self, prediction: ValuePrediction) -> float:
        return prediction.value

    def effects(self, scores: Array, without: Array) -> Array:
        return np.asarray(self.chosen(scores)[0, VALUE] - self.chosen(without)[:, VALUE])

    @cached_property
    def _knots(self) -> Array:
        return np.array(self.knots)


@dataclass(frozen=True)
class Regression(TaskKind):
    """Its `truth` is float64 [examples, 1].

    An error e has the score 1 - e / `spread`. So more is better, and a margin means the same in
    any units.
    """

    name = "regression"
    label_kind: ClassVar[TaskKindName] = "regression"
    metrics: ClassVar[Mapping[str, Scale]] = {
        "r2": Scale.RATIO,
        "mae": Scale.ERROR,
        "rmse": Scale.ERROR,
    }
    activation: ClassVar[Activation] = "softmax"
    prediction_type: ClassVar[type] = ValuePrediction
    decision_type: ClassVar[type[ValueDecision]] = ValueDecision

    decision: ValueDecision
    spread: float
    """The error of giving one value to all the training examples."""
    blur_steps: int = BLUR_STEPS

    @classmethod
    def stored_decision(cls, manifest: Manifest, entry: ModelEntry) -> ValueDecision:
        assert manifest.regression
        return cls.decision_type(manifest.regression, tail=entry.tail or 0.0)

    @staticmethod
    def agrees(prediction: AnyPrediction, teacher: AnyPrediction) -> bool:
        assert isinstance(prediction, ValuePrediction)
        assert isinstance(teacher, ValuePrediction)
        low, high = teacher.interval
        return bool(_is_near(prediction.value - teacher.value, high - low))

    @classmethod
    def of(cls, examples: Examples, train: Array, goal: Goal) -> Self:
        if goal.positive_class is not None or goal.precision is not None:
            raise FewhopError(
                f"{option('positive_class')} and {option('precision')} are for classes, not for "
                "numbers."
            )
        return cls.of_codes(examples.codes[train], goal.metric)

    @classmethod
    def of_codes(cls, training_codes: Array, metric: str | None = None) -> Self:
        """Place the knots among the training labels."""
        metric = metric or cls.default_metric({}, None)
        if metric not in cls.metrics:
            raise FewhopError(f"{option('metric', metric)} is for classes. Choose r2, mae or rmse.")
        values = _without_strays(code_numbers(training_codes).astype(np.float64))
        knots = fit_knots(values)
        if len(knots) < 2:
            raise FewhopError(
                f"Training needs labels of at least two values, and the {len(values):,} training "
                f"nodes have {len(knots)}. Label more nodes, or change the split.",
                "too_few_labels",
            )
        distribution = Distribution(
            knots=tuple(map(decimal, knots.astype(np.float32))),
            point="median" if metric == "mae" else "mean",
        )
        spread = np.abs(values - np.median(values)).mean() if metric == "mae" else values.std()
        blur_steps = BLUR_STEPS if len(values) < MANY_LABELS else 1
        return cls(cls.decision_type(distribution), metric, float(spread), blur_steps)

    @classmethod
    def default_metric(cls, counts: Mapping[str, int], positive: str | None) -> str:
        return "r2"

    def check_validation(self, truth: Array) -> None:
        if self.score(np.zeros((len(truth), self.outputs)), truth) is None:
            raise FewhopError(
                f"The {len(truth):,} validation nodes lack differing labels, so they give no "
                f"{self.metric} to choose by. Label more nodes, or change the split or "
                f"{option('metric')}.",
                "too_few_labels",
            )

    @cached_property
    def knots(self) -> Array:
        """The knots, rounded as the graph stores such labels."""
        return np.array(self.decision.knots, np.float32).astype(np.float64)

    @property
    def outputs(self) -> int:
        return len(self.knots)

    @property
    def description(self) -> str:
        return "numbers as labels"

    def targets(self, codes: Array) -> Array:
        """A label is shared between the two knots around it, and blurred."""
        values = self.truth(codes)[:, 0]
        place = np.interp(np.nan_to_num(values), self.knots, np.arange(self.outputs))
        shares = (1 - np.abs(place[:, None] - np.arange(self.outputs))).clip(0)
        blur = self.blur(round(self.blur_steps * (self.outputs / KNOTS) ** 2))
        return np.asarray(shares @ blur * ~np.isnan(values)[:, None], np.float32)

    def blur(self, steps: int) -> Array:
        """Return where a random walk from each knot ends, as [knots, knots].

        It tells a network that knots have an order, which few labels would not show. It keeps the
        mean where it was, or the median if that is the answer.
        """
        gaps, inner = np.diff(self.knots), np.arange(1, self.outputs - 1)
        step, up = np.eye(self.outputs), gaps[:-1] / (gaps[:-1] + gaps[1:])
        if self.decision.distribution.point == "median":
            up = np.full_like(up, 0.5)
        step[inner, inner] = 0.5
        step[inner, inner + 1], step[inner, inner - 1] = up / 2, (1 - up) / 2
        return np.linalg.matrix_power(step, steps)

    def fitted(self, scores: Array, truth: Array) -> ValueDecision:
        """Find the narrowest intervals that hold 90% of these labels, by bisection.

        This is distributional conformal prediction (Chernozhukov et al., 2021).
        """
        needed = min(math.ceil(COVERAGE * (len(truth) + 1)), len(truth))
        low, high = 1e-6, 0.5
        for _ in range(20):
            tail = math.sqrt(low * high)
            held = covered(replace(self.decision, tail=tail).chosen(scores), truth).sum()
            low, high = (tail, high) if held >= needed else (low, tail)
        return replace(self.decision, tail=low)

    def truth(self, codes: Array) -> Array:
        return code_numbers(codes).astype(np.float64)[:, None]

    @classmethod
    def figures(cls, chosen: Array, truth: Array) -> dict[str, float | None]:
        """Return each of the `metrics` by its name, with None for one that is undefined."""
        if len(truth) == 0:
            return dict.fromkeys(cls.metrics)
        gaps = chosen[:, VALUE] - truth[:, 0]
        squared = float(np.square(gaps).mean())
        r2 = 1 - squared / float(truth.var()) if np.ptp(truth) else None
        return {"r2": r2, "mae": float(np.abs(gaps).mean()), "rmse": math.sqrt(squared)}

    def judge(self, scores: Array, chosen: Array, truth: Array) -> float | None:
        figure = self.figures(chosen, truth)[self.metric]
        if figure is None or self.scale is not Scale.ERROR:
            return figure
        return 1 - figure / self.unit

    def score(self, scores: Array, truth: Array, decision: Decision | None = None) -> float | None:
        """No metric reads the intervals, so no decision needs to be fitted."""
        return self.judge(scores, self.decision.chosen(scores), truth)

    @property
    def unit(self) -> float:
        return self.spread if self.scale is Scale.ERROR else 1.0

    def figure(self, score: float | None) -> float | None:
        if score is None or self.scale is not Scale.ERROR:
            return score
        return (1 - score) * self.unit

    def intervals(self, chosen: Array, truth: Array) -> Intervals | None:
        return intervals(chosen, truth)

    def report_fields(self, decision: Decision, judged: Scored) -> dict[str, Any]:
        chosen = decision.chosen(judged.scores)
        fields: dict[str, Any] = {"metrics": self.figures(chosen, judged.truth)}
        if held := intervals(chosen, judged.truth):
            fields |= {"coverage": held.coverage, "interval_width": held.width}
        return fields

    def warnings(self, model: str, decision: Decision, valid: Scored, test: Scored) -> list[str]:
        held = intervals(decision.chosen(valid.scores), valid.truth)
        if held is None or held.coverage >= COVERAGE:
            return []
        return [
            f"The intervals of {model} hold only {held.coverage:.0%} of the validation labels. "
            "They stay within the range of the training labels, so check for a trend over time."
        ]

    def rare_count(self, truth: Array) -> int:
        """Count the labels besides those of the commonest value."""
        return len(truth) - int(np.unique(truth, return_counts=True)[1].max(initial=0))

    def aligned(self, decision: Decision, values: Array) -> Array:
        return values

    def against_guessing(self, chosen: Array, truth: Array) -> tuple[TaskKind, Array, Array]:
        """It goes by rank, since a long tail would leave any skill in doubt."""
        by_r2 = Regression(self.decision, "r2", self.spread)
        return by_r2, _ranks(chosen[:, VALUE]), _ranks(truth[:, 0])


def _ranks(values: Array) -> Array:
    """Return the rank of each value as one column. Equal values share the mean of theirs."""
    _, levels, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((counts.cumsum() - (counts - 1) / 2)[levels, None])


def _is_near(gap: Array | float, width: Array | float) -> Array:
    """Two values agree if they differ by a quarter of the teacher's interval at most."""
    return np.asarray(np.abs(gap) <= width / 4)


def _without_strays(values: Array) -> Array:
    """One mistyped label would otherwise be a knot, on which any weight at all spoils a mean."""
    if len(np.unique(values)) <= KNOTS:
        return values
    low, high = np.sort(values)[[_STRAYS, -1 - _STRAYS]]
    return values.compress(np.abs(values - (low + high) / 2) <= _STRAY_RANGES * (high - low))


def fit_knots(values: Array) -> Array:
    """Choose knots among `values`, from the least to the greatest.

    They lie as dense as the root of the values' density. Quantiles would leave a long tail to one
    knot, and even steps all the rest.
    """
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= KNOTS:
        return distinct
    steps = np.sqrt(np.diff(distinct) * (counts[1:] + counts[:-1]))
    for _ in range(KNOTS):  # a wide gap has no values to put knots on
        steps = np.minimum(steps, steps.sum() / (KNOTS - 1))
    places = np.append(0, steps.cumsum())
    return np.unique(distinct[places.searchsorted(np.linspace(0, places[-1], KNOTS))])


def covered(chosen: Array, truth: Array) -> Array:
    """Return a mask of the labels that lie within their intervals."""
    return np.asarray((chosen[:, LOW] <= truth[:, 0]) & (truth[:, 0] <= chosen[:, HIGH]))


def intervals(chosen: Array, truth: Array) -> Intervals | None:
    """Return the coverage and the median width of the intervals, if there are any."""
    if len(truth) == 0:
        return None
    width = np.median(chosen[:, HIGH].astype(np.float64) - chosen[:, LOW])
    return Intervals(coverage=covered(chosen, truth).mean(), width=width)


@kernel
def _read(scores: Array, knots: Array, tail: float, median: bool, out: Array) -> None:
    """Fill `out` with each node's median or trimmed mean, and the ends of its interval."""
    for node in range(len(scores)):
        weights = scores[node]
        if median:
            value = _quantile(weights, knots, 0.5)
        else:
            least = _quantile(weights, knots, _TRIMMED)
            most = _quantile(weights, knots, 1 - _TRIMMED)
            value = least
            for index in range(len(knots)):
                value += weights[index] * (min(max(knots[index], least), most) - least)
        out[node, VALUE] = value
        out[node, LOW] = min(_quantile(weights, knots, tail), value)
        out[node, HIGH] = max(_quantile(weights, knots, 1 - tail), value)


@inlined
def _quantile(weights: Array, knots: Array, share: float) -> float:
    """A knot's weight is spread evenly around it, halfway to the nearer of its neighbours. That of
    the first and the last is not, so that an interval can hold a common bound such as 0."""
    knot, last = 0, len(knots) - 1
    while knot < last and share > weights[knot]:
        share -= weights[knot]
        knot += 1
    value: float = knots[knot]
    if 0 < knot < last:
        value += (share / weights[knot] - 0.5) * min(
            value - knots[knot - 1], knots[knot + 1] - value
        )
    return value

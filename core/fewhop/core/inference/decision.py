"""From a network's scores to a prediction. Reports and replies both decide here."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from fewhop.core.inference.messages import (
    AnyPrediction,
    MultiPrediction,
    Prediction,
    ValuePrediction,
)
from fewhop.core.jit import Array, inlined, kernel
from fewhop.core.releases.release import Manifest, Regression
from fewhop.core.schema.columns import decimal

_TRIMMED = 0.005
"""A network leaves a little weight on every knot, and one far out would drag the mean along."""


@dataclass(frozen=True)
class Decision:
    classes: tuple[str, ...]
    multilabel: bool = False
    positive_class: str | None = None
    threshold: float | None = None
    """From this score on, a node has the positive class, or each of several labels."""
    thresholds: tuple[float, ...] | None = None
    """In its place, where each of several labels has its own."""

    @classmethod
    def of(cls, manifest: Manifest, model: str) -> "Decision":
        entry = manifest.models[model]
        if manifest.regression:
            return ValueDecision((), regression=manifest.regression, tail=entry.tail or 0.0)
        task = manifest.classes, manifest.multilabel, manifest.positive_class
        return cls(*task, entry.threshold, entry.thresholds)

    @property
    def knots(self) -> tuple[float, ...]:
        return ()

    def manifest_fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("classes", "multilabel", "positive_class")}

    def entry_fields(self) -> dict[str, Any]:
        """What was fitted for one model."""
        return {"threshold": self.threshold, "thresholds": self.thresholds}

    @cached_property
    def positive(self) -> int | None:
        return None if self.positive_class is None else self.classes.index(self.positive_class)

    def chosen(self, scores: Array) -> Array:
        """Which classes each node is given, as a mask of the shape of `scores`."""
        if self.multilabel:
            return self._passing(scores)
        if self.positive is not None:
            scores = scores.copy()
            scores[:, self.positive] = np.where(self._passing(scores[:, self.positive]), 2, -1)
        mask: Array = scores.argmax(1)[:, None] == np.arange(len(self.classes))
        return mask

    def agreeing(self, chosen: Array, teacher: Array) -> Array:
        """For each node, whether what was `chosen` is the teacher's answer."""
        return np.asarray((chosen == teacher).all(1))

    def confidence(self, scores: Array) -> Array:
        """Of each node, as `prediction` gives it."""
        chosen = self.chosen(scores)
        sure: Array = (
            np.where(chosen, scores, 1 - scores).min(1) if self.multilabel else scores[chosen]
        )
        return sure

    def predictions(
        self, ids: list[Any], scores: Array, top_k: int, model: str
    ) -> list[AnyPrediction]:
        """`prediction` of each row."""
        if self.threshold is not None or not self.classes:
            return [self.prediction(*each, top_k, model) for each in zip(ids, scores, strict=True)]
        found: list[AnyPrediction] = []
        order = np.empty((len(ids), min(top_k, len(self.classes))), np.int64)
        _rank(scores, order)
        classes, read = self.classes, scores.data
        for row, best in enumerate(order.tolist()):
            top: dict[str, float] = {}
            for at in best:
                top[classes[at]] = read[row, at]
            label = classes[best[0]]
            found.append(Prediction(ids[row], label, top[label], top, model))
        return found

    def prediction(
        self, node_id: str | None, scores: Array, top_k: int, model: str
    ) -> AnyPrediction:
        # In plain Python, which for tens of classes is quicker than a few calls of NumPy.
        values, classes = scores.tolist(), self.classes
        order = sorted(range(len(values)), key=values.__getitem__, reverse=True)
        top = {classes[at]: values[at] for at in order[:top_k]}
        if self.threshold is None:
            return Prediction(node_id, classes[order[0]], values[order[0]], top, model)
        if self.multilabel:
            chosen = self.chosen(scores[None])[0].tolist()
            given = {classes[at]: values[at] for at in order if chosen[at]}
            sure = float(self.confidence(scores[None])[0])
            return MultiPrediction(node_id, [*given], sure, top | given, model)
        best, positive = order[0], self.positive
        if positive is not None:
            passes = self._passing(scores[positive])
            best = positive if passes else next((at for at in order if at != positive), best)
        top |= {classes[at]: values[at] for at in order if at in (best, positive)}
        return Prediction(node_id, classes[best], values[best], top, model)

    def columns(self, scores: Array) -> dict[str, Array]:
        """What `prediction` gives for each node, as a table has it. A ; parts several labels."""
        if self.multilabel:
            found = (self.prediction(None, row, 1, "") for row in scores)
            labels = np.array([";".join(each.labels) for each in found], object)
        else:
            labels = np.array(self.classes, object)[self.chosen(scores).argmax(1)]
        return {"label": labels, "confidence": self.confidence(scores)}

    def _passing(self, scores: Array) -> Array:
        assert self.threshold is not None
        return scores >= np.asarray(self.thresholds or self.threshold, scores.dtype)


@dataclass(frozen=True)
class ValueDecision(Decision):
    """Reads a value and its interval from scores, which are a distribution over the knots."""

    regression: Regression = field(kw_only=True)
    tail: float = 0.05
    """The share of that distribution which an interval leaves out at each end."""

    @property
    def knots(self) -> tuple[float, ...]:
        return self.regression.knots

    def manifest_fields(self) -> dict[str, Any]:
        return {"classes": (), "regression": self.regression}

    def entry_fields(self) -> dict[str, Any]:
        return {"tail": self.tail}

    def chosen(self, scores: Array) -> Array:
        """Each node's value, and the low and the high end of its interval, as [nodes, 3]."""
        found = np.empty((len(scores), 3), np.float32)
        median = self.regression.point == "median"
        _read(np.array(scores, np.float32, order="C"), self._knots, self.tail, median, found)
        return found

    def agreeing(self, chosen: Array, teacher: Array) -> Array:
        return np.asarray(_near(chosen[:, 0], *teacher.T))

    def prediction(
        self, node_id: str | None, scores: Array, top_k: int, model: str
    ) -> AnyPrediction:
        value, low, high = map(decimal, self.chosen(scores[None])[0])
        return ValuePrediction(node_id, value, (low, high), model)

    def columns(self, scores: Array) -> dict[str, Array]:
        decimals = self.chosen(scores).astype(str).astype(np.float64)
        return dict(zip(("value", "low", "high"), decimals.T, strict=True))

    @cached_property
    def _knots(self) -> Array:
        return np.array(self.knots)


def agrees(prediction: AnyPrediction, teacher: AnyPrediction) -> bool:
    """As `Decision.agreeing` has it."""
    if isinstance(prediction, ValuePrediction) and isinstance(teacher, ValuePrediction):
        return bool(_near(prediction.value, teacher.value, *teacher.interval))
    return {*prediction.labels} == {*teacher.labels}


def _near(value: Any, teacher: Any, low: Any, high: Any) -> Any:
    return abs(value - teacher) <= (high - low) / 4


@kernel
def _rank(scores: Array, order: Array) -> None:
    """The likeliest classes of each row. Of equal ones the first wins."""
    for row in range(len(order)):
        values, best, count = scores[row], order[row], 0
        for at in range(len(values)):
            if count == len(best) and not values[at] > values[best[-1]]:
                continue
            count = min(count + 1, len(best))
            place = count - 1
            while place > 0 and values[best[place - 1]] < values[at]:
                best[place] = best[place - 1]
                place -= 1
            best[place] = at


@kernel
def _read(scores: Array, knots: Array, tail: float, median: bool, out: Array) -> None:
    for at in range(len(scores)):
        weights = scores[at]
        if median:
            value = _quantile(weights, knots, 0.5)
        else:
            least = _quantile(weights, knots, _TRIMMED)
            most = _quantile(weights, knots, 1 - _TRIMMED)
            value = least
            for index in range(len(knots)):
                value += weights[index] * (min(max(knots[index], least), most) - least)
        out[at, 0] = value
        out[at, 1] = min(_quantile(weights, knots, tail), value)
        out[at, 2] = max(_quantile(weights, knots, 1 - tail), value)


@inlined
def _quantile(weights: Array, knots: Array, share: float) -> float:
    """A knot's weight is spread evenly around it, halfway to the nearer of its neighbours. That of
    the first and the last is not, so that an interval can hold a common bound such as 0."""
    at, last = 0, len(knots) - 1
    while at < last and share > weights[at]:
        share -= weights[at]
        at += 1
    value: float = knots[at]
    if 0 < at < last:
        value += (share / weights[at] - 0.5) * min(value - knots[at - 1], knots[at + 1] - value)
    return value

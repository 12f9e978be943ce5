"""Classification: each node has one of several classes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from fewhop.core.errors import FewhopError, listed, option, quoted
from fewhop.core.graph.data import Examples
from fewhop.core.inference.decision import Decision, Output
from fewhop.core.inference.messages import AnyPrediction, Prediction
from fewhop.core.inference.tasks import metrics
from fewhop.core.inference.tasks.base import Activation, Goal, Scale, Scored, TaskKind
from fewhop.core.inference.tasks.thresholds import Flagged, fit_threshold, precision_warnings
from fewhop.core.jit import Array, kernel
from fewhop.core.releases.release import Manifest, ModelEntry
from fewhop.core.releases.report import Bin, ClassReport
from fewhop.core.schema.labels import Label, class_counts, class_mask
from fewhop.core.schema.task import TaskKindName

_MISSED_EXAMPLES = 10
"""It is worth a warning if a class with so many validation examples is never given."""


@dataclass(frozen=True)
class ClassDecision(Decision):
    """Gives the likeliest class, except that a positive class goes by its threshold."""

    has_confidence = True

    classes: tuple[str, ...]
    positive_class: str | None = None
    threshold: float | None = None
    """From this score on, a node has the positive class, or each of several labels."""
    thresholds: tuple[float, ...] | None = None
    """These stand in its place where each of several labels has its own."""

    @cached_property
    def positive(self) -> int | None:
        """The position of the positive class."""
        return None if self.positive_class is None else self.classes.index(self.positive_class)

    def manifest_fields(self) -> dict[str, Any]:
        return {"classes": self.classes, "positive_class": self.positive_class}

    def entry_fields(self) -> dict[str, Any]:
        return {"threshold": self.threshold, "thresholds": self.thresholds}

    def chosen(self, scores: Array) -> Array:
        """Return a mask of the classes that each node is given, in the shape of `scores`."""
        if self.positive is not None:
            scores = scores.copy()
            # Scores lie from 0 to 1, so the positive class now wins or loses outright.
            scores[:, self.positive] = np.where(self._passing(scores[:, self.positive]), 2, -1)
        mask: Array = scores.argmax(1)[:, None] == np.arange(len(self.classes))
        return mask

    def prediction(
        self, node_id: str | None, scores: Array, top_k: int, model: str
    ) -> AnyPrediction:
        # This is plain Python, which for tens of classes is quicker than a few calls of NumPy.
        values, classes, positive = scores.tolist(), self.classes, self.positive
        order = sorted(range(len(values)), key=values.__getitem__, reverse=True)
        top, best = {}, order[0]
        for index in order[:top_k]:
            top[classes[index]] = values[index]
        if positive is not None:
            best_other = next((index for index in order if index != positive), best)
            best = positive if self._passing(scores[positive]) else best_other
            top |= {classes[index]: values[index] for index in order if index in (best, positive)}
        return Prediction(node_id, classes[best], values[best], top, model)

    def predictions(
        self, ids: list[Any], scores: Array, top_k: int, model: str
    ) -> list[AnyPrediction]:
        """With no threshold to apply, a kernel ranks the classes of all the nodes at once."""
        if self.threshold is not None:
            return super().predictions(ids, scores, top_k, model)
        order = np.empty((len(ids), min(top_k, len(self.classes))), np.int64)
        _rank(scores, order)
        classes, cells = self.classes, scores.data
        predictions: list[AnyPrediction] = []
        for row, best in enumerate(order.tolist()):
            top: dict[str, float] = {}
            for index in best:
                top[classes[index]] = cells[row, index]
            label = classes[best[0]]
            predictions.append(Prediction(ids[row], label, top[label], top, model))
        return predictions

    def columns(self, scores: Array) -> dict[str, Array]:
        labels = np.array(self.classes, object)[self.chosen(scores).argmax(1)]
        return {"label": labels, "confidence": self.confidence(scores)}

    @cached_property
    def tensor_outputs(self) -> tuple[Output, ...]:
        return (
            Output("labels", "BYTES"),
            Output("confidence", "FP32"),
            Output("scores", "FP32", (len(self.classes),)),
        )

    def tensors(
        self, predictions: Sequence[Any], wanted: Collection[str]
    ) -> dict[str, list[str] | Array]:
        tensors: dict[str, list[str] | Array] = {
            "labels": self._label_tensor(predictions),
            "confidence": np.array([each.confidence for each in predictions]),
        }
        if "scores" in wanted:
            scores = [list(map(each.scores.__getitem__, self.classes)) for each in predictions]
            tensors["scores"] = np.array(scores).reshape(-1, len(self.classes))
        return tensors

    def read_back(self, answers: Sequence[Mapping[str, Any]]) -> tuple[Array, Array]:
        """The scores that a reply's `top_k` left out are estimated."""
        columns = {name: column for column, name in enumerate(self.classes)}
        scores = np.full((len(answers), len(columns)), np.nan)
        chosen = np.zeros(scores.shape, bool)
        for row, answer in enumerate(answers):
            for name, score in answer["scores"].items():
                scores[row, columns[name]] = score
            for name in answer["labels"] if "labels" in answer else [answer["label"]]:
                chosen[row, columns[name]] = True
        return self._with_estimates(scores), chosen

    def confidence(self, scores: Array) -> Array:
        return np.asarray(scores[self.chosen(scores)])

    def agreeing(self, chosen: Array, teacher: Array) -> Array:
        return np.asarray((chosen == teacher).all(1))

    def tracked(self, scores: Array) -> Array:
        return self.confidence(scores) if self.positive is None else scores[:, self.positive]

    def tracked_in(self, prediction: Prediction) -> float:
        if self.positive_class is None:
            return prediction.confidence
        return prediction.scores[self.positive_class]

    def effects(self, scores: Array, without: Array) -> Array:
        return np.asarray((scores - without) @ np.where(self.chosen(scores)[0], 1, 0))

    def reliability(self, scores: Array, truth: Array) -> list[Bin]:
        """Return how often the answers of each confidence are right."""
        return self.calibration_of(scores, self.chosen(scores), truth[:, : scores.shape[1]])

    def calibration_of(self, scores: Array, chosen: Array, truth: Array) -> list[Bin]:
        """Do as `reliability` does, for answers that have been chosen already."""
        return metrics.calibration_bins(scores[chosen], truth[chosen])

    def focused(self, values: Array, focus: int | None) -> Array:
        """Return the column of the class in `focus`, or with none all columns in one row."""
        return values[:, : len(self.classes)].ravel() if focus is None else values[:, focus]

    def flagged(self, scores: Array, truth: Array, focus: int | None) -> Flagged:
        """Count the answers that give the class in `focus`, or with none any class."""
        chosen, truth = self.focused(self.chosen(scores), focus), self.focused(truth, focus)
        return Flagged(int(chosen.sum()), int((chosen & truth).sum()), int(truth.sum()))

    def _label_tensor(self, predictions: Sequence[Any]) -> list[str]:
        return [each.label for each in predictions]

    def _with_estimates(self, scores: Array) -> Array:
        """Replace each NaN with an even share of what the node's other scores leave."""
        is_absent = np.isnan(scores)
        rest = np.maximum(1 - np.nansum(scores, 1), 0) / np.maximum(is_absent.sum(1), 1)
        return np.where(is_absent, rest[:, None], scores)

    def _passing(self, scores: Array) -> Array:
        assert self.threshold is not None
        return scores >= np.asarray(self.thresholds or self.threshold, scores.dtype)


@dataclass(frozen=True)
class Classification(TaskKind):
    """A network gives a softmax over the classes. Its `truth` is a mask [examples, names]."""

    name = "classification"
    label_kind: ClassVar[TaskKindName] = "classification"
    metrics: ClassVar[Mapping[str, Scale]] = dict.fromkeys(
        ("accuracy", "roc_auc", "average_precision", "macro_f1"), Scale.SHARE
    )
    activation: ClassVar[Activation] = "softmax"
    prediction_type: ClassVar[type] = Prediction
    decision_type: ClassVar[type[ClassDecision]] = ClassDecision

    decision: ClassDecision
    names: tuple[str, ...]
    """The classes that a model can give, and then the `unlearnt` ones."""
    precision: float | None = None
    rarer: int | None = None
    """Of two classes, this is the one that a ranking is judged on."""
    labels: tuple[Label, ...] = ()
    """The graph's labels, which codes refer to."""

    @classmethod
    def stored_decision(cls, manifest: Manifest, entry: ModelEntry) -> ClassDecision:
        return cls.decision_type(
            classes=manifest.classes,
            positive_class=manifest.positive_class,
            threshold=entry.threshold,
            thresholds=entry.thresholds,
        )

    @staticmethod
    def agrees(prediction: AnyPrediction, teacher: AnyPrediction) -> bool:
        return {*prediction.labels} == {*teacher.labels}

    @classmethod
    def of(cls, examples: Examples, train: Array, goal: Goal) -> Self:
        if not examples.classes:
            raise FewhopError(
                f"No node has a label. Name the column to predict with {option('label')}."
            )
        if goal.metric is not None and goal.metric not in cls.metrics:
            raise FewhopError(
                f"{option('metric', goal.metric)} is for numbers. "
                f"Add {option('kind', 'regression')}."
            )
        counts = class_counts(examples.classes, examples.codes[train])
        learnt = [name for name, count in counts.items() if count]
        positive = None
        if goal.positive_class is not None:
            positive = cls.positive_among(goal.positive_class, learnt)
        elif goal.precision is not None:
            raise FewhopError(
                f"{option('precision')} is that of a class. Name it with "
                f"{option('positive_class')}."
            )
        if len(learnt) < 2:
            raise _too_few(f"There are {len(train):,} training nodes of {len(learnt)} classes.")
        return cls(
            decision=cls.decision_type(tuple(learnt), positive),
            metric=goal.metric or cls.default_metric(counts, positive),
            names=(*learnt, *(name for name, count in counts.items() if not count)),
            precision=goal.precision,
            rarer=cls.rarer_of([counts[name] for name in learnt]),
            labels=examples.classes,
        )

    @classmethod
    def default_metric(cls, counts: Mapping[str, int], positive: str | None) -> str:
        """Choose accuracy, unless always guessing the commonest classes would score well by it."""
        sizes = sorted(filter(None, counts.values())) or [1]
        if positive is not None or len(sizes) == 2:
            share = (sizes[0] if positive is None else counts[positive]) / sum(sizes)
            if share < 0.05:
                return "average_precision"
            return "roc_auc" if share < 1 / 3 or positive is not None else "accuracy"
        uneven = sizes[-1] > 10 * sizes[0] or 3 * sizes[-1] > 2 * sum(sizes)
        return "macro_f1" if uneven else "accuracy"

    @classmethod
    def positive_among(cls, name: str, classes: Sequence[str]) -> str:
        """Return the class that the user means by `name`, whose case may differ."""
        if name in classes:
            return name
        alike = [each for each in classes if each.casefold() == name.casefold()]
        if len(alike) != 1:
            raise FewhopError(
                f"{option('positive_class')}: no training node has the class {quoted(name)}. "
                f"Choose one of: {listed(classes)}."
            )
        return alike[0]

    @classmethod
    def rarer_of(cls, sizes: Sequence[int]) -> int | None:
        """Return the position of the smaller class, if a node has one of exactly two."""
        return int(np.argmin(sizes)) if len(sizes) == 2 else None

    def check_validation(self, truth: Array) -> None:
        if len(truth) == 0:
            raise _too_few("There are 0 validation nodes.")
        positive = self.decision.positive
        is_undefined = self.score(np.zeros((len(truth), self.outputs)), truth) is None
        if is_undefined or (positive is not None and not truth[:, positive].any()):
            raise FewhopError(
                f"The {len(truth):,} validation nodes lack a class, so they give no {self.metric} "
                "or threshold to choose by. Label more nodes, or change the split or "
                f"{option('metric')}.",
                "too_few_labels",
            )

    @property
    def unlearnt(self) -> tuple[str, ...]:
        return self.names[len(self.classes) :]

    @property
    def focus(self) -> int | None:
        """The position of the class that matters most, if there is one."""
        return self.rarer if self.decision.positive is None else self.decision.positive

    @property
    def outputs(self) -> int:
        return len(self.classes)

    @property
    def description(self) -> str:
        return f"{self.outputs:,} classes"

    def targets(self, codes: Array) -> Array:
        return self.truth(codes)[:, : self.outputs].astype(np.float32)

    @property
    def fits_offsets(self) -> bool:
        """Any other metric than accuracy has a threshold, or counts each class alike."""
        return self.metric == "accuracy" and self.decision.positive is None

    @property
    def balances_classes(self) -> bool:
        return self.metric == "macro_f1"

    def fitted(self, scores: Array, truth: Array) -> ClassDecision:
        positive = self.decision.positive
        if positive is None:
            return self.decision
        threshold = fit_threshold(scores[:, positive], truth[:, positive], self.precision)
        return replace(self.decision, threshold=threshold)

    def truth(self, codes: Array) -> Array:
        return class_mask(self.labels, self.names, codes)

    def judge(self, scores: Array, chosen: Array, truth: Array) -> float | None:
        if self.metric == "accuracy":
            return float(self._is_right(chosen, truth).mean())
        if self.metric == "macro_f1":
            chosen = self._widened(chosen)
            present = truth.any(0) | chosen.any(0)
            return float(metrics.f1(chosen, truth)[present].mean()) if present.any() else None
        columns = range(len(self.classes)) if self.focus is None else [self.focus]
        ranking = metrics.RANKINGS[self.metric]
        figures = [ranking(scores[:, column], truth[:, column]) for column in columns]
        defined = [figure for figure in figures if figure is not None]
        return float(np.mean(defined)) if defined else None

    def score(self, scores: Array, truth: Array, decision: Decision | None = None) -> float | None:
        if len(scores) == 0:
            return None
        if self.metric in metrics.RANKINGS:
            return self.judge(scores, scores, truth)
        return self.judge(scores, (decision or self.fitted(scores, truth)).chosen(scores), truth)

    def each_score(self, chosen: Array, truth: Array) -> Array | None:
        return self._is_right(chosen, truth).astype(float) if self.metric == "accuracy" else None

    def by_class(
        self, scores: Array, truth: Array, decision: ClassDecision
    ) -> dict[str, ClassReport]:
        """Return the figures of each class, by its name."""
        chosen, scores = self._widened(decision.chosen(scores)), self._widened(scores)
        hits, given, nodes = (chosen & truth).sum(0), chosen.sum(0), truth.sum(0)
        f1, thresholds = metrics.f1(chosen, truth), dict(enumerate(decision.thresholds or ()))
        return {
            name: ClassReport(
                nodes=nodes[column],
                precision=hits[column] / given[column] if given[column] else None,
                recall=hits[column] / nodes[column] if nodes[column] else None,
                f1=f1[column] if given[column] or nodes[column] else None,
                roc_auc=metrics.roc_auc(scores[:, column], truth[:, column]),
                average_precision=metrics.average_precision(scores[:, column], truth[:, column]),
                threshold=thresholds.get(column),
            )
            for column, name in enumerate(self.names)
        }

    def report_fields(self, decision: Decision, judged: Scored) -> dict[str, Any]:
        assert isinstance(decision, ClassDecision)
        bins = decision.reliability(*judged)
        accuracy_says_all = self.metric == "accuracy" and decision.threshold is None
        return {
            "threshold": decision.threshold,
            "calibration_error": metrics.calibration_error(bins) if bins else None,
            "calibration": bins,
            "classes": None if accuracy_says_all else self.by_class(*judged, decision),
        }

    def warnings(self, model: str, decision: Decision, valid: Scored, test: Scored) -> list[str]:
        assert isinstance(decision, ClassDecision)
        if self.precision is not None:
            on_valid, on_test = (decision.flagged(*each, self.focus) for each in (valid, test))
            if warnings := precision_warnings(model, self.precision, on_valid, on_test):
                return warnings
        is_common = valid.truth[:, : self.outputs].sum(0) >= _MISSED_EXAMPLES
        missed = np.flatnonzero(is_common & ~decision.chosen(valid.scores).any(0))
        if len(missed) == 0:
            return []
        classes = listed((quoted(self.classes[column]) for column in missed), 5)
        warning = f"{model} gives no validation node the class {classes}."
        if decision.threshold is None:
            warning += f" To fit a threshold for a rare class, add {option('positive_class')}."
        return [warning]

    def flagging(self, truth: Array) -> tuple[str, ...]:
        if self.focus is not None:
            return (self.classes[self.focus],)
        commonest = self.classes[truth.sum(0)[: self.outputs].argmax()]
        return tuple(name for name in self.classes if name != commonest)

    def rare_count(self, truth: Array) -> int:
        """Count the smaller side of the positive class, or else of the most even class."""
        sides = np.minimum(truth.sum(0), len(truth) - truth.sum(0))
        return int(sides.max() if self.decision.positive is None else sides[self.decision.positive])

    def aligned(self, decision: Decision, values: Array) -> Array:
        columns = {name: column for column, name in enumerate(decision.classes)}
        with_zeros = np.pad(values, ((0, 0), (0, 1)))
        return with_zeros[:, [columns.get(name, -1) for name in self.names]]

    def _is_right(self, chosen: Array, truth: Array) -> Array:
        return np.asarray((self._widened(chosen) == truth).all(1))

    def _widened(self, values: Array) -> Array:
        """Add a column of zeros for each unlearnt class."""
        return np.pad(values, ((0, 0), (0, len(self.names) - values.shape[1])))


def _too_few(facts: str) -> FewhopError:
    return FewhopError(
        "Training needs labelled nodes of at least two classes, and a validation node. "
        f"{facts} Label more nodes, or change the split.",
        "too_few_labels",
    )


@kernel
def _rank(scores: Array, order: Array) -> None:
    """Fill each row of `order` with that row's likeliest classes. Of equal ones the first wins."""
    for row in range(len(order)):
        values, best, count = scores[row], order[row], 0
        for column in range(len(values)):
            if count == len(best) and not values[column] > values[best[-1]]:
                continue
            count = min(count + 1, len(best))
            place = count - 1
            while place > 0 and values[best[place - 1]] < values[column]:
                best[place] = best[place - 1]
                place -= 1
            best[place] = column

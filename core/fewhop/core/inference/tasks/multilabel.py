"""Multi-label classification: each node has any number of the classes."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from fewhop.core.errors import FewhopError, option
from fewhop.core.inference.messages import AnyPrediction, MultiPrediction
from fewhop.core.inference.tasks.base import Activation
from fewhop.core.inference.tasks.classification import ClassDecision, Classification
from fewhop.core.inference.tasks.metrics import calibration_bins
from fewhop.core.inference.tasks.thresholds import fit_threshold
from fewhop.core.jit import Array
from fewhop.core.releases.report import Bin
from fewhop.core.schema.labels import NO_LABEL, class_mask
from fewhop.core.schema.task import TaskKindName


@dataclass(frozen=True)
class MultilabelDecision(ClassDecision):
    """Gives each class whose score reaches its threshold."""

    def manifest_fields(self) -> dict[str, Any]:
        return {"classes": self.classes, "multilabel": True}

    def chosen(self, scores: Array) -> Array:
        return self._passing(scores)

    def prediction(
        self, node_id: str | None, scores: Array, top_k: int, model: str
    ) -> AnyPrediction:
        values, classes = scores.tolist(), self.classes
        order = sorted(range(len(values)), key=values.__getitem__, reverse=True)
        chosen = self.chosen(scores[None])[0].tolist()
        top = {classes[index]: values[index] for index in order[:top_k]}
        given = {classes[index]: values[index] for index in order if chosen[index]}
        confidence = float(self.confidence(scores[None])[0])
        return MultiPrediction(node_id, list(given), confidence, top | given, model)

    def columns(self, scores: Array) -> dict[str, Array]:
        """A semicolon stands between a node's labels."""
        predictions = (self.prediction(None, own, 1, "") for own in scores)
        labels = np.array([";".join(each.labels) for each in predictions], object)
        return {"label": labels, "confidence": self.confidence(scores)}

    def confidence(self, scores: Array) -> Array:
        """It is that of the least certain decision, for or against a class."""
        return np.asarray(np.where(self.chosen(scores), scores, 1 - scores).min(1))

    def effects(self, scores: Array, without: Array) -> Array:
        return np.asarray((scores - without) @ np.where(self.chosen(scores)[0], 1, -1))

    def calibration_of(self, scores: Array, chosen: Array, truth: Array) -> list[Bin]:
        """The decision for or against each class counts as one answer."""
        confidence = np.where(chosen, scores, 1 - scores)
        return calibration_bins(confidence.ravel(), (chosen == truth).ravel())

    def _label_tensor(self, predictions: Sequence[Any]) -> list[str]:
        """Each node's labels are a list in JSON."""
        return [json.dumps(each.labels) for each in predictions]

    def _with_estimates(self, scores: Array) -> Array:
        """One class's score says nothing of another's, so a NaN counts as 0."""
        return np.where(np.isnan(scores), 0, scores)


@dataclass(frozen=True)
class Multilabel(Classification):
    """A network gives a sigmoid for each class."""

    name = "multilabel"
    label_kind: ClassVar[TaskKindName] = "multilabel"
    activation: ClassVar[Activation] = "sigmoid"
    prediction_type: ClassVar[type] = MultiPrediction
    decision_type: ClassVar[type[ClassDecision]] = MultilabelDecision

    @classmethod
    def default_metric(cls, counts: Mapping[str, int], positive: str | None) -> str:
        return "macro_f1"

    @classmethod
    def positive_among(cls, name: str, classes: Sequence[str]) -> str:
        raise FewhopError(
            f"{option('positive_class')} needs one label to a node, and these have several."
        )

    @classmethod
    def rarer_of(cls, sizes: Sequence[int]) -> int | None:
        return None

    @property
    def fits_offsets(self) -> bool:
        return False

    @property
    def balances_classes(self) -> bool:
        return False

    def fitted(self, scores: Array, truth: Array) -> ClassDecision:
        """Under macro F1 each class counts alike, and so gets a threshold of its own."""
        shared = fit_threshold(scores.ravel(), truth[:, : self.outputs].ravel(), self.precision)
        if self.metric != "macro_f1" or self.precision is not None:
            return replace(self.decision, threshold=shared)
        own = tuple(
            fit_threshold(class_scores, has_class, None) if has_class.any() else shared
            for class_scores, has_class in zip(scores.T, truth.T, strict=False)
        )
        return replace(self.decision, threshold=shared, thresholds=own)

    def truth(self, codes: Array) -> Array:
        return np.asarray(self._masks[codes])

    @cached_property
    def _masks(self) -> Array:
        """The classes of each label, and a last, empty row at which NO_LABEL points."""
        return class_mask(self.labels, self.names, np.append(range(len(self.labels)), NO_LABEL))

    def flagging(self, truth: Array) -> tuple[str, ...]:
        return self.classes

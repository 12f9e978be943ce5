"""From a network's scores to a prediction. Reports and replies both decide here."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fewhop.core.inference.messages import MultiPrediction, Prediction
from fewhop.core.jit import Array
from fewhop.core.releases.release import Manifest


@dataclass(frozen=True)
class Decision:
    classes: tuple[str, ...]
    multilabel: bool = False
    positive_class: str | None = None
    threshold: float | None = None
    """From this score on, a node has the positive class, or each of several labels."""

    @classmethod
    def of(cls, manifest: Manifest, model: str) -> "Decision":
        threshold = manifest.models[model].threshold
        return cls(manifest.classes, manifest.multilabel, manifest.positive_class, threshold)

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

    def confidence(self, scores: Array) -> Array:
        """Of each node, as `prediction` gives it."""
        chosen = self.chosen(scores)
        sure: Array = (
            np.where(chosen, scores, 1 - scores).min(1) if self.multilabel else scores[chosen]
        )
        return sure

    def prediction(
        self, node_id: str | None, scores: Array, top_k: int, model: str
    ) -> Prediction | MultiPrediction:
        # In plain Python, which for tens of classes is quicker than a few calls of NumPy.
        values, classes = scores.tolist(), self.classes
        order = sorted(range(len(values)), key=values.__getitem__, reverse=True)
        top = {classes[at]: values[at] for at in order[:top_k]}
        if self.threshold is None:
            return Prediction(node_id, classes[order[0]], values[order[0]], top, model)
        chosen = self.chosen(scores[None])[0].tolist()
        labels = [classes[at] for at in order if chosen[at]]
        top |= {classes[at]: values[at] for at in order if chosen[at] or at == self.positive}
        if self.multilabel:
            sure = float(self.confidence(scores[None])[0])
            return MultiPrediction(node_id, labels, sure, top, model)
        return Prediction(node_id, labels[0], top[labels[0]], top, model)

    def _passing(self, scores: Array) -> Array:
        assert self.threshold is not None
        return scores >= self.threshold

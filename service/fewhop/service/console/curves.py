"""How the default model's answer for one row moves over time."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fewhop.core.errors import FewhopError
from fewhop.core.graph.view import GraphView
from fewhop.core.inference.messages import PredictRequest
from fewhop.core.inference.scorer import Scorer

MOST_CLASSES = 3


@dataclass(frozen=True)
class Curve:
    label: str | None
    """The class whose score it is, or None for a predicted number."""
    tried: bool
    """Whether it is with the assumed change."""
    points: list[float]
    intervals: list[tuple[float, float]] | None = None


def curves(
    scorer: Scorer, views: Mapping[bool, GraphView], id: str, moments: list[int]
) -> list[Curve]:
    """Return the curve of the positive class, or else those of the few that peak highest.

    `views` go by whether they have the assumed change.
    """
    manifest = scorer.manifest
    found = {tried: _predictions(scorer, view, id, moments) for tried, view in views.items()}
    if not manifest.classes:
        return [
            Curve(None, tried, [each.value for each in run], [each.interval for each in run])
            for tried, run in found.items()
        ]

    def peak(label: str) -> float:
        return float(max(each.scores[label] for run in found.values() for each in run))

    positive = manifest.positive_class
    labels = [positive] if positive else sorted(manifest.classes, key=peak)[-MOST_CLASSES:]
    return [
        Curve(label, tried, [each.scores[label] for each in run])
        for tried, run in found.items()
        for label in labels
    ]


def _predictions(scorer: Scorer, view: GraphView, id: str, moments: list[int]) -> list[Any]:
    request = PredictRequest(nodes=[id], top_k=len(scorer.manifest.classes) or 1)
    asked = [(view, request.model_copy(update={"at": at})) for at in moments]
    predictions = []
    for reply in scorer.predict_together(asked, scorer.default):
        if isinstance(reply, FewhopError):
            raise reply
        predictions += reply.predictions
    return predictions

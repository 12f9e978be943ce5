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
    """The class or the item whose score it is, or None for a predicted number."""
    tried: bool
    """Whether it is with the assumed change."""
    points: list[float | None]
    """It has None for each moment at which the row does not exist."""
    intervals: list[tuple[float, float] | None] | None = None


def curves(
    scorer: Scorer, views: Mapping[bool, GraphView], id: str, moments: list[int], at: int
) -> list[Curve]:
    """Return the curve of the positive class, or else those of the few that peak highest.

    For a ranking they are those of the first few items as of `at`. `views` go by whether they have
    the assumed change.
    """
    manifest = scorer.manifest
    if manifest.ranking:
        return _of_items(scorer, views, id, moments, at)
    request = PredictRequest(nodes=[id], top_k=len(manifest.classes) or 1, skip_unknown=True)
    runs = {tried: _predictions(scorer, view, request, moments) for tried, view in views.items()}
    found = {tried: run for tried, run in runs.items() if any(run)}
    if not manifest.classes:
        return [
            Curve(
                label=None,
                tried=tried,
                points=[each and each.value for each in run],
                intervals=[each and each.interval for each in run],
            )
            for tried, run in found.items()
        ]

    def peak(label: str) -> float:
        scores = (each.scores[label] for run in found.values() for each in run if each)
        return float(max(scores, default=0))

    positive = manifest.positive_class
    labels = [positive] if positive else sorted(manifest.classes, key=peak)[-MOST_CLASSES:]
    return [
        Curve(label, tried, [each and each.scores[label] for each in run])
        for tried, run in found.items()
        for label in labels
    ]


def _of_items(
    scorer: Scorer, views: Mapping[bool, GraphView], id: str, moments: list[int], at: int
) -> list[Curve]:
    """Follow the items that lead the list at one time, whatever their places are at the others."""
    request = PredictRequest(nodes=[id], top_k=MOST_CLASSES, skip_unknown=True)
    (leading,) = _predictions(scorer, views[max(views)], request, [at])
    if not (leading and leading.items):
        return []
    items = [item.id for item in leading.items]
    request = request.model_copy(update={"candidates": items})
    found: list[Curve] = []
    for tried, view in views.items():
        run = _predictions(scorer, view, request, moments)
        scores = [{item.id: item.score for item in each.items} if each else {} for each in run]
        found += (Curve(item, tried, [each.get(item) for each in scores]) for item in items)
    return found


def _predictions(
    scorer: Scorer, view: GraphView, request: PredictRequest, moments: list[int]
) -> list[Any]:
    """Return the prediction as of each moment, or None where the view does not know the id."""
    asked = [(view, request.model_copy(update={"at": at})) for at in moments]
    predictions = []
    for reply in scorer.predict_together(asked, scorer.default):
        if isinstance(reply, FewhopError):
            raise reply
        predictions.append(reply.predictions[0] if reply.predictions else None)
    return predictions

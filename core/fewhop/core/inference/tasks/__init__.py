"""The kinds of task. Each is one module, with a `TaskKind` and a `Decision`, and is listed here.

Serving imports them too, so they use NumPy alone.
"""

from typing import Annotated, TypeAlias

from pydantic import AfterValidator

from fewhop.core.errors import quoted
from fewhop.core.formats import newer
from fewhop.core.inference.decision import Decision
from fewhop.core.inference.messages import AnyPrediction
from fewhop.core.inference.tasks.base import Scale, TaskKind
from fewhop.core.inference.tasks.classification import Classification
from fewhop.core.inference.tasks.multilabel import Multilabel
from fewhop.core.inference.tasks.ranking import Ranking
from fewhop.core.inference.tasks.regression import Regression
from fewhop.core.releases.release import Manifest
from fewhop.core.releases.report import amount, percent
from fewhop.core.schema.task import TaskKindName

KINDS: dict[str, type[TaskKind]] = {
    kind.name: kind for kind in (Classification, Multilabel, Regression, Ranking)
}
_BY_PREDICTION = {kind.prediction_type: kind for kind in KINDS.values()}


def kind_for(label_kind: TaskKindName, metric: str | None) -> type[TaskKind]:
    """Return the first kind that learns such labels and has the metric, or else their usual one."""
    for kind in KINDS.values():
        if kind.label_kind == label_kind and metric in kind.metrics:
            return kind
    return KINDS[label_kind]


def kind_of(manifest: Manifest) -> type[TaskKind]:
    """Return the kind of a release's task."""
    name = manifest.task_kind or manifest.label_kind
    if name not in KINDS:
        raise newer(f"Release {manifest.release} has a kind of task", f"({quoted(name)})")
    return KINDS[name]


def decision_of(manifest: Manifest, model: str) -> Decision:
    """Return the decision of one of a release's models."""
    return kind_of(manifest).stored_decision(manifest, manifest.models[model])


def agrees(prediction: AnyPrediction, teacher: AnyPrediction) -> bool:
    """Tell whether two predictions for one node agree, by the rule of `Decision.agreeing`."""
    return _BY_PREDICTION[type(prediction)].agrees(prediction, teacher)


def all_metrics() -> dict[str, Scale]:
    """Return the scale of each metric that some kind has."""
    return {name: scale for kind in KINDS.values() for name, scale in kind.metrics.items()}


def scale_of(metric: str) -> Scale:
    """Return a metric's scale. One that only a later fewhop knows is shown as a plain number."""
    return all_metrics().get(metric, Scale.RATIO)


def shown(metric: str, figure: float | None) -> str:
    """Spell a figure as its metric is usually written."""
    scale = scale_of(metric)
    if figure is None or scale is Scale.SHARE:
        return percent(figure)
    return amount(figure) if scale is Scale.ERROR else f"{figure:.3f}"


def metric_choices() -> str:
    """List the metrics for a command's help, with a semicolon between those of two kinds."""
    groups = dict.fromkeys(", ".join(kind.metrics) for kind in KINDS.values())
    return " or ".join("; ".join(groups).rsplit(", ", 1))


def _known_metric(name: str) -> str:
    if name not in all_metrics():
        *others, last = map(repr, all_metrics())
        raise ValueError(f"Input should be {', '.join(others)} or {last}")
    return name


Metric: TypeAlias = Annotated[str, AfterValidator(_known_metric)]
"""The type of a setting that names a metric."""

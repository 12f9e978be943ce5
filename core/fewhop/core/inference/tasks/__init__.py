"""The kinds of task. Each is one module, with a `TaskKind` and a `Decision`, and is listed here.

Serving imports them too, so they use NumPy alone.
"""

from collections.abc import Mapping

from fewhop.core.inference.decision import Decision
from fewhop.core.inference.messages import AnyPrediction
from fewhop.core.inference.tasks.base import TaskKind
from fewhop.core.inference.tasks.classification import Classification
from fewhop.core.inference.tasks.multilabel import Multilabel
from fewhop.core.inference.tasks.regression import Regression
from fewhop.core.releases.release import Manifest
from fewhop.core.schema.task import TaskKindName

KINDS: Mapping[TaskKindName, type[TaskKind]] = {
    "classification": Classification,
    "multilabel": Multilabel,
    "regression": Regression,
}
_BY_PREDICTION = {kind.prediction_type: kind for kind in KINDS.values()}


def decision_of(manifest: Manifest, model: str) -> Decision:
    """Return the decision of one of a release's models."""
    return KINDS[manifest.kind].stored_decision(manifest, manifest.models[model])


def agrees(prediction: AnyPrediction, teacher: AnyPrediction) -> bool:
    """Tell whether two predictions for one node agree, by the rule of `Decision.agreeing`."""
    return _BY_PREDICTION[type(prediction)].agrees(prediction, teacher)

"""The usual value of each named feature, and how much a model leans on each."""

import numpy as np

from fewhop.core.encoders.temporal.features.encoder import FeatureEncoder
from fewhop.core.inference.explain_features import feature_effects
from fewhop.core.inference.feature_values import FeatureReader
from fewhop.core.inference.model import Model
from fewhop.core.schema.columns import decimal
from fewhop.training.data.splits import EvalData
from fewhop.training.evaluation.scores import Answers, sample

_TYPICAL_EXAMPLES = 2_000
_EXPLAINED, _EXPLAINED_WITH_ROWS = 200, 40
"""So many examples are explained. A model that also reads rows takes far longer for each."""


def typical_values(model: Model, data: EvalData) -> tuple[float | None, ...] | None:
    """Return each feature's median among the held-out examples, which are the most recent.

    It is None for one that most of them lack. Returns None if the model reads no named features.
    """
    if not (reader := FeatureReader.of(model.encoder, model.scaling)):
        return None
    medians: list[float | None] = []
    for values in reader.columns(data.view, data.seeds[sample(data, _TYPICAL_EXAMPLES)]).values():
        known = np.sort(values[~np.isnan(values)])
        medians.append(decimal(known[len(known) // 2]) if 2 * len(known) > len(values) else None)
    return tuple(medians)


def feature_shares(model: Model, answers: Answers) -> dict[str, float]:
    """Return each feature's share of all effects on a model's answers, the largest first.

    It is from the explanations of some held-out examples. Where a class is rare, most effects are
    on a few of those. So unusual answers are drawn more often, and count for less.
    """
    if not (reader := FeatureReader.of(model.encoder, model.scaling)):
        return {}
    data, tracked = answers.data, answers.decision.tracked(answers.scores).astype(np.float64)
    gaps = np.abs(tracked - np.median(tracked))
    chances = gaps + (gaps.mean() or 1.0)
    count = _EXPLAINED if isinstance(model.encoder, FeatureEncoder) else _EXPLAINED_WITH_ROWS
    names = reader.names
    totals = np.zeros(len(names))
    for index in np.random.default_rng(0).choice(len(gaps), count, p=chances / chances.sum()):
        seeds = data.seeds[data.scored[index : index + 1]]
        (inputs,) = model.encoder.encode(data.view, seeds, model.scaling)
        totals += np.abs(feature_effects(model, answers.decision, inputs)) / chances[index]
    shares = (totals / (totals.sum() or 1.0)).round(4).tolist()
    order = np.argsort(-totals, kind="stable").tolist()
    return {names[index]: shares[index] for index in order}

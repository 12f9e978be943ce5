"""The named features that moved a prediction, by sampled Shapley values.

A walk begins with every feature at its typical value, and gives them their real values one at a
time. A feature's effect is the mean step that the answer takes at its turn. So the effects add up
to the gap from a typical example, and features that say the same share the credit. To take one
away at a time would show none of those.
"""

from functools import lru_cache

import numpy as np

from fewhop.core.encoders.base import Inputs
from fewhop.core.encoders.temporal.base import TableEncoder
from fewhop.core.inference.batch import MAX_BYTES
from fewhop.core.inference.decision import Decision
from fewhop.core.inference.messages import FeatureEffect
from fewhop.core.inference.model import Model
from fewhop.core.jit import Array
from fewhop.core.schema.columns import decimal

SHOWN = 10
"""An explanation names up to this many features."""
_PAIRS, _BUDGET_BYTES = (2, 8), 640_000
"""Walks come in pairs. Within these limits, there are as many as give the network so much input."""


def explain_features(model: Model, decision: Decision, inputs: Inputs) -> list[FeatureEffect]:
    """Return the features that moved one seed's answer most, given that seed's `inputs`."""
    if not (model.typical and isinstance(model.encoder, TableEncoder)):
        return []
    effects, values = feature_effects(model, decision, inputs), inputs["features"][0]
    return [
        FeatureEffect(
            name=model.encoder.features[index].name,
            value=None if np.isnan(values[index]) else decimal(values[index]),
            typical=model.typical[index],
            effect=float(effects[index]),
        )
        for index in np.argsort(-np.abs(effects), kind="stable")[:SHOWN].tolist()
        if effects[index]
    ]


def feature_effects(model: Model, decision: Decision, inputs: Inputs) -> Array:
    """Return each feature's effect on one seed's answer. Its other `inputs` stay as they are."""
    (values,), typical = inputs["features"], np.array(model.typical, np.float32)
    differs = (values != typical) & ~(np.isnan(values) & np.isnan(typical))
    steps = np.count_nonzero(differs)
    pairs = int(np.clip(_BUDGET_BYTES // (2 * (steps + 1) * _bytes_of(inputs)), *_PAIRS))
    turns = np.zeros((2 * pairs, len(values)), np.int64)
    turns[:, differs] = _priorities(pairs, len(values))[:, differs].argsort(1).argsort(1)
    is_real = turns[:, None, :] < np.arange(steps + 1)[:, None]
    mixed = np.where(is_real, values, typical).reshape(-1, len(values))
    scores = _scores_with(model, inputs, mixed)
    to_go = decision.effects(model.runtime.run(inputs), scores).reshape(len(turns), steps + 1)
    effects = np.zeros(len(values))
    effects[differs] = np.take_along_axis(-np.diff(to_go), turns[:, differs], 1).mean(0)
    return effects


@lru_cache(maxsize=64)
def _priorities(pairs: int, features: int) -> Array:
    """Return [walks, features], by which each walk orders the features. They never vary.

    Each walk is also taken backwards, so of any two features each is the first in half of the
    walks. As in a Latin hypercube, a feature's turns are spread evenly from early to late.
    """
    random, shape = np.random.default_rng(0), (pairs, features)
    from_middle = random.random(shape).argsort(0) + random.random(shape)
    forwards = from_middle * random.choice([-1, 1], shape)
    return np.concatenate([forwards, -forwards])


def _scores_with(model: Model, inputs: Inputs, features: Array) -> Array:
    """Score one seed's inputs with each line of `features` in place of its own."""
    size = min(MAX_BYTES[model.runtime.device] // _bytes_of(inputs) + 1, len(features))
    copies = model.encoder.joined([inputs] * size) if len(inputs) > 1 else {}
    padded = np.resize(features, (-(-len(features) // size), size, features.shape[1]))
    scores = [model.runtime.run(copies | {"features": part}) for part in padded]
    return np.concatenate(scores)[: len(features)]


def _bytes_of(inputs: Inputs) -> int:
    return sum(array.nbytes for array in inputs.values())

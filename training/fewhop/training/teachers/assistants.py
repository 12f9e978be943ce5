"""Lets the validation nodes choose how far students trust the teacher, down to not at all.

The *assistants* are simple models that learn from the labels alone. Students learn from a pool of
them and the teacher, so a weak teacher cannot drag a student below its own inputs.
"""

import logging
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from fewhop.core.inference.tasks.base import TaskKind
from fewhop.core.jit import Array
from fewhop.training.data.splits import TrainData
from fewhop.training.engine import distributed
from fewhop.training.engine.tuning import MARGIN
from fewhop.training.engine.types import Teacher, TrainSetup, signature_for
from fewhop.training.evaluation.paired import Verdicts, gap
from fewhop.training.nn.losses import cross_entropy, to_logits, to_scores
from fewhop.training.teachers import structure
from fewhop.training.teachers.structure import Scores

log = logging.getLogger(__name__)
_TEACHER, _FEATURES = "the teacher", "the features alone"
_LEAST_SCORE = 1e-4
"""No model is believed to be surer than this, so that none has a veto."""
_STIFFNESS = 4.0
"""The weights have a normal prior of this precision, around trusting the teacher alone."""
_LEAST_WEIGHT = 0.05
_CLEAR_LEAD = 0.01
"""The best of several assistants has some luck, so it needs this lead to stand alone."""
_LEAST_TRUST = 0.5
"""With this share of the weights, a teacher's embeddings are worth learning, and the pool must
beat it by `_CLEAR_ERRORS` paired standard errors."""
_CLEAR_ERRORS = 2


def with_assistants(setup: TrainSetup, teacher: Teacher, plain: Scores | None) -> Teacher:
    """Return the teacher with the pool's scores for the nodes to distil on, if those are better.

    `plain` is the MLP on the features alone. A teacher that has its `weights` keeps them.
    One that the user brought is what they asked to distil, and gets assistants only on request.
    """
    data = setup.data
    wanted = teacher.own if setup.settings.assistants is None else setup.settings.assistants
    if not wanted or teacher.weights == {_TEACHER: 1}:
        return teacher
    own = teacher.scores(data.view, data.distil_examples)
    teacher = teacher.remembering(data.view, data.distil_examples, own)

    def weights_and_scores() -> tuple[Mapping[str, float], Array]:
        models = {_TEACHER: teacher.scores, **_assistants(setup, plain)}
        weights = teacher.weights or _chosen_weights(data, models)
        if weights == {_TEACHER: 1}:
            return weights, own
        logits = structure.usual_logits(data).repeat(len(own), 1)
        for name in (name for name in models if name in weights):
            logits += weights[name] * _evidence(data, models[name](data.view, data.distil_examples))
        return weights, to_scores(logits, data.kind.activation).numpy()

    weights, scores = distributed.broadcast(weights_and_scores)
    shares = {name: weight / sum(weights.values()) for name, weight in weights.items()}
    if weights != {_TEACHER: 1}:
        parts = (f"{share:.0%} from {name}" for name, share in shares.items())
        log.info("Students learn %s", ", ".join(parts))
    is_trusted = shares.get(_TEACHER, 0) >= _LEAST_TRUST
    embeddings = teacher.embeddings if is_trusted else None
    adds_position = bool(weights.keys() - {_TEACHER, _FEATURES}) and not signature_for(setup)
    positional = teacher.positional or (adds_position and not is_trusted)
    teacher = replace(teacher, weights=weights, embeddings=embeddings, positional=positional)
    return teacher.remembering(data.view, data.distil_examples, scores)


def _assistants(setup: TrainSetup, plain: Scores | None) -> dict[str, Scores]:
    data = setup.data
    found = {
        _FEATURES: plain,
        "the embedding alone": structure.instant_embedding(data),
        "label propagation": structure.label_propagation(data),
    }
    if signature_for(setup):  # Elsewhere it adds little, and takes longer than all the others.
        found["a spectral embedding"] = structure.spectral_embedding(data)
    return {name: scores for name, scores in found.items() if scores}


def _evidence(data: TrainData, scores: Array) -> Tensor:
    """Return what a model's scores add to the logits that the labels' frequencies give."""
    held = torch.tensor(scores, dtype=torch.float32).clamp(_LEAST_SCORE, 1 - _LEAST_SCORE)
    return to_logits(held, data.kind.activation) - structure.usual_logits(data)


def _chosen_weights(data: TrainData, models: Mapping[str, Scores]) -> dict[str, float]:
    """Weigh the models on those validation nodes for which the teacher has scores.

    The teacher stands alone unless the pool, or else one assistant, does better by the metric.
    """
    kind, usual = data.kind, structure.usual_logits(data)
    scores = {name: model(data.valid_view, data.valid) for name, model in models.items()}
    is_judged = ~np.isnan(scores[_TEACHER][:, 0])
    if not is_judged.any():
        return {_TEACHER: 1}
    valid = data.valid[is_judged]
    evidence = torch.stack([_evidence(data, each[is_judged]) for each in scores.values()], 2)
    truth = kind.truth(data.codes[valid])

    def pooled(weights: Array) -> Array:
        logits = usual + evidence @ torch.tensor(weights, dtype=torch.float32)
        return to_scores(logits, kind.activation).numpy()

    def metric(weights: Array) -> float:
        return kind.score(pooled(weights), truth) or 0.0

    teacher_alone, *each_alone = np.eye(len(models))
    best, pool = teacher_alone, _likeliest(data, valid, evidence)
    if pool.any() and metric(pool) > metric(best) + MARGIN:
        # A student gains as much from its own inputs as from a pool that adds a little.
        is_mostly_teacher = pool[0] >= _LEAST_TRUST * pool.sum()
        if not is_mostly_teacher or _clearly_beats(kind, pooled(pool), pooled(best), truth):
            best = pool
    if metric(single := max(each_alone, key=metric)) > metric(best) + _CLEAR_LEAD:
        best = single
    return {name: float(weight) for name, weight in zip(models, best, strict=True) if weight}


def _clearly_beats(kind: TaskKind, first: Array, second: Array, truth: Array) -> bool:
    ours, theirs = (Verdicts(x, kind.fitted(x, truth).chosen(x)) for x in (first, second))
    lead = gap(kind, ours, theirs, truth)
    return lead is not None and lead.size > _CLEAR_ERRORS * lead.error


def _likeliest(data: TrainData, valid: Array, evidence: Tensor) -> Array:
    """Find the weights w ≥ 0 under which the labels of `valid` are likeliest.

    The pool is logarithmic (Genest and Zidek, 1986): its logits are the usual ones plus
    Σ w·evidence, where `evidence` is [nodes, outputs, models].
    """
    wanted, usual = torch.from_numpy(data.targets(valid)).double(), structure.usual_logits(data)
    start, evidence = np.eye(evidence.shape[2])[0], evidence.double()

    def loss(given: Array) -> tuple[float, Array]:
        weights = torch.tensor(given, requires_grad=True)
        entropy = cross_entropy(usual + evidence @ weights, wanted, data.kind.activation).sum()
        total = entropy + _STIFFNESS * (weights - torch.from_numpy(start)).square().sum() / 2
        return total.item(), torch.autograd.grad(total, weights)[0].numpy()

    bounds = [(0, None)] * len(start)
    found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-6).x
    return np.where(found < _LEAST_WEIGHT, 0, found.round(3))

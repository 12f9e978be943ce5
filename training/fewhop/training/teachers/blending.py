"""The teacher of linked tables: a blend of a GNN with models that err in other ways."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import softmax

from fewhop.core.jit import Array
from fewhop.training.data.splits import TrainData
from fewhop.training.engine import distributed
from fewhop.training.engine.calibration import calibration
from fewhop.training.engine.precompute import scores_of
from fewhop.training.engine.types import Fitted, Part, Teacher, Trained, TrainSetup
from fewhop.training.nn.blend import Blend, Member
from fewhop.training.nn.losses import task_loss, to_logits
from fewhop.training.settings import Section
from fewhop.training.teachers.typed import teacher_of

log = logging.getLogger(__name__)
GNN = "gnn"
TrainMember = Callable[[TrainSetup, Section | None], Trained]
"""This trains one member. In a refit, it is also given the settings of its first fit."""
_EVENNESS = 4.0
"""The shares have a Dirichlet prior that is worth so many validation examples for each member. On
a few hundred examples, the plain mean is hard to beat."""
_LEAST_SHARE, _CLEAR_LEAD = 0.05, 0.02


def train_blend(setup: TrainSetup, members: Mapping[str, TrainMember]) -> Teacher:
    """Train the members, and weigh them by their loss on the validation labels.

    The first has an embedding, and its encoder gives the inputs of all. Any other that earns little
    is left out. A refit trains those that the first fit kept, and keeps their shares.
    """
    if first := setup.first:
        trained = {
            name: members[name](replace(setup, first=part.fitted), part.settings)
            for name, part in first.parts.items()
        }
        fitted = replace(first, offsets=())
    else:
        trained = {name: train(setup, None) for name, train in members.items()}
        fitted = distributed.broadcast(lambda: _weighed(setup, trained))
        shares = (f"{part.share:.0%} {name}" for name, part in fitted.parts.items())
        log.info(f"teacher: {', '.join(shares)}")
    kept = {
        name: Member(trained[name].network, trained[name].fitted.calibrated, part.share)
        for name, part in fitted.parts.items()
    }
    blend = Blend(kept, setup.data.kind.activation).eval()
    return teacher_of(setup, replace(next(iter(trained.values())), network=blend, fitted=fitted))


def _weighed(setup: TrainSetup, trained: Mapping[str, Trained]) -> Fitted:
    """Choose the members that are kept and their shares, and calibrate their mean."""
    data, first = setup.data, next(iter(trained))
    scores = {
        name: scores_of(setup, each, data.valid_view, data.valid) for name, each in trained.items()
    }
    log.debug({name: data.kind.figure(data.valid_score(each)) for name, each in scores.items()})
    shares = _shares(data, scores)
    earning = [name for name, share in shares.items() if name == first or share >= _LEAST_SHARE]
    shares = _shares(data, {name: scores[name] for name in earning})
    mean = _mean(scores, shares)
    # A metric such as macro_f1 can favour a member whose likelihood is poor.
    best = max(scores, key=lambda name: data.valid_score(scores[name]))
    if data.valid_score(scores[best]) > data.valid_score(mean) + _CLEAR_LEAD:
        shares = {first: 1.0} if best == first else {first: _LEAST_SHARE, best: 1 - _LEAST_SHARE}
        mean = _mean(scores, shares)
    logits = to_logits(torch.from_numpy(mean).clamp(1e-6, 1 - 1e-6), data.kind.activation)
    parts = {
        name: Part(share, trained[name].settings, trained[name].fitted)
        for name, share in shares.items()
    }
    return replace(calibration(setup, logits, data.valid_score(mean)), parts=parts)


def _mean(scores: Mapping[str, Array], shares: Mapping[str, float]) -> Array:
    return np.asarray(np.sum([share * scores[name] for name, share in shares.items()], axis=0))


def _shares(data: TrainData, scores: Mapping[str, Array]) -> dict[str, float]:
    """Return the weight of each member, given their scores for the validation examples."""
    stacked = torch.from_numpy(np.stack(list(scores.values()), axis=2)).double()
    wanted, activation = torch.from_numpy(data.targets(data.valid)).double(), data.kind.activation

    def loss(logs: Array) -> tuple[float, Array]:
        given = torch.tensor(logs, requires_grad=True)
        logits = to_logits((stacked @ given.softmax(0)).clamp(1e-6, 1 - 1e-6), activation)
        total = task_loss(logits, wanted, data.kind).sum()
        total = total - _EVENNESS * given.log_softmax(0).sum()
        return float(total.detach()), torch.autograd.grad(total, given)[0].numpy()

    found = minimize(loss, np.zeros(len(scores)), jac=True, method="L-BFGS-B").x
    return dict(zip(scores, softmax(found).tolist(), strict=True))

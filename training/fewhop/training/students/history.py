"""The history student: one small MLP on summaries of a row's past."""

import logging
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fewhop.core.encoders.temporal.history import HistoryEncoder
from fewhop.core.jit import Array
from fewhop.training.data.example_times import time_unit
from fewhop.training.engine import distributed
from fewhop.training.engine.loop import Schedule, adamw, fit_and_calibrate
from fewhop.training.engine.precompute import in_one_run, precompute, scores_of
from fewhop.training.engine.targets import Targets, targets_of
from fewhop.training.engine.types import Teacher, Trained, TrainSetup
from fewhop.training.nn.layers import Bounded, Dropout, Embedder
from fewhop.training.nn.losses import cross_entropy

log = logging.getLogger(__name__)
_STEPS, _SPARSITY = 6, 0.25
"""Times the root of the number of examples, and over it."""
_SHARES = 0.7, 0.3, 0.0


class History(Embedder):
    """Inputs are centred but not scaled. Each is of order 1, and one that seldom varies should
    not be made as loud as the rest. Pooled inputs also reach the logits directly, since with few
    labels a linear model does best on them."""

    def __init__(self, sample: Array, prior: Array, pooled: int, settings: Any) -> None:
        super().__init__()
        hidden, self.dropout = settings.hidden, Dropout(settings.dropout)
        self.bounded = Bounded(sample)
        self.input_dropout = Dropout(settings.input_dropout)
        self.first = nn.Linear(sample.shape[1], hidden)
        self.second, self.head = nn.Linear(hidden, hidden), nn.Linear(hidden, len(prior))
        self.head.bias.data = torch.tensor(prior).clamp(min=1e-4).log()
        self.direct = nn.Parameter(torch.zeros(pooled, len(prior)))

    def embed(self, inputs: Mapping[str, Tensor]) -> Tensor:
        x = self.input_dropout(self.bounded(inputs["history"]))
        hidden: Tensor = self.second(self.dropout(self.first(x).relu())).relu()
        if pooled := len(self.direct):
            return torch.cat([hidden, x[:, :pooled] @ self.direct], 1)
        return hidden

    def classify(self, embedding: Tensor) -> Tensor:
        hidden = self.head.in_features
        if len(self.direct):
            return self._logits(embedding[:, :hidden]) + embedding[:, hidden:]
        return self._logits(embedding)

    def _logits(self, hidden: Tensor) -> Tensor:
        logits: Tensor = self.head(self.dropout(hidden))
        return logits


def train_history(setup: TrainSetup, teacher: Teacher) -> Trained:
    """Most summaries say nothing about any one task. A group lasso on the first layer (Yuan and
    Lin, 2006) lets it pass them over, which keeps what it learns true of later periods too."""
    data, given, rows = setup.data, setup.settings.history, setup.data.distil
    encoder = HistoryEncoder.fitted(time_unit(data), data.view, setup.scaling)
    x, valid = (
        precompute(setup, in_one_run(setup, encoder, view), each)["history"]
        for view, each in ((data.view, rows), (data.valid_view, data.valid))
    )
    sample, prior = x[:: len(x) // 20_000 + 1], data.wanted(data.train).mean(0)
    # A flag that is seldom set needs a large weight to say anything, and so pays less for it.
    prices = torch.from_numpy(np.minimum(3 * sample.std(0), 1)).to(setup.device)
    evenly = np.ones(len(rows))
    if data.kind.balances_classes:
        evenly += data.wanted(rows) @ (1 / (len(prior) * prior + 1e-9) - 1)
        prior = np.full_like(prior, 1 / len(prior))
    size = given.batch_size or min(len(rows), 256)
    steps = math.ceil(
        given.epochs * len(rows) / size if given.epochs else _STEPS * len(rows) ** 0.5
    )

    def inputs(values: Array) -> Mapping[str, Tensor]:
        return {"history": torch.from_numpy(np.array(values)).to(setup.device)}

    def fit(chosen: Any, targets: Targets) -> Trained:
        torch.manual_seed(setup.settings.seed)
        network = History(sample, prior, encoder.pooled, chosen).to(setup.device)
        share = chosen.teacher_share
        # Each row is drawn as often as it weighs, so that a few labels fill their part of a batch.
        weights = (1 - share) * targets.label_weights + share
        chances = weights.cpu().numpy() * evenly

        def losses(random: np.random.Generator) -> Iterator[Tensor]:
            for drawn in random.choice(len(rows), (steps, size), p=chances / chances.sum()):
                batch = distributed.share(drawn, 1)
                logits, wanted = network(inputs(x[batch])), targets.of(batch)
                mixed = torch.lerp(wanted.labels, wanted.teacher, share / weights[batch, None])
                loss = cross_entropy(logits, mixed, wanted.activation).mean()
                yield loss + chosen.sparsity * network.first.weight.norm(dim=0) @ prices

        # One cycle, judged once: the best of many epochs on a few hundred examples is mostly luck.
        schedule = Schedule("history", 1, steps, 1, setup.settings.seed, None)
        fitted = fit_and_calibrate(
            setup, network, adamw(network, chosen), schedule, losses, lambda: network(inputs(valid))
        )
        return Trained(network, encoder, chosen, fitted=fitted)

    usual, taught = _SPARSITY / len(data.train) ** 0.5, teacher.scores(data.view, rows)
    sparsities = [usual, usual / 8] + [16 * usual] * bool(encoder.pooled)  # the last is linear
    sparsities = sparsities if given.sparsity is None else [given.sparsity]
    alone = given.model_copy(update={"teacher_share": 0.0})
    targets = targets_of(setup, taught, rows)
    tutor = _best(fit(alone.filled(sparsity=each), targets) for each in sparsities)
    # Two models err in different ways, so their mean teaches better than the teacher does.
    targets = targets_of(setup, (taught + scores_of(setup, tutor, data.view, rows)) / 2, rows)
    shares = _SHARES if given.teacher_share is None else [given.teacher_share]
    trials = (tutor.settings.model_copy(update={"teacher_share": share}) for share in shares)
    best = _best(fit(each, targets) if vars(each)["teacher_share"] else tutor for each in trials)
    share = vars(best.settings)["teacher_share"]
    log.info(f"history: {share:.0%} of what it learns is from the teacher")
    return best


def _best(trials: Iterable[Trained]) -> Trained:
    return max(trials, key=lambda each: each.fitted.valid_score)

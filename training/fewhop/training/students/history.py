"""The history student: one small MLP on summaries of a row's past."""

import logging
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fewhop.core.encoders.history import HistoryEncoder
from fewhop.core.jit import Array
from fewhop.training.data.linked.examples import time_unit
from fewhop.training.engine import distributed
from fewhop.training.engine.loop import Schedule, adamw, fit_and_calibrate
from fewhop.training.engine.precompute import in_one_run, precompute
from fewhop.training.engine.targets import targets_of
from fewhop.training.engine.tuning import MARGIN
from fewhop.training.engine.types import Teacher, Trained, TrainSetup
from fewhop.training.nn.layers import Dropout, Embedder
from fewhop.training.nn.losses import cross_entropy, divergence

log = logging.getLogger(__name__)
_STEPS, _SPARSITY = 6, 0.25
"""Times the root of the number of examples, and over it."""


class History(Embedder):
    """Inputs are centred but not scaled. Each is of order 1, and one that seldom varies should
    not be made as loud as the rest."""

    centre: Tensor

    def __init__(self, centre: Array, prior: Array, settings: Any) -> None:
        super().__init__()
        hidden, self.dropout = settings.hidden, Dropout(settings.dropout)
        self.register_buffer("centre", torch.tensor(centre))
        self.input_dropout, self.first = (
            Dropout(settings.input_dropout),
            nn.Linear(len(centre), hidden),
        )
        self.second, self.head = nn.Linear(hidden, hidden), nn.Linear(hidden, len(prior))
        self.head.bias.data = torch.tensor(prior).clamp(min=1e-4).log()

    def embed(self, inputs: Mapping[str, Tensor]) -> Tensor:
        x = self.first(self.input_dropout(inputs["history"] - self.centre)).relu()
        embedding: Tensor = self.second(self.dropout(x)).relu()
        return embedding

    def classify(self, embedding: Tensor) -> Tensor:
        logits: Tensor = self.head(self.dropout(embedding))
        return logits


def train_history(setup: TrainSetup, teacher: Teacher) -> Trained:
    """Most summaries say nothing about any one task. A group lasso on the first layer (Yuan and
    Lin, 2006) lets it pass them over, which keeps what it learns true of later periods too."""
    task, given, rows = setup.task, setup.settings.history, setup.task.distil
    assert task.view.tables
    encoder = HistoryEncoder.fitted(time_unit(task), task.view.tables, setup.scaling)
    x, valid = (
        precompute(setup, in_one_run(setup, encoder, view), each)["history"]
        for view, each in ((task.view, rows), (task.valid_view, task.valid))
    )
    targets = targets_of(setup, teacher.scores(task.view, rows), rows)
    centre, prior = x[:: len(x) // 20_000 + 1].mean(0), task.wanted(task.train).mean(0)
    size = given.batch_size or min(len(rows), 256)
    steps = math.ceil(
        given.epochs * len(rows) / size if given.epochs else _STEPS * len(rows) ** 0.5
    )

    def inputs(values: Array) -> Mapping[str, Tensor]:
        return {"history": torch.from_numpy(np.array(values)).to(setup.device)}

    def fit(chosen: Any) -> Trained:
        torch.manual_seed(setup.settings.seed)
        network, share = History(centre, prior, chosen).to(setup.device), chosen.teacher_share

        def losses(random: np.random.Generator) -> Iterator[Tensor]:
            for drawn in random.integers(len(rows), size=(steps, size)):
                logits, wanted = (
                    network(inputs(x[batch := distributed.share(drawn, 1)])),
                    targets.of(batch),
                )
                loss = (
                    (1 - share)
                    * cross_entropy(logits, wanted.labels, wanted.multilabel)
                    * wanted.label_weights
                )
                loss = loss + share * divergence(logits, wanted.teacher, wanted.multilabel)
                yield loss.mean() + chosen.sparsity * network.first.weight.norm(dim=0).sum()

        # One cycle, judged once: the best of many epochs on a few hundred examples is mostly luck.
        schedule = Schedule("history", 1, steps, 1, setup.settings.seed, None)
        fitted = fit_and_calibrate(
            setup, network, adamw(network, chosen), schedule, losses, lambda: network(inputs(valid))
        )
        return Trained(network, encoder, chosen, fitted=fitted)

    usual = _SPARSITY / len(task.train) ** 0.5
    choices = {"sparsity": (usual, usual / 10), "teacher_share": (0.25, 0.0, 0.6)}
    best = fit(given.filled(**{name: values[0] for name, values in choices.items()}))
    for name, values in choices.items():
        for value in values[1:] if getattr(given, name) is None else ():
            other = fit(best.settings.model_copy(update={name: value}))
            best = other if other.fitted.valid_score > best.fitted.valid_score + MARGIN else best
    log.info(
        "history: %.0f%% of what it learns is from the teacher",
        100 * vars(best.settings)["teacher_share"],
    )
    return best

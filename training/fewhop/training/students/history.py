"""The history student: one small MLP on summaries of a row's past."""

import logging
import math
from collections.abc import Iterator, Mapping

import numpy as np
import torch
from torch import Tensor, nn

from fewhop.core.encoders.temporal.history import HistoryEncoder
from fewhop.core.graph.view import GraphView
from fewhop.core.jit import Array
from fewhop.training.data.time_unit import time_unit
from fewhop.training.engine import distributed
from fewhop.training.engine.loop import Schedule, adamw, fit_and_calibrate
from fewhop.training.engine.precompute import in_one_run, precompute
from fewhop.training.engine.targets import Targets, targets_of
from fewhop.training.engine.types import Teacher, Trained, TrainSetup
from fewhop.training.nn.layers import Bounded, Dropout, Embedder
from fewhop.training.nn.losses import cross_entropy
from fewhop.training.settings import HistorySettings, Section

log = logging.getLogger(__name__)
STEPS_PER_SQRT_N = 6
"""On n examples, a fit takes STEPS_PER_SQRT_N · √n steps."""
GROUP_LASSO = 0.25
"""With n labels, the usual weight of the penalty is GROUP_LASSO / √n."""
_TEACHER_SHARES = 0.7, 0.3, 0.0
_BATCH_SIZE, _SAMPLE = 256, 20_000


class ResolvedHistory(HistorySettings):
    """The settings of one fit of the history student."""

    sparsity: float
    teacher_share: float


class History(Embedder):
    """An MLP with two hidden layers, on the summaries that the history encoder gives.

    Inputs are centred but not scaled. Each is of order 1, and one that seldom varies should not be
    made as loud as the rest. Pooled inputs also reach the logits directly, since with few labels a
    linear model does best on them.
    """

    def __init__(self, sample: Array, prior: Array, pooled: int, settings: HistorySettings) -> None:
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
    """Distil the history student. Validation chooses how much it learns from the teacher."""
    data, given, fitter = setup.data, setup.settings.history, _Fitter(setup)
    targets = targets_of(
        setup, teacher.scores(data.view, data.distil_examples), data.distil_examples
    )
    tutor = teacher.served.fitted.parts.get("history") if teacher.served else None
    usual = ResolvedHistory(sparsity=GROUP_LASSO / len(data.train) ** 0.5, teacher_share=0)
    presets = tutor.settings if tutor else usual, usual
    students = {
        share: fitter.fit(
            ResolvedHistory.of(given, HistorySettings(teacher_share=share), *presets), targets
        )
        for share in (_TEACHER_SHARES if given.teacher_share is None else [given.teacher_share])
    }
    share = _best(students)
    log.info(f"history: {share:.0%} of what it learns is from the teacher")
    return students[share]


def train_history_tutor(setup: TrainSetup, chosen: Section | None = None) -> Trained:
    """Fit the same network on the labels alone, as a member of the teacher.

    Validation chooses its sparsity, unless a first fit has `chosen` that.
    """
    data, given, fitter = setup.data, chosen or setup.settings.history, _Fitter(setup)
    usual = GROUP_LASSO / len(data.train) ** 0.5
    sparsities = [usual, usual / 8]
    if fitter.encoder.pooled:
        sparsities.append(16 * usual)  # This leaves little but the linear part.
    targets = targets_of(setup, data.targets(data.distil_examples), data.distil_examples)
    alone = HistorySettings(teacher_share=0)
    trials = {
        ResolvedHistory.of(alone, given, HistorySettings(sparsity=each)) for each in sparsities
    }
    ordered = sorted(trials, key=lambda each: abs(each.sparsity - usual))
    tutors = {each.sparsity: fitter.fit(each, targets) for each in ordered}
    return tutors[_best(tutors)]


def _best(trials: Mapping[float, Trained]) -> float:
    """Return the setting whose model validates best. A tie goes to the first."""
    return max(trials, key=lambda setting: trials[setting].fitted.valid_score)


class _Fitter:
    """Encodes the examples once, and fits a network on them for each trial of the settings.

    Most summaries say nothing about any one task. A group lasso on the first layer (Yuan and Lin,
    2006) lets it pass them over, which keeps what it learns true of later periods too.
    """

    def __init__(self, setup: TrainSetup) -> None:
        data, self._setup = setup.data, setup
        self.encoder = HistoryEncoder.fitted(time_unit(data), data.view, setup.scaling)
        self._inputs = self._encoded(data.view, data.distil_examples)
        self._valid_inputs = self._encoded(data.valid_view, data.valid)
        self._sample = self._inputs[:: len(self._inputs) // _SAMPLE + 1]
        # A flag that is seldom set needs a large weight to say anything, and so pays less for it.
        self._penalty_weights = torch.from_numpy(np.minimum(3 * self._sample.std(0), 1)).to(
            setup.device
        )
        self._prior = data.targets(data.train).mean(0)
        self._class_weights = np.ones(len(data.distil_examples))
        if data.kind.balances_classes:
            classes = len(self._prior)
            boosts = 1 / (classes * self._prior + 1e-9) - 1
            self._class_weights += data.targets(data.distil_examples) @ boosts
            self._prior = np.full_like(self._prior, 1 / classes)

    def fit(self, chosen: ResolvedHistory, targets: Targets) -> Trained:
        setup, count, share = self._setup, len(self._inputs), chosen.teacher_share
        torch.manual_seed(setup.settings.seed)
        network = History(self._sample, self._prior, self.encoder.pooled, chosen).to(setup.device)
        size = chosen.batch_size or min(count, _BATCH_SIZE)
        steps = math.ceil(
            chosen.epochs * count / size if chosen.epochs else STEPS_PER_SQRT_N * count**0.5
        )
        # Each example is drawn as often as it weighs, so a few labels fill their part of a batch.
        weights = (1 - share) * targets.label_weights + share
        chances = weights.cpu().numpy() * self._class_weights

        def logits_of(values: Array) -> Tensor:
            inputs = torch.from_numpy(np.array(values)).to(setup.device)
            logits: Tensor = network({"history": inputs})
            return logits

        def losses(random: np.random.Generator) -> Iterator[Tensor]:
            for drawn in random.choice(count, (steps, size), p=chances / chances.sum()):
                batch = distributed.share(drawn, 1)
                logits, wanted = logits_of(self._inputs[batch]), targets.of(batch)
                # The target is (1 - t)·label + t·teacher, where t is the teacher's part of the
                # example's weight. So an example that has no label follows the teacher alone.
                teacher_part = share / weights[batch, None]
                mixed = torch.lerp(wanted.labels, wanted.teacher, teacher_part)
                loss = cross_entropy(logits, mixed, wanted.activation).mean()
                yield (
                    loss
                    + chosen.sparsity * network.first.weight.norm(dim=0) @ self._penalty_weights
                )

        # One cycle, judged once: the best of many epochs on a few hundred examples is mostly luck.
        schedule = Schedule(
            title="history",
            epochs=1,
            steps_per_epoch=steps,
            patience=1,
            seed=setup.settings.seed,
            checkpoint=None,
        )
        optimizer = adamw(network, chosen.learning_rate, chosen.weight_decay)
        fitted = fit_and_calibrate(
            setup, network, optimizer, schedule, losses, lambda: logits_of(self._valid_inputs)
        )
        return Trained(network, self.encoder, chosen, fitted=fitted)

    def _encoded(self, view: GraphView, examples: Array) -> Array:
        encode = in_one_run(self._setup, self.encoder, view)
        return precompute(self._setup, encode, examples)["history"]

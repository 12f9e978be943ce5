"""The training loop of teachers and students, with early stopping and checkpoints."""

import copy
import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from fewhop.core.errors import FewhopError, option
from fewhop.core.files import staged
from fewhop.core.jit import Array
from fewhop.training.engine import distributed
from fewhop.training.engine.calibration import calibration
from fewhop.training.engine.progress import progress
from fewhop.training.engine.types import Fitted, TrainSetup
from fewhop.training.nn.losses import to_scores

log = logging.getLogger(__name__)
SECONDS_BETWEEN_CHECKPOINTS = 5.0
Losses: TypeAlias = Callable[[np.random.Generator], Iterator[Tensor]]
"""This yields the loss of each step of one epoch, and draws its batches from the generator."""
_WARM_UP = 0.1
"""The learning rate climbs over this share of a run, and then falls along a cosine."""


@dataclass(frozen=True)
class Schedule:
    """How long one network is trained, and how the run is named, seeded and saved."""

    title: str
    epochs: int
    steps_per_epoch: int
    patience: int
    """Training stops after this many epochs without a better validation score."""
    seed: int
    checkpoint: Path | None
    before_epoch: Callable[[int], None] = lambda _: None
    stop: float = math.inf
    """Training ends after this epoch, with the learning rate on its course for all `epochs`."""
    checks: int | None = None
    """How many times a run validates and saves, if not after each epoch."""
    steady: bool = False
    """Whether the steps have only a few shapes. oneDNN takes milliseconds to prepare for each."""

    @property
    def epochs_between_checks(self) -> int:
        """There are enough checks within the patience for early stopping to be fair."""
        return max(min(self.epochs // (self.checks or self.epochs), self.patience // 8), 1)


class OutOfTime(Exception):
    """The deadline has passed."""


@dataclass
class _Progress:
    """How far a run has come. A checkpoint holds this, beside the network and the optimizer."""

    epoch: int = 0
    best_epoch: int = 0
    best_score: float = -math.inf
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    def is_finished(self, schedule: Schedule) -> bool:
        return self.epoch >= min(
            schedule.epochs, schedule.stop, self.best_epoch + schedule.patience
        )


def fit_and_calibrate(
    setup: TrainSetup,
    network: nn.Module,
    optimizer: torch.optim.Optimizer,
    schedule: Schedule,
    losses: Losses,
    valid: Callable[[], Tensor],
) -> Fitted:
    """Train a network by the task's metric, and then calibrate its confidence.

    `valid` gives its logits for the validation examples. A refit has none of those, so it trains
    for as many epochs as the first fit kept, and takes over that one's temperature.
    """
    data = setup.data

    def in_time(random: np.random.Generator) -> Iterator[Tensor]:
        for loss in losses(random):
            if setup.deadline < math.inf and clock() > setup.deadline:
                raise OutOfTime
            yield loss

    def validate() -> float:
        return data.valid_score(to_scores(valid(), data.kind.activation).cpu().numpy())

    if first := setup.first:
        schedule = replace(schedule, stop=first.epoch)
        fit(network, optimizer, schedule, in_time, lambda: first.valid_score)
        return replace(first, offsets=())  # It has now learnt the mix that those stood in for.
    valid_score, epoch = fit(network, optimizer, schedule, in_time, validate)

    @torch.no_grad()
    def calibrated() -> Fitted:
        return replace(calibration(setup, valid(), valid_score), epoch=epoch)

    return distributed.broadcast(calibrated)


def fit(
    network: nn.Module,
    optimizer: torch.optim.Optimizer,
    schedule: Schedule,
    losses: Losses,
    validate: Callable[[], float],
) -> tuple[float, int]:
    """Train `network`, leave it with its best weights, and return their validation score and epoch.

    Each epoch is seeded afresh, so a run that resumes from a checkpoint ends with the same weights,
    unless `losses` keeps a state of its own.
    """
    state = _resumed(schedule, network, optimizer)
    steps, saved_at, note = schedule.steps_per_epoch, time.monotonic(), ""
    all_steps, together = schedule.epochs * steps, distributed.together(network)
    with progress(schedule.title, all_steps, state.epoch * steps) as advance:
        while not state.is_finished(schedule):
            random = np.random.default_rng([schedule.seed, state.epoch])
            torch.manual_seed(int(random.integers(2**63)) + distributed.rank())
            schedule.before_epoch(state.epoch)
            network.train()
            with _bfloat16_products(schedule.steady):
                for step, loss in enumerate(together(losses(random)), state.epoch * steps):
                    _step(optimizer, loss, (step + 0.5) / all_steps, schedule.title)
                    advance(1, note)
            state.epoch += 1
            is_due = (schedule.epochs - state.epoch) % schedule.epochs_between_checks == 0
            if not (is_due or state.is_finished(schedule)):
                continue

            network.eval()
            with torch.no_grad(), _bfloat16_products(schedule.steady):
                score = distributed.broadcast(validate)
            if score >= state.best_score:
                state.best_epoch, state.best_score = state.epoch, score
                state.best_weights = copy.deepcopy(network.state_dict())
            note = f"epoch {state.epoch}, validation {score:.1%}"
            is_stale = time.monotonic() - saved_at >= SECONDS_BETWEEN_CHECKPOINTS
            if is_stale or state.is_finished(schedule):
                _save(schedule.checkpoint, state, network, optimizer)
                saved_at = time.monotonic()
    network.load_state_dict(state.best_weights)
    network.eval()
    return float(state.best_score), state.best_epoch


def adamw(network: nn.Module, learning_rate: float, weight_decay: float) -> torch.optim.Optimizer:
    """Return the optimizer that students are trained with."""
    return torch.optim.AdamW(
        network.parameters(), learning_rate, weight_decay=weight_decay, fused=True
    )


def batches(rows: Array, steps: int, random: np.random.Generator) -> list[Array]:
    """Return this process's share of `rows`, shuffled into `steps` batches of nearly one size."""
    return np.array_split(distributed.share(random.permutation(rows), steps), steps)


def clock() -> float:
    """Return monotonic seconds, which are the same for all processes."""
    return distributed.broadcast(time.monotonic)


@contextmanager
def _bfloat16_products(wanted: bool) -> Iterator[None]:
    """Let oneDNN multiply matrices in bfloat16, which takes half the time on recent processors.

    Weights stay float32, and so does all that is reported.
    """
    products: Any = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    before, products.fp32_precision = products.fp32_precision, "bf16" if wanted else "ieee"
    try:
        yield
    finally:
        products.fp32_precision = before


def _save(
    checkpoint: Path | None, state: _Progress, network: nn.Module, optimizer: torch.optim.Optimizer
) -> None:
    if checkpoint and distributed.rank() == 0:
        weights = {"network": network.state_dict(), "optimizer": optimizer.state_dict()}
        with staged(checkpoint) as draft:
            torch.save({"progress": vars(state), **weights}, draft)


def _resumed(schedule: Schedule, network: nn.Module, optimizer: torch.optim.Optimizer) -> _Progress:
    """Load the checkpoint into the network and the optimizer if there is one, or start afresh."""
    saved = distributed.broadcast(lambda: _read_checkpoint(schedule.checkpoint, network))
    if saved is None:
        return _Progress()
    network.load_state_dict(saved["network"])
    optimizer.load_state_dict(saved["optimizer"])
    state = _Progress(**saved["progress"])
    log.info("%s: resuming after epoch %d", schedule.title, state.epoch)
    return state


def _read_checkpoint(checkpoint: Path | None, network: nn.Module) -> dict[str, Any] | None:
    """Return None if there is none, or if a build with other defaults left it."""
    if not (checkpoint and checkpoint.exists()):
        return None
    saved: dict[str, Any] = torch.load(checkpoint, map_location="cpu", weights_only=True)

    def shapes(weights: dict[str, Tensor]) -> dict[str, torch.Size]:
        return {name: values.shape for name, values in weights.items()}

    fits = "progress" in saved and shapes(saved["network"]) == shapes(network.state_dict())
    return saved if fits else None


def _step(optimizer: torch.optim.Optimizer, loss: Tensor, done: float, title: str) -> None:
    """Take one step, at the learning rate for a run of which the share `done` is over."""
    if not distributed.for_all(bool(loss.isfinite())):
        raise FewhopError(
            f"{title}: the loss is not finite. Lower the learning rate in {option('config')}."
        )
    if done < _WARM_UP:
        factor = done / _WARM_UP
    else:
        factor = (1 + math.cos(math.pi * (done - _WARM_UP) / (1 - _WARM_UP))) / 2
    for group in optimizer.param_groups:
        group["lr"] = optimizer.defaults["lr"] * factor
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

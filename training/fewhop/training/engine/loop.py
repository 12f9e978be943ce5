"""The training loop of teachers and students, with early stopping and checkpoints."""

import copy
import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fewhop.core.errors import FewhopError
from fewhop.core.files import staged
from fewhop.core.jit import Array
from fewhop.training.engine import distributed
from fewhop.training.engine.calibration import fit_offsets, fit_temperature
from fewhop.training.engine.progress import progress
from fewhop.training.engine.types import Fitted, TrainSetup
from fewhop.training.nn.losses import to_scores
from fewhop.training.settings import StudentSettings

log = logging.getLogger(__name__)
SECONDS_BETWEEN_CHECKPOINTS = 5.0


@dataclass(frozen=True)
class Schedule:
    title: str
    epochs: int
    steps_per_epoch: int
    patience: int
    """Stop after this many epochs without a better validation score."""
    seed: int
    checkpoint: Path | None
    before_epoch: Callable[[int], None] = lambda _: None
    stop: float = math.inf
    """End after this epoch, with the learning rate on its course for all `epochs`."""
    checks: int | None = None
    """How often a run validates and saves, if not after each epoch."""
    steady: bool = False
    """Whether the steps have only a few shapes. oneDNN takes milliseconds to prepare for each."""


class OutOfTime(Exception):
    """The deadline has passed."""


def fit_and_calibrate(
    setup: TrainSetup,
    network: nn.Module,
    optimizer: torch.optim.Optimizer,
    schedule: Schedule,
    losses: Callable[[np.random.Generator], Iterator[Tensor]],
    valid: Callable[[], Tensor],
) -> Fitted:
    """`fit` by the task's metric. `valid` gives the logits of the validation nodes."""
    activation = setup.data.kind.activation

    def in_time(random: np.random.Generator) -> Iterator[Tensor]:
        for loss in losses(random):
            if setup.deadline < math.inf and clock() > setup.deadline:
                raise OutOfTime
            yield loss

    def validate() -> float:
        return setup.data.valid_score(to_scores(valid(), activation).cpu().numpy())

    if first := setup.first:
        schedule = replace(schedule, stop=first.epoch)
        fit(network, optimizer, schedule, in_time, lambda: first.valid_score)
        return replace(first, offsets=())  # it has now learnt the mix that those stood in for
    valid_score, epoch = fit(network, optimizer, schedule, in_time, validate)

    @torch.no_grad()
    def calibrated() -> Fitted:
        temperature = fit_temperature(setup.data, logits := valid())
        wanted = setup.settings.class_offsets
        offsets = fit_offsets(setup.data, logits / temperature) if wanted else ()
        return Fitted(valid_score, temperature, epoch, offsets)

    return distributed.broadcast(calibrated)


def fit(
    network: nn.Module,
    optimizer: torch.optim.Optimizer,
    schedule: Schedule,
    losses: Callable[[np.random.Generator], Iterator[Tensor]],
    validate: Callable[[], float],
) -> tuple[float, int]:
    """Train `network`, leave it with its best weights, and return their validation score and epoch.

    `losses` yields the loss of each step of one epoch. Each epoch is seeded afresh, so a run that
    resumes from a checkpoint ends with the same weights, unless `losses` keeps a state of its own.
    """
    state: dict[str, Any] = {"epoch": 0, "best_epoch": 0, "best_score": -math.inf, "best": None}
    if found := distributed.broadcast(lambda: _saved(schedule.checkpoint, network)):
        state = found
        network.load_state_dict(state["network"])
        optimizer.load_state_dict(state["optimizer"])
        log.info("%s: resuming after epoch %d", schedule.title, state["epoch"])

    def finished() -> bool:
        last = min(schedule.epochs, schedule.stop, state["best_epoch"] + schedule.patience)
        return bool(state["epoch"] >= last)

    steps, saved, note = schedule.steps_per_epoch, time.monotonic(), ""
    every = max(
        min(schedule.epochs // (schedule.checks or schedule.epochs), schedule.patience // 8), 1
    )
    together = distributed.together(network)
    with progress(schedule.title, schedule.epochs * steps, state["epoch"] * steps) as advance:
        while not finished():
            random = np.random.default_rng([schedule.seed, state["epoch"]])
            torch.manual_seed(int(random.integers(2**63)) + distributed.rank())
            schedule.before_epoch(state["epoch"])
            network.train()
            with _short_products(schedule.steady):
                for step, loss in enumerate(together(losses(random)), state["epoch"] * steps):
                    done = (step + 0.5) / (schedule.epochs * steps)
                    _step(optimizer, loss, done, schedule.title)
                    advance(1, note)
            state["epoch"] += 1
            if (schedule.epochs - state["epoch"]) % every and not finished():
                continue
            network.eval()
            with torch.no_grad(), _short_products(schedule.steady):
                score = distributed.broadcast(validate)
            if score >= state["best_score"]:
                best = copy.deepcopy(network.state_dict())
                state |= {"best_epoch": state["epoch"], "best_score": score, "best": best}
            note = f"epoch {state['epoch']}, validation {score:.1%}"
            due = finished() or time.monotonic() - saved >= SECONDS_BETWEEN_CHECKPOINTS
            if schedule.checkpoint and due and distributed.rank() == 0:
                state |= {"network": network.state_dict(), "optimizer": optimizer.state_dict()}
                with staged(schedule.checkpoint) as draft:
                    torch.save(state, draft)
                saved = time.monotonic()
    network.load_state_dict(state["best"])
    network.eval()
    return float(state["best_score"]), state["best_epoch"]


def adamw(network: nn.Module, settings: StudentSettings) -> torch.optim.Optimizer:
    assert settings.weight_decay is not None
    return torch.optim.AdamW(
        network.parameters(), settings.learning_rate, weight_decay=settings.weight_decay, fused=True
    )


def batches(rows: Array, steps: int, random: np.random.Generator) -> list[Array]:
    """This process's share of `rows`, shuffled into `steps` batches of nearly one size."""
    return np.array_split(distributed.share(random.permutation(rows), steps), steps)


def clock() -> float:
    """Monotonic seconds, which are the same for all processes."""
    return distributed.broadcast(time.monotonic)


@contextmanager
def _short_products(wanted: bool) -> Iterator[None]:
    """Lets oneDNN multiply matrices, in bfloat16 if that is quicker, which takes half the time on
    recent processors. Weights stay float32, and so does all that is reported."""
    products: Any = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    before, products.fp32_precision = products.fp32_precision, "bf16" if wanted else "ieee"
    try:
        yield
    finally:
        products.fp32_precision = before


def _saved(checkpoint: Path | None, network: nn.Module) -> Any:
    """Not one that a build with other defaults left."""
    if not (checkpoint and checkpoint.exists()):
        return None
    state = torch.load(checkpoint, map_location="cpu", weights_only=True)
    saved, wanted = (
        {k: v.shape for k, v in d.items()} for d in (state["network"], network.state_dict())
    )
    return state if saved == wanted else None


def _step(optimizer: torch.optim.Optimizer, loss: Tensor, done: float, title: str) -> None:
    if not distributed.for_all(bool(loss.isfinite())):
        raise FewhopError(f"{title}: the loss is not finite. Lower the learning rate in --config.")
    # One cycle: the rate climbs over the first tenth of the run, then falls along a cosine.
    factor = done / 0.1 if done < 0.1 else (1 + math.cos(math.pi * (done - 0.1) / 0.9)) / 2
    for group in optimizer.param_groups:
        group["lr"] = optimizer.defaults["lr"] * factor
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

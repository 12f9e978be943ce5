"""MLPs whose logits are mixed by attention, as in GENN, and how such a network is distilled."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from fewhop.core.encoders.base import Encoder
from fewhop.core.jit import Array
from fewhop.training.loop import Schedule, adamw, batches, fit_and_calibrate
from fewhop.training.losses import cross_entropy, divergence
from fewhop.training.networks import Job, Trained
from fewhop.training.settings import BranchSettings
from fewhop.training.targets import Targets

Batches: TypeAlias = Callable[[list[Array], np.random.Generator], Iterator[Mapping[str, Tensor]]]
"""The inputs for each of one epoch's batches, which hold positions among the distilled nodes."""


class Branches(nn.Module, ABC):
    """Each branch's logits y get the weight qᵀ·tanh(W·y + b), and a softmax over those mixes them.

    A node with no edges is left to the branch `features`, since the others have nothing to read.
    """

    shut: Tensor

    def __init__(self, names: tuple[str, ...], classes: int) -> None:
        super().__init__()
        self.names = names
        self.attention = nn.Sequential(
            nn.Linear(classes, 32), nn.Tanh(), nn.Linear(32, 1, bias=False)
        )
        shut = torch.tensor([[-1e4 * (name != "features")] for name in names])
        self.register_buffer("shut", shut, persistent=False)

    @abstractmethod
    def branches(self, inputs: Mapping[str, Tensor]) -> Tensor:
        """The logits of each, [nodes, branches, classes]."""

    @abstractmethod
    def alone(self, inputs: Mapping[str, Tensor]) -> Tensor:
        """A mask [nodes, 1] of those with no edges."""

    def mix(self, inputs: Mapping[str, Tensor], branches: Tensor) -> tuple[Tensor, Tensor]:
        """The logits, and the weights [nodes, branches]."""
        shares = (self.attention(branches) + self.alone(inputs)[:, None] * self.shut).softmax(1)
        return (shares * branches).sum(1), shares.squeeze(2)

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        return self.mix(inputs, self.branches(inputs))[0]


def branch_loss(
    network: Branches, inputs: Mapping[str, Tensor], targets: Targets, settings: BranchSettings
) -> Tensor:
    """λ₁·CE(mixed, label), plus λ·KL(teacher ‖ branch) for each branch, as in the GENN paper,
    plus `mixed_kl`·KL(teacher ‖ mixed)."""
    branches = network.branches(inputs)
    mixed = network.mix(inputs, branches)[0]
    entropy = cross_entropy(mixed, targets.labels, targets.multilabel) * targets.label_weights
    weights = dict(zip(("topology", "features", "context"), settings.lambdas[1:], strict=False))
    gaps = settings.mixed_kl * divergence(mixed, targets.teacher, targets.multilabel)
    for name, logits in zip(network.names, branches.unbind(1), strict=True):
        gaps = gaps + weights[name] * divergence(logits, targets.teacher, targets.multilabel)
    return (settings.lambdas[0] * entropy + gaps * targets.teacher_weights).mean()


@dataclass(frozen=True)
class Lessons:
    """Everything that stays the same from one trial of the settings to the next."""

    job: Job
    encoder: Encoder
    targets: Targets
    inputs: Batches
    valid: Callable[[Branches], Tensor]
    """The logits of the validation nodes."""

    def teach(
        self,
        build: Callable[[], Branches],
        settings: BranchSettings,
        title: str,
        checkpoint: Path | None,
    ) -> Trained:
        job, count = self.job, len(self.targets.labels)
        torch.manual_seed(job.settings.seed)
        network = build().to(job.device)
        steps = max(count // (settings.batch_size or count), 1)

        def losses(random: np.random.Generator) -> Iterator[Tensor]:
            parts = batches(np.arange(count), steps, random)
            for batch, inputs in zip(parts, self.inputs(parts, random), strict=True):
                yield branch_loss(network, inputs, self.targets.of(batch), settings)

        optimizer = adamw(network, settings)
        assert settings.epochs
        plan = title, settings.epochs, steps, settings.patience, job.settings.seed, checkpoint
        fitted = fit_and_calibrate(
            job, network, optimizer, Schedule(*plan), losses, lambda: self.valid(network)
        )
        return Trained(network, self.encoder, settings, fitted=fitted)

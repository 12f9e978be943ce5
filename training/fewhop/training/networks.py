"""Parts that teachers and students share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from fewhop.core.encoders.base import Encoder, Inputs
from fewhop.core.encoders.features import Scaling
from fewhop.core.files import sha256
from fewhop.core.graph.view import View
from fewhop.core.jit import Array
from fewhop.training.protocols import Task
from fewhop.training.settings import Section, Settings

_SIGNATURE_VALUES = 1 << 25


@dataclass(frozen=True)
class Job:
    """What the training of any one model starts from."""

    task: Task
    scaling: Scaling
    settings: Settings
    device: torch.device
    checkpoints: Path
    deadline: float = math.inf
    """By the monotonic clock. A model that is not trained by then raises OutOfTime."""

    def within(self, trial: str) -> "Job":
        """The same, with checkpoints apart from those of any other trial."""
        place = self.checkpoints / sha256(trial.encode())[:12]
        place.mkdir(exist_ok=True)
        return replace(self, checkpoints=place)


@dataclass(frozen=True)
class Fitted:
    merit: float = 0.0
    """The metric on the validation nodes."""
    temperature: float = 1.0
    """What the logits are divided by, so that confidence matches accuracy on those nodes."""


@dataclass(frozen=True)
class Trained:
    network: nn.Module
    """Takes the encoder's inputs as one mapping of tensors, and gives logits."""
    encoder: Encoder
    settings: Section
    layers: int | None = None
    """Of message passing, where the network is a GNN."""
    unbounded: Callable[[View, Array], Array] | None = None
    """Its scores if it read every neighbour, where its encoder keeps to a budget."""
    traceable: bool = True
    fitted: Fitted = Fitted()


@dataclass(frozen=True)
class Teacher:
    """What students learn from."""

    scores: Callable[[View, Array], Array]
    """For some rows of a view, as [rows, classes], with NaN where it has none."""
    depth: int
    served: Trained | None
    own: bool
    """Whether it was trained here, and so is known not to have seen the hidden nodes."""
    embeddings: Callable[[View, Array], Array] | None = None
    polynomial: Array | None = None
    """Its coefficients in the normalised adjacency, if it is a filter."""
    tutors: list[Array] = field(default_factory=list)
    """The scores of those that it has taught, which a search then need not train again."""

    def remembering(self, view: View, rows: Array) -> "Teacher":
        """The same, with its scores for these very objects worked out once."""
        known = self.scores(view, rows)
        return replace(
            self, scores=lambda v, r: known if v is view and r is rows else self.scores(v, r)
        )


class Embedder(nn.Module, ABC):
    """A network whose logits come from an embedding of each seed."""

    @abstractmethod
    def embed(self, inputs: Mapping[str, Tensor]) -> Tensor: ...

    @abstractmethod
    def classify(self, embedding: Tensor) -> Tensor: ...

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        return self.classify(self.embed(inputs))


def or_lone(logits: Tensor, linked: Tensor, lone: Callable[[], Tensor]) -> Tensor:
    """`lone()` where `linked` is 0. ONNX Runtime calls it only if there is such a node."""

    def mended() -> Tensor:
        return torch.where(linked == 0, lone(), logits)

    if not torch.compiler.is_exporting():
        return mended()
    linked = linked.clone()  # cond takes no two views of one input
    either: Tensor = torch.cond(linked.min().bool(), lambda: logits.clone(), mended)
    return either


def signature_for(job: Job) -> int:
    """Where all nodes have the same inputs, a mean over neighbours tells none from another, and a
    GNN reads this many signs of their ids instead. Otherwise 0."""
    task = job.task
    if np.ptp(job.scaling.apply(task.view, task.train), axis=0).any():
        return 0
    return min(max(_SIGNATURE_VALUES // len(task.seen), 256), 2_048)


def tensors(inputs: Inputs, device: torch.device) -> Mapping[str, Tensor]:
    return {name: torch.from_numpy(array).to(device) for name, array in inputs.items()}


class Dropout(nn.Module):
    """Dropout at a multiple of 1/256. It draws a byte for each element where torch's draws a
    float, which on a CPU costs more than the layer before it."""

    def __init__(self, share: float) -> None:
        super().__init__()
        self.dropped = min(round(share * 256), 255)

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or self.dropped == 0:
            return x
        words = torch.empty(-(-x.numel() // 8), dtype=torch.int64, device=x.device)
        draws = words.random_(-(2**63), None).view(torch.uint8)[: x.numel()].view(x.shape)
        return x * (draws >= self.dropped).view(torch.uint8).to(x.dtype).mul_(
            256 / (256 - self.dropped)
        )


def mlp(widths: list[int], dropout: float) -> nn.Sequential:
    """Linear layers with BatchNorm, ReLU and dropout between them. Export folds the norms away."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths[:-1]):
        layers += [nn.Linear(inputs, outputs), nn.BatchNorm1d(outputs), nn.ReLU(), Dropout(dropout)]
    return nn.Sequential(*layers, nn.Linear(widths[-2], widths[-1]))

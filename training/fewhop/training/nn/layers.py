"""Parts that teachers and students share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from itertools import pairwise

import torch
from torch import Tensor, nn

from fewhop.core.encoders.base import Inputs
from fewhop.core.jit import Array

TEXT_DROPOUT = 0.4
"""On the inputs, where some are of a text. A network would soon know each node by its own."""


class Embedder(nn.Module, ABC):
    """A network whose logits come from an embedding of each seed."""

    @abstractmethod
    def embed(self, inputs: Mapping[str, Tensor]) -> Tensor: ...

    @abstractmethod
    def classify(self, embedding: Tensor) -> Tensor: ...

    def logits(self, inputs: Mapping[str, Tensor], embedding: Tensor) -> Tensor:
        """Override this and not `forward`, which an export does not call."""
        return self.classify(embedding)

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        return self.logits(inputs, self.embed(inputs))


def or_lone(logits: Tensor, linked: Tensor, lone: Callable[[], Tensor]) -> Tensor:
    """`lone()` where `linked` is 0. ONNX Runtime calls it only if there is such a node."""

    def mended() -> Tensor:
        return torch.where(linked == 0, lone(), logits)

    if not torch.compiler.is_exporting():
        return mended()
    linked = linked.clone()  # cond takes no two views of one input
    either: Tensor = torch.cond(linked.min().bool(), lambda: logits.clone(), mended)
    return either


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


class Mlp(nn.Sequential):
    """Its last layer is linear, and reads its last hidden one."""


def mlp(widths: list[int], dropout: float) -> Mlp:
    """Linear layers with BatchNorm, ReLU and dropout between them. Export folds the norms away."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths[:-1]):
        layers += [nn.Linear(inputs, outputs), nn.BatchNorm1d(outputs), nn.ReLU(), Dropout(dropout)]
    return Mlp(*layers, nn.Linear(widths[-2], widths[-1]))


class Bounded(nn.Module):
    """Centres inputs, and keeps them within the range of a `sample` of those of training. Counts
    and amounts drift past that range as time goes on, and there a network has only a guess."""

    centre: Tensor
    least: Tensor
    most: Tensor

    def __init__(self, sample: Array) -> None:
        super().__init__()
        self.register_buffer("centre", torch.tensor(sample.mean(0)))
        self.register_buffer("least", torch.tensor(sample.min(0, initial=0)))
        self.register_buffer("most", torch.tensor(sample.max(0, initial=1)))

    def forward(self, x: Tensor) -> Tensor:
        return x.maximum(self.least).minimum(self.most) - self.centre

"""Students that are MLPs, whose logits may be mixed by attention as in GENN, and their loss."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from fewhop.training.losses import cross_entropy, divergence
from fewhop.training.networks import or_lone
from fewhop.training.settings import BranchSettings
from fewhop.training.targets import Targets


class Mlps(nn.Module, ABC):
    def __init__(self) -> None:
        super().__init__()
        self.lone: nn.Module | None = None
        """If there is one, it answers for the nodes that have no edges."""

    @abstractmethod
    def own(self, inputs: Mapping[str, Tensor]) -> Tensor:
        """Each node's own features."""

    @abstractmethod
    def linked(self, inputs: Mapping[str, Tensor]) -> Tensor:
        """As [nodes, 1], 0 for those with no edges, and above 0 for the rest."""

    def or_lone(self, inputs: Mapping[str, Tensor], logits: Tensor) -> Tensor:
        if (lone := self.lone) is None:
            return logits
        return or_lone(logits, self.linked(inputs), lambda: lone(self.own(inputs)))

    def parts(self, inputs: Mapping[str, Tensor]) -> tuple[Tensor, dict[str, Tensor]]:
        """The logits, and those of each branch."""
        return self(inputs), {}


class Branches(Mlps):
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

    def mix(self, inputs: Mapping[str, Tensor], branches: Tensor) -> tuple[Tensor, Tensor]:
        """The logits, and the weights [nodes, branches]."""
        alone = self.linked(inputs)[:, None] == 0
        shares = (self.attention(branches) + alone * self.shut).softmax(1)
        return self.or_lone(inputs, (shares * branches).sum(1)), shares.squeeze(2)

    def parts(self, inputs: Mapping[str, Tensor]) -> tuple[Tensor, dict[str, Tensor]]:
        branches = self.branches(inputs)
        return self.mix(inputs, branches)[0], dict(zip(self.names, branches.unbind(1), strict=True))

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        return self.mix(inputs, self.branches(inputs))[0]


def branch_loss(
    network: Mlps, inputs: Mapping[str, Tensor], targets: Targets, settings: BranchSettings
) -> Tensor:
    """λ₁·CE(mixed, label), plus λ·KL(teacher ‖ branch) for each branch, as in the GENN paper,
    plus `mixed_kl`·KL(teacher ‖ mixed)."""
    mixed, branches = network.parts(inputs)
    entropy = cross_entropy(mixed, targets.labels, targets.multilabel) * targets.label_weights
    weights = dict(zip(("topology", "features", "context"), settings.lambdas[1:], strict=False))
    gaps = settings.mixed_kl * divergence(mixed, targets.teacher, targets.multilabel)
    for name, logits in branches.items():
        gaps = gaps + weights[name] * divergence(logits, targets.teacher, targets.multilabel)
    return (settings.lambdas[0] * entropy + gaps * targets.teacher_weights).mean()

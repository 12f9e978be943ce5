"""Students that are MLPs, whose logits may be mixed by attention as in GENN."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn

from fewhop.training.nn.layers import Mlp, or_lone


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

    @contextmanager
    def recording(self) -> Iterator[list[Tensor]]:
        """Yields a list that gets the last hidden layer of each MLP that runs, but for `lone`."""
        hidden: list[Tensor] = []
        with ExitStack() as hooks:
            for module in self.modules():
                if isinstance(module, Mlp) and module is not self.lone:
                    hook = module[-1].register_forward_pre_hook(lambda _, x: hidden.append(x[0]))
                    hooks.callback(hook.remove)
            yield hidden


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

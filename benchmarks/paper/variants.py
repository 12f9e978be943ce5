"""GENN and its teacher, changed as the paper's comparisons change them."""

import copy
from collections.abc import Mapping
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch_geometric.nn import Linear

from fewhop.training.engine.types import Trained
from fewhop.training.nn.layers import mlp
from fewhop.training.students.genn import Genn


class _Branch(nn.Module):
    def __init__(self, network: nn.Module, index: int) -> None:
        super().__init__()
        self.network, self.index = network, index

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        return self.network.branches(inputs)[:, self.index]


def branch(trained: Trained, name: str) -> Trained:
    """One branch of a trained student, with no attention."""
    return replace(trained, network=_Branch(trained.network, trained.network.names.index(name)))


class Joined(Genn):
    """An MLP on both branches' logits, in place of the attention."""

    def __init__(self, inputs: int, classes: int, *rest: object) -> None:
        super().__init__(inputs, classes, *rest)
        self.fusion = mlp([2 * classes, 64, classes], 0)

    def mix(self, inputs: Mapping[str, Tensor], branches: Tensor) -> tuple[Tensor, Tensor]:
        return self.fusion(branches.flatten(1)), branches[:, :, 0] * 0


def quantised(trained: Trained) -> Trained:
    """QSAGE: each linear layer in INT8."""
    network = copy.deepcopy(trained.network)
    for parent in list(network.modules()):
        for name, layer in parent.named_children():
            if isinstance(layer, Linear):  # which torch's quantiser does not know
                plain = nn.Linear(layer.in_channels, layer.out_channels, layer.bias is not None)
                plain.load_state_dict(layer.state_dict())
                setattr(parent, name, plain)
    return replace(trained, network=torch.ao.quantization.quantize_dynamic(network, {nn.Linear}))


@torch.no_grad()
def pruned(trained: Trained) -> Trained:
    """PSAGE: the smaller half of each layer's weights is 0."""
    network = copy.deepcopy(trained.network)
    for weight in network.parameters():
        if weight.dim() == 2:
            weight[weight.abs() < weight.abs().median()] = 0
    return replace(trained, network=network)

"""Several networks that answer as one."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from torch import Tensor, nn

from fewhop.core.inference.tasks.base import Activation
from fewhop.training.nn.layers import Embedder
from fewhop.training.nn.losses import to_logits, to_scores

_SUREST = 1e-6


class Member(NamedTuple):
    """A network of a blend, with the calibration of its logits and its weight in the mean."""

    network: nn.Module
    calibrated: Callable[[Tensor], Tensor]
    share: float


class Blend(Embedder):
    """Its scores are a weighted mean of its members'. Its embedding is that of the first."""

    def __init__(self, members: Mapping[str, Member], activation: Activation) -> None:
        super().__init__()
        self.networks = nn.ModuleDict({name: each.network for name, each in members.items()})
        self._members, self._activation = list(members.values()), activation

    @property
    def _first(self) -> Embedder:
        network = next(iter(self.networks.values()))
        assert isinstance(network, Embedder)
        return network

    def embed(self, inputs: Mapping[str, Tensor]) -> Tensor:
        return self._first.embed(inputs)

    def classify(self, embedding: Tensor) -> Tensor:
        """Return the logits of the first member, which alone follow from the embedding."""
        return self._first.classify(embedding)

    def logits(self, inputs: Mapping[str, Tensor], embedding: Tensor) -> Tensor:
        _, *others = self.networks.values()
        each_logits = [self.classify(embedding), *(network(inputs) for network in others)]
        first, *rest = (
            member.share * to_scores(member.calibrated(logits), self._activation)
            for member, logits in zip(self._members, each_logits, strict=True)
        )
        return to_logits(sum(rest, first).clamp(_SUREST, 1 - _SUREST), self._activation)

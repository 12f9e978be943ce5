"""The encoder seam."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, TypeAlias

import numpy as np
from pydantic import BaseModel, ConfigDict

from fewhop.core.encoders.scaling import Scaling
from fewhop.core.graph.data import Seeds
from fewhop.core.graph.view import GraphView
from fewhop.core.jit import Array

Inputs: TypeAlias = dict[str, Array]


class EncoderSpec(BaseModel):
    """An encoder as a manifest names it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    version: int
    parameters: dict[str, Any]


class Encoder(BaseModel, ABC):
    """An encoder's fields are its parameters. It holds no state, and any thread may call it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: ClassVar[str]
    version: ClassVar[int]
    bounded: ClassVar[bool]
    """Whether one node costs about the same whatever surrounds it."""

    @abstractmethod
    def encode(self, view: GraphView, seeds: Seeds, scaling: Scaling) -> Iterator[Inputs]:
        """Yield the inputs for successive runs of `seeds`, which are distinct.

        A run is as long as suits one call of the network. How the seeds are cut into runs, and
        which others stand beside a seed, does not change what the network gives for it.
        """

    def joined(self, runs: Sequence[Inputs]) -> Inputs:
        """One run for the rows of several, in their order. Only for a bounded encoder."""
        return {name: np.concatenate([run[name] for run in runs]) for name in runs[0]}

    @property
    def walk(self) -> tuple[float, float]:
        """The α and ε of its push. For one that has none, a push that stands in to explain it."""
        return getattr(self, "alpha", 0.15), getattr(self, "epsilon", 1e-3)

    def spec(self) -> EncoderSpec:
        return EncoderSpec(name=self.name, version=self.version, parameters=self.model_dump())

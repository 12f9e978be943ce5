"""What every encoder is: a pure function from seeds in a view to a network's named inputs."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
from pydantic import BaseModel, ConfigDict

from fewhop.core.encoders.scaling import Scaling
from fewhop.core.graph.data import Seeds
from fewhop.core.graph.view import GraphView
from fewhop.core.jit import Array
from fewhop.core.schema.task import Split

Inputs: TypeAlias = dict[str, Array]
"""The arrays for one call of a network, by the names of its inputs."""


class Walk(NamedTuple):
    """The parameters of a personalized PageRank by forward push."""

    alpha: float
    """The probability that the walk returns to its seed at each step."""
    epsilon: float
    """The residual, for each edge of a node, below which the node is not pushed."""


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
    layout: ClassVar[type[GraphView]]
    """The kind of view that it reads. Given another, `encode` raises."""
    bounded: ClassVar[bool]
    """Whether one node costs about the same whatever surrounds it."""

    @abstractmethod
    def encode(self, view: GraphView, seeds: Seeds, scaling: Scaling) -> Iterator[Inputs]:
        """Yield the inputs for successive runs of `seeds`, which are distinct.

        A run is as long as suits one call of the network. How the seeds are cut into runs, and
        which others stand beside a seed, does not change what the network gives for it.
        """

    def prepare(self, view: GraphView, scaling: Scaling) -> int:
        """Build any indexes that it needs on a view, which `encode` would otherwise wait for.

        Returns the bytes that they take. Encoders that have the same features share them.
        """
        return 0

    def joined(self, runs: Sequence[Inputs]) -> Inputs:
        """Return one run for the seeds of several, in their order. The encoder must be bounded."""
        return {name: np.concatenate([run[name] for run in runs]) for name in runs[0]}

    @property
    def walk(self) -> Walk:
        """The push that it runs. For an encoder that runs none, a usual one explains it."""
        return Walk(alpha=0.15, epsilon=1e-3)

    @property
    def known_splits(self) -> tuple[Split, ...]:
        """The splits whose labels it may read on a plain graph. Others would leak into its test."""
        return Split.TRAIN, Split.WRITTEN

    @property
    def time_unit(self) -> int | None:
        """The microseconds by which it measures ages and windows, or None if it reads no times."""
        return None

    def spec(self) -> EncoderSpec:
        """Return what a manifest stores, from which `load_encoder` makes this encoder again."""
        return EncoderSpec(name=self.name, version=self.version, parameters=self.model_dump())

"""A model: an encoder and an exported network. Nothing here knows one model from another."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from time import perf_counter

import numpy as np

from fewhop.core.encoders import load_encoder
from fewhop.core.encoders.base import Encoder, Inputs
from fewhop.core.encoders.scaling import Scaling
from fewhop.core.errors import FewhopError, option, quoted
from fewhop.core.graph.data import Seeds
from fewhop.core.graph.view import GraphView
from fewhop.core.jit import Array
from fewhop.core.releases.release import Release
from fewhop.core.runtimes import RuntimeConfig
from fewhop.core.runtimes.base import Runtime

_ENOUGH_SECONDS = 10
"""A measurement of latency stops once it has taken this long."""


@dataclass(frozen=True)
class Model:
    """An encoder, the scaling of its inputs, and the network that reads what it gives."""

    encoder: Encoder
    scaling: Scaling
    runtime: Runtime
    branches: tuple[str, ...] = ()
    """The names of the branches that the network weighs by attention, if it has any."""
    embedding: int | None = None
    """The width of its last hidden layer, where the network gives that."""
    typical: tuple[float | None, ...] | None = None
    """The usual value of each of the encoder's named features, if it has any."""

    @classmethod
    def of(
        cls, encoder: Encoder, scaling: Scaling, network: bytes, target: RuntimeConfig | None = None
    ) -> "Model":
        """Return the model that runs an exported `network`, by default with ONNX on the CPU."""
        runtime = (target or RuntimeConfig()).load(network, keep_memory=encoder.bounded)
        return cls(encoder, scaling, runtime)

    @classmethod
    def load(cls, release: Release, name: str, scaling: Scaling, target: RuntimeConfig) -> "Model":
        """Load one of a release's models."""
        entry = release.manifest.models[name]
        if target.runtime not in entry.files:
            raise FewhopError(
                f"Release {release.manifest.release} has no {target.runtime} file for "
                f"{quoted(name)}. Use {option('runtime', 'onnx')}, or leave that model out of "
                f"{option('models')}."
            )
        network = release.read(entry.files[target.runtime])
        model = cls.of(load_encoder(entry.encoder), scaling, network, target)
        return replace(
            model, branches=entry.branches, embedding=entry.embedding, typical=entry.typical
        )

    def prepare(self, view: GraphView) -> None:
        """Build any indexes that it needs on a view, which `score` would otherwise wait for."""
        self.encoder.prepare(view, self.scaling)

    def score(
        self, view: GraphView, seeds: Seeds, clock: Callable[[], float] = perf_counter
    ) -> tuple[Array, float]:
        """Score one or more distinct seeds.

        Returns the scores, as [seeds, outputs], and the seconds that the network took.
        """
        parts, seconds = [], 0.0
        for inputs in self.encoder.encode(view, seeds, self.scaling):
            start = clock()
            parts.append(self.runtime.run(inputs))
            seconds += clock() - start
        return parts[0] if len(parts) == 1 else np.concatenate(parts), seconds

    def with_embedding(self) -> "Model":
        """Return this model, changed so that each seed's embedding follows its scores."""
        return replace(self, runtime=_WithEmbedding(self.runtime))

    def attention(self, view: GraphView, seeds: Seeds) -> Array:
        """Return the weight that each seed gives to each branch, as [seeds, branches]."""
        runs = self.encoder.encode(view, seeds, self.scaling)
        return np.concatenate([self.runtime.run(inputs, "attention") for inputs in runs])

    def latency(
        self, view: GraphView, seeds: Seeds, clock: Callable[[], float] = perf_counter
    ) -> float:
        """Return the median seconds that a seed takes alone, of as many as a few seconds allow."""
        times: list[float] = []
        for index in range(len(seeds)):
            start = clock()
            self.score(view, seeds[index : index + 1])
            times.append(clock() - start)
            if sum(times) > _ENOUGH_SECONDS:
                break
        return float(np.median(times))


class _WithEmbedding(Runtime):
    """A runtime that appends the last hidden layer to the columns of the output."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self.name, self.device = runtime, runtime.name, runtime.device

    def outputs(self, inputs: Inputs, names: list[str]) -> list[Array]:
        return [np.hstack(self._runtime.outputs(inputs, [*names, "hidden"]))]

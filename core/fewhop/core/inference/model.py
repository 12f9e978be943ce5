"""A model: an encoder and an exported network. Nothing here knows one model from another."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from time import perf_counter

import numpy as np

from fewhop.core.encoders import load_encoder
from fewhop.core.encoders.base import Encoder, Inputs
from fewhop.core.encoders.scaling import Scaling
from fewhop.core.errors import FewhopError, quoted
from fewhop.core.graph.view import GraphView
from fewhop.core.jit import Array
from fewhop.core.releases.release import Release
from fewhop.core.runtimes import RuntimeConfig
from fewhop.core.runtimes.base import Runtime

_ENOUGH_SECONDS = 10


@dataclass(frozen=True)
class Model:
    encoder: Encoder
    scaling: Scaling
    runtime: Runtime
    branches: tuple[str, ...] = ()
    embedding: int | None = None
    """The width of its last hidden layer, where the network gives that."""

    @classmethod
    def of(
        cls, encoder: Encoder, scaling: Scaling, network: bytes, target: RuntimeConfig | None = None
    ) -> "Model":
        return cls(
            encoder, scaling, (target or RuntimeConfig()).load(network, keep_memory=encoder.bounded)
        )

    @classmethod
    def load(cls, release: Release, name: str, scaling: Scaling, target: RuntimeConfig) -> "Model":
        entry = release.manifest.models[name]
        if target.runtime not in entry.files:
            raise FewhopError(
                f"Release {release.manifest.release} has no {target.runtime} file for "
                f"{quoted(name)}. Use --runtime onnx, or leave that model out of --models."
            )
        network = release.read(entry.files[target.runtime])
        model = cls.of(load_encoder(entry.encoder), scaling, network, target)
        return replace(model, branches=entry.branches, embedding=entry.embedding)

    def score(
        self, view: GraphView, rows: Array, clock: Callable[[], float] = perf_counter
    ) -> tuple[Array, float]:
        """Class scores for `rows` (distinct, int32, not empty), and the seconds in the network."""
        parts, seconds = [], 0.0
        for inputs in self.encoder.encode(view, rows, self.scaling):
            start = clock()
            parts.append(self.runtime.run(inputs))
            seconds += clock() - start
        return parts[0] if len(parts) == 1 else np.concatenate(parts), seconds

    def with_embedding(self) -> "Model":
        """The same, but each node's scores are followed by its embedding."""
        return replace(self, runtime=_WithEmbedding(self.runtime))

    def attention(self, view: GraphView, rows: Array) -> Array:
        """The weights [rows, branches] of a model that has branches."""
        runs = self.encoder.encode(view, rows, self.scaling)
        return np.concatenate([self.runtime.run(inputs, "attention") for inputs in runs])

    def latency(
        self, view: GraphView, rows: Array, clock: Callable[[], float] = perf_counter
    ) -> float:
        """The median seconds that one of `rows` takes alone, of as many as a few seconds allow."""
        times: list[float] = []
        for at in range(len(rows)):
            start = clock()
            self.score(view, rows[at : at + 1])
            times.append(clock() - start)
            if sum(times) > _ENOUGH_SECONDS:
                break
        return float(np.median(times))


class _WithEmbedding(Runtime):
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self.name, self.device = runtime, runtime.name, runtime.device

    def outputs(self, inputs: Inputs, names: list[str]) -> list[Array]:
        return [np.hstack(self._runtime.outputs(inputs, [*names, "hidden"]))]

"""Distils a student that is one MLP or several."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from fewhop.core.encoders.base import Encoder, Inputs
from fewhop.core.graph.view import GraphView
from fewhop.core.jit import Array
from fewhop.training.engine import distributed
from fewhop.training.engine.loop import Schedule, adamw, fit_and_calibrate
from fewhop.training.engine.parallel import ahead, chunks
from fewhop.training.engine.precompute import in_one_run, precompute
from fewhop.training.engine.targets import Targets
from fewhop.training.engine.types import Trained, TrainSetup
from fewhop.training.nn.branches import Mlps
from fewhop.training.nn.layers import tensors
from fewhop.training.nn.losses import cross_entropy, divergence
from fewhop.training.settings import BranchSettings, ContextSettings, GennSettings


class ResolvedGenn(GennSettings):
    """The settings of GENN, with none left open."""

    batch_size: int
    epochs: int


class ResolvedContext(ContextSettings):
    """The settings of the context student, with none left open."""

    epsilon: float
    buckets: int
    reach: int
    tutors: int
    fused: bool
    reuse: int
    hidden: int
    dropout: float
    input_dropout: float
    weight_decay: float
    batch_size: int
    epochs: int


def batch_size(setup: TrainSetup) -> int:
    """Return the default batch size of such a student."""
    return int(np.clip(len(setup.data.distil_examples) // 32, 128, 1024))


def most_epochs(width: int) -> int:
    """Return the most epochs by default. On very many inputs, a few epochs do best."""
    return 12 if width > 1_024 else 30


class Distiller:
    """Trains such students, and keeps their inputs from one trial of the settings to the next.

    `graph` draws the graph to encode from, which serves for `reuse` epochs.
    """

    def __init__(
        self,
        setup: TrainSetup,
        encoder: Encoder,
        graph: Callable[[np.random.Generator], GraphView],
        reuse: float,
    ) -> None:
        self._setup, self._encoder, self._graph, self._reuse = setup, encoder, graph, reuse
        self._draw: tuple[int, int] | None = None
        self._encode = in_one_run(setup, encoder, setup.data.valid_view)
        self._precomputed: Inputs = {}
        self._valid = cache(partial(precompute, setup, self._encode, setup.data.valid))

    def fit(
        self,
        build: Callable[[], Mlps],
        targets: Targets,
        settings: ResolvedGenn | ResolvedContext,
        title: str,
        checkpoint: Path | None,
    ) -> Trained:
        """Train the network that `build` makes, towards the `targets` of the distilled examples."""
        setup, rows = self._setup, self._setup.data.distil_examples
        torch.manual_seed(setup.settings.seed)
        network = build().to(setup.device)
        steps = max(len(rows) // settings.batch_size, 1)
        mine = distributed.share(np.arange(len(rows)), steps)

        def losses(random: np.random.Generator) -> Iterator[Tensor]:
            parts = np.array_split(random.permutation(len(mine)), steps)
            for part, inputs in zip(parts, self._runs(rows[mine], parts), strict=True):
                wanted = targets.of(mine[part])
                yield branch_loss(network, tensors(inputs, setup.device), wanted, settings)

        def valid() -> Tensor:
            runs = _picked(self._valid(), chunks(np.arange(len(setup.data.valid))))
            return torch.cat([network(tensors(run, setup.device)) for run in runs])

        schedule = Schedule(
            title=title,
            epochs=settings.epochs,
            steps_per_epoch=steps,
            patience=settings.patience,
            seed=setup.settings.seed,
            checkpoint=checkpoint,
            before_epoch=partial(self._prepare, rows[mine]),
            steady=True,
        )
        optimizer = adamw(network, settings.learning_rate, settings.weight_decay)
        fitted = fit_and_calibrate(setup, network, optimizer, schedule, losses, valid)
        return Trained(network, self._encoder, settings, fitted=fitted)

    def _prepare(self, rows: Array, epoch: int) -> None:
        """Draw another graph for this epoch, if the last has served its turn."""
        draw = int(epoch // self._reuse), len(rows)
        if draw != self._draw:
            self._draw, self._precomputed = draw, {}
            view = self._graph(np.random.default_rng([draw[0], self._setup.settings.seed, 1]))
            self._encode = in_one_run(self._setup, self._encoder, view)
            if self._reuse > 1:
                self._precomputed = precompute(self._setup, self._encode, rows)

    def _runs(self, rows: Array, parts: list[Array]) -> Iterator[Inputs]:
        if self._precomputed:
            return _picked(self._precomputed, parts)
        return ahead(self._encode, [rows[part] for part in parts])


def _picked(precomputed: Inputs, parts: list[Array]) -> Iterator[Inputs]:
    return ({name: values[part] for name, values in precomputed.items()} for part in parts)


def branch_loss(
    network: Mlps, inputs: Mapping[str, Tensor], targets: Targets, settings: BranchSettings
) -> Tensor:
    """Return the loss of the GENN paper, with one more term for the mixed answer.

    It is λ₁·CE(mixed, label) + Σ λ·KL(teacher ‖ branch) + `mixed_kl`·KL(teacher ‖ mixed).
    """
    mixed, branches = network.parts(inputs)
    entropy = cross_entropy(mixed, targets.labels, targets.activation) * targets.label_weights
    weights = dict(zip(("topology", "features", "context"), settings.lambdas[1:], strict=False))
    gaps = settings.mixed_kl * divergence(mixed, targets.teacher, targets.activation)
    for name, logits in branches.items():
        gaps = gaps + weights[name] * divergence(logits, targets.teacher, targets.activation)
    return (settings.lambdas[0] * entropy + gaps * targets.teacher_weights).mean()

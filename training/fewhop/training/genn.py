"""GENN, the Graph-Explicit Neural Network (Wang et al., 2023)."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from fewhop.core.encoders.embedding import EmbeddingEncoder
from fewhop.core.graph.view import View
from fewhop.core.jit import Array
from fewhop.training.beam import beam_search
from fewhop.training.loop import Schedule, batches, fit
from fewhop.training.losses import cross_entropy, divergence, to_scores
from fewhop.training.networks import Dropout, Job, Teacher, Trained, mlp, tensors
from fewhop.training.progress import progress
from fewhop.training.settings import GennSettings
from fewhop.training.targets import Targets, targets_of

log = logging.getLogger(__name__)
MAX_DEPTH = 3
LAMBDA_GRID = [step / 10 for step in range(21)]


class Genn(nn.Module):
    """Two MLPs give logits y: one from a node's embedding, and one from its own features.

    Each y gets the weight qᵀ·tanh(W·y + b), and a softmax over the two weights mixes them.
    """

    def __init__(self, inputs: int, classes: int, depth: int, settings: GennSettings) -> None:
        super().__init__()
        later = [*[settings.hidden] * (depth - 1), classes]
        self.topology = nn.Sequential(
            Dropout(settings.embedding_dropout), mlp([settings.buckets, *later], settings.dropout)
        )
        self.features = mlp([inputs, *later], settings.dropout)
        self.attention = nn.Sequential(
            nn.Linear(classes, 32), nn.Tanh(), nn.Linear(32, 1, bias=False)
        )

    def branches(self, inputs: Mapping[str, Tensor]) -> Tensor:
        """The logits of both students, [nodes, 2, classes]."""
        return torch.stack(
            [self.topology(inputs["embedding"]), self.features(inputs["features"])], 1
        )

    def mix(self, branches: Tensor) -> Tensor:
        mixed: Tensor = (self.attention(branches).softmax(1) * branches).sum(1)
        return mixed

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        return self.mix(self.branches(inputs))


def genn_loss(
    network: Genn, inputs: Mapping[str, Tensor], targets: Targets, settings: GennSettings
) -> Tensor:
    """λ₁·CE(mixed, label) + λ₂·KL(teacher ‖ topology) + λ₃·KL(teacher ‖ features), as in the
    paper, plus `mixed_kl`·KL(teacher ‖ mixed)."""
    branches = network.branches(inputs)
    mixed = network.mix(branches)
    entropy = cross_entropy(mixed, targets.labels, targets.multilabel) * targets.label_weights
    gaps = sum(
        weight * divergence(logits, targets.teacher, targets.multilabel)
        for weight, logits in zip(
            (*settings.lambdas[1:], settings.mixed_kl), (*branches.unbind(1), mixed), strict=True
        )
    )
    return (settings.lambdas[0] * entropy + gaps * targets.teacher_weights).mean()


def train_genn(job: Job, teacher: Teacher) -> Trained:
    task, rows = job.task, job.task.distil
    settings = job.settings.genn.filled(batch_size=int(np.clip(len(rows) // 32, 128, 1024)))
    shape = settings.model_dump(include={"alpha", "epsilon", "buckets", "residual"})
    encoder = EmbeddingEncoder(nodes=task.view.nodes, **shape)
    lessons = _Lessons(
        job,
        depth=min(teacher.depth, MAX_DEPTH),
        targets=targets_of(job, teacher, rows),
        inputs=_encode(job, encoder, task.view, rows),
        valid=_encode(job, encoder, task.valid_view, task.valid),
    )
    if settings.search_lambdas:
        settings = settings.model_copy(update={"lambdas": _search(lessons, settings)})
        log.info("genn: the search chose λ = %s", settings.lambdas)
    network, _ = lessons.teach(settings, "genn", job.checkpoints / "genn.pt")
    return Trained(network, encoder, settings)


@dataclass(frozen=True)
class _Lessons:
    """Everything that stays the same from one trial of the settings to the next."""

    job: Job
    depth: int
    targets: Targets
    inputs: Mapping[str, Tensor]
    valid: Mapping[str, Tensor]

    def teach(
        self, settings: GennSettings, title: str, checkpoint: Path | None
    ) -> tuple[Genn, float]:
        job, task, count = self.job, self.job.task, len(self.targets.labels)
        torch.manual_seed(job.settings.seed)
        network = Genn(job.scaling.width, len(task.goal.classes), self.depth, settings).to(
            job.device
        )
        steps = max(count // (settings.batch_size or count), 1)

        def losses(random: np.random.Generator) -> Iterator[Tensor]:
            for batch in batches(np.arange(count), steps, random):
                inputs = {name: values[batch] for name, values in self.inputs.items()}
                yield genn_loss(network, inputs, self.targets.of(batch), settings)

        optimizer = torch.optim.AdamW(
            network.parameters(),
            settings.learning_rate,
            weight_decay=settings.weight_decay,
            fused=True,
        )
        return network, fit(
            network,
            optimizer,
            Schedule(
                title, settings.epochs, steps, settings.patience, job.settings.seed, checkpoint
            ),
            losses,
            lambda: task.merit(
                to_scores(network(self.valid), self.targets.multilabel).cpu().numpy()
            ),
        )


def _search(lessons: _Lessons, settings: GennSettings) -> tuple[float, ...]:
    """The paper's search: each λ in turn over [0, 2] in steps of 0.1, by short runs."""

    def score(lambdas: tuple[float, ...]) -> float:
        epochs = min(settings.search_epochs, settings.epochs)
        trial = settings.model_copy(update={"lambdas": lambdas, "epochs": epochs})
        return lessons.teach(trial, f"genn, λ = {lambdas}", None)[1]

    return beam_search(score, settings.lambdas, LAMBDA_GRID, settings.search_beam)


def _encode(job: Job, encoder: EmbeddingEncoder, view: View, rows: Array) -> Mapping[str, Tensor]:
    whole: dict[str, Array] = {}
    done = 0
    with progress("embedding", len(rows)) as advance:
        for run in encoder.encode(view, rows, job.scaling):
            size = len(run["embedding"])
            for name, values in run.items():
                if name not in whole:
                    whole[name] = np.empty((len(rows), values.shape[1]), np.float32)
                whole[name][done : done + size] = values
            done += size
            advance(size, "")
    return tensors(whole, job.device)

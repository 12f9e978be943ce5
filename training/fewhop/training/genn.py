"""GENN, the Graph-Explicit Neural Network (Wang et al., 2023)."""

import logging
from collections.abc import Mapping
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from fewhop.core.encoders.embedding import EmbeddingEncoder
from fewhop.core.graph.view import View
from fewhop.core.jit import Array
from fewhop.training.beam import beam_search
from fewhop.training.branches import Branches, Lessons
from fewhop.training.networks import Dropout, Job, Teacher, Trained, mlp, tensors
from fewhop.training.progress import progress
from fewhop.training.settings import GennSettings
from fewhop.training.targets import targets_of

log = logging.getLogger(__name__)
MAX_DEPTH = 3
LAMBDA_GRID = [step / 10 for step in range(21)]


class Genn(Branches):
    """Two MLPs: one reads a node's embedding, and one its own features."""

    def __init__(self, inputs: int, classes: int, depth: int, settings: GennSettings) -> None:
        super().__init__(("topology", "features"), classes)
        later = [*[settings.hidden] * (depth - 1), classes]
        self.topology = nn.Sequential(
            Dropout(settings.embedding_dropout), mlp([settings.buckets, *later], settings.dropout)
        )
        self.features = mlp([inputs, *later], settings.dropout)

    def branches(self, inputs: Mapping[str, Tensor]) -> Tensor:
        return torch.stack(
            [self.topology(inputs["embedding"]), self.features(inputs["features"])], 1
        )

    def alone(self, inputs: Mapping[str, Tensor]) -> Tensor:
        """An embedding has length 1, so this one holds nothing but the node itself."""
        return inputs["embedding"].abs().amax(1, keepdim=True) > 0.99999


def train_genn(job: Job, teacher: Teacher) -> Trained:
    settings, lessons = genn_lessons(job, teacher)
    shape = job.scaling.width, len(job.task.goal.classes), min(teacher.depth, MAX_DEPTH)
    build = partial(Genn, *shape, settings)

    def score(lambdas: tuple[float, ...]) -> float:
        """The paper's search tries each λ in turn over [0, 2] in steps of 0.1, by short runs."""
        epochs = min(settings.search_epochs, settings.epochs)
        trial = settings.model_copy(update={"lambdas": lambdas, "epochs": epochs})
        return lessons.teach(build, trial, f"genn, λ = {lambdas}", None).fitted.merit

    if settings.search_lambdas:
        found = beam_search(score, settings.lambdas, LAMBDA_GRID, settings.search_beam)
        settings = settings.model_copy(update={"lambdas": found})
        log.info("genn: the search chose λ = %s", found)
    return lessons.teach(build, settings, "genn", job.checkpoints / "genn.pt")


def genn_lessons(job: Job, teacher: Teacher) -> tuple[GennSettings, Lessons]:
    task, rows = job.task, job.task.distil
    settings = job.settings.genn.filled(batch_size=int(np.clip(len(rows) // 32, 128, 1024)))
    shape = settings.model_dump(include={"alpha", "epsilon", "buckets", "residual"})
    encoder = EmbeddingEncoder(nodes=task.view.nodes, **shape)
    inputs = _encode(job, encoder, task.view, rows)
    valid = _encode(job, encoder, task.valid_view, task.valid)
    return settings, Lessons(
        job,
        encoder,
        targets_of(job, teacher.scores(task.view, rows), rows),
        lambda parts, _: ({name: all[part] for name, all in inputs.items()} for part in parts),
        lambda network: network(valid),
    )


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
